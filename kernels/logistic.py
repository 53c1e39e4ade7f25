"""Log-odds of a polynomial logistic model, and the sums that Newton's method needs."""

import math
from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .lanes import LANES, entry, load, splat, store
from .launch import Kernel
from .products import GROUP, add_products
from .scratch import scratch

RUN = 128
_COUNTED = 2  # the row of `line` that is 0 for a wild row, far beyond the scaling's limits


class LogisticJob(NamedTuple):
    columns: np.ndarray  # (axes, rows)
    scaling: np.ndarray  # (4, axes): low, high, centre, 1 / spread
    pairs: np.ndarray  # each feature is the product of two of: 1, then the scaled axes
    coefficients: np.ndarray
    rows_per_task: int
    log_odds: np.ndarray  # filled in, unless it is empty
    weights: np.ndarray  # empty where all are 1
    offset: float
    low: float  # log-odds beyond these are held at them, so such rows pull on no coefficient
    high: float
    sign: float  # 1 where the rows are of the class whose log-odds these are, else -1
    sums: np.ndarray  # (tasks, features + 1, padded): [Hessian, gradient], over [loss]; or empty


@routine
def _fill_features(job: Any, scaled: Any, features: Any, line: Any, start: int, count: int) -> None:
    for j in range(0, count, LANES):
        store(line, _COUNTED, j, splat(1.0))
    for a in range(len(job.columns)):
        low, high = job.scaling[0, a], job.scaling[1, a]
        centre, per_spread = job.scaling[2, a], job.scaling[3, a]
        for j in range(count):
            given = entry(job.columns, a, start + j)
            value = min(max(given, low), high)
            line[_COUNTED, j] *= abs(given - value) <= high - low
            scaled[a + 1, j] = (value - centre) * per_spread
    for j in range(0, count, LANES):
        store(scaled, 0, j, splat(1.0))
        log_odds = splat(job.offset)
        for k in range(len(features)):
            left, right = entry(job.pairs, k, 0), entry(job.pairs, k, 1)
            feature = load(scaled, left, j) * load(scaled, right, j)
            store(features, k, j, feature)
            log_odds += feature * job.coefficients[k]
        store(line, 0, j, log_odds)


@routine
def _add_run(
    job: Any, features: Any, line: Any, tile: Any, sums: Any, start: int, count: int
) -> None:
    size, loss, product, weighted = len(features), 0.0, 1.0, len(job.weights) > 0
    for j in range(count):
        log_odds = min(max(line[0, j], job.low), job.high)
        margin = job.sign * log_odds
        weight = (job.weights[start + j] if weighted else 1.0) * line[_COUNTED, j]
        small = math.exp(-abs(margin))
        share = 1 / (1 + small)
        pull = weight if log_odds == line[0, j] else 0.0
        line[0, j] = pull * small * share * share
        line[1, j] = pull * job.sign * (small * share if margin > 0 else share)
        loss += weight * max(-margin, 0.0)
        if not weight:  # a wild row costs what it would at r = 1, whatever the model
            row_weight = job.weights[start + j] if weighted else 1.0
            loss += row_weight * math.log1p(math.exp(-job.sign * job.offset))
        elif weighted:
            loss += weight * math.log1p(small)
        else:
            product *= 1 + small  # one logarithm for the whole run
    sums[size, 0] += loss + math.log(product)
    store(line, 0, count, splat(0.0))
    store(line, 1, count, splat(0.0))
    for first in range(0, size + 1, GROUP):
        for k in range(first, min(first + GROUP, size + 1)):
            for j in range(0, count, LANES):
                value = load(line, 0, j) * load(features, k, j) if k < size else load(line, 1, j)
                store(tile, k - first, j, value)
        add_products(tile, features, count, sums, first)


@Kernel
def logistic_pass(job: LogisticJob, first: int, last: int) -> None:
    axes, rows = job.columns.shape
    width = int64(RUN + 8)
    scaled, features = scratch(axes + 1, width), scratch(len(job.pairs), width)
    line, tile = scratch(int64(_COUNTED + 1), width), scratch(int64(GROUP), width)
    for task in range(first, last):
        stop = min((task + 1) * job.rows_per_task, rows)
        for start in range(task * job.rows_per_task, stop, RUN):
            count = min(RUN, stop - start)
            _fill_features(job, scaled, features, line, start, count)
            if len(job.sums):
                _add_run(job, features, line, tile, job.sums[task], start, count)
            else:
                for j in range(count):
                    job.log_odds[start + j] = line[0, j]
