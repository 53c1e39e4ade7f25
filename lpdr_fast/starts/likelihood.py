"""The logistic loss of telling the numerator's rows from the denominator's, and its sums.

The search holds a subsample of both, pooled. The last steps sum over all rows, through the seam.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ..data.prepare import Levels
from ..data.samples import Samples, Shard, total_of_both
from ..data.variance import Clusters, dispersion, for_all_rows
from ..engine.formula import Formula
from ..engine.start import GivenRatio, with_given
from .model import TermModel
from .rare import level_sums

_CHUNK = 131_072
_NOISE_VALUES = 4_000_000
_CANCELLING = 100  # rows among which negative weights can be trusted to cancel
_TRUSTED_RATIO = 4.0  # up to which they are trusted in a sample of any size


class State(NamedTuple):
    """A model at the pooled rows."""

    loss: float
    log_ratio: np.ndarray
    weights: np.ndarray  # (2, rows): the loss's curvature in log r, and the pull against its slope
    sums: Any = None  # over all rows: the pull on each coefficient, then each `level_sums`


def row_losses(
    margins: np.ndarray, weights: Any, rows: float, at_one: Any = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For log-odds of each row's own sample: its loss, its slope, and its curvature by size.

    A row that is less likely than so many `rows` explain is a typing error, and pulls no further.
    A row of negative weight gains from being misjudged, without end unless positive rows near it
    lose more. So it stops pulling at a ratio that leaves its sample few rows. `at_one` is each
    row's margin at r = 1.
    """
    held, is_signed = None, np.min(weights, initial=0) < 0
    if is_signed or margins.min(initial=0) < -math.log(rows + 150):
        worst = np.log(np.minimum(np.abs(weights), 1) / (rows + 150))
        if is_signed:
            trusted = _TRUSTED_RATIO + rows * expit(at_one) / _CANCELLING
            worst = np.where(weights < 0, at_one - np.log(trusted), worst)
        held, margins = margins < worst, np.maximum(margins, worst)
    small = np.exp(-np.abs(margins))
    share = 1 / (1 + small)
    loss = np.log1p(small) - np.minimum(margins, 0)
    small *= share
    slope = np.where(margins > 0, small, share)
    if held is not None:
        slope[held] = 0
    return loss * weights, slope * weights, small * share * np.abs(weights)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Rows of both samples, the numerator's first. Weights add up to effective rows."""

    columns: np.ndarray
    split: int
    weights: np.ndarray
    cluster_ids: np.ndarray | None
    is_plain: bool  # each row is as noisy as its weight says
    offset: Any  # log-odds at r = 1: one number, or one for each row
    workers: int
    dispersion: float = field(default=1.0, kw_only=True)  # of a typical sum: the evidence's unit

    @classmethod
    def of(
        cls, x: Shard, y: Shard, counts: bool, given: GivenRatio | None, workers: int
    ) -> "Likelihood":
        weights = [x.row_weights, y.row_weights]
        is_plain = counts or (x.weights is None and y.weights is None)
        # A count's noise is its size, and a sampling weight's is its square.
        noise = np.abs if counts else np.square
        weights = [part * (part.sum() / noise(part).sum()) for part in weights]
        cluster_ids = (
            None
            if x.cluster_ids is None or y.cluster_ids is None
            else np.append(x.cluster_ids, y.cluster_ids)
        )
        offset = math.log(weights[0].sum() / weights[1].sum())
        columns = with_given(np.hstack([x.columns, y.columns]), given)
        return cls(
            columns,
            len(x),
            np.concatenate(weights),
            cluster_ids,
            is_plain and cluster_ids is None,
            offset,
            workers,
        )

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def size(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def null_loss(self) -> float:
        return float(self.losses(np.zeros(1)).sum())

    @cached_property
    def signs(self) -> np.ndarray:
        return np.repeat([1.0, -1.0], [self.split, len(self) - self.split])

    @cached_property
    def _at_one(self) -> np.ndarray:
        x, y = np.split(self.weights, [self.split])
        return self.signs * math.log(x.sum() / y.sum())

    @cached_property
    def _net_shares(self) -> Any:
        """Signed weights give a curvature that may be negative. Their sizes, so scaled, do not."""
        if self.weights.min() > 0:
            return 1.0
        shares = [part.sum() / np.abs(part).sum() for part in np.split(self.weights, [self.split])]
        return np.where(self.signs > 0, *shares)

    @cached_property
    def masses(self) -> np.ndarray:
        """The independent rows that each stands for in the curvature, the measure of all noise."""
        return np.abs(self.weights) * self._net_shares

    def losses(self, log_ratio: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        margins = self.signs[rows] * (log_ratio + np.broadcast_to(self.offset, len(self))[rows])
        return row_losses(margins, self.weights[rows], self.size, self._at_one[rows])[0]

    def at(self, model: TermModel) -> State:
        log_ratio = model.logarithm.values(self.columns, self.workers)[0]
        loss, slope, curvature = row_losses(
            self.signs * (log_ratio + self.offset), self.weights, self.size, self._at_one
        )
        return State(
            float(loss.sum()),
            log_ratio,
            np.array([curvature * self._net_shares, slope * self.signs]),
        )

    def sums(self, design: Formula, state: State) -> tuple[np.ndarray, np.ndarray]:
        """The Gram matrix, and the pull on each coefficient."""
        sums = design.sums(self.columns, state.weights, True, self.workers)
        return sums.products, sums.score_sums

    def level_sums(self, place: int, column: Levels, state: State) -> np.ndarray:
        return level_sums(column, self.columns, state.weights)

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.cluster_ids)

    def noise(self, design: Formula, state: State) -> np.ndarray:
        """The variance of the pull on each coefficient, and what it would be for independent rows.

        The first coefficient is the intercept.
        """
        (curvature, score), step, found = state.weights, _NOISE_VALUES // len(self) + 1, []
        plain = np.square(score / self.weights) * self.masses
        for first in range(0, len(design.outputs), step):
            part = design._replace(outputs=design.outputs[first : first + step])
            values = part.values(self.columns, self.workers)
            means = np.einsum("kr,r->k", values, curvature) / curvature.sum()
            means[0] *= first > 0
            values -= means[:, None]
            independent = np.einsum("kr,kr,r->k", values, values, plain)
            found.append((self.clusters.variance(values * score), independent))
        return np.hstack(found)

    def level_noise(self, column: Levels, state: State) -> np.ndarray:
        """Likewise for the pulls on a column's levels, in all."""
        score, codes = state.weights[1], np.fmin(self.columns[column.column], column.code_count)
        plain = np.square(score / self.weights) @ self.masses
        return np.array([[self.clusters.crossed(codes.astype(np.int64)).variance(score)], [plain]])

    def measured(self, model: TermModel) -> "Likelihood":
        """With the dispersion of the sums in this model's design."""
        if self.is_plain:
            return self
        return replace(
            self, dispersion=dispersion(self.noise(model.design, self.at(model)), self.weights)
        )

    def offset_by(self, state: State) -> "Likelihood":
        return replace(self, offset=self.offset + state.log_ratio)


@dataclass(frozen=True, eq=False)
class FullDataLikelihood(Likelihood):
    """All rows give the loss and the pulls. The pooled ones, scaled up, give the Gram matrix."""

    pooled: Any = None
    samples: Any = None
    given: GivenRatio | None = None

    @classmethod
    def over(
        cls, pooled: Likelihood, samples: Samples, given: GivenRatio | None
    ) -> "FullDataLikelihood":
        parts = zip(np.split(pooled.weights, [pooled.split]), samples, strict=True)
        weights = np.concatenate([part * (sample.size / part.sum()) for part, sample in parts])
        share = 1.0 if pooled.cluster_ids is None else len(pooled) / sum(s.rows for s in samples)
        return cls(
            pooled.columns,
            pooled.split,
            weights,
            pooled.cluster_ids,
            pooled.is_plain,
            math.log(samples[0].size / samples[1].size),
            pooled.workers,
            pooled,
            samples,
            given,
            dispersion=float(for_all_rows(pooled.dispersion, 1.0, share)),
        )

    def at(self, model: TermModel) -> State:
        scales = [sample.size / sample.weight for sample in self.samples]
        levels = [rare.column for rare in model.rare]
        job = (
            model.logarithm,
            model.design,
            levels,
            self.given,
            self.offset,
            self.size,
            self.workers,
        )
        x, y = total_of_both(self.samples, _shard_sums, *job)
        loss, *sums = (a * scales[0] + b * scales[1] for a, b in zip(x, y, strict=True))
        return super().at(model)._replace(loss=float(loss[0]), sums=sums)

    def sums(self, design: Formula, state: State) -> tuple[np.ndarray, np.ndarray]:
        """No pull is known for a proposal, so it is taken to have none."""
        gram = super().sums(design, state)[0]
        # Rows that were not pooled can pull where the pooled ones show no curvature, and that step
        # would have no bound. So every direction gets the curvature of a few such rows.
        unseen = 1 - len(self) / sum(sample.rows for sample in self.samples)
        gram += np.diag((gram.diagonal() > 0) * (unseen * np.abs(self.weights).mean()))
        return gram, np.pad(state.sums[0], (0, len(gram) - len(state.sums[0])))

    def level_sums(self, place: int, column: Levels, state: State) -> np.ndarray:
        return state.sums[1 + place]

    def on_pooled(self, model: TermModel, before: State) -> State:
        """After a Newton step, with no pass: the pulls are spent, and the loss is as it was."""
        spent = [
            np.zeros_like(model.coefficients),
            *(sums * [[1], [0]] for sums in before.sums[1:]),
        ]
        return super().at(model)._replace(loss=before.loss, sums=spent)

    def _unscaled(self, state: State) -> State:
        return state._replace(weights=state.weights * (self.pooled.weights / self.weights))

    def _for_all_rows(self, noise: np.ndarray) -> np.ndarray:
        if self.cluster_ids is not None:
            share = len(self) / sum(sample.rows for sample in self.samples)
            noise[0] = for_all_rows(noise[0], noise[1], share)
        return noise

    def noise(self, design: Formula, state: State) -> np.ndarray:
        return self._for_all_rows(self.pooled.noise(design, self._unscaled(state)))

    def level_noise(self, column: Levels, state: State) -> np.ndarray:
        return self._for_all_rows(self.pooled.level_noise(column, self._unscaled(state)))


def chunk_losses(
    shard: Shard,
    is_numerator: bool,
    logarithm: Formula,
    given: GivenRatio | None,
    offset: float,
    size: float,
    workers: int,
    scale: float = 1.0,
) -> Iterator[tuple[np.ndarray, Any, np.ndarray, np.ndarray]]:
    """For some rows at a time: their columns, scaled weights, losses, and curvatures and pulls."""
    sign = 1.0 if is_numerator else -1.0
    for first in range(0, len(shard), _CHUNK):
        part = shard.take(slice(first, first + _CHUNK))
        columns = with_given(part.columns, given)
        weights = scale if part.weights is None else scale * part.weights
        margins = sign * (logarithm.values(columns, workers)[0] + offset)
        loss, slope, curvature = row_losses(margins, weights, size, sign * offset)
        yield columns, weights, loss, np.array([curvature, sign * slope])


def _shard_sums(
    shard: Shard,
    is_numerator: bool,
    logarithm: Formula,
    design: Formula,
    levels: list[Levels],
    given: GivenRatio | None,
    offset: float,
    size: float,
    workers: int,
) -> tuple[np.ndarray, ...]:
    found = []
    for columns, _, loss, both in chunk_losses(
        shard, is_numerator, logarithm, given, offset, size, workers
    ):
        score_sums = design.sums(columns, both, False, workers).score_sums
        found.append(
            [loss.sum(keepdims=True), score_sums, *(level_sums(c, columns, both) for c in levels)]
        )
    return tuple(np.sum(sums, axis=0) for sums in zip(*found, strict=True))
