"""The sections on what each replica recorded: its training, vetoes, arc-lengths and time."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from n3fit.arrays import Floats, Mask
from n3fit.errors import InputError, listed
from n3fit.pdf.uncertainty import Band
from n3fit.plots import style
from n3fit.replicas.selection import ARC_LENGTHS
from n3fit.replicas.stored import StoredReplica
from n3fit.report.document import Cell, Gap, Item, Plot, Table
from n3fit.report.shown import ShownPdfs, look_up

#: Keys of a replica's summary, and their labels.
_RECORDS = {
    "chi2": "χ²/N, central data",
    "erf_tr": "Training χ²/N",
    "erf_vl": "Validation χ²/N",
    "best_epoch": "Look-back epoch",
}
_LOOK_BACK = (
    "Each replica keeps the weights of its look-back point: the epoch with the lowest validation "
    "loss among those that satisfy positivity."
)
_GAUSS_NEWTON = (
    "Each replica takes Gauss–Newton steps until its χ² plus its prior has converged. The "
    "validation data have no say in that."
)
_ARC_LABELS = (r"$\Sigma$", "$g$", "$V$", "$V_3$", "$V_8$")


def recorded(replicas: Sequence[StoredReplica], *keys: str) -> Floats:
    """Return the number under `keys` in each replica's summary, or NaN where there is none."""
    found = [look_up(replica.summary, *keys) for replica in replicas]
    values = np.array([v if isinstance(v, int | float) else np.nan for v in found], float)
    return np.where(np.isfinite(values), values, np.nan)


def training(shown: ShownPdfs) -> Iterator[Item]:
    """Show the loss curves, and the look-back points on them."""
    curves = {r: _read_curve(r) for r in shown.fit.replicas or shown.fit.stored.replicas}
    lacking = [replica.number for replica, curve in curves.items() if not len(curve)]
    if lacking:
        yield Gap(f"chi2exps.log holds no readable curve for replicas {listed(lacking)}.")
    replicas = [replica for replica, curve in curves.items() if len(curve)]
    if not replicas:
        return
    step, kept = ("step", "last step") if shown.has_prior else ("epoch", "look-back point")
    yield (
        f"{_GAUSS_NEWTON if shown.has_prior else _LOOK_BACK} Both measures are against pseudodata, "
        "whose fluctuation adds about 1 to χ²/N. The training loss is not divided by N, and "
        "includes the penalties."
    )
    replicas.sort(key=lambda replica: recorded([replica], "best_epoch")[0])
    # Epochs count from 0, so one more step than `best_epoch` lies behind the weights that are kept.
    look_backs, middle = recorded(replicas, "best_epoch") + 1, len(replicas) // 2
    mark = " (weighted)" if shown.has_weights else ""
    figure, (left, right) = style.panels(2, 2, height=3)
    for ax, column, label in ((left, 1, "Training loss"), (right, 2, "Validation χ²/N")):
        _draw_curves(ax, [curves[replica][:, [0, column]] for replica in replicas], middle)
        ax.axvline(look_backs[middle], color=style.colour(1), linestyle="--")
        ax.set(xlabel=step.capitalize(), xlim=(0, None), ylabel=label + mark)
    right.plot(look_backs, recorded(replicas, "erf_vl"), "o", color="black", markersize=2.5)
    typical = replicas[middle].number
    labels = ["Median", f"Replica {typical}", f"Its {kept}", f"Every {kept}"]
    style.legend(figure, list(right.lines), labels)
    caption = (
        f"The median and the central 68% of those among {len(replicas)} replicas that were still "
        f"training, and replica {typical}, which has the median {kept}. The steep "
        "start, and any spikes, are cut off."
    )
    yield Plot("training_curves", caption, figure)


