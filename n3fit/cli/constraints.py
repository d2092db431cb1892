"""The commands that make a new PDF set from an old one, as a rule with a new measurement."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from n3fit.cli.common import (
    Runner,
    add_changes,
    add_force,
    add_output,
    changed_runcard,
    print_verdict,
    runcard_path,
)
from n3fit.errors import InputError

if TYPE_CHECKING:
    from n3fit.constrain import Measurement
    from n3fit.runcard import RuncardLike

EXPORTED_SET = "an LHAPDF set's name or path, or the folder of an exported fit"


def reweight(parser: ArgumentParser) -> Runner:
    """Constrain a replica set with a new measurement, by Bayesian weights."""
    add = parser.add_argument
    _add_set_arguments(parser, "reweighted")
    text = "replicas to write (default: the effective number)"
    add("-n", dest="replicas", type=int, metavar="N", help=text)
    add("--nnpdf-weights", action="store_true", help="χ^(n−1) exp(−χ²/2), not exp(−χ²/2)")
    text = "sample the posterior from a Gaussian prior, for any set; -n is 100 by default"
    add("--flow", action="store_true", help=text)
    add("--draws", type=int, metavar="D", help="for --flow (default: 2000, or 4 N)")
    add("--seed", type=int, default=1, help="for --flow (default: 1)")
    _add_measurement_arguments(parser)
    return lambda args: _call("reweight", args)


def profile(parser: ArgumentParser) -> Runner:
    """Constrain a Hessian set with a new measurement, by fitting its eigenvectors."""
    _add_set_arguments(parser, "profiled")
    _add_measurement_arguments(parser)
    return lambda args: _call("profile", args)


def apply(parser: ArgumentParser) -> Runner:
    """Make a constrained set from the original one and a published constraint.json."""
    _add_set_arguments(parser, "constrained")
    parser.add_argument("constraint", type=Path, metavar="JSON", help="the published constraint")
    return lambda args: _call("apply", args)


def convert(parser: ArgumentParser) -> Runner:
    """Turn replicas into a Hessian set or into fewer replicas, or a Hessian set into replicas."""
    _add_set_arguments(parser, "hessian, _replicas or _compressed")
    choose = parser.add_mutually_exclusive_group(required=True).add_argument
    text = "to at most K symmetric eigenvectors (default: 100)"
    choose("--hessian", type=int, nargs="?", const=100, metavar="K", help=text)
    choose("--replicas", type=int, metavar="N", help="to N replicas")
    choose("--compress", type=int, metavar="N", help="to the N replicas that stand best for all")
    parser.add_argument("--seed", type=int, default=1, help="of --replicas (default: 1)")
    return lambda args: _call("convert", args)


def _call(function: str, args: Namespace) -> None:
    """Call the function of this name in `n3fit.constrain`, whose keywords the options are."""
    from n3fit import constrain

    options = vars(args)
    if "path" in options:
        if args.changes and args.path.is_file():
            kind, _ = constrain.Measurement(args.path).kind()
            if kind != "runcard":
                raise InputError(f"--set changes a runcard, and {args.path} is a {kind}.")
        measurement = measurement_from(changed_runcard(args.path, args), args)
        details = ["changes", *(field.name for field in fields(measurement))]
        options = {key: value for key, value in options.items() if key not in details}
        options["measurement"] = measurement
    result = getattr(constrain, function)(**options)
    print_verdict(result.headline, result.checks, result.report)


def measurement_from(path: "RuncardLike", args: Namespace) -> "Measurement":
    """Return the measurement at `path`, with the options of `add_measurement_options`."""
    from n3fit.constrain import Measurement

    options = [field.name for field in fields(Measurement) if field.name != "path"]
    return Measurement(path, **{option: getattr(args, option) for option in options})


def _add_set_arguments(parser: ArgumentParser, ending: str) -> None:
    parser.add_argument("pdf", metavar="SET", help=EXPORTED_SET)
    add_output(parser, f"the new set (default: SET_{ending})")
    add_force(parser, "replace an earlier result there")


def _add_measurement_arguments(parser: ArgumentParser) -> None:
    """Add the measurement, its options, and the two that concern the set."""
    add = parser.add_argument
    text = "a runcard, table, grid, template model, template fit's result.json, or workspace"
    add("path", type=runcard_path, metavar="MEASUREMENT", help=text)
    text = "Δχ² = T² bounded the set's own interval; needed for Hessian sets that are not ours"
    add("--tolerance", type=float, metavar="T", help=text)
    text = "if the set holds these data already, write a runcard without them"
    add("--leave-out-card", type=Path, metavar="FILE", help=text)
    add_changes(parser)
    add_measurement_options(parser)


def add_measurement_options(parser: ArgumentParser) -> None:
    """Add an option for each field of `Measurement` but its path. `measurement_from` reads them."""
    parser.add_argument("--name", help="what to call the new data (default: the file's name)")
    add = parser.add_argument_group("a runcard").add_argument
    add("--datasets", nargs="+", default=(), metavar="PATTERN", help="only these, not all")

    add = parser.add_argument_group("a table (CSV, or a download from HEPData)").add_argument
    add("--grid", type=Path, nargs="+", default=(), metavar="FILE", help="predict with these")
    add("--predictions", type=Path, metavar="FILE", help="or: a row of them for each member")
    add("--scale", type=float, metavar="F", help="multiply the predictions, as from pb to fb")
    text = "the covariance between bins; if repeated, their sum"
    add("--covariance", type=Path, action="append", metavar="FILE", help=text)
    add("--correlation", type=Path, metavar="FILE", help="or: the correlations between bins")
    for option, text in (
        ("correlated", "the table's uncertainties that are correlated between bins"),
        ("uncorrelated", "those that are not"),
        ("included", "those that the matrix, or else the table's total, includes"),
        ("excluded", "those that it leaves out, which are added"),
        ("multiplicative", "those that scale with the prediction, as `lumi` and percentages do"),
        ("additive", "those that stay as given; in both, `matrix` names the matrix"),
    ):
        add(f"--{option}", nargs="+", default=(), metavar="LABEL", help=text)
    text = "which of HEPData's dependent variables: its number, its name or a qualifier"
    add("--column", metavar="WHICH", help=text)
    text = "the same for the matrix; if repeated, their sum"
    add("--matrix-column", action="append", default=[], metavar="WHICH", help=text)
    add("--bins", nargs="+", default=(), metavar="N", help="only these, from 1 on, as in 1-5 8")
    text = "the bins of the grids or predictions that belong to the table's"
    add("--grid-bins", nargs="+", default=(), metavar="N", help=text)
    add("--matrix-bins", nargs="+", default=(), metavar="N", help="the same for the matrix")
    text = "match bins by their order alone, whatever their edges"
    add("--in-order", action="store_const", const=True, help=text)
    text = "the values are divided by the bins' widths, as a grid's are (the default)"
    add("--per-width", dest="per_bin", action="store_const", const=False, help=text)
    text = "they are not, so multiply a grid's predictions by its widths"
    add("--per-bin", action="store_const", const=True, help=text)
    text = "compare the values themselves, whatever their covariance"
    add("--not-normalised", dest="normalised", action="store_const", const=False, help=text)
    text = "compare only the shape (default: if the covariance shows that the sum is fixed)"
    add("--normalised", action="store_const", const=True, help=text)

    add = parser.add_argument_group("a grid, for a planned measurement").add_argument
    add("--precision", type=float, metavar="P", help="each bin's relative error, such as 0.01")
    add_patch_arguments(parser, "--patch-name")


def add_patch_arguments(parser: ArgumentParser, name: str) -> None:
    add = parser.add_argument_group("a HistFactory workspace").add_argument
    text = "a JSON patch; may be repeated"
    add("--patch", type=Path, action="append", default=[], metavar="FILE", help=text)
    add("--patchset", type=Path, metavar="FILE", help="a published set of patches")
    add(name, dest="patch_name", metavar="NAME", help="which of the patchset's to apply first")
