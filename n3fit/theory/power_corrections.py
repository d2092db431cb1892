"""Power corrections to DIS and to jets, as NNPDF has them.

A prediction T becomes T (1 + H(x)/Q²) in DIS, T (1 + H(y)/p_T) for single jets, and T (1 + H(y)/m)
for two jets of mass m. Each H is linear between its nodes, and zero outside them. In the ratio of
deuteron to proton, the numerator has the deuteron's H and the denominator the proton's.

For two jets, y is the dataset's y* or y_max. But if `H2j_yb` is given, all of them share a single
H(y*, y_b), which has a parameter for each pair of the nodes of `H2j_ystar` and `H2j_yb`.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import DatasetInfo, read_kinematics
from n3fit.data.catalogue import current_name
from n3fit.errors import InputError, naming
from n3fit.resources import data_roots
from n3fit.runcard import POWER_CORRECTIONS, PowerCorrections

#: The name of H(y*, y_b), and the entries of `pc_parameters` that give its two axes.
PLANE, _AXES = "H2j", ("H2j_ystar", "H2j_yb")
#: What H is divided by in each process.
_SCALES = {"DIS NC": "Q2", "DIS CC": "Q2", "JETS": "pT", "DIJET": "m_jj"}
_EXCLUDE = "list the dataset in `pc_excluded_datasets`"


def node_name(function: str, node: float) -> str:
    """Name the parameter that is the value of H at a node.

    >>> node_name("f2p", 0.1)
    'f2p(0.1)'
    """
    return f"{function}({node:g})"


def node_priors(config: PowerCorrections, name: str) -> Iterator[tuple[str, float]]:
    """Yield the name and the prior width of each node of an H, in the order of its factors."""
    if name == PLANE:
        pairs = product(*(node_priors(config, axis) for axis in _AXES))
        yield from ((f"{a}_{b}", width_a * width_b) for (a, width_a), (b, width_b) in pairs)
    else:
        function = config.pc_parameters[name]
        names = (node_name(name, node) for node in function.nodes)
        yield from zip(names, function.yshift, strict=True)


def power_factors(
    config: PowerCorrections, datasets: Sequence[tuple[DatasetInfo, Ints]]
) -> dict[str, Floats]:
    """Return the factors K (2, nodes, N) of each H that acts on the kept points of these datasets.

    They are those on the numerators, and then those on the denominators.
    """
    own = {info.name for info, _ in datasets}
    with naming("pc_excluded_datasets"):
        names = config.pc_excluded_datasets
        excluded = {name if name in own else current_name(name, data_roots()) for name in names}
    ends = np.cumsum([len(kept) for _, kept in datasets])
    factors: dict[str, Floats] = {}
    for (info, kept), end in zip(datasets, ends, strict=True):
        if info.process not in config.pc_included_procs or info.name in excluded:
            continue
        columns = {key: values[kept] for key, values in read_kinematics(info).items()}
        for side, name in enumerate(_functions(config, info)):
            _require_inputs(config, info, name)
            if name == PLANE:
                hats = _plane_hats(columns, *(config.pc_parameters[axis].nodes for axis in _AXES))
            else:
                hats = _hats(columns[POWER_CORRECTIONS[name]], config.pc_parameters[name].nodes)
            factors.setdefault(name, np.zeros((2, len(hats), ends[-1])))
            factors[name][side, :, end - len(kept) : end] = hats / columns[_SCALES[info.process]]
    return {name: factors[name] for name in (*config.pc_parameters, PLANE) if name in factors}


def _functions(config: PowerCorrections, info: DatasetInfo) -> tuple[str, ...]:
    """Return the H of a dataset's numerator, and any of its denominator."""
    is_ratio = info.theory and info.theory.operation == "RATIO"
    # EMC's charm data are of iron, for which neutral currents have no H.
    is_unknown = info.process_type.endswith("_POL") or info.name.startswith("EMC_")
    if is_unknown or (is_ratio and info.process != "DIS NC"):
        raise InputError(f"No power correction is defined for {info.name}, so {_EXCLUDE}.")
    if is_ratio:
        return "f2d", "f2p"
    if info.process == "DIS NC":
        return ("f2d" if "_D_" in info.name else "f2p",)
    if info.process == "DIJET":
        if "H2j_yb" in config.pc_parameters or "yb" in info.variables:
            return (PLANE,)
        return ("H2j_ymax" if "ymax" in info.variables else "H2j_ystar",)
    return ("dis_cc" if info.process == "DIS CC" else "Hj",)


def _require_inputs(config: PowerCorrections, info: DatasetInfo, name: str) -> None:
    """Refuse a dataset whose H is not in the runcard, or that lacks the variables of its H."""
    for key in _AXES if name == PLANE else [name]:
        if key not in config.pc_parameters:
            raise InputError(
                f"{info.name} needs the power correction {key}. Add it to `pc_parameters`, "
                f"or {_EXCLUDE}."
            )
    rapidity = "ymax" if "ymax" in info.variables else "ystar"
    for variable in (POWER_CORRECTIONS.get(name, rapidity), _SCALES[info.process]):
        if variable not in info.variables:
            raise InputError(
                f"{info.name} lacks the variable {variable}, which the power correction {name} "
                f"needs, so {_EXCLUDE}."
            )


def _hats(places: Floats, nodes: Sequence[float]) -> Floats:
    """Return H (nodes, places) when it is 1 at one node, and 0 at the others."""
    return np.array([np.interp(places, nodes, unit, 0, 0) for unit in np.eye(len(nodes))])


def _plane_hats(
    columns: Mapping[str, Floats], star: Sequence[float], boost: Sequence[float]
) -> Floats:
    """Return the same (pairs of nodes, N) for H(y*, y_b), without what the data do not resolve."""
    if "ymax" in columns:
        lines = np.zeros((len(star), len(boost), len(columns["ymax"])))
        for index, ymax in enumerate(columns["ymax"]):
            lines[:, :, index] = _line_integrals(ymax, star, boost)
        # As in NNPDF. It is no mean, for which the divisor would be the line's own length.
        hats = lines / np.ptp(star)
    elif "yb" in columns:
        hats = _hats(columns["ystar"], star)[:, None] * _hats(columns["yb"], boost)
    else:
        widths = np.diff(boost)
        means = (np.append(widths, 0) + np.append(0, widths)) / 2 / np.ptp(boost)
        hats = _hats(columns["ystar"], star)[:, None] * means[:, None]
    return np.reshape(hats, (len(star) * len(boost), -1))


def _line_integrals(ymax: float, star: Sequence[float], boost: Sequence[float]) -> Floats:
    """Return ∫ H dy* (nodes of y*, nodes of y_b) along the line y* + y_b = y_max."""
    # H is a parabola between these edges, for which two Gauss points are exact.
    edges = np.union1d(star, np.subtract(ymax, boost))
    halves = np.diff(edges) / 2
    places = np.concatenate([edges[:-1] + halves * (1 + sign / np.sqrt(3)) for sign in (-1, 1)])
    return np.asarray(_hats(places, star) * np.tile(halves, 2) @ _hats(ymax - places, boost).T)
