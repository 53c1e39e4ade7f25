"""Newton steps over all rows, for a start that was searched on a subsample.

Each pass sums over the samples' shards, so it also works on samples that do not fit in memory.
The functions of a shard take `workers` as an argument of its own, which Dask replaces by name.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..data.people import Headcount
from ..data.prepare import Levels
from ..data.samples import Samples, Shard, total_of_both
from ..data.variance import for_all_rows
from ..engine.formulas.formula import Formula
from ..engine.formulas.start import GivenRatio, with_given
from .grid import Grid, GridBasis, KnotSums, knot_holders, knot_sums
from .likelihood import Likelihood, ModelAtRows, row_losses
from .model import TermModel
from .rare import level_sums

_CHUNK_ROWS = 131_072


class _Pass(NamedTuple):
    """What a worker needs in order to evaluate a model's loss on a shard."""

    logarithm: Formula
    given: GivenRatio | None
    offset: float
    size: float  # This is the effective number of rows in both samples.

    def chunks(
        self, shard: Shard, is_numerator: bool, workers: int, weight_scale: float = 1.0
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yields the columns, the losses, and the curvatures and scores, of some rows at a time."""
        sign = 1.0 if is_numerator else -1.0
        for first in range(0, len(shard), _CHUNK_ROWS):
            chunk = shard.take(slice(first, first + _CHUNK_ROWS))
            columns = with_given(chunk.columns, self.given)
            weights = weight_scale if chunk.weights is None else weight_scale * chunk.weights
            margins = sign * (self.logarithm.values(columns, workers)[0] + self.offset)
            loss, slope, curvature = row_losses(margins, weights, self.size, sign * self.offset)
            yield columns, loss, np.array([curvature, sign * slope])


def _weight_scales(samples: Samples) -> tuple[float, float]:
    """Returns the factors that make each sample's weights add up to its effective rows."""
    x, y = samples
    return x.size / x.weight, y.size / y.weight


@dataclass(frozen=True, eq=False)
class FullDataLikelihood(Likelihood):
    """A likelihood whose loss and scores are summed over all rows.

    The Gram matrix costs far more, and need not be exact. It comes from the subsample, whose
    weights are scaled up to stand for the whole samples.
    """

    subsample: Likelihood = field(kw_only=True)
    samples: Samples = field(kw_only=True)
    given: GivenRatio | None = field(kw_only=True)

    @classmethod
    def over(
        cls, subsample: Likelihood, samples: Samples, given: GivenRatio | None
    ) -> "FullDataLikelihood":
        x, y = samples
        x_weights, y_weights = subsample.weights_by_sample
        scaled = [x_weights * (x.size / x_weights.sum()), y_weights * (y.size / y_weights.sum())]
        # A subsample holds fewer rows of each cluster, so it understates their dispersion.
        share = 1.0 if subsample.cluster_ids is None else len(subsample) / (x.rows + y.rows)
        return cls(
            columns=subsample.columns,
            split=subsample.split,
            weights=np.concatenate(scaled),
            cluster_ids=subsample.cluster_ids,
            is_plain=subsample.is_plain,
            offset=math.log(x.size / y.size),
            workers=subsample.workers,
            dispersion=float(for_all_rows(subsample.dispersion, 1.0, share)),
            subsample=subsample,
            samples=samples,
            given=given,
        )

    @property
    def _sampled_share(self) -> float:
        return len(self) / sum(sample.rows for sample in self.samples)

    def at(self, model: TermModel) -> ModelAtRows:
        """Evaluates a model, in one pass over all rows."""
        job = _Pass(model.logarithm, self.given, self.offset, self.size)
        levels = [rare.column for rare in model.rare]
        x_sums, y_sums = total_of_both(
            self.samples, _term_sums, job, model.design, levels, self.workers
        )
        x_scale, y_scale = _weight_scales(self.samples)
        loss, *sums = (x * x_scale + y * y_scale for x, y in zip(x_sums, y_sums, strict=True))
        return super().at(model)._replace(loss=float(loss[0]), full_sums=sums)

    def after_step(self, model: TermModel, before: ModelAtRows) -> ModelAtRows:
        """Evaluates a model that has just taken a Newton step, without another pass.

        The scores are taken to be zero now, and the loss and curvatures to be as they were.
        """
        by_level = [sums * [[1], [0]] for sums in before.full_sums[1:]]
        sums = [np.zeros_like(model.coefficients), *by_level]
        return super().at(model)._replace(loss=before.loss, full_sums=sums)

    def newton_sums(self, model: TermModel, state: ModelAtRows) -> tuple[np.ndarray, np.ndarray]:
        gram = super().newton_sums(model, state)[0]
        # Rows outside the subsample can have a score in a direction where it shows no curvature,
        # and that step would have no bound. So every direction gets the curvature of a few rows.
        damping = (1 - self._sampled_share) * np.abs(self.weights).mean()
        gram += np.diag((gram.diagonal() > 0) * damping)
        # The pass did not know of any proposed terms, so their scores are taken to be zero.
        score = state.full_sums[0]
        return gram, np.pad(score, (0, len(gram) - len(score)))

    def level_sums(self, index: int, column: Levels, state: ModelAtRows) -> np.ndarray:
        return state.full_sums[1 + index]

    def noise(self, design: Formula, state: ModelAtRows) -> np.ndarray:
        return self._for_all_rows(self.subsample.noise(design, self._unscaled(state)))

    def level_noise(self, column: Levels, state: ModelAtRows) -> np.ndarray:
        return self._for_all_rows(self.subsample.level_noise(column, self._unscaled(state)))

    def _unscaled(self, state: ModelAtRows) -> ModelAtRows:
        return state._replace(weights=state.weights * (self.subsample.weights / self.weights))

    def _for_all_rows(self, noise: np.ndarray) -> np.ndarray:
        if self.cluster_ids is not None:
            noise[0] = for_all_rows(noise[0], noise[1], self._sampled_share)
        return noise


def _term_sums(
    shard: Shard,
    is_numerator: bool,
    job: _Pass,
    design: Formula,
    levels: list[Levels],
    workers: int,
) -> tuple[np.ndarray, ...]:
    """Returns a shard's loss, the scores of the coefficients, and each column's `level_sums`."""
    by_chunk = []
    for columns, loss, derivatives in job.chunks(shard, is_numerator, workers):
        scores = design.sums(columns, derivatives, False, workers).score_sums
        by_level = [level_sums(column, columns, derivatives) for column in levels]
        by_chunk.append([loss.sum(keepdims=True), scores, *by_level])
    return tuple(np.sum(sums, axis=0) for sums in zip(*by_chunk, strict=True))


def with_grids_refitted(
    model: TermModel, grids: list[Grid], samples: Samples, given: GivenRatio | None, workers: int
) -> TermModel:
    """Returns the model after some of its `grids` have taken a Newton step over all rows."""
    x, y = samples
    job = _Pass(model.logarithm, given, math.log(x.size / y.size), x.size + y.size)
    bases = [grid.basis for grid in grids]
    by_sample = total_of_both(
        samples, _grid_sums, job, bases, _weight_scales(samples), Headcount.of(samples), workers
    )
    sums = _added(*by_sample)
    refitted, fields = {}, len(KnotSums._fields)
    for i, grid in enumerate(grids):
        # Grids that share a column would each correct the same residuals, so they share the step.
        sharing = sum(not set(grid.sources).isdisjoint(other.sources) for other in grids)
        refitted[grid] = grid.refitted(KnotSums(*sums[fields * i : fields * (i + 1)]), 1 / sharing)
    return replace(model, grids=tuple(refitted.get(grid, grid) for grid in model.grids))


def _grid_sums(
    shard: Shard,
    is_numerator: bool,
    job: _Pass,
    bases: list[GridBasis],
    weight_scales: tuple[float, float],
    headcount: Headcount,
    workers: int,
) -> list[Any]:
    """Returns the fields of each grid's `KnotSums` in one flat list, which shards can add up."""
    weight_scale = weight_scales[0] if is_numerator else weight_scales[1]
    people, first = headcount.people(shard), 0
    total: list[Any] = []
    for columns, loss, (curvature, score) in job.chunks(shard, is_numerator, workers, weight_scale):
        in_chunk = people.take(slice(first, first + len(loss)))
        first += len(loss)
        sums: list[Any] = []
        for basis in bases:
            design = basis.design(columns)
            sums += knot_sums(design, curvature, score, knot_holders(design, in_chunk))
        total = _added(total, sums) if total else sums
    return total


def _added(first: list[Any], second: list[Any]) -> list[Any]:
    return [a + b for a, b in zip(first, second, strict=True)]
