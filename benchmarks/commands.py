"""Time every command and the public functions, on a small input and on a large one.

    python benchmarks/commands.py LARGE_CARD GRID WORK [--old FOLDER] [--only NAME...]

The small input is 10 replicas of `quickstart`, and the large one 100 of LARGE_CARD. GRID is a
PineAPPL grid. Each job is a whole process, and the quickest of three runs counts. Its floor is
the time to import the libraries that it loads, and to copy the bytes that it reads and writes. So
the floor lacks the arithmetic, which `step.py` and `epoch.py` give for fits. Its silence is the
longest that it prints nothing. FOLDER is the PYTHONPATH of version 0.4.0, which is then timed on
the jobs that it has.
"""

import argparse
import json
import shutil
import sys
import time
from itertools import pairwise
from pathlib import Path

from speed import timed

GAUSS_NEWTON = "--set solver=gauss-newton"
#: In each command, FIT is a finished fit of CARD with N replicas, SET its set, and OUT is new.
COMMANDS = {
    "--help": "--help",
    "datasets": "datasets",
    "cache": "cache",
    "status": "status FIT",
    "check": "check CARD",
    "cite": "cite FIT",
    "iterate": "iterate FIT -o OUT.yml",
    "jobs": "jobs CARD -n N --slurm -o OUT",
    "fit": f"CARD 1 -r N -o OUT {GAUSS_NEWTON}",
    "run": f"run CARD -n N -o OUT {GAUSS_NEWTON}",
    "export": "export COPY -n N",
    "report": "report FIT -o OUT",
    "predict, a runcard": "predict CARD --pdf SET",
    "predict, a grid": "predict GRID --pdf SET",
    "plot pdf": "plot pdf SET -o OUT.pdf",
    "plot luminosity": "plot luminosity SET -o OUT.pdf",
    "plot data": "plot data FIT -d HERA_CC_318GEV_EP* -o OUT.pdf",
    "plot coverage": "plot coverage CARD -o OUT.pdf",
    "tensions": "tensions FIT -o OUT",
    "impact": f"impact CARD --without NMC* -n N -o OUT {GAUSS_NEWTON}",
    "future": f"future CARD --leave-out NMC* -n N -o OUT {GAUSS_NEWTON}",
    "convert": "convert SET --hessian 8 -o OUT",
}
FUNCTIONS = {
    "Fit.xf": "n3fit.open_fit('FIT').xf('g', 0.01, 100)",
    "Fit.xf, at 10,000 scales": "n3fit.open_fit('FIT').xf('g', 0.01, range(2, 10_002))",
    "Fit.chi2": "n3fit.open_fit('FIT').chi2()",
    "Fit.shifts": "n3fit.open_fit('FIT').shifts('HERACOMB')",
    "PDFSet.xf": "n3fit.open_pdf('SET').xf('g', 0.01, 100)",
    "PDFSet.moment": "n3fit.open_pdf('SET').moment('g', 100)",
    "PDFSet.luminosity": "n3fit.open_pdf('SET').luminosity('gg', 13600, [125, 1000])",
    "chi2_table": "n3fit.chi2_table(['FIT', 'SET'])",
}
#: What 0.4.0 has too. It cannot read our fits, so it is given one of its own.
OLD = ("--help", "status", "check", "export", "report")
#: Runs a job, and then records the libraries that it has loaded and the bytes that it has moved.
WATCHED = """
import json, re, sys, n3fit
try:
    {}
except SystemExit as end:
    assert not end.code
own = ("n3fit", "__main__")
modules = [n for n in sys.modules if n.count(".") < 2 and not n.startswith(own) and "._" not in n]
moved = sum(map(int, re.findall(r"[rw]char: (\\d+)", open("/proc/self/io").read())))
json.dump([modules, moved], open("loaded.json", "w"))
"""
IMPORTS = """
import contextlib, importlib, json
for name in json.load(open("loaded.json"))[0]:
    with contextlib.suppress(ImportError):
        importlib.import_module(name)
"""


