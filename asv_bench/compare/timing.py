"""Timing that the comparisons share."""

import time
from collections.abc import Callable


def best_seconds(*calls: Callable[[], object], repeats: int = 3) -> list[float]:
    """The least time of each call. They take turns, so that noise falls on all alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(repeats):
        for call, record in zip(calls, times, strict=True):
            began = time.perf_counter()
            call()
            record.append(time.perf_counter() - began)
    return [min(record) for record in times]
