"""Times an automatic fit from Parquet on two Dask workers of 1 GB each.

Run as `python -m asv_bench.compare.cluster --rows N [--local]`. The files go to a temporary
folder, and take 32 bytes for each of the N rows. The exit status is 1 if a target is missed.
"""

import argparse
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask.sizeof import sizeof
from distributed import Client, LocalCluster

import lpdr_fast as lp
import lpdr_fast.dask as lpd
from lpdr_fast import study
from lpdr_fast.dask.graphs import add, reduce_tree, task
from lpdr_fast.dask.samples import DaskSample

WORKERS, MEMORY_LIMIT = 2, 10**9
TIME_TARGET, CPU_TARGET, ERROR_TARGET = 2.0, 1.7, 1.2  # times the local fit's
LARGE_ROWS, LARGE_WORKERS, NETWORK = 10**10, 100, 125e6  # bytes a second for each worker
COLUMNS = ["a", "b"]
SIDES = "numerator", "denominator"


@dataclass
class Cost:
    wall: float = 0.0
    here: float = 0.0  # CPU seconds of this process, which holds the client and the scheduler
    workers: float = 0.0

    @property
    def cpu(self) -> float:
        return self.here + self.workers


@dataclass
class Passes:
    """Each of `calls` is half a pass: a total over one sample."""

    calls: int = 0
    blocks: int = 0
    returned: int = 0  # bytes, from all the blocks
    cost: Cost = field(default_factory=Cost)


@contextmanager
def measured(workers: list[psutil.Process], cost: Cost | None = None) -> Iterator[Cost]:
    def clocks() -> np.ndarray:
        theirs = sum(sum(worker.cpu_times()[:2]) for worker in workers)
        return np.array([time.perf_counter(), time.process_time(), theirs])

    cost, began = cost or Cost(), clocks()
    yield cost
    before = np.array([cost.wall, cost.here, cost.workers])
    cost.wall, cost.here, cost.workers = before + clocks() - began


@contextmanager
def counted_passes(workers: list[psutil.Process]) -> Iterator[Passes]:
    passes, total = Passes(), DaskSample.total

    def counting(sample: DaskSample, function: Callable[..., Any], *args: Any) -> Any:
        with measured(workers, passes.cost):
            sums = total(sample, function, *args)
        passes.calls += 1
        passes.blocks += len(sample.blocks.lengths)
        passes.returned += len(sample.blocks.lengths) * sizeof(sums)
        return sums

    with mock.patch.object(DaskSample, "total", counting):
        yield passes


def peak_memory() -> int:
    """Returns the most bytes that this process has held, by Linux's own count if it exists."""
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def write_samples(problem: study.Problem, folder: Path, rows: int, file_rows: int) -> None:
    for side in SIDES:
        (folder / side).mkdir()
    for i, first in enumerate(range(0, rows, file_rows)):
        samples = problem.sample(min(file_rows, rows - first), rng=i)
        for side, sample in zip(SIDES, samples, strict=True):
            frame = pd.DataFrame(sample, columns=COLUMNS)
            frame.to_parquet(folder / side / f"{i:05}.parquet", use_dictionary=False)


def warm_up() -> None:
    """Loads the kernels, which a process does once."""
    x, y = study.get_problem("hotspot2").sample(15_000, rng=0)
    lp.fit(x, y, workers=1).weights()


def error(model: lp.DensityRatio, problem: study.Problem) -> float:
    """Returns the Hellinger distance to the true ratio, under the denominator."""
    points = problem.design.sample(200_000, rng=np.random.default_rng(2**32))
    return float(np.mean((model.predict(points) ** 0.5 - problem.ratio(points) ** 0.5) ** 2) ** 0.5)


def scheduling_cost(blocks: int = 400) -> float:
    """Returns the CPU seconds that the client and scheduler spend on one block in one pass.

    The fit has too few tasks to tell this from idling, so a pass of the same shape (read, wrap,
    sum, reduce) is run on blocks of one row.
    """
    with measured([]) as cost:
        parts = da.ones(blocks, chunks=1).to_delayed()
        reduce_tree(add, [task(np.sum, task(np.copy, part)) for part in parts]).compute()
    return cost.here / blocks


