"""Time n3fit beside NNPDF's code on one runcard, in one run, on an otherwise idle machine.

    python benchmarks/speed.py CARD --peer-activate DIR/activate --work FOLDER

Our jobs are timed whole. NNPDF is timed through its start-up and a few hundred epochs, and then
extrapolated to the epochs that our own replicas took. Its `vp-setupfit` is not counted.
"""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PEER_BATCH, REPLICAS, LONE_REPLICAS = 16, 100, (1, 2, 3)
#: Our first progress line, which follows compilation and the first 500 epochs.
TRAINING = r"done, step"


class Timing(NamedTuple):
    seconds: float
    gigabytes: float
    lines: list[tuple[float, str]]

    def when(self, pattern: str) -> float:
        return next(moment for moment, line in self.lines if re.search(pattern, line))


def watch_memory(pid: int, sizes: list[int]) -> None:
    """Each second, append the kB of a process and its forks, with shared pages counted once."""
    while Path(f"/proc/{pid}").exists():
        with suppress(OSError, IndexError):
            family = [pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
            texts = [Path(f"/proc/{each}/smaps_rollup").read_text() for each in family]
            sizes.append(sum(int(re.findall(r"Pss: +(\d+)", text)[0]) for text in texts))
        time.sleep(1)


def timed(command: list[str], folder: Path, until: str | None = None, **variables: str) -> Timing:
    """Run a command to its end, or until it prints a line that matches `until`."""
    start, lines, stopped = time.perf_counter(), [], False
    environment = os.environ | {"PYTHONUNBUFFERED": "1"} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes)
    sizes = []
    threading.Thread(target=watch_memory, args=(process.pid, sizes), daemon=True).start()
    for line in process.stdout:
        lines.append((time.perf_counter() - start, line))
        with (folder / "output.log").open("a") as log:
            log.write(f"{lines[-1][0]:8.1f} {line}")
        if stopped := bool(until and re.search(until, line)):
            os.kill(process.pid, signal.SIGKILL)
            break
    _, status, usage = os.wait4(process.pid, 0)
    if status and not stopped:
        sys.exit(f"{command} failed:\n{''.join(line for _, line in lines[-20:])}")
    return Timing(time.perf_counter() - start, max([usage.ru_maxrss, *sizes]) * 1024 / 1e9, lines)


def measure_n3fit(card: Path, folder: Path) -> dict[str, float]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)

    def fit(name: str, first: int, last: int, until: str | None = None) -> Timing:
        command = [
            sys.executable,
            "-m",
            "n3fit",
            str(card),
            str(first),
            "-r",
            str(last),
            "-o",
            name,
        ]
        return timed(command, folder, until, N3FIT_CACHE=str(folder / "cache"))

    def epochs(name: str) -> list[int]:
        files = folder.glob(f"{name}/nnfit/*/{name}.json")
        return [json.loads(file.read_text())["stop_epoch"] for file in files]

    cold = fit("cold", 1, 1, TRAINING)
    lone = [fit("lone", number, number) for number in LONE_REPLICAS]
    # The tight tables, which a few replicas come to need, belong to a warm cache too.
    fit("warming", 1, REPLICAS, r"step ([4-9]|\d\d)\d\d\d,")
    many = fit("many", 1, REPLICAS)
    return {
        "cold start (s)": cold.when(TRAINING),
        "warm start (s)": sum(each.when(TRAINING) for each in lone) / len(lone),
        "one replica (s)": sum(each.seconds for each in lone) / len(lone),
        "one replica, epochs": sum(epochs("lone")) / len(lone),
        "one replica (GB)": max(each.gigabytes for each in [cold, *lone]),
        "100 replicas (s)": many.seconds,
        "100 replicas, last epoch": max(epochs("many")),
        "100 replicas, mean epochs": sum(epochs("many")) / REPLICAS,
        "100 replicas (GB)": many.gigabytes,
    }


def peer_command(activate: Path, *words: str) -> list[str]:
    # Both programs import as n3fit, so the peer must not inherit our PYTHONPATH.
    script = 'unset PYTHONPATH && source "$0" && exec "$@"'
    return ["bash", "-c", script, str(activate), *words]


def measure_peer(card: Path, folder: Path, activate: Path, replicas: int) -> dict[str, float]:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / card.stem / "md5").exists():
        timed(peer_command(activate, "vp-setupfit", str(card), "--no-eko-download"), folder)
    last = 400 if replicas == 1 else 300
    batch = ["-r", str(replicas)] if replicas > 1 else []
    run = timed(
        peer_command(activate, "n3fit", str(card), "1", *batch), folder, until=f"Epoch {last}/"
    )
    per_epoch = (run.when(f"Epoch {last}/") - run.when("Epoch 100/")) / (last - 100)
    return {
        "start (s)": run.when("Epoch 100/") - 100 * per_epoch,
        "epoch (s)": per_epoch,
        "memory (GB)": run.gigabytes,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("card", type=Path)
    parser.add_argument("--peer-activate", type=Path, help="a script that puts NNPDF on PATH")
    parser.add_argument("--work", type=Path, required=True, help="a scratch folder")
    arguments = parser.parse_args()
    card, work = arguments.card.resolve(), arguments.work.resolve()

    def show(title: str, figures: dict[str, float]) -> dict[str, float]:
        print(title, *(f"  {k:28} {v:10.3f}" for k, v in figures.items()), sep="\n", flush=True)
        return figures

    measured = show("n3fit", measure_n3fit(card, work / "n3fit-runs"))
    if arguments.peer_activate:
        where = card, work / "nnpdf-runs", arguments.peer_activate.resolve()
        lone = show("NNPDF, one replica", measure_peer(*where, 1))
        batch = show(f"NNPDF, {PEER_BATCH} replicas", measure_peer(*where, PEER_BATCH))
        one = lone["start (s)"] + measured["one replica, epochs"] * lone["epoch (s)"]
        one_batch = batch["start (s)"] + measured["100 replicas, last epoch"] * batch["epoch (s)"]
        many = min(one * REPLICAS, one_batch * REPLICAS / PEER_BATCH)
        comparison = {
            "NNPDF, one replica (s)": one,
            "NNPDF, 100 replicas (s)": many,
            "speed-up, one replica": one / measured["one replica (s)"],
            "speed-up, 100 replicas": many / measured["100 replicas (s)"],
        }
        show("Whole jobs", comparison)


if __name__ == "__main__":
    main()
