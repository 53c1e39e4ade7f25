"""Features: the few functions of one prepared column from which terms and local axes are built.

A curve is a sum of *waves* of a feature x. Those are the Chebyshev polynomials T_k(u), where
u = 1.5 q - 0.5 q^3 and q = x / sqrt(x^2 + 1.8^2). So u lies in (-1, 1), most of each wave's turns
fall within two standard deviations of the centre, and every wave levels off in the tails.
"""

from typing import NamedTuple

import numpy as np

from ..data.kinds import from_floats
from ..data.prepare import Circular, Levels, Numbers, Prepared
from ..data.schema import Schema
from ..engine.formulas.formula import Builder
from .harmonics import cosine_and_sine, harmonics

# A number has these two forms: its clipped value, and the normal score of its rank.
VALUE, NORMAL_SCORE = "value", "normal score"
# These forms are flags: for a missing value, for the span around a point mass, and for a level.
MISSING, SPAN, LEVEL = "missing", "span", "level"
# A periodic column has these forms. Only the angle jumps where the circle was cut open.
COSINE, SINE, ANGLE = "cosine", "sine", "angle"

UNNAMED = "a level that few people hold"
_SAME_FORM = 0.99  # At this correlation with the value, the normal score adds nothing to it.
_SQUASH = 1.8**2  # See the formula for the waves, above.
_SPREAD_FOR_DATES = 30  # Where a column spreads over more days than this, times of day are omitted.


class Feature(NamedTuple):
    """A standardised form of a column, or a flag that is 1 at some of its values."""

    source: Prepared
    form: str
    span: tuple[float, float] = (0.0, 0.0)  # A flag is 1 for the values, or codes, between these.

    def write(self, b: Builder) -> int:
        return b.once(_write, self)

    @property
    def is_flag(self) -> bool:
        return self.form in (MISSING, SPAN, LEVEL)

    def waves(self, b: Builder, count: int) -> list[int]:
        """Writes the `count` smoothest basis functions of a curve along it, without a constant."""
        if isinstance(self.source, Circular):
            return harmonics(b, self.source, count)
        return waves(b, self.write(b), count)[1:]


def forms(column: Prepared) -> list[Feature]:
    """Returns the forms in which a column enters a linear term, apart from its flags."""
    if isinstance(column, Levels) or column.knots.shape[1] < 2:
        return []
    if isinstance(column, Circular):
        return [Feature(column, COSINE), Feature(column, SINE)]
    if column.normal_correlation < _SAME_FORM:
        return [Feature(column, VALUE), Feature(column, NORMAL_SCORE)]
    return [Feature(column, VALUE)]


def curve_forms(column: Prepared) -> list[Feature]:
    """Returns the forms along which a curve or a window may run."""
    linear = forms(column)
    return [Feature(column, ANGLE)] if linear and isinstance(column, Circular) else linear


def flags(column: Prepared, most_levels: int, *, point_masses: bool = False) -> list[Feature]:
    """Returns flags for missing values, and for the commonest levels or for codes such as 99999.

    With `point_masses`, every other value that many rows share has a flag too.
    """
    missing = [Feature(column, MISSING)] if column.has_gaps else []
    if isinstance(column, Levels):
        codes = column.order[:most_levels].tolist()
        return [Feature(column, LEVEL, (code, code)) for code in codes] + missing
    spans = column.codes + column.point_masses if point_masses else column.codes
    return missing + [Feature(column, SPAN, span) for span in spans]


def raw(b: Builder, column: Prepared) -> int:
    """Writes a prepared column before it is clipped or standardised."""
    return b.column(column.column) if isinstance(column, Levels) else b.once(_raw_numbers, column)


def _raw_numbers(b: Builder, column: Numbers) -> int:
    value = b.column(column.column)
    if isinstance(column, Circular):
        return b.wrapped(value, column.middle, column.period)
    if column.partner >= 0:
        value = b.product(b.column(column.partner), b.one, -column.slope, value, 1)
    return value if column.twins is None else _with_spans_merged(b, value, column.twins)


def _with_spans_merged(b: Builder, value: int, spans: np.ndarray) -> int:
    """Writes the value with each of some spans, of shape (2, spans), mapped to its lower end.

    It subtracts a tent, which rises across the span and falls back to zero before the next one.
    """
    lower, upper = spans
    # The fall's length is a power of two, so that a saved model does not reveal the next value.
    fall = 2 ** np.floor(np.log2(np.append(lower[1:] - upper[:-1], upper[-1] - lower[0])))
    corners = np.column_stack([lower, upper, upper + fall])[lower < upper]
    rises = np.outer(corners[:, 1] - corners[:, 0], [1, -1]).ravel()
    pieces = straight_pieces(corners[:, :2].ravel(), 1 / np.diff(corners).ravel(), rises)
    return b.product(b.cubics(value, pieces, 0), b.one, -1, value, 1)


