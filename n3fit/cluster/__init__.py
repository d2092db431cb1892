"""Running work on other cores and machines. Nothing here knows about fits.

`executor` is the parallel map, and the place to start reading. On Dask, `dispatch` hands out the
tasks, `worker` runs them, and `pool` keeps up the number of `jobs` that hold the workers.
`scripts` writes array jobs.
"""

from n3fit.cluster.config import CORES, MEMORY, WORKERS, ClusterConfig, JobRequest, available_cores
from n3fit.cluster.executor import Abandoned, Context, Executor, Lost, isolated, open_executor
from n3fit.cluster.scripts import array_scripts, batch_path

__all__ = [
    "CORES",
    "MEMORY",
    "WORKERS",
    "Abandoned",
    "ClusterConfig",
    "Context",
    "Executor",
    "JobRequest",
    "Lost",
    "array_scripts",
    "available_cores",
    "batch_path",
    "isolated",
    "open_executor",
]
