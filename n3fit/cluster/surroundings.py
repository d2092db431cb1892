"""What a job on another node must have in common with the command that started it."""

import os
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

#: Besides all that begin with N3FIT_, these decide which inputs are found and what trains.
VARIABLES = (
    "KERAS_BACKEND",
    "LHAPDF_DATA_PATH",
    "NNPDF_PROFILE_PATH",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
)
PACKAGES = ("n3fit", "nnpdf-data", "keras", "numpy", "dask", "distributed")


def variables() -> dict[str, str]:
    """Return the environment variables that are passed on to jobs."""
    names = (name for name in os.environ if name.startswith("N3FIT_") or name in VARIABLES)
    return {name: os.environ[name] for name in sorted(names) if name.isidentifier()}


def versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in PACKAGES}


@dataclass(frozen=True)
class Surroundings:
    working_folder: Path
    variables: dict[str, str]
    versions: dict[str, str]
    #: A file that was just made. A folder with the right name may be a node's own.
    token: Path
    #: Absolute paths that the work reads.
    needs: tuple[Path, ...]

    def fault(self) -> str | None:
        """On a worker: say why it cannot do the work, if it cannot."""
        for name, found in versions().items():
            if found != self.versions[name]:
                return (
                    f"it has {name} {found}, and this command has {self.versions[name]}. Start "
                    "the workers from the same Python environment."
                )
        remedy = "Workers need a shared disk, mounted under the same path."
        if not (os.access(self.token, os.F_OK) and os.access(self.token.parent, os.W_OK)):
            return f"it cannot write to our folder {self.token.parent}. {remedy}"
        for path in (self.working_folder, *self.needs):
            if not os.access(path, os.R_OK):
                return f"it cannot read {path}. {remedy}"
        wanted = self.variables.get("KERAS_BACKEND")
        if wanted and (keras := sys.modules.get("keras")) and keras.backend.backend() != wanted:
            return f"it has loaded another KERAS_BACKEND than {wanted}. Restart it."
        return None

    def adopt(self) -> None:
        """On a worker: take on the command's working folder and variables."""
        os.chdir(self.working_folder)
        for name in variables().keys() - self.variables.keys():
            del os.environ[name]
        os.environ.update(self.variables)
