"""Blends the polynomials of nearby anchors, with weights that vary continuously.

Let d be a point's squared distance to an anchor, and d0 that to its nearest anchor. The anchor has
the weight (1 - d / s)^2 where d < s, for s = _OVERLAP d0 + the squared radius of its cell. The
result is the weighted mean of the anchors' polynomials, each expanded about the point.

Points come in the leaves of a tree. A leaf lists its anchors once, and its points then go through
that list LANES at a time. An anchor that does not count adds an exact zero, so a point's result
does not depend on its neighbours.
"""

from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .lanes import (
    LANES,
    count_positive,
    entry,
    if_above,
    lane_numbers,
    larger,
    load,
    packed,
    root,
    smaller,
    smallest,
    splat,
    store,
)
from .launch import Kernel
from .scratch import scratch
from .tree import START, STOP, Tree

LEAVES_PER_TASK = 32

# This exceeds 1, so that some anchor always counts, however far away the point is.
_OVERLAP = 1.25


class BlendJob(NamedTuple):
    """The points and the anchors. Distances are in bandwidths, and a bundle is LANES anchors."""

    points: Tree
    leaves: np.ndarray
    order: np.ndarray  # This tells where each of the tree's points goes in the results.
    per_bandwidth: np.ndarray
    per_scale: np.ndarray
    # (axes + 2, anchors): the rows are the place, the cell's squared radius, and the greatest
    # offset at which the polynomial is evaluated.
    anchors: np.ndarray
    # (2 x axes + 1, bundles + padding): the rows are the low and high corners of each bundle's box,
    # and its greatest squared radius.
    bundles: np.ndarray
    factors: np.ndarray  # This is `Tables.factors`.
    below: np.ndarray  # (wanted, axes): these are the first rows of `Basis.below`.
    coefficients: np.ndarray  # (anchors, terms + 1): the leverage comes last.
    covariances: np.ndarray  # (anchors, terms^2), or no rows
    # (wanted + 2, points): the rows are the coefficients, the leverage, and the distance to the
    # nearest anchor.
    out: np.ndarray
    nearest: np.ndarray  # Each point's nearest anchor is written here.
    out_covariance: np.ndarray  # (wanted^2, points), or no rows


class _BlendScratch(NamedTuple):
    # The rows hold each bundle's squared distance to the leaf, the bundles near the leaf, and the
    # anchors near it.
    lists: np.ndarray
    distances: np.ndarray  # (1, anchors x LANES): these are squared, and go to the listed anchors.
    places: np.ndarray  # (axes, LANES)
    offsets: np.ndarray
    # (wanted x terms, LANES): this matrix M turns an anchor's coefficients into the points'.
    moved: np.ndarray
    half: np.ndarray  # This holds a row of M times the anchor's covariance.
    # The rows are the coefficients, the leverage, the covariance, and then the distance to the
    # nearest anchor and its number.
    sums: np.ndarray


@routine
def _distance_bounds(
    boxes: Any, per_bandwidth: Any, leaf: int, table: Any, high: int, first: int
) -> Any:
    """Returns the least and the greatest squared distance from a leaf to LANES boxes.

    The boxes' low corners begin at row 0 of `table`, and their high corners at row `high`. So with
    `high` = 0 they are points.
    """
    near = far = splat(0.0)
    for a in range(len(per_bandwidth)):
        below = load(table, a, first) - entry(boxes, leaf, 2 * a + 1)
        above = entry(boxes, leaf, 2 * a) - load(table, high + a, first)
        least = larger(larger(below, above), 0.0) * per_bandwidth[a]
        most = smaller(below, above) * per_bandwidth[a]
        near, far = near + least * least, far + most * most
    return near, far


@inlined
def _list_bundles(bundles: Any, lists: Any, reach: float) -> int:
    """Lists the bundles within `reach` of the leaf, plus their radius. Returns how many."""
    listed = 0
    for j in range(0, bundles.shape[1], LANES):
        room = reach + larger(load(bundles, len(bundles) - 1, j), 1e-300) - load(lists, 0, j)
        store(lists, 1, listed, packed(lane_numbers() + float(j), room))
        listed += count_positive(room)
    return listed


@inlined
def _list_anchors(job: Any, lists: Any, leaf: int) -> int:
    """Lists the anchors that may count for a point of the leaf, and returns how many."""
    boxes, scales, axes, zero = job.points.boxes, job.per_bandwidth, len(job.per_scale), int64(0)
    bound = splat(np.inf)  # This bounds every point's squared distance to its nearest anchor.
    for j in range(0, job.bundles.shape[1], LANES):
        near, far = _distance_bounds(boxes, scales, leaf, job.bundles, axes, j)
        store(lists, 0, j, near)
        bound = smaller(bound, far)
    count, listed = _list_bundles(job.bundles, lists, _OVERLAP * smallest(bound)), 0
    for i in range(count):
        first = int64(entry(lists, 1, i)) * LANES
        bound = smaller(bound, _distance_bounds(boxes, scales, leaf, job.anchors, zero, first)[1])
    reach = _OVERLAP * smallest(bound)
    for i in range(count):
        first = int64(entry(lists, 1, i)) * LANES
        room = reach + larger(load(job.anchors, axes, first), 1e-300)
        room -= _distance_bounds(boxes, scales, leaf, job.anchors, zero, first)[0]
        store(lists, 2, listed, packed(lane_numbers() + float(first), room))
        listed += count_positive(room)
    return listed


