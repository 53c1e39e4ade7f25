"""Turns a record of format version 1 into today's structures.

That format has an *axis* for each numeric column and for each level of a categorical one. Its
start is a polynomial in the clipped and standardised axes, and it always holds the rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.kinds import CATEGORY, NUMBER
from ..data.samples import Sample, Samples, Shard, sample_of, shard_of
from ..data.schema import Schema
from ..data.weights import are_whole
from ..engine.fitting.blended import BlendedFit
from ..engine.fitting.local import LocalFit
from ..engine.fitting.ratio import Ratio
from ..engine.formulas.formula import Builder, Formula
from ..engine.formulas.start import Start, StartPart
from ..engine.moments.view import ColumnAxes, LocalView, Points, column_axes
from ..engine.moments.widening import Widening
from ..engine.options import Options
from ..inference.fitted import Fitted
from ..inference.overlap import Overlap
from ..inference.support import Support
from .archive import Record
from .checks import array, as_tuples, require, shaped
from .models import Saved
from .version2 import INTERVAL_SHARES, degree_shares

_PART_KINDS = "column", "pair"


class _Axes(NamedTuple):
    """The old format's axes, and their translation to today's columns."""

    schema: Schema
    owners: np.ndarray  # This gives the column of each axis.

    def shard(self, rows: np.ndarray, weights: np.ndarray | None) -> Shard:
        """Returns a shard from a matrix of shape (axes, rows), turning indicators into codes."""
        rows = array({"rows": rows}, "rows", (len(self.owners), None))
        pieces = np.split(rows, np.flatnonzero(np.diff(self.owners)) + 1)
        columns = [
            piece[0] if levels is None else piece.argmax(0)
            for piece, levels in zip(pieces, self.schema.levels, strict=True)
        ]
        return Shard(np.array(columns, dtype=float), weights)

    def scaling(self, given: list[np.ndarray]) -> np.ndarray:
        """Returns each axis's low and high limits, centre and spread, of shape (4, axes)."""
        return array({"scaling": np.array(given)}, "scaling", (4, len(self.owners)))

    def write(self, b: Builder, axis: int, scaling: np.ndarray) -> int:
        """Adds the clipped and standardised axis to a formula, and returns its step."""
        low, high, centre, spread = scaling[:, axis]
        column = int(self.owners[axis])
        if self.schema.levels[column] is None:
            return b.ramp(b.column(column), (low, high), (scaling[:2, axis] - centre) / spread)
        off, on = (np.clip([0, 1], low, high) - centre) / spread
        code = axis - int(self.owners.searchsorted(column))
        return b.product(b.within(b.column(column), code, code), b.one, on - off, b.one, off)

    def clipped(self, axes: np.ndarray, scaling: np.ndarray) -> Formula:
        """Returns a formula for those axes, clipped but not standardised."""
        b, plain = Builder(), scaling.copy()
        plain[2], plain[3] = 0, 1
        return b.formula([self.write(b, axis, plain) for axis in axes.tolist()])


def migrated(record: Record) -> Saved:
    """Returns the old record's model. It is unchecked, so no kernel may run on it yet."""
    names, levels = as_tuples(record["names"]), as_tuples(record["levels"])
    kinds = tuple(NUMBER if labels is None else CATEGORY for labels in levels)
    schema = Schema(names, kinds, levels, allows_gaps=False)
    sizes = [1 if labels is None else len(labels) for labels in levels]
    axes = _Axes(schema, np.repeat(np.arange(len(schema)), sizes))
    shards = axes.shard(*record["numerator"]), axes.shard(*record["denominator"])
    x, y = map(_sample, shards, (True, False), record["copies"])
    first = record["fits"][0]
    is_tuned = first["widening"] is not None
    options = Options(
        degree=None if record["degree_is_tuned"] else first["degree"],
        bandwidth=None if is_tuned else record["bandwidth"],
        kernel=first["kernel"],
        trim=first["trim"],
        start="auto" if is_tuned else first["start"] and first["start"]["name"],
        method="blended" if first["anchors"] else "auto",
        workers=1,
        progress=False,
    )
    ratio, rougher = (_ratio(fit, axes, (x, y), options) for fit in record["fits"])
    uncovered, _, message = record["overlap"]
    fitted = Fitted(
        schema,
        options,
        ratio,
        rougher,
        record["bandwidth"],
        record["blend_gap"],
        Overlap(uncovered, message),
        Support.of(schema, y) if is_tuned else None,
        INTERVAL_SHARES,
    )
    return Saved(fitted, shards[1], None)


