"""Make a constrained set from the original one and a published constraint.json."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from n3fit.cli.measurements import add_set_arguments
from n3fit.cli.verdicts import announce


def add_arguments(parser: ArgumentParser) -> None:
    add_set_arguments(parser, "constrained")
    parser.add_argument("constraint", type=Path, metavar="JSON", help="the published constraint")


def run(arguments: Namespace) -> int:
    from n3fit.constrain import apply

    outcome = apply(arguments.pdf, arguments.constraint, arguments.output, force=arguments.force)
    announce(outcome.headline, outcome.checks, outcome.report)
    return 0
