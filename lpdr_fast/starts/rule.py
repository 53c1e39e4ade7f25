"""Rules: one step, where a few columns are each on one side of a cut."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..data.prepare import Levels, Prepared
from ..engine.formula import Builder
from .features import Names, raw
from .term import Term

_NAMED_LEVELS = 4


class Cut(NamedTuple):
    """Where its place is unsure a cut is soft: a ramp, or a chance for each level."""

    column: Prepared
    inside: np.ndarray  # for each bin, the gaps' first
    price: float
    edges: tuple[int, int] = (0, 0)  # of a numeric column: where the ramp begins and ends
    is_above: bool = False

    def flipped(self) -> "Cut":
        return self._replace(inside=1 - self.inside, is_above=not self.is_above)

    def write(self, b: Builder) -> int:
        column, given = self.column, raw(b, self.column)
        if isinstance(column, Levels):
            return b.lookup(given, self.inside[column.code_bins], self.inside[-1], self.inside[0])
        bounds = np.concatenate([[-np.inf], column.edges])
        first, last = bounds[self.edges[0]], bounds[self.edges[1]]
        if last == -np.inf:  # only the gaps are told apart
            return b.ramp(given, (0, 1), [float(self.is_above)] * 2, self.inside[0])
        ends = (0, 1) if self.is_above else (1, 0)
        return b.ramp(given, (max(first, bounds[1]), last), ends, self.inside[0])

    def describe(self, names: Names) -> str:
        column, inside, name = self.column, self.inside > 0.5, names.of(self.column)
        if isinstance(column, Levels):
            is_listed = inside != inside[-1]
            listed = [names.level(column, code) for code in column.order[is_listed[1:-1].nonzero()]]
            listed += ["a gap"] * int(is_listed[0] and column.has_gaps)
            more = f" or {len(listed) - _NAMED_LEVELS} more" * (len(listed) > _NAMED_LEVELS)
            return (
                f"{name} is {'not ' * int(inside[-1])}{' or '.join(listed[:_NAMED_LEVELS])}{more}"
            )
        if inside[1] == inside[-1]:
            return f"{name} is {'not ' * int(inside[1])}a gap"
        place = names.value(column, column.edges[(inside[1:] != inside[1]).argmax() - 1])
        gaps = " or a gap" * bool(inside[0] and column.has_gaps)
        return f"{name} {'>' if self.is_above else '<'} {place}{gaps}"


def numeric_cut(
    column: Prepared, edges: tuple[int, int], is_above: bool, gaps: float, price: float
) -> Cut:
    """Edge k lies between bins k and k + 1."""
    above = np.clip((np.arange(column.bin_count) - edges[0]) / (edges[1] - edges[0] + 1), 0, 1)
    inside = above if is_above else 1 - above
    inside[0] = gaps
    return Cut(column, inside, price, edges, is_above)


class Rule(Term):
    kind = "rule"
    profiles = np.ones((1, 1))

    def __init__(self, cuts: Sequence[Cut]) -> None:
        self.cuts, self.sources = cuts, tuple(cut.column for cut in cuts)
        self.price = sum(cut.price for cut in cuts)

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        return [b.once(_inside, self)]

    def variance(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        inside, square = b.once(_inside, self), float(coefficients[0]) ** 2
        return [b.product(inside, inside, -square, inside, square)]

    def describe(self, names: Names) -> str:
        return ", and ".join(cut.describe(names) for cut in self.cuts)


def _inside(b: Builder, rule: Rule) -> int:
    return reduce(b.product, [cut.write(b) for cut in rule.cuts])
