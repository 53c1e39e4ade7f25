"""Many small logistic regressions at once, whose blocks of features the evidence chooses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kernels.evidence import HIGHEST, SCALE, SIZE
from ..kernels.logistic import LogisticJob, logistic_sums
from .evidence import ROUNDS, Block, weigh
from .sums import workers_for

_MOST_STEPS = 12
_CHOOSING_STEPS = 3  # after these the penalties stay, so that the steps cannot cycle
_SETTLED = 0.5  # nats that a step promises; after it, about a thousandth of that is left
_LONGEST_STEP = 2.0  # in any coefficient: a longer one could overshoot to where the loss is flat


class Regression(NamedTuple):
    """The pairs of samples lie along the first axis of each array."""

    coefficients: np.ndarray
    covariance: np.ndarray
    tables: np.ndarray  # as `block_table` gives them
    loss: np.ndarray  # infinite where the steps did not settle
    edf: np.ndarray
    price: np.ndarray  # of the blocks that were admitted

    @property
    def has_blocks(self) -> np.ndarray:
        return self.tables[..., SCALE] >= 0


class Design(NamedTuple):
    """As in LogisticJob. The first feature is the intercept."""

    values: np.ndarray
    weights: np.ndarray
    factors: np.ndarray
    spans: np.ndarray

    def _run(self, workers: int, *rest: np.ndarray) -> None:
        job = LogisticJob(*self, *rest)
        each = 300 + job.is_used.sum(1) ** (2 if len(job.sums) else 1)
        work = (self.spans[:, 2] - self.spans[:, 0]) @ each
        logistic_sums(job, len(self.spans), workers_for(work, workers))

    def log_odds(self, coefficients: np.ndarray, workers: int) -> np.ndarray:
        out, is_used = np.empty(self.spans[-1, 2]), coefficients != 0
        is_used[:, 0] = True
        self._run(workers, np.ascontiguousarray(coefficients), is_used, np.empty((0, 0, 0)), out)
        return out

    def fitted(
        self, first: np.ndarray, blocks: Sequence[Block], tables: np.ndarray, workers: int
    ) -> Regression:
        """By Newton's method from the `first` coefficients. Each pair stops by itself.

        A block that the first step leaves out is not offered again, which spares its sums.
        """
        (count, size), active = first.shape, np.arange(len(first))
        zeros = np.zeros((count, size, size))
        found = Regression(
            first.copy(),
            zeros,
            tables.copy(),
            np.full(count, np.inf),
            np.zeros(count),
            np.zeros(count),
        )
        is_used = (tables[..., HIGHEST] >= 0).repeat(tables[0, :, SIZE], axis=1)
        for number in range(_MOST_STEPS):
            before, sums = found.coefficients[active], np.zeros((len(active), size + 1, size + 1))
            self._replace(spans=self.spans[active])._run(
                workers, before, is_used, sums, np.empty(0)
            )
            gram, gradient = sums[:, :size, :size], sums[:, size, :size]
            score, rounds = (
                gradient + np.vecdot(gram, before[:, None]),
                ROUNDS * (number < _CHOOSING_STEPS),
            )
            job = weigh(gram, score, blocks, found.tables[active], rounds, workers)
            kept = (job.blocks[..., SCALE] >= 0).repeat(tables[0, :, SIZE], axis=1)
            step = job.matrix[:, size, :size] * kept - before
            bend = np.vecdot(step, np.vecdot(gram, step[:, None])) / 2
            shares = 1 / np.maximum(np.abs(step).max(1, keepdims=True) / _LONGEST_STEP, 1)
            found.coefficients[active], found.tables[active] = before + shares * step, job.blocks
            is_done = (bend < _SETTLED) & (shares[:, 0] == 1)
            done, own = active[is_done], kept[is_done]
            covariance = job.matrix[is_done, :size, :size] * -1.0 * own[:, None] * own[..., None]
            found.covariance[done] = covariance
            found.loss[done] = (sums[:, size, size] - np.vecdot(gradient, step) + bend)[is_done]
            found.edf[done] = own.sum(1) - np.vecdot(
                job.precision[is_done], covariance.diagonal(0, 1, 2)
            )
            active = active[~is_done]
            if not len(active):
                break
            is_used = kept[~is_done] | (found.coefficients[active] != 0)
        return found._replace(price=found.has_blocks @ np.array([max(b.price, 0) for b in blocks]))
