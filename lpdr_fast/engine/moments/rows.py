"""Sums moments at points over the rows of one shard.

Whatever is built from the rows, such as their places, class weights and trees, is kept on the
shard.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...data.samples import Sample, Shard
from ...kernels.runs import StridedRows
from ...kernels.tree import Tree
from .circles import summed_around
from .direct import direct_moments, is_quicker_than_a_tree, kernel_rows
from .groups import Groups, sort_by_group
from .requests import MomentRequest, MomentSpec, MomentSums, WindowSet
from .sums import LEAF_SIZE, WeightedTree
from .trees import build_tree
from .view import LocalView

_TREE_USES = 4  # A model keeps its trees, so about this many calls share their cost.


class _Grouping(NamedTuple):
    order: np.ndarray | slice  # This brings each group's rows together.
    groups: Groups


def _grouping(shard: Shard, view: LocalView) -> _Grouping:
    """Returns the shard's groups: the pairs of a batch, or combinations of levels, or one."""
    if shard.offsets is not None:
        return _Grouping(slice(None), Groups(shard.offsets, are_numbered=True))
    if not view.has_strata:
        return _Grouping(slice(None), Groups.whole(len(shard)))
    return shard.cached(
        (view, "groups"), lambda: _Grouping(*sort_by_group(view.strata(shard.columns)))
    )


def reads_directly(sample: Sample, view: LocalView, points: int, degree: int) -> bool:
    """Returns whether so many points' sums are quicker without a tree.

    It ignores whether a tree exists already, so that no result depends on earlier calls.
    """
    shard, rows = sample.pilot, sample.rows
    if shard.offsets is None and not view.has_strata:
        return is_quicker_than_a_tree(points, rows, rows / _TREE_USES, len(view.metric), degree)
    sizes = _grouping(shard, view).groups.sizes.astype(float)
    group_rows, tree_rows = sizes @ sizes / len(shard), float(len(shard))
    if shard.offsets is None:  # The shard may be only a subsample of the rows.
        group_rows, tree_rows = group_rows * rows / len(shard), rows / _TREE_USES
    return is_quicker_than_a_tree(points, group_rows, tree_rows, len(view.metric), degree)


def _tree(shard: Shard, view: LocalView, workers: int) -> tuple[Tree, np.ndarray]:
    """Returns the tree of the shard's rows, and each one's original position."""

    def build() -> tuple[Tree, np.ndarray]:
        by_group, groups = _grouping(shard, view)
        places = view.axes.values(shard.columns, workers)[:, by_group]
        tree, order = build_tree(places, view.metric, LEAF_SIZE, workers, offsets=groups.offsets)
        return tree, order if isinstance(by_group, slice) else by_group[order]

    return shard.cached((view, "tree"), build)


def _class_weights(
    shard: Shard, is_numerator: bool, view: LocalView, workers: int
) -> np.ndarray | None:
    if (start := view.start) is None:
        return None
    return shard.cached(
        view,
        lambda: np.asarray(view.class_weights(start.ratio(shard.columns, workers), is_numerator)),
    )


def _weighted_tree(
    shard: Shard, is_numerator: bool, counts: bool, view: LocalView, workers: int, spec: MomentSpec
) -> WeightedTree:
    """Returns the tree with the row weights and class weights raised to the powers in `spec`."""
    weight_power = 0 if shard.weights is None else spec.weight_power
    class_power = 0 if view.start is None else spec.class_power

    def build() -> WeightedTree:
        tree, order = _tree(shard, view, workers)
        weights = np.ones(len(shard))
        if shard.weights is not None:
            weights = shard.weights[order]
            if counts and weight_power == 2:
                weights = np.abs(weights)
            else:
                weights = weights**weight_power * (weights != 0)
        class_weights = _class_weights(shard, is_numerator, view, workers) if class_power else None
        if class_weights is not None:
            weights *= class_weights[order] ** class_power
        return WeightedTree(tree, weights, _grouping(shard, view).groups)

    return shard.cached((view, weight_power, class_power), build)


def _dense_rows(
    shard: Shard, is_numerator: bool, view: LocalView, workers: int
) -> tuple[StridedRows, Groups]:
    """Returns the rows sorted by group, for sums with no tree, and those groups."""
    order, groups = _grouping(shard, view)
    parts: list[Any] = [
        view.axes.values(shard.columns, workers),
        shard.weights,
        _class_weights(shard, is_numerator, view, workers),
    ]
    if not isinstance(order, slice):
        parts = [None if part is None else part.take(order, axis=-1) for part in parts]
    return kernel_rows(*parts), groups


def shard_moments(
    shard: Shard,
    is_numerator: bool,
    counts: bool,
    view: LocalView,
    window_set: WindowSet,
    request: MomentRequest,
    is_direct: bool,
    workers: int,
) -> MomentSums:
    """Returns the requested sums over a shard's rows. `counts` tells if weights count rows."""
    if is_direct:
        rows = shard.cached(
            (view, "rows"), partial(_dense_rows, shard, is_numerator, view, workers)
        )
        return summed_around(
            window_set,
            view.periods,
            lambda image: direct_moments(*rows, counts, image, request, workers),
        )
    trees = partial(_weighted_tree, shard, is_numerator, counts, view, workers)
    return summed_around(
        window_set, view.periods, lambda image: request.from_trees(image, trees, workers)
    )
