"""Sums moments at points by reading every row of their group, and tells when that beats a tree."""

from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..kernels.direct import DirectJob, sum_directly
from ..kernels.lanes import LANES
from ..kernels.launch import task_count
from ..kernels.runs import Rows
from ..kernels.window import Form, Sums, code_for, moments_of
from .basis import count_terms
from .groups import Groups
from .sums import LEAF_SIZE, Request, Windows, workers_for

MOST_MOMENTS = 170  # in S; with more, the code is slow to compile and a tree's blocks are faster
_TASK_NANOSECONDS = 50_000
_NO_FACTOR = np.empty((0, 0))

# What a tree costs: its calls, each row that is put in it, and each point's walk.
_TREE_NANOSECONDS, _ROW_NANOSECONDS, _WALK_NANOSECONDS = 100_000, 40, 100


def kernel_rows(
    places: np.ndarray, weights: np.ndarray | None = None, tilts: np.ndarray | None = None
) -> Rows:
    """Of a matrix of shape (axes, rows), which is not copied if either of its layouts is dense."""
    axes, count = places.shape
    factors = (_NO_FACTOR if factor is None else factor[None] for factor in (weights, tilts))
    if places.flags.f_contiguous:
        return Rows(places.T.reshape(1, -1), axes, axes, 1, *factors)
    return Rows(places.reshape(1, -1), axes, 1, count, *factors)


def _point_nanoseconds(rows: float, axes: int, moments: int) -> float:
    return 20 + rows * (0.4 + 0.25 * axes + 0.05 * moments) / LANES


def is_quicker_than_a_tree(
    points: int, group_rows: float, tree_rows: float, axes: int, degree: int
) -> bool:
    """Each point reads `group_rows`. The alternative is to put `tree_rows` in trees first."""
    moments = count_terms(axes, 2 * degree)
    each = _point_nanoseconds(group_rows, axes, moments)
    # A tree scans only the leaves at a window's rim, which are more of them the more axes it has.
    walk = _WALK_NANOSECONDS + each * min(1.5 * (LEAF_SIZE / group_rows) ** (1 / max(axes, 1)), 1)
    tree = _TREE_NANOSECONDS + _ROW_NANOSECONDS * tree_rows + points * walk
    return axes > 0 and moments <= MOST_MOMENTS and points * each < tree


class _Layout(NamedTuple):
    code: int
    targets: np.ndarray  # as in DirectJob
    parts: list[slice]  # each request's rows among the sums


@lru_cache(maxsize=256)
def _layout(form: Form) -> _Layout:
    targets = np.array([(moment.row, moment.request) for moment in moments_of(form)])
    ends = accumulate((count_terms(form.axes, own.order) for own in form.requests), initial=0)
    return _Layout(code_for(form), targets, [slice(*pair) for pair in pairwise(ends)])


def _widest_first(bandwidths: list[np.ndarray]) -> np.ndarray:
    """As `DirectJob.nested`. A window inside the last one need read only that one's rows."""
    if len(bandwidths) == 1:
        return np.zeros((1, 2), dtype=np.int64)
    order = np.argsort(-np.log(bandwidths).sum(1), kind="stable")
    is_inside = (np.diff(np.take(bandwidths, order, axis=0), axis=0) <= 0).all(1)
    return np.column_stack([order, np.append(False, is_inside)])


def direct_moments(
    rows: Rows,
    groups: Groups,
    counts: bool,
    nest: list[Windows],
    requests: list[Request],
    workers: int,
) -> list[list[np.ndarray]]:
    """For each of the windows about the same points, the sums of each request."""
    windows, first = nest[0], requests[0].moments
    wanted = tuple(
        Sums(own.order, own.power, weight_power, tilt_power, len(own.polynomial) > 0)
        for own, weight_power, tilt_power, _ in requests
    )
    has_weights, has_tilts = len(rows.weights) > 0, len(rows.tilts) > 0
    form = Form(rows.axes, bool(first.cone), has_weights, has_weights and counts, has_tilts, wanted)
    code, targets, parts = _layout(form)
    points, spans = windows.count, groups.spans_for(windows.groups)
    each = len(nest) * _point_nanoseconds(
        groups.offsets[-1] / groups.count, rows.axes, len(targets)
    )
    # Points of one group share a copy of its rows, so a task takes several even where they are slow.
    per_task = max(int(_TASK_NANOSECONDS / each), min(points // (4 * workers), 32), 1)
    out = np.empty((len(nest), len(targets), windows.places.shape[1]))
    out[..., points:] = 0
    job = DirectJob(
        rows,
        spans,
        windows.places,
        windows.groups.offsets,
        per_task,
        windows.groups.offsets.searchsorted(np.arange(0, points, per_task), "right") - 1,
        1 / np.array([(own.bandwidth, own.unit) for own in nest]).reshape(len(nest), -1),
        _widest_first([own.bandwidth for own in nest]),
        first.polynomial,
        code,
        targets,
        np.array([windows.groups.pick(own.factor) for own in requests]).reshape(len(requests), -1),
        out.reshape(-1, out.shape[2]),
    )
    sum_directly(job, task_count(points, per_task), workers_for(30 * each * points, workers))
    return [[sums[part] for part in parts] for sums in out]
