"""The file in which a fit keeps the round of replicas that it is fitting."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from n3fit.files import read_record, record_text, write_file

ROUND_FORMAT = 2


@dataclass(frozen=True)
class Round:
    """The replicas that are being fitted. The folder keeps this until all of them are.

    A rerun must not plan afresh: from a half-fitted round it would choose other replicas and
    another batch size, and so end with other results than an uninterrupted run.
    """

    numbers: tuple[int, ...]
    #: How many replicas train together.
    batch: int
    #: How many replicas were asked for. Format 1 does not say.
    wanted: int | None = None

    @classmethod
    def read(cls, folder: Path) -> "Round | None":
        path, remedy = round_path(folder), "Remove it, and a new round is planned."
        with suppress(FileNotFoundError), read_record(path, ROUND_FORMAT, remedy) as record:
            if not all(type(n) is int and n > 0 for n in (*record["replicas"], record["batch"])):
                raise ValueError
            return cls(tuple(record["replicas"]), record["batch"], record.get("wanted"))
        return None

    def write(self, folder: Path) -> None:
        record = {"format_version": ROUND_FORMAT, "replicas": self.numbers, "batch": self.batch}
        round_path(folder).parent.mkdir(parents=True, exist_ok=True)
        write_file(round_path(folder), record_text(record | {"wanted": self.wanted}))


def round_path(folder: Path) -> Path:
    return folder / "checkpoints" / "round.json"
