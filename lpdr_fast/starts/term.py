"""What every kind of term is: a small basis, a prior for its coefficients, and a price."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..data.prepare import Prepared
from ..engine.evidence import LEFT_OUT, Block
from ..engine.formula import Builder
from ..engine.start import Part
from .features import Names


class Term:
    """`price` is the log of the number of terms that were as easy to name."""

    kind: str
    sources: tuple[Prepared, ...]
    price: float
    profiles: np.ndarray  # (shapes, basis): relative prior variances, for the evidence to pick from

    def basis(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        raise NotImplementedError

    def value(self, b: Builder, coefficients: np.ndarray) -> int:
        return b.sum(self.basis(b, coefficients), coefficients)

    def slopes(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        """Of the term's value, in any coefficients that come after those of the basis."""
        return []

    def variance(self, b: Builder, coefficients: np.ndarray) -> list[int]:
        """What is unsure in the term's value, other than its coefficients."""
        return []

    def add_penalty(self, member: "Member", gram: np.ndarray, score: np.ndarray) -> None:
        """Amend its own Newton sums in place, where some moves would change nothing."""

    def within(self, columns: Sequence[Prepared], count: int) -> list[bool]:
        """For each of its `count` coefficients, whether it acts through these columns alone."""
        return [all(source in columns for source in self.sources)] * count

    def flattened(self, member: "Member") -> "Member":
        coefficients = member.coefficients.copy()
        coefficients[: self.profiles.shape[1]] = 0
        return member._replace(coefficients=coefficients)

    def proposed(self) -> "Member":
        block = Block(self.profiles, LEFT_OUT, 0, self.price, 1.0)
        return Member(self, np.zeros(self.profiles.shape[1]), (block,))

    def describe(self, names: Names) -> str:
        return " and ".join(map(names.of, self.sources))

    def parts(self, b: Builder, member: "Member", names: Names) -> Iterator[tuple[Part, int]]:
        """What `explain` lists, each with the register of its value."""
        yield Part(self.kind, columns_of(self.sources), self.describe(names)), member.write(b)


class Member(NamedTuple):
    """A term in a model."""

    term: Term
    coefficients: np.ndarray
    blocks: tuple[Block, ...]
    worth: float = 0.0  # the evidence that it brings, less its price

    def write(self, b: Builder) -> int:
        return self.term.value(b, self.coefficients)

    def design(self, b: Builder) -> list[int]:
        return self.term.basis(b, self.coefficients) + self.term.slopes(b, self.coefficients)

    def forced(self, lowest: int = 0) -> "Member":
        """It stays whatever its worth, and its prior variance has at least the scale `lowest`."""
        blocks = (k._replace(price=-np.inf, lowest=max(k.lowest, lowest)) for k in self.blocks)
        return self._replace(blocks=tuple(blocks))


def columns_of(sources: tuple[Prepared, ...]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(i for source in sources for i in source.columns))


def bilinear(b: Builder, first: list[int], table: np.ndarray, second: list[int]) -> int:
    """The sum of `table` times the products of two bases, in far fewer steps than those take."""
    total = b.one
    for i, (register, row) in enumerate(zip(first, table, strict=True)):
        total = b.product(register, b.sum(second, row), 1, total, i > 0)
    return total


def wave_profiles(count: int) -> np.ndarray:
    """Prior variances of the first waves, for a rough curve, a smooth one and a rippling one."""
    k = np.arange(1.0, count + 1)
    return np.array([k**-3, np.exp(-((k - 1) ** 2) / 5) + 1e-5, np.exp(-(k**2) / 28)])
