"""Time whole jobs with Gauss–Newton, beside look-back, version 0.4.0 and NNPDF, in one run.

    python benchmarks/solvers.py CARD --work FOLDER --old CHECKOUT --peer-activate DIR/activate

Each job is one command with a warm cache. NNPDF is timed as in `speed.py`, in batches of 16, and
extrapolated to the runcard's `epochs`, which the last replica of such a batch usually needs.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

import yaml
from speed import PEER_BATCH, measure_peer, timed

#: The arguments of each job, and those of a small one that fills the cache for it.
JOBS = {
    "100": ("fit.yml 1 -r 100", "fit.yml 1 -r 32"),
    "1000": ("fit.yml 1 -r 1000", "fit.yml 1 -r 32"),
    "run": ("run fit.yml -n 100", "fit.yml 1 -r 32"),
    "closure": ("closure fake.yml --fits 25 -n 40", "closure fake.yml --fits 2 -n 16"),
}
FAKE_DATA = {"fakedata": True, "fakenoise": True, "fakemember": 1, "filterseed": 1}


def time_jobs(keys: dict, jobs: list[str], folder: Path, **variables: str) -> dict[str, float]:
    """Return the seconds of each job for one program, and print them."""
    folder.mkdir(parents=True, exist_ok=True)
    fake = FAKE_DATA | {"fakepdf": keys["datacuts"]["t0pdfset"]}
    (folder / "fit.yml").write_text(yaml.safe_dump(keys))
    (folder / "fake.yml").write_text(yaml.safe_dump(keys | {"closuretest": fake}))

    def run(arguments: str):
        shutil.rmtree(folder / "result", ignore_errors=True)
        command = [sys.executable, "-m", "n3fit", *arguments.split(), "-o", "result"]
        return timed(command, folder, N3FIT_CACHE=str(folder / "cache"), **variables)

    for warming in dict.fromkeys(JOBS[job][1] for job in jobs):
        run(warming)
    seconds = {}
    for job in jobs:
        seconds[job], gigabytes, _ = run(JOBS[job][0])
        print(f"{folder.name:14}{job:8}{seconds[job]:8.1f} s{gigabytes:6.2f} GB", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("card", type=Path, help="a whole runcard that names its t0 set")
    parser.add_argument("--work", type=Path, required=True, help="a scratch folder")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--look-back", nargs="*", choices=JOBS, default=[], help="jobs for it")
    parser.add_argument("--old", nargs="+", type=Path, help="the import path of version 0.4.0")
    parser.add_argument("--peer-activate", type=Path, help="a script that puts NNPDF on PATH")
    arguments = parser.parse_args()
    keys, work = yaml.safe_load(arguments.card.read_bytes()), arguments.work.resolve()

    ours = time_jobs(keys | {"solver": "gauss-newton"}, arguments.jobs, work / "gauss-newton")
    others = {"look-back": time_jobs(keys, arguments.look_back, work / "look-back")}
    if arguments.old:
        path = os.pathsep.join(str(each.resolve()) for each in arguments.old)
        others["0.4.0"] = time_jobs(keys, arguments.jobs, work / "0.4.0", PYTHONPATH=path)
    if arguments.peer_activate:
        where = arguments.card.resolve(), work / "nnpdf", arguments.peer_activate.resolve()
        peer = measure_peer(*where, PEER_BATCH)
        batch = peer["start (s)"] + keys["parameters"]["epochs"] * peer["epoch (s)"]
        others["NNPDF"] = {str(count): batch * count / PEER_BATCH for count in (100, 1000)}
        print("NNPDF", peer, others["NNPDF"])
    for name, seconds in others.items():
        for job in filter(seconds.__contains__, ours):
            print(f"Gauss–Newton is {seconds[job] / ours[job]:.1f} times as fast as {name}: {job}")


if __name__ == "__main__":
    main()
