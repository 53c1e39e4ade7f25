"""Turns a ratio into a record, and back: its starts, its local fit, its cells and its anchors."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..data.samples import Samples
from ..engine.binning.cells import SIZE, SQUARE, TOTALS, Cells
from ..engine.fitting.blended import BlendedFit
from ..engine.fitting.local import KERNELS, LocalFit
from ..engine.fitting.ratio import Ratio
from ..engine.formulas.formula import Formula
from ..engine.formulas.start import Start, StartPart
from ..engine.moments.basis import MAX_DEGREE, count_terms, is_feasible
from ..engine.moments.circles import MOST_PERIODIC_AXES
from ..engine.moments.trees import PADDING
from ..engine.moments.view import ColumnAxes, LocalView, Points
from ..engine.moments.widening import Widening
from .archive import Record
from .checks import FARTHEST, SMALLEST, array, integer, number, of_type, require, shaped

_MOST_AXES = 1024
_MOST_WINDOWS = 1e100  # Within this many bandwidths of the origin, squared distances stay finite.
_MOST_ANCHOR_VALUES = 2**30  # The anchors' covariances may hold this many numbers in all.


def describe_ratios(ratios: list[Ratio]) -> list[Record]:
    """Returns a record for each ratio. What they share is one array, so it is saved once."""
    shared = {r.local.cells for r in ratios if r.local is not None and r.local.cells is not None}
    # Nothing reads the cells' second moments, and they would help to tell a cell's rows apart.
    sums = {cells: cells.sums[:, : TOTALS + cells.axes] for cells in shared}
    describe_start = cache(_describe_start)
    records = []
    for ratio in ratios:
        local = anchors = None
        if ratio.local is not None:
            local = _describe_local(ratio.local, sums, describe_start(ratio.local.view.start))
        if isinstance(ratio.fit, BlendedFit):
            anchors = vars(ratio.fit.anchors) | {"radii": ratio.fit.cell_radii}
        start = describe_start(ratio.start)
        power = {"share": ratio.share, "floor": ratio.floor}
        records.append({"start": start, "local": local, "anchors": anchors, **power})
    return records


def _describe_start(start: Start | None) -> Record | None:
    if start is None:
        return None
    return {
        "name": start.name,
        **{name: getattr(start, name)._asdict() for name in ("logarithm", "noise", "shares")},
        "covariance": start.covariance[np.triu_indices(len(start.covariance))],
        "parts": [part._asdict() for part in start.parts],
        "bounds": np.array(start.bounds, dtype=float),
    }


def _describe_local(local: LocalFit, sums: dict[Cells, np.ndarray], start: Record | None) -> Record:
    view = local.view
    return {
        "axes": view.axes._asdict() if isinstance(view.axes, Formula) else None,
        "metric": view.metric,
        "start": start,
        "odds": view.odds,
        "periods": view.periods,
        "degree": local.degree,
        "degree_shares": local.degree_shares,
        "bandwidth": local.bandwidth,
        "unit": local.scale,
        "kernel": local.kernel,
        "trim": local.trim,
        "widening": local.widening and {"cells": local.widening.cells, "mass": local.widening.mass},
        "cells": None if local.cells is None else sums[local.cells],
    }


def restore_ratio(
    record: Record, samples: Samples, column_axes: Callable[[], ColumnAxes], workers: int
) -> Ratio:
    """Returns the record's ratio. `column_axes` gives the axes of a fit at a given bandwidth."""
    fit: Any = None
    if record["local"] is not None:
        fit = _local(record["local"], samples, column_axes, workers)
    if record["anchors"] is not None:
        fit = _blended(record["anchors"], fit)
    start = _start(record["start"], len(samples[0].low))
    share, floor = number(record, "share", SMALLEST, 1), number(record, "floor", 0, 1)
    return Ratio(samples, start, fit, workers, share, floor)


def _formula(record: Record, columns: int, outputs: int | None = None) -> Formula:
    steps = shaped(record, "steps", (None, 4), np.int64)
    formula = Formula(
        steps,
        shaped(record, "numbers", (len(steps), 2)),
        array(record, "table", (None,)),
        shaped(record, "outputs", (outputs,), np.int64),
    )
    formula.check(columns)
    return formula


