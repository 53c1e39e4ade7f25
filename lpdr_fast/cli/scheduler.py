"""Connects to the Dask scheduler of `--scheduler`, or starts one that listens on loopback only."""

import logging
import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from distributed import Client, KilledWorker, LocalCluster

from ..engine.options import thread_count
from ..phrases import counted
from .messages import note

_LOOPBACK = "127.0.0.1"


def _start_locally(workers: int) -> LocalCluster:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            # Workers inherit this, so Ctrl-C reaches only the command, which closes them quietly.
            previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
            stack.callback(signal.signal, signal.SIGINT, previous)
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            # The scheduler serves HTTP even with no dashboard, so that needs an address too.
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )


@contextmanager
def dask_client(args: Namespace) -> Iterator[Client]:
    """Yields a client of the scheduler. One that was started here is closed afterwards."""
    with ExitStack() as stack:
        address = args.scheduler
        if address == "local":
            address = stack.enter_context(_start_locally(thread_count(args.workers)))
        client = stack.enter_context(Client(address))
        note(args, f"cluster: {counted(len(client.nthreads()), 'worker')}")
        try:
            yield client
        except KeyboardInterrupt:
            # The waits that were abandoned would each be logged with a traceback.
            logging.getLogger("asyncio").setLevel(logging.CRITICAL)
            raise
        except KilledWorker as error:
            raise ValueError(
                "workers died repeatedly on one task, most likely for lack of memory; give each "
                "more, or write the Parquet files with smaller row groups"
            ) from error


@contextmanager
def joblib_on_dask(args: Namespace) -> Iterator[None]:
    """Sends joblib's tasks to the scheduler while the context lasts."""
    import joblib

    with dask_client(args), joblib.parallel_config(backend="dask"):
        yield
