"""The likelihood of a window's cases over every run of consecutive periods.

A map without times has one period, and so one run.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .launch import Kernel

# The rows of a window's sums, each with an entry for each period: the kernel sums of the cases and
# of all rows, and the mean and the variance of the first under random labels.
FOUND, MASS, EXPECTED, VARIANCE = range(4)
PER_TASK = 1024  # windows


class ExtremesJob(NamedTuple):
    sums: np.ndarray  # (windows, 4, periods)
    offsets: np.ndarray  # these three are a CSR matrix of shape (windows * periods, cells)
    cells: np.ndarray
    weights: np.ndarray
    cases: np.ndarray  # (cells, draws)
    out: np.ndarray  # (tasks, 2, draws): the deviances of excess and deficit, raised in place


class EpisodesJob(NamedTuple):
    sums: np.ndarray
    phase: np.ndarray  # of each period; an episode lies within one
    sign: int  # 1 for an excess, and -1 for a deficit
    lead: float  # by which an episode must beat its rivals
    gap_price: float  # that a rival of two runs pays
    deviances: np.ndarray  # (windows, periods)
    runs: np.ndarray  # (windows, periods, 2): each episode's first period and its stop


class ChangesJob(NamedTuple):
    sums: np.ndarray
    out: np.ndarray  # (tasks, periods, periods + 1), by a run's first period and its stop


@routine
def _deviance(found: float, mass: float, expected: float, variance: float) -> float:
    """The log likelihood ratio of the binomial count that has this mean and variance.

    It is at most the squared z score, which lets callers skip most of the logarithms.
    """
    if not variance > 0:
        return 0.0
    share, chance = min(max(found / mass, 1e-15), 1 - 1e-15), expected / mass
    ratio = share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))
    return ratio * expected * (mass - expected) / variance


@routine
def _accumulate(sums: Any, totals: Any) -> None:
    for row in range(4):
        totals[row, 0] = 0
        for period in range(sums.shape[1]):
            totals[row, period + 1] = totals[row, period] + sums[row, period]


@routine
def _run(totals: Any, first: int, stop: int) -> tuple[float, float, float, float]:
    return (
        totals[FOUND, stop] - totals[FOUND, first],
        totals[MASS, stop] - totals[MASS, first],
        totals[EXPECTED, stop] - totals[EXPECTED, first],
        totals[VARIANCE, stop] - totals[VARIANCE, first],
    )


@routine
def _is_tight(sums: Any, first: int, stop: int) -> bool:
    """A run that begins or ends with a period that can show nothing only repeats a shorter one."""
    return sums[VARIANCE, first] > 0 and sums[VARIANCE, stop - 1] > 0


@routine
def _may_beat(
    found: float,
    excess: float,
    deficit: float,
    mass: float,
    expected: float,
    variance: float,
    per_spread: float,
) -> bool:
    """Whether a bound on the deviance passes the record of its side, `excess` or `deficit`.

    The deviance is at most half of the squared z score under the smaller of the two binomial
    variances, the expected and the found. `per_spread` is 2 / (expected * (mass - expected)).
    """
    divisor = min(max(found * (mass - found) * per_spread, 1.0), 2.0)
    return (found - expected) ** 2 > variance * divisor * (deficit if found < expected else excess)


@routine
def _raise_extremes(job: Any, window: int, totals: Any, drawn: Any, out: Any) -> None:
    sums, periods, draws = job.sums[window], job.sums.shape[2], job.cases.shape[1]
    _accumulate(sums, totals)
    for period in range(periods):
        row, running = window * periods + period, drawn[period + 1]
        for draw in range(draws):
            running[draw] = drawn[period, draw]
        for i in range(job.offsets[row], job.offsets[row + 1]):
            weight, cases = job.weights[i], job.cases[job.cells[i]]
            for draw in range(draws):
                running[draw] += weight * cases[draw]
    for first in range(periods):
        for stop in range(first + 1, periods + 1):
            if not _is_tight(sums, first, stop):
                continue
            _, mass, expected, variance = _run(totals, first, stop)
            before, after, excesses, deficits = drawn[first], drawn[stop], out[0], out[1]
            scales, hopeful = (mass, expected, variance, 2 / (expected * (mass - expected))), 0
            for draw in range(draws):  # This pass is in vector instructions, and seldom finds any.
                found = after[draw] - before[draw]
                hopeful += _may_beat(found, excesses[draw], deficits[draw], *scales)
            for draw in range(draws if hopeful else 0):
                found = after[draw] - before[draw]
                if _may_beat(found, excesses[draw], deficits[draw], *scales):
                    record = deficits if found < expected else excesses
                    record[draw] = max(record[draw], _deviance(found, mass, expected, variance))


@Kernel
def greatest_deviances(job: ExtremesJob, first: int, last: int) -> None:
    windows, _, periods = job.sums.shape
    totals, drawn = np.empty((4, periods + 1)), np.zeros((periods + 1, job.cases.shape[1]))
    for window in range(first * PER_TASK, min(last * PER_TASK, windows)):
        _raise_extremes(job, window, totals, drawn, job.out[window // PER_TASK])


@routine
def _find_episodes(job: Any, window: int, totals: Any, best: Any) -> None:
    """`best[first, stop]` becomes the greatest deviance of any run within that one."""
    sums, periods = job.sums[window], job.sums.shape[2]
    deviances, runs = job.deviances[window], job.runs[window]
    _accumulate(sums, totals)
    for first in range(periods):
        found, mass, expected, variance = _run(totals, first, first + 1)
        deviance = _deviance(found, mass, expected, variance)
        deviances[first] = best[first, first + 1] = deviance * (job.sign * (found - expected) > 0)
        runs[first, 0], runs[first, 1] = first, first + 1
    for length in range(2, periods + 1):
        for first in range(periods - length + 1):
            stop = first + length
            if job.phase[first] != job.phase[stop - 1]:
                continue
            best[first, stop] = max(best[first + 1, stop], best[first, stop - 1])
            found, mass, expected, variance = _run(totals, first, stop)
            excess = max(job.sign * (found - expected), 0)
            if not (excess**2 > variance * job.lead and _is_tight(sums, first, stop)):
                continue
            deviance = _deviance(found, mass, expected, variance)
            best[first, stop] = max(best[first, stop], deviance)
            for period in range(first, stop):
                before, after = best[first, period], best[period + 1, stop]
                rival = max(max(before, after), before + after - job.gap_price)
                if deviance > max(rival + job.lead, deviances[period]):
                    deviances[period], runs[period, 0], runs[period, 1] = deviance, first, stop


@Kernel
def best_episodes(job: EpisodesJob, first: int, last: int) -> None:
    windows, _, periods = job.sums.shape
    totals, best = np.empty((4, periods + 1)), np.zeros((periods + 1, periods + 1))
    for window in range(first * PER_TASK, min(last * PER_TASK, windows)):
        _find_episodes(job, window, totals, best)


@routine
def _raise_gains(sums: Any, totals: Any, out: Any) -> None:
    periods = sums.shape[1]
    _accumulate(sums, totals)
    whole = _run(totals, int64(0), periods)
    steady = _deviance(*whole)
    for first in range(periods):
        for stop in range(first + 1, periods + 1):
            found, mass, expected, variance = _run(totals, first, stop)
            rest = whole[0] - found, whole[1] - mass, whole[2] - expected, whole[3] - variance
            if _is_tight(sums, first, stop) and rest[3] > 1e-9 * variance:
                gain = _deviance(found, mass, expected, variance) + _deviance(*rest) - steady
                out[first, stop] = max(out[first, stop], gain)


@Kernel
def greatest_gains(job: ChangesJob, first: int, last: int) -> None:
    windows, _, periods = job.sums.shape
    totals = np.empty((4, periods + 1))
    for window in range(first * PER_TASK, min(last * PER_TASK, windows)):
        _raise_gains(job.sums[window], totals, job.out[window // PER_TASK])
