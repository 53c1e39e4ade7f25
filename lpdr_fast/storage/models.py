"""A whole model as a record, and back. docs/saving.md lists the fields."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.kinds import CATEGORY, KINDS
from ..data.samples import NoRows, Sample, Samples, Shard, sample_of, shard_of
from ..data.schema import MAX_COLUMNS, Schema
from ..data.spellings import KNOWN_ORDERS, Notation, without_letters
from ..data.weights import check_rows
from ..engine.options import Options, read_options
from ..engine.view import OwnAxes, own_axes
from ..inference.explanation import Difference, Explanation
from ..inference.fitted import Fitted
from ..inference.intervals import BiasShares
from ..inference.overlap import Overlap
from ..inference.summary import Summary
from ..inference.support import ManySupports, Support
from .archive import Record
from .checks import FARTHEST, SMALLEST, array, as_tuples, number, of_type, require, shaped, whole
from .ratios import describe_ratios, restore_ratio

_SIDES = "numerator", "denominator"


class Reports(NamedTuple):
    """What was worked out from the rows, before they were left behind."""

    summary: Summary
    explanation: Explanation
    outline: np.ndarray  # of the denominator, as `outline_of` gives it


class Saved(NamedTuple):
    fitted: Fitted
    denominator: Shard
    reports: Reports | None  # in place of the rows


def needs_rows(fitted: Fitted) -> bool:
    """Whether the fit is made of its rows."""
    fits = [ratio.local for ratio in (fitted.ratio, fitted.rougher)]
    is_exact = not fitted.is_automatic or fitted.options.method == "exact"
    return is_exact or any(fit is not None and fit.cells is None for fit in fits)


def describe(saved: Saved) -> Record:
    fitted, (x, y), support = saved.fitted, saved.fitted.samples, saved.fitted.support
    assert not isinstance(support, ManySupports)
    record = {
        "schema": _describe_schema(fitted.schema),
        "options": vars(fitted.options) | {"workers": None, "progress": None},
        "counts": x.counts,
        "varies": np.fmin(x.low, y.low) < np.fmax(x.high, y.high),
        "fits": describe_ratios([fitted.ratio, fitted.rougher]),
        "bandwidth": fitted.bandwidth,
        "blend_gap": fitted.blend_gap,
        "bias_shares": np.array(fitted.bias_shares),
        "overlap": fitted.overlap._asdict(),
        "support": support and _describe_support(support),
        "reports": saved.reports
        and {
            "summary": vars(saved.reports.summary) | {"unused_columns": None},
            "explanation": [part._asdict() for part in saved.reports.explanation.parts],
            "outline": saved.reports.outline,
        },
    }
    for side, sample, shard in zip(_SIDES, (x, y), (x.pilot, saved.denominator), strict=True):
        totals = "rows", "weight", "square_weight", "row_weight"
        record[side] = own = {name: getattr(sample, name) for name in totals}
        own["copies"] = sample.design_effect
        if saved.reports is None:
            own |= {
                "columns": shard.columns,
                "weights": shard.weights,
                "clusters": shard.cluster_ids,
            }
            own["units"] = sample.pilot.cluster_ids
    return record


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
    """Raises unless every part fits the others. No kernel is run."""
    schema, has_rows = _schema(record["schema"]), record["reports"] is None
    options = _options(record["options"], schema, workers)
    shards = [_shard(record[side], schema) if has_rows else NoRows() for side in _SIDES]
    x, y = (_sample(record, *pair, schema) for pair in zip(_SIDES, shards, strict=True))
    require((x.pilot.cluster_ids is None) == (y.pilot.cluster_ids is None), "units")
    ratio, rougher = (
        restore_ratio(fit, (x, y), lambda: _own_axes(schema, (x, y), options), workers)
        for fit in record["fits"]
    )
    fitted = Fitted(
        schema,
        options,
        ratio,
        rougher,
        array(record, "bandwidth", (len(schema),), 0, np.inf),
        None if record["blend_gap"] is None else number(record, "blend_gap", 0, np.inf),
        Overlap(
            number(record["overlap"], "uncovered", 0, 1 + 1e-9),
            of_type(record["overlap"], "message", str),
            number(record["overlap"], "weight_scale", SMALLEST),
        ),
        None if record["support"] is None else _support(record["support"], schema),
        BiasShares(*array(record, "bias_shares", (3,), 0).tolist()),
    )
    require(has_rows or not needs_rows(fitted), "reports")
    return Saved(fitted, shards[1], None if has_rows else _reports(record["reports"], schema))


def _schema(record: Record) -> Schema:
    names, kinds, levels = (as_tuples(record[name]) for name in ("names", "kinds", "levels"))
    require(0 < len(kinds) <= MAX_COLUMNS and set(kinds) <= set(KINDS), "kinds")
    require(names is None or (_are_distinct(names) and len(names) == len(kinds)), "names")
    for kind, own in zip(kinds, levels, strict=True):
        require(_are_distinct(own) if kind == CATEGORY else own is None, "levels")
    notations, unused = (
        {i: own for i, own in zip(range(len(kinds)), record[name], strict=True) if own is not None}
        for name in ("notations", "unused")
    )
    types = list(map(type, Notation()))
    require(all(list(map(type, own)) == types for own in notations.values()), "notations")
    notations = {i: Notation(*own) for i, own in notations.items()}
    for own in notations.values():
        require(own.order in KNOWN_ORDERS and 0 < own.last_year < 10_000, "notations")
    require(all(isinstance(form, str) for form in unused.values()), "unused")
    lengths = array(record, "periods", (len(kinds),), 0, FARTHEST).tolist()
    periods = {i: own for i, own in enumerate(lengths) if own}
    require(all(kinds[i] != CATEGORY and own > SMALLEST for i, own in periods.items()), "periods")
    allows_gaps = of_type(record, "allows_gaps", bool)
    return Schema(names, kinds, levels, allows_gaps, notations, unused, {}, periods)


def _are_distinct(values: Any) -> bool:
    return isinstance(values, tuple) and len(set(values)) == len(values)


def _options(record: Record, schema: Schema, workers: int) -> Options:
    asked = {name: record[name] for name in ("kernel", "trim", "start", "method")}
    asked |= {name: record[name] for name in ("degree", "bandwidth") if record[name] is not None}
    return replace(
        read_options(schema, workers=workers, **asked),
        round_windows=of_type(record, "round_windows", bool),
    )


def _own_axes(schema: Schema, samples: Samples, options: Options) -> OwnAxes:
    if options.bandwidth is None or schema.allows_gaps:
        raise ValueError("a fit has no axes")
    return own_axes(schema, samples, options.bandwidth)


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
    return Shard(columns, weights, _units(record, "clusters", rows))


def _units(record: Record, name: str, rows: int) -> np.ndarray | None:
    return None if record[name] is None else shaped(record, name, (rows,), np.int64)


def _sample(record: Record, side: str, shard: Shard, schema: Schema) -> Sample:
    own, counts, is_numerator = record[side], of_type(record, "counts", bool), side == _SIDES[0]
    weight, square, row_weight, design_effect = (
        number(own, name, SMALLEST) for name in ("weight", "square_weight", "row_weight", "copies")
    )
    rows = whole(own, "rows", 2, 2**62)
    if isinstance(shard, NoRows):
        # The extremes are single rows' values. All that is kept is whether a column is constant.
        high = np.where(shaped(record, "varies", (len(schema),), bool), np.inf, np.nan)
        sample = Sample(shard, is_numerator, rows, -high, high, weight, square, 1.0, counts)
    else:
        used = shard_of(shard.columns, shard.weights)
        check_rows(len(used), side, float(used.row_weights.sum()))
        used = Shard(used.columns, used.weights, _units(own, "units", len(used)))
        sample = sample_of(used, is_numerator, counts)
    sample = replace(sample, row_weight=row_weight, design_effect=design_effect)
    require(sample.rows == rows and 1 / FARTHEST < sample.size < FARTHEST, side)
    return sample


def _support(record: Record, schema: Schema) -> Support:
    shape = (len(schema),)
    levels = {i: own for i, own in enumerate(schema.levels) if own is not None}
    has_levels = {
        i: shaped({"has_levels": seen}, "has_levels", (len(own) + 1,), bool)
        for (i, own), seen in zip(levels.items(), record["has_levels"], strict=True)
    }
    low, high = shaped(record, "low", shape), shaped(record, "high", shape)
    return Support(low, high, shaped(record, "has_gaps", shape, bool), has_levels, schema.periods)


def _reports(record: Record, schema: Schema) -> Reports:
    """They are only shown, so it is enough that they can be."""
    for flag in "counts", "calibrated":
        of_type(record["summary"], flag, bool)
    facts = {name: as_tuples(value) for name, value in record["summary"].items()}
    facts["unused_columns"] = schema.unused_columns
    summary = Summary(**facts)
    parts = (
        Difference(**own | {"columns": as_tuples(own["columns"])}) for own in record["explanation"]
    )
    reports = Reports(summary, Explanation(tuple(parts)), _columns(record, "outline", schema))
    repr(reports)
    return reports
