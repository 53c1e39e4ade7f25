"""The axes of a local fit: some prepared columns, or the directions of a projection."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.prepare import Circular, Numbers, Prepared
from ..engine.formulas.formula import Builder, Formula
from .features import ANGLE, VALUE, Feature, flags
from .projection import Projection
from .screens import main_form
from .term import FittedTerm

# A feature is regressed on the earlier axes. If less than the first share of its variance is left,
# its axis is that residual. If less than the second is left, it gets no axis.
_CLOSE = 0.25
_DETERMINED = 1e-4


class Axes(NamedTuple):
    """The standardised coordinates in which a local fit measures its windows."""

    formula: Formula  # It has an output for each axis.
    columns: tuple[Prepared, ...]  # These columns are axes themselves. A projection has none.
    # For each of the user's columns, this says how much of it makes a unit step along each axis.
    column_scales: dict[int, np.ndarray]
    periods: np.ndarray | None = None  # They are as in `LocalView`.


def along_columns(
    columns: Sequence[Prepared], rows: np.ndarray, most: int, one_scale: bool
) -> Axes | None:
    """Returns at most so many axes, from each column's main form or flags, or None if none vary.

    With `one_scale`, all axes keep the scale of the raw values, so a round window is round in them.
    """
    features = []
    for column in columns:
        is_raw = one_scale and not isinstance(column, Circular)
        form = Feature(column, VALUE) if is_raw else main_form(column)
        features += flags(column, most) if form is None else [form]
    b = Builder()
    registers = [feature.write(b) for feature in features]
    values = b.formula(registers).values(rows)
    values -= values.mean(1, keepdims=True)
    covariance = np.einsum("ar,br->ab", values, values) / rows.shape[1]
    # An angle is mixed with no other axis, which would then jump where the angle does.
    is_angle = np.array([feature.form == ANGLE for feature in features], dtype=bool)
    covariance *= np.outer(~is_angle, ~is_angle) | np.eye(len(features), dtype=bool)
    chosen, mixing = _decorrelated(covariance, most)
    if not chosen:
        return None

    sources = [features[i].source for i in chosen]
    spreads = np.array([s.spread if isinstance(s, Numbers) else 1.0 for s in sources])
    if one_scale:
        mixing = np.diag(spreads / np.exp(np.log(spreads).mean()))
    formula = b.formula([b.sum([registers[i] for i in chosen], row) for row in mixing])
    lengths = np.array([s.period if isinstance(s, Circular) else 0.0 for s in sources])
    periods = (lengths * is_angle[chosen] / spreads * mixing.diagonal())[:, None]
    scales = _column_scales(sources, spreads, mixing)
    return Axes(formula, tuple(dict.fromkeys(sources)), scales, periods if periods.any() else None)


def _column_scales(
    sources: list[Prepared], spreads: np.ndarray, mixing: np.ndarray
) -> dict[int, np.ndarray]:
    """Returns `Axes.column_scales`. A column that enters several features gets the least scale."""
    scales: dict[int, np.ndarray] = {}
    for source, by_axis in zip(sources, (spreads / (np.abs(mixing) + 1e-100)).T, strict=True):
        for i in source.columns:
            scales[i] = np.minimum(scales.get(i, by_axis), by_axis)
    return scales


def _decorrelated(covariance: np.ndarray, most: int) -> tuple[list[int], np.ndarray]:
    """Returns the features that earlier ones do not determine, and each axis as a mix of those.

    Rows along two close columns would fill only a sliver of a window, so the second is replaced by
    its standardised residual.
    """
    chosen: list[int] = []
    mixing = np.zeros((most, most))
    for i, variance in enumerate(covariance.diagonal()):
        k = len(chosen)
        if k == most:
            break
        with_chosen = covariance[i].take(chosen)
        slopes = np.linalg.solve(covariance[np.ix_(chosen, chosen)], with_chosen) if k else 0
        residual = variance - np.sum(slopes * with_chosen)
        if variance > 0 and residual > _DETERMINED * variance:
            mixing[k, k] = 1
            if residual < _CLOSE * variance:
                mixing[k, :k] = -slopes
                mixing[k] /= residual**0.5
            chosen.append(i)
    return chosen, mixing[: len(chosen), : len(chosen)]


def along_directions(fitted: FittedTerm) -> Axes:
    """Returns a projection's directions as axes, each with a standard deviation of 1."""
    term, coefficients = fitted.term, fitted.coefficients
    assert isinstance(term, Projection)
    loadings = term.loadings(coefficients)
    spreads = np.sqrt(np.einsum("af,fg,ag->a", loadings, term.covariance, loadings))
    b = Builder()
    lines = term.directions(b, coefficients)
    axes = [b.sum([line], [1 / spread]) for line, spread in zip(lines, spreads, strict=True)]
    scales = {
        source.column: source.spread * spreads / (np.abs(by_axis) + 1e-9)
        for source, by_axis in zip(term.sources, term.column_loadings(coefficients).T, strict=True)
        if isinstance(source, Numbers) and source.partner < 0
    }
    return Axes(b.formula(axes), (), scales)
