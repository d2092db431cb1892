"""Refusals of settings that the schema knows, that would change a fit, and that we lack."""

from collections.abc import Iterator

from n3fit.runcard.card import Runcard
from n3fit.runcard.mistakes import Mistake


def _no_closure_test(card: Runcard) -> Iterator[Mistake]:
    if card.closuretest and card.closuretest.fakedata:
        message = "This version does not support closure tests. Set it to false to fit real data."
        yield Mistake(("closuretest", "fakedata"), message)


def _no_theory_covariance(card: Runcard) -> Iterator[Mistake]:
    if config := card.theorycovmatconfig:
        remedy = "Delete `theorycovmatconfig` to fit without a theory covariance."
        for index, name in enumerate(config.point_prescriptions):
            message = f"This version does not support the prescription {name!r}. {remedy}"
            yield Mistake(("theorycovmatconfig", "point_prescriptions", index), message)
        if config.user_covmat_path:
            message = f"This version does not support a matrix of your own. {remedy}"
            yield Mistake(("theorycovmatconfig", "user_covmat_path"), message)


REFUSALS = (_no_closure_test, _no_theory_covariance)
