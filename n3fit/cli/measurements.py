"""The options that the commands for new PDF sets share."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from n3fit.cli.runcards import runcard_path

if TYPE_CHECKING:
    from n3fit.constrain import Measurement


def add_set_arguments(parser: ArgumentParser, ending: str) -> None:
    add = parser.add_argument
    add("pdf", metavar="SET", help="an LHAPDF set's name or path")
    add("-o", "--output", type=Path, metavar="DIR", help=f"the new set (default: SET_{ending})")
    add("-f", "--force", action="store_true", help="replace an earlier result there")


def add_measurement_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    text = "a runcard, table, grid, template model, template fit's result.json, or workspace"
    add("path", type=runcard_path, metavar="MEASUREMENT", help=text)
    add("--name", help="what the new set calls these data (default: the file's name)")
    text = "Δχ² = T² bounded the set's own interval; needed for Hessian sets that are not ours"
    add("--tolerance", type=float, metavar="T", help=text)
    text = "if the set holds these data already, write a runcard without them"
    add("--leave-out-card", type=Path, metavar="FILE", help=text)

    add = parser.add_argument_group("a runcard").add_argument
    add("--datasets", nargs="+", default=(), metavar="PATTERN", help="only these, not all")

    add = parser.add_argument_group("a table (CSV or HEPData YAML)").add_argument
    add("--grid", type=Path, nargs="+", default=(), metavar="FILE", help="predict with these")
    add("--predictions", type=Path, metavar="FILE", help="or: a row of them for each member")
    add("--scale", type=float, metavar="F", help="multiply the predictions, as from pb to fb")
    add("--covariance", type=Path, metavar="FILE", help="the covariance between bins")
    add("--correlation", type=Path, metavar="FILE", help="or: that of the table's total errors")
    for option, text in (
        ("correlated", "the table's uncertainties that are correlated between bins"),
        ("uncorrelated", "those that are not"),
        ("included", "those that the matrix, or else the table's total, includes"),
        ("excluded", "those that it leaves out, which are added"),
        ("multiplicative", "those that scale with the prediction, as `lumi` and percentages do"),
        ("additive", "those that stay as given; in both, `matrix` names the matrix"),
    ):
        add(f"--{option}", nargs="+", default=(), metavar="LABEL", help=text)
    add("--column", type=int, metavar="N", help="which of HEPData's dependent variables")

    add = parser.add_argument_group("a grid, for a planned measurement").add_argument
    add("--precision", type=float, metavar="P", help="each bin's relative error, such as 0.01")
    add_patch_arguments(parser, "--patch-name")


def add_patch_arguments(parser: ArgumentParser, name: str) -> None:
    add = parser.add_argument_group("a HistFactory workspace").add_argument
    text = "a JSON patch; may be repeated"
    add("--patch", type=Path, action="append", default=[], metavar="FILE", help=text)
    add("--patchset", type=Path, metavar="FILE", help="a published set of patches")
    add(name, dest="patch_name", metavar="NAME", help="which of the patchset's to apply first")


def chosen_measurement(arguments: Namespace) -> "Measurement":
    from n3fit.constrain import Measurement

    return Measurement(**{each.name: getattr(arguments, each.name) for each in fields(Measurement)})
