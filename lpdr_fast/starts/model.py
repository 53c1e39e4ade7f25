"""The model of log r0: an intercept, a sum of terms, and sparse effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..engine.formulas.formula import Builder, Formula
from .grid import Grid
from .rare import RareLevels
from .term import FittedTerm


@dataclass(frozen=True, eq=False)
class TermModel:
    """A model of log r0. It holds no rows, and a change to it makes a new model."""

    fitted_terms: tuple[FittedTerm, ...] = ()
    intercept: float = 0.0
    rare: tuple[RareLevels, ...] = ()
    # This column, if there is one, holds the log of the user's own start, which acts as an offset.
    given_column: int = -1
    grids: tuple[Grid, ...] = ()

    @property
    def coefficients(self) -> np.ndarray:
        """Returns the intercept, and then each term's coefficients."""
        by_term = [fitted.coefficients for fitted in self.fitted_terms]
        return np.concatenate([[self.intercept], *by_term])

    @property
    def used_rare(self) -> list[RareLevels]:
        """Returns the effects of rare levels that the evidence has admitted."""
        return [levels for levels in self.rare if levels.edf]

    @property
    def sparse_effects(self) -> list[RareLevels | Grid]:
        """Returns the summands that are fitted in turn with the terms, and not jointly."""
        return [*self.used_rare, *self.grids]

    @property
    def name(self) -> str | None:
        """Returns what `DensityRatio.start` calls such a model."""
        kinds = {fitted.term.kind for fitted in self.fitted_terms}
        if self.sparse_effects or kinds - {"linear", "quadratic"}:
            return "terms"
        if "quadratic" in kinds:
            return "quadratic"
        return "linear" if kinds else None

    def with_terms(self, fitted_terms: Sequence[FittedTerm]) -> "TermModel":
        """Returns the model with these terms in place of its own."""
        return replace(self, fitted_terms=tuple(fitted_terms))

    @cached_property
    def logarithm(self) -> Formula:
        """Returns the formula of log r0."""
        b = Builder()
        summands = [summand.write(b) for summand in (*self.fitted_terms, *self.sparse_effects)]
        if self.given_column >= 0:
            summands.append(b.column(self.given_column))
        return b.formula([b.sum([b.one, *summands], [self.intercept] + [1.0] * len(summands))])

    def write_design(self, b: Builder) -> list[int]:
        """Writes the derivative of log r0 in each of the `coefficients`."""
        return [b.one, *(register for fitted in self.fitted_terms for register in fitted.design(b))]

    @cached_property
    def design(self) -> Formula:
        """Returns the formula whose outputs are the columns of the design matrix."""
        b = Builder()
        return b.formula(self.write_design(b))
