"""Compute a theory's FK tables: `n3fit theory build CARD`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.progress import MofNCompleteColumn, Progress

from n3fit.cli.runcards import runcard_path
from n3fit.cli.search_path import remind_of_path


def add_arguments(parser: ArgumentParser) -> None:
    build = parser.add_subparsers(required=True, metavar="build").add_parser(
        "build",
        help="make a theory's folder from its card",
        description="Make a theory's folder from its card. Without --for and --grids it gets all "
        "the DIS, positivity and integrability tables that n3fit knows, or else only the "
        "Drell-Yan grids that the card defines.",
    )
    add = build.add_argument
    add("card", type=Path, metavar="THEORY", help="the theory card")
    add(
        "--for",
        dest="runcards",
        type=runcard_path,
        nargs="+",
        default=[],
        metavar="CARD",
        help="make the tables that these runcards need",
    )
    add(
        "--grids",
        type=Path,
        nargs="+",
        default=[],
        metavar="PATH",
        help="evolve these PineAPPL grids, or all those in these folders",
    )
    add("--into", type=Path, metavar="DIR", help="install here, not in the user's data folder")
    add(
        "--scale-variations",
        type=int,
        choices=(3, 7, 9),
        default=1,
        help="also build the varied theories of the prescription with this many points",
    )
    add("--cores", type=int, metavar="N", help="use at most this many")


def run(arguments: Namespace) -> int:
    from n3fit.building.job import build_theory

    terminal = sys.stdout.isatty()
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, transient=True, disable=not terminal) as bar:
        task = bar.add_task("Tables", visible=False)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total, visible=True)
            if done and not terminal:
                print(f"  {done} of {total} tables", flush=True)

        folders = build_theory(
            arguments.card,
            arguments.runcards,
            arguments.grids,
            into=arguments.into,
            scale_variations=arguments.scale_variations,
            cores=arguments.cores,
            progress=show,
        )
    print(*(f"The theory is in {folder}." for folder in folders), sep="\n")
    if arguments.into:
        remind_of_path(arguments.into, folders)
    return 0