def _read_curve(replica: StoredReplica) -> Floats:
    """Return the usable rows of a replica's log: epoch, training loss and validation χ²/N."""
    try:
        rows = [
            [epoch, losses["training_loss"], losses["validation_chi2s"]["total"]]
            for epoch, losses in sorted(replica.curve().items())
        ]
        table = np.array(rows, dtype=float).reshape(-1, 3)
    except (InputError, KeyError, TypeError, ValueError):
        return np.empty((0, 3))
    # A replica that trains in a batch may be logged after it has stopped.
    has_stopped = table[:, 0] > recorded([replica], "stop_epoch")
    return np.asarray(table[np.isfinite(table).all(axis=1) & ~has_stopped])


def _draw_curves(ax: Axes, curves: Sequence[Floats], typical: int) -> None:
    """Draw the band of all the curves, whose rows hold an epoch and a loss, and one by itself."""
    epochs = np.unique(np.concatenate(curves)[:, 0])
    losses = np.full((len(curves), len(epochs)), np.nan)
    for row, curve in zip(losses, curves, strict=True):
        row[np.searchsorted(epochs, curve[:, 0])] = curve[:, 1]
    style.draw_band(ax, epochs, Band(*np.nanquantile(losses, [0.5, 0.16, 0.84], axis=0)), 0)
    ax.plot(*curves[typical].T, color=style.colour(1), linewidth=0.9)
    least = np.nanmin(losses, axis=1)
    low, high = least.min(), np.quantile(least, 0.95)
    reach = max(high - low, 0.15 * abs(high)) or 1
    ax.set_ylim(low - 0.1 * reach, high + 1.2 * reach)
    ax.locator_params(axis="x", nbins=6)


def vetoes(shown: ShownPdfs) -> Iterator[Item]:
    """Show which replicas were vetoed and why, and the χ² that each recorded."""
    fit, selection = shown.fit, shown.fit.selection
    limits, reasons = selection.thresholds, selection.reasons()
    yield (
        f"{len(selection.passed)} of {len(selection.replicas)} replicas pass. A replica must have "
        f"converged with positivity, have integrability numbers of at most "
        f"{limits.integrability:g}, and lie at most {limits.chi2:g}σ above the mean in χ² and "
        f"{limits.arclength:g}σ in each arc-length. One may fall to several vetoes."
    )
    for number, damage in fit.stored.damaged.items():
        yield Gap(f"Replica {number} is damaged and left out: {damage}.")
    rows: list[list[Cell]] = [
        [veto, count, ", ".join(str(n) for n in sorted(reasons) if veto in reasons[n])]
        for veto, count in selection.counts().items()
    ]
    if rows:
        yield Table("vetoes", "The vetoes that took replicas.", ["Veto", "Count", "Replicas"], rows)

    labels = _record_labels(shown)
    values = {label: recorded(selection.replicas, key) for key, label in labels.items()}
    caption = (
        "What the replicas recorded, with the fitting covariance. Training and validation χ² are "
        "against pseudodata."
    )
    yield Plot("replica_distributions", caption, partial(_histograms, values, selection.total))

    rows = []
    for replica in fit.stored.replicas:
        *chi2s, epoch = (float(recorded([replica], key)[0]) for key in _RECORDS)
        best = int(epoch) if np.isfinite(epoch) else None
        is_member = "yes" if replica in fit.replicas else "no"
        faults = filter(None, [*reasons.get(replica.number, []), replica.summary.get("reason")])
        rows.append([replica.number, *chi2s, best, is_member, "; ".join(map(str, faults))])
    header = ["Replica", *labels.values(), "In the bands", "Vetoes"]
    marked = [index for index, row in enumerate(rows) if row[-1]]
    folded = "The numbers for each replica"
    yield Table("replicas", "Every readable replica.", header, rows, marked=marked, folded=folded)


