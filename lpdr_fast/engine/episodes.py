"""How surprising the cases in some windows are, over every run of consecutive periods."""

from typing import Any, NamedTuple

import numpy as np

from ..kernels import episodes
from ..kernels.episodes import PER_TASK
from ..kernels.launch import task_count
from .sums import workers_for

# An episode claims a period only if its log likelihood ratio leads, by this much, that of every
# part of it that leaves the period out. So a strong cluster lends nothing to the time before it.
_LEAD = 3.0  # about 20 times as likely
_GAP_PRICE = 6.0  # for the two more ends of a rival that has a run on each side of the period


class Episodes(NamedTuple):
    """For each window and period, the most surprising run of periods that needs that period."""

    deviances: np.ndarray  # (windows, periods)
    runs: np.ndarray  # (windows, periods, 2): the first period and the stop


class Binomials(NamedTuple):
    """For each window and run, the binomial count whose share varies as the weighted one does.

    Its deviance is the log likelihood ratio. Unlike a z score, that means much the same in a window
    of three rows as in one of thousands.
    """

    sums: np.ndarray  # (windows, 4, periods), with rows as in kernels.episodes
    workers: int

    @classmethod
    def of(
        cls, moments: np.ndarray, chances: np.ndarray, rows: np.ndarray, workers: int
    ) -> "Binomials":
        """From each window's sums of the kernel, of its square, and of the kernel over the cases.

        `moments` has shape (3, windows, periods). A period's labels are drawn from among its
        `rows`, each of which is a case with that period's chance.
        """
        mass, square, found = moments
        spread = square - mass**2 / np.maximum(rows, 1)
        # A window that is empty, or weighs all rows alike, can show nothing.
        is_informative = (mass > 1e-3) & (spread > 1e-9 * square)
        variance = is_informative * spread * chances * (1 - chances)
        return cls(np.stack([found, mass, mass * chances, variance], axis=1), workers)

    def episodes(self, sign: int, phase: np.ndarray) -> Episodes:
        """Of an excess (`sign` 1) or a deficit (-1), among periods that have one `phase`."""
        windows, _, periods = self.sums.shape
        found = Episodes(np.empty((windows, periods)), np.empty((windows, periods, 2), np.int16))
        job = episodes.EpisodesJob(self.sums, phase, sign, _LEAD, _GAP_PRICE, *found)
        self._launch(episodes.best_episodes, job)
        return found

    def tail(self, period: int, sign: int) -> np.ndarray:
        """The chance of as many cases (`sign` 1) or as few (-1) in one period."""
        return _tail(self.sums[:, :, period].T, sign)

    def tail_of_runs(self, runs: np.ndarray, sign: int) -> np.ndarray:
        """The same for a run in each window, as its first period and its stop; 1 for one period."""
        tail, is_long = np.ones(len(runs)), runs[:, 1] - runs[:, 0] > 1
        periods, runs = np.arange(self.sums.shape[2]), runs[is_long, None]
        is_in_run = (runs[..., :1] <= periods) & (periods < runs[..., 1:])
        tail[is_long] = _tail(self.sums[is_long].sum(2, where=is_in_run).T, sign)
        return tail

    def extremes(self, kernel: Any, cases: np.ndarray, least: np.ndarray) -> np.ndarray:
        """For each labelling, the greatest deviance of an excess and of a deficit: (2, draws).

        `kernel` is a CSR matrix of shape (windows * periods, cells), and `cases` has the shape
        (cells, draws). The result is at least `least`.
        """
        out = np.tile(least, (self._tasks, 1, 1))
        offsets, cells = (
            own.astype(np.int64, copy=False) for own in (kernel.indptr, kernel.indices)
        )
        job = episodes.ExtremesJob(self.sums, offsets, cells, kernel.data, cases, out)
        self._launch(episodes.greatest_deviances, job, cases.shape[1] / 20)
        return out.max(0)

    def gains(self, first: int, stop: int) -> np.ndarray:
        """Within those periods, the most that any window gains by giving a run a risk of its own.

        The result goes by the run's first period and its stop, both counted from `first`.
        """
        out = np.zeros((self._tasks, stop - first, stop - first + 1))
        sums = np.ascontiguousarray(self.sums[:, :, first:stop])
        self._launch(episodes.greatest_gains, episodes.ChangesJob(sums, out))
        return out.max(0)

    @property
    def _tasks(self) -> int:
        return max(task_count(len(self.sums), PER_TASK), 1)

    def _launch(self, kernel: Any, job: Any, repeats: float = 1) -> None:
        work = 50 * repeats * len(self.sums) * self.sums.shape[2] ** 2
        kernel(job, self._tasks, workers_for(work, self.workers))


def _tail(sums: np.ndarray, sign: int) -> np.ndarray:
    """A binomial tail, which is sound for a few rows, from sums of shape (4, windows)."""
    from scipy.special import betainc

    found, mass, expected, variance = np.ascontiguousarray(sums)
    if sign < 0:
        found, expected = mass - found, mass - expected
    tail, some = np.ones(len(found)), np.flatnonzero((found > 0) & (variance > 0))
    found, mass, expected = found[some], mass[some], expected[some]
    trials = expected * (mass - expected) / variance[some]
    successes = trials * np.minimum(found / mass, 1)
    tail[some] = betainc(successes, trials - successes + 1, expected / mass)
    return tail
