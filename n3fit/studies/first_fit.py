"""The fit from which a study starts: one that is given, or that of a runcard, made if need be."""

import logging
from pathlib import Path
from typing import Any

from n3fit.analysis.fit import Fit, fit_or_runcard
from n3fit.driver import run
from n3fit.errors import InputError
from n3fit.fit.folder import FitFolder
from n3fit.fit.job import read_job
from n3fit.fit.round_file import Round
from n3fit.fit.set_folder import exported_set
from n3fit.replicas.provenance import ChangedInputs
from n3fit.replicas.stored import is_fit, read_fit
from n3fit.runcard import RuncardLike, as_runcard, file_of, find_runcard

log = logging.getLogger(__name__)

USUAL_REPLICAS = 100


class FirstFit:
    """Making one checks the request, and only `fitted` trains."""

    def __init__(self, source: Fit | RuncardLike, replicas: int | None) -> None:
        if replicas is not None and replicas < 2:
            raise InputError(f"`replicas=` must be at least 2 to give an error, not {replicas}.")
        self.replicas = replicas
        #: The fit, once it is known to have enough replicas.
        self.fit: Fit | None = None
        self._folder: Path | None = None
        source = fit_or_runcard(source)
        if isinstance(source, str | Path) and not find_runcard(source).is_file():
            raise InputError(f"{source} is no fit folder and no runcard. Give the path of one.")
        if isinstance(source, Fit):
            self._take_fit(source, replicas or 2)
        else:
            self._take_runcard(source)

    def folder(self, study: Path) -> Path:
        """Return the fit's folder. That of a runcard with no file of its own is in the study's."""
        return self._folder or study / f"{study.absolute().name}_first"

    def fitted(self, study: Path, options: dict[str, Any]) -> Fit:
        """Return the fit, after fitting whatever it lacks."""
        if self.fit is None:
            folder = self.folder(study)
            wanted = self.replicas or _present_size(folder) or USUAL_REPLICAS
            log.info("The first fit is in %s.", folder)
            # A set that is there may be in use, and is never replaced.
            export = options.get("export", False) and not exported_set(folder)
            options = {"report": False} | options | {"export": export}
            self.fit = run(self._runcard, wanted, folder, **options).with_at_least(wanted)
        return self.fit

    def _take_fit(self, fit: Fit, needed: int) -> None:
        self.card, self.name, self._folder = fit.runcard, fit.name, fit.path
        self.fit = fit.with_at_least(needed)
        if len(self.fit) < needed:
            raise InputError(
                f"{self.name} has {len(self.fit)} replicas that pass, and {needed} are needed. "
                "Fit more with `n3fit run`, or give its runcard in its place."
            )

    def _take_runcard(self, runcard: RuncardLike) -> None:
        """Take the folder that `run` would. A changed runcard does only if its fit is there."""
        file, is_changed = file_of(runcard), not isinstance(runcard, str | Path)
        self._runcard, self.name = runcard, file.stem if file else ""
        if file is None:
            self.card = as_runcard(runcard)
            return
        self.card, text, path = read_job(runcard, None)
        folder = FitFolder(path)
        try:
            folder.check_runcard(self.card, text)
            self._folder = path if folder.has_begun or not is_changed else None
        except ChangedInputs:
            if not is_changed:
                raise InputError(
                    f"The folder {path} holds a fit of another runcard than {file}. To study that "
                    f"fit, give ./{path}. To study this runcard, first fit it into another folder."
                ) from None


def _present_size(folder: Path) -> int:
    """Return how many replicas a fit has or, if it was interrupted, was to have."""
    if (current := Round.read(folder)) and current.wanted:
        return current.wanted
    stored = read_fit(folder, quiet=True) if is_fit(folder) else None
    size = len(Fit(stored)) if stored and stored.replicas else 0
    return size if size > 1 else 0
