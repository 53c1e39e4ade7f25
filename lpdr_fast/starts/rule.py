"""Rules: log r0 takes one step where each of a few columns is on one side of a cut."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..data.prepare import Levels, Numbers, Prepared
from ..engine.formulas.formula import Builder
from ..engine.formulas.start import StartPart
from .features import Names, raw
from .term import FittedTerm, Term, columns_of

_NAMED_LEVELS = 4  # A description lists so many levels, and counts the rest.


class Cut(NamedTuple):
    """A condition on one column, such as "age > 40" or "area is c or k".

    A cut whose place is uncertain is soft. It is then a ramp along a number, or a probability for
    each level.
    """

    column: Prepared
    inside: np.ndarray  # This is each bin's probability of being inside. Bin 0 is missing values.
    penalty: float
    edges: tuple[int, int] = (0, 0)  # The ramp runs between these. Edge k parts bins k and k + 1.
    is_above: bool = False

    @property
    def is_inside(self) -> np.ndarray:
        """Tells for each bin whether it is more likely inside than not."""
        return self.inside > 0.5

    def flipped(self) -> "Cut":
        return self._replace(inside=1 - self.inside, is_above=not self.is_above)

    def write(self, b: Builder) -> int:
        """Writes a row's probability of being inside."""
        column, if_missing = self.column, self.inside[0]
        value = raw(b, column)
        if isinstance(column, Levels):
            return b.lookup(value, self.inside[column.code_bins], self.inside[-1], if_missing)
        bounds = np.concatenate([[-np.inf], column.edges])
        first, last = bounds[self.edges[0]], bounds[self.edges[1]]
        if last == -np.inf:  # Such a cut only tells missing values from the rest.
            return b.ramp(value, (0, 1), [float(self.is_above)] * 2, if_missing)
        ends = (0, 1) if self.is_above else (1, 0)
        return b.ramp(value, (max(first, bounds[1]), last), ends, if_missing)

    def describe(self, names: Names) -> str:
        if isinstance(self.column, Levels):
            return self._describe_levels(self.column, names)
        return self._describe_number(self.column, names)

    def _describe_levels(self, column: Levels, names: Names) -> str:
        # The last bin holds all the rare levels, so the side without it is the one to list.
        is_inside = self.is_inside
        is_listed = is_inside != is_inside[-1]
        listed = [names.level(column, code) for code in column.order[is_listed[1:-1].nonzero()]]
        if is_listed[0] and column.has_gaps:
            listed.append("a gap")
        verb = "is not" if is_inside[-1] else "is"
        text = f"{names.of(column)} {verb} {' or '.join(listed[:_NAMED_LEVELS])}"
        if len(listed) > _NAMED_LEVELS:
            text += f" or {len(listed) - _NAMED_LEVELS} more"
        return text

    def _describe_number(self, column: Numbers, names: Names) -> str:
        is_inside, name = self.is_inside, names.of(column)
        if is_inside[1] == is_inside[-1]:
            return f"{name} is not a gap" if is_inside[1] else f"{name} is a gap"
        edge = column.edges[(is_inside[1:] != is_inside[1]).argmax() - 1]
        text = f"{name} {'>' if self.is_above else '<'} {names.value(column, edge)}"
        return f"{text} or a gap" if is_inside[0] and column.has_gaps else text


def numeric_cut(
    column: Prepared, edges: tuple[int, int], is_above: bool, if_missing: float, penalty: float
) -> Cut:
    """Returns the cut whose ramp runs between two `edges`, and has this value `if_missing`."""
    above = np.clip((np.arange(column.bin_count) - edges[0]) / (edges[1] - edges[0] + 1), 0, 1)
    inside = above if is_above else 1 - above
    inside[0] = if_missing
    return Cut(column, inside, penalty, edges, is_above)


class Rule(Term):
    """One coefficient, times the probability that a row is inside all of some cuts."""

    kind = "rule"
    profiles = np.ones((1, 1))

    def __init__(self, cuts: Sequence[Cut]) -> None:
        self.cuts = cuts
        self.sources = tuple(cut.column for cut in cuts)
        self.penalty = sum(cut.penalty for cut in cuts)

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        return [b.once(_inside, self)]

    def variance(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        """Writes c^2 p (1 - p), the variance of a step c that a row takes with probability p."""
        inside = b.once(_inside, self)
        square = float(coefficients[0]) ** 2
        return [b.product(inside, inside, -square, inside, square)]

    def parts(
        self, b: Builder, fitted: FittedTerm, names: Names
    ) -> Iterator[tuple[StartPart, int]]:
        description = ", and ".join(cut.describe(names) for cut in self.cuts)
        yield StartPart(self.kind, columns_of(self.sources), description), fitted.write(b)


def _inside(b: Builder, rule: Rule) -> int:
    return reduce(b.product, [cut.write(b) for cut in rule.cuts])
