"""Giving each replica of a fit its own values of the theory's parameters, for any data."""

from typing import Any

import numpy as np

from n3fit.arrays import Floats
from n3fit.data.catalogue import find_entry
from n3fit.flavours import EVOLUTION_FROM_PARTONS
from n3fit.problem.inputs import Inputs
from n3fit.problem.observables import load_observables
from n3fit.problem.parameters import load_response
from n3fit.problem.problem import Problem
from n3fit.replicas.stored import StoredReplica, replica_partons
from n3fit.runcard import POWER_CORRECTIONS, Runcard
from n3fit.runcard.theory_parameters import PowerCorrection
from n3fit.theory import Response

_KEYS = ("theory_parameters", "power_corrections", "simu_parameters")
#: Replicas whose rows in all the theories are held at a time.
_BATCH = 128


def own_changes(
    card: Runcard,
    replicas: tuple[StoredReplica, ...],
    inputs: Inputs,
    theory_id: int,
    problem: Problem | None,
) -> Floats:
    """Return how far the own values of the replicas of `card` move their predictions (M, N).

    The data are those of `inputs`. Their `problem`, if it is loaded, may spare reading the tables.
    """
    merged = _with_parameters_of(card, inputs.card, theory_id)
    is_same = all(
        getattr(card if key in _KEYS else merged, key) == getattr(inputs.card, key)
        for key in (*_KEYS, "dataset_inputs", "theory")
    )
    response = problem.response if problem and is_same else _load(Inputs(merged, inputs.t0))
    reference = response.column("reference")
    values = np.array([list(map(r.parameters.get, response.names, reference)) for r in replicas])
    if not values.size:  # These data have none of the fit's power corrections.
        return np.zeros((len(replicas), 1))
    x, changes = response.x, []
    for start in range(0, len(replicas), _BATCH):
        xf = replica_partons(replicas[start : start + _BATCH], np.minimum(x, 1))
        changes.append(response.changes(xf @ EVOLUTION_FROM_PARTONS.T, values[start:][:_BATCH]))
    return np.vstack(changes)


def _with_parameters_of(fitted: Runcard, data: Runcard, theory_id: int) -> Runcard:
    """Return the runcard `data` with the parameters of `fitted`, and its SMEFT factors."""
    # Either runcard may use a dataset's old name.
    orders = {find_entry(fitted, e).name: e.simu_fac for e in fitted.dataset_inputs if e.simu_fac}
    entries = tuple(
        entry.model_copy(
            update={"simu_fac": entry.simu_fac or orders.get(find_entry(data, entry).name)}
        )
        for entry in data.dataset_inputs
    )
    keys: dict[str, Any] = {key: getattr(fitted, key) for key in _KEYS}
    if config := fitted.power_corrections:  # An H that was not fitted is zero.
        zero = PowerCorrection(nodes=(0, 1), yshift=(0, 0))
        lacking = {name: zero for name in POWER_CORRECTIONS if name != "H2j_yb"}
        functions = config.pc_parameters | (lacking | config.pc_parameters)
        keys["power_corrections"] = config.model_copy(update={"pc_parameters": functions})
    unused = dict.fromkeys(("closuretest", "theorycovmatconfig"))
    theory = data.theory.model_copy(update={"theoryid": theory_id})
    return data.model_copy(update=keys | unused | {"dataset_inputs": entries, "theory": theory})


def _load(inputs: Inputs) -> Response:
    return load_response(inputs, load_observables(inputs, inputs.complete().datasets))
