"""Power corrections to DIS and to jets, as NNPDF has them.

A prediction T becomes T (1 + H(x)/Q²) in DIS, T (1 + H(y)/p_T) for single jets, and T (1 + H(y)/m)
for two jets of mass m. Each H is linear between its nodes, and zero outside them. In the ratio of
deuteron to proton, the numerator has the deuteron's H and the denominator the proton's.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from n3fit.arrays import Floats, Ints
from n3fit.data import DatasetInfo, read_kinematics
from n3fit.data.catalogue import current_name
from n3fit.errors import InputError, naming
from n3fit.resources import data_roots
from n3fit.runcard import POWER_CORRECTIONS, PowerCorrections

#: What H is divided by in each process.
_SCALES = {"DIS NC": "Q2", "DIS CC": "Q2", "JETS": "pT", "DIJET": "m_jj"}


def node_name(function: str, node: float) -> str:
    """Name the parameter that is the value of H at a node.

    >>> node_name("f2p", 0.1)
    'f2p(0.1)'
    """
    return f"{function}({node:g})"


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
        columns = read_kinematics(info)
        for side, name in enumerate(_functions(info)):
            needed = POWER_CORRECTIONS[name], _SCALES[info.process]
            if name not in config.pc_parameters:
                raise InputError(
                    f"{info.name} needs the power correction {name}. Add it to `pc_parameters`, "
                    "or list the dataset in `pc_excluded_datasets`."
                )
            if not columns.keys() >= set(needed):
                raise InputError(
                    f"{info.name} lacks {' or '.join(needed)}, which the power correction {name} "
                    "needs. List it in `pc_excluded_datasets`."
                )
            place, scale = (columns[key][kept] for key in needed)
            nodes = config.pc_parameters[name].nodes
            hats = [np.interp(abs(place), nodes, unit, 0, 0) for unit in np.eye(len(nodes))]
            factors.setdefault(name, np.zeros((2, len(nodes), ends[-1])))
            factors[name][side, :, end - len(kept) : end] = hats / scale
    return {name: factors[name] for name in config.pc_parameters if name in factors}


def _functions(info: DatasetInfo) -> Iterator[str]:
    """Yield the H of a dataset's numerator, and any of its denominator."""
    if info.process == "DIS NC":
        if info.theory and info.theory.operation == "RATIO":
            yield from ("f2d", "f2p")
        else:
            yield "f2d" if re.search("_D_", info.name) else "f2p"
    elif info.process == "DIJET":
        yield next(
            (f"H2j_{v}" for v in ("yb", "ystar", "ymax") if v in info.variables), "H2j_ystar"
        )
    else:
        yield "dis_cc" if info.process == "DIS CC" else "Hj"
