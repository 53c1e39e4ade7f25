"""Turns a whole model into a record, and back. docs/saving.md lists the fields."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.kinds import CATEGORY, KINDS
from ..data.samples import NoRows, Sample, Samples, Shard, sample_of
from ..data.schema import MAX_COLUMNS, Schema
from ..data.spellings import KNOWN_ORDERS, Notation, without_letters
from ..data.tables import SAMPLE_LABELS
from ..data.weights import check_rows
from ..engine.moments.view import ColumnAxes, column_axes
from ..engine.options import Options, read_options
from ..inference.explanation import Difference, Explanation
from ..inference.fitted import Fitted
from ..inference.intervals import BiasShares
from ..inference.overlap import Overlap
from ..inference.support import ManySupports, Support
from ..inference.weights.summary import Summary
from .archive import Record
from .checks import FARTHEST, SMALLEST, array, as_tuples, integer, number, of_type, require, shaped
from .ratios import describe_ratios, restore_ratio

_LAST_YEAR = 9999
_MOST_ROWS = 2**62


class Reports(NamedTuple):
    """The results that need rows, computed in advance for a model that is saved without them."""

    summary: Summary
    explanation: Explanation
    outline: np.ndarray  # These are the denominator's rounded quantiles, from `outline_of`.


class Saved(NamedTuple):
    """Everything that a file holds."""

    fitted: Fitted
    denominator: Shard  # This has all of its rows in their order, with those of weight zero.
    reports: Reports | None  # These are saved in place of the rows.


def needs_rows(fitted: Fitted) -> bool:
    """Returns whether the fit reads its rows to predict, and so cannot be saved without them."""
    fits = [ratio.local for ratio in (fitted.ratio, fitted.rougher)]
    is_exact = not fitted.is_automatic or fitted.options.method == "exact"
    return is_exact or any(fit is not None and fit.cells is None for fit in fits)


def describe(saved: Saved) -> Record:
    """Returns the model's record."""
    fitted, reports = saved.fitted, saved.reports
    x, y = fitted.samples
    assert not isinstance(fitted.support, ManySupports)
    has_rows = reports is None
    return {
        "schema": _describe_schema(fitted.schema),
        "options": vars(fitted.options) | {"workers": None, "progress": None},
        "counts": x.counts,
        "varies": np.fmin(x.low, y.low) < np.fmax(x.high, y.high),
        "fits": describe_ratios([fitted.ratio, fitted.rougher]),
        "bandwidth": fitted.bandwidth,
        "blend_gap": fitted.blend_gap,
        "bias_shares": np.array(fitted.bias_shares),
        "overlap": fitted.overlap._asdict(),
        "support": None if fitted.support is None else _describe_support(fitted.support),
        "reports": None if reports is None else _describe_reports(reports),
        "numerator": _describe_sample(x, x.pilot if has_rows else None),
        "denominator": _describe_sample(y, saved.denominator if has_rows else None),
    }


def _describe_sample(sample: Sample, rows: Shard | None) -> Record:
    record = {
        "rows": sample.rows,
        "weight": sample.weight,
        "square_weight": sample.square_weight,
        "row_weight": sample.row_weight,
        "copies": sample.design_effect,
    }
    if rows is None:
        return record
    return record | {
        "columns": rows.columns,
        "weights": rows.weights,
        "clusters": rows.cluster_ids,
        # These are the clusters that the fit used, for the rows whose weight is not zero.
        "units": sample.pilot.cluster_ids,
    }


def _describe_reports(reports: Reports) -> Record:
    return {
        "summary": vars(reports.summary) | {"unused_columns": None},
        "explanation": [part._asdict() for part in reports.explanation.parts],
        "outline": reports.outline,
    }


def _describe_support(support: Support) -> Record:
    ends = {name: getattr(support, name) for name in ("low", "high", "has_gaps")}
    return ends | {"has_levels": [*support.has_levels.values()]}


