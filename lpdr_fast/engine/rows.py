"""Sums moments at points over one shard, as a local fit sees its rows."""

from typing import NamedTuple

import numpy as np

from ..data.samples import Sample, Shard
from ..kernels.tree import Tree
from .direct import direct_moments, is_quicker_than_a_tree, kernel_rows
from .groups import Groups, sort_by_group
from .sums import LEAF_SIZE, Request, WeightedTree, Windows
from .trees import build_tree
from .view import View

_TREE_USES = 4  # a model keeps its trees, so about this many calls share what they cost


class _Grouping(NamedTuple):
    order: np.ndarray | slice  # brings each group's rows together
    groups: Groups


def _grouping(shard: Shard, view: View) -> _Grouping:
    """The groups are the pairs of a batch, or else the combinations of levels, or else one."""
    if shard.offsets is not None:
        return _Grouping(slice(None), Groups(shard.offsets, np.arange(len(shard.offsets) - 1)))
    if not view.has_strata:
        return _Grouping(slice(None), Groups.whole(len(shard)))
    return shard.cached(
        (view, "groups"), lambda: _Grouping(*sort_by_group(view.strata(shard.columns)))
    )


def reads_directly(sample: Sample, view: View, points: int, degree: int) -> bool:
    """Whether so many points' sums are quicker without a tree. It depends on no earlier call."""
    shard, rows = sample.pilot, sample.rows
    if shard.offsets is None and not view.has_strata:
        return is_quicker_than_a_tree(points, rows, rows / _TREE_USES, len(view.metric), degree)
    sizes = _grouping(shard, view).groups.sizes.astype(float)
    group_rows, tree_rows = sizes @ sizes / len(shard), float(len(shard))
    if shard.offsets is None:  # the pilot may be a subsample
        group_rows, tree_rows = group_rows * rows / len(shard), rows / _TREE_USES
    return is_quicker_than_a_tree(points, group_rows, tree_rows, len(view.metric), degree)


def _tree(shard: Shard, view: View, workers: int) -> tuple[Tree, np.ndarray]:
    def build() -> tuple[Tree, np.ndarray]:
        by_group, groups = _grouping(shard, view)
        places = view.axes.values(shard.columns, workers)[:, by_group]
        tree, order = build_tree(places, view.metric, LEAF_SIZE, workers, offsets=groups.offsets)
        return tree, order if isinstance(by_group, slice) else by_group[order]

    return shard.cached((view, "tree"), build)


def _tilts(shard: Shard, is_numerator: bool, view: View, workers: int) -> np.ndarray | None:
    if (start := view.start) is None:
        return None
    return shard.cached(
        view, lambda: np.asarray(view.tilts(start.ratio(shard.columns, workers), is_numerator))
    )


def _weighted_tree(
    shard: Shard, is_numerator: bool, counts: bool, view: View, request: Request, workers: int
) -> WeightedTree:
    weight_power = 0 if shard.weights is None else request.weight_power
    tilt_power = 0 if view.start is None else request.tilt_power

    def build() -> WeightedTree:
        tree, order = _tree(shard, view, workers)
        weights = np.ones(len(shard))
        if shard.weights is not None:
            own = shard.weights[order]
            weights = (
                np.abs(own) if counts and weight_power == 2 else own**weight_power * (own != 0)
            )
        if tilt_power and (tilts := _tilts(shard, is_numerator, view, workers)) is not None:
            weights *= tilts[order] ** tilt_power
        return WeightedTree(tree, weights, _grouping(shard, view).groups)

    return shard.cached((view, weight_power, tilt_power), build)


def shard_moments(
    shard: Shard,
    is_numerator: bool,
    counts: bool,
    view: View,
    nest: list[Windows],
    requests: list[Request],
    is_direct: bool,
    workers: int,
) -> list[list[np.ndarray]]:
    """For each of the windows about the same points, the sums of each request."""
    if not is_direct:
        trees = [
            _weighted_tree(shard, is_numerator, counts, view, own, workers) for own in requests
        ]
        return [
            [own.summed(tree, windows, workers) for tree, own in zip(trees, requests, strict=True)]
            for windows in nest
        ]
    order, groups = _grouping(shard, view)

    def arranged() -> tuple:
        factors = shard.weights, _tilts(shard, is_numerator, view, workers)
        places = view.axes.values(shard.columns, workers)[:, order]
        return places, *(None if factor is None else factor[order] for factor in factors)

    rows = kernel_rows(*shard.cached((view, "rows"), arranged))
    return direct_moments(rows, groups, counts, nest, requests, workers)
