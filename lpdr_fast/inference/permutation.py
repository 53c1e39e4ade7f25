"""Random relabellings of two samples, and the p-values that they give.

A test here is exact whatever its statistic, provided that the observed labels and the drawn ones
go through the same function, and that nothing else in that function has seen the labels.
"""

from collections.abc import Iterator

import numpy as np

from ..engine.options import whole_number

_BATCH_VALUES = 4_000_000
_MOST_LISTED = 10**7  # rows that NumPy may list one by one
_ROUNDING = 1e-4  # statistics are sums in single precision: closer than this, they are tied


def check_permutations(permutations: int) -> int:
    """The number of relabellings, if it is within the limits."""
    return whole_number("permutations", permutations, 1, 10**6)


def batch_sizes(draws: int, values_per_draw: int) -> Iterator[int]:
    """Splits the draws so that a batch's memory is bounded."""
    most = max(_BATCH_VALUES // max(values_per_draw, 1), 1)
    return (min(most, draws - done) for done in range(0, draws, most))


def relabel_counts(
    sizes: np.ndarray, chosen: int, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """How many of `chosen` rows, drawn without replacement, fall in each cell: (draws, cells).

    The cost follows the number of cells, however many rows they stand for.
    """
    total = int(sizes.sum())
    if min(chosen, total - chosen) < 4 * len(sizes) and total < _MOST_LISTED:
        return rng.multivariate_hypergeometric(sizes, chosen, draws, method="count")
    # Toss a coin for each row, then turn over a random few to make the total right.
    drawn = rng.binomial(sizes, chosen / total, (draws, len(sizes)))
    for counts in drawn:
        lacking = chosen - int(counts.sum())
        ends = np.cumsum(sizes - counts if lacking > 0 else counts)
        turned = np.sort(rng.choice(ends[-1], abs(lacking), replace=False, shuffle=False))
        counts += np.sign(lacking) * np.diff(np.searchsorted(turned, ends), prepend=0)
    return drawn


def tail_share(observed: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """For each observed value, the share of all labellings, its own too, that reach it."""
    return (1 + _reaching(observed, np.sort(drawn))) / (1 + len(drawn))


def combine(statistics: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """One statistic from many: the log of the mean of 1 / p, weighted by `shares`.

    `statistics` has shape (tests, labellings), in units of log likelihood. Every labelling is
    ranked among all, so the result treats the observed one like any other.
    """
    count, evidence = statistics.shape[1], np.empty_like(statistics)
    for row, values in zip(evidence, statistics, strict=True):
        ordered = np.sort(values)
        row[:] = np.log(count / _reaching(values, ordered))
        # Ranks cannot tell the tests' winners apart, so each also earns its lead over the next.
        scale = max((ordered[-2] - ordered[(count - 1) // 2]) / np.log(count), 1)
        lead = ordered[-1] - ordered[-2]
        row[values.argmax()] += (lead > _tolerance(ordered[-1])) * lead / scale
    return np.logaddexp.reduce(evidence + np.log(shares / shares.sum())[:, None], axis=0)


def _reaching(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return len(ordered) - np.searchsorted(ordered, values - _tolerance(values))


def _tolerance(values: np.ndarray) -> np.ndarray:
    return _ROUNDING * (1 + np.abs(values))
