"""Time the questions to an LHAPDF set beside LHAPDF, and the commands that make new sets.

    python -m benchmarks.sets SET GRID WORK [--lhapdf PYTHON] [--old FOLDER] [--fit FIT]

SET has replicas, from whose combinations the inputs are made. GRID is a PineAPPL grid, which is the
planned measurement. A set of 1,000 members takes 2 GB in WORK, and three are there at a time.

Each job is a new process, and the files are in the system's cache. A question is timed without the
imports, and a command as a whole. The ratios are those of CPU times for a question, and of elapsed
times for a command. The floor is the CPU time to read the old set once and to write the new one,
and for a command also to import its libraries.
"""

import argparse
import json
import os
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.speed import timed

#: Defines `clock`, and 10,000 points that are `scattered` or on a `grid`.
PREAMBLE = """
import json, os, sys, time, numpy as np
folder, rng, times = sys.argv[1], np.random.default_rng(1), {}
scattered = 10 ** rng.uniform(-5, -0.05, 10_000), 10 ** rng.uniform(0.3, 3, 10_000)
grid = [a.ravel() for a in np.meshgrid(np.geomspace(1e-5, 0.9, 100), np.geomspace(2, 1000, 100))]
def clock(name, job):
    start = time.process_time() + sum(os.times()[2:4])
    values = job()
    times[name] = time.process_time() + sum(os.times()[2:4]) - start, float(np.sum(values))
"""
OURS = """
from n3fit import open_pdf
def start():
    global pdf
    pdf = open_pdf(folder)
def xf(flavour, points):
    return pdf.xf(flavour, *points).members
def luminosity(masses):
    return pdf.luminosity("gg", 13600, masses).members
"""
#: Its quickest call takes lists, and Q².
LHAPDF = """
import lhapdf
lhapdf.setVerbosity(0)
lhapdf.pathsPrepend(os.path.dirname(folder))
def start():
    global members
    pdf = lhapdf.getPDFSet(os.path.basename(folder))
    members = [pdf.mkPDF(n) for n in range(1, pdf.size)]
def xf(flavour, points):
    x, q2 = points[0].tolist(), (points[1] ** 2).tolist()
    ids = {"g": [21], "u": [2], "Sigma": [-5, -4, -3, -2, -1, 1, 2, 3, 4, 5]}[flavour]
    return [sum(np.array(member.xfxQ2(pid, x, q2)) for pid in ids) for member in members]
def luminosity(masses):
    nodes, weights = np.polynomial.legendre.leggauss(48)
    reach = np.log(13600 / masses)[:, None]
    points = np.exp(reach * (nodes - 1)).ravel(), masses.repeat(48)
    g = np.reshape(xf("g", points), (-1, len(masses), 48))
    return (g * g[..., ::-1] * reach * weights).sum(axis=2) / masses**2
"""
#: Each of these is a process. A job without `start` asks the set that is open.
QUESTIONS = (
    {
        "xf of g, scattered": "start() or xf('g', scattered)",
        "then at other points": "xf('g', grid)",
        "then xf of u": "xf('u', scattered)",
        "then xf of Sigma": "xf('Sigma', scattered)",
    },
    {"xf of g, on a grid": "start() or xf('g', grid)"},
    {"xf of Sigma, scattered": "start() or xf('Sigma', scattered)"},
    {"luminosity at 50 masses": "start() or luminosity(np.geomspace(10, 5000, 50))"},
)
COMMANDS = {
    "reweight": "reweight replicas GRID --precision 0.05",
    "convert": "convert replicas --hessian 100",
    "profile": "profile hessian GRID --precision 0.05 --tolerance 1",
}


def make_set(source: Path, folder: Path, count: int) -> None:
    """Write `count` replicas, or as many eigenvectors, with the covariance of the `source`."""
    from n3fit.analysis.fit import open_whole_set
    from n3fit.constrain.combination import write_combinations

    pdf, is_hessian = open_whole_set(source), folder.name == "hessian"
    draws = np.random.default_rng(count).normal(size=(count, len(pdf)))
    draws = (draws - draws.mean(axis=0)) / np.sqrt(count if is_hessian else 1)
    matrix = np.zeros((count + 1, pdf.total))
    at = pdf.rule.expansion(np.eye(len(pdf)))
    matrix[:, pdf.numbers] = at(np.vstack([0 * draws[0], draws]))
    info = {key: value for key, value in pdf.info.items() if not key.startswith("N3fit")}
    info["ErrorType"] = "symmhessian" if is_hessian else "replicas"
    models = [(0, "central"), *[(0, "error" if is_hessian else "replica")] * count]
    folder.mkdir(parents=True)
    write_combinations(pdf.folder, matrix, models, info, folder)


