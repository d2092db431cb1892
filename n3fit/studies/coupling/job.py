"""The whole job of `n3fit alphas`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from n3fit.analysis.fit import Fit
from n3fit.analysis.parameters import covariance_estimates
from n3fit.cluster import ClusterConfig
from n3fit.driver import run
from n3fit.errors import InputError, naming
from n3fit.files import as_json, write_file
from n3fit.fit.job import read_job
from n3fit.metrics import Estimate
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.named_pdfs import first_guess
from n3fit.report import check_replaceable
from n3fit.runcard import Runcard, RuncardLike, changed, runcard_name
from n3fit.studies.coupling import methods
from n3fit.studies.coupling.page import write_page
from n3fit.studies.coupling.refits import alphas_name, refit_all, with_alphas
from n3fit.studies.coupling.result import CORRELATED, COVARIANCE, TOGETHER, AlphasResult
from n3fit.studies.coupling.sets import check_values, write_sets
from n3fit.studies.coupling.theories import build_what_is_missing
from n3fit.theory import family

log = logging.getLogger(__name__)

#: Paired replicas give differences precisely, so these many serve for each point of the profile,
#: and for the shift from positivity.
PROFILE_REPLICAS, POSITIVITY_REPLICAS = 6, 16
#: The result is also found with these factors on the flexibility of the PDFs.
FLEXIBILITIES = (0.3, 1, 3)
_PRESCRIPTIONS = "theorycovmatconfig.point_prescriptions"


def alphas(
    runcard: RuncardLike,
    replicas: int = 100,
    output: Path | str | None = None,
    *,
    cross_checks: bool = False,
    sets: Sequence[float] = (),
    pdfas: bool = False,
    cluster: ClusterConfig | None = None,
    export: bool = True,
    report: bool = True,
    force: bool = False,
    progress: bool = True,
) -> AlphasResult:
    """Fit the strong coupling together with the PDFs, and write `alphas.json` and a page.

    Varied theories that are lacking are built, if n3fit built the runcard's own. Processes are then
    started, so a script must call this under `if __name__ == "__main__":`. What the folder already
    has is kept, so the same call goes on after an interruption.

    Args:
        runcard: A runcard's name or path, a mapping with its keys, or a `Runcard`. It need not
            have `alphas` among its `theory_parameters`.
        replicas: How many replicas must pass.
        output: The fit folder. By default it has the runcard's name, in the working folder.
        cross_checks: Also use NNPDF's two methods, the theory covariance and correlated replicas.
            That takes six more fits. A runcard with the prescription `alphas …` asks for it too.
        sets: Values of α_s at each of which a set is fitted and exported.
        pdfas: From three such sets, also write one whose last two members vary α_s.
        cluster: Where to fit; by default, in this process.
        export: Write the fit's LHAPDF set, in which each replica has its own α_s.
        report: Write the fit's report too.
        force: Replace sets of other replicas, and pages that were edited.
        progress: Print how far the fit has come.

    Returns:
        The result, with its `value` and `error`, the parts of that in `errors`, and the `fit`.

    Example:
        >>> import n3fit
        >>> result = n3fit.alphas("dis_alphas", replicas=100)  # doctest: +SKIP
        >>> n3fit.alphas("dis_alphas", replicas=1)
        Traceback (most recent call last):
        n3fit.errors.InputError: ...The error of α_s needs at least two replicas...
    """
    given, _, path = read_job(runcard, output)
    with naming(runcard_name(runcard)):
        card, prescription = _main_card(given, replicas)
    check_values(sets, pdfas)
    check_replaceable(path / "alphas", force)
    build_what_is_missing(card.model_copy(update={"theorycovmatconfig": given.theorycovmatconfig}))
    for value in sets:  # A value beyond the theories is refused before the fit.
        resolve_inputs(with_alphas(card, {"value": value}), fallback=first_guess(card))
    covariance_card = None
    if cross_checks or prescription:
        covariance_card = _covariance_card(card, prescription, path)

    options: dict[str, Any] = {"force": force, "progress": progress}
    source = runcard if card is given else card
    fit = run(source, replicas, path, cluster=cluster, export=export, report=report, **options)
    result = _study(fit, covariance_card, cluster)
    if result.warning:
        log.warning("%s", result.warning)
    result.sets.extend(write_sets(fit, sets, pdfas, cluster, **options))
    write_file(path / "alphas.json", as_json(result.as_json(), indent=1) + "\n")
    write_page(result, force)
    return result


def _main_card(card: Runcard, replicas: int) -> tuple[Runcard, str]:
    """Return the runcard that fits α_s, and any prescription `alphas …` that it had."""
    if replicas < 2 or not card.genrep:
        raise InputError("The error of α_s needs at least two replicas, and `genrep: true`.")
    if card.fixed_pdf_fit:
        raise InputError("At fixed PDFs the error of α_s is far too small. Delete `fixed_pdf_fit`.")
    for entry in card.theory_parameters:
        if entry.name == "alphas":
            if entry.value is not None:
                raise InputError("`theory_parameters` holds α_s at a `value`. Delete that key.")
            return card, ""
    names = card.theorycovmatconfig.point_prescriptions if card.theorycovmatconfig else ()
    own = next((name for name in names if name.startswith("alphas")), "")
    changes = {_PRESCRIPTIONS: [name for name in names if name != own]} if own else {}
    return with_alphas(card, {}, **changes), own


def _covariance_card(card: Runcard, prescription: str, path: Path) -> Runcard:
    """Return the runcard that has α_s in its theory covariance, and not as a parameter."""
    if card.resample_negative_pseudodata:
        raise InputError("The cross-checks need `resample_negative_pseudodata: false`. Set that.")
    if not prescription:
        central, *others = family(card.theory.theoryid, "alphas")
        steps = [v - central for v in others if v > central and round(2 * central - v, 6) in others]
        if not steps:
            raise InputError(
                "`cross_checks=True` needs two theories equally far from the central α_s."
            )
        values = central, central + min(steps), central - min(steps)
        prescription = " ".join(["alphas", *(f"0{round(10_000 * value):04d}" for value in values)])
    config = card.theorycovmatconfig
    changes: dict[str, object] = {
        _PRESCRIPTIONS: [*(config.point_prescriptions if config else ()), prescription]
    }
    if not (card.datacuts.t0pdfset or (config and config.pdf)):
        changes["theorycovmatconfig.pdf"] = str(path.absolute())
    if card.closure and card.closure.theory_noise:
        raise InputError(
            "The cross-checks need the same fake data, which `theory_noise` would draw from "
            "another covariance. Set `closuretest.theory_noise: false`."
        )
    if card.closure:
        if "alphas" in card.closure.true_parameters:
            raise InputError("The cross-checks need the true α_s as `closuretest.faketheoryid`.")
        changes["closuretest.theory_noise"] = False
    return with_alphas(card, None, **changes)


def _study(
    fit: Fit, covariance_card: Runcard | None, cluster: ClusterConfig | None
) -> AlphasResult:
    """Make the further fits, and draw the conclusions from them."""
    card, own, count = fit.runcard, fit.parameters["alphas"], max(fit.labels)
    found = {TOGETHER: Estimate(float(own.central), float(own.error))}
    theories = fit.inputs.interpolated["alphas"]
    by_flexibility = {k: fit.parameters.with_flexible_pdfs(k)["alphas"] for k in FLEXIBILITIES}
    if not min(theories) <= (value := by_flexibility[1].value) <= max(theories):
        raise InputError(
            f"With flexible PDFs α_s is {value:.4f}, and the theories cover {min(theories):g} to "
            f"{max(theories):g}. Add theories beyond that range, and fit into another folder."
        )
    values = methods.fixed_values(*found[TOGETHER], min(theories), max(theories))
    each = count if covariance_card else min(count, PROFILE_REPLICAS)
    cards = {alphas_name(fit, at): (with_alphas(card, {"value": at}), each) for at in values}
    if card.positivity.posdatasets:
        unbound = changed(card, {"positivity": None}, "The runcard without positivity")
        cards["without_positivity"] = unbound, min(count, POSITIVITY_REPLICAS)
    if covariance_card:
        cards["covariance"] = covariance_card, count
    total = sum(number for _, number in cards.values())
    log.info("The profile and the checks take %d more replicas.", total)
    fits = refit_all(fit, cards, cluster)

    fixed = {at: fits[alphas_name(fit, at)] for at in values}
    if covariance_card:
        minima = methods.correlated_replicas(fit, fixed)
        found[COVARIANCE] = covariance_estimates(fits["covariance"])["alphas"]
        found[CORRELATED] = Estimate(float(minima.mean()), float(minima.std(ddof=1)))
    free, shifts = fit.parameters.with_flexible_pdfs(), None
    index = free.names.index("alphas")
    errors = {name: float(part[index]) for name, part in free.parts.items()}
    if "without_positivity" in fits:
        shifts = methods.paired_shifts(fit, fits["without_positivity"])
        errors["positivity"] = abs(shifts[0].value)
    profiles = methods.profiles(fit, fixed)
    return AlphasResult(fit, value, errors, found, by_flexibility, shifts, values, profiles)
