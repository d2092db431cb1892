"""The sections on the PDFs themselves: flavours, luminosities, distances, positivity, sum rules."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from operator import methodcaller

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from n3fit.analysis.pdf_set import CHANNELS, PDFSet
from n3fit.arrays import Floats, Mask
from n3fit.flavours import FITTED_PARTONS, FITTED_SYMBOLS, combine_all
from n3fit.metrics import distance, in_units, variance_distance
from n3fit.pdf.uncertainty import ErrorType, Uncertain
from n3fit.plots import style
from n3fit.plots.pdfs import MASSES, X, draw_distances, draw_flavour, draw_luminosity, draw_ratio
from n3fit.problem.inputs import POSITIVITY
from n3fit.report.document import Cell, Gap, Item, Plot, Table
from n3fit.report.shown import ShownPdfs
from n3fit.xgrids import in_data_region

#: In GeV: the second scale at which the PDFs are shown, and the energy of the LHC.
HIGH_SCALE, SQRT_S = 100.0, 13_600.0
#: Only the first of these are also shown as ratios.
FLAVOURS, DIFFERENCES = (*FITTED_PARTONS, "Sigma"), ("uv", "dv", "dbar - ubar")
POLARISED = ("uplus", "dplus", "splus", "g", "Sigma", "T3", "T8", "ubar", "dbar")
#: The variance of a variance needs at least this many replicas.
FEWEST_FOR_DISTANCES = 4
#: The sum rules, and their values in the proton.
SUM_RULES = {"momentum": 1, "u − ū": 2, "d − d̄": 1, "s − s̄": 0}
#: An observable counts as negative below minus this: the fit's default threshold for its penalty.
NEGATIVE = 1e-6


def flavours(shown: ShownPdfs) -> Iterator[Item]:
    """Show the PDFs and their ratios to the first, at a low scale and at 100 GeV."""
    yield (
        "Lines are central values. Bands are 68% intervals: one standard deviation of the "
        "replicas, or Hessian errors rescaled from the set's own confidence level."
    )
    for name, q in (("q0", shown.q0), ("100gev", HIGH_SCALE)):
        pdfs, gaps = shown.usable_pdfs(methodcaller("partons", X, q), f" at {q:g} GeV")
        yield from gaps
        if 0 not in pdfs:
            continue
        # Copies keep their values at this scale until they are drawn.
        pdfs, title = {index: copy(pdf) for index, pdf in pdfs.items()}, f"Q = {q:g} GeV"
        figure = partial(_flavours_figure, pdfs, shown.labels_of(pdfs), title)
        draw = partial(draw_flavour, Q=q)
        if shown.is_polarised:  # They change sign, so ratios would tell little.
            caption = f"The helicity distributions xΔf at {title}."
            yield Plot(f"pdfs_{name}", caption, partial(figure, POLARISED, draw))
            continue
        chosen = (*FLAVOURS, "photon") if any(p.has_photon for p in pdfs.values()) else FLAVOURS
        caption = f"The PDFs at {title}."
        yield Plot(f"pdfs_{name}", caption, partial(figure, chosen + DIFFERENCES, draw))

        draw = partial(draw_ratio, Q=q, reach=0.25 if q == HIGH_SCALE else 0.6)
        caption = (
            f"Ratios to the central value of {shown.labels[0]} at {title}. None is shown where "
            f"that is within one standard deviation of zero.{_photon_reference(shown, pdfs)}"
        )
        yield Plot(f"pdf_ratios_{name}", caption, partial(figure, chosen, draw))


def _flavours_figure(
    pdfs: dict[int, PDFSet],
    labels: dict[int, str],
    title: str,
    flavours: Sequence[str],
    draw: Callable[[Axes, dict[int, PDFSet], str], None],
) -> Figure:
    figure, panels = style.panels(len(flavours), 3, height=1.9)
    for ax, flavour in zip(panels, flavours, strict=True):
        draw(ax, _with_photon(pdfs) if flavour == "photon" else pdfs, flavour)
    style.ensemble_legend(figure, labels, title)
    return figure


def _with_photon(pdfs: dict[int, PDFSet]) -> dict[int, PDFSet]:
    return {index: pdf for index, pdf in pdfs.items() if pdf.has_photon}


def _photon_reference(shown: ShownPdfs, pdfs: dict[int, PDFSet]) -> str:
    """Return a sentence for a caption, if the first PDF lacks the photon that another has."""
    first = min(_with_photon(pdfs), default=0)
    return f" For the photon, the reference is {shown.labels[first]}." if first else ""


def luminosities(shown: ShownPdfs) -> Iterator[Item]:
    """Show the parton luminosities at the LHC. All channels take the PDFs at the same points."""
    pdfs, gaps = shown.usable_pdfs(lambda pdf: pdf.luminosity("gg", SQRT_S, MASSES))
    yield from gaps
    if 0 not in pdfs:
        return
    with_photon = _with_photon(pdfs)
    channels = [channel for channel in CHANNELS if "gamma" not in channel or with_photon]
    figure, panels = style.panels(len(channels), 2)
    values = {}
    for ax, channel in zip(panels, channels, strict=True):
        drawn = with_photon if "gamma" in channel else pdfs
        values[channel] = draw_luminosity(ax, drawn, channel, SQRT_S)
    style.ensemble_legend(figure, shown.labels_of(pdfs), f"√s = {SQRT_S / 1000:g} TeV")
    caption = (
        "Luminosities for a final state of mass M, at Q = M, divided by the central value of "
        f"{shown.labels[0]}. In gq and qq, q is any quark or antiquark; qq̄ pairs each with its "
        f"own antiparticle.{_photon_reference(shown, pdfs)}"
    )
    yield Plot("luminosities", caption, figure)
    rows = [
        [shown.labels[index], channel, *numbers]
        for index in pdfs
        for channel in channels
        if index in values[channel]
        for numbers in np.column_stack([MASSES, *values[channel][index].band]).tolist()
    ]
    caption = "The luminosities in GeV⁻², with the edges of their 68% intervals."
    header = ["PDF", "Channel", "M (GeV)", "Central", "Low", "High"]
    yield Table("luminosities", caption, header, rows, ".4g", folded="The numbers")


def distances(shown: ShownPdfs) -> Iterator[Item]:
    """Show how far the first PDF lies from each of the others, flavour by flavour."""
    name, q0 = shown.labels[0], shown.q0
    pdfs, gaps = shown.usable_pdfs(lambda pdf: pdf.partons(X, q0))
    yield (
        "A pull is the difference of two central values, in units of the two uncertainties added "
        "in quadrature. For two sets of replicas there are also distances: the difference of the "
        "means, or of the variances, in units of its Monte Carlo error. They are about 1 for "
        "statistically equivalent fits."
    )
    yield from gaps
    if 0 not in pdfs:
        return
    first, rows = fitted_partons(pdfs[0], X, q0), []
    for index, pdf in list(pdfs.items())[1:]:
        second, pair = fitted_partons(pdf, X, q0), (0, index)
        bandless = [shown.labels[n] for n in pair if len(pdfs[n]) == 1]
        if len(bandless) == 2:
            yield Gap(f"Neither {' nor '.join(bandless)} has an uncertainty, so they have no pull.")
            continue
        measures = {"Pull": pull(first, second)}
        are_enough = min(len(pdfs[n]) for n in pair) >= FEWEST_FOR_DISTANCES
        if are_enough and all(pdfs[n].rule.errors is ErrorType.REPLICAS for n in pair):
            measures["Distance of means"] = distance(first.members, second.members)
            measures["Distance of variances"] = variance_distance(first.members, second.members)

        label = shown.labels[index]
        figure, panels = style.panels(len(measures), len(measures), height=2.5)
        for ax, (measure, values) in zip(panels, measures.items(), strict=True):
            draw_distances(ax, values, measure)
            inside = values[in_data_region(X)]
            # Where the PDFs vanish, towards x = 1, a pull of hundreds would flatten all the rest.
            reach, (low, high) = 1.5 * float(np.nanmax(abs(inside), initial=2)), ax.get_ylim()
            ax.set_ylim(max(low, -reach), min(high, reach))
            rms = np.sqrt(np.mean(inside**2, axis=0))
            rows.append([label, measure, *rms.tolist()])
        style.legend(figure, list(panels[0].lines), FITTED_SYMBOLS, f"{name} − {label}")
        caption = f"{name} − {label} at Q = {q0:g} GeV."
        if bandless:
            caption += f" The pull lacks the uncertainty of {bandless[0]}."
        yield Plot(f"distances_{label}", caption, figure)
    if rows:
        caption = "Root mean squares over the plotted points with 0.0001 ≤ x ≤ 0.6."
        yield Table("distances", caption, ["PDF", "Measure", *FITTED_PARTONS], rows, ".2f")


def fitted_partons(pdf: PDFSet, x: Floats, q: float) -> Uncertain:
    """Return xf (x, flavours) of the `FITTED_PARTONS`."""
    return Uncertain(combine_all(pdf.partons(x, q)), pdf.rule)


def pull(first: Uncertain, second: Uncertain) -> Floats:
    """Return (f₁ − f₂) / √(σ₁² + σ₂²)."""
    return in_units(first.central - second.central, np.hypot(first.band.sigma, second.band.sigma))


def positivity(shown: ShownPdfs) -> Iterator[Item]:
    """Show the observables that the runcard requires to be positive."""
    observables, inputs = shown.positivity, shown.comparison.inputs
    if not observables:
        yield "The runcard imposes no positivity."
        return
    variables = [next(iter(inputs.kinematics(info).items())) for info in inputs.infos[POSITIVITY]]
    caption = (
        f"The observables that must be positive, over the {shown.fit.which}. The scale is "
        f"logarithmic, except within ±{NEGATIVE:g}. Values in the red area count as negative."
    )
    yield Plot("positivity", caption, partial(_positivity_figure, observables, variables))

    rows: list[list[Cell]] = [
        [name, values.shape[1], int(is_negative(values).sum()), float(values.min())]
        for name, values in observables.items()
    ]
    caption = "From the exact tables and the exported grids."
    header = ["Observable", "Points", "Replicas with a negative point", "Least value"]
    marked = [index for index, row in enumerate(rows) if row[2]]
    yield Table("positivity", caption, header, rows, ".2e", marked, folded="The numbers")


def is_negative(values: Floats) -> Mask:
    """Tell which replicas are negative at any point, from the values (replicas, points)."""
    return np.asarray((values < -NEGATIVE).any(axis=1))


def _positivity_figure(
    observables: dict[str, Floats], variables: list[tuple[str, Floats]]
) -> Figure:
    """Draw each observable against its variable, which has a name and a value at each point."""
    figure, panels = style.panels(len(observables), 3, height=1.5)
    for ax, name, (variable, positions) in zip(panels, observables, variables, strict=True):
        _draw_positivity(ax, observables[name], positions)
        ax.set_xlabel(style.literal(variable), style="italic")
        ax.set_ylabel(style.literal(name.removeprefix("NNPDF_POS_")[-20:]))
    blue = style.colour(0)
    handles = [Line2D([], [], color=blue, marker="o", ls="", ms=3), Patch(color=blue, alpha=0.35)]
    style.legend(figure, handles, ["Median", "Range of all replicas"])
    return figure


def _draw_positivity(ax: Axes, values: Floats, positions: Floats) -> None:
    points = np.arange(len(positions))
    least, median, most = np.quantile(values, [0, 0.5, 1], axis=0)
    ax.vlines(points, least, most, style.colour(0), linewidth=3, alpha=0.35)
    ax.plot(points, median, "o", color=style.colour(0), markersize=2.5)
    ax.set_yscale("symlog", linthresh=NEGATIVE)
    ax.set_ylim(min(-10 * NEGATIVE, 3 * least.min()), max(10 * NEGATIVE, 10 * most.max()))
    ax.axhspan(ax.get_ylim()[0], -NEGATIVE, color="#f6d5d0", zorder=0)
    powers = 10.0 ** np.arange(-4, np.log10(ax.get_ylim()[1]), 2)
    ax.set_yticks([0, *powers], ["0", *map(style.power_of_ten, powers.tolist())])
    ticks = np.unique(np.linspace(0, points[-1], 4).round().astype(int))
    ax.set_xticks(ticks, [f"{value:.2g}" for value in positions[ticks]])
    ax.minorticks_off()


def sum_rules(shown: ShownPdfs) -> Iterator[Item]:
    """Show how well each PDF obeys the sum rules."""
    q0 = shown.q0
    pdfs, gaps = shown.usable_pdfs(lambda pdf: sum_rule_integrals(pdf, q0))
    yield from gaps
    rows: list[list[Cell]] = []
    for index, pdf in pdfs.items():
        integrals = Uncertain(sum_rule_integrals(pdf, q0), pdf.rule)
        misses = abs(integrals.members - list(SUM_RULES.values())).max(axis=0)
        numbers = np.column_stack([integrals.central, integrals.error, misses]).tolist()
        for (rule, expected), row in zip(SUM_RULES.items(), numbers, strict=True):
            rows.append([shown.labels[index], rule, expected, *row])
    caption = f"Integrals from x = 10⁻⁹ to 1, at Q = {q0:g} GeV."
    header = ["PDF", "Sum rule", "Expected", "Central", "σ", "Largest miss of a member"]
    yield Table("sum_rules", caption, header, rows, ".5f")


def sum_rule_integrals(pdf: PDFSet, q: float) -> Floats:
    """Return each member's `SUM_RULES` (M, 4): ∫ x (Σ + g + γ) dx, and then ∫ (q − q̄) dx."""
    momentum = pdf.moment("Sigma + g + photon", q, n=2).members
    return np.column_stack([momentum, *(pdf.moment(f, q).members for f in ("uv", "dv", "sv"))])
