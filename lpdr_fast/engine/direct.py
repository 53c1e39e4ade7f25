"""Sums moments at points by reading every row of their group, and tells when that beats a tree."""

from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..kernels.direct import DirectJob, sum_directly
from ..kernels.lanes import LANES
from ..kernels.launch import task_count
from ..kernels.runs import Rows
from ..kernels.window import Form, code_for, moments_of
from .basis import count_terms
from .groups import Groups
from .requests import Answer, Nest, Request
from .sums import LEAF_SIZE, workers_for

MOST_MOMENTS = 170  # in S; with more, the code is slow to compile and a tree's blocks are faster
_TASK_NANOSECONDS = 50_000
_NO_FACTOR = np.empty((0, 0))
_ONE_WINDOW = np.zeros((1, 2), dtype=np.int64)

# What a tree costs: its calls, each row that is put in it, and each point's walk.
_TREE_NANOSECONDS, _ROW_NANOSECONDS, _WALK_NANOSECONDS = 100_000, 40, 100


def kernel_rows(
    places: np.ndarray, weights: np.ndarray | None = None, class_weights: np.ndarray | None = None
) -> Rows:
    """Of a matrix of shape (axes, rows), which is not copied if either of its layouts is dense."""
    axes, count = places.shape
    weights = _NO_FACTOR if weights is None else weights[None]
    class_weights = _NO_FACTOR if class_weights is None else class_weights[None]
    if axes > 1 and places.flags.f_contiguous:
        return Rows(places.T.reshape(1, -1), axes, axes, 1, weights, class_weights)
    return Rows(
        places if axes == 1 else places.reshape(1, -1), axes, 1, count, weights, class_weights
    )


def _point_nanoseconds(rows: float, axes: int, moments: int) -> float:
    return 40 + rows * (0.4 + 0.25 * axes + 0.05 * moments) / LANES


def is_quicker_than_a_tree(
    points: int, group_rows: float, tree_rows: float, axes: int, degree: int
) -> bool:
    """Each point reads `group_rows`. The alternative is to put `tree_rows` in trees first."""
    moments = count_terms(axes, 2 * degree)
    each = _point_nanoseconds(group_rows, axes, moments)
    if not axes or moments > MOST_MOMENTS:
        return False
    if points * each < _TREE_NANOSECONDS:
        return True
    # A tree scans only the leaves at a window's rim, which are more of them the more axes it has.
    walk = _WALK_NANOSECONDS + each * min(1.5 * (LEAF_SIZE / group_rows) ** (1 / axes), 1)
    return points * (each - walk) < _TREE_NANOSECONDS + _ROW_NANOSECONDS * tree_rows


class _Layout(NamedTuple):
    code: int
    targets: np.ndarray  # as in DirectJob
    parts: list[tuple[int, int]]  # where each of the sums begins and ends, among the moments


@lru_cache(maxsize=256)
def _layout(*fields: Any) -> _Layout:
    form = Form(*fields)
    targets = np.array([(m.row, form.requests[m.request].weight_power) for m in moments_of(form)])
    ends = accumulate((count_terms(form.axes, own.order) for own in form.requests), initial=0)
    return _Layout(code_for(form), targets, list(pairwise(ends)))


def _widest_first(bandwidths: np.ndarray) -> np.ndarray:
    """As `DirectJob.nested`. A window inside the last one need read only that one's rows."""
    order = np.argsort(-np.log(bandwidths).sum(1), kind="stable")
    is_inside = (np.diff(bandwidths[order], axis=0) <= 0).all(1)
    return np.column_stack([order, np.append(False, is_inside)])


def direct_moments(
    rows: Rows,
    groups: Groups,
    counts: bool,
    nest: Nest,
    request: Request,
    workers: int,
    radii: np.ndarray = _NO_FACTOR,
) -> Answer:
    """A nest of one window may have `radii`, as in DirectJob."""
    has_weights, points, weight = rows.weights is not _NO_FACTOR, nest.groups, request.weight
    flags = has_weights, has_weights and counts, rows.class_weights is not _NO_FACTOR
    code, targets, parts = _layout(rows.axes, request.cone, *flags, request.sums)
    sizes = np.array([(own.bandwidth, own.scale) for own in nest.windows])
    group_rows = rows.values.size / (rows.axes * (len(groups.offsets) - 1))
    each = len(sizes) * _point_nanoseconds(group_rows, rows.axes, len(targets))
    # A group's points share a copy of its rows, so a task takes several even where they are slow.
    per_task = max(int(_TASK_NANOSECONDS / each), min(nest.count // (4 * workers), 32), 1)
    out = np.empty((len(sizes) * len(targets), nest.width))
    job = DirectJob(
        rows,
        groups.spans_for(points),
        nest.windows[0].places,
        points.offsets,
        per_task,
        sizes.reshape(len(sizes), -1),
        radii,
        _ONE_WINDOW if len(sizes) == 1 else _widest_first(sizes[:, 0]),
        request.polynomial,
        code,
        targets,
        weight[points.keys] if isinstance(weight, np.ndarray) else np.array([weight]),
        request.design_effect,
        out,
    )
    tasks = task_count(nest.count, per_task)
    sum_directly(job, tasks, workers_for(30 * each * nest.count, workers))
    firsts = range(0, len(out), len(targets))
    return [[out[first + start : first + stop] for start, stop in parts] for first in firsts]
