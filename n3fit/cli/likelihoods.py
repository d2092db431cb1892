"""`n3fit likelihood` and its five actions."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from n3fit.cli.common import Runner, add_force, print_verdict
from n3fit.cli.constraints import EXPORTED_SET, add_patch_arguments
from n3fit.errors import InputError

if TYPE_CHECKING:
    from n3fit.likelihood.workspace import Workspace


def likelihood(parser: ArgumentParser) -> Runner:
    """Fit binned templates, or work with HistFactory workspaces."""
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for action in (fit, export, cls, simplify, pdf):
        inner = actions.add_parser(action.__name__, help=action.__doc__, description=action.__doc__)
        inner.set_defaults(execute=action(inner))
    return lambda args: args.execute(args)


def fit(parser: ArgumentParser) -> Runner:
    """Fit a template model."""
    add = parser.add_argument
    add("path", type=Path, metavar="MODEL", help="HDF5, or a NumPy .npz")
    _add_output(parser, "the result's folder (default: MODEL's stem, then _fit)", required=False)
    add("--asimov", action="store_true", help="fit the expectation, not the data")
    text = "in place of the nominal value, in Asimov and toy data and when frozen"
    add("--set", dest="values", type=_pair, nargs="+", default=[], metavar="NAME=VALUE", help=text)
    text = "parameters, groups or patterns; template_stat takes the templates as exact"
    add("--freeze", nargs="+", default=[], metavar="NAME", help=text)
    add("--scan", dest="scans", nargs="+", default=[], metavar="NAME", help="profile these")
    add("--toys", type=int, default=0, metavar="N", help="also fit this many toys")
    add("--seed", type=int, default=1, help="of the toys (default: 1)")

    def execute(args: Namespace) -> int:
        from n3fit.likelihood import analyse, read_model, report
        from n3fit.likelihood.barlow_beeston import GROUP

        folder = args.output or Path(f"{args.path.stem}_fit")
        report.check_folder(folder, args.force)
        options = {key: getattr(args, key) for key in ("asimov", "freeze", "scans", "toys", "seed")}
        result = analyse(read_model(args.path), values=dict(args.values), **options)
        page, fit = report.write_report(result, folder, args.force), result.fit
        if result.external is not None:
            for n in result.model.of_interest[: report.MOST_SHOWN]:
                external = result.external[n]
                frozen = f" ± {external:.3g} (frozen nuisances)" if external else ""
                impact = result.impacts[GROUP][n] if result.template_errors else 0
                share = f", of which {impact:.3g} from the templates' statistics" if impact else ""
                print(f"{fit.names[n]} = {fit.values[n]:z.5g} ± {fit.errors[n]:.3g}{frozen}{share}")
        if len(result.model.pdf) and fit.errors[result.model.pdf].any():
            print(
                "The PDF is constrained with Δχ² = 1. `n3fit profile` fits with a set's tolerance."
            )
        print_verdict(report.headline(result), report.checks(result), page)
        return 0 if fit.converged else 1

    return execute


def export(parser: ArgumentParser) -> Runner:
    """Write a template model as a workspace."""
    parser.add_argument("path", type=Path, metavar="MODEL", help="HDF5, or a NumPy .npz")
    _add_output(parser, "the workspace to write")

    def execute(args: Namespace) -> None:
        from n3fit.likelihood import read_model
        from n3fit.likelihood.workspace_edits import WIDENING, check_output, export, write_output

        check_output(args.output, _inputs(args), args.force)
        model = read_model(args.path)
        spec, differences = export(model)
        write_output(spec, args.output, _inputs(args), args.force)
        print(
            "HistFactory adds shape variations where we multiply them, and smooths over ±1σ, "
            "not ±½σ."
        )
        for size, gap in differences.items():
            print(f"With one nuisance at ±{size:g}, a bin differs by up to {100 * gap:.2g}%.")
        if model.variances is not None:
            print("The templates' errors become a staterror, whose relative size is fixed.")
        for name in sorted(model.unconstrained):
            print(
                f"{name} needs a prior there, so it is symmetrised, and in units of {WIDENING:g}."
            )

    return execute


def cls(parser: ArgumentParser) -> Runner:
    """Print the observed and expected CLs as JSON."""
    _add_workspace_arguments(parser, has_test=True)
    return lambda args: print(json.dumps(_workspace(args).cls(args.mu).as_json(), indent=4))


def simplify(parser: ArgumentParser) -> Runner:
    """Write the form with one background and one nuisance, and compare its CLs."""
    _add_workspace_arguments(parser, has_test=True)
    _add_output(parser, "the workspace to write")

    def execute(args: Namespace) -> None:
        from n3fit.likelihood.workspace import Workspace
        from n3fit.likelihood.workspace_edits import check_output, simplified, write_output

        check_output(args.output, _inputs(args), args.force)
        workspace = _workspace(args)
        spec = simplified(workspace)
        full, simple = workspace.cls(args.mu), Workspace(spec, "the simple form").cls(args.mu)
        write_output(spec, args.output, _inputs(args), args.force)
        result = {"full": full.as_json(), "simplified": simple.as_json()}
        print(json.dumps(result | {"CLs_obs_difference": simple.CLs_obs - full.CLs_obs}, indent=4))

    return execute


def pdf(parser: ArgumentParser) -> Runner:
    """Write the patch that adds a PDF set's nuisances."""
    add = parser.add_argument
    _add_workspace_arguments(parser, has_test=False)
    _add_output(parser, "the patch to write")
    add("--pdf", required=True, metavar="SET", help=EXPORTED_SET)
    text = "a sample's yields, with a row for each member; may be repeated"
    words = "CHANNEL", "SAMPLE", "FILE"
    add("--yields", nargs=3, action="append", required=True, metavar=words, help=text)

    def execute(args: Namespace) -> None:
        from n3fit.analysis.fit import open_whole_set
        from n3fit.constrain.tables.table_files import read_matrix
        from n3fit.likelihood.workspace_edits import check_output, pdf_patch, write_output

        check_output(args.output, _inputs(args), args.force)
        yields = {(channel, name): read_matrix(Path(file)) for channel, name, file in args.yields}
        if len(yields) < len(args.yields):
            raise InputError("--yields names a sample twice. Keep one.")
        patch = pdf_patch(_workspace(args), open_whole_set(args.pdf), yields)
        write_output(patch, args.output, _inputs(args), args.force)

    return execute


