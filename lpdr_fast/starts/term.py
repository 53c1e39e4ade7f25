"""What all kinds of term have in common: a small basis, a normal prior, and a penalty."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data.prepare import Prepared
from ..engine.formulas.formula import Builder
from ..engine.formulas.start import StartPart
from ..engine.terms.evidence import LEFT_OUT, RidgeBlock
from .features import Names

# No Newton step moves an effect on log r farther, since the loss is then far from quadratic.
LONGEST_STEP = 2.0


class Term:
    """One summand of log r0, without its coefficients.

    `sources` are the columns that it reads. `penalty` is minus the log of its prior odds, which is
    about the log of the number of terms like it. `profiles` has a row for each prior that the
    evidence may pick, with the relative prior variance of each basis function.
    """

    kind: str
    sources: tuple[Prepared, ...]
    penalty: float
    profiles: np.ndarray  # (priors, basis functions)

    @property
    def basis_size(self) -> int:
        return self.profiles.shape[1]

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        """Writes the basis functions. Only a projection's depend on the `coefficients`."""
        raise NotImplementedError

    def value(self, b: Builder, coefficients: np.ndarray) -> int:
        """Writes what the term adds to log r0."""
        return b.sum(self.basis(b, coefficients), coefficients)

    def slopes(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        """Writes the value's derivative in each coefficient that comes after those of the basis."""
        return []

    def variance(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        """Writes any variances that the value would have even if its coefficients were known."""
        return []

    def constrain_step(self, fitted: "FittedTerm", gram: np.ndarray, score: np.ndarray) -> None:
        """Amends the term's Newton sums in place, to resist moves that the data cannot identify."""

    def acts_within(self, columns: Sequence[Prepared], count: int) -> list[bool]:
        """Tells for each of its `count` coefficients whether it involves only these columns."""
        return [all(source in columns for source in self.sources)] * count

    def proposed(self) -> "FittedTerm":
        """Returns the term with zero coefficients, for the solver to admit or refuse."""
        block = RidgeBlock(self.profiles, LEFT_OUT, 0, self.penalty, 1.0)
        return FittedTerm(self, np.zeros(self.basis_size), (block,))

    def parts(
        self, b: Builder, fitted: "FittedTerm", names: Names
    ) -> Iterator[tuple[StartPart, int]]:
        """Yields the parts that `explain` lists, each with the register of its value."""
        yield part_of(self.kind, self.sources, names), fitted.write(b)


class FittedTerm(NamedTuple):
    """A term as a model holds it, with its coefficients and their priors."""

    term: Term
    coefficients: np.ndarray
    blocks: tuple[
        RidgeBlock, ...
    ]  # These hold the prior of the basis, and then that of any loadings.
    net_gain: float = 0.0  # This is the evidence that the term brings, less its penalty.

    def write(self, b: Builder) -> int:
        return self.term.value(b, self.coefficients)

    def design(self, b: Builder) -> list[int]:
        """Writes the value's derivative in each coefficient."""
        return self.term.basis(b, self.coefficients) + self.term.slopes(b, self.coefficients)

    def zeroed(self) -> "FittedTerm":
        """Returns the term with a value of zero everywhere. A projection keeps its directions."""
        coefficients = self.coefficients.copy()
        coefficients[: self.term.basis_size] = 0
        return self._replace(coefficients=coefficients)

    def forced(self, lowest: int = 0) -> "FittedTerm":
        """Returns a copy that cannot be dropped, nor take a prior below `VARIANCES[lowest]`."""
        blocks = tuple(
            block._replace(penalty=-np.inf, lowest=max(block.lowest, lowest))
            for block in self.blocks
        )
        return self._replace(blocks=blocks)


def columns_of(sources: Sequence[Prepared]) -> tuple[int, ...]:
    """Returns the positions of the user's columns that lie behind some prepared ones."""
    return tuple(dict.fromkeys(i for source in sources for i in source.columns))


def part_of(kind: str, sources: Sequence[Prepared], names: Names) -> StartPart:
    """Returns a part of log r0 that is described by the names of its columns."""
    return StartPart(kind, columns_of(sources), " and ".join(map(names.of, sources)))


def centred(b: Builder, registers: Sequence[int], means: np.ndarray) -> list[int]:
    """Writes each register less its mean."""
    return [
        b.product(register, b.one, 1, b.one, -mean)
        for register, mean in zip(registers, means.tolist(), strict=True)
    ]


def bilinear(b: Builder, first: list[int], table: np.ndarray, second: list[int]) -> int:
    """Writes `first @ table @ second`, in far fewer steps than all the products would take."""
    total = b.product(first[0], b.sum(second, table[0]))
    for register, row in zip(first[1:], table[1:], strict=True):
        total = b.product(register, b.sum(second, row), 1, total, 1)
    return total


def wave_profiles(count: int) -> np.ndarray:
    """Returns relative prior variances for the first `count` waves, of shape (3, count).

    The rows suit a rough curve, a smooth one, and one with several ripples.
    """
    k = np.arange(1.0, count + 1)
    return np.array([k**-3, np.exp(-((k - 1) ** 2) / 5) + 1e-5, np.exp(-(k**2) / 28)])


def product_profiles(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the profiles of the tensor product of two bases, from the profiles of each."""
    return (first[:, :, None] * second[:, None]).reshape(len(first), -1)
