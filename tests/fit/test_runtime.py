import os

import pytest

from n3fit.fit.runtime import available_cores


@pytest.mark.parametrize(
    ("slurm", "omp", "limit", "expected"),
    [
        ("", "", None, 8),
        ("4", "", None, 4),
        ("4", "", 2, 2),
        ("", "3", 16, 3),
        ("0", "4,2", None, 8),
    ],
)
def test_a_job_takes_only_the_cores_that_it_was_given(monkeypatch, slurm, omp, limit, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    assert available_cores(limit) == expected
