"""The one exception that users are meant to see."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """Something that the user can mend. The message names the file, the key and the remedy."""


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Put a file's name before the message of an `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return `` Did you mean 'x'?`` for the nearest known word, or nothing if none is near."""
    spellings = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
