"""The ways in which a download fails, which differ in what is tried next."""

import shutil
from pathlib import Path

from n3fit.errors import InputError


class ServerFault(Exception):
    """One server failed, and the next may do. The message follows the server's address."""


class Absent(ServerFault):
    """The server answered that it has no such file."""


class Unreachable(ServerFault):
    """The server gave no usable answer, so it is not known what it has."""


class BadArchive(ServerFault):
    """What arrived is damaged, unsafe or something else, and is not worth keeping."""


class NotOffered(InputError):
    """None of the servers that answered has the resource."""


def require_room(folder: Path, size: int, purpose: str) -> None:
    """Raise unless `size` more bytes fit in `folder`. Another server would not help."""
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{purpose} needs at least {size / 1e6:,.0f} MB in {folder}, but {free / 1e6:,.0f} MB "
            "are free. Make room, or choose another disk with --into."
        )
