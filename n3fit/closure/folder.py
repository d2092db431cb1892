"""A study's folder: its runcard, and an ordinary fit folder for each of its fits."""

from dataclasses import dataclass
from pathlib import Path

import yaml

from n3fit.errors import InputError
from n3fit.files import write_text
from n3fit.fit.folder import FitFolder
from n3fit.runcard import Runcard, load_runcard
from n3fit.runcard.changes import differences

#: No fit depends on these.
_FREE = {"description", "maxcores"}


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    def check(self, card: Runcard) -> None:
        """Refuse a folder that holds anything but a study of this runcard."""
        remedy = "Choose another folder with -o."
        if (copy := self.path / "study.yml").is_file():
            before, now = (each.model_dump(exclude=_FREE) for each in (load_runcard(copy), card))
            if keys := list(differences(before, now)):
                raise InputError(
                    f"{self.path} holds a study with another {', '.join(keys[:4])}. Its runcard is "
                    f"{copy}. {remedy}"
                )
        elif (self.path / "filter.yml").exists():
            raise InputError(f"{self.path} holds a fit or a scan. {remedy}")

    def set_up(self, card: Runcard) -> None:
        self.check(card)
        _write_once(self.path / "study.yml", card)

    def fit(self, name: str) -> FitFolder:
        return FitFolder(self.path.absolute() / "fits" / name)

    def add_fit(self, name: str, card: Runcard) -> FitFolder:
        _write_once(self.fit(name).path / "filter.yml", card)
        return self.fit(name)


def _write_once(path: Path, card: Runcard) -> None:
    if not path.exists():
        content = card.model_dump(mode="json", exclude_unset=True, exclude_none=True)
        content["parameters"] = card.parameters.as_written()
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, yaml.safe_dump(content, sort_keys=False, default_flow_style=None))
