"""How a new best epoch is judged, on outcomes that are made by hand."""

from dataclasses import replace

import pytest

from n3fit.compression.tables import FAST
from n3fit.problem.masked_chi2 import MaskedChi2
from n3fit.training.epochs import BestEpoch, Metrics
from n3fit.training.look_back import LookBack
from tests.training.rig import Rig


class Replica:
    """One before its first step, with its exact evaluation and its validation χ²."""

    def __init__(self, rig):
        (self.member,) = rig.members(1)
        objective = rig.objective([self.member])
        self.solver, self.weights = LookBack(objective), rig.draw(self.member.seed)
        (self.exact,) = objective.evaluate([self.weights])
        residuals = self.member.validation_data - self.exact.predictions[None]
        (self.chi2,) = MaskedChi2(rig.problem, self.member.split.validation)(residuals)
        self.tables = objective.compressed(FAST, 1).tables

    def best(self, epoch, excess):
        return BestEpoch(
            self.weights.trainable, epoch, self.chi2 + excess, self.chi2 + excess, epoch
        )

    def review(self, before, after, exact):
        """Take the steps and the best epoch before and after a stretch of training."""
        state = self.solver.init(self.member, self.weights)
        old, new = (state.loop._replace(steps=steps, best=best) for steps, best in (before, after))
        state = state._replace(loop=old, tables=state.tables.on(self.tables))
        seen = Metrics(new.steps, 1.0, self.chi2, self.chi2, self.tables.constants, None)
        return self.solver.review(self.tables, self.member, state, new, [seen], exact)


@pytest.mark.parametrize(
    ("gain", "error", "negative", "best_epoch"),
    [(1, 0.5, (), 950), (1, 0.5, ("POS",), 400), (1, 5, (), 400), (100, 5, (), 950)],
)
def test_a_new_best_needs_the_exact_tables_consent_and_training_goes_on_either_way(
    toy_card, gain, error, negative, best_epoch
):
    rig = Rig(toy_card({"epochs": 2000, "stopping_patience": 0.05}))
    replica = Replica(rig)
    verdicts = [replica.exact, replace(replica.exact, negative=negative)]
    state = replica.review(
        (500, replica.best(400, gain)), (1000, replica.best(950, -error)), verdicts
    )
    assert state.loop.best.epoch == best_epoch
    assert state.loop.best.loss == pytest.approx(
        replica.chi2 + gain * (best_epoch == 400), abs=1e-6
    )
    assert not replica.solver.done(state)


@pytest.mark.parametrize(
    ("validation", "gain", "goes_on"),
    [("mirrored", 15, True), ("mirrored", 14, False), ("split", 100, False)],
)
def test_patience_does_not_end_while_the_replica_is_far_better_than_its_best(
    toy_card, validation, gain, goes_on
):
    """The χ² of 102 points has a standard deviation of 14.3."""
    rig = Rig(toy_card({"epochs": 2000, "stopping_patience": 0.1}, validation=validation))
    replica = Replica(rig)
    early = replica.best(50, gain)
    state = replica.review((100, early), (252, early), [replace(replica.exact, negative=("POS",))])
    assert (not replica.solver.done(state), state.loop.best.epoch) == (goes_on, 50)
