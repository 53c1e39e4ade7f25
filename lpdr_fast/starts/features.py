"""The few forms of a prepared column that terms and local axes are built from."""

from typing import NamedTuple

import numpy as np

from ..data.kinds import from_floats
from ..data.prepare import Circular, Levels, Numbers, Prepared
from ..data.schema import Schema
from ..engine.formula import Builder
from .harmonics import harmonics, standardised

VALUE, SCORE, GAP, SPAN, LEVEL = "value", "score", "gap", "span", "level"
COSINE, SINE, ANGLE = "cosine", "sine", "angle"  # of a periodic column; only the angle has a seam
UNNAMED = "a level that few people hold"
_SAME_FORM = 0.99  # a likeness at which the normal score adds nothing to the value
_SQUASH = 1.8**2  # puts most waves within two deviations, and lets them level off beyond


class Feature(NamedTuple):
    """A standardised form of a column, or a flag. `which` is a heap's span or a level's code."""

    source: Prepared
    form: str
    which: tuple[float, float] = (0.0, 0.0)

    def write(self, b: Builder) -> int:
        return b.once(_write, self)

    @property
    def is_flag(self) -> bool:
        return self.form in (GAP, SPAN, LEVEL)

    def waves(self, b: Builder, count: int) -> list[int]:
        """The first few shapes of a curve along it, from the smoothest."""
        if isinstance(self.source, Circular):
            return harmonics(b, self.source, count)
        return waves(b, self.write(b), count)[1:]


def forms(column: Prepared) -> list[Feature]:
    """The clipped value; then, for a column that is not near normal, its normal score."""
    if isinstance(column, Levels) or column.knots.shape[1] < 2:
        return []
    if isinstance(column, Circular):
        return [Feature(column, COSINE), Feature(column, SINE)]
    has_score = column.normal_correlation < _SAME_FORM
    return [Feature(column, form) for form in (VALUE, SCORE)[: 1 + has_score]]


def curve_forms(column: Prepared) -> list[Feature]:
    """Those along which a curve or a window may run."""
    found = forms(column)
    return [Feature(column, ANGLE)] if found and isinstance(column, Circular) else found


def flags(column: Prepared, most_levels: int, *, heaps: bool = False) -> list[Feature]:
    gap = [Feature(column, GAP)] * column.has_gaps
    if isinstance(column, Levels):
        codes = column.order[:most_levels].tolist()
        return [Feature(column, LEVEL, (code, code)) for code in codes] + gap
    return gap + [Feature(column, SPAN, span) for span in column.codes + column.heaps * heaps]


def raw(b: Builder, column: Prepared) -> int:
    return b.column(column.column) if isinstance(column, Levels) else b.once(_raw_numbers, column)


def _raw_numbers(b: Builder, column: Numbers) -> int:
    given = b.column(column.column)
    if isinstance(column, Circular):
        return b.wrapped(given, column.middle, column.period)
    if column.partner >= 0:
        given = b.product(b.column(column.partner), b.one, -column.slope, given, 1)
    if column.twins is None:
        return given
    # Take away the rise from each value to its twin, and give it back before the next value.
    # That stretch is a power of two, so that a saved model does not tell the next value.
    is_span, (lower, upper) = column.twins[0] < column.twins[1], column.twins
    room = 2 ** np.floor(np.log2(np.append(lower[1:] - upper[:-1], upper[-1] - lower[0])))
    knots = np.column_stack([lower, upper, upper + room])[is_span]
    rises = np.outer(knots[:, 1] - knots[:, 0], [1, -1]).ravel()
    pieces = np.column_stack(
        [knots[:, :2].ravel(), 1 / np.diff(knots).ravel(), rises, 0 * rises, 0 * rises]
    )
    return b.product(b.cubics(given, pieces, 0), b.one, -1, given, 1)


def _write(b: Builder, feature: Feature) -> int:
    column, given = feature.source, raw(b, feature.source)
    if feature.form == GAP:
        return b.ramp(given, (0, 1), (0, 0), at_gap=1)
    if feature.form in (SPAN, LEVEL):
        return b.within(given, *feature.which)
    assert isinstance(column, Numbers)
    if isinstance(column, Circular):
        if feature.form != ANGLE:
            return b.once(standardised, column)[feature.form == SINE]
        span = column.middle - column.period, column.middle + column.period
        return b.ramp(given, span, [(end - column.centre) / column.spread for end in span])
    if feature.form == VALUE:
        span = column.low, column.high
        result = b.ramp(given, span, [(end - column.centre) / column.spread for end in span])
    else:
        result = b.cubics(given, column.pieces, column.knots[1, 0])
    for span in column.codes:  # like a gap, a code stands at the centre
        result = b.product(result, Feature(column, SPAN, span).write(b), -1, result, 1)
    return result


def waves(b: Builder, register: int, count: int) -> list[int]:
    """Chebyshev's polynomials, from the constant up, in a squashed standardised value."""
    found = b.once(_first_waves, register)
    while len(found) <= count:
        found.append(b.product(found[1], found[-1], 2, found[-2], -1))
    return found[: count + 1]


def _first_waves(b: Builder, register: int) -> list[int]:
    q = b.product(register, b.once(_per_root, register))
    return [b.one, b.product(b.product(q, q), q, -0.5, q, 1.5)]


def _per_root(b: Builder, register: int) -> int:
    return b.per_root(register, _SQUASH)


def squash_slope(b: Builder, register: int) -> int:
    """The derivative of the first wave."""
    root = b.once(_per_root, register)
    square = b.product(root, root)
    return b.product(b.product(square, square), root, 1.5 * _SQUASH**2)


def wave_count(feature: Feature, most: int) -> int:
    """A column of k values has k - 1 shapes. Harmonics come in pairs."""
    assert isinstance(feature.source, Numbers)
    count = min(most, len(feature.source.edges) - len(feature.source.codes))
    return count + count % 2 if feature.form == ANGLE else count


class Names:
    """Puts columns, values and levels in the user's words."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.labels = schema, [*schema.labels, "the given start"]

    def of(self, column: Prepared) -> str:
        if isinstance(column, Levels) or column.partner < 0:
            return self.labels[column.column]
        times = "" if column.slope == 1 else f"{abs(column.slope):.4g} "
        sign = "-" if column.slope > 0 else "+"
        return f"{self.labels[column.column]} {sign} {times}{self.labels[column.partner]}"

    def value(self, column: Numbers, value: float) -> str:
        kind = (*self.schema.kinds, "number")[column.column]
        if kind == "number" or column.partner >= 0:
            digits = 3 + int(np.log10(1 + abs(value) / column.spread))
            return np.format_float_positional(value, digits, fractional=False, trim="-")
        if kind == "duration":
            return f"{value:.3g} days"
        column_scale = "D" if column.spread > 30 else "s"
        return str(from_floats(np.array([value]), kind)[0].astype(f"datetime64[{column_scale}]"))

    def level(self, column: Levels, code: int) -> str:
        if not column.can_be_named[code]:
            return UNNAMED
        return str((self.schema.levels[column.column] or ())[code])
