"""The command that fits the strong coupling."""

from argparse import ArgumentParser, Namespace

import n3fit
from n3fit.cli.cluster_options import add_cluster_arguments, chosen_cluster
from n3fit.cli.common import FIT_FOLDER, Runner, add_force, add_output, add_runcard


def alphas(parser: ArgumentParser) -> Runner:
    """Fit α_s together with the PDFs, and write alphas.json and a page."""
    add = parser.add_argument
    add_runcard(parser, "the runcard, or a shipped one's name")
    add("-n", dest="replicas", type=int, required=True, metavar="N", help="the number of replicas")
    add_output(parser, FIT_FOLDER)
    text = "also use the theory covariance and correlated replicas, which takes six more fits"
    add("--cross-checks", action="store_true", help=text)
    text = "fit and export a set at each of these values of α_s"
    add("--sets", type=float, nargs="+", default=(), metavar="VALUE", help=text)
    text = "from three such sets, also write one whose last two members vary α_s"
    add("--pdfas", action="store_true", help=text)
    add_force(parser, "replace sets of other replicas, and pages that were edited")
    add_cluster_arguments(parser)
    return _execute


def _execute(args: Namespace) -> None:
    options = {key: getattr(args, key) for key in ("cross_checks", "sets", "pdfas", "force")}
    cluster = chosen_cluster(args)
    result = n3fit.alphas(args.runcard, args.replicas, args.output, cluster=cluster, **options)
    print("", result.summary, sep="\n")
    for name, estimate in result.methods.items():
        print(f"  {name}: {estimate:.5f}")
    for folder in result.sets:
        print(f"A set is in {folder}.")
    print(f"The numbers are in {result.fit.path / 'alphas.json'}, and the page is {result.report}.")
