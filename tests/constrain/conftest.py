import numpy as np
import pytest

from n3fit.constrain.parent_set import ParentSet
from tests.toy_sets import hessian_members, write_set


@pytest.fixture(scope="session")
def replicas(tmp_path_factory):
    """A set of 400, and its members' coordinates, which have the prior's mean and covariance."""
    draws = np.random.default_rng(5).normal(size=(400, 4))
    draws -= draws.mean(axis=0)
    draws = draws @ np.linalg.inv(np.linalg.cholesky(np.cov(draws.T))).T
    members = np.vstack([np.zeros(4), draws])
    folder = tmp_path_factory.mktemp("sets") / "replicas"
    return write_set(folder, members, N3fitDatasets=["OLD"]), members


@pytest.fixture(scope="session")
def ninety(tmp_path_factory):
    """An asymmetric set at 90%."""
    members, folder = hessian_members("hessian", 1.6448536), tmp_path_factory.mktemp("sets")
    return write_set(folder / "ninety", members, ErrorType="hessian", ErrorConfLevel=90), members


@pytest.fixture(scope="session")
def parent(ninety):
    return ParentSet(ninety[0])