def copy_rate(folder: Path) -> float:
    """Return the bytes that are written or read in a second."""
    # In pieces, since a child's peak memory starts at its parent's.
    piece, file, start = bytes(1_000_000), folder / "bytes", time.perf_counter()
    with file.open("wb") as stream:
        stream.writelines([piece] * 200)
    with file.open("rb") as stream:
        size = sum(map(len, iter(lambda: stream.read(len(piece)), b"")))
    file.unlink()
    return 2 * size / (time.perf_counter() - start)


def run(name: str, names: dict[str, str], folder: Path, **variables: str):
    for stale in ("out", "copy"):
        shutil.rmtree(folder / stale, ignore_errors=True)
    for stale in folder.glob("out.*"):
        stale.unlink()
    text = COMMANDS.get(name) or FUNCTIONS[name]
    if "COPY" in text:
        without = shutil.ignore_patterns("postfit", "report")
        shutil.copytree(folder / "fit", folder / "copy/fit", ignore=without)
    if name in COMMANDS:
        words = [names.get(word, word.replace("OUT", "out")) for word in text.split()]
        code = f"from n3fit.cli.main import main; sys.argv[1:] = {words}; sys.exit(main())"
    else:
        code = text.replace("FIT", names["FIT"]).replace("SET", names["SET"])
    return timed([sys.executable, "-c", WATCHED.format(code)], folder, **variables)


def quickest(name: str, names: dict[str, str], folder: Path, **variables: str):
    """The first run fills the cache."""
    return min(run(name, names, folder, **variables) for _ in range(3))


def prepared(
    folder: Path, card: str, count: int, *options: str, **variables: str
) -> dict[str, str]:
    """Make the fit that the jobs take, unless it is there."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "fit/postfit").exists():
        command = ["run", card, "-n", str(count), "-o", "fit", *options]
        timed([sys.executable, "-m", "n3fit", *command], folder, **variables)
    return {
        "CARD": card,
        "N": str(count),
        "FIT": "fit",
        "COPY": "copy/fit",
        "SET": "fit/postfit/fit",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("card", "grid", "work"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--old", help="the PYTHONPATH of version 0.4.0")
    parser.add_argument("--only", nargs="+", choices=[*COMMANDS, *FUNCTIONS], metavar="NAME")
    arguments = parser.parse_args()
    work, sizes = arguments.work, {"small": ("quickstart", 10), "large": (str(arguments.card), 100)}
    inputs = {
        work / size: prepared(work / size, *given, *GAUSS_NEWTON.split())
        | {"GRID": str(arguments.grid)}
        for size, given in sizes.items()
    }
    rate = copy_rate(work)
    print("| Job | Small | Large | Growth | Memory | Floor | Over the floor | Silence | 0.4.0 |")
    for name in arguments.only or [*COMMANDS, *FUNCTIONS]:
        timings = [quickest(name, names, folder) for folder, names in inputs.items()]
        folder = work / "large"
        small, large = (timing.seconds for timing in timings)
        floor = json.loads((folder / "loaded.json").read_text())[1] / rate
        floor += min(timed([sys.executable, "-c", IMPORTS], folder).seconds for _ in range(2))
        row = [name, f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}"]
        row += [f"{timings[1].gigabytes:.1f} GB", f"{floor:.2f} s", f"{large / floor:.1f}"]
        moments = [0, *(moment for moment, _ in timings[1].lines), large]
        row += [f"{max(b - a for a, b in pairwise(moments)):.1f} s", ""]
        if arguments.old and name in OLD:
            variables = {"PYTHONPATH": arguments.old, "N3FIT_CACHE": str(work / "old/cache")}
            names = prepared(work / "old", *sizes["large"], **variables)
            row[-1] = f"{quickest(name, names, work / 'old', **variables).seconds:.2f} s"
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
