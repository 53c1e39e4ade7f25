"""log r0 as a sum of terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..engine.formula import Builder, Formula
from .grid import Grid
from .rare import RareLevels
from .term import Member


@dataclass(frozen=True, eq=False)
class TermModel:
    members: tuple[Member, ...] = ()
    intercept: float = 0.0
    rare: tuple[RareLevels, ...] = ()
    given_column: int = -1  # the one that holds the log of a user's start, which is an offset
    grids: tuple[Grid, ...] = ()

    @property
    def coefficients(self) -> np.ndarray:
        return np.concatenate([[self.intercept], *(m.coefficients for m in self.members)])

    @property
    def used_rare(self) -> list[RareLevels]:
        return [levels for levels in self.rare if levels.edf]

    @property
    def sparse(self) -> list[RareLevels | Grid]:
        """The parts that are fitted in turn with the terms."""
        return [*self.used_rare, *self.grids]

    @property
    def name(self) -> str | None:
        kinds = {member.term.kind for member in self.members} | {"rare" for _ in self.used_rare}
        if self.grids or kinds - {"linear", "quadratic"}:
            return "terms"
        return max(kinds, default=None)

    def with_members(self, members: Sequence[Member]) -> "TermModel":
        return replace(self, members=tuple(members))

    @cached_property
    def logarithm(self) -> Formula:
        b = Builder()
        registers = [own.write(b) for own in (*self.members, *self.sparse)]
        registers += [b.column(self.given_column)] if self.given_column >= 0 else []
        return b.formula([b.sum([b.one, *registers], [self.intercept] + [1.0] * len(registers))])

    def write_design(self, b: Builder) -> list[int]:
        return [b.one, *(register for member in self.members for register in member.design(b))]

    @cached_property
    def design(self) -> Formula:
        """The slope of log r0 in each coefficient."""
        b = Builder()
        return b.formula(self.write_design(b))
