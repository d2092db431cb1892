"""Where a dataset's points go in a figure: the variable along the x axis, and the panels.

The metadata's `plot_x` is followed where it makes sense. The other variables that change from point
to point then give the panels, so that a panel is one bin of Q², of rapidity or of mass.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import DatasetInfo
from n3fit.data.commondata import read_bins
from n3fit.data.plotting import TYPICAL_KINEMATICS, Named, Plotting, read_plotting
from n3fit.errors import InputError, listed
from n3fit.plots import labels
from n3fit.plots.journal import Scale


@dataclass(frozen=True)
class Variable:
    """Something that tells points apart, such as their Q², their boson or their index."""

    name: str
    symbol: str
    unit: str
    #: (3, n): each point's lower edge, middle and upper edge, which are equal if it is no bin.
    bins: Floats
    #: If it is no number: its words, whose places in this list are the middles.
    words: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return labels.with_unit(self.symbol, self.unit)

    @property
    def is_binned(self) -> bool:
        return bool((self.bins[0] < self.bins[2]).all())

    @property
    def count(self) -> int:
        """How many different values or bins it has."""
        return int(_groups([self]).max()) + 1

    @property
    def is_sequence(self) -> bool:
        """Whether its values only count the points."""
        return bool(self.words) or self.name == "index"

    def scale(self, points: Ints) -> Scale:
        """Return the scale of an axis that suits these points."""
        low, high = self.bins[0, points].min(), self.bins[2, points].max()
        is_linear = self.is_sequence or re.match(r"(abs_)?(y|eta)", self.name)
        return "log" if low > 0 and high > 8 * low and not is_linear else "linear"

    def columns(self) -> dict[str, Any]:
        """Return its values for a table, with the edges of any bins."""
        name, (low, middle, high) = self.name.strip() or "label", self.bins
        if self.words:
            return {name: np.array(self.words)[middle.astype(int)]} if any(self.words) else {}
        if name in labels.SQUARED_MASSES:
            name = name.removesuffix("2")
        return {name: middle} | (
            {f"{name}_min": low, f"{name}_max": high} if self.is_binned else {}
        )

    def at(self, point: int, *, brief: bool = False) -> str:
        """Describe a point's value, such as "0.5 < $|y|$ < 1", or in `brief` "0.5–1"."""
        if self.words:
            return self.words[int(self.bins[1, point])]
        low, middle, high = (f"{float(f'{v:.4g}'):g}" for v in self.bins[:, point])
        if brief:
            return f"{low}–{high}" if self.is_binned else middle
        text = f"{low} < {self.symbol} < {high}" if self.is_binned else f"{self.symbol} = {middle}"
        return re.sub(r"(^| )-", r"\1−", f"{text} {self.unit}".strip())


@dataclass(frozen=True)
class Layout:
    """How the n points of a dataset that pass the cuts are drawn."""

    title: str
    observable: str
    x: Variable
    #: What is the same within a panel.
    by: tuple[Variable, ...]
    #: For each panel, its points' places among the n, in order of `x`.
    panels: tuple[Ints, ...]

    def heading(self, panel: Ints, *, brief: bool = False) -> str:
        return ", ".join(variable.at(panel[0], brief=brief) for variable in self.by)

    def chosen(self, panels: Sequence[int] | int | None) -> "Layout":
        """Keep only some panels, which are counted from 1."""
        if panels is None:
            return self
        wanted = list(panels) if isinstance(panels, Iterable) else [panels]
        allowed = range(1, len(self.panels) + 1)
        if not wanted or not all(isinstance(n, Integral) and n in allowed for n in wanted):
            names = [f"{n} ({self.heading(p)})" for n, p in zip(allowed, self.panels, strict=True)]
            known = f" They are {listed(names, most=6)}." if self.by else ""
            raise InputError(
                f"`panels=` takes numbers from 1 to {len(allowed)}, not {panels!r}."
                + re.sub(r"[$\\]", "", known)
            )
        return replace(self, panels=tuple(self.panels[n - 1] for n in dict.fromkeys(wanted)))


