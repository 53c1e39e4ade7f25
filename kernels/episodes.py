"""Scans the cases in a map's windows over every run of consecutive time slices.

This is a space-time scan statistic. A run's score, here called its deviance, is the binomial log
likelihood ratio of its cases against what random labels would give. A map without times has one
slice, and so one run.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .launch import Kernel

# These are the rows of a window's sums, which have an entry for each time slice: the kernel sums
# over the cases and over all rows, and the mean and variance of the first under random labels.
OBSERVED, MASS, EXPECTED, VARIANCE = range(4)
PER_TASK = 1024  # A task has this many windows.


class ExtremesJob(NamedTuple):
    """Asks for the greatest deviances over all windows and runs, under each of many labellings."""

    sums: np.ndarray  # (windows, 4, slices)
    # This and the next two fields are a CSR matrix of shape (windows * slices, cells).
    offsets: np.ndarray
    cells: np.ndarray
    weights: np.ndarray
    cases: np.ndarray  # (cells, draws)
    # (tasks, 2, draws): the records for an excess and a deficit are raised in place.
    out: np.ndarray


class EpisodesJob(NamedTuple):
    """Asks for each window's episodes: for each time slice, the best run that contains it."""

    sums: np.ndarray
    phase: np.ndarray  # Each slice has a phase, and an episode lies within one.
    sign: int  # This is 1 for an excess, and -1 for a deficit.
    lead: float  # An episode must beat by this much any part of it that omits the slice.
    split_penalty: float  # Such a part pays this if it has a run on each side of the slice.
    deviances: np.ndarray  # (windows, slices)
    runs: np.ndarray  # (windows, slices, 2): each episode has a first slice and a stop.


class ChangesJob(NamedTuple):
    """Asks for the most that any window gains by giving each run a risk of its own."""

    sums: np.ndarray
    out: np.ndarray  # (tasks, slices, slices + 1), indexed by a run's first slice and its stop


@routine
def _deviance(observed: float, mass: float, expected: float, variance: float) -> float:
    """Returns the log likelihood ratio of a binomial count with this mean and variance.

    It is at most the squared z score, which lets callers skip most of the logarithms.
    """
    if not variance > 0:
        return 0.0
    share, chance = min(max(observed / mass, 1e-15), 1 - 1e-15), expected / mass
    ratio = share * np.log(share / chance) + (1 - share) * np.log((1 - share) / (1 - chance))
    return ratio * expected * (mass - expected) / variance


@routine
def _accumulate(sums: Any, totals: Any) -> None:
    """Fills `totals` with the cumulative sums over time, starting from zero."""
    for row in range(4):
        totals[row, 0] = 0
        for t in range(sums.shape[1]):
            totals[row, t + 1] = totals[row, t] + sums[row, t]


@routine
def _run(totals: Any, first: int, stop: int) -> tuple[float, float, float, float]:
    return (
        totals[OBSERVED, stop] - totals[OBSERVED, first],
        totals[MASS, stop] - totals[MASS, first],
        totals[EXPECTED, stop] - totals[EXPECTED, first],
        totals[VARIANCE, stop] - totals[VARIANCE, first],
    )


@routine
def _has_informative_ends(sums: Any, first: int, stop: int) -> bool:
    """Returns False for a run that only adds uninformative slices to a shorter one."""
    return sums[VARIANCE, first] > 0 and sums[VARIANCE, stop - 1] > 0


@routine
def _may_beat(
    observed: float,
    excess: float,
    deficit: float,
    mass: float,
    expected: float,
    variance: float,
    per_spread: float,
) -> bool:
    """Returns whether a bound on the deviance passes its side's record, `excess` or `deficit`.

    The deviance is at most half of the squared z score under the smaller of two binomial variances,
    the expected and the observed. `per_spread` is 2 / (expected * (mass - expected)).
    """
    divisor = min(max(observed * (mass - observed) * per_spread, 1.0), 2.0)
    record = deficit if observed < expected else excess
    return (observed - expected) ** 2 > variance * divisor * record