def _symmetric(record: Record, name: str, size: int) -> np.ndarray:
    """Returns a symmetric matrix from its upper triangle."""
    half, matrix = array(record, name, (size * (size + 1) // 2,)), np.empty((size, size))
    upper = np.triu_indices(size)
    matrix[upper] = matrix.T[upper] = half
    return matrix


def _start(record: Record | None, columns: int) -> Start | None:
    if record is None:
        return None
    require(record["name"] is None or isinstance(record["name"], str), "name")
    noise = _formula(record["noise"], columns)
    low, high = array(record, "bounds", (2,), -np.inf, np.inf)
    require(low <= high, "bounds")
    parts = tuple(
        StartPart(
            of_type(part, "kind", str), tuple(part["columns"]), of_type(part, "description", str)
        )
        for part in record["parts"]
    )
    require(all(type(i) is int and 0 <= i < columns for p in parts for i in p.columns), "parts")
    return Start(
        record["name"],
        _formula(record["logarithm"], columns, 1),
        noise,
        _symmetric(record, "covariance", len(noise.outputs) - 1),
        _formula(record["shares"], columns, len(parts)),
        parts,
        (float(low), float(high)),
    )


def _local(
    record: Record, samples: Samples, column_axes: Callable[[], ColumnAxes], workers: int
) -> LocalFit:
    columns = len(samples[0].low)
    bandwidth = array(record, "bandwidth", (None,), SMALLEST)
    count = len(bandwidth)
    degree = integer(record, "degree", 0, MAX_DEGREE)
    require(count <= _MOST_AXES and is_feasible(count, degree), "degree")
    require(record["kernel"] in KERNELS, "kernel")
    # No coordinate along an axis may be larger than its reach.
    reach = np.minimum(bandwidth, FARTHEST / _MOST_WINDOWS) * _MOST_WINDOWS
    axes: ColumnAxes | Formula
    if record["axes"] is None:
        axes = column_axes()
        require(len(axes.columns) == count and record["widening"] is None, "axes")
    else:
        axes = _formula(record["axes"], columns, count)
        require((axes.bounds() <= reach).all(), "axes")
    periods = None if record["periods"] is None else array(record, "periods", (count, 1), 0)
    require(periods is None or _are_usable_periods(periods[:, 0], bandwidth), "periods")
    view = LocalView(
        axes,
        array(record, "metric", (count,), 0),
        _start(record["start"], columns),
        number(record, "odds", SMALLEST),
        periods,
    )
    degree_shares = None
    if record["degree_shares"] is not None:
        degree_shares = array(record, "degree_shares", (degree + 1,), 0, 1)
    return LocalFit(
        *samples,
        view,
        degree,
        bandwidth,
        array(record, "unit", (count,), SMALLEST),
        record["kernel"],
        number(record, "trim"),
        None if record["widening"] is None else _widening(record["widening"], reach, periods),
        workers,
        degree_shares,
        None if record["cells"] is None else _cells(record, reach),
    )


def _are_usable_periods(periods: np.ndarray, bandwidth: np.ndarray) -> bool:
    windows = periods[periods > 0] / bandwidth[periods > 0]
    are_in_range = bool(((windows > 1) & (windows < _MOST_WINDOWS)).all())
    return are_in_range and len(windows) <= MOST_PERIODIC_AXES


def _widening(record: Record, reach: np.ndarray, periods: np.ndarray | None) -> Widening:
    """Returns the widening table. It must hold more than `mass`, or windows would grow forever."""
    axes = len(reach)
    cells, mass = array(record, "cells", (2 * axes + 1, None)), number(record, "mass")
    if axes:
        means, variances, rows = cells[:axes], cells[axes:-1], cells[-1]
        require(len(rows) % PADDING == 0 and (cells[axes:] >= 0).all(), "widening")
        require((np.abs(means) + np.sqrt(variances) <= reach[:, None]).all(), "widening")
        require(0 < mass < rows.sum() < FARTHEST, "mass")
    return Widening(cells, mass, periods)


def _cells(record: Record, reach: np.ndarray) -> Cells:
    sums = array(record, "cells", (2, TOTALS + len(reach), None), -FARTHEST, FARTHEST)
    sizes, is_noisy = sums[:, SIZE], sums[:, SQUARE] > 0
    require((sizes >= 0).all() and (sizes.sum(0) > 0).all(), "cells")
    require(is_noisy.any(1).all() and (sizes[is_noisy] > 0).all(), "cells")
    require((np.abs(sums[:, TOTALS:]) <= sizes[:, None] * reach[:, None]).all(), "cells")
    # The second moments were not saved, so zeros take their place.
    return Cells(np.concatenate([sums, np.zeros_like(sums[:, TOTALS:])], axis=1))


def _blended(record: Record, local: LocalFit) -> BlendedFit:
    radii, axes = array(record, "radii", (None,), 0, _MOST_WINDOWS), len(local.bandwidth)
    count = len(radii)
    require(0 < count * count_terms(axes, local.degree) ** 2 <= _MOST_ANCHOR_VALUES, "anchors")
    places = array(record, "places", (axes, count), -FARTHEST, FARTHEST)
    require((np.abs(places) / _MOST_WINDOWS <= local.bandwidth[:, None]).all(), "anchors")
    start = None if record["start"] is None else array(record, "start", (count,), 0)
    return BlendedFit(local, Points(places, start), radii)
