"""A scan's `tries.json`, ours or NNPDF's: a list of hyperopt's records of trials."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from n3fit.errors import InputError
from n3fit.files import DAMAGE, check_record, check_version
from n3fit.runcard import layer_activations

TRIES = Path("nnfit", "replica_1", "tries.json")
FORMAT_VERSION = 1
#: Hyperopt's `state` of a finished trial.
FINISHED = 2


@dataclass(frozen=True)
class Trial:
    number: int
    #: None unless the trial succeeded.
    loss: float | None
    #: The runcard's `parameters`.
    parameters: dict[str, Any]
    record: dict[str, Any]

    @classmethod
    def of(cls, record: dict[str, Any]) -> "Trial":
        result, parameters = record["result"], dict(record["misc"]["space_vals"])
        name = parameters["activation_per_layer"]
        if isinstance(name, str):
            layers = len(parameters["nodes_per_layer"])
            parameters["activation_per_layer"] = list(layer_activations(name, layers))
        # NNPDF writes some numbers as text.
        loss = float(result["loss"]) if result["status"] == "ok" else math.nan
        return cls(int(record["tid"]), loss if math.isfinite(loss) else None, parameters, record)

    @property
    def result(self) -> dict[str, Any]:
        return dict(self.record["result"])


def read_tries(folder: Path) -> list[Trial]:
    """Return the finished trials of the scan in `folder`, by number."""
    path = folder / TRIES
    try:
        records = json.loads(path.read_bytes())
        for record in records:
            check_record(record)
            check_version(path, record.get("n3fit_format_version", 0), FORMAT_VERSION)
            record.pop("checksum", None)
        finished = (record for record in records if record["state"] == FINISHED)
        return sorted(map(Trial.of, finished), key=lambda trial: trial.number)
    except FileNotFoundError:
        raise InputError(f"{folder} is no scan: it has no {TRIES}. Name a scan's folder.") from None
    except DAMAGE:
        raise InputError(
            f"{path} is damaged, or is no list of trials. Restore it, or remove it to scan again."
        ) from None


def best_first(trials: list[Trial]) -> list[Trial]:
    """Return those that succeeded, by loss. Settings that were drawn again count once."""
    distinct: dict[str, Trial] = {}
    for each in sorted((t for t in trials if t.loss is not None), key=lambda t: t.loss or 0):
        distinct.setdefault(json.dumps(each.parameters, sort_keys=True), each)
    return list(distinct.values())
