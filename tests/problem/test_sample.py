import numpy as np
import pytest

from n3fit.data import Covariance
from n3fit.problem.sample import Sample

POINTS, PARAMETERS = 60, 30


@pytest.mark.parametrize("replicas", [15, 150])
def test_the_ideal_chi2_of_new_data_is_that_of_simulated_faithful_fits(replicas):
    """The truth and the replicas come from one Gaussian, which is wider than the unit noise."""
    rng = np.random.default_rng(0)
    design, unit = 0.5 * rng.normal(size=(PARAMETERS, POINTS)), Covariance.of(np.eye(POINTS))
    found, ideals = [], []
    for trial in range(200):
        truth, *predictions = rng.normal(size=(1 + replicas, PARAMETERS)) @ design
        data = truth + rng.normal(size=POINTS)
        residuals = data - np.mean(predictions, axis=0)
        matrix = np.eye(POINTS) + np.cov(predictions, rowvar=False)
        found.append(residuals @ np.linalg.solve(matrix, residuals) / POINTS)
        if trial < 10:
            sample = Sample(np.ones(POINTS, bool), data, unit, unit)
            ideals.append(sample.faithful_chi2(np.array(predictions)))
    mean, scatter = np.mean(ideals, axis=0)
    assert mean == pytest.approx(np.mean(found), rel=0.1)
    assert scatter == pytest.approx(np.std(found), rel=0.3)