def _describe_schema(schema: Schema) -> Record:
    places = range(len(schema))
    return {name: getattr(schema, name) for name in ("names", "kinds", "levels", "allows_gaps")} | {
        "notations": [schema.notations.get(i) for i in places],
        "periods": np.array([schema.periods.get(i, 0.0) for i in places]),
        "unused": [
            without_letters(schema.unused[i]) if i in schema.unused else None for i in places
        ],
    }


def restore(record: Record, workers: int) -> Saved:
    """Returns the record's model, and raises unless all its parts agree. No kernel is run."""
    schema = _schema(record["schema"])
    has_rows = record["reports"] is None
    options = _options(record["options"], schema, workers)
    shards = [_shard(record[side], schema) if has_rows else NoRows() for side in SAMPLE_LABELS]
    x, y = (_sample(record, *pair, schema) for pair in zip(SAMPLE_LABELS, shards, strict=True))
    require((x.pilot.cluster_ids is None) == (y.pilot.cluster_ids is None), "units")
    ratio, rougher = (
        restore_ratio(fit, (x, y), lambda: _own_axes(schema, (x, y), options), workers)
        for fit in record["fits"]
    )
    bandwidth = array(record, "bandwidth", (len(schema),), 0, np.inf)
    blend_gap = None if record["blend_gap"] is None else number(record, "blend_gap", 0, np.inf)
    overlap = _overlap(record["overlap"])
    support = None if record["support"] is None else _support(record["support"], schema)
    bias_shares = BiasShares(*array(record, "bias_shares", (3,), 0).tolist())
    fitted = Fitted(
        schema, options, ratio, rougher, bandwidth, blend_gap, overlap, support, bias_shares
    )
    require(has_rows or not needs_rows(fitted), "reports")
    return Saved(fitted, shards[1], None if has_rows else _reports(record["reports"], schema))


def _overlap(record: Record) -> Overlap:
    return Overlap(
        number(record, "uncovered", 0, 1 + 1e-9),  # A sum of shares may pass 1 by rounding.
        of_type(record, "message", str),
        number(record, "weight_scale", SMALLEST),
    )


def _schema(record: Record) -> Schema:
    names, kinds, all_levels = (as_tuples(record[name]) for name in ("names", "kinds", "levels"))
    require(0 < len(kinds) <= MAX_COLUMNS and set(kinds) <= set(KINDS), "kinds")
    require(names is None or (_are_distinct(names) and len(names) == len(kinds)), "names")
    for kind, levels in zip(kinds, all_levels, strict=True):
        require(_are_distinct(levels) if kind == CATEGORY else levels is None, "levels")
    notations = {
        i: _notation(fields) for i, fields in _by_column(record, "notations", len(kinds)).items()
    }
    unused = _by_column(record, "unused", len(kinds))
    require(all(isinstance(form, str) for form in unused.values()), "unused")
    lengths = array(record, "periods", (len(kinds),), 0, FARTHEST).tolist()
    periods = {i: length for i, length in enumerate(lengths) if length}
    require(all(kinds[i] != CATEGORY and periods[i] > SMALLEST for i in periods), "periods")
    allows_gaps = of_type(record, "allows_gaps", bool)
    return Schema(names, kinds, all_levels, allows_gaps, notations, unused, {}, periods)


def _by_column(record: Record, name: str, columns: int) -> dict[int, Any]:
    """Returns the items that are not null, from a list that has one for each column."""
    items = zip(range(columns), record[name], strict=True)
    return {i: item for i, item in items if item is not None}


def _notation(fields: list[Any]) -> Notation:
    require(list(map(type, fields)) == list(map(type, Notation())), "notations")
    notation = Notation(*fields)
    require(notation.order in KNOWN_ORDERS and 0 < notation.last_year <= _LAST_YEAR, "notations")
    return notation


def _are_distinct(values: Any) -> bool:
    return isinstance(values, tuple) and len(set(values)) == len(values)