@routine
def _raise_extremes(job: Any, window: int, totals: Any, drawn_totals: Any, out: Any) -> None:
    """Raises each labelling's records in `out` to the greatest deviances in one window."""
    sums, slices, draws = job.sums[window], job.sums.shape[2], job.cases.shape[1]
    _accumulate(sums, totals)
    for t in range(slices):
        row, running = window * slices + t, drawn_totals[t + 1]
        for draw in range(draws):
            running[draw] = drawn_totals[t, draw]
        for i in range(job.offsets[row], job.offsets[row + 1]):
            weight, cases = job.weights[i], job.cases[job.cells[i]]
            for draw in range(draws):
                running[draw] += weight * cases[draw]
    for first in range(slices):
        for stop in range(first + 1, slices + 1):
            if not _has_informative_ends(sums, first, stop):
                continue
            _, mass, expected, variance = _run(totals, first, stop)
            before, after = drawn_totals[first], drawn_totals[stop]
            excesses, deficits = out[0], out[1]
            scales = mass, expected, variance, 2 / (expected * (mass - expected))
            candidates = 0
            for draw in range(draws):  # This pass is in vector instructions, and seldom finds any.
                observed = after[draw] - before[draw]
                candidates += _may_beat(observed, excesses[draw], deficits[draw], *scales)
            for draw in range(draws if candidates else 0):
                observed = after[draw] - before[draw]
                if _may_beat(observed, excesses[draw], deficits[draw], *scales):
                    record = deficits if observed < expected else excesses
                    record[draw] = max(record[draw], _deviance(observed, mass, expected, variance))


@Kernel
def greatest_deviances(job: ExtremesJob, first: int, last: int) -> None:
    windows, _, slices = job.sums.shape
    totals, drawn_totals = np.empty((4, slices + 1)), np.zeros((slices + 1, job.cases.shape[1]))
    for window in range(first * PER_TASK, min(last * PER_TASK, windows)):
        _raise_extremes(job, window, totals, drawn_totals, job.out[window // PER_TASK])


@routine
def _find_episodes(job: Any, window: int, totals: Any, best: Any) -> None:
    """Finds one window's episodes, by dynamic programming from short runs to long ones.

    `best[first, stop]` becomes the greatest deviance of any run within that one.
    """
    sums, slices = job.sums[window], job.sums.shape[2]
    deviances, runs = job.deviances[window], job.runs[window]
    _accumulate(sums, totals)
    for first in range(slices):
        observed, mass, expected, variance = _run(totals, first, first + 1)
        deviance = _deviance(observed, mass, expected, variance)
        has_sign = job.sign * (observed - expected) > 0
        deviances[first] = best[first, first + 1] = deviance if has_sign else 0.0
        runs[first, 0], runs[first, 1] = first, first + 1
    for length in range(2, slices + 1):
        for first in range(slices - length + 1):
            stop = first + length
            if job.phase[first] != job.phase[stop - 1]:
                continue
            best[first, stop] = max(best[first + 1, stop], best[first, stop - 1])
            observed, mass, expected, variance = _run(totals, first, stop)
            excess = max(job.sign * (observed - expected), 0)
            if not (excess**2 > variance * job.lead and _has_informative_ends(sums, first, stop)):
                continue
            deviance = _deviance(observed, mass, expected, variance)
            best[first, stop] = max(best[first, stop], deviance)
            for t in range(first, stop):
                before, after = best[first, t], best[t + 1, stop]
                alternative = max(max(before, after), before + after - job.split_penalty)
                if deviance > max(alternative + job.lead, deviances[t]):
                    deviances[t], runs[t, 0], runs[t, 1] = deviance, first, stop


@Kernel
def best_episodes(job: EpisodesJob, first: int, last: int) -> None:
    windows, _, slices = job.sums.shape
    totals, best = np.empty((4, slices + 1)), np.zeros((slices + 1, slices + 1))
    for window in range(first * PER_TASK, min(last * PER_TASK, windows)):
        _find_episodes(job, window, totals, best)


@routine
def _raise_gains(sums: Any, totals: Any, out: Any) -> None:
    """Raises `out` to what one window gains by splitting into each run and the other slices."""
    slices = sums.shape[1]
    _accumulate(sums, totals)
    overall = _run(totals, int64(0), slices)
    constant_risk = _deviance(*overall)
    for first in range(slices):
        for stop in range(first + 1, slices + 1):
            observed, mass, expected, variance = _run(totals, first, stop)
            rest = (
                overall[0] - observed,
                overall[1] - mass,
                overall[2] - expected,
                overall[3] - variance,
            )
            if _has_informative_ends(sums, first, stop) and rest[3] > 1e-9 * variance:
                two_risks = _deviance(observed, mass, expected, variance) + _deviance(*rest)
                gain = two_risks - constant_risk
                out[first, stop] = max(out[first, stop], gain)


@Kernel
def greatest_gains(job: ChangesJob, first: int, last: int) -> None:
    windows, _, slices = job.sums.shape
    totals = np.empty((4, slices + 1))
    for window in range(first * PER_TASK, min(last * PER_TASK, windows)):
        _raise_gains(job.sums[window], totals, job.out[window // PER_TASK])
