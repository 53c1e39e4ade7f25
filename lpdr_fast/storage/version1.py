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
from ..engine.blended import BlendedFit
from ..engine.formula import Builder, Formula
from ..engine.local import LocalFit
from ..engine.options import Options
from ..engine.ratio import Ratio
from ..engine.start import Part, Start
from ..engine.view import OwnAxes, Points, View, own_axes
from ..engine.widening import Widening
from ..inference.fitted import Fitted
from ..inference.overlap import Overlap
from ..inference.support import Support
from .archive import Record
from .checks import array, as_tuples, require, shaped
from .models import Saved
from .version2 import INTERVAL_SHARES, degree_shares

_PART_KINDS = "column", "pair"


class _Axes(NamedTuple):
    schema: Schema
    owners: np.ndarray  # the column of each axis

    def shard(self, rows: np.ndarray, weights: np.ndarray | None) -> Shard:
        rows = array({"rows": rows}, "rows", (len(self.owners), None))
        pieces = np.split(rows, np.flatnonzero(np.diff(self.owners)) + 1)
        columns = [
            own[0] if levels is None else own.argmax(0)
            for own, levels in zip(pieces, self.schema.levels, strict=True)
        ]
        return Shard(np.array(columns, dtype=float), weights)

    def scaling(self, given: list[np.ndarray]) -> np.ndarray:
        """Low, high, centre and spread."""
        return array({"scaling": np.array(given)}, "scaling", (4, len(self.owners)))

    def write(self, b: Builder, axis: int, scaling: np.ndarray) -> int:
        low, high, centre, spread = scaling[:, axis]
        column = int(self.owners[axis])
        if self.schema.levels[column] is None:
            return b.ramp(b.column(column), (low, high), (scaling[:2, axis] - centre) / spread)
        off, on = (np.clip([0, 1], low, high) - centre) / spread
        code = axis - int(self.owners.searchsorted(column))
        return b.product(b.within(b.column(column), code, code), b.one, on - off, b.one, off)

    def clipped(self, axes: np.ndarray, scaling: np.ndarray) -> Formula:
        b, plain = Builder(), scaling.copy()
        plain[2], plain[3] = 0, 1
        return b.formula([self.write(b, axis, plain) for axis in axes.tolist()])


def migrated(record: Record) -> Saved:
    """Uses NumPy alone. The result is unchecked, so no kernel may see it yet."""
    names, levels = as_tuples(record["names"]), as_tuples(record["levels"])
    kinds = tuple(NUMBER if own is None else CATEGORY for own in levels)
    schema = Schema(names, kinds, levels, allows_gaps=False)
    sizes = [1 if own is None else len(own) for own in levels]
    axes = _Axes(schema, np.repeat(np.arange(len(schema)), sizes))
    shards = axes.shard(*record["numerator"]), axes.shard(*record["denominator"])
    x, y = map(_sample, shards, (True, False), record["copies"])
    first = record["fits"][0]
    is_tuned = first["widening"] is not None
    options = Options(
        None if record["degree_is_tuned"] else first["degree"],
        None if is_tuned else record["bandwidth"],
        first["kernel"],
        first["trim"],
        "auto" if is_tuned else first["start"] and first["start"]["name"],
        "blended" if first["anchors"] else "auto",
        1,
        False,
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
    own, old = shaped(record, "axes", (None,), np.int64), record["start"]
    require(np.isin(own, np.arange(len(axes.owners))).all(), "axes")
    start = old and _start(old, axes, own, record["degree"])
    bandwidth, scale, metric = (record[name] for name in ("bandwidth", "unit", "metric"))
    places: OwnAxes | Formula
    if options.bandwidth is None:
        if start is None and not len(own):
            return Ratio(samples, None, None, 1)
        places = axes.clipped(own, axes.scaling(record["scaling"]))
    else:
        places = own_axes(axes.schema, samples, options.bandwidth)
        if len(places.columns) > len(own):  # a category of one level is an axis today
            bandwidth = scale = options.bandwidth[places.columns]
            metric = 1 / bandwidth
    local = LocalFit(
        *samples,
        View(places, metric, start, old["odds"] if old else samples[0].size / samples[1].size),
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
    points = Points(anchors[own], old and _start_at(old, axes, anchors))
    return Ratio(samples, start, BlendedFit(local, points, radii), 1)


def _start(record: Record, axes: _Axes, local_axes: np.ndarray, degree: int) -> Start:
    pairs, scaling, b = record["pairs"], axes.scaling(record["scaling"]), Builder()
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
    shares = [b.sum([features[k] for k in own], coefficients[own]) for own in groups.values()]
    labels = axes.schema.labels
    parts = tuple(
        Part(_PART_KINDS[len(own) - 1], own, " and ".join(labels[i] for i in own)) for own in groups
    )
    # A local polynomial reproduces the features within its degree, so their noise is in its own.
    inside = np.isin(pairs, [0, *(local_axes + 1)]).all(1) & ((pairs > 0).sum(1) <= degree)
    covariance, block = np.linalg.inv(information), np.ix_(inside, inside)
    covariance[block] -= np.linalg.inv(information[block])
    covariance, (low, high) = (covariance + covariance.T) / 2, record["bounds"]
    return Start(
        record["name"], logarithm, noise, covariance, b.formula(shares), parts, (low, high)
    )


def _start_at(record: Record, axes: _Axes, anchors: np.ndarray) -> np.ndarray:
    """An anchor may lie between levels, where no formula of the columns reaches."""
    low, high, centre, spread = axes.scaling(record["scaling"])[:, :, None]
    factors = np.vstack([np.ones(anchors.shape[1]), (anchors.clip(low, high) - centre) / spread])
    logarithm = np.zeros(anchors.shape[1])
    for (i, j), coefficient in zip(record["pairs"], record["coefficients"], strict=True):
        logarithm += coefficient * factors[i] * factors[j]
    return np.exp(logarithm.clip(*record["bounds"]))
