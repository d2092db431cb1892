"""The command that draws figures. Each option is a keyword of the function that draws one."""

import re
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import n3fit
from n3fit.cli.common import Runner, add_changes, add_force, runcard_path
from n3fit.cli.sets import ANY_PDF
from n3fit.errors import listed
from n3fit.files import check_target

#: For each kind of figure: its function, what it shows, and its arguments. A + takes a list.
FIGURES = {
    "pdf": (
        "plot", "flavours or formulae of several PDFs, against x",
        "pdfs flavour+ Q kind ratio_to labels xscale xlim yscale ylim",
    ),
    "flavours": (
        "plot_flavours", "the flavours of one PDF, all in one panel",
        "pdf flavours Q label xscale xlim yscale ylim",
    ),
    "luminosity": (
        "plot_luminosity", "luminosities of several PDFs, against the mass",
        "pdfs channel+ sqrts kind ratio_to labels xscale xlim yscale ylim",
    ),
    "luminosity-map": (
        "plot_luminosity_map", "a luminosity's error or ratio, in rapidity (x) and mass (y)",
        "pdf channel sqrts ratio_to levels labels xlim yscale ylim",
    ),
    "data": (
        "plot_data", "a dataset beside the predictions of several PDFs",
        "pdfs dataset runcard shifted show panels against labels ylabel xscale xlim yscale ylim "
        "ratio_lim",
    ),
    "systematics": (
        "plot_systematics", "the pulls of the correlated systematics of datasets",
        "pdfs dataset+ runcard largest t0 labels xlim",
    ),
    "coverage": (
        "plot_coverage", "the x and Q² of a runcard's data", "card by highlight xscale xlim ylim",
    ),
    "correlation": (
        "plot_correlation", "the correlation of a dataset or a grid with a flavour",
        "pdf dataset flavour Q runcard panels against xscale xlim ylim",
    ),
    "power-corrections": (
        "plot_power_corrections", "a power correction H, as some fits have found it",
        "pdfs function labels xscale xlim ylim",
    ),
}  # fmt: skip


def number_or_auto(text: str) -> float | None:
    return None if text == "auto" else float(text)


def _argument(flags: str, metavar: Any, text: str, **more: Any) -> tuple[list[str], dict[str, Any]]:
    return flags.split(), {"help": text, **more} | ({"metavar": metavar} if metavar else {})


def _range(flag: str, what: str) -> tuple[list[str], dict[str, Any]]:
    text = f"the range of {what}; either end may be auto"
    return _argument(flag, ("LOW", "HIGH"), text, nargs=2, type=number_or_auto)


_SCALES = "log", "linear"
_ARGUMENTS = {
    "pdfs": _argument("pdfs", "PDF", ANY_PDF, nargs="+"),
    "pdf": _argument("pdf", "PDF", ANY_PDF),
    "card": _argument("runcard", "CARD", "a runcard, or a fit's folder", type=runcard_path),
    "runcard": _argument(
        "--card", "CARD", "the runcard with the data (default: the first fit's)",
        dest="runcard", type=runcard_path,
    ),
    "dataset": _argument("-d --dataset", "NAME", "a dataset's name, or a pattern", required=True),
    "flavour": _argument("--flavour", "F", "such as ubar, 21, d/u or dbar-ubar (default: g)"),
    "flavours": _argument("--flavours", "F", "(default: g/10 uv dv ubar dbar s c)", nargs="+"),
    "function": _argument("--function", "H", "such as f2d or dis_cc (default: f2p)"),
    "Q": _argument("-Q", "GEV", "the scale (default: 100)", type=float),
    "channel": _argument("--channel", "C", "gg (default), gq, qq, qqbar, gammagamma or gammaq"),
    "sqrts": _argument("--sqrts", "GEV", "the collider's energy (default: 13600)", type=float),
    "kind": _argument("--kind", "KIND", "absolute (the default), ratio, error, pull or replicas"),
    "ratio_to": _argument("--ratio-to", "PDF", "the reference; this alone asks for a ratio"),
    "levels": _argument("--levels", "Z", "where the colour changes", nargs="+", type=float),
    "shifted": _argument("--shifted", "", "also draw the shifted data", action="store_true"),
    "show": _argument("--show", "", "(default: both)", choices=("both", "values", "ratio")),
    "panels": _argument("--panels", "N", "only these, counted from 1", nargs="+", type=int),
    "against": _argument("--against", "VARIABLE", "one of the dataset's variables, such as Q2"),
    "largest": _argument("--largest", "N", "how many sources to draw (default: 15)", type=int),
    "t0": _argument("--t0", "", "use the t0 covariance", action="store_true"),
    "by": _argument("--by", "", "(default: process)", choices=("process", "experiment", "dataset")),
    "highlight": _argument("--highlight", "PATTERN", "mark these datasets", nargs="+"),
    "labels": _argument("--labels", "TEXT", "a name for each PDF, in place of its own", nargs="+"),
    "label": _argument("--label", "TEXT", "a name for the PDF, in place of its own"),
    "ylabel": _argument("--ylabel", "TEXT", "the observable's name"),
    "xscale": _argument("--xscale", "", "the scale of the x axis", choices=_SCALES),
    "yscale": _argument("--yscale", "", "the scale of the y axis", choices=_SCALES),
    "xlim": _range("--xlim", "the x axis"),
    "ylim": _range("--ylim", "the y axis"),
    "ratio_lim": _range("--ratio-lim", "the ratios"),
}  # fmt: skip


def plot(parser: ArgumentParser) -> Runner:
    """Draw a figure for a paper: PDFs, luminosities, data beside theory, and more."""
    parser.epilog = "For example: n3fit plot pdf FIT CT18NNLO --flavour d/u -Q 10 -o du.pdf"
    kinds = parser.add_subparsers(required=True, dest="figure", metavar="FIGURE")
    for name, (_, shows, arguments) in FIGURES.items():
        # An option that is not given is left out, so that it has the function's default.
        text = f"Draw {shows}."
        each = kinds.add_parser(name, help=shows, description=text, argument_default=SUPPRESS)
        # Before Python 3.14, argparse takes a number such as -1e-3 for an option.
        each._negative_number_matcher = re.compile(r"-\.?\d")
        for key in arguments.split():
            flags, options = _ARGUMENTS[key.removesuffix("+")]
            each.add_argument(*flags, **(dict(options, nargs="+") if "+" in key else options))
        if "card" in arguments:
            add_changes(each)
            each.set_defaults(runcard=None)
        text = "the figure, as .pdf, .svg or .png; its numbers go beside it, as .csv"
        each.add_argument(
            "-o", "--output", required=True, nargs="+", type=Path, metavar="FILE", help=text
        )
        add_force(each, "replace files that exist")
    return _draw


def _draw(args: Namespace) -> None:
    import matplotlib
    from matplotlib import pyplot

    from n3fit.plots.saving import check_files

    keywords = vars(args).copy()
    function = getattr(n3fit, FIGURES[keywords.pop("figure")][0])
    force, paths = keywords.pop("force", False), check_files(keywords.pop("output"))
    for path in paths:
        check_target(path, "-o", force)
    keywords.pop("changes", None)  # `args.runcard` has them already.
    matplotlib.use("agg")  # No window is needed, and a remote display would be slow.
    print("Drawing.", flush=True)
    axes = function(**keywords)
    print(f"Wrote {listed(n3fit.save(axes, *paths, force=force))}.")
    pyplot.close()
