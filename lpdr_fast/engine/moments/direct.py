"""Sums moments at points by reading every row of their group, and tells when that beats a tree."""

from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ...kernels.direct import DirectJob, sum_directly
from ...kernels.lanes import LANES
from ...kernels.launch import task_count, workers_for
from ...kernels.runs import StridedRows
from ...kernels.window import WindowSpec, code_for, moments_of
from .basis import count_terms
from .groups import Groups
from .requests import MomentRequest, MomentSums, WindowSet
from .sums import LEAF_SIZE

MOST_MOMENTS = 170  # If S has more, the code is slow to compile and a tree's blocks are faster.
_TASK_NANOSECONDS = 50_000
_NO_FACTOR = np.empty((0, 0))
_ONE_WINDOW = np.zeros((1, 2), dtype=np.int64)

# A tree has a fixed cost, a cost for each row that is put in it, and one for each point's walk.
_TREE_NANOSECONDS, _ROW_NANOSECONDS, _WALK_NANOSECONDS = 100_000, 40, 100


def kernel_rows(
    places: np.ndarray, weights: np.ndarray | None = None, class_weights: np.ndarray | None = None
) -> StridedRows:
    """Wraps a matrix of shape (axes, rows), with no copy if it is C- or Fortran-ordered."""
    axes, count = places.shape
    weights = _NO_FACTOR if weights is None else weights[None]
    class_weights = _NO_FACTOR if class_weights is None else class_weights[None]
    if axes > 1 and places.flags.f_contiguous:
        return StridedRows(places.T.reshape(1, -1), axes, axes, 1, weights, class_weights)
    values = places if axes == 1 else places.reshape(1, -1)
    return StridedRows(values, axes, 1, count, weights, class_weights)


def _point_nanoseconds(rows: float, axes: int, moments: int) -> float:
    """Returns about how long one point takes to read so many rows."""
    return 40 + rows * (0.4 + 0.25 * axes + 0.05 * moments) / LANES


def is_quicker_than_a_tree(
    points: int, group_rows: float, tree_rows: float, axes: int, degree: int
) -> bool:
    """Returns whether reading `group_rows` at each point beats building trees of `tree_rows`."""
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
    """The compiled code for one `WindowSpec`, and the rows that its results go to."""

    code: int
    targets: np.ndarray  # This is `DirectJob.targets`.
    parts: list[tuple[int, int]]  # Each family of moments has a first row and a stop.


@lru_cache(maxsize=256)
def _layout(*fields: Any) -> _Layout:
    """Returns the layout for the `WindowSpec` that has these fields."""
    spec = WindowSpec(*fields)
    targets = np.array([(m.row, spec.requests[m.request].weight_power) for m in moments_of(spec)])
    ends = accumulate((count_terms(spec.axes, family.order) for family in spec.requests), initial=0)
    return _Layout(code_for(spec), targets, list(pairwise(ends)))


def _widest_first(bandwidths: np.ndarray) -> np.ndarray:
    """Returns `DirectJob.nested`. A window inside the one before need read only its rows."""
    order = np.argsort(-np.log(bandwidths).sum(1), kind="stable")
    is_inside = (np.diff(bandwidths[order], axis=0) <= 0).all(1)
    return np.column_stack([order, np.append(False, is_inside)])


def direct_moments(
    rows: StridedRows,
    groups: Groups,
    counts: bool,
    window_set: WindowSet,
    request: MomentRequest,
    workers: int,
    radii: np.ndarray = _NO_FACTOR,
) -> MomentSums:
    """Returns the requested sums over each window, with no tree.

    `counts` tells whether the weights count rows. Windows of a single bandwidth may be widened by
    `radii`, as in `DirectJob`.
    """
    points, weight = window_set.groups, request.weight
    has_weights = rows.weights is not _NO_FACTOR
    has_class_weights = rows.class_weights is not _NO_FACTOR
    code, targets, parts = _layout(
        rows.axes,
        request.cone,
        has_weights,
        has_weights and counts,
        has_class_weights,
        request.sums,
    )
    sizes = np.array([(windows.bandwidth, windows.scale) for windows in window_set.windows])
    group_rows = rows.values.size / (rows.axes * (len(groups.offsets) - 1))
    nanoseconds = len(sizes) * _point_nanoseconds(group_rows, rows.axes, len(targets))
    # A group's points share a copy of its rows, so a task takes several even where they are slow.
    per_task = max(
        int(_TASK_NANOSECONDS / nanoseconds), min(window_set.count // (4 * workers), 32), 1
    )
    out = np.empty((len(sizes) * len(targets), window_set.width))
    job = DirectJob(
        rows,
        groups.spans_for(points),
        window_set.windows[0].places,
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
    tasks = task_count(window_set.count, per_task)
    sum_directly(job, tasks, workers_for(30 * nanoseconds * window_set.count, workers))
    firsts = range(0, len(out), len(targets))
    return [[out[first + start : first + stop] for start, stop in parts] for first in firsts]
