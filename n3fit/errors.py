"""The one exception that users are meant to see."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Something that the user can mend. The message names the file, the key and the remedy."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return `` Did you mean 'x'?`` for the nearest known word, or nothing if none is near."""
    spellings = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