def layout_of(info: DatasetInfo, kept: Ints, against: str | None = None) -> Layout:
    """Arrange the points `kept` of a dataset, `against` a variable or the one that suits it."""
    plotting, observable, named = read_plotting(info)
    variables = _variables(info, plotting, named)
    # All is decided before cuts, so that a dataset looks the same under any.
    x, by = _axes(info, plotting, variables, against)
    if plotting.x_label and x.name == (plotting.plot_x or x.name):
        x = replace(x, symbol=labels.repaired(plotting.x_label), unit="")
    x, *by = (replace(variable, bins=variable.bins[:, kept]) for variable in (x, *by))

    groups = _groups(by) if by else np.zeros(len(kept), int)
    order = np.lexsort([x.bins[1], groups])
    return Layout(
        labels.dataset_title(info.name, plotting),
        labels.observable_label(plotting, observable),
        x,
        tuple(by),
        tuple(np.split(order, 1 + np.flatnonzero(np.diff(groups[order])))),
    )


def _groups(variables: Sequence[Variable]) -> Ints:
    """Number the points' different bins in ascending order. Errors of rounding make no new bin."""
    bins = np.concatenate([variable.bins for variable in variables]).astype(np.float32)
    return np.unique(bins, axis=1, return_inverse=True)[1].ravel()


def _variables(
    info: DatasetInfo, plotting: Plotting, named: dict[str, Named]
) -> dict[str, Variable]:
    """Return the kinematic variables, the `extra_labels` and the "index", before cuts."""
    found = {}
    for name, bins in read_bins(info).items():
        symbol, unit = labels.variable_label(name, named.get(name, Named()))
        values = np.sqrt(bins.clip(0)) if name in labels.SQUARED_MASSES else bins
        found[name] = Variable(name, symbol, unit, values)
    for name, texts in (plotting.extra_labels or {}).items():
        if len(texts) == info.ndata and name not in found:
            places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
            middles = np.array([places[text] for text in texts], float)
            words = tuple(map(labels.repaired, places))
            with suppress(ValueError):
                middles, words = np.asarray_chkfinite(texts, float), ()
            found[name] = Variable(name, labels.repaired(name), "", np.array([middles] * 3), words)
    index = np.array([np.arange(info.ndata, dtype=float)] * 3)
    return {"index": Variable("index", "Index of the point", "", index)} | found


def _axes(
    info: DatasetInfo, plotting: Plotting, variables: dict[str, Variable], against: str | None
) -> tuple[Variable, list[Variable]]:
    """Choose the variable of the x axis, and those of the panels."""
    if against is not None and against not in variables:
        known = listed(list(variables))
        raise InputError(f"`against=` is one of {known} for {info.name}, not {against!r}.")
    # In DIS the inelasticity follows from the beam's energy, and its points share a panel.
    names = ("x", "Q2") if {"x", "Q2"} <= set(info.variables) else info.variables
    measured = [variables[name] for name in names if name not in TYPICAL_KINEMATICS]
    varying = [variable for variable in measured if variable.count > 1]
    varying.sort(key=lambda variable: -variable.count)
    named = [*(plotting.figure_by or []), *(plotting.line_by or [])]
    words = [variables[name] for name in named if name in variables and variables[name].words]
    words = [variable for variable in words if variable.count > 1]

    candidates = [variables[against]] if against else list(varying)
    asked = variables.get(plotting.plot_x or "")
    if asked and not against and (asked.words or asked.count > 1):
        is_coarse = not asked.words and varying and 3 * asked.count < varying[0].count
        candidates.insert(len(candidates) if is_coarse else 0, asked)
    for x in candidates:
        others = [variable for variable in words or varying[::-1] if variable is not x]
        panels = _groups(others).max() + 1 if others else 1
        if x.is_sequence:
            return x, []
        if 3 * panels <= 2 * info.ndata and (others or x.count == info.ndata):
            return x, others
        if against or x.count == info.ndata:
            return x, []
    if info.ndata == 1:
        return replace(variables["index"], symbol="", words=("",)), []
    return variables["x" if names == ("x", "Q2") else "index"], []
