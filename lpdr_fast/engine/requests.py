"""What a local fit asks of a sample: sums over the windows about some points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..kernels.window import Sums
from .groups import Groups
from .sums import NO_POLYNOMIAL, Moments, WeightedTree, Windows

__all__ = ["Answer", "Nest", "Request", "Sums"]

Answer = list[list[np.ndarray]]  # for each window of a nest, each of the request's sums


@dataclass(eq=False)
class Nest:
    """Windows of several bandwidths about the same points."""

    windows: list[Windows]
    positions: np.ndarray | slice  # of these points, among all
    groups: Groups
    count: int
    width: int  # with the padding

    def by_point(self, *values: Any) -> np.ndarray:
        """A row for each value, which is one number, or one for each fit of a batch."""
        rows = np.empty((len(values), self.width))
        for i, own in enumerate(values):
            if isinstance(own, np.ndarray):
                rows[i, : self.count] = own[self.groups.keys].repeat(self.groups.sizes)
                rows[i, self.count :] = 1
            else:
                rows[i] = own
        return rows


class Request(NamedTuple):
    sums: tuple[Sums, ...]
    cone: int  # as in Moments
    weight: Any  # row weights are divided by it: one number, or one for each fit of a batch
    design_effect: float  # multiplies the sums under squared weights
    polynomial: np.ndarray = NO_POLYNOMIAL  # for a request of one sum that has one
    scan_only: bool = False

    def factor(self, nest: Nest, sums: Sums, class_weight: Any) -> np.ndarray:
        """For each point, on sums whose weights and tilts have not been divided."""
        factor = self.weight**-sums.weight_power * np.float_power(class_weight, -sums.class_power)
        return nest.by_point(factor * (self.design_effect if sums.weight_power == 2 else 1))

    def from_trees(
        self,
        nest: Nest,
        tree_for: Callable[[Sums], WeightedTree],
        workers: int,
        class_weight: float = 1.0,
    ) -> Answer:
        """`tree_for` gives the rows under the right powers. Tilts are divided by `class_weight`."""
        answer: Answer = [[] for _ in nest.windows]
        for own in self.sums:
            moments = Moments(own.order, own.power, self.cone, self.polynomial, self.scan_only)
            factor = self.factor(nest, own, class_weight)
            for found, windows in zip(answer, nest.windows, strict=True):
                sums = tree_for(own).moments(windows, moments, workers)
                found.append(np.multiply(sums, factor, out=sums))
        return answer
