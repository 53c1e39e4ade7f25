"""Fits many small ridge logistic regressions at once, one for each pair of samples.

Each Newton step replaces the loss by a quadratic, on which `evidence` chooses the blocks of
features and their priors. That is Laplace's approximation to the marginal likelihood.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...kernels.evidence import HIGHEST, SCALE, SIZE
from ...kernels.launch import workers_for
from ...kernels.logistic import LogisticJob, logistic_sums
from .evidence import ROUNDS, RidgeBlock, weigh

_MOST_STEPS = 12
_CHOOSING_STEPS = 3  # After so many steps the priors are fixed, so that the steps cannot cycle.
# A step that predicts a smaller decrease is the last. About a thousandth of it is left.
_SETTLED = 0.5
_LONGEST_STEP = 2.0  # A longer step in any coefficient could overshoot to where the loss is flat.


class LogisticFits(NamedTuple):
    """The fitted regressions. The pairs of samples lie along the first axis of each array."""

    coefficients: np.ndarray
    covariance: np.ndarray
    tables: np.ndarray  # These hold the chosen priors, laid out as by `block_table`.
    loss: np.ndarray  # It is infinite where the steps did not converge.
    edf: np.ndarray
    penalty: np.ndarray  # This is the total over the blocks that were admitted.

    @property
    def has_blocks(self) -> np.ndarray:
        """Returns whether each block was admitted, of shape (pairs, blocks)."""
        return self.tables[..., SCALE] >= 0


class LogisticDesign(NamedTuple):
    """The rows and features of some pairs, as in `LogisticJob`. Feature 0 is the intercept."""

    values: np.ndarray
    weights: np.ndarray
    factors: np.ndarray
    spans: np.ndarray

    def _run(
        self,
        coefficients: np.ndarray,
        is_used: np.ndarray,
        sums: np.ndarray,
        log_odds: np.ndarray,
        workers: int,
    ) -> None:
        job = LogisticJob(*self, coefficients, is_used, sums, log_odds)
        work_per_row = 300 + is_used.sum(1) ** (2 if len(sums) else 1)
        work = (self.spans[:, 2] - self.spans[:, 0]) @ work_per_row
        logistic_sums(job, len(self.spans), workers_for(work, workers))

    def log_odds(self, coefficients: np.ndarray, workers: int) -> np.ndarray:
        """Returns each row's log-odds of being the numerator's, under its pair's coefficients."""
        out, is_used = np.empty(self.spans[-1, 2]), coefficients != 0
        is_used[:, 0] = True
        self._run(np.ascontiguousarray(coefficients), is_used, np.empty((0, 0, 0)), out, workers)
        return out

    def fitted(
        self, first: np.ndarray, blocks: Sequence[RidgeBlock], tables: np.ndarray, workers: int
    ) -> LogisticFits:
        """Returns the fits, by Newton's method from the `first` coefficients and block `tables`.

        Each pair stops by itself. A block that the first step leaves out is not offered again,
        which saves its sums.
        """
        count, size = first.shape
        coefficients, tables = first.copy(), tables.copy()
        covariances = np.zeros((count, size, size))
        loss, edf = np.full(count, np.inf), np.zeros(count)
        active, block_sizes = np.arange(count), tables[0, :, SIZE]
        is_used = (tables[..., HIGHEST] >= 0).repeat(block_sizes, axis=1)
        for number in range(_MOST_STEPS):
            before, sums = coefficients[active], np.zeros((len(active), size + 1, size + 1))
            design = self._replace(spans=self.spans[active])
            design._run(before, is_used, sums, np.empty(0), workers)
            gram, gradient = sums[:, :size, :size], sums[:, size, :size]

            score = gradient + np.vecdot(gram, before[:, None])
            rounds = ROUNDS if number < _CHOOSING_STEPS else 0
            job = weigh(gram, score, blocks, tables[active], rounds, workers)
            kept = (job.blocks[..., SCALE] >= 0).repeat(block_sizes, axis=1)
            step = job.matrix[:, size, :size] * kept - before
            quadratic = np.vecdot(step, np.vecdot(gram, step[:, None])) / 2
            damping = 1 / np.maximum(np.abs(step).max(1, keepdims=True) / _LONGEST_STEP, 1)
            coefficients[active], tables[active] = before + damping * step, job.blocks

            is_done = (quadratic < _SETTLED) & (damping[:, 0] == 1)
            done, final = active[is_done], kept[is_done]
            covariance = -job.matrix[is_done, :size, :size] * final[:, None] * final[..., None]
            covariances[done] = covariance
            loss[done] = (sums[:, size, size] - np.vecdot(gradient, step) + quadratic)[is_done]
            shrinkage = np.vecdot(job.precision[is_done], covariance.diagonal(0, 1, 2))
            edf[done] = final.sum(1) - shrinkage
            active = active[~is_done]
            if not len(active):
                break
            is_used = kept[~is_done] | (coefficients[active] != 0)
        penalty = (tables[..., SCALE] >= 0) @ np.array([max(block.penalty, 0) for block in blocks])
        return LogisticFits(coefficients, covariances, tables, loss, edf, penalty)
