"""The fitted model, with lazy weights and predictions."""

import os
from dataclasses import dataclass
from functools import reduce
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from ..engine.ratio import Ratio
from ..estimate import Derivatives, Estimate
from ..inputs import Schema, read_table, read_weights
from ..model import DensityRatio
from ..summary import WeightSums, capped, normalized, weight_sums
from .graphs import literal, pack, reduce_tree, task, unpack
from .portable import without_rows
from .samples import portable
from .sources import Source, cuts, is_lazy, length, pieces, read_source, rows_of


@dataclass(frozen=True, eq=False, repr=False)
class DaskDensityRatio(DensityRatio):
    """As `DensityRatio`. It keeps the recipe for its samples, and reads them when it must."""

    _denominator: Source

    def predict(self, points: Any) -> Any:
        """r at each point: lazy for a Dask collection, and otherwise an array.

        A Dask frame or series gives a series with the same partitions and index. A Dask array
        gives an array with the same chunks of rows.
        """
        if not is_lazy(points):
            return super().predict(points)
        source = read_source(points, "points")
        self._fitted.schema.align(source.header)
        return self._lazy_ratios(source, "ratio")

    def weights(self, *, normalize: bool = False, cap: float | None = None) -> Any:
        """r at the denominator rows, lazily, in the form that `predict` gives.

        `cap` lowers any larger weight to it. `normalize` then scales them to a mean of one.
        """
        capped(1.0, cap)  # a bad cap is refused now, not in a task
        mean = None
        if normalize:
            mean = self._lazy_sums(cap).weight / self._fitted.ratio.local.denominator.weight
        return self._lazy_ratios(self._denominator, "weight", True, cap, mean)

    def estimate(self, points: Any, *, derivative: Any = None) -> Estimate:
        """As `DensityRatio.estimate`, at points that are in memory."""
        return super().estimate(_in_memory(points, "estimate"), derivative=derivative)

    def derivatives(self, points: Any, order: int) -> Derivatives:
        """As `DensityRatio.derivatives`, at points that are in memory."""
        return super().derivatives(_in_memory(points, "derivatives"), order)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Refuses, since a saved model holds both its samples."""
        raise ValueError(
            "a model fitted on Dask cannot be saved, since the file would hold both whole samples; "
            "pickle it instead, which keeps the recipe for reading them"
        )

    def _weight_sums(self, cap: float | None) -> WeightSums:
        capped(1.0, cap)
        return self._lazy_sums(cap).compute()

    def _lazy_sums(self, cap: float | None) -> Delayed:
        source, schema = self._denominator, self._fitted.schema
        sums = [
            task(_part_sums, schema, source.label, *part, task(_finish, values, True, cap, None))
            for part, values in zip(source.weighted_parts, self._values(source), strict=True)
        ]
        return reduce_tree(WeightSums.merged, sums)

    def _values(self, source: Source) -> list[Delayed]:
        """r at each partition's rows."""
        ratio, values = portable(self._fitted.ratio), []
        for i, part in enumerate(source.parts):
            spans = [slice(None)]
            if ratio.is_exact and source.lengths is not None:
                spans = cuts(source.lengths[i], ratio.most_points)
            arguments = self._fitted.schema, source.label, part
            runs = [ratio.apply(_predict_part, *arguments, span) for span in spans]
            values.append(runs[0] if len(runs) == 1 else task(np.concatenate, runs))
        return values

    def _lazy_ratios(
        self,
        source: Source,
        name: str,
        as_weights: bool = False,
        cap: float | None = None,
        mean: Delayed | None = None,
    ) -> Any:
        frame, meta = source.frame, None
        if frame is not None:
            meta = pd.Series(index=frame._meta.index, dtype=float, name=name)
        if frame is not None and self.method == "blended":
            # Mapped over the frame itself, the result is one that Dask knows to be aligned.
            packed = pack((without_rows(self._fitted.ratio), self._fitted.schema, source.label))
            return frame.map_partitions(
                _blended_series, literal(packed), name, as_weights, cap, mean, meta=meta
            )
        values = [task(_finish, part, as_weights, cap, mean) for part in self._values(source)]
        if frame is not None:
            series = [task(_series, *p, name) for p in zip(values, source.parts, strict=True)]
            return dd.from_delayed(series, meta, frame.divisions, verify_meta=False)
        lengths = source.lengths or [np.nan] * len(values)
        chunks = [da.from_delayed(v, (n,), float) for v, n in zip(values, lengths, strict=True)]
        return da.concatenate(chunks, allow_unknown_chunksizes=True)


def _in_memory(points: Any, call: str) -> Any:
    if is_lazy(points):
        raise TypeError(
            f"{call} needs points that are in memory; compute them first, or use predict, "
            "which is lazy"
        )
    return points


def _predict_part(ratio: Ratio, schema: Schema, label: str, part: Any, span: slice) -> np.ndarray:
    table = rows_of(read_table(part, label), span)
    return np.concatenate([ratio.predict(schema.encode(p)) for p, _ in pieces(schema, table)])


def _finish(values: np.ndarray, as_weights: bool, cap: float | None, mean: float | None) -> Any:
    if as_weights:
        # Only a row of weight zero can have an empty window.
        values = capped(np.nan_to_num(values), cap)
    return values if mean is None else normalized(values, mean)


def _series(values: np.ndarray, part: Any, name: str) -> pd.Series:
    return pd.Series(values, index=part.index, name=name)


def _blended_series(part: Any, packed: bytes, name: str, *finishing: Any) -> pd.Series:
    values = _predict_part(*unpack(packed), part, slice(None))
    return _series(_finish(values, *finishing), part, name)


def _part_sums(schema: Schema, label: str, part: Any, given: Any, values: np.ndarray) -> WeightSums:
    table = read_table(part, label)
    given = read_weights(given, length(table), label)
    sums = (
        weight_sums(schema.encode(piece), None if given is None else given[span], values[span])
        for piece, span in pieces(schema, table)
    )
    return reduce(WeightSums.merged, sums)
