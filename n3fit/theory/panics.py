"""Turning the Rust panics of PineAPPL into errors that a user can act on."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from n3fit.errors import InputError


@contextmanager
def panic_means(message: str) -> Iterator[None]:
    """Raise `InputError(message)` in place of a panic, whose own text is not shown.

    Rust writes to file descriptor 2 before Python hears of the panic, so the whole process's
    standard error is muted meanwhile: keep the block short.
    """
    sys.stderr.flush()
    standard_error = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    except BaseException as error:
        # The class cannot be imported.
        if type(error).__name__ == "PanicException":
            raise InputError(message) from None
        raise
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
