"""Finds the share of the numerator that lies where the denominator has no rows."""

from typing import Any, NamedTuple

import numpy as np

from ..data.inputs import Schema
from ..data.samples import Sample, Shard
from ..engine.local import LocalFit
from ..engine.ratio import Ratio
from ..engine.trees import build_tree, row_counts, topmost
from ..kernels.tree import START, STOP

_TAIL_ROWS = 10
_MANY = 0.15


class OverlapWarning(UserWarning):
    """Part of the numerator lies where the denominator has no rows, so r is unknown there."""


class Overlap(NamedTuple):
    uncovered: float  # the share of the numerator
    is_poor: bool  # more than chance explains
    message: str  # empty where there is nothing to warn of


def _beyond(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row of `x`: which values lie clearly past the end of the same row of `y`.

    Clearly means by more than the span of y's last few values, which is wide for a thin tail
    and nil at a hard edge.
    """
    y = np.sort(y, axis=1)
    inner = min(_TAIL_ROWS, y.shape[1] - 1)
    return (x > 2 * y[:, -1:] - y[:, -1 - inner, None]) | (x < 2 * y[:, :1] - y[:, inner, None])


def _parted_by_ratio(ratio: Ratio, x: Shard, y: Shard) -> float:
    """The columns can overlap one by one while the samples do not. Then r itself parts them."""
    x, y = x.thinned(256), y.thinned(1024)
    scores = np.log1p(ratio.predict(np.hstack([x.columns, y.columns])))
    x_scores, y_scores = scores[: len(x)], scores[len(x) :]
    apart = _beyond(x_scores[None], y_scores[None])[0] & (
        x_scores > max(y_scores.max(), np.log1p(5))
    )
    return _share(apart, x)


def _in_holes(fit: LocalFit, x: Shard) -> float:
    """The share in boxes that hold no denominator rows, though even r = 50 would put one there."""
    y = fit.denominator.pilot.thinned(8 * len(x))
    places = fit.view.coordinates(np.hstack([x.columns, y.columns]))
    fewest = max(20 * fit.numerator.copies, 50 * len(x) / min(len(y), fit.denominator.size))
    tree, order = build_tree(places, fit.view.metric, int(fewest), 1, 1e-9)
    y_before = np.concatenate(([0], np.cumsum(order >= len(x))))
    starts, stops = tree.nodes[:, START], tree.nodes[:, STOP]
    empty = (y_before[starts] == y_before[stops]) & (stops - starts >= fewest)
    return float(row_counts(tree)[topmost(tree, empty)].sum() / len(x)) if empty.any() else 0.0


def _in_empty_windows(fit: LocalFit, x: Shard) -> float:
    # A few denominator rows usually settle it, which matters to very small fits.
    few = fit.view.coordinates(fit.denominator.pilot.thinned(64).columns)
    gaps = (fit.view.coordinates(x.columns)[:, :, None] - few[:, None]) / fit.bandwidth[
        :, None, None
    ]
    if _share((np.abs(gaps).clip(max=1) ** 2).sum(0).min(1) >= 1, x) <= _MANY:
        return 0.0
    return _share(fit.counts(x.columns, fit.denominator) == 0, x)


def _share(marked: np.ndarray, shard: Shard) -> Any:
    weights = np.ones(len(shard)) if shard.weights is None else shard.weights
    return marked @ weights / weights.sum()


def measure_overlap(ratio: Ratio, rougher: LocalFit, schema: Schema) -> Overlap:
    local, denominator = ratio.local, rougher.denominator
    x, y = (sample.pilot.thinned(4096) for sample in (local.numerator, denominator))
    outside = (x.columns < denominator.low[:, None]) | (x.columns > denominator.high[:, None])
    shares = _share(outside & _beyond(x.columns, y.columns) if outside.any() else outside, x)
    axis = int(shares.argmax())
    findings = [(shares[axis], f"beyond its range of column {schema.axis_names[axis]!r}")]
    # Thin tails leave some windows and boxes empty, so those count only when they are many.
    if local.widening is None:
        empty = _in_empty_windows(local, x.thinned(32))
        findings.append((empty * (empty > _MANY), "a bandwidth or more from all its rows"))
    else:
        empty = _in_holes(rougher, x)
        parted = _parted_by_ratio(ratio, x, y) if len(x.columns) > 1 else 0
        joint = max(empty * (empty > 0.1), parted * (parted > _MANY))
        findings.append((joint, "where it has no rows"))
    share, where = max(findings, key=lambda finding: finding[0])
    is_poor = share > 0.02 + 3 / min(len(y), denominator.size)
    lone = _lone_levels(local.numerator, denominator, schema)
    if lone and (lone.uncovered > 0.5 * share or not is_poor):
        return lone._replace(is_poor=lone.is_poor or bool(is_poor))
    message = f"{share:.0%} of the numerator is not covered by the denominator, lying {where}"
    return Overlap(float(share), bool(is_poor), message if is_poor else "")


def _lone_levels(numerator: Sample, denominator: Sample, schema: Schema) -> Overlap | None:
    if not any(schema.levels):
        return None
    is_level = np.array([levels is not None for levels in schema.levels])[schema.owners]
    lone = (is_level & (denominator.high == 0) & (numerator.high > 0)).nonzero()[0]
    if not len(lone):
        return None
    rows = numerator.pilot
    share = float(_share(rows.columns[lone].any(0), rows))
    names = ", ".join(schema.axis_names[axis] for axis in lone)
    message = f"{100 * share:.3g}% of the numerator is not covered: only it has rows with {names}"
    return Overlap(share, share > 5 / denominator.size, message)
