"""An effect at each node of a grid over a few columns: any shape that the terms cannot say.

Its nodes are too many for the solver's dense matrices, but each row touches only a few. So it is
fitted in turn with the terms, which see it as an offset.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from ..data.people import Holders, People
from ..data.prepare import Prepared
from ..engine.formula import Builder, Formula
from ..engine.start import Part
from .features import Names
from .scales import Scale
from .term import columns_of

_LONGEST_STEP = 2.0  # in log r: beyond it, the loss is far from quadratic


class NodeSums(NamedTuple):
    """Over rows, so shards can add them."""

    gradient: np.ndarray  # against the loss's slope
    curvature: Any  # a sparse matrix
    holders: Holders


@dataclass(frozen=True, eq=False)
class Layout:
    """Where rows lie among the nodes."""

    scales: tuple[Scale, ...]

    @property
    def sources(self) -> tuple[Prepared, ...]:
        return tuple(scale.column for scale in self.scales)

    @property
    def size(self) -> int:
        return math.prod(scale.size for scale in self.scales)

    def corners(self, b: Builder) -> list[tuple[int, int]]:
        """The registers of each node that a row touches, and of that node's weight."""
        return b.once(_corners, self)

    @cached_property
    def _formula(self) -> Formula:
        b = Builder()
        return b.formula(list(itertools.chain(*self.corners(b))))

    def design(self, columns: np.ndarray) -> Any:
        """A sparse matrix of shape (rows, nodes)."""
        values = self._formula.values(columns).T
        nodes, weights = values[:, ::2].astype(np.int32), values[:, 1::2]
        firsts = np.arange(0, nodes.size + 1, nodes.shape[1])
        # A corner of weight zero may lie past the last node.
        entries = weights.ravel(), nodes.ravel().clip(max=self.size - 1), firsts
        return sparse.csr_array(entries, shape=(len(values), self.size))


def _corners(b: Builder, layout: Layout) -> list[tuple[int, int]]:
    strides = np.cumprod([1, *(scale.size for scale in layout.scales[:-1])])
    corners: list[tuple[list[int], int]] = [([], b.one)]
    for scale in layout.scales:
        corners = [
            ([*nodes, node], weight if own == b.one else b.product(weight, own))
            for nodes, weight in corners
            for node, own in scale.write(b)
        ]
    return [(b.sum(nodes, strides), weight) for nodes, weight in corners]


def node_holders(design: Any, people: People) -> Holders:
    """The people whose rows touch each node."""
    rows, nodes = design.nonzero()
    return people.take(rows).at(nodes, design.shape[1])


def node_sums(
    design: Any, curvature: np.ndarray, gradient: np.ndarray, holders: Holders
) -> NodeSums:
    """From each row's curvature and gradient."""
    return NodeSums(gradient @ design, (design.T @ (design * curvature[:, None])).tocsr(), holders)


@dataclass(frozen=True, eq=False)
class Grid:
    layout: Layout
    price: float
    prior: float  # the variance of each effect beforehand, in units of the dispersion
    dispersion: float
    effects: np.ndarray
    information: np.ndarray  # the loss's curvature in each effect; 0 at a node with too few people
    gain: float = 0.0  # the evidence that it brought, before its price

    @property
    def sources(self) -> tuple[Prepared, ...]:
        return self.layout.sources

    @property
    def is_smooth(self) -> bool:
        return all(scale.is_smooth for scale in self.layout.scales)

    def lies_along(self, axes: Sequence[Prepared]) -> bool:
        """Whether a local fit along those columns does its work, and does it better."""
        return self.is_smooth and set(self.sources) <= set(axes)

    @property
    def evidence(self) -> float:
        """Its part of the model's, but for the loss. The nodes are taken as independent."""
        penalty = self.effects @ self.effects / (self.prior * self.dispersion)
        return -0.5 * float(penalty + np.log1p(self.prior * self.information).sum()) - self.price

    @property
    def edf(self) -> float:
        return self.dispersion * float((1 - 1 / (1 + self.prior * self.information)).sum())

    def write(self, b: Builder) -> int:
        return self._interpolated(b, self.effects, 1)

    def variance(self, b: Builder) -> int:
        return self._interpolated(b, self.dispersion / (self.information + 1 / self.prior), 2)

    def _interpolated(self, b: Builder, table: np.ndarray, power: int) -> int:
        total = b.one
        for k, (node, weight) in enumerate(self.layout.corners(b)):
            factor = weight if power == 1 else b.product(weight, weight)
            total = b.product(b.lookup(node, table), factor, 1, total, k > 0)
        return total

    def part(self, names: Names) -> Part:
        kind = ("column", "pair", "interaction")[min(len(self.sources), 3) - 1]
        return Part(kind, columns_of(self.sources), " and ".join(map(names.of, self.sources)))

    def refitted(self, sums: NodeSums, share: float = 1.0) -> "Grid":
        """After `share` of a Newton step, with the prior that makes the result likeliest."""
        [used] = sums.holders.are_enough().nonzero()
        curvature, before = sums.curvature[used][:, used], self.effects[used]
        system = curvature + sparse.eye_array(len(used)) / self.prior
        gradient, inverse = (
            sums.gradient[used] - before / self.prior,
            sparse.diags_array(1 / system.diagonal()),
        )
        move = cg(system, gradient, rtol=1e-3, maxiter=50, M=inverse)[0]
        effects, information = np.zeros((2, self.layout.size))
        effects[used] = before + share * move.clip(-_LONGEST_STEP, _LONGEST_STEP)
        information[used] = curvature.diagonal()
        grid = replace(self, effects=effects, information=information)
        # MacKay's update, in which the last prior counts as one more effect.
        prior = (effects @ effects / self.dispersion + self.prior) / (
            grid.edf / self.dispersion + 1
        )
        return replace(grid, prior=float(prior))
