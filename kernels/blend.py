"""Blends the polynomials of nearby anchors, with weights that vary continuously."""

from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .lanes import LANES, entry, larger, load, smallest, splat, store
from .launch import Kernel
from .scratch import scratch

POINTS_PER_TASK = 1024
CLUSTER = 8  # consecutive anchors that share a box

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
    factors: np.ndarray
    below: np.ndarray  # (wanted, axes): each wanted term divided by each axis, or -1
    coefficients: np.ndarray  # (anchors, terms)
    covariances: np.ndarray  # (anchors x terms, terms), or no rows
    leverages: np.ndarray
    out: np.ndarray  # (wanted + 2, points): coefficients, leverage, distance to the nearest anchor
    nearest: np.ndarray
    out_covariance: np.ndarray  # (wanted^2, points), or no rows


class _Work(NamedTuple):
    gaps: np.ndarray
    clusters: np.ndarray
    distances: np.ndarray
    offsets: np.ndarray
    moved: np.ndarray  # (wanted, terms): takes an anchor's coefficients to the point's
    half: np.ndarray


@routine
def _measure_cluster(job: Any, work: Any, point: int, first: int, at: int) -> float:
    least = np.inf
    for j in range(0, CLUSTER, LANES):
        distance = splat(0.0)
        for a in range(len(job.per_unit)):
            gap = load(job.anchors, a, first + j) - entry(job.points, a, point)
            gap *= job.per_bandwidth[a]
            distance += gap * gap
        store(work.distances, 0, at + j, distance)
        least = min(least, smallest(distance))
    return least


@routine
def _find_neighbours(job: Any, work: Any, point: int) -> tuple[int, float]:
    """List the clusters that may count. Returns how many, and the least squared distance."""
    axes, clusters = len(job.per_unit), job.anchors.shape[1] // CLUSTER
    for j in range(0, clusters, LANES):
        distance = splat(0.0)
        for a in range(axes):
            value = entry(job.points, a, point)
            gap = larger(load(job.boxes, a, j) - value, value - load(job.boxes, axes + a, j))
            gap = larger(gap, 0.0) * job.per_bandwidth[a]
            distance += gap * gap
        store(work.gaps, 0, j, distance)
    closest, least = 0, np.inf
    for j in range(clusters):
        if entry(work.gaps, 0, j) < least:
            closest, least = j, entry(work.gaps, 0, j)
    found = int64(0)
    least = _measure_cluster(job, work, point, closest * CLUSTER, found)
    for j in range(clusters):
        if entry(work.gaps, 0, j) <= _OVERLAP * least + entry(job.boxes, 2 * axes, j):
            least = min(least, _measure_cluster(job, work, point, j * CLUSTER, found * CLUSTER))
            work.clusters[found] = j
            found += 1
    return found, least


@routine
def _add_anchor(job: Any, work: Any, point: int, anchor: int, weight: float) -> None:
    moved, axes = work.moved, len(job.per_unit)
    wanted, terms = moved.shape
    for a in range(axes):
        limit = entry(job.anchors, axes + 1, anchor) / job.per_bandwidth[a]
        gap = entry(job.points, a, point) - entry(job.anchors, a, anchor)
        work.offsets[a] = min(max(gap, -limit), limit) * job.per_unit[a]
    moved[0, 0] = 1.0
    for j in range(wanted):
        value = entry(moved, j, 0) * entry(job.coefficients, anchor, 0)
        for k in range(1, terms):
            parent, axis = entry(job.factors, k, 0), entry(job.factors, k, 1)
            term = entry(moved, j, parent) * work.offsets[axis]
            if j and entry(job.below, j, axis) >= 0:
                term += entry(moved, entry(job.below, j, axis), parent)
            moved[np.uint64(j), np.uint64(k)] = term
            value += term * entry(job.coefficients, anchor, k)
        job.out[j, point] += weight * value
    job.out[wanted, point] += weight * job.leverages[anchor]
    for i in range(wanted if len(job.covariances) else 0):
        for k in range(terms):
            work.half[k] = 0.0
        for m in range(terms):
            factor = entry(moved, i, m)
            for k in range(terms):
                work.half[k] += factor * entry(job.covariances, anchor * terms + m, k)
        for j in range(wanted):
            value = 0.0
            for k in range(terms):
                value += work.half[k] * entry(moved, j, k)
            job.out_covariance[i * wanted + j, point] += weight * value


@routine
def _blend_point(job: Any, work: Any, point: int) -> None:
    found, least = _find_neighbours(job, work, point)
    total = 0.0
    for i in range(found * CLUSTER):
        anchor = int64(work.clusters[i // CLUSTER]) * CLUSTER + i % CLUSTER
        distance = entry(work.distances, 0, i)
        support = _OVERLAP * least + entry(job.anchors, len(job.per_unit), anchor)
        if distance < support:
            weight = (1 - distance / support) ** 2
            total += weight
            _add_anchor(job, work, point, anchor, weight)
            if distance == least:
                job.nearest[point] = anchor
    for j in range(len(job.out) - 1):
        job.out[j, point] /= total
    for j in range(len(job.out_covariance)):
        job.out_covariance[j, point] /= total
    job.out[len(job.out) - 1, point] = least**0.5


@Kernel
def blend_anchors(job: BlendJob, first: int, last: int) -> None:
    one, terms = int64(1), job.coefficients.shape[1]
    work = _Work(
        scratch(one, job.boxes.shape[1]),
        np.empty(job.boxes.shape[1], np.uint32),
        scratch(one, job.anchors.shape[1]),
        np.empty(len(job.per_unit)),
        scratch(len(job.below), terms),
        np.empty(terms),
    )
    for point in range(first * POINTS_PER_TASK, min(last * POINTS_PER_TASK, job.points.shape[1])):
        _blend_point(job, work, point)
