"""Where the time of a Gauss–Newton step goes:  python benchmarks/step.py CARD [KEY=VALUE ...]

It fits two batches of replicas on one core, once for the time and once more under the profiler.
The operations are those of the matrix products that a replica needs, without a batch's filling.
"""

import argparse
import cProfile
import time

from threadpoolctl import threadpool_limits

from n3fit import load_runcard
from n3fit.problem.inputs import resolve_inputs
from n3fit.problem.problem import load_problem
from n3fit.problem.replica import make_replica
from n3fit.training.runtime import start_keras

REPLICAS = 32


def fit(solver, objective):
    """Return the last state of each replica."""
    queue = [
        (each, solver.init(each, objective.first_weights(each))) for each in objective.replicas
    ]
    finished = []
    while queue:
        replicas, states = zip(*queue[: objective.batch], strict=True)
        del queue[: objective.batch]
        for replica, state in zip(replicas, solver.step(replicas, states), strict=True):
            (finished if solver.done(state) else queue).append((replica, state))
    return [state for _, state in finished]


def main(card):
    from epoch import matrix_product_rate

    from n3fit.training.gauss_newton import loss, solver, steps
    from n3fit.training.gauss_newton.network import BATCH, Network
    from n3fit.training.gauss_newton.tables import Expansion, WhitenedTables
    from n3fit.training.objective import Objective

    problem = load_problem(resolve_inputs(card))
    replicas = [make_replica(problem, card, number + 1) for number in range(REPLICAS)]
    objective = Objective(card, problem, replicas, BATCH)
    gauss_newton = solver.GaussNewton(objective)
    states = fit(gauss_newton, objective)  # This compiles.
    start = time.process_time()
    fit(gauss_newton, objective)
    seconds = time.process_time() - start
    with cProfile.Profile() as profile:
        fit(gauss_newton, objective)
    entries = {entry.code: entry for entry in profile.getstats()}

    def spent(function):
        return entries[function.__code__].totaltime

    def calls(function):
        return entries[function.__code__].callcount

    residuals = gauss_newton.prepared(replicas[0], states[0])[1]
    tables, weights, taken = residuals.compressed, len(states[0].u), calls(Network.slopes)
    rows, trials = len(residuals.leading) + steps.NEAREST, calls(Expansion.of_replica)
    compressed = sum(each.size for each in (tables.jacobian, *tables.projections, *tables.forms))
    exact = sum(
        table.values.size
        for each in problem.all_observables
        for table in each.numerator + each.denominator
    )
    directions = taken + calls(WhitenedTables.leading_slopes) * len(residuals.leading)
    parts = {
        "slopes of the network": (
            spent(Network.slopes),
            taken * 4 * rows * weights * len(problem.x),
        ),
        "slopes of the tables": (
            spent(loss.Loss.slopes) - spent(Network.slopes) + spent(WhitenedTables.leading_slopes),
            2 * directions * tables.jacobian.size,
        ),
        "M Mᵀ, its factor and the solutions": (
            spent(steps.take_step) - spent(loss.Loss.slopes),
            taken * (rows**2 * weights + rows**3 / 3) + trials * 2 * rows * weights,
        ),
        "the loss at the trials": (
            spent(loss.evaluate),
            trials * 2 * (compressed + 2 * weights * len(problem.x)),
        ),
        "checks on the exact tables": (
            spent(Objective.evaluate),
            calls(solver._checked) * 2 * exact,
        ),
    }
    whole = spent(fit), sum(operations for _, operations in parts.values())
    parts |= {"the rest": (whole[0] - sum(each for each, _ in parts.values()), 0), "all": whole}

    rate = matrix_product_rate()
    print(f"{len(problem.data)} points, {weights} weights, about {rows} rows.")
    print(
        f"A replica takes {taken / REPLICAS:.1f} steps, {trials / REPLICAS:.0f} trials and ", end=""
    )
    print(f"{seconds / REPLICAS:.3f} s. This core multiplies matrices at {rate / 1e9:.0f} GFLOP/s.")
    print(f"{'For one step':36}{'ms':>6}{'share':>7}{'MFLOP':>7}{'of that rate':>14}")
    for name, (part, operations) in parts.items():
        share = part / whole[0]
        print(
            f"{name:36}{1e3 * share * seconds / taken:6.2f}{share:7.0%}"
            f"{operations / taken / 1e6:7.0f}{operations / (share * seconds * rate):14.0%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("runcard")
    parser.add_argument("changes", nargs="*", metavar="KEY=VALUE", help="as for --set")
    args = parser.parse_args()
    start_keras(1)
    with threadpool_limits(1):
        main(load_runcard(args.runcard, ["solver=gauss-newton", *args.changes]))
