"""Random relabellings of two samples, and the p-values of permutation tests.

Such a test is exact whatever its statistic. It needs only that the observed labels and the drawn
ones go through the same function, and that nothing else in that function has seen the labels.
"""

from collections.abc import Iterator

import numpy as np

from ..engine.options import whole_number

_PASS_VALUES = 4_000_000  # One pass over the draws holds at most so many values.
_MOST_LISTED = 10**7  # NumPy's sampler lists the rows one by one, so it gets at most so many.
_ROUNDING = 1e-4  # Statistics are sums in single precision, so those closer than this are tied.


def check_permutations(permutations: int) -> int:
    """Returns the number of relabellings, after checking that it is within the limits."""
    return whole_number("permutations", permutations, 1, 10**6)


def draws_per_pass(draws: int, values_per_draw: int) -> Iterator[int]:
    """Splits the draws into passes of bounded memory, and yields the size of each."""
    most = max(_PASS_VALUES // max(values_per_draw, 1), 1)
    return (min(most, draws - done) for done in range(0, draws, most))


def relabel_counts(
    sizes: np.ndarray, chosen: int, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws `chosen` rows without replacement from cells of these `sizes`, `draws` times over.

    Returns the multivariate hypergeometric counts, of shape (draws, cells). The cost follows the
    number of cells, however many rows they hold.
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
    """Returns each observed value's p-value, counting the observed labelling among the draws."""
    return (1 + _reaching(observed, np.sort(drawn))) / (1 + len(drawn))


def combine(statistics: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Combines tests by the log of the mean of their 1 / p, weighted by `shares`.

    `statistics` has the shape (tests, labellings), in units of log likelihood, and the result has
    the shape (labellings,). Every labelling is ranked among all, so the observed one is treated
    like any other.
    """
    count = statistics.shape[1]
    evidence = np.empty_like(statistics)
    for row, values in zip(evidence, statistics, strict=True):
        ordered = np.sort(values)
        row[:] = np.log(count / _reaching(values, ordered))
        # Every test's top labelling has the same rank, so it also gains its lead over the second.
        scale = max((ordered[-2] - ordered[(count - 1) // 2]) / np.log(count), 1)
        lead = ordered[-1] - ordered[-2]
        if lead > _tolerance(ordered[-1]):
            row[values.argmax()] += lead / scale
    return np.logaddexp.reduce(evidence + np.log(shares / shares.sum())[:, None], axis=0)


def _reaching(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Counts the sorted statistics that are at least as large as each of the `values`."""
    return len(ordered) - np.searchsorted(ordered, values - _tolerance(values))


def _tolerance(values: np.ndarray) -> np.ndarray:
    return _ROUNDING * (1 + np.abs(values))
