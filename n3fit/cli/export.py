"""Select and evolve a fit's replicas, and write them as an LHAPDF set."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("fit", type=Path, metavar="FIT", help="the fit folder")
    add("-n", type=int, required=True, metavar="N", help="the number of replicas in the set")
    add("-l", "--load", type=Path, metavar="EKO", help="evolve with this precomputed eko operator")
    add_selection_arguments(parser)


def add_selection_arguments(parser: ArgumentParser) -> None:
    for name, default, meaning in (
        ("chi2", 4.0, "veto a chi2 this many standard deviations above the mean"),
        ("arclength", 4.0, "likewise for each arc-length"),
        ("integrability", 0.5, "veto an integrability number above this"),
    ):
        text = f"{meaning} (default: {default:g})"
        parser.add_argument(
            f"--{name}-threshold", type=float, default=default, metavar="T", help=text
        )
    parser.add_argument("--at-least-nrep", action="store_true", help="take all that pass, not N")
    parser.add_argument("-f", "--force", action="store_true", help="replace an existing set")


def selection_options(arguments: Namespace) -> dict[str, Any]:
    from n3fit.replicas.selection import Thresholds

    thresholds = Thresholds(
        arguments.chi2_threshold, arguments.arclength_threshold, arguments.integrability_threshold
    )
    return {"thresholds": thresholds, "at_least": arguments.at_least_nrep, "force": arguments.force}


def announce(folder: Path) -> None:
    print(f"The set is in {folder}. To use it, add {folder.parent} to LHAPDF_DATA_PATH.")


def run(arguments: Namespace) -> int:
    from n3fit.fit.export import export

    options = selection_options(arguments)
    announce(export(arguments.fit, arguments.n, operator_file=arguments.load, **options))
    return 0
