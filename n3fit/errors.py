"""The one exception that users are meant to see, and aids to wording its messages.

A message names an option as Python code would, such as `force=True` or `output=`, in backquotes.
The command line prints `--force` and `-o` in their place.
"""

import difflib
import importlib.util
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase

ANOTHER_FOLDER = "Choose another folder with `output=`."


class InputError(Exception):
    """Something that the user can fix. The message names the file, the key and the remedy."""


class OutOfRange(InputError):
    """A PDF is needed at an x or a Q that it does not cover."""


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Put a file's name before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """Suggest the nearest known word, or return an empty string if none is near.

    >>> suggestion("epoch", ["epochs", "dropout"])
    " Did you mean 'epochs'?"
    """
    spellings = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def listed(items: Sequence[object], most: int = 12) -> str:
    """Join the first few items with commas.

    >>> listed([1, 2, 3], most=2)
    '1, 2 and 1 more'
    """
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def matching(names: Sequence[str], patterns: Sequence[str], key: str, what: str) -> list[str]:
    """Return the names that match any pattern, refusing a pattern that matches none."""
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            is_start = any(name.startswith(f"{pattern}_") for name in names)
            hint = f" Did you mean '{pattern}_*'?" if is_start else suggestion(pattern, names)
            raise InputError(
                f"{f'{key}: ' if key else ''}{pattern} matches no {what}.{hint} There are: "
                f"{listed(names, most=5) or 'none'}."
            )
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def require_packages(feature: str, *requirements: str) -> None:
    """Refuse a feature whose optional packages, such as "eko>=0.15.8,<0.16", are not installed."""
    names = [re.split("[<>=]", requirement)[0] for requirement in requirements]
    if not all(importlib.util.find_spec(name.replace("-", "_")) for name in names):
        quoted = [each if each in names else f"'{each}'" for each in requirements]
        raise InputError(f"{feature} needs {listed(names)}. Run: pip install {' '.join(quoted)}")
