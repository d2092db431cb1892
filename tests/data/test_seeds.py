import numpy as np

from n3fit.data import replica_seed


def test_nnpdfs_seeds():
    assert [replica_seed(1, replica) for replica in (1, 2)] == [1791095845, 2135392491]


def test_replica_r_takes_draw_r():
    state = np.random.RandomState(7)
    draws = [state.randint(0, 2**31) for _ in range(300)]
    assert [replica_seed(7, replica) for replica in range(1, 301)] == draws