@routine
def _add_covariance(covariances: Any, work: Any, anchor: int, wanted: int, weight: Any) -> None:
    """Adds `weight` times M C M' to the sums, where C is the anchor's covariance."""
    terms = len(work.half)
    for i in range(wanted):
        for k in range(terms):
            value = splat(0.0)
            for m in range(terms):
                covariance = entry(covariances, anchor, k * terms + m)
                value += load(work.moved, i * terms + m, 0) * covariance
            store(work.half, k, 0, value * weight)
        for j in range(wanted):
            row = wanted + 1 + i * wanted + j
            value = load(work.sums, row, 0)
            for k in range(terms):
                value += load(work.half, k, 0) * load(work.moved, j * terms + k, 0)
            store(work.sums, row, 0, value)


@inlined
def _add_anchor(job: Any, work: Any, anchor: int, weight: Any) -> None:
    """Expands an anchor's polynomial about LANES points, and adds it to their sums."""
    moved, axes, wanted, terms = work.moved, len(job.per_scale), len(job.below), len(work.half)
    for a in range(axes):
        limit = entry(job.anchors, axes + 1, anchor) * (1 / job.per_bandwidth[a])
        gap = load(work.places, a, 0) - entry(job.anchors, a, anchor)
        store(work.offsets, a, 0, smaller(larger(gap, -limit), limit) * job.per_scale[a])
    for j in range(wanted):
        value = load(moved, j * terms, 0) * entry(job.coefficients, anchor, 0)
        for k in range(1, terms):
            parent, axis = entry(job.factors, k, 0), entry(job.factors, k, 1)
            term = load(moved, j * terms + parent, 0) * load(work.offsets, axis, 0)
            if j and entry(job.below, j, axis) >= 0:
                term += load(moved, entry(job.below, j, axis) * terms + parent, 0)
            store(moved, j * terms + k, 0, term)
            value += term * entry(job.coefficients, anchor, k)
        store(work.sums, j, 0, load(work.sums, j, 0) + weight * value)
    leverage = weight * entry(job.coefficients, anchor, terms)
    store(work.sums, wanted, 0, load(work.sums, wanted, 0) + leverage)
    if len(job.covariances):
        _add_covariance(job.covariances, work, anchor, wanted, weight)


@inlined
def _blend_places(job: Any, work: Any, count: int) -> None:
    """Blends the `count` listed anchors at the LANES points in `work.places`."""
    axes, sums = len(job.per_scale), len(work.sums) - 2
    least, nearest, weights = splat(np.inf), splat(0.0), splat(0.0)
    for i in range(count):
        number, distance = entry(work.lists, 2, i), splat(0.0)
        for a in range(axes):
            gap = load(work.places, a, 0) - entry(job.anchors, a, int64(number))
            gap *= job.per_bandwidth[a]
            distance += gap * gap
        store(work.distances, 0, i * LANES, distance)
        least, nearest = smaller(distance, least), if_above(least, distance, number, nearest)
    for j in range(sums):
        store(work.sums, j, 0, splat(0.0))
    for i in range(count):
        anchor, distance = int64(entry(work.lists, 2, i)), load(work.distances, 0, i * LANES)
        support = _OVERLAP * least + entry(job.anchors, axes, anchor)
        if count_positive(support - distance):
            share = if_above(support, distance, 1.0 - distance / support, 0.0)
            weights += share * share
            _add_anchor(job, work, anchor, share * share)
    for j in range(sums):
        store(work.sums, j, 0, load(work.sums, j, 0) / weights)
    store(work.sums, sums, 0, root(least))
    store(work.sums, sums + 1, 0, nearest)


@routine
def _blend_leaf(job: Any, work: Any, leaf: int) -> None:
    wanted, sums, columns = len(job.below), len(work.sums) - 2, job.points.columns
    count, stop = _list_anchors(job, work.lists, leaf), int64(job.points.nodes[leaf, STOP])
    store(work.moved, 0, 0, splat(1.0))
    for first in range(int64(job.points.nodes[leaf, START]), stop, LANES):
        for a in range(len(columns)):  # Spare lanes repeat the first point.
            spare, size = entry(columns, a, first), float(stop - first)
            store(work.places, a, 0, if_above(size, lane_numbers(), load(columns, a, first), spare))
        _blend_places(job, work, count)
        for lane in range(min(LANES, stop - first)):
            point = job.order[first + lane]
            for j in range(wanted + 1):
                job.out[j, point] = entry(work.sums, j, lane)
            for j in range(len(job.out_covariance)):
                job.out_covariance[j, point] = entry(work.sums, wanted + 1 + j, lane)
            job.out[wanted + 1, point] = entry(work.sums, sums, lane)
            job.nearest[point] = entry(work.sums, sums + 1, lane)


@Kernel
def blend_anchors(job: BlendJob, first: int, last: int) -> None:
    terms, wanted, width = len(job.factors), len(job.below), int64(LANES)
    work = _BlendScratch(
        scratch(int64(3), job.anchors.shape[1] + 2 * LANES),
        scratch(int64(1), job.anchors.shape[1] * LANES),
        scratch(len(job.per_scale), width),
        scratch(len(job.per_scale), width),
        scratch(wanted * terms, width),
        scratch(terms, width),
        scratch(wanted + 3 + len(job.out_covariance), width),
    )
    for i in range(first * LEAVES_PER_TASK, min(last * LEAVES_PER_TASK, len(job.leaves))):
        _blend_leaf(job, work, job.leaves[i])
