"""The axes of a local fit: prepared columns, or a projection's learned directions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.prepare import Circular, Numbers, Prepared
from ..engine.formula import Builder, Formula
from .features import ANGLE, VALUE, Feature, flags
from .projection import Projection
from .screens import main_form
from .term import Member

_CLOSE = 0.25  # an axis is turned where the earlier ones leave less than this share of its variance


class Axes(NamedTuple):
    formula: Formula
    columns: tuple[Prepared, ...]  # those that are axes themselves
    reach: dict[int, np.ndarray]  # for a column: how much of it makes one step along each axis
    periods: np.ndarray | None = None  # as in View


def along_columns(
    columns: Sequence[Prepared], rows: np.ndarray, most: int, one_scale: bool = False
) -> Axes | None:
    """Each column's main form, or its flags; but none that the earlier ones determine."""
    features = []
    for column in columns:
        is_plain = one_scale and not isinstance(column, Circular)
        form = Feature(column, VALUE) if is_plain else main_form(column)
        features += flags(column, most) if form is None else [form]
    b = Builder()
    registers = [feature.write(b) for feature in features]
    values = b.formula(registers).values(rows)
    values -= values.mean(1, keepdims=True)
    covariance = np.einsum("ar,br->ab", values, values) / rows.shape[1]
    # An angle is mixed with no other axis, which would then have its seam.
    is_straight = np.array([feature.form != ANGLE for feature in features], dtype=bool)
    covariance *= np.outer(is_straight, is_straight) | np.eye(len(features), dtype=bool)
    chosen, mixes = _decorrelated(covariance, most)
    if not chosen:
        return None
    sources = [features[i].source for i in chosen]
    spreads = np.array([s.spread if isinstance(s, Numbers) else 1.0 for s in sources])
    if one_scale:
        mixes = np.diag(spreads / np.exp(np.log(spreads).mean()))
    reach: dict[int, np.ndarray] = {}
    for source, steps in zip(sources, (spreads / (np.abs(mixes) + 1e-100)).T, strict=True):
        for i in source.columns:
            reach[i] = np.minimum(reach.get(i, steps), steps)
    lines = [b.sum([registers[i] for i in chosen], row) for row in mixes]
    lengths = np.array([s.period if isinstance(s, Circular) else 0.0 for s in sources])
    periods = (lengths * ~is_straight[chosen] / spreads * mixes.diagonal())[:, None]
    columns = tuple(dict.fromkeys(sources))
    return Axes(b.formula(lines), columns, reach, periods if periods.any() else None)


def _decorrelated(covariance: np.ndarray, most: int) -> tuple[list[int], np.ndarray]:
    """The features that earlier ones do not determine, and each axis as a mix of those.

    Rows along close columns fill only a sliver of a window, so such an axis is what is left of it.
    """
    chosen, mixes = list[int](), np.zeros((most, most))
    for i, variance in enumerate(covariance.diagonal()):
        k = len(chosen)
        slopes = (
            np.linalg.solve(covariance[np.ix_(chosen, chosen)], covariance[i].take(chosen))
            if k
            else 0
        )
        rest = variance - np.sum(slopes * covariance[i].take(chosen))
        if rest > 1e-4 * variance and variance > 0 and k < most:
            mixes[k, k] = 1
            if rest < _CLOSE * variance:
                mixes[k, :k] = -slopes
                mixes[k] /= rest**0.5
            chosen.append(i)
    return chosen, mixes[: len(chosen), : len(chosen)]


def along_directions(member: Member) -> Axes:
    term, b = member.term, Builder()
    assert isinstance(term, Projection)
    loadings = term.loadings(member.coefficients)
    spreads = np.sqrt(np.einsum("af,fg,ag->a", loadings, term.covariance, loadings))
    lines = [
        b.sum([line], [1 / s])
        for line, s in zip(term.directions(b, member.coefficients), spreads, strict=True)
    ]
    reach = {
        source.column: source.spread * spreads / (np.abs(sizes) + 1e-9)
        for source, sizes in zip(term.sources, term.sizes(member.coefficients).T, strict=True)
        if isinstance(source, Numbers) and source.partner < 0
    }
    return Axes(b.formula(lines), (), reach)
