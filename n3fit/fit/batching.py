"""How many replicas are trained together. A replica's rounding depends on this alone."""

#: More would no longer fit a core's cache. A GPU needs many more to be kept busy.
LARGEST_BATCH, LARGEST_GPU_BATCH = 16, 256


def batch_size(replicas: int, cores: int) -> int:
    """Return the size for a job that was asked for `replicas`, however many are left of them."""
    return min(LARGEST_BATCH, _power_of_two_up_to(-(-replicas // cores)))


def gpu_batch_size(replicas: int) -> int:
    return min(LARGEST_GPU_BATCH, _power_of_two_up_to(2 * replicas - 1))


def _power_of_two_up_to(limit: int) -> int:
    """Such batches fill vector registers evenly, so a replica's place makes no difference."""
    return 1 << (max(limit, 1).bit_length() - 1)
