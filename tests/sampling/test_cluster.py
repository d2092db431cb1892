import numpy as np
import pytest

from n3fit.cluster import ClusterConfig
from n3fit.sampling import integrate


@pytest.mark.slow
def test_dask_generates_the_same_events(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.chdir(tmp_path)
    result = integrate(lambda x: x[:, 0], 1, training=2**13, calls=2**12)
    here, there = (
        result.events(20_000),
        result.events(20_000, cluster=ClusterConfig("local", workers=1)),
    )
    np.testing.assert_array_equal(here.points, there.points)
    assert here.weights.sum() == pytest.approx(0.5, abs=0.02)
