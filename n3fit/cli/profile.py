"""Constrain a Hessian set with a new measurement, by fitting its eigenvectors."""

from argparse import ArgumentParser, Namespace

from n3fit.cli.measurements import add_measurement_arguments, add_set_arguments, chosen_measurement
from n3fit.cli.verdicts import announce


def add_arguments(parser: ArgumentParser) -> None:
    add_set_arguments(parser, "profiled")
    add_measurement_arguments(parser)


def run(arguments: Namespace) -> int:
    from n3fit.constrain import profile

    outcome = profile(
        arguments.pdf,
        chosen_measurement(arguments),
        arguments.output,
        tolerance=arguments.tolerance,
        leave_out_card=arguments.leave_out_card,
        force=arguments.force,
    )
    announce(outcome.headline, outcome.checks, outcome.report)
    return 0
