"""Random streams. They are NNPDF's, so that a runcard's seeds give the same replicas."""

import hashlib

import numpy as np

#: The one group that holds all datasets in the diagonal basis.
ALL = "ALL"


def replica_seed(seed: int, replica: int) -> int:
    """Return the seed of replica number `replica` (from 1), given one of the runcard's seeds.

    >>> replica_seed(1, 1), replica_seed(1, 2)
    (1791095845, 2135392491)
    """
    return int(np.random.RandomState(seed).randint(0, 2**31, size=replica)[-1])


def named_stream(seed: int, name: str) -> np.random.Generator:
    """Return a replica's stream for the group of data called `name`."""
    offset = int(hashlib.sha256(name.encode()).hexdigest(), 16) % 10**8
    return np.random.Generator(np.random.PCG64(seed + offset))
