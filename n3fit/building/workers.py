"""Making tables on several cores. yadism is Python, so that takes processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from multiprocessing.connection import Connection, wait
from pathlib import Path

from threadpoolctl import threadpool_limits

from n3fit.building.card import Theory
from n3fit.building.tables import Table, make_table
from n3fit.errors import InputError


def make_tables(
    tables: Sequence[Table], theory: Theory, folder: Path, cores: int
) -> Iterator[None]:
    """Write the tables into `folder`, yielding as each is done."""
    if min(cores, len(tables)) <= 1:
        for table in tables:
            make_table(table, theory, folder)
            yield
        return
    context = multiprocessing.get_context("spawn")
    watched, held = context.Pipe(duplex=False)
    longest_first = sorted(tables, key=lambda t: -(1e9 if t.points is None else len(t.points)))
    with ProcessPoolExecutor(min(cores, len(tables)), context, _start, (watched,)) as pool:
        try:
            futures = [pool.submit(make_table, table, theory, folder) for table in longest_first]
            yield from (future.result() for future in as_completed(futures))
        except BrokenExecutor:
            raise InputError(
                "A worker was killed, perhaps for lack of memory. Run the command again to go on, "
                "if need be with fewer --cores."
            ) from None
        finally:
            held.close()
            watched.close()


def _start(lifeline: Connection) -> None:
    """Set a worker up to end as soon as its parent closes the pipe, or is killed."""

    def watch() -> None:
        wait([lifeline])
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threadpool_limits(1)
    threading.Thread(target=watch, daemon=True).start()
