"""The members of `fit_many`'s result: pairs in a batch, pairs fitted alone, and failures."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...data.samples import Samples, Shard
from ...data.schema import Schema
from ...data.tables import Table
from ...engine.formulas.jets import jets_for
from ...engine.moments.view import CommonPoints
from ...engine.options import Options
from ...engine.progress import progress_bar
from ..evaluation import Evaluation
from ..fitted import Fitted
from ..orders import multi_index
from .batch import Batch

Model = tuple[Fitted, Shard]  # The shard holds all the denominator's rows.


class ManyPoints(NamedTuple):
    """The points at which many fits are evaluated."""

    table: Table  # This holds the points that all fits share, or else each fit's in turn.
    each: int  # Each fit has so many points.
    is_shared: bool

    def of_fit(self, fit: int) -> Table:
        if self.is_shared:
            return self.table
        return self.table.take(slice(fit * self.each, (fit + 1) * self.each))


class Piece(NamedTuple):
    """Some fits that are ready to be evaluated together. Their points come fit by fit."""

    fits: np.ndarray
    first: int  # This is the position, in the grid, of the evaluation's first model.
    evaluation: Evaluation
    schema: Schema  # It includes any categories that only the points have.


@dataclass(frozen=True, eq=False)
class Members:
    """All that a `Fits` holds. Each pair is in `batch`, in `alone` or in `failures`."""

    labels: Sequence[Hashable]
    by: Hashable | None
    axes: dict[str, list[Any]]  # This lists "bandwidth" and "degree", if several were given.
    grid: list[Options]  # There are options for each combination of those.
    schema: Schema  # This is one pair's. Only its names and its length hold for all.
    denominator_rows: np.ndarray  # (pairs,)
    are_clustered: list[bool]  # This tells, for each side, whether the user gave cluster labels.
    batch: Batch | None
    alone: dict[int, list[Model]]  # Each of these pairs has a model for each place in the grid.
    failures: dict[int, str]
    progress: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.labels), *map(len, self.axes.values())

    def fitted(self) -> list[int]:
        """Returns the positions of the pairs that did not fail."""
        return [fit for fit in range(len(self.labels)) if fit not in self.failures]

    def model(self, fit: int, place: int) -> Model:
        if fit in self.failures:
            raise ValueError(f"fit {self.labels[fit]!r} failed: {self.failures[fit]}")
        if fit in self.alone:
            return self.alone[fit][place]
        assert self.batch is not None
        return self.batch.alone(fit, self.grid[place])

    def samples(self, fit: int) -> tuple[Schema, Samples]:
        """Returns the samples of a pair that did not fail, without fitting it again."""
        if fit in self.alone:
            fitted, _ = self.alone[fit][0]
            return fitted.schema, fitted.samples
        assert self.batch is not None
        return self.batch.schema, self.batch.samples_of(fit)[0]

    def read_points(self, points: Any) -> ManyPoints:
        """Reads and copies the points, since some results are computed from them later."""
        is_listed = isinstance(points, list | tuple) and len(points) and np.ndim(points[0]) == 2
        if not is_listed and len(getattr(points, "shape", ())) < 3:
            table = self.schema.read(points)
            return ManyPoints(table.take(np.arange(table.rows)), table.rows, True)
        points = np.array(points)
        fits, columns = len(self.labels), len(self.schema)
        if points.ndim != 3 or points.shape[::2] != (fits, columns):
            raise ValueError(
                f"points has the shape {points.shape}, but must have (points, {columns}) or, for "
                f"each fit its own, ({fits}, points, {columns})"
            )
        return ManyPoints(self.schema.read(points.reshape(-1, columns)), points.shape[1], False)

    def pieces(
        self, points: ManyPoints, derivative: Any, *, apart: bool = False
    ) -> Iterator[Piece]:
        """Yields all the fits that did not fail, in pieces. With `apart`, each is one model."""
        count = len(self.labels) - len(self.failures)
        with progress_bar(self.progress, count, "estimating", counted=True) as advance:
            if self.batch is not None and not apart:
                for piece in _batch_pieces(self.batch, points, derivative):
                    yield piece
                    advance(len(piece.fits))
            for fit in self.fitted() if apart else self.alone:
                table = points.of_fit(fit)
                for place in range(len(self.grid)):
                    fitted, _ = self.model(fit, place)
                    schema = fitted.schema.including(table)
                    jets = jets_for(multi_index(fitted, derivative))
                    evaluation = Evaluation([fitted], schema.encode(table), jets)
                    yield Piece(np.array([fit]), place, evaluation, schema)
                    forget_trees(fitted)
                advance(1)


def forget_trees(fitted: Fitted) -> None:
    """Clears a model's cached trees, since those of thousands of models would fill the memory."""
    for sample in fitted.samples:
        sample.pilot.built.clear()


def _batch_pieces(batch: Batch, points: ManyPoints, derivative: Any) -> Iterator[Piece]:
    columns = batch.schema.encode(points.table)
    for fits, evaluation in at_columns(batch, columns, points.each, points.is_shared, derivative):
        yield Piece(fits, 0, evaluation, batch.schema)


def at_columns(
    batch: Batch, columns: np.ndarray, count: int, is_shared: bool, derivative: Any
) -> Iterator[tuple[np.ndarray, Evaluation]]:
    """Yields each chunk of the batch with its evaluation.

    `columns` holds `count` points that all the fits share, or so many for each fit in turn.
    """
    sums: dict[Any, Any] = {}  # A shared sample's sums at shared points serve every chunk.
    for fits, models in batch.chunks(count):
        [index] = {multi_index(model, derivative) for model in models}
        owners = np.arange(len(fits)).repeat(count)
        common = None
        if is_shared:
            points = np.tile(columns, len(fits))
            if any(batch.shared) and not models[0].is_automatic:
                distinct = models[0].ratio.points(columns)
                common = CommonPoints(distinct, np.tile(np.arange(count), len(fits)), sums)
        else:
            by_fit = columns.reshape(len(columns), len(batch.kinds), count)
            points = by_fit.take(fits, axis=1).reshape(len(columns), -1)
        yield fits, batch.evaluation(models, points, index, owners, common)
