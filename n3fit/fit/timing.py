"""The `timing` entry of a replica's summary."""

import time


def read_clocks() -> dict[str, float]:
    return {"walltime": time.perf_counter(), "cputime": time.process_time()}


def timing(start: dict[str, float], ready: dict[str, float]) -> dict[str, dict[str, float]]:
    """Return the seconds from the job's `start` until it was `ready` to train, and until now."""
    return {
        clock: {
            "Total": now - start[clock],
            "start": 0.0,
            "replica_set": ready[clock] - start[clock],
            "replica_fitted": now - start[clock],
            "replica_set_to_replica_fitted": now - ready[clock],
        }
        for clock, now in read_clocks().items()
    }
