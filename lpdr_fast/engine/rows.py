"""Sums moments at points over one shard, as a local fit sees its rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.samples import Shard
from ..kernels.tree import Tree
from .scaling import Scaling
from .start import Tilt
from .sums import LEAF_SIZE, Moments, WeightedTree, Windows
from .trees import build_tree


@dataclass(frozen=True, eq=False)
class View:
    """The axes that a local fit works on, and the tilt that its start gives the rows."""

    axes: np.ndarray
    metric: np.ndarray  # shapes the trees' nodes like the windows
    scaling: Scaling | None = None
    tilt: Tilt | None = None
    strata: np.ndarray | None = None  # for each column: how far it moves a row along the first axis

    def coordinates(self, columns: np.ndarray) -> np.ndarray:
        if self.scaling is None:
            return columns if len(self.axes) == len(columns) else columns[self.axes]
        places = self.scaling.clip(columns, self.axes)
        if self.strata is not None:
            places[0] += np.einsum("a,ar->r", self.strata, columns)
            outside = (columns < self.scaling.low[:, None]) | (columns > self.scaling.high[:, None])
            places[0, outside.any(0)] = self.scaling.low[self.axes[0]]
        return places


class Request(NamedTuple):
    """Moments in which each row counts as weight^weight_power x tilt^tilt_power."""

    moments: Moments
    weight_power: int = 1
    tilt_power: int = 1


def shard_tree(shard: Shard, view: View, workers: int) -> tuple[Tree, np.ndarray]:
    return shard.cached(
        (view.axes.tobytes(), view.metric.tobytes(), view.scaling),
        lambda: build_tree(view.coordinates(shard.columns), view.metric, LEAF_SIZE, workers),
    )


def weighted_tree(
    shard: Shard, is_numerator: bool, view: View, request: Request, workers: int
) -> WeightedTree:
    weight_power = 0 if shard.weights is None else request.weight_power
    tilt_power = 0 if view.tilt is None else request.tilt_power

    def build() -> WeightedTree:
        tree, order = shard_tree(shard, view, workers)
        weights = np.ones(len(shard))
        if weight_power and shard.weights is not None:
            weights *= shard.weights[order] ** weight_power
        if tilt_power and view.tilt is not None:
            weights *= view.tilt.of_shard(shard, is_numerator, workers)[order] ** tilt_power
        return WeightedTree(tree, weights)

    return shard.cached((view, weight_power, tilt_power), build)


def shard_moments(
    shard: Shard,
    is_numerator: bool,
    view: View,
    windows: Windows,
    requests: list[Request],
    workers: int,
) -> tuple[np.ndarray, ...]:
    return tuple(
        weighted_tree(shard, is_numerator, view, request, workers).moments(
            windows, request.moments, workers
        )
        for request in requests
    )
