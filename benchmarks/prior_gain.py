"""The evidence for each width of Gauss–Newton's prior:  python benchmarks/prior_gain.py CARD

In Laplace's approximation, with the rows M of `steps.py` and up to a constant,

    −2 ln Z = ⟨loss at a replica's minimum⟩ + ⟨ln det(1 + M Mᵀ)⟩

The sum rules, positivity and integrability belong to the prior, so the same is computed for a fit
whose data have almost no weight, and is subtracted. All gains have the same replicas.
"""

import argparse

import numpy as np

from n3fit import load_runcard
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.problem import load_problem
from n3fit.problem.replica import make_replica
from n3fit.runcard import as_mapping, changed
from n3fit.training.gauss_newton import tables
from n3fit.training.gauss_newton.loss import evaluate
from n3fit.training.gauss_newton.solver import GaussNewton
from n3fit.training.objective import Objective

GAINS, REPLICAS = 2 ** (np.arange(-1, 4) / 2), range(1, 9)


def minus_two_log_evidence(card):
    """Return it for each gain and replica."""
    problem = load_problem(resolve_inputs(card))
    replicas, table = [make_replica(problem, card, number) for number in REPLICAS], []
    for gain in GAINS:
        with_gain = changed(card, {"parameters.prior_gain": float(gain)}, "A gain")
        objective = Objective(with_gain, problem, replicas, 1)
        solver = GaussNewton(objective)
        table.append([of_replica(solver, objective, replica) for replica in replicas])
    return np.array(table)


def of_replica(solver, objective, replica):
    state = solver.init(replica, objective.first_weights(replica))
    while not solver.done(state):
        (state,) = solver.step([replica], [state])
    _, whitened = solver.prepared(replica, state)
    loss = solver.loss(replica, state, *whitened.targets(replica.data[None]))
    (point,) = evaluate([(loss, state.u)])
    rows, _ = loss.slopes(point, whitened.leading_slopes(point.expansion), np.zeros(0, int))
    rows = rows.astype(float)
    return point.loss - loss.target.rest + np.linalg.slogdet(np.eye(len(rows)) + rows @ rows.T)[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("runcard")
    parser.add_argument("changes", nargs="*", metavar="KEY=VALUE", help="as for --set")
    args = parser.parse_args()
    tables.LEADING = 0.2  # The determinant also needs directions that a step can do without.
    card = load_runcard(args.runcard, ["solver=gauss-newton", *args.changes])
    weightless = [entry | {"weight": 1e-12} for entry in as_mapping(card)["dataset_inputs"]]
    prior_alone = changed(card, {"dataset_inputs": weightless}, "The prior alone")
    values = minus_two_log_evidence(card) - minus_two_log_evidence(prior_alone)
    values -= values[values.mean(axis=1).argmin()]
    for gain, row in zip(GAINS, values, strict=True):
        error = row.std(ddof=1) / np.sqrt(len(row))
        print(f"gain {gain:.2f}: -2 ln Z = {row.mean():6.1f} ± {error:.1f}")
