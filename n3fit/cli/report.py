"""Write an HTML report of a fit, beside other fits or PDF sets."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("fit", metavar="FIT", help="the fit's folder")
    parser.add_argument(
        "others", nargs="*", metavar="OTHER", help="a fit's folder, or an LHAPDF set's name or path"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="the report's folder (default FIT/report)"
    )
    parser.add_argument(
        "--force", action="store_true", help="replace an earlier report even if files were added"
    )


def run(arguments: Namespace) -> int:
    from n3fit.report import report

    page = report(arguments.fit, arguments.others, arguments.output, arguments.force)
    print(f"The report is {page}")
    return 0
