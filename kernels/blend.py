"""Blends the polynomials of nearby anchors, with weights that vary continuously.

Anchors come in clusters of LANES neighbours, one to a lane.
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
    smaller,
    smallest,
    splat,
    store,
    total,
)
from .launch import Kernel
from .scratch import scratch

POINTS_PER_TASK = 1024

# An anchor counts out to a squared distance of this many times the nearest one's, plus its own
# cell's squared radius. So some anchor always counts, however far away the point is.
_OVERLAP = 1.25


class BlendJob(NamedTuple):
    """Distances are in bandwidths."""

    points: np.ndarray  # (axes, points)
    per_bandwidth: np.ndarray
    per_unit: np.ndarray
    anchors: np.ndarray  # (axes + 2, anchors): place, the cell's squared radius, greatest offset
    boxes: np.ndarray  # (2 x axes + 1, clusters + padding): low, high, greatest squared radius
    groups: np.ndarray  # likewise, of LANES clusters each. Spare boxes lie at infinity
    factors: np.ndarray
    below: np.ndarray  # (wanted, axes): each wanted term divided by each axis, or -1
    coefficients: np.ndarray  # (clusters, (terms + 1) x LANES), the leverage last
    covariances: np.ndarray  # (terms^2, anchors), or no rows
    out: np.ndarray  # (wanted + 2, points): coefficients, leverage, distance to the nearest anchor
    nearest: np.ndarray
    out_covariance: np.ndarray  # (wanted^2, points), or no rows


class _Work(NamedTuple):
    clusters: (
        np.ndarray
    )  # each group's squared distance; the clusters, and the groups, that may count
    offsets: np.ndarray
    moved: np.ndarray  # (wanted x terms, LANES): takes an anchor's coefficients to the point's
    half: np.ndarray
    sums: np.ndarray  # of the coefficients, the leverage, then the covariance


@routine
def _distances(anchors: Any, points: Any, per_bandwidth: Any, first: int, point: int) -> Any:
    distance = splat(0.0)
    for a in range(len(per_bandwidth)):
        gap = (load(anchors, a, first) - entry(points, a, point)) * per_bandwidth[a]
        distance += gap * gap
    return distance


@routine
def _box_distances(boxes: Any, points: Any, per_bandwidth: Any, first: int, point: int) -> Any:
    axes, distance = len(per_bandwidth), splat(0.0)
    for a in range(axes):
        value = entry(points, a, point)
        gap = larger(load(boxes, a, first) - value, value - load(boxes, axes + a, first))
        gap = larger(gap, 0.0) * per_bandwidth[a]
        distance += gap * gap
    return distance


@inlined
def _find_clusters(job: Any, work: Any, point: int) -> tuple[int, float]:
    """List the clusters that may count. Returns how many, and the least squared distance."""
    axes, gaps, numbers = len(job.per_unit), splat(np.inf), splat(0.0)
    for j in range(0, job.groups.shape[1], LANES):
        distance = _box_distances(job.groups, job.points, job.per_bandwidth, j, point)
        store(work.clusters, 0, j, distance)
        numbers = if_above(gaps, distance, lane_numbers() + float(j), numbers)
        gaps = smaller(gaps, distance)
    group = int64(smallest(if_above(gaps, smallest(gaps), np.inf, numbers))) * LANES
    gaps = _box_distances(job.boxes, job.points, job.per_bandwidth, group, point)
    closest = (
        group + int64(smallest(if_above(gaps, smallest(gaps), np.inf, lane_numbers())))
    ) * LANES
    closest = min(closest, job.anchors.shape[1] - LANES)
    least = smallest(_distances(job.anchors, job.points, job.per_bandwidth, closest, point))
    near = found = 0
    for j in range(0, job.groups.shape[1], LANES):
        room = _OVERLAP * least + larger(load(job.groups, 2 * axes, j), 1e-300)
        room -= load(work.clusters, 0, j)
        store(work.clusters, 2, near, packed(lane_numbers() + float(j), room))
        near += count_positive(room)
    for i in range(near):
        j = int64(entry(work.clusters, 2, i)) * LANES
        room = _OVERLAP * least + larger(load(job.boxes, 2 * axes, j), 1e-300)
        room -= _box_distances(job.boxes, job.points, job.per_bandwidth, j, point)
        store(work.clusters, 1, found, packed(lane_numbers() + float(j), room))
        found += count_positive(room)
    gaps, numbers = splat(np.inf), splat(0.0)
    for i in range(found):
        first = int64(entry(work.clusters, 1, i)) * LANES
        distance = _distances(job.anchors, job.points, job.per_bandwidth, first, point)
        numbers = if_above(gaps, distance, lane_numbers() + float(first), numbers)
        gaps = smaller(gaps, distance)
    least = smallest(gaps)
    job.nearest[point] = smallest(if_above(gaps, least, np.inf, numbers))
    return found, least


@routine
def _add_covariance(covariances: Any, work: Any, first: int, wanted: int, weight: Any) -> None:
    terms = len(work.half)
    for i in range(wanted):
        for k in range(terms):
            value = splat(0.0)
            for m in range(terms):
                value += load(work.moved, i * terms + m, 0) * load(
                    covariances, k * terms + m, first
                )
            store(work.half, k, 0, value * weight)
        for j in range(wanted):
            row = wanted + 1 + i * wanted + j
            value = load(work.sums, row, 0)
            for k in range(terms):
                value += load(work.half, k, 0) * load(work.moved, j * terms + k, 0)
            store(work.sums, row, 0, value)


@inlined
def _add_cluster(job: Any, work: Any, point: int, first: int, weight: Any) -> None:
    moved, axes, wanted, terms = work.moved, len(job.per_unit), len(job.below), len(work.half)
    cluster = first // LANES
    for a in range(axes):
        limit = load(job.anchors, axes + 1, first) * (1 / job.per_bandwidth[a])
        gap = entry(job.points, a, point) - load(job.anchors, a, first)
        store(work.offsets, a, 0, smaller(larger(gap, 0.0 - limit), limit) * job.per_unit[a])
    for j in range(wanted):
        value = load(moved, j * terms, 0) * load(job.coefficients, cluster, 0)
        for k in range(1, terms):
            parent, axis = entry(job.factors, k, 0), entry(job.factors, k, 1)
            term = load(moved, j * terms + parent, 0) * load(work.offsets, axis, 0)
            if j and entry(job.below, j, axis) >= 0:
                term += load(moved, entry(job.below, j, axis) * terms + parent, 0)
            store(moved, j * terms + k, 0, term)
            value += term * load(job.coefficients, cluster, k * LANES)
        store(work.sums, j, 0, load(work.sums, j, 0) + weight * value)
    leverage = weight * load(job.coefficients, cluster, terms * LANES)
    store(work.sums, wanted, 0, load(work.sums, wanted, 0) + leverage)
    if len(job.covariances):
        _add_covariance(job.covariances, work, first, wanted, weight)


@routine
def _blend_points(job: Any, work: Any, start: int, stop: int) -> None:
    wanted = len(job.below)
    store(work.moved, 0, 0, splat(1.0))
    for point in range(start, stop):
        found, least = _find_clusters(job, work, point)
        weights = splat(0.0)
        for i in range(found):
            first = int64(entry(work.clusters, 1, i)) * LANES
            distance = _distances(job.anchors, job.points, job.per_bandwidth, first, point)
            support = _OVERLAP * least + load(job.anchors, len(job.per_unit), first)
            if count_positive(support - distance):
                share = if_above(support, distance, 1.0 - distance / support, 0.0)
                weights += share * share
                _add_cluster(job, work, point, first, share * share)
        for j in range(len(work.sums)):
            value = total(load(work.sums, j, 0)) / total(weights)
            store(work.sums, j, 0, splat(0.0))
            if j <= wanted:
                job.out[j, point] = value
            else:
                job.out_covariance[j - wanted - 1, point] = value
        job.out[wanted + 1, point] = np.sqrt(least)


@Kernel
def blend_anchors(job: BlendJob, first: int, last: int) -> None:
    terms, wanted, width = len(job.factors), len(job.below), int64(LANES)
    work = _Work(
        scratch(int64(3), job.boxes.shape[1] + LANES),
        scratch(len(job.per_unit), width),
        scratch(wanted * terms, width),
        scratch(terms, width),
        scratch(wanted + 1 + len(job.out_covariance), width),
    )
    _blend_points(job, work, first * POINTS_PER_TASK, min(last * POINTS_PER_TASK, len(job.nearest)))
