"""Describes what a local fit asks of a sample: moments over the windows about some points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...kernels.window import MomentSpec
from .groups import Groups
from .sums import NO_POLYNOMIAL, Moments, WeightedTree, Windows

__all__ = ["MomentRequest", "MomentSpec", "MomentSums", "WindowSet"]

# Entry [i][j] holds the jth family of moments for the ith bandwidth, with shape (monomials, points
# + padding).
MomentSums = list[list[np.ndarray]]


@dataclass(eq=False)
class WindowSet:
    """Windows of several bandwidths about the same points."""

    windows: list[Windows]
    positions: np.ndarray | slice  # These are the points' positions among all the points.
    groups: Groups
    count: int
    width: int  # This is the count with the padding.

    def by_point(self, *values: Any) -> np.ndarray:
        """Returns a row over the points for each value: one number, or one for each pair."""
        rows = np.empty((len(values), self.width))
        for i, value in enumerate(values):
            if isinstance(value, np.ndarray):
                rows[i, : self.count] = value[self.groups.keys].repeat(self.groups.sizes)
                rows[i, self.count :] = 1
            else:
                rows[i] = value
        return rows


class MomentRequest(NamedTuple):
    """The families of moments to sum, and how to scale them."""

    sums: tuple[MomentSpec, ...]
    cone: int  # This is 1 where K is 1 - |u|, and 0 where it is 1 - |u|^2.
    weight: Any  # Row weights are divided by this: one number, or one for each pair of a batch.
    design_effect: float  # This multiplies the sums under squared weights.
    polynomial: np.ndarray = NO_POLYNOMIAL  # This and `scan_only` are as in `Moments`.
    scan_only: bool = False

    def factor(self, window_set: WindowSet, spec: MomentSpec, class_scale: Any) -> np.ndarray:
        """Returns each point's factor on raw sums, which divides both kinds of weight."""
        factor = self.weight**-spec.weight_power * np.float_power(class_scale, -spec.class_power)
        return window_set.by_point(factor * (self.design_effect if spec.weight_power == 2 else 1))

    def from_trees(
        self,
        window_set: WindowSet,
        tree_for: Callable[[MomentSpec], WeightedTree],
        workers: int,
        class_scale: float = 1.0,
    ) -> MomentSums:
        """Returns the sums, from the trees that `tree_for` gives for each power of the weights.

        The class weights in those trees are divided by `class_scale`.
        """
        results: MomentSums = [[] for _ in window_set.windows]
        for spec in self.sums:
            moments = Moments(spec.order, spec.power, self.cone, self.polynomial, self.scan_only)
            factor = self.factor(window_set, spec, class_scale)
            for result, windows in zip(results, window_set.windows, strict=True):
                sums = tree_for(spec).moments(windows, moments, workers)
                sums *= factor
                result.append(sums)
        return results
