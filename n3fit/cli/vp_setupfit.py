"""Set up a fit folder and prepare its data, so that the replicas' jobs start sooner."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from n3fit.cli.runcards import runcard_path


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runcard", type=runcard_path, metavar="CARD", help="the runcard")
    add("-o", "--output", type=Path, metavar="DIR", help="the fit folder (default: CARD's stem)")
    add("--no-eko-download", action="store_true", help="no effect: nothing is downloaded")


def run(arguments: Namespace) -> int:
    from n3fit.fit.setup_files import set_up_fit

    print(f"The fit is set up in {set_up_fit(arguments.runcard, arguments.output)}.")
    return 0
