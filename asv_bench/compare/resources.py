"""Measures the wait for a first result, and time and memory at the largest sizes.

python -m asv_bench.compare.resources
"""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import lpdr_fast as lp

from ..benchmarks.cases import PROBLEMS, uniform
from ..benchmarks.latency import FIRST_CALLS, process_seconds


def _weights(rows: int, axes: int, options: dict) -> tuple[float, float]:
    """Returns the seconds, and the whole process's peak megabytes."""
    x, y = uniform(rows, axes)
    if not options:
        for part in np.array_split(x, 100):  # in parts, so that the peak is the fit's
            part += 0.05 * np.sin(2 * np.pi * part) * np.cos(3 * part[:, ::-1])
    lp.fit(x[:100_000], y[:100_000], **options).weights()
    began = time.perf_counter()
    lp.fit(x, y, **options).weights()
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def interval_seconds(rows: int) -> float:
    x, y, *_ = PROBLEMS["ball3"].draw(rows, 0)
    began = time.perf_counter()
    lp.fit(x, y).estimate(y).confidence_interval()
    return time.perf_counter() - began


def in_new_process(*arguments) -> tuple[float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_weights, *arguments).result()


def main() -> None:
    for name, code in FIRST_CALLS.items():
        with tempfile.TemporaryDirectory() as cache:
            first = process_seconds(code, cache)
            later, bare = (
                min(process_seconds(c, cache) for _ in range(3)) for c in (code, "import numba")
            )
        print(
            f"{name}: {first:.1f} s first; then {later:.2f} s, {later / bare:.1f} imports of Numba"
        )
    for bandwidth in 0.01, 0.5, 2.0:
        _, peak = in_new_process(10**6, 2, {"degree": 2, "bandwidth": bandwidth})
        print(f"exact, 1e6 rows, h = {bandwidth}: {peak:.0f} MB", flush=True)
    _, small, large = map(interval_seconds, (10**5, 10**5, 10**6))
    print(f"intervals at 1e6 rows, d = 3: {large:.1f} s, {large / small:.1f} times 1e5 rows")
    for axes in 2, 3:
        (small, _), (large, peak) = (in_new_process(rows, axes, {}) for rows in (10**6, 10**7))
        print(
            f"automatic, d = {axes}, 1e7 rows: {large:.1f} s, {large / small:.1f} times 1e6 rows; "
            f"{peak:.0f} MB, {peak / (16e7 * axes / 2**20):.1f} times the input",
            flush=True,
        )


if __name__ == "__main__":
    main()