def print_estimate(rows: int, fit: Cost, passes: Passes) -> None:
    """Scales the measured costs. The first pass is in the workers' time, but not in `passes`."""
    count = passes.calls / 2
    shards = passes.blocks / count
    work, returned = fit.workers / shards, passes.returned / shards
    driving, tuning = (count + 1) * scheduling_cost(), fit.here - passes.cost.here
    many = shards * LARGE_ROWS / rows
    sent = f"{many:,.0f} x {returned / 1e6:.2f} MB / {LARGE_WORKERS} / {NETWORK / 1e6:.0f} MB/s"
    parts = {
        f"computing: {many:,.0f} x {work:.2f} s / {LARGE_WORKERS}": many * work / LARGE_WORKERS,
        f"scheduling: {many:,.0f} x {driving:.3f} s": many * driving,
        f"network: {sent}": many * returned / LARGE_WORKERS / NETWORK,
        "tuning on the client": tuning,
    }
    print(
        f"\na shard of {2 * rows / shards:,.0f} rows, over all passes: {work:.2f} CPU s on a "
        f"worker, {driving:.3f} CPU s of scheduling, {returned / 1e6:.2f} MB returned"
    )
    print(
        f"estimate for {LARGE_ROWS:.0e} rows a sample ({many:,.0f} shards) on {LARGE_WORKERS} "
        "one-thread workers, with the same passes and anchors:"
    )
    for name, seconds in (
        parts | {"in all, if none overlaps another": sum(parts.values())}
    ).items():
        print(f"  {name} = {seconds:,.0f} s")


def run_on_cluster(folder: Path, rows: int) -> tuple[lp.DensityRatio, Cost, bool]:
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=MEMORY_LIMIT,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:
        client.run(warm_up)
        pids = client.run(os.getpid)
        workers = [psutil.Process(pid) for pid in pids.values()]
        with measured(workers) as fit, counted_passes(workers) as passes:
            model = lpd.fit(*(dd.read_parquet(folder / side) for side in SIDES))
        print(
            f"{model}\nfit: {fit.wall:.1f} s, {fit.cpu:.1f} CPU s, {1 + passes.calls / 2:g} passes"
        )
        with measured(workers) as cost:
            mean = model.weights().mean().compute()
        print(f"weights: {cost.wall:.1f} s, {cost.cpu:.1f} CPU s, mean {mean:.5f}")
        peaks = list(client.run(peak_memory).values())
        shown = " and ".join(f"{peak / 1e6:.0f}" for peak in peaks)
        print(f"peak memory: workers {shown} MB, client {peak_memory() / 1e6:.0f} MB")
        print_estimate(rows, fit, passes)
        return model, fit, max(peaks) < MEMORY_LIMIT and client.run(os.getpid) == pids


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=5e6, help="in each sample")
    parser.add_argument("--file-rows", type=float, default=1e6, help="in each Parquet file")
    parser.add_argument("--local", action="store_true", help="also fit in memory, on two threads")
    args = parser.parse_args()
    problem, rows = study.get_problem("hotspot2"), int(args.rows)
    warm_up()  # any compiling is done here, not within the workers' limit
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_samples(problem, folder, rows, min(int(args.file_rows), -(-rows // (2 * WORKERS))))
        print(f"{rows:,} rows in each sample, d = 2: {32 * rows / 1e9:.2f} GB")
        model, cost, is_met = run_on_cluster(folder, rows)
        ours = error(model, problem)
        print(f"\nerror: {ours:.5f}")
        if args.local:
            lp.fit(*problem.sample(100_000, rng=0), workers=WORKERS)  # loads the threaded kernels
            with measured([]) as local:
                other = lp.fit(*(pd.read_parquet(folder / side) for side in SIDES), workers=WORKERS)
            theirs = error(other, problem)
            print(f"local fit: {local.wall:.1f} s, {local.cpu:.1f} CPU s, error {theirs:.5f}")
            print(
                f"Dask / local: time {cost.wall / local.wall:.2f} (target {TIME_TARGET}), CPU time "
                f"{cost.cpu / local.cpu:.2f} (target {CPU_TARGET}), error {ours / theirs:.2f} "
                f"(target {ERROR_TARGET})"
            )
            is_met &= cost.wall <= TIME_TARGET * local.wall and ours <= ERROR_TARGET * theirs
            is_met &= cost.cpu <= CPU_TARGET * local.cpu
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