def cpu_time() -> float:
    return time.process_time() + sum(os.times()[2:4])


def copy_time(read: Path, written: Path | None = None) -> float:
    """Return the CPU time to read the members of one set, and to write those of another again."""
    content = memoryview(bytearray(2**25))
    start = cpu_time()
    for path in read.glob("*.dat"):
        with path.open("rb") as stream:
            stream.readinto(content)
    for path in list(written.glob("*.dat")) if written else ():
        path.with_suffix(".copy").write_bytes(content[: path.stat().st_size])
    return cpu_time() - start


def ask(python: str, program: str, jobs: dict[str, str], pdf: Path, work: Path):
    """Return each job's CPU time and the sum of its answer, and the process's gigabytes."""
    calls = "".join(f"clock({name!r}, lambda: {code})\n" for name, code in jobs.items())
    code = f"{PREAMBLE}{program}{calls}print(json.dumps(times))"
    timing = timed([python, "-c", code, str(pdf)], work)
    return json.loads(next(line for _, line in timing.lines if line[0] == "{")), timing.gigabytes


def time_questions(pdf: Path, work: Path, lhapdf: str | None) -> None:
    floor = copy_time(pdf)
    for jobs in QUESTIONS:
        ours, memory = ask(sys.executable, OURS, jobs, pdf, work)
        theirs = ask(lhapdf, LHAPDF, jobs, pdf, work)[0] if lhapdf else {}
        for name, (seconds, total) in ours.items():
            row = f"| {name} | {seconds:.3f} s | {memory:.2f} GB | "
            row += f"{floor:.3f} s |" if "start" in jobs[name] and floor else "|"
            if theirs:
                np.testing.assert_allclose(total, theirs[name][1], rtol=1e-9)
                row += f" {theirs[name][0]:.2f} s | {theirs[name][0] / seconds:.1f} |"
            print(row, flush=True)


def time_command(name: str, grid: Path, work: Path, old: str | None) -> None:
    words = [str(grid) if word == "GRID" else word for word in COMMANDS[name].split()]

    def run(*arguments: str, **variables: str):
        start, timing = cpu_time(), timed([sys.executable, *arguments], work, **variables)
        return cpu_time() - start, timing

    command, new = ["-m", "n3fit", *words, "-o", "new"], work / "new"
    shutil.rmtree(new, ignore_errors=True)
    seconds, timing = run(*command)
    floor = copy_time(work / words[1], new) + run("-c", "import n3fit.constrain")[0]
    shutil.rmtree(new)
    row = f"| {name} | {seconds:.1f} s ({timing.seconds:.1f} s) | {timing.gigabytes:.2f} GB |"
    row += f" {floor:.1f} s |"
    if old:
        before, peer = run(*command, PYTHONPATH=old, N3FIT_CACHE=str(work / "old_cache"))
        row += f" {before:.1f} s ({peer.seconds:.1f} s) | {peer.seconds / timing.seconds:.1f} |"
        shutil.rmtree(new)
    print(row, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add, path = parser.add_argument, lambda text: Path(text).resolve()
    add("source", type=path, metavar="SET", help="the folder of a set of replicas")
    add("grid", type=path, metavar="GRID", help="a PineAPPL grid")
    add("work", type=path, metavar="WORK", help="a scratch folder, which keeps the inputs")
    add("--lhapdf", metavar="PYTHON", help="a Python that has LHAPDF")
    add("--old", metavar="FOLDER", help="the PYTHONPATH of version 0.4.0")
    add("--fit", type=path, help="also put the questions to this fit's folder")
    add("--members", type=int, nargs="+", default=[100, 1000], help="default: 100 1000")
    add("--only", nargs="+", choices=["questions", *COMMANDS], default=["questions", *COMMANDS])
    args = parser.parse_args()
    for count in args.members:
        work = args.work / str(count)
        print(f"| {count} members | CPU time (elapsed) | Memory | Floor | Peer | Ratio |")
        for name in args.only:
            pdf = work / ("hessian" if name == "profile" else "replicas")
            if not pdf.exists():  # In this process, its memory would count for the later ones.
                with ProcessPoolExecutor(1) as pool:
                    pool.submit(make_set, args.source, pdf, count).result()
            if name == "questions":
                time_questions(pdf, work, args.lhapdf)
            else:
                time_command(name, args.grid, work, args.old)
    if args.fit:
        print(f"| {args.fit.name} | CPU time | Memory |")
        time_questions(args.fit, work, None)


if __name__ == "__main__":
    main()
