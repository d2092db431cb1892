"""The commands that make many fits: scans, closure studies and future tests."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from n3fit.cli.cluster_options import add_cluster_arguments, chosen_cluster
from n3fit.cli.common import Runner, add_force, add_output, add_runcard, print_verdict

if TYPE_CHECKING:
    from n3fit.scan import ScanResult


def scan(parser: ArgumentParser) -> Runner:
    """Search the methodology against held-out data, and write the best runcard."""
    add = parser.add_argument
    add_runcard(parser, "a runcard with `hyperscan_config`")
    add("--trials", type=int, required=True, metavar="N", help="trials in all, with earlier ones")
    add_output(parser, "the scan's folder (default: CARD's stem)")
    text = "replicas for each fold (default: `scan.replicas`)"
    add("-n", dest="replicas", type=int, metavar="R", help=text)
    text = "trials at a time (default: one per core); 1 makes the scan reproducible"
    add("--parallel", type=int, metavar="P", help=text)
    add_force(parser, "replace a report that was edited")
    add_cluster_arguments(parser)

    def execute(args: Namespace) -> None:
        from n3fit.scan import scan

        print_ranking(scan(args.runcard, args.trials, parallel=args.parallel, **_options(args)))

    return execute


def print_ranking(result: "ScanResult") -> None:
    print(f"\n{'Candidate':14}Loss over the refits")
    for candidate in result.ranking:
        value, error = candidate.loss
        remark = f"   dropped: {candidate.unstable}" if candidate.unstable else ""
        print(f"{candidate.name:14}{value:.4f} +- {error:.4f}{remark}")
    print(f"The winner is {result.best}, and the report is {result.report}.")


def closure(parser: ArgumentParser) -> Runner:
    """Fit fake experiments made from a known PDF, and judge the uncertainties."""
    add = parser.add_argument
    add_runcard(parser, "a runcard with `closuretest`")
    add("--fits", type=int, required=True, metavar="K", help="the number of fake experiments")
    text = "skip the fit at each level below the runcard's"
    add("--no-levels", dest="lower_levels", action="store_false", help=text)
    _add_study_arguments(parser)

    def execute(args: Namespace) -> None:
        from n3fit.closure import closure_study

        options = _options(args)
        result = closure_study(args.runcard, args.fits, lower_levels=args.lower_levels, **options)
        print_verdict(result.headline, result.checks, result.report)

    return execute


def future(parser: ArgumentParser) -> Runner:
    """Fit a subset of the real data, and see how well it predicts the rest."""
    add = parser.add_argument
    add_runcard(parser, "the runcard, with all datasets")
    text = "the new datasets, such as 'ATLAS_*' (default: `study.left_out`)"
    add("--leave-out", dest="left_out", nargs="+", default=[], metavar="PATTERN", help=text)
    _add_study_arguments(parser)

    def execute(args: Namespace) -> None:
        from n3fit.closure import future_test

        result = future_test(args.runcard, left_out=args.left_out, **_options(args))
        print_verdict(result.headline, result.checks, result.report)

    return execute


def _add_study_arguments(parser: ArgumentParser) -> None:
    text = "the replicas of each fit, before vetoes"
    parser.add_argument("-n", dest="replicas", type=int, required=True, metavar="N", help=text)
    add_output(parser, "the study's folder (default: CARD's stem)")
    add_force(parser, "replace a report that was edited")
    add_cluster_arguments(parser)


def _options(args: Namespace) -> dict[str, Any]:
    """Return the keywords that all three share."""
    options = {"replicas": args.replicas, "output": args.output, "force": args.force}
    return options | {"cluster": chosen_cluster(args)}
