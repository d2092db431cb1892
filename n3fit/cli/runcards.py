"""Naming a runcard on the command line."""

import os
from pathlib import Path


def runcard_path(text: str) -> Path:
    """Return the file `text` or, if there is none and it is a bare name, the shipped runcard."""
    from n3fit.resources import runcards_folder

    # A folder does not count: `n3fit run quickstart` makes one of that name.
    if os.path.isfile(text) or os.sep in text:  # noqa: PTH113 (it survives names that are too long)
        return Path(text)
    shipped = {path.stem: path for path in runcards_folder().glob("*.y*ml")}
    return shipped.get(text, Path(text))
