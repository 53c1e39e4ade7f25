"""Measures how surprising the cases in a map's windows are, over every run of time slices."""

from typing import Any, NamedTuple

import numpy as np

from ..kernels import episodes
from ..kernels.episodes import PER_TASK
from ..kernels.launch import task_count, workers_for

# An episode claims a time slice only if its log likelihood ratio leads, by this much, that of every
# part of it that leaves the slice out. So a strong outbreak lends nothing to the time before it.
_LEAD = 3.0  # This makes it about 20 times as likely.
# A part with a run on each side of the slice pays this for its two extra ends.
_SPLIT_PENALTY = 6.0
_GATHER_WORK = (
    8  # A product with a value from afar in memory costs as much as so many in the cache.
)


class Episodes(NamedTuple):
    """For each window and time slice, the most surprising run of slices that needs that slice."""

    deviances: np.ndarray  # (windows, slices)
    runs: np.ndarray  # (windows, slices, 2): each run has a first slice and a stop.


class Binomials(NamedTuple):
    """Models each window's kernel-weighted cases as a binomial count of equal mean and variance.

    The deviance is that count's log likelihood ratio. Unlike a z score, it means much the same in a
    window of three rows as in one of thousands.
    """

    sums: np.ndarray  # (windows, 4, slices), with rows as in kernels.episodes
    workers: int

    @classmethod
    def of(
        cls, moments: np.ndarray, chances: np.ndarray, rows: np.ndarray, workers: int
    ) -> "Binomials":
        """Builds them from the sums of the kernel, of its square, and of the kernel over cases.

        `moments` holds those, with shape (3, windows, slices). A slice's labels are drawn from
        among its `rows`, each of which is a case with that slice's chance.
        """
        mass, square, observed = moments
        spread = square - mass**2 / np.maximum(rows, 1)
        # A window that is empty, or weighs all rows alike, can show nothing.
        is_informative = (mass > 1e-3) & (spread > 1e-9 * square)
        variance = is_informative * spread * chances * (1 - chances)
        return cls(np.stack([observed, mass, mass * chances, variance], axis=1), workers)

    def episodes(self, sign: int, phase: np.ndarray) -> Episodes:
        """Returns the episodes of excess (`sign` 1) or deficit (-1), each within one `phase`."""
        windows, _, slices = self.sums.shape
        result = Episodes(np.empty((windows, slices)), np.empty((windows, slices, 2), np.int16))
        job = episodes.EpisodesJob(self.sums, phase, sign, _LEAD, _SPLIT_PENALTY, *result)
        self._launch(episodes.best_episodes, job)
        return result

    def tail(self, time_slice: int, sign: int) -> np.ndarray:
        """Returns each window's chance of as many cases (`sign` 1) or as few (-1) in a slice."""
        return _tail(self.sums[:, :, time_slice].T, sign)

    def tail_of_runs(self, runs: np.ndarray, sign: int) -> np.ndarray:
        """Returns the same chance over one run for each window, or 1 for a run of one slice."""
        tail, is_long = np.ones(len(runs)), runs[:, 1] - runs[:, 0] > 1
        slices, runs = np.arange(self.sums.shape[2]), runs[is_long, None]
        is_in_run = (runs[..., :1] <= slices) & (slices < runs[..., 1:])
        tail[is_long] = _tail(self.sums[is_long].sum(2, where=is_in_run).T, sign)
        return tail

    def extremes(self, kernel: Any, cases: np.ndarray, least: np.ndarray) -> np.ndarray:
        """Returns each labelling's greatest deviance of excess and of deficit: (2, draws).

        `kernel` is a CSR matrix of shape (windows * slices, cells), and `cases` has the shape
        (cells, draws). The result is at least `least`.
        """
        out = np.tile(least, (self._tasks, 1, 1))
        offsets, cells = (
            indices.astype(np.int64, copy=False) for indices in (kernel.indptr, kernel.indices)
        )
        job = episodes.ExtremesJob(self.sums, offsets, cells, kernel.data, cases, out)
        # Each labelling sums its cases in the windows, and scans the runs in vectors.
        work = cases.shape[1] * (_GATHER_WORK * kernel.nnz + self._scan_work / 20)
        episodes.greatest_deviances(job, self._tasks, workers_for(work, self.workers))
        return out.max(0)

    def gains(self, first: int, stop: int) -> np.ndarray:
        """Returns the most that any window gains by giving each run a risk of its own.

        Only the slices from `first` up to `stop` take part. The result is indexed by a run's first
        slice and its stop, both counted from `first`.
        """
        out = np.zeros((self._tasks, stop - first, stop - first + 1))
        sums = np.ascontiguousarray(self.sums[:, :, first:stop])
        self._launch(episodes.greatest_gains, episodes.ChangesJob(sums, out))
        return out.max(0)

    @property
    def _tasks(self) -> int:
        return max(task_count(len(self.sums), PER_TASK), 1)

    @property
    def _scan_work(self) -> float:
        """Returns about how many multiply-adds it takes to scan every run of every window."""
        return 50 * len(self.sums) * self.sums.shape[2] ** 2

    def _launch(self, kernel: Any, job: Any) -> None:
        kernel(job, self._tasks, workers_for(self._scan_work, self.workers))


def _tail(sums: np.ndarray, sign: int) -> np.ndarray:
    """Returns the binomial tail, which suits even a few rows, from sums of shape (4, windows)."""
    from scipy.special import betainc

    observed, mass, expected, variance = np.ascontiguousarray(sums)
    if sign < 0:
        observed, expected = mass - observed, mass - expected
    tail, some = np.ones(len(observed)), np.flatnonzero((observed > 0) & (variance > 0))
    observed, mass, expected = observed[some], mass[some], expected[some]
    trials = expected * (mass - expected) / variance[some]
    successes = trials * np.minimum(observed / mass, 1)
    tail[some] = betainc(successes, trials - successes + 1, expected / mass)
    return tail
