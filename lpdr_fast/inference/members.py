"""The members of `fit_many`'s result: pairs in a batch, pairs fitted alone, and failures."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..data.samples import Samples, Shard
from ..data.schema import Schema
from ..data.tables import Table
from ..engine.jets import jets_for
from ..engine.options import Options
from ..engine.progress import progress_bar
from ..engine.view import CommonPoints
from .batch import Batch
from .evaluation import Evaluation
from .fitted import Fitted
from .orders import multi_index

Model = tuple[Fitted, Shard]  # with all the denominator's rows


class ManyPoints(NamedTuple):
    table: Table  # the points that all fits share, or else each fit's in turn
    each: int  # points for each fit
    is_shared: bool

    def of_fit(self, fit: int) -> Table:
        own = slice(fit * self.each, (fit + 1) * self.each)
        return self.table if self.is_shared else self.table.take(own)


class Piece(NamedTuple):
    """Some fits, ready to be evaluated. Their points come fit by fit."""

    fits: np.ndarray
    first: int  # the place in the grid of the evaluation's first model
    evaluation: Evaluation
    schema: Schema  # with the points' own categories


@dataclass(frozen=True, eq=False)
class Members:
    labels: Sequence[Hashable]
    by: Hashable | None
    axes: dict[str, list[Any]]  # the values of "bandwidth" and of "degree", where several are given
    grid: list[Options]  # for each combination of those
    schema: Schema  # any pair's; only its names and its length hold for all
    denominator_rows: np.ndarray  # in each pair
    are_clustered: list[bool]  # whether the user labelled the numerators' rows, and the others'
    batch: Batch | None
    alone: dict[int, list[Model]]  # for each of the grid
    failures: dict[int, str]
    progress: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.labels), *map(len, self.axes.values())

    def fitted(self) -> list[int]:
        return [fit for fit in range(len(self.labels)) if fit not in self.failures]

    def model(self, fit: int, place: int) -> Model:
        if fit in self.failures:
            raise ValueError(f"fit {self.labels[fit]!r} failed: {self.failures[fit]}")
        if fit in self.alone:
            return self.alone[fit][place]
        assert self.batch is not None
        return self.batch.alone(fit, self.grid[place])

    def samples(self, fit: int) -> tuple[Schema, Samples]:
        """Of a pair that did not fail, without fitting it again."""
        if fit in self.alone:
            fitted, _ = self.alone[fit][0]
            return fitted.schema, fitted.samples
        assert self.batch is not None
        return self.batch.schema, self.batch.samples_of(fit)[0]

    def read_points(self, points: Any) -> ManyPoints:
        """A copy, since results are worked out from it later."""
        is_listed = isinstance(points, list | tuple) and len(points) and np.ndim(points[0]) == 2
        if not is_listed and len(getattr(points, "shape", ())) < 3:
            table = self.schema.read(points)
            return ManyPoints(table.take(np.arange(table.rows)), table.rows, True)
        points, fits, columns = np.array(points), len(self.labels), len(self.schema)
        if points.ndim != 3 or points.shape[::2] != (fits, columns):
            raise ValueError(
                f"points has the shape {points.shape}, but must have (points, {columns}) or, for "
                f"each fit its own, ({fits}, points, {columns})"
            )
        return ManyPoints(self.schema.read(points.reshape(-1, columns)), points.shape[1], False)

    def pieces(
        self, points: ManyPoints, derivative: Any, *, apart: bool = False
    ) -> Iterator[Piece]:
        """All the fits that did not fail. With `apart`, each piece is one model."""
        with progress_bar(
            self.progress, len(self.labels) - len(self.failures), "estimating", counted=True
        ) as advance:
            if self.batch is not None and not apart:
                for piece in _batch_pieces(self.batch, points, derivative):
                    yield piece
                    advance(len(piece.fits))
            for fit in self.fitted() if apart else self.alone:
                table = points.of_fit(fit)
                for place in range(len(self.grid)):
                    fitted, _ = self.model(fit, place)
                    schema, jets = (
                        fitted.schema.including(table),
                        jets_for(multi_index(fitted, derivative)),
                    )
                    yield Piece(
                        np.array([fit]),
                        place,
                        Evaluation([fitted], schema.encode(table), jets),
                        schema,
                    )
                    forget_trees(fitted)
                advance(1)


def forget_trees(fitted: Fitted) -> None:
    """A model keeps them for its next call, but thousands of models would fill the memory."""
    for sample in fitted.samples:
        sample.pilot.built.clear()


def _batch_pieces(batch: Batch, points: ManyPoints, derivative: Any) -> Iterator[Piece]:
    columns = batch.schema.encode(points.table)
    for fits, evaluation in at_columns(batch, columns, points.each, points.is_shared, derivative):
        yield Piece(fits, 0, evaluation, batch.schema)


def at_columns(
    batch: Batch, columns: np.ndarray, count: int, is_shared: bool, derivative: Any
) -> Iterator[tuple[np.ndarray, Evaluation]]:
    """`columns` holds `count` points that all the fits share, or so many for each in turn."""
    sums: dict[Any, Any] = {}
    for fits, models in batch.chunks(count):
        [index] = {multi_index(model, derivative) for model in models}
        common, owners = None, np.arange(len(fits)).repeat(count)
        if is_shared:
            own = np.tile(columns, len(fits))
            if any(batch.shared) and not models[0].is_automatic:
                distinct = models[0].ratio.points(columns)
                common = CommonPoints(distinct, np.tile(np.arange(count), len(fits)), sums)
        else:
            by_fit = columns.reshape(len(columns), len(batch.kinds), count)
            own = by_fit.take(fits, axis=1).reshape(len(columns), -1)
        yield fits, batch.evaluation(models, own, index, owners, common)
