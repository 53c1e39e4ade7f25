"""Sums moments at points over one shard, as a local fit sees its rows."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.samples import Sample, Shard
from ..kernels.runs import Rows
from ..kernels.tree import Tree
from .circles import summed_around
from .direct import direct_moments, is_quicker_than_a_tree, kernel_rows
from .groups import Groups, sort_by_group
from .requests import Answer, Nest, Request, Sums
from .sums import LEAF_SIZE, WeightedTree
from .trees import build_tree
from .view import View

_TREE_USES = 4  # a model keeps its trees, so about this many calls share what they cost


class _Grouping(NamedTuple):
    order: np.ndarray | slice  # brings each group's rows together
    groups: Groups


def _grouping(shard: Shard, view: View) -> _Grouping:
    """The groups are the pairs of a batch, or else the combinations of levels, or else one."""
    if shard.offsets is not None:
        return _Grouping(slice(None), Groups(shard.offsets, are_numbered=True))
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


def _class_weights(shard: Shard, is_numerator: bool, view: View, workers: int) -> np.ndarray | None:
    if (start := view.start) is None:
        return None
    return shard.cached(
        view,
        lambda: np.asarray(view.class_weights(start.ratio(shard.columns, workers), is_numerator)),
    )


def _weighted_tree(
    shard: Shard, is_numerator: bool, counts: bool, view: View, workers: int, sums: Sums
) -> WeightedTree:
    weight_power = 0 if shard.weights is None else sums.weight_power
    class_power = 0 if view.start is None else sums.class_power

    def build() -> WeightedTree:
        tree, order = _tree(shard, view, workers)
        weights = np.ones(len(shard))
        if shard.weights is not None:
            own = shard.weights[order]
            weights = (
                np.abs(own) if counts and weight_power == 2 else own**weight_power * (own != 0)
            )
        if (
            class_power
            and (class_weights := _class_weights(shard, is_numerator, view, workers)) is not None
        ):
            weights *= class_weights[order] ** class_power
        return WeightedTree(tree, weights, _grouping(shard, view).groups)

    return shard.cached((view, weight_power, class_power), build)


def _dense_rows(shard: Shard, is_numerator: bool, view: View, workers: int) -> tuple[Rows, Groups]:
    order, groups = _grouping(shard, view)
    parts: list[Any] = [
        view.axes.values(shard.columns, workers),
        shard.weights,
        _class_weights(shard, is_numerator, view, workers),
    ]
    if not isinstance(order, slice):
        parts = [None if own is None else own.take(order, axis=-1) for own in parts]
    return kernel_rows(*parts), groups


def shard_moments(
    shard: Shard,
    is_numerator: bool,
    counts: bool,
    view: View,
    nest: Nest,
    request: Request,
    is_direct: bool,
    workers: int,
) -> Answer:
    if is_direct:
        rows = shard.cached(
            (view, "rows"), partial(_dense_rows, shard, is_numerator, view, workers)
        )
        return summed_around(
            nest, view.periods, lambda own: direct_moments(*rows, counts, own, request, workers)
        )
    trees = partial(_weighted_tree, shard, is_numerator, counts, view, workers)
    return summed_around(nest, view.periods, lambda own: request.from_trees(own, trees, workers))
