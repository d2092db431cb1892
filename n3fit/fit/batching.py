"""How many replicas are trained together. A replica's rounding depends on this alone."""

#: More would no longer fit a core's cache.
LARGEST_BATCH = 16
#: A GPU takes little longer for many than for one, so it has one size for all jobs.
GPU_BATCH = 256


def batch_size(replicas: int, cores: int) -> int:
    """Return the size for a job that was asked for `replicas`, however many are left of them.

    Powers of two fill vector registers evenly, so a replica's place makes no difference.
    """
    per_core = max(-(-replicas // cores), 1)
    return min(LARGEST_BATCH, 1 << (per_core.bit_length() - 1))
