import random

import numpy as np

from n3fit.fit.checkpoints import Checkpoints, describe_checkpoint
from n3fit.fit.folder import FitFolder
from tests.damage import ROUNDS, damaged


def test_a_damaged_checkpoint_gives_its_state_or_a_fresh_start(tmp_path):
    state = {"weights": [np.arange(12.0).reshape(3, 4), np.ones(2, "f4")], "epoch": 500}
    initial, folder = {"weights": [None, None], "epoch": 0}, FitFolder(tmp_path)
    with Checkpoints() as checkpoints:
        checkpoints.add(replica := Replica(), folder, "an origin")
        checkpoints.keep(replica, state, 500)
    rng = random.Random(3)
    for _ in range(100 * ROUNDS):
        with damaged(folder.checkpoint(1), rng) as how:
            found = checkpoints.load(replica, initial)
            assert describe_checkpoint(folder.checkpoint(1)), how
        if found is not initial:
            np.testing.assert_equal(found, state, how)
    assert 0 < len(checkpoints.resumed) < 100 * ROUNDS


class Replica:
    number = 1