def _options(record: Record, schema: Schema, workers: int) -> Options:
    asked = {name: record[name] for name in ("kernel", "trim", "start", "method")}
    asked |= {name: record[name] for name in ("degree", "bandwidth") if record[name] is not None}
    return replace(
        read_options(schema, workers=workers, **asked),
        round_windows=of_type(record, "round_windows", bool),
    )


def _own_axes(schema: Schema, samples: Samples, options: Options) -> ColumnAxes:
    if options.bandwidth is None or schema.allows_gaps:
        raise ValueError("a fit has no axes")
    return column_axes(schema, samples, options.bandwidth)


def _columns(record: Record, name: str, schema: Schema) -> np.ndarray:
    columns = shaped(record, name, (len(schema), None))
    for values, levels in zip(columns, schema.levels, strict=True):
        if levels is not None or schema.allows_gaps:
            values = values[~np.isnan(values)]
        if levels is None:
            require((np.abs(values) <= FARTHEST).all(), name)
        else:
            require(((values >= 0) & (values <= len(levels)) & (values % 1 == 0)).all(), name)
    return columns


def _shard(record: Record, schema: Schema) -> Shard:
    columns = _columns(record, "columns", schema)
    rows = columns.shape[1]
    weights = None
    if record["weights"] is not None:
        weights = array(record, "weights", (rows,), -FARTHEST, FARTHEST)
    return Shard(columns, weights, _cluster_ids(record, "clusters", rows))


def _cluster_ids(record: Record, name: str, rows: int) -> np.ndarray | None:
    return None if record[name] is None else shaped(record, name, (rows,), np.int64)


def _sample(record: Record, side: str, shard: Shard, schema: Schema) -> Sample:
    fields = record[side]
    counts = of_type(record, "counts", bool)
    is_numerator = side == "numerator"
    weight, square, row_weight, design_effect = (
        number(fields, name, SMALLEST)
        for name in ("weight", "square_weight", "row_weight", "copies")
    )
    rows = integer(fields, "rows", 2, _MOST_ROWS)
    if isinstance(shard, NoRows):
        # The extremes are single rows' values. All that is kept is whether a column is constant.
        high = np.where(shaped(record, "varies", (len(schema),), bool), np.inf, np.nan)
        sample = Sample(shard, is_numerator, rows, -high, high, weight, square, 1.0, counts)
    else:
        used = shard.used()
        check_rows(len(used), side, float(used.row_weights.sum()))
        used = Shard(used.columns, used.weights, _cluster_ids(fields, "units", len(used)))
        sample = sample_of(used, is_numerator, counts)
    sample = replace(sample, row_weight=row_weight, design_effect=design_effect)
    require(sample.rows == rows and 1 / FARTHEST < sample.size < FARTHEST, side)
    return sample


def _support(record: Record, schema: Schema) -> Support:
    shape = (len(schema),)
    categorical = {i: levels for i, levels in enumerate(schema.levels) if levels is not None}
    has_levels = {
        i: shaped({"has_levels": seen}, "has_levels", (len(levels) + 1,), bool)
        for (i, levels), seen in zip(categorical.items(), record["has_levels"], strict=True)
    }
    low, high = shaped(record, "low", shape), shaped(record, "high", shape)
    return Support(low, high, shaped(record, "has_gaps", shape, bool), has_levels, schema.periods)


def _reports(record: Record, schema: Schema) -> Reports:
    """Returns the reports. They are only ever shown, so the check is that they can be."""
    for flag in "counts", "calibrated":
        of_type(record["summary"], flag, bool)
    facts = {name: as_tuples(value) for name, value in record["summary"].items()}
    facts["unused_columns"] = schema.unused_columns
    summary = Summary(**facts)
    parts = (
        Difference(**part | {"columns": as_tuples(part["columns"])})
        for part in record["explanation"]
    )
    reports = Reports(summary, Explanation(tuple(parts)), _columns(record, "outline", schema))
    repr(reports)  # This raises if any field cannot be formatted.
    return reports
