"""Times calls for the comparisons."""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable

from ..benchmarks.exact import AVX2_ALONE, has_avx2


def best_seconds(
    *calls: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Returns the least time of each call. They take turns, so noise falls on all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(repeats):
        for call, record in zip(calls, times, strict=True):
            began = clock()
            call()
            record.append(clock() - began)
    return [min(record) for record in times]


def rerun_if_avx2(description: str, module: str) -> None:
    """Read the command line. With `--avx2`, run the module again for that target, and exit."""
    parser = ArgumentParser(description=description)
    parser.add_argument("--avx2", action="store_true", help="compile both sides for AVX2 alone")
    if parser.parse_args().avx2:
        if not has_avx2():
            parser.error("this processor has no AVX2")
        # Numba reads its target once, on import.
        command = [sys.executable, "-m", module]
        sys.exit(subprocess.run(command, env=os.environ | AVX2_ALONE, check=False).returncode)