def straight_pieces(
    origins: np.ndarray, inverse_widths: np.ndarray | float, rises: np.ndarray | float
) -> np.ndarray:
    """Returns the table by which `Builder.cubics` writes a function of straight pieces."""
    pieces = np.zeros((len(origins), 5))
    pieces[:, 0], pieces[:, 1], pieces[:, 2] = origins, inverse_widths, rises
    return pieces


def _write(b: Builder, feature: Feature) -> int:
    column = feature.source
    value = raw(b, column)
    if feature.form == MISSING:
        return b.ramp(value, (0, 1), (0, 0), if_missing=1)
    if feature.form in (SPAN, LEVEL):
        return b.within(value, *feature.span)
    assert isinstance(column, Numbers)
    if isinstance(column, Circular):
        if feature.form == ANGLE:
            span = column.middle - column.period, column.middle + column.period
            return _standardised(b, value, column, span)
        cosine, sine = b.once(cosine_and_sine, column)
        return sine if feature.form == SINE else cosine
    if feature.form == VALUE:
        result = _standardised(b, value, column, (column.low, column.high))
    else:
        result = b.cubics(value, column.pieces, column.knots[1, 0])
    # A code such as 99999 is put at the centre, as a missing value is.
    for span in column.codes:
        result = b.product(result, Feature(column, SPAN, span).write(b), -1, result, 1)
    return result


def _standardised(b: Builder, value: int, column: Numbers, limits: tuple[float, float]) -> int:
    """Writes the value, clipped to `limits`, in standard deviations from the column's centre."""
    return b.ramp(value, limits, [(end - column.centre) / column.spread for end in limits])


def waves(b: Builder, register: int, count: int) -> list[int]:
    """Writes the constant and the first `count` waves of a standardised value."""
    # The builder keeps this list, so a later call goes on from the waves that exist.
    written = b.once(_first_waves, register)
    while len(written) <= count:
        written.append(b.product(written[1], written[-1], 2, written[-2], -1))
    return written[: count + 1]


def _first_waves(b: Builder, register: int) -> list[int]:
    q = b.product(register, b.once(_inverse_root, register))
    return [b.one, b.product(b.product(q, q), q, -0.5, q, 1.5)]


def _inverse_root(b: Builder, register: int) -> int:
    return b.per_root(register, _SQUASH)


def first_wave_slope(b: Builder, register: int) -> int:
    """Writes du/dx, the derivative of the first wave."""
    root = b.once(_inverse_root, register)
    square = b.product(root, root)
    return b.product(b.product(square, square), root, 1.5 * _SQUASH**2)


def wave_count(feature: Feature, most: int) -> int:
    """Returns how many waves a feature gets. A column of k values can identify only k - 1."""
    assert isinstance(feature.source, Numbers)
    count = min(most, len(feature.source.edges) - len(feature.source.codes))
    # Each cosine must come with its sine.
    return count + count % 2 if feature.form == ANGLE else count


class Names:
    """Puts prepared columns, their values and their levels in the user's words."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.labels = [*schema.labels, "the given start"]

    def of(self, column: Prepared) -> str:
        """Returns a column's label, or for a difference of two a text such as "a - 0.5 b"."""
        if isinstance(column, Levels) or column.partner < 0:
            return self.labels[column.column]
        times = "" if column.slope == 1 else f"{abs(column.slope):.4g} "
        sign = "-" if column.slope > 0 else "+"
        return f"{self.labels[column.column]} {sign} {times}{self.labels[column.partner]}"

    def value(self, column: Numbers, value: float) -> str:
        """Returns a number, duration or date, as precisely as the column's spread calls for."""
        kind = (*self.schema.kinds, "number")[column.column]
        if kind == "number" or column.partner >= 0:
            digits = 3 + int(np.log10(1 + abs(value) / column.spread))
            return np.format_float_positional(value, digits, fractional=False, trim="-")
        if kind == "duration":
            return f"{value:.3g} days"
        resolution = "D" if column.spread > _SPREAD_FOR_DATES else "s"
        return str(from_floats(np.array([value]), kind)[0].astype(f"datetime64[{resolution}]"))

    def level(self, column: Levels, code: int) -> str:
        """Returns a level's label, unless so few people hold it that it could identify them."""
        if not column.can_be_named[code]:
            return UNNAMED
        return str((self.schema.levels[column.column] or ())[code])