def _record_labels(shown: ShownPdfs) -> dict[str, str]:
    """Return `_RECORDS`, with a mark on the labels of those that have the datasets' weights."""
    labels = _RECORDS | ({"best_epoch": "Last step"} if shown.has_prior else {})
    if not shown.has_weights:
        return labels
    weighted = ["erf_tr", "erf_vl"]
    # NNPDF's replicas, and ours up to 0.4.0, have the weights in `chi2` too.
    if not all("weighted_chi2" in replica.summary for replica in shown.fit.stored.replicas):
        weighted.append("chi2")
    return labels | {key: f"{labels[key]} (weighted)" for key in weighted}


def arc_lengths(shown: ShownPdfs) -> Iterator[Item]:
    """Show the arc-lengths of all the replicas, and their mean over the fit's members."""
    fit = shown.require_replicas()
    lengths = np.array([r.summary["arc_lengths"] for r in fit.selection.replicas], float)
    values = {f"Arc-length of {label}": lengths[:, n] for n, label in enumerate(_ARC_LABELS)}
    caption = (
        "The length of the curve x·xf(x) from x = 10⁻⁶ to 1, at Q0. A replica that wiggles is "
        "longer than the rest."
    )
    yield Plot("arc_lengths", caption, partial(_histograms, values, fit.selection.total))
    band = fit.rule.band(np.array([r.summary["arc_lengths"] for r in fit.replicas], float))
    rows = list(zip(ARC_LENGTHS.values(), band.central.tolist(), band.sigma.tolist(), strict=True))
    yield Table("arc_lengths", f"Over the {fit.which}.", ["Flavour", "Mean", "σ"], rows, ".4f")


def timing(shown: ShownPdfs) -> Iterator[Item]:
    """Show how long the replicas took."""
    yield (
        "Times run from the start of a replica's job until that replica was written. Replicas "
        "that were fitted together share their job's time, so these must not be added up."
    )
    quantities = {
        "Wall time (s)": ("timing", "walltime", "Total"),
        "of which set-up (s)": ("timing", "walltime", "replica_set"),
        "CPU time (s)": ("timing", "cputime", "Total"),
        "Epochs run": ("stop_epoch",),
    }
    rows: list[list[Cell]] = []
    for label, keys in quantities.items():
        values = recorded(shown.fit.stored.replicas, *keys)
        if not np.isnan(values).all():
            rows.append([label, *np.nanquantile(values, [0, 0.5, 1]).tolist()])
    header = ["Quantity", "Least", "Median", "Most"]
    yield Table("timing", "Over all readable replicas.", header, rows, style=".0f")


def _histograms(quantities: Mapping[str, Floats], passed: Mask) -> Figure:
    """Draw a histogram of each quantity's values (replicas,), with the vetoed ones on top."""
    figure, panels = style.panels(len(quantities), 2 if len(quantities) == 4 else 3, height=1.8)
    for ax, (label, values) in zip(panels, quantities.items(), strict=True):
        finite = np.isfinite(values)
        if finite.any():
            edges = _bin_edges(values[finite & passed], values[finite])
            clipped = np.clip(values, edges[0], edges[-1])
            for part, colour in ((finite, style.colour(1)), (finite & passed, style.colour(0))):
                ax.stairs(np.histogram(clipped[part], edges)[0], edges, fill=True, color=colour)
            label += ", outliers at the ends" if (clipped != values)[finite].any() else ""
        ax.set(xlabel=label, ylabel="Replicas")
        ax.locator_params(axis="x", nbins=4)
        ax.locator_params(axis="y", nbins=4, integer=True)
    handles = [Patch(color=style.colour(0)), Patch(color=style.colour(1))]
    style.legend(figure, handles, ["Passed", "Vetoed, stacked above"])
    return figure


def _bin_edges(passed: Floats, everything: Floats) -> Floats:
    """Span all values, unless outliers would squeeze those that passed into a bin or two."""
    core = passed if len(passed) else everything
    width = np.ptp(core) or 0.01 * max(abs(core[0]), 1)
    low = max(everything.min(), core.min() - 2 * width)
    high = min(everything.max(), core.max() + 2 * width)
    return np.linspace(low - 0.02 * width, high + 0.02 * width, 31)
