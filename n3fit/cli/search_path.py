"""Telling users when what they installed is not where fits look."""

import os
from pathlib import Path


def remind_of_path(into: Path, installed: list[Path]) -> None:
    root = into.expanduser().absolute()
    listed = filter(None, os.environ.get("N3FIT_PATH", "").split(os.pathsep))
    searched = root.resolve() in {Path(each).expanduser().resolve() for each in listed}
    if not searched and any(path.parent.parent == root for path in installed):
        print(f"Add {root} to N3FIT_PATH, so that fits find it.")
