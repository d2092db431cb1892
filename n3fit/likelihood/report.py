"""The folder of a template fit, with `result.json` and a page, and the plots of any likelihood."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from n3fit.arrays import Floats
from n3fit.errors import InputError
from n3fit.files import as_json
from n3fit.likelihood.analysis import Analysis, TemplateErrors
from n3fit.likelihood.base import Likelihood
from n3fit.plots import style
from n3fit.report.document import (
    Check,
    Grade,
    Item,
    Plot,
    Table,
    check_replaceable,
    publish,
    write_document,
)

RESULT = "result.json"
#: Plots name no more parameters than this.
MOST_SHOWN = 40
#: With fewer effective simulated events in a bin, their normal constraint is rough.
FEWEST_EVENTS = 10


def check_folder(folder: Path, force: bool) -> None:
    """Refuse a folder with anything in it, unless that is an earlier result and `force`."""
    check_replaceable(folder, force=True)
    if any(folder.glob("*")) and not (force and (folder / RESULT).exists()):
        remedy = ", or add `force=True`" if (folder / RESULT).exists() else ""
        raise InputError(
            f"{folder} holds an earlier result. Choose another with `output=`{remedy}."
        )


def write_report(result: Analysis, folder: Path, force: bool = False) -> Path:
    """Write the folder whole, and return its page."""

    def fill(draft: Path) -> None:
        (draft / RESULT).write_text(as_json(result.as_json()) + "\n", encoding="utf-8")
        model, sections = result.model, {}
        if result.fit.converged:
            sections = {"Parameters": _parameters(result), "Nuisances": _nuisances(result)}
        if result.template_errors is not None:
            sections["Template errors"] = _template_errors(result.template_errors)
        points = {"Before the fit": model.start, "After": result.fit.values}
        sections["Data"] = residual_plot(model, points)
        if result.scans:
            sections["Scans"] = _scans(result)
        if result.toy_pulls is not None:
            sections["Toys"] = _toys(result.toy_pulls)
        what = "Asimov data" if result.asimov else "the data"
        text = f"A fit of {len(model.names)} parameters to {what}, in {len(model.data)} bins."
        name = ", ".join(model.origin.datasets) or folder.name
        write_document(draft, name, "likelihood", text, headline(result), checks(result), sections)
        # Something may have been put there meanwhile.
        check_folder(folder, force)

    check_folder(folder, force)
    return publish(folder.resolve(), fill, force)


def headline(result: Analysis) -> str:
    if not result.fit.converged:
        return f"The fit has not converged: {result.fit.failure}. Do not use its numbers."
    doubts = [check.name.lower() for check in checks(result) if check.grade > Grade.PASS]
    return f"The fit has converged{', but check its ' + ' and '.join(doubts) if doubts else ''}."


def checks(result: Analysis) -> list[Check]:
    fit, model = result.fit, result.model
    criterion = "A positive Hessian, and under 1e-6 left to gain in −ln L."
    if not fit.converged:
        return [Check("Convergence", Grade.FAIL, fit.failure, criterion)]
    found = [Check("Convergence", Grade.PASS, f"{fit.distance:.1g} is left.", criterion)]
    freedom = len(model.data) - int((~model.constrained & (fit.errors > 0)).sum())
    if freedom > 0 and not result.asimov:
        found.append(agreement(2 * fit.cost, freedom))
    if result.template_errors is not None:
        found += [_enough_events(result.template_errors), _template_noise(result)]
    if result.toy_pulls is not None:
        failed = int(np.isnan(result.toy_pulls).all(axis=1).sum())
        finding = f"{failed} of {len(result.toy_pulls)} fits failed."
        found.append(Check("Toys", warn_unless(not failed), finding, "None fails."))
    return found


def _enough_events(bins: TemplateErrors) -> Check:
    few = np.flatnonzero(bins.counts**2 < FEWEST_EVENTS * bins.errors**2)
    enough = f"{FEWEST_EVENTS} effective simulated events"
    finding = f"Every bin has at least {enough}."
    if len(few):
        finding = (
            f"{len(few)} of {len(bins.counts)} bins have under {enough}, such as bin {few[0]}."
        )
    criterion = f"At least {enough} in each bin, for a normal constraint. Merge those with fewer."
    return Check("Template errors", warn_unless(not len(few)), finding, criterion)


def _template_noise(result: Analysis) -> Check:
    widest = float(result.pull_widths.max(initial=1))
    finding = "It leaves the errors as they are."
    if widest >= 1.005:
        name = result.fit.names[int(result.pull_widths.argmax())]
        finding = f"It makes {name} scatter by {widest:.2f} times its error, and no other by more."
    criterion = "Under 1.05. Otherwise simulate more events, or scale the errors by `pull_widths`."
    return Check("Template noise", warn_unless(widest < 1.05), finding, criterion)


def agreement(chi2: float, freedom: int, note: str = "") -> Check:
    """Judge a χ² by its p-value. `note` ends the finding."""
    chance = float(special.chdtrc(freedom, max(chi2, 0)))
    finding = f"χ² is {chi2:.1f} for {freedom} degrees of freedom: p = {chance:.2g}.{note}"
    return Check("Agreement", warn_unless(chance > 0.003), finding, "p above 0.003.")


def warn_unless(is_good: bool) -> Grade:
    return Grade.PASS if is_good else Grade.WARN


def residual_plot(likelihood: Likelihood, points: Mapping[str, Floats]) -> Iterator[Item]:
    """Draw the residuals at two points (P,) of the parameters, which are given by label."""
    figure, (axes,) = style.panels(1, 1, height=2.6)
    bins = np.arange(1, len(likelihood.data) + 1)
    size = 4 if len(likelihood.data) < 200 else 1.5
    for index, (marker, point) in enumerate(zip("os", points.values(), strict=True)):
        residuals = (likelihood.data - likelihood.expected(point)) / likelihood.sigma
        axes.plot(bins, residuals, marker, color=style.colour(index), markersize=size)
    handles = list(axes.lines)
    axes.axhspan(-1, 1, color="#e8e8e8", zorder=0)
    axes.set(xlabel="Bin, among those used", ylabel="(data − prediction) / σ")
    axes.locator_params(axis="x", integer=True)
    style.legend(figure, handles, list(points))
    caption = "Residuals in units of each bin's own error, which leaves out correlations."
    yield Plot("residuals", caption, figure)


def pull_figure(names: Sequence[str], values: Floats, errors: Floats) -> Figure:
    """Draw the nuisances that the data moved or narrowed most, beside their priors."""
    shown = np.sort(np.argsort(-(values**2 + 1 - errors**2), kind="stable")[:MOST_SHOWN])
    figure, (axes,) = style.panels(1, 1, height=0.16 * len(shown) + 0.4, left=1.8)
    axes.axvspan(-1, 1, color="#e8e8e8")
    rows, colour = np.arange(len(shown)), style.colour(0)
    axes.errorbar(values[shown], rows, xerr=errors[shown], fmt="o", markersize=3, color=colour)
    axes.set_yticks(rows, [style.literal(names[n])[:24] for n in shown])
    axes.set(ylim=(len(shown), -1), xlabel="Value and error after the fit, in units of the prior")
    return figure


def _parameters(result: Analysis) -> Iterator[Item]:
    fit, chosen = result.fit, result.model.of_interest
    columns = {"Value": fit.values, "Error": fit.errors}
    if result.external is not None and result.external.any():
        columns["From frozen nuisances"] = result.external
    rows: list[Any] = [[fit.names[n], *(float(c[n]) for c in columns.values())] for n in chosen]
    caption = "The parameters that have no prior."
    folded = f"{len(rows)} parameters" if len(rows) > MOST_SHOWN else ""
    yield Table("parameters", caption, ["Name", *columns], rows, style=".4g", folded=folded)
    rows = [[group, *errors[chosen].tolist()] for group, errors in result.impacts.items()]
    caption = (
        "Impacts: the error that fixing a group would take away, in quadrature. Groups are "
        "correlated after the fit, so they need not add up to the total."
    )
    header = ["Group", *(fit.names[n] for n in chosen)]
    folded = "Impacts by group" if folded else ""
    yield Table("impacts", caption, header, rows, style=".3g", folded=folded)


def _nuisances(result: Analysis) -> Iterator[Item]:
    fit = result.fit
    fitted = np.flatnonzero(result.model.constrained & (fit.errors > 0))
    if not len(fitted):
        yield "No nuisance with a prior is fitted."
        return
    names, values, errors = [fit.names[n] for n in fitted], fit.values[fitted], fit.errors[fitted]
    caption = f"Pulls and constraints of the {min(len(names), MOST_SHOWN)} most affected nuisances."
    yield Plot("pulls", caption, pull_figure(names, values, errors))
    rows = list(zip(names, values.tolist(), errors.tolist(), strict=True))
    yield Table("pulls", "Every nuisance.", ["Name", "Pull", "Error"], rows, folded="All nuisances")


def _template_errors(bins: TemplateErrors) -> Iterator[Item]:
    shown = np.flatnonzero(bins.errors)
    figure, (axes,) = style.panels(1, 1, height=2.6)
    axes.axhspan(-1, 1, color="#e8e8e8", zorder=0)
    pulls, size = bins.shifts[shown] / bins.errors[shown], 4 if len(shown) < 200 else 1.5
    axes.plot(shown, pulls, "o", color=style.colour(0), markersize=size)
    axes.set(xlabel="Bin, from 0", ylabel="Shift / statistical error")
    axes.locator_params(axis="x", integer=True)
    caption = "Pulls of the sum of the templates in each bin, within its statistical error."
    yield Plot("template_pulls", caption, figure)
    rows = list(zip(shown.tolist(), *(column[shown].tolist() for column in bins), strict=True))
    header = ["Bin", "Sum of the templates", "Error", "Shift"]
    yield Table("template_pulls", "In events.", header, rows, ".6g", folded="All bins")


def _scans(result: Analysis) -> Iterator[Item]:
    shown = dict(list(result.scans.items())[:MOST_SHOWN])
    figure, panels = style.panels(len(shown), min(max(len(shown), 2), 3))
    for axes, (name, scan) in zip(panels, shown.items(), strict=True):
        value, error = result.fit[name]
        x = np.linspace(scan.values[0], scan.values[-1])
        axes.plot(scan.values, scan.rise, "o", color=style.colour(0), markersize=4)
        style.draw_line(axes, x, ((x - value) / error) ** 2, 1)
        axes.set(xlabel=style.literal(name), ylabel="−2 Δ ln L")
        axes.locator_params(nbins=5)
    style.legend(figure, list(panels[0].lines), ["Profile", "From the Hessian"])
    yield Plot("scans", "Profile scans.", figure)
    rows = [(name, result.fit[name][0], *scan.interval) for name, scan in result.scans.items()]
    yield Table("intervals", "Where −2 Δ ln L is 1.", ["Name", "Value", "From", "To"], rows, ".4g")


def _toys(pulls: Floats) -> Iterator[Item]:
    values = pulls[np.isfinite(pulls)]
    if len(values) < 2:
        yield "Too few toys have converged."
        return
    figure, (axes,) = style.panels(1, 2)
    axes.hist(values.clip(-5, 5), 40, range=(-5, 5), density=True, color=style.colour(0))
    x = np.linspace(-5, 5, 200)
    style.draw_line(axes, x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), 1)
    axes.set(xlabel="(fitted − true) / error", ylabel="Density")
    caption = (
        f"The pulls of all fitted parameters in {len(pulls)} toys, and a unit normal. Their mean "
        f"is {values.mean():.3f} and their width {values.std(ddof=1):.3f}."
    )
    yield Plot("toys", caption, figure)