def _add_output(parser: ArgumentParser, text: str, required: bool = True) -> None:
    parser.add_argument("-o", "--output", type=Path, required=required, help=text)
    add_force(parser, "replace an earlier result there")


def _add_workspace_arguments(parser: ArgumentParser, has_test: bool) -> None:
    """Add what `_workspace` reads. With `has_test`, the action computes a CLs."""
    parser.add_argument("path", type=Path, metavar="WORKSPACE", help="JSON, or .json.gz")
    add_patch_arguments(parser, "--name")
    if has_test:
        parser.add_argument("--mu", type=float, default=1.0, help="the strength (default: 1)")
        parser.add_argument("--measurement", metavar="NAME", help="if not the workspace's first")


def _inputs(args: Namespace) -> list[Path]:
    return [args.path, *getattr(args, "patch", ())]


def _workspace(args: Namespace) -> "Workspace":
    from n3fit.likelihood.workspace import Workspace
    from n3fit.likelihood.workspace_files import read_workspace

    spec = read_workspace(args.path, args.patch, args.patchset, args.patch_name)
    return Workspace(spec, str(args.path), getattr(args, "measurement", None))


def _pair(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name, float(value)
    except ValueError:
        raise ArgumentTypeError(f"write NAME=VALUE, not {text!r}") from None
