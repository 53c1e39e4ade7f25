"""Sums the loss, gradient and curvature of many small logistic regressions, one to a task."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .elementary import exponential, logarithm
from .lanes import LANES, entry, if_above, lane_numbers, larger, load, smaller, splat, store, total
from .launch import Kernel
from .products import GROUP, add_products
from .scratch import scratch

_RUN = 128  # The features of so many rows stay in the cache together.


class LogisticJob(NamedTuple):
    """Pairs of samples, whose features are each a product of up to two lines of `values`.

    If `log_odds` is not empty, it is filled in place of the `sums`.
    """

    values: np.ndarray  # (lines, rows + padding)
    weights: np.ndarray  # (1, rows + padding)
    factors: np.ndarray  # (features, 2): each factor is a line of `values`, or -1 for the number 1.
    spans: np.ndarray  # (tasks, 3): a pair has a first row, a first denominator row and a stop.
    coefficients: np.ndarray  # (tasks, features): they give the log-odds of the numerator.
    is_used: np.ndarray  # (tasks, features): the other features are taken as zero.
    # (tasks, features + 1, features + 1): the curvature is followed by a row that holds the log
    # likelihood's gradient, and then the loss.
    sums: np.ndarray
    log_odds: np.ndarray  # (rows,)


@inlined
def _fill_features(
    job: Any, task: int, start: int, count: int, used: Any, features: Any, rows: Any
) -> None:
    """Fills `features` for a run of rows, and the first line of `rows` with their log-odds."""
    for k in range(len(used)):
        first, second = entry(job.factors, used[k], 0), entry(job.factors, used[k], 1)
        coefficient = entry(job.coefficients, task, used[k])
        for j in range(0, count, LANES):
            value = splat(1.0) if first < 0 else load(job.values, first, start + j)
            if second >= 0:
                value *= load(job.values, second, start + j)
            store(features, k, j, value)
            store(rows, 0, j, value * coefficient + (load(rows, 0, j) if k else splat(0.0)))


@inlined
def _weigh_rows(job: Any, task: int, start: int, count: int, rows: Any) -> float:
    """Replaces the log-odds by each row's curvature and residual, and returns the rows' loss."""
    loss, numerator_rows = splat(0.0), entry(job.spans, task, 1) - start
    for j in range(0, count, LANES):
        weight = if_above(count - j, lane_numbers(), load(job.weights, 0, start + j), 0.0)
        sign = if_above(numerator_rows - j, lane_numbers(), 1.0, -1.0)
        odds_against = exponential(larger(smaller(0.0 - sign * load(rows, 0, j), 300.0), -300.0))
        chance = 1.0 / (1.0 + odds_against)
        loss -= weight * logarithm(chance)
        store(rows, 0, j, weight * odds_against * chance * chance)
        store(rows, 1, j, weight * odds_against * chance * sign)
    return total(loss)


@routine
def _add_task(job: Any, task: int, used: Any, work: Any) -> None:
    features, rows, tile, sums = work
    size = len(used)
    stop, loss, border = entry(job.spans, task, 2), 0.0, len(job.factors)
    for i in range(size):
        for k in range(size + 1):
            sums[i, k] = 0.0
    for start in range(entry(job.spans, task, 0), stop, _RUN):
        count = min(_RUN, stop - start)
        _fill_features(job, task, start, count, used, features, rows)
        if len(job.log_odds):
            for j in range(count):
                job.log_odds[np.uint64(start + j)] = entry(rows, 0, j)
            continue
        loss += _weigh_rows(job, task, start, count, rows)
        for first in range(0, size + 1, GROUP):
            for k in range(first, min(first + GROUP, size + 1)):
                for j in range(0, count, LANES):
                    weighted = load(rows, 0, j) * load(features, k, j)
                    store(tile, k - first, j, weighted if k < size else load(rows, 1, j))
            add_products(tile, features[: min(first + GROUP, size)], count, sums, first)
    if len(job.sums):
        job.sums[task, border, border] = loss
        for i in range(size):
            job.sums[task, border, used[i]] = sums[i, size]
            for k in range(i, size):
                job.sums[task, used[i], used[k]] = job.sums[task, used[k], used[i]] = sums[i, k]


@Kernel
def logistic_sums(job: LogisticJob, first: int, last: int) -> None:
    # The spare vector keeps the features from sharing a few sets of the cache.
    size, run = len(job.factors) + 1, int64(_RUN + LANES)
    used, tile = np.empty(size, np.int64), scratch(int64(GROUP), run)
    work = scratch(size, run), scratch(int64(2), run), tile, scratch(size, size + GROUP)
    for task in range(first, last):
        count = 0
        for k in range(size - 1):
            used[count] = k
            count += job.is_used[task, k]
        _add_task(job, task, used[:count], work)
