"""A second solver, written against the protocol alone, fits, checkpoints and resumes."""

from pathlib import Path

import numpy as np
import pytest

import n3fit
from n3fit.training.solver import Progress


class LevenbergMarquardt:
    """Damped Gauss-Newton steps on the model's residuals, with a finite-difference Jacobian."""

    STEPS = 60

    def __init__(self, objective):
        self.objective = objective

    def init(self, replica, weights):
        return {"weights": weights, "damping": 1e4, "steps": 0, "chi2": np.inf}

    def batch(self, state):
        return 1

    def step(self, replicas, states):
        return list(map(self._step, replicas, states))

    def done(self, state):
        return state["steps"] >= self.STEPS

    def progress(self, replica, state):
        return Progress(replica.number, state["steps"], state["chi2"] / len(replica.data))

    def result(self, replica, state):
        return self.objective.result(replica, state["weights"], state["steps"])

    def _step(self, replica, state):
        weights = state["weights"]
        size = sum(part.size for part in weights.trainable)
        here, *beside = self._residuals(replica, weights, 1e-6 * np.eye(size + 1, size, -1))
        jacobian = (np.array(beside) - here).T / 1e-6
        dampings = state["damping"] * np.geomspace(1e-3, 1e5, size)
        curvature, slope = jacobian.T @ jacobian, jacobian.T @ here
        moves = [
            np.zeros(size),
            *(np.linalg.solve(curvature + d * np.eye(size), -slope) for d in dampings),
        ]
        losses = np.sum(self._residuals(replica, weights, moves) ** 2, axis=1)
        best = np.nanargmin(losses)
        return {
            "weights": moved(weights, moves[best]),
            "damping": float(dampings[best - 1]),
            "steps": state["steps"] + 1,
            "chi2": float(losses[best]),
        }

    def _residuals(self, replica, weights, moves):
        found = self.objective.residuals(replica, [moved(weights, move) for move in moves])
        return np.hstack([found.training, 1e3 * np.minimum(found.positivity - 1e-3, 0)])


def moved(weights, move):
    parts = np.split(move, np.cumsum([part.size for part in weights.trainable])[:-1])
    pairs = zip(weights.trainable, parts, strict=True)
    return weights._replace(trainable=[old + part.reshape(old.shape) for old, part in pairs])


class Stop(Exception):
    pass


@pytest.mark.slow
@pytest.mark.one_backend
def test_a_second_solver_fits_checkpoints_and_resumes(write_card):
    small = {
        "nodes_per_layer": [4, 8],
        "activation_per_layer": ["tanh", "linear"],
        "threshold_chi2": 3.5,
    }
    card = write_card(parameters=small, double_precision=True, exact_tables=True)
    options = {"solver": LevenbergMarquardt, "cores": 1}
    whole = n3fit.fit_replicas(card, [1, 2, 3], "whole", **options)
    assert min(result.chi2 for result in whole if result.passed) < 1.5
    assert {result.stop_epoch for result in whole} == {60}

    def stop(event):
        if isinstance(event, Progress) and event.steps == 7:
            raise Stop

    with pytest.raises(Stop):
        n3fit.fit_replicas(card, [1, 2, 3], "parts", watch=stop, **options)
    assert len(list(Path("parts/checkpoints").glob("*.npz"))) == 3
    with pytest.raises(n3fit.InputError, match=r"solver, your code .* changed since"):
        n3fit.fit_replicas(card, [1], "parts")

    events = []
    n3fit.fit_replicas(card, [1, 2, 3], "parts", watch=events.append, **options)
    assert min(event.steps for event in events if isinstance(event, Progress)) >= 7
    for number in (1, 2, 3):
        first, second = (
            Path(f"{name}/nnfit/replica_{number}/{name}.exportgrid") for name in ("whole", "parts")
        )
        assert first.read_bytes() == second.read_bytes()
    with pytest.raises(n3fit.InputError, match="with your solver LevenbergMarquardt"):
        n3fit.open_fit("parts").refit("again")
