"""Naming a runcard on the command line."""

import os
from pathlib import Path

ENDINGS = ("yml", "yaml")


def runcard_path(text: str) -> Path:
    """Return the file `text` or, for a bare name, the runcard of that name here or as shipped."""
    from n3fit.resources import runcards_folder

    # A folder does not count: `n3fit run quickstart` makes one of that name.
    if os.path.isfile(text) or os.sep in text:  # noqa: PTH113 (it survives names that are too long)
        return Path(text)
    # The user's own copy comes first.
    places = (folder / f"{text}.{end}" for folder in (Path(), runcards_folder()) for end in ENDINGS)
    return next(filter(os.path.isfile, places), Path(text))
