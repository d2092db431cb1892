"""Turn replicas into a Hessian set or into fewer replicas, or a Hessian set into replicas."""

from argparse import ArgumentParser, Namespace

from n3fit.cli.measurements import add_set_arguments
from n3fit.cli.verdicts import announce


def add_arguments(parser: ArgumentParser) -> None:
    add_set_arguments(parser, "hessian, _replicas or _compressed")
    choose = parser.add_mutually_exclusive_group(required=True).add_argument
    text = "to at most K symmetric eigenvectors (default: 100)"
    choose("--hessian", type=int, nargs="?", const=100, metavar="K", help=text)
    choose("--replicas", type=int, metavar="N", help="to N replicas")
    choose("--compress", type=int, metavar="N", help="to the N replicas that stand best for all")
    parser.add_argument("--seed", type=int, default=1, help="of --replicas (default: 1)")


def run(arguments: Namespace) -> int:
    from n3fit.constrain import convert

    outcome = convert(
        arguments.pdf,
        arguments.output,
        hessian=arguments.hessian,
        replicas=arguments.replicas,
        compress=arguments.compress,
        seed=arguments.seed,
        force=arguments.force,
    )
    announce(outcome.headline, outcome.checks, outcome.report)
    return 0
