"""The four entry points: choosing the command, and turning a user's error into one message."""

import atexit
import gc
import logging
import re
import signal
import sys
import threading
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version

from n3fit.cli import (
    alphas,
    constraints,
    fitting,
    impact,
    likelihoods,
    papers,
    plotting,
    predict,
    sets,
    studies,
    tensions,
    theories,
)
from n3fit.cli.common import Runner, run_with_changes, runcard_path
from n3fit.errors import InputError, suggestion

COMMANDS = {
    "run": fitting.run,
    "scan": studies.scan,
    "closure": studies.closure,
    "future": studies.future,
    "alphas": alphas.alphas,
    "impact": impact.impact,
    "tensions": tensions.tensions,
    "jobs": fitting.jobs,
    "status": fitting.status,
    "check": fitting.check,
    "predict": predict.predict,
    "export": sets.export,
    "report": papers.report,
    "datasets": papers.datasets,
    "cite": papers.cite,
    "plot": plotting.plot,
    "iterate": fitting.iterate,
    "reweight": constraints.reweight,
    "profile": constraints.profile,
    "apply": constraints.apply,
    "convert": constraints.convert,
    "likelihood": likelihoods.likelihood,
    "theory": theories.theory,
    "fetch": theories.fetch,
    "cache": theories.cache,
}
#: These end before their garbage can fill the memory.
_BRIEF = (
    fitting.status, fitting.check, predict.predict, sets.export, papers.report, papers.cite,
    plotting.plot, constraints.convert,
)  # fmt: skip


def main(argv: Sequence[str] | None = None) -> int:
    """Run `n3fit` with these arguments, or else the process's, and return the exit status."""
    words = sys.argv[1:] if argv is None else argv
    first = words[0] if words else ""
    if first in COMMANDS:
        return _execute(COMMANDS[first], ArgumentParser(f"n3fit {first}"), argv, skip=1)
    others = "\n".join(f"  n3fit {name:10} {command.__doc__}" for name, command in COMMANDS.items())
    epilog = f"other commands, each with its own --help:\n{others}"
    parser = ArgumentParser("n3fit", epilog=epilog, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--version", action="version", version=f"n3fit {version('n3fit')}")
    if first.isalpha() and not runcard_path(first).exists():
        parser.error(f"{first!r} is no runcard and no command.{suggestion(first, COMMANDS)}")
    return _execute(fitting.fit, parser, argv)


def main_vp_setupfit(argv: Sequence[str] | None = None) -> int:
    return _execute(fitting.vp_setupfit, ArgumentParser("vp-setupfit"), argv)


def main_evolven3fit(argv: Sequence[str] | None = None) -> int:
    return _execute(sets.evolven3fit, ArgumentParser("evolven3fit"), argv)


def main_postfit(argv: Sequence[str] | None = None) -> int:
    return _execute(sets.postfit, ArgumentParser("postfit"), argv)


def _execute(
    command: Callable[[ArgumentParser], Runner],
    parser: ArgumentParser,
    argv: Sequence[str] | None,
    skip: int = 0,
) -> int:
    """Run a command with the arguments after the first `skip`, and return the exit status."""
    parser.description, run = command.__doc__, command(parser)
    arguments = parser.parse_args((sys.argv[1:] if argv is None else argv)[skip:])
    from n3fit.training import runtime  # Only now, since `--help` should be quick.

    runtime.owns_process = argv is None
    if runtime.owns_process:
        atexit.register(gc.freeze)  # Python need not search for garbage as it ends.
        if command in _BRIEF:
            gc.set_threshold(100_000)  # Its searches would take a fifth of the time.
    logger, printer = logging.getLogger("n3fit"), _Printer(parser)
    level, status = logger.level, 1
    logger.setLevel(logging.INFO)
    logger.addHandler(printer)
    try:
        with _sigterm_as_interrupt():
            return run_with_changes(run, arguments) or 0
    except InputError as error:
        message = in_flags(str(error), parser)
    except OSError as error:
        message = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}"
    except KeyboardInterrupt as interrupt:
        message = "Interrupted. The same command goes on from here."
        status = 143 if isinstance(interrupt, _Terminated) else 130
    finally:
        logger.removeHandler(printer)
        logger.setLevel(level)
    print(f"n3fit: {message}", file=sys.stderr)
    return status


class _Terminated(KeyboardInterrupt):
    """SIGTERM, with which a batch system warns a job that its time is up."""


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    def interrupt(*_: object) -> None:
        # Slurm may send it more than once, and a second must not cut the saving short.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


class _Printer(logging.Handler):
    """Prints to whatever `sys.stdout` is at the time, so that lines pass above a progress bar."""

    def __init__(self, parser: ArgumentParser) -> None:
        super().__init__()
        self._parser = parser

    def emit(self, record: logging.LogRecord) -> None:
        print(in_flags(record.getMessage(), self._parser), flush=True)


def in_flags(message: str, parser: ArgumentParser) -> str:
    """Respell the keywords that a library message names, such as `force=True`, as flags."""
    flags = dict(_flags(parser), output="-o")
    return re.sub(
        r"`(\w+)=(True|False)?`",
        lambda found: flags.get(found[0]) or flags.get(found[1], f"--{found[1].replace('_', '-')}"),
        message,
    )


def _flags(parser: ArgumentParser) -> Iterator[tuple[str, str]]:
    """Yield the `dest` and the flag of each option, those of subcommands too."""
    for action in parser._actions:
        if action.option_strings:
            yield action.dest, action.option_strings[-1]
            # Two flags may set one keyword, to True and to False.
            yield f"`{action.dest}={action.const}`", action.option_strings[-1]
        elif isinstance(action.choices, dict):
            for subcommand in action.choices.values():
                yield from _flags(subcommand)
