"""Download the theories, operators and PDF sets that a runcard lacks, or that are named."""

import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich import progress

from n3fit.cli.progress import LOG_INTERVAL
from n3fit.cli.runcards import runcard_path
from n3fit.cli.search_path import remind_of_path
from n3fit.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("runcard", type=runcard_path, nargs="?", metavar="CARD", help="a runcard")
    for option, kind, metavar, text in (
        ("--theory", int, "ID", "a theory's FK tables"),
        ("--operator", int, "ID", "a theory's evolution operator"),
        ("--pdf", str, "NAME", "an LHAPDF set, or the set of a published fit"),
        ("--mirror", str, "URL", "a folder of archives to use instead of the usual servers"),
    ):
        text += "; may be repeated"
        parser.add_argument(
            option, type=kind, action="append", default=[], metavar=metavar, help=text
        )
    parser.add_argument(
        "--into", type=Path, metavar="DIR", help="install here, not in the user's data folder"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=30.0,
        metavar="SECONDS",
        help="how long to wait for a silent server (default: 30)",
    )


def run(arguments: Namespace) -> int:
    from n3fit.fetch import fetch
    from n3fit.runcard import load_runcard

    if not (arguments.runcard or arguments.theory or arguments.operator or arguments.pdf):
        raise InputError("Name a runcard, or give --theory ID, --operator ID or --pdf NAME.")
    meter = _Meter()
    try:
        paths = fetch(
            load_runcard(arguments.runcard) if arguments.runcard else None,
            theories=arguments.theory,
            operators=arguments.operator,
            pdfs=arguments.pdf,
            into=arguments.into,
            mirrors=arguments.mirror,
            timeout=arguments.timeout,
            progress=meter.show,
        )
    finally:
        meter.stop()
    if arguments.into:
        remind_of_path(arguments.into, paths)
    return 0


class _Meter:
    """A bar on a terminal, and plain lines in a log."""

    def __init__(self) -> None:
        # Asked once: while a bar is shown, rich replaces stdout by something that is no terminal.
        self._terminal = sys.stdout.isatty()
        self._bar: progress.Progress | None = None
        self._total: int | None = None
        self._next_line = 0.0

    def show(self, done: int, total: int | None) -> None:
        if self._terminal:
            self._draw(done, total)
        elif done == total or time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + LOG_INTERVAL
            print(f"  {done / 1e6:,.1f}{f' of {total / 1e6:,.1f}' if total else ''} MB", flush=True)

    def stop(self) -> None:
        if self._bar:
            self._bar.stop()
        self._bar = None

    def _draw(self, done: int, total: int | None) -> None:
        if total != self._total:
            self.stop()
        if self._bar is None:
            self._total = total
            self._bar = progress.Progress(
                progress.BarColumn(),
                progress.DownloadColumn(),
                progress.TransferSpeedColumn(),
                progress.TimeRemainingColumn(),
                transient=True,
            )
            self._bar.add_task("", total=total, completed=done)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done)
        if done == total:
            self.stop()
