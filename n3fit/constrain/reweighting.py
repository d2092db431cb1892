"""Bayesian reweighting. With χ² the new data's, over the set's tolerance, a replica's weight is::

    w ∝ exp(−χ²/2)              Giele and Keller, arXiv:hep-ph/9803393
    w ∝ χ^(n−1) exp(−χ²/2)      for n points: Ball et al., arXiv:1012.0836v4, eqs. (8) and (9)

The first is the default. The new set has replicas of equal weight, chosen by these weights.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import special

from n3fit.analysis.pdf_set import PdfLike
from n3fit.arrays import Floats
from n3fit.constrain.constraint import SetUpdate, unweighted
from n3fit.constrain.measurement import Measurement
from n3fit.constrain.new_set import NewSet, SetWriter, check_range
from n3fit.constrain.parent_set import ParentSet
from n3fit.errors import InputError
from n3fit.likelihood.base import Likelihood
from n3fit.likelihood.minimum import Posterior
from n3fit.likelihood.report import warn_unless
from n3fit.pdf.lhagrid import MAX_MEMBER
from n3fit.pdf.uncertainty import FEWEST_REPLICAS
from n3fit.plots import style
from n3fit.report.document import Check, Item, Plot
from n3fit.runcard import RuncardLike

log = logging.getLogger(__name__)

#: With fewer effective replicas than the first, an uncertainty is unsure by over a sixth, and no
#: set is made. With fewer than the second there is a warning.
FEWEST, COMFORTABLE = 20, 50


class EffectiveReplicas(NamedTuple):
    """How many replicas of equal weight the weighted ones are worth. The weights w sum to 1."""

    #: 1/Σw², which gives the error of a mean.
    kish: float
    #: exp(−Σ w ln w), which is eq. (10) of arXiv:1012.0836v4. It is never the smaller.
    shannon: float

    @classmethod
    def of(cls, weights: Floats) -> "EffectiveReplicas":
        shares = weights / weights.sum()
        return cls(float(1 / (shares @ shares)), float(np.exp(special.entr(shares).sum())))

    def check(self, what: str, remedy: str) -> Check:
        """Judge the weights of `what`, such as "100 replicas". Raise if they have collapsed."""
        if self.kish < FEWEST:
            raise InputError(
                f"The weights have collapsed: {what} are worth {self.kish:.1f}, and a set needs "
                f"{FEWEST}. Nothing is written. {remedy}"
            )
        finding = f"{self.kish:.0f} of {what} by 1/Σw², and {self.shannon:.0f} by entropy."
        rule = f"At least {COMFORTABLE}; below {FEWEST} no set is written."
        return Check("Effective replicas", warn_unless(self.kish >= COMFORTABLE), finding, rule)


def reweight(
    pdf: PdfLike,
    measurement: Measurement | RuncardLike,
    output: str | Path | None = None,
    *,
    replicas: int | None = None,
    nnpdf_weights: bool = False,
    flow: bool = False,
    draws: int | None = None,
    seed: int = 1,
    tolerance: float | None = None,
    leave_out_card: str | Path | None = None,
    force: bool = False,
) -> NewSet:
    """Weigh the replicas of a set by a measurement, and write replicas of equal weight.

    Args:
        pdf: A set of replicas or an exported fit, in any form that `n3fit.open_pdf` takes. With
            `flow` it may be a Hessian set.
        measurement: A `Measurement`, or only its `path`.
        output: The new set's folder. By default it is in the working folder, and has the old name
            with `_reweighted`.
        replicas: How many to write; by default the effective number, or 100 with `flow`.
        nnpdf_weights: Use χ^(n−1) exp(−χ²/2), and not exp(−χ²/2).
        flow: Replace the set by a Gaussian prior, and draw from the posterior by importance
            sampling. This serves where the data are so precise that too few replicas would be left.
        draws: How many points `flow` draws; by default 2000, or four for each new replica.
        seed: The seed of those draws.
        tolerance: As for `profile`. It is 1 for replicas that do not come from a Hessian set.
        leave_out_card: If the set holds these data already, write a runcard without them here.
        force: Replace an earlier set that was made in this way.

    Returns:
        The new set. Its `effective` has the effective number of replicas.

    Raises:
        InputError: If fewer than 20 effective replicas are left.

    Example:
        This fit has too few replicas, so more are drawn from its Hessian form first. The large
        tolerance keeps enough of those thirty; a real study starts from hundreds.

        >>> from n3fit.constrain import convert
        >>> old = convert(convert(fit, "axes", hessian=2).folder, "drawn", replicas=30).folder
        >>> new = reweight(old, Measurement("dis", datasets=["SLAC*"]), tolerance=20)
        >>> new.folder.name, 20 < new.effective.kish <= 30
        ('drawn_reweighted', True)
    """
    parent = ParentSet(pdf, leave_out_card)
    if not (parent.is_replicas or flow):
        raise InputError(
            f"{parent.name} is a Hessian set, and weights need replicas. Use `n3fit profile`, or "
            "add `flow=True`."
        )
    if draws is not None and not flow:
        raise InputError("`draws=` are draws from the posterior. Add `flow=True`.")
    if flow and nnpdf_weights:
        raise InputError("`nnpdf_weights=True` gives no likelihood for `flow=True` to sample.")
    check_range("replicas", replicas, FEWEST_REPLICAS, MAX_MEMBER)
    check_range("draws", draws, FEWEST, 10**5)
    check_range("seed", seed, 0, 2**63)
    update = SetUpdate(SetWriter(parent, output, "reweighted", force), measurement, tolerance)
    if flow:
        return _sample(update, replicas or 100, draws or max(2000, 4 * (replicas or 0)), seed)
    return _weigh(update, replicas, nnpdf_weights)


def _weigh(update: SetUpdate, replicas: int | None, nnpdf_weights: bool) -> NewSet:
    likelihood, count = update.likelihood, update.parent.rule.size
    if nnpdf_weights and len(likelihood.data) == 0:
        raise InputError("`nnpdf_weights=True` needs the number of points. Give the model itself.")
    coordinates = np.sqrt(count - 1) * np.eye(count)
    chi2 = _profiled_chi2(likelihood, coordinates) / update.delta_chi2
    weights = replica_weights(chi2, len(likelihood.data) if nnpdf_weights else 1)
    # An unweighted set has copies, which count as one.
    distinct: dict[bytes, int] = {}
    copies = [distinct.setdefault(xf.tobytes(), len(distinct)) for xf in update.parent.samples]
    effective = EffectiveReplicas.of(np.bincount(copies, weights).astype(float))
    remedy = (
        "Add `flow=True` to sample the posterior; or use `n3fit convert --hessian`, then "
        "`n3fit profile`; or refit with these data."
    )
    update.writer.checks.append(effective.check(f"{count} replicas", remedy))
    update.writer.items.append(_weights_plot(weights))
    # The mean of a posterior with two peaks may fit worse than its replicas do.
    centre, mean_chi2 = weights @ coordinates, chi2[weights > 0] @ weights[weights > 0]
    if _profiled_chi2(likelihood, centre[None])[0] / update.delta_chi2 > mean_chi2:
        centre = coordinates[chi2.argmin()]
    how = "reweighted with χ^(n−1) exp(−χ²/2) by" if nnpdf_weights else "reweighted by"
    replicas = replicas or round(effective.kish)
    new = update.finish(how, centre, 0.0, weights=weights.tolist(), replicas=replicas)
    return replace(new, effective=effective)


def _sample(update: SetUpdate, replicas: int, draws: int, seed: int) -> NewSet:
    from n3fit.constrain.posterior import draw_posterior

    log.info("Sampling the posterior of a Gaussian prior in the set's coordinates.")
    posterior, indices = Posterior(update.likelihood, update.delta_chi2), update.likelihood.pdf
    points, weights, peak = draw_posterior(posterior, draws, np.random.default_rng(seed))
    effective, centre = EffectiveReplicas.of(weights), peak[indices]
    remedy = "Ask for more with `draws=`, or use `n3fit profile`."
    update.writer.checks.append(effective.check(f"{draws} draws", remedy))
    update.writer.items.append(_weights_plot(weights))
    chosen = points[unweighted(weights, replicas)][:, indices].round(8)
    how = "sampled from a Gaussian prior in its Hessian coordinates, given"
    new = update.finish(how, centre, float(centre @ centre), draws=chosen.tolist())
    return replace(new, effective=effective)


def _profiled_chi2(likelihood: Likelihood, coordinates: Floats) -> Floats:
    """Return χ² at a PDF's coordinates (n, K), least over all other parameters."""
    if len(likelihood.pdf) == len(likelihood.names):
        return 2 * likelihood.cost(coordinates[:, np.argsort(likelihood.pdf)])
    chi2 = []
    for fit in map(Posterior(likelihood, delta_chi2=0).with_fixed_pdf, coordinates):
        if not fit.converged and np.isfinite(fit.cost):
            raise InputError(
                f"A fit with the PDF fixed has not converged: {fit.failure}. Look for a parameter "
                "that the data do not determine."
            )
        chi2.append(2 * fit.cost)
    return np.array(chi2)


def replica_weights(chi2: Floats, points: int = 1) -> Floats:
    """Return χ^(n−1) exp(−χ²/2) for n `points`, with sum 1."""
    possible = np.isfinite(chi2)
    if not possible.any():
        raise InputError("No replica can give these data. Check the measurement's predictions.")
    logs = np.full(len(chi2), -np.inf)
    logs[possible] = special.xlogy((points - 1) / 2, abs(chi2[possible])) - chi2[possible] / 2
    return np.asarray(special.softmax(logs))


def _weights_plot(weights: Floats) -> Iterator[Item]:
    figure, (axes,) = style.panels(1, 2)
    axes.hist(np.log10(np.maximum(weights * len(weights), 1e-6)), 40, color=style.colour(0))
    axes.set(xlabel="log₁₀ of the weight over the mean weight", ylabel="Count")
    yield Plot("weights", "The weights. Any below 10⁻⁶ are drawn there.", figure)
