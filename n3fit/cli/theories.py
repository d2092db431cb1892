"""The commands that install theories and PDF sets, and the one that looks after the cache."""

import os
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from n3fit.cli.common import (
    NOTHING_TO_SET,
    Runner,
    add_changes,
    add_force,
    changed_runcard,
    runcard_path,
)
from n3fit.errors import InputError


def theory(parser: ArgumentParser) -> Runner:
    """Compute a theory's FK tables: `n3fit theory build CARD`."""
    parser.epilog = (
        "Without --for and --grids the theory gets the Drell-Yan grids that its card defines, or "
        "if there are none, all the unpolarised DIS, positivity and integrability tables that "
        "n3fit knows. One that extends another gets only the tables that the other lacks."
    )
    add, add_list = parser.add_argument, partial(parser.add_argument, nargs="+", default=[])
    add("action", choices=["build"], help="make a theory's folder from its card")
    text = (
        "the theory card; the ID of a built theory, for its variations; or with --extends a new ID"
    )
    add("card", type=Path, metavar="THEORY", help=text)
    text = "take the parameters of this theory, and all the tables that it has"
    add("--extends", type=int, metavar="ID", help=text)
    text = "make the tables that these runcards need"
    add_list("--for", dest="runcards", type=runcard_path, metavar="CARD", help=text)
    add_changes(parser)
    text = "evolve these PineAPPL grids, or all those in these folders"
    add_list("--grids", type=Path, metavar="PATH", help=text)
    add("--into", type=Path, metavar="DIR", help="install here, not in the user's data folder")
    text = "also build the varied theories of the prescription with this many points"
    add("--scale-variations", type=int, choices=(3, 7, 9), default=1, help=text)
    add("--expanded", action="store_true", help="vary μF in the evolution, as ModSV: expanded does")
    add_list("--alphas", type=float, metavar="VALUE", help="also build it at these values of α_s")
    add("--cores", type=int, metavar="N", help="use at most this many")
    return _build


def _build(args: Namespace) -> None:
    from rich import progress

    from n3fit.building.job import build_theory

    if args.changes and not args.runcards:
        raise InputError(f"{NOTHING_TO_SET} Name one with --for.")
    args.runcards = [changed_runcard(card, args) for card in args.runcards]
    digits = str(args.card).replace("_", "")
    if args.extends is not None:
        if not digits.isdecimal():
            raise InputError(f"With --extends, give the new theory's ID, and not {args.card}.")
        args.card = {"ID": int(digits), "extends": args.extends}
    elif digits.isdecimal() and not args.card.is_file():
        args.card = int(digits)
    del args.action, args.changes, args.extends
    terminal = sys.stdout.isatty()
    columns = *progress.Progress.get_default_columns(), progress.MofNCompleteColumn()
    with progress.Progress(*columns, transient=True, disable=not terminal) as bar:
        task = bar.add_task("Tables", visible=False)

        def show(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total, visible=True)
            if done and not terminal:
                print(f"  {done} of {total} tables", flush=True)

        folders = build_theory(**vars(args), progress=show)
    print(*(f"The theory is in {folder}." for folder in folders), sep="\n")
    _remind_of_path(args.into, folders)


def fetch(parser: ArgumentParser) -> Runner:
    """Download the theories, PDF sets and other resources that a runcard lacks, or those named."""
    add = parser.add_argument
    add("runcard", type=runcard_path, nargs="?", metavar="CARD", help="a runcard")
    add_changes(parser)
    for option, dest, kind, metavar, text in (
        ("--theory", "theories", int, "ID", "a theory's FK tables"),
        ("--operator", "operators", int, "ID", "a theory's evolution operator"),
        ("--pdf", "pdfs", str, "NAME", "an LHAPDF set, or the set of a published fit"),
        ("--mirror", "mirrors", str, "URL", "a folder of archives to use, not the usual servers"),
    ):
        text += "; may be repeated"
        add(option, dest=dest, type=kind, action="append", default=[], metavar=metavar, help=text)
    add("--into", type=Path, metavar="DIR", help="install here, not in the user's data folder")
    text = "how long to wait for a silent server (default: 30)"
    add("--timeout", type=float, default=30.0, metavar="SECONDS", help=text)
    return _fetch


def _fetch(args: Namespace) -> None:
    from rich import progress

    from n3fit.fetch import fetch
    from n3fit.fit.progress import LINE_INTERVAL

    card = args.runcard
    del args.runcard, args.changes
    if not (card or args.theories or args.operators or args.pdfs):
        raise InputError("Name a runcard, or give --theory ID, --operator ID or --pdf NAME.")
    # Asked once: while a bar is shown, rich replaces stdout by something that is no terminal.
    terminal, next_line = sys.stdout.isatty(), 0.0
    amounts = progress.DownloadColumn(), progress.TransferSpeedColumn()
    columns = progress.BarColumn(), *amounts, progress.TimeRemainingColumn()
    bar = progress.Progress(*columns, transient=True)

    def show(done: int, total: int | None) -> None:
        """Draw a bar for each file on a terminal, and print plain lines in a log."""
        nonlocal next_line
        if bar.tasks and bar.tasks[0].total != total:
            bar.remove_task(bar.task_ids[0])
        task = bar.task_ids[0] if bar.tasks else bar.add_task("", total=total, completed=done)
        bar.update(task, completed=done, visible=done != total)
        if not terminal and (done == total or time.monotonic() >= next_line):
            next_line = time.monotonic() + LINE_INTERVAL
            print(f"  {done / 1e6:,.1f}{f' of {total / 1e6:,.1f}' if total else ''} MB", flush=True)

    with bar if terminal else nullcontext():
        paths = fetch(card, **vars(args), progress=show)
    _remind_of_path(args.into, paths)


def cache(parser: ArgumentParser) -> Runner:
    """Show where the cache is and how large, or empty it."""
    parser.epilog = "N3FIT_CACHE sets the cache's folder, and N3FIT_CACHE_SIZE its limit."
    parser.add_argument("--clear", action="store_true", help="remove all that no running job uses")
    add_force(parser, "with --clear, also remove the evolution that eko took hours to compute")
    return _cache


def _cache(args: Namespace) -> None:
    from n3fit.cache import cache_usage, clear_cache

    if args.force and not args.clear:
        raise InputError("--force does nothing without --clear.")
    usage = clear_cache(args.force) if args.clear else cache_usage()
    print(usage)
    if args.clear and usage.evolution and not args.force:
        print("It takes hours to compute again. Add --force to remove it too.")


def _remind_of_path(into: Path | None, installed: list[Path]) -> None:
    """Tell the user if what was installed in `into` is not where fits look."""
    if into is None:
        return
    root = into.expanduser().absolute()
    listed = filter(None, os.environ.get("N3FIT_PATH", "").split(os.pathsep))
    searched = root.resolve() in {Path(folder).expanduser().resolve() for folder in listed}
    if not searched and any(path.parent.parent == root for path in installed):
        print(f"Add {root} to N3FIT_PATH, so that fits find it.")
