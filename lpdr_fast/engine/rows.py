"""Sums moments at points over one shard, as a local fit sees its rows."""

from typing import NamedTuple

import numpy as np

from ..data.samples import Shard
from ..kernels.tree import Tree
from .sums import LEAF_SIZE, Moments, WeightedTree, Windows
from .trees import build_tree
from .view import View


class Request(NamedTuple):
    """Moments in which each row counts as weight^weight_power x tilt^tilt_power."""

    moments: Moments
    weight_power: int = 1
    tilt_power: int = 1


def shard_tree(shard: Shard, view: View, workers: int) -> tuple[Tree, np.ndarray]:
    return shard.cached(
        (view, "tree"),
        lambda: build_tree(
            view.axes.values(shard.columns, workers), view.metric, LEAF_SIZE, workers
        ),
    )


def shard_tilts(shard: Shard, is_numerator: bool, view: View, workers: int) -> np.ndarray | float:
    if (start := view.start) is None:
        return 1.0
    return shard.cached(view, lambda: view.tilts(start.ratio(shard.columns, workers), is_numerator))


def weighted_tree(
    shard: Shard, is_numerator: bool, counts: bool, view: View, request: Request, workers: int
) -> WeightedTree:
    weight_power = 0 if shard.weights is None else request.weight_power
    tilt_power = 0 if view.start is None else request.tilt_power

    def build() -> WeightedTree:
        tree, order = shard_tree(shard, view, workers)
        weights = np.ones(len(shard))
        if weight_power and shard.weights is not None:
            own = shard.weights[order]
            weights *= np.abs(own) if counts and weight_power == 2 else own**weight_power
        if tilt_power:
            weights *= np.take(shard_tilts(shard, is_numerator, view, workers), order) ** tilt_power
        return WeightedTree(tree, weights)

    return shard.cached((view, weight_power, tilt_power), build)


def shard_moments(
    shard: Shard,
    is_numerator: bool,
    counts: bool,
    view: View,
    windows: Windows,
    requests: list[Request],
    workers: int,
) -> tuple[np.ndarray, ...]:
    return tuple(
        weighted_tree(shard, is_numerator, counts, view, request, workers).moments(
            windows, request.moments, workers
        )
        for request in requests
    )
