"""How many replicas are trained together. A replica's rounding depends on this alone."""

#: More would no longer fit a core's cache.
LARGEST_BATCH = 16


def batch_size(replicas: int, cores: int) -> int:
    """Return the size for a job that was asked for `replicas`, however many are left of them."""
    return max(1, min(LARGEST_BATCH, -(-replicas // cores)))
