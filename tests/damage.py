"""Damaging a stored file, as a bad disk or an interrupted copy does."""

import os
from contextlib import contextmanager

#: How often each file is damaged. Set the variable for a longer search.
ROUNDS = int(os.environ.get("N3FIT_DAMAGE_ROUNDS", 2))


@contextmanager
def damaged(path, rng):
    """Change a random byte of a file or cut it short, yield how, and then restore it."""
    content = path.read_bytes()
    place, kind = rng.randrange(len(content)), rng.choice(["cut", "bit", "digit", "byte"])
    digits = [index for index in range(place, len(content))[:99] if content[index] in b"012345678"]
    if kind == "digit" and digits:  # The file then still has the right form.
        place, byte = digits[0], content[digits[0]] + 1
    else:
        byte = content[place] ^ (1 << rng.randrange(8) if kind == "bit" else rng.randrange(1, 256))
    end = b"" if kind == "cut" else bytes([byte]) + content[place + 1 :]
    path.write_bytes(content[:place] + end)
    try:
        yield f"{path}: {kind} at {place}, to {byte}"
    finally:
        path.write_bytes(content)
