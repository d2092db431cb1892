"""How time and memory grow with ten times the replicas, and with ten times the data.

    python benchmarks/scaling.py CARD replicas|data --work FOLDER

The synthetic data are copies of the card's datasets, as new experiments with systematics of their
own. Every replica trains for the same number of epochs.
"""

import argparse
import os
import re
import shutil
import sys
from pathlib import Path

import yaml
from speed import TRAINING, Timing, timed

from n3fit import load_runcard
from n3fit.data import find_dataset

FACTOR, REPLICAS, BATCHES, EPOCHS = 10, 100, 32, 3000
#: A `type` other than these names a source of uncertainty that datasets share.
SHARED_SOURCE = r"(?m)^(\s+type: +['\"]?)(?!(?:THEORY)?(?:UN)?CORR\b|SKIP\b)"


def fit(card: Path, name: str, replicas: int, work: Path, until: str | None = None) -> Timing:
    shutil.rmtree(work / name, ignore_errors=True)
    command = [sys.executable, "-m", "n3fit", str(card), "1", "-r", str(replicas), "-o", name]
    search = os.pathsep.join([str(work), os.environ.get("N3FIT_PATH", "")])
    return timed(command, work, until, N3FIT_PATH=search, N3FIT_CACHE=str(work / "cache"))


def shortened(card: Path) -> dict:
    keys = load_runcard(card).model_dump(mode="json")
    keys["parameters"] |= {"epochs": EPOCHS, "stopping_patience": 1}
    return keys


def more_replicas(card: Path, work: Path) -> None:
    keys = shortened(card)
    (card := work / "short.yml").write_text(yaml.safe_dump(keys))
    fit(card, "warming", REPLICAS, work, TRAINING)
    for replicas in (REPLICAS, FACTOR * REPLICAS):
        run = fit(card, "many", replicas, work)
        print(f"{replicas} replicas: {run.seconds:.0f} s, {run.gigabytes:.2f} GB")


def copied_dataset(entry: dict, copy: int, work: Path) -> dict:
    info = find_dataset(entry["dataset"], entry["variant"], entry["sys"])
    source = info.metadata_file.parent
    target = work / "commondata" / f"COPY{copy}{source.name}"
    target.mkdir(parents=True, exist_ok=True)
    for path in {info.metadata_file, info.kinematics_file, info.central_file}:
        shutil.copyfile(path, target / path.name)
    for path in info.uncertainty_files:
        (target / path.name).write_text(re.sub(SHARED_SOURCE, rf"\1COPY{copy}", path.read_text()))
    return entry | {"dataset": f"COPY{copy}{info.name}"}


def more_data(card: Path, work: Path) -> None:
    keys = shortened(card)
    originals = keys["dataset_inputs"]
    for copies in (1, FACTOR):
        entries = [copied_dataset(each, n, work) for n in range(copies) for each in originals]
        (path := work / "copies.yml").write_text(yaml.safe_dump(keys | {"dataset_inputs": entries}))
        shutil.rmtree(work / "cache", ignore_errors=True)
        cold, warm = fit(path, "cold", BATCHES, work, TRAINING), fit(path, "warm", BATCHES, work)
        print(
            next(line for _, line in warm.lines if "data points" in line).strip(),
            f"Cold start {cold.seconds:.0f} s, {cold.gigabytes:.2f} GB. {BATCHES} replicas for "
            f"{EPOCHS} epochs, warm: {warm.seconds:.0f} s, {warm.gigabytes:.2f} GB.",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("card", type=Path)
    parser.add_argument("what", choices=["replicas", "data"])
    parser.add_argument("--work", type=Path, required=True, help="a scratch folder")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    study = more_replicas if arguments.what == "replicas" else more_data
    study(arguments.card.resolve(), arguments.work.resolve())


if __name__ == "__main__":
    main()
