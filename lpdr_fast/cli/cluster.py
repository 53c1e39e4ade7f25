"""Connects to a Dask cluster, or starts one that listens on loopback only."""

import logging
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from distributed import Client, KilledWorker, LocalCluster

from ..options import thread_count
from .messages import counted, note

_LOOPBACK = "127.0.0.1"


@contextmanager
def cluster_client(args: Namespace) -> Iterator[Client]:
    with ExitStack() as stack:
        address = args.scheduler
        if address == "local":
            cluster = LocalCluster(
                n_workers=thread_count(args.workers),
                threads_per_worker=1,
                host=_LOOPBACK,
                # The scheduler serves HTTP even with no dashboard, so that needs an address too.
                dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            address = stack.enter_context(cluster)
        client = stack.enter_context(Client(address))
        note(args, f"cluster: {counted(len(client.nthreads()), 'worker')}")
        try:
            yield client
        except KilledWorker as error:
            raise ValueError(
                "workers died repeatedly on one task, most likely for lack of memory; give each "
                "more, or write the Parquet files with smaller row groups"
            ) from error


@contextmanager
def joblib_on_cluster(args: Namespace) -> Iterator[None]:
    import joblib

    with cluster_client(args), joblib.parallel_config(backend="dask"):
        yield
