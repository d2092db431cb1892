"""Constrain a replica set with a new measurement, by Bayesian weights."""

from argparse import ArgumentParser, Namespace

from n3fit.cli.measurements import add_measurement_arguments, add_set_arguments, chosen_measurement
from n3fit.cli.verdicts import announce


def add_arguments(parser: ArgumentParser) -> None:
    add_set_arguments(parser, "reweighted")
    add = parser.add_argument
    add("-n", type=int, metavar="N", help="replicas to write (default: the effective number)")
    add("--nnpdf-weights", action="store_true", help="χ^(n−1) exp(−χ²/2), not exp(−χ²/2)")
    text = "sample the posterior from a Gaussian prior, for any set; -n is 100 by default"
    add("--flow", action="store_true", help=text)
    add("--draws", type=int, metavar="D", help="from the flow (default: 2000, or 4 N)")
    add("--seed", type=int, default=1, help="of the flow (default: 1)")
    add_measurement_arguments(parser)


def run(arguments: Namespace) -> int:
    from n3fit.constrain import reweight

    outcome = reweight(
        arguments.pdf,
        chosen_measurement(arguments),
        arguments.output,
        replicas=arguments.n,
        nnpdf_weights=arguments.nnpdf_weights,
        flow=arguments.flow,
        draws=arguments.draws,
        seed=arguments.seed,
        tolerance=arguments.tolerance,
        leave_out_card=arguments.leave_out_card,
        force=arguments.force,
    )
    announce(outcome.headline, outcome.checks, outcome.report)
    return 0