def _sample(shard: Shard, is_numerator: bool, design_effect: float) -> Sample:
    sample = sample_of(shard_of(shard.columns, shard.weights), is_numerator)
    one_row = 1.0 if are_whole(shard.weights) else sample.row_weight
    return replace(sample, row_weight=one_row, design_effect=design_effect)


def _ratio(record: Record, axes: _Axes, samples: Samples, options: Options) -> Ratio:
    local_axes = shaped(record, "axes", (None,), np.int64)
    old_start = record["start"]
    require(np.isin(local_axes, np.arange(len(axes.owners))).all(), "axes")
    start = old_start and _start(old_start, axes, local_axes, record["degree"])
    bandwidth, scale, metric = (record[name] for name in ("bandwidth", "unit", "metric"))
    places: ColumnAxes | Formula
    if options.bandwidth is None:
        if start is None and not len(local_axes):
            return Ratio(samples, None, None, 1)
        places = axes.clipped(local_axes, axes.scaling(record["scaling"]))
    else:
        places = column_axes(axes.schema, samples, options.bandwidth)
        if len(places.columns) > len(local_axes):  # A category of one level is now an axis.
            bandwidth = scale = options.bandwidth[places.columns]
            metric = 1 / bandwidth
    local = LocalFit(
        *samples,
        LocalView(
            places,
            metric,
            start,
            old_start["odds"] if old_start else samples[0].size / samples[1].size,
        ),
        record["degree"],
        bandwidth,
        scale,
        record["kernel"],
        record["trim"],
        record["widening"] and Widening(*record["widening"]),
        1,
        degree_shares(record),
    )
    if record["anchors"] is None:
        return Ratio(samples, start, local, 1)
    anchors, radii = record["anchors"]
    points = Points(anchors[local_axes], old_start and _start_at(old_start, axes, anchors))
    return Ratio(samples, start, BlendedFit(local, points, radii), 1)


def _start(record: Record, axes: _Axes, local_axes: np.ndarray, degree: int) -> Start:
    """Returns the old polynomial as a start.

    Each of its `pairs` names the two factors of a monomial: 0 for the constant, or 1 plus an axis.
    """
    b = Builder()
    pairs = record["pairs"]
    scaling = axes.scaling(record["scaling"])
    coefficients = array(record, "coefficients", (len(pairs),))
    information = array(record, "information", (len(pairs),) * 2)
    require(np.isin(pairs, np.arange(len(axes.owners) + 1)).all(), "pairs")
    factors = {i: axes.write(b, i - 1, scaling) if i else b.one for i in np.unique(pairs).tolist()}
    features = [b.product(factors[i], factors[j]) for i, j in pairs.tolist()]
    logarithm = b.formula([b.sum(features, coefficients)])
    noise = b.formula([*features, b.sum([], [])])
    groups: dict[tuple[int, ...], list[int]] = {}
    for k, pair in enumerate(pairs):
        if columns := tuple(np.unique(axes.owners[pair[pair > 0] - 1]).tolist()):
            groups.setdefault(columns, []).append(k)
    shares = [b.sum([features[k] for k in group], coefficients[group]) for group in groups.values()]
    labels = axes.schema.labels
    parts = tuple(
        StartPart(_PART_KINDS[len(group) - 1], group, " and ".join(labels[i] for i in group))
        for group in groups
    )
    # A local polynomial reproduces the features within its degree, so their noise is in its own.
    inside = np.isin(pairs, [0, *(local_axes + 1)]).all(1) & ((pairs > 0).sum(1) <= degree)
    covariance, block = np.linalg.inv(information), np.ix_(inside, inside)
    covariance[block] -= np.linalg.inv(information[block])
    covariance = (covariance + covariance.T) / 2
    low, high = record["bounds"]
    return Start(
        record["name"], logarithm, noise, covariance, b.formula(shares), parts, (low, high)
    )


def _start_at(record: Record, axes: _Axes, anchors: np.ndarray) -> np.ndarray:
    """Returns the start at the anchors, which may lie between levels, where no formula reaches."""
    low, high, centre, spread = axes.scaling(record["scaling"])[:, :, None]
    factors = np.vstack([np.ones(anchors.shape[1]), (anchors.clip(low, high) - centre) / spread])
    logarithm = np.zeros(anchors.shape[1])
    for (i, j), coefficient in zip(record["pairs"], record["coefficients"], strict=True):
        logarithm += coefficient * factors[i] * factors[j]
    return np.exp(logarithm.clip(*record["bounds"]))
