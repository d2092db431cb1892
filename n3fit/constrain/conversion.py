"""Between replicas and Hessian sets, and to fewer replicas.

Each method returns the new members, from 0 on, as rows of weights on the old ones. It takes the
old members' `samples`, which are xf (M, scales, X, 14).
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from n3fit.analysis.pdf_set import PdfLike
from n3fit.arrays import Floats, Mask
from n3fit.constrain.new_set import NewSet, SetWriter, check_range, with_mean
from n3fit.constrain.parent_set import HAS_DATA, ParentSet
from n3fit.errors import InputError
from n3fit.flavours import FITTED_PARTONS, combine_all
from n3fit.likelihood.report import warn_unless
from n3fit.pdf.lhagrid import MAX_MEMBER
from n3fit.pdf.uncertainty import FEWEST_REPLICAS, ErrorRule, ErrorType, Uncertain
from n3fit.report.document import Check

#: What a conversion should keep. Asymmetries and ratios depend on the small differences.
FLAVOURS = (*FITTED_PARTONS, "photon", "uv", "dv", "dbar - ubar")
#: How much points outside the data region count.
EXTRAPOLATION = 0.3


class ConversionLosses(NamedTuple):
    """The differences between two sets in the data region, each as (median, largest)."""

    #: Of the central values, in units of the old uncertainty.
    shifts: tuple[float, float]
    #: Relative, of the symmetrised uncertainties.
    errors: tuple[float, float]
    #: Of the correlation coefficients.
    correlations: tuple[float, float]
    #: Relative, of the two edges of the band: for replicas, that of their central 68%.
    edges: tuple[float, float]

    def checks(self) -> Iterator[Check]:
        for name, form, limit, (median, largest) in (
            ("Central values", "{:.2f} σ", 0.2, self.shifts),
            ("Uncertainties", "{:.1%}", 0.1, self.errors),
            ("Correlations", "{:.2f}", 0.3, self.correlations),
            ("Shape of the band", "{:.2f} σ", 0.5, self.edges),
        ):
            finding = f"They change by {form} (median), and at most {form}.".format(median, largest)
            criterion = f"At most {form.format(limit)}, for 0.0001 ≤ x ≤ 0.6."
            yield Check(name, warn_unless(largest <= limit), finding, criterion)


def convert(
    pdf: PdfLike,
    output: str | Path | None = None,
    *,
    hessian: int | None = None,
    replicas: int | None = None,
    compress: int | None = None,
    seed: int = 1,
    force: bool = False,
) -> NewSet:
    """Turn replicas into a Hessian set or into fewer replicas, or a Hessian set into replicas.

    Give one of `hessian`, `replicas` and `compress`.

    Args:
        pdf: An LHAPDF set or an exported fit, in any form that `n3fit.open_pdf` takes.
        output: The new set's folder. By default it is in the working folder, and has the old name
            with `_hessian`, `_replicas` or `_compressed`.
        hessian: Make at most so many symmetric eigenvectors of the replicas.
        replicas: Draw so many replicas from a Hessian set.
        compress: Keep the replicas, so many of them, that stand best for all.
        seed: The seed of the draws for `replicas`.
        force: Replace an earlier set that was made in this way.

    Returns:
        The new set, whose `losses` say how much it differs from the old one.

    Example:
        >>> import n3fit
        >>> new = convert(fit, hessian=3)
        >>> n3fit.open_pdf(new.folder)
        <LhapdfSet base_hessian: 4 members, symmetric Hessian errors>
    """
    if [hessian, replicas, compress].count(None) != 2:
        raise InputError("Give one of `hessian=`, `replicas=` and `compress=`.")
    parent, errors = ParentSet(pdf), ErrorType.REPLICAS
    if parent.is_replicas and replicas is not None:
        raise InputError(f"{parent.name} holds replicas, so it takes `hessian=` or `compress=`.")
    if not parent.is_replicas and replicas is None:
        raise InputError(f"{parent.name} is a Hessian set, so it takes only `replicas=`.")
    rule = parent.rule
    check_range("seed", seed, 0, 2**63)
    check_range("replicas", replicas, FEWEST_REPLICAS, MAX_MEMBER)
    check_range("compress", compress, FEWEST_REPLICAS, rule.size - 1)
    check_range("hessian", hessian, 1, MAX_MEMBER)
    if hessian:
        writer = SetWriter(parent, output, "hessian", force)
        members = to_hessian(rule, parent.samples, min(hessian, rule.size - 1))
        errors, what = ErrorType.SYMMETRIC_HESSIAN, f"converted to {len(members) - 1} eigenvectors"
    elif replicas:
        writer = SetWriter(parent, output, "replicas", force)
        members = to_replicas(rule, replicas, seed)
        what = f"converted to {replicas} replicas with seed {seed}"
    elif compress:
        writer = SetWriter(parent, output, "compressed", force)
        members = compressed(rule, parent.samples, compress)
        what = f"compressed to {compress} replicas"
    losses = _losses(Uncertain(parent.samples, rule), parent.combined(members, errors))
    writer.checks += losses.checks()
    return replace(writer.write(members, errors, what), losses=losses)


def to_hessian(replicas: ErrorRule, samples: Floats, count: int) -> Floats:
    """Keep the leading principal components of the replicas (Carrazza et al., arXiv:1602.00005)."""
    standard = _standardised(replicas, samples)
    components = np.linalg.svd(standard, full_matrices=False)[0][:, :count].T
    # Their signs are arbitrary, and would differ between machines.
    components *= np.sign(components[:, :1])
    at = replicas.expansion(np.eye(replicas.size))
    return at(np.vstack([0 * components[0], components]))


def to_replicas(hessian: ErrorRule, count: int, seed: int) -> Floats:
    """Draw normal coordinates, and move along the symmetrised eigenvectors.

    This is the method of Watt and Thorne (arXiv:1205.4024v2, eq. 6.5). For normal draws θ::

        f = f₀ + Σ_k θ_k (f_k⁺ − f_k⁻)/2

    The draws are given the exact mean and, if there are enough, the exact covariance.
    """
    draws = np.random.default_rng(seed).normal(size=(count, hessian.dimensions))
    draws -= draws.mean(axis=0)
    if count > hessian.dimensions:
        left, _, right = np.linalg.svd(draws, full_matrices=False)
        draws = np.sqrt(count - 1) * left @ right
    at = replace(hessian.expansion(np.eye(hessian.size)), quadratic=None)
    return with_mean(at(draws))


def compressed(replicas: ErrorRule, samples: Floats, count: int) -> Floats:
    """Choose the replicas whose means, variances, correlations and skews are nearest the set's.

    The aim is that of Carrazza et al. (arXiv:1504.06469), but the distance is another. Its square
    is a quadratic form in the choice, so each best swap is one look-up.
    """
    standard = _standardised(replicas, samples)
    overlaps = standard @ standard.T
    bounded = np.clip(standard, -3, 3) ** 3
    squares = standard**2
    kernel = np.zeros_like(overlaps)
    # The products of two replicas' means, correlations, variances and skews.
    products = overlaps, overlaps**2, squares @ squares.T, bounded @ bounded.T
    for weight, part in zip((3, 1, 3, 0.5), products, strict=True):
        centred = part - part.mean(axis=0) - part.mean(axis=1)[:, None] + part.mean()
        kernel += weight * centred / centred.trace()
    norms, chosen = kernel.diagonal(), np.zeros(len(kernel), dtype=bool)
    sums = np.zeros(len(kernel))
    for _ in range(count):
        best = np.argmin(np.where(chosen, np.inf, 2 * sums + norms))
        chosen[best], sums = True, sums + kernel[best]
    while True:
        inside, outside = np.flatnonzero(chosen), np.flatnonzero(~chosen)
        gains = np.add.outer((norms - 2 * sums)[inside], (norms + 2 * sums)[outside])
        gains -= 2 * kernel[np.ix_(inside, outside)]
        row, column = np.unravel_index(gains.argmin(), gains.shape)
        if gains[row, column] > -1e-12:
            return with_mean(np.eye(len(kernel))[chosen])
        chosen[[inside[row], outside[column]]] = False, True
        sums += kernel[outside[column]] - kernel[inside[row]]


def _losses(old_samples: Uncertain, new_samples: Uncertain) -> ConversionLosses:
    old, new = old_samples.rule, new_samples.rule
    before, after = (
        combine_all(xf.members[:, :, HAS_DATA], FLAVOURS).reshape(xf.rule.size, -1)
        for xf in (old_samples, new_samples)
    )
    varies = _varies(old, before)
    before, after = before[:, varies], after[:, varies]
    rows = old.deviations(before), new.deviations(after)
    sigma, new_sigma = np.linalg.norm(rows[0], axis=0), np.linalg.norm(rows[1], axis=0)
    first, second = rows[0] / sigma, rows[1] / np.where(new_sigma > 0, new_sigma, 1)
    gaps = (
        (new.central(after) - old.central(before)) / sigma,
        new_sigma / sigma - 1,
        second.T @ second - first.T @ first,
        (_edges(new, after) - _edges(old, before)) / sigma,
    )
    return ConversionLosses(*((float(np.median(abs(gap))), float(abs(gap).max())) for gap in gaps))


def _edges(rule: ErrorRule, values: Floats) -> Floats:
    if rule.errors is ErrorType.REPLICAS:
        return np.asarray(np.percentile(values, [15.87, 84.13], axis=0))
    return np.array(rule.band(values)[1:])


def _varies(rule: ErrorRule, values: Floats) -> Mask:
    """Tell which columns have an uncertainty that is more than the files' rounding."""
    sigma = np.linalg.norm(rule.deviations(values), axis=0)
    return np.asarray(sigma > 1e-6 * abs(values).max(axis=0) + 1e-9)


def _standardised(replicas: ErrorRule, samples: Floats) -> Floats:
    """Return (M, features): each flavour at each point, in units of its own uncertainty."""
    values = combine_all(samples, FLAVOURS)
    weights = np.broadcast_to(np.where(HAS_DATA, 1, EXTRAPOLATION)[:, None], values.shape[1:])
    values = values.reshape(len(values), -1)
    varies = _varies(replicas, values)
    values = values[:, varies]
    return np.asarray((values - values.mean(axis=0)) / values.std(axis=0) * weights.ravel()[varies])
