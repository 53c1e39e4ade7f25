"""`risk_map`: from case and control locations to a map of relative risk."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...api import fit_samples
from ...data.inputs import MAX_ROWS, Schema, check_rows, common_schema, read_table, read_weights
from ...data.samples import sample_of, shard_of
from ...fitted import Fitted
from ...inference.estimate import estimate_at
from ...options import check_choice, read_options, whole_number
from .geometry import Projection, Rings, check_degrees, grid_inside, read_rings
from .result import RiskMap
from .significance import ExcessTest, reference_radii

_FEWEST_CONTROLS = 5  # in the tests' window, for a place to be shown without a polygon
_FLAT = 0.05  # the sign of a log risk that stays this near zero means nothing


def risk_map(
    cases: Any,
    controls: Any,
    *,
    window: Any = None,
    resolution: int = 128,
    degrees: bool = False,
    rng: Any = 0,
    permutations: int = 499,
    degree: int | str = "auto",
    bandwidth: float | str = "auto",
    kernel: str = "epanechnikov",
    trim: float = 0.0,
    numerator_weights: Any = None,
    denominator_weights: Any = None,
    start: Any = None,
    method: str = "auto",
    workers: int = -1,
    progress: bool = False,
) -> RiskMap:
    """Map the log relative risk, and test where there is an excess of cases.

    Parameters
    ----------
    cases, controls
        Locations: two columns in one unit, as arrays or data frames.
    window
        The study region: a polygon of shape (vertices, 2), a list of them, or a frame with a
        `ring` column. A ring inside another is a hole. It masks the map and drops no rows.
        Without it, places with fewer than five controls nearby are masked.
    resolution
        Grid points along each axis.
    degrees
        The columns are longitude and latitude. `bandwidth` is then in km.
    rng, permutations
        The seed and the number of the relabellings behind `adjusted_p_value`.
    bandwidth
        The radius of a round window, or "auto". A given one is used by the tests too.
    numerator_weights, denominator_weights
        Whole numbers: how many cases, or controls, each row stands for.
    degree, kernel, trim, start, method, workers, progress
        As in `fit`. `method="auto"` blends whenever the bandwidth is tuned.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> cases = np.vstack([rng.uniform(0, 10, (300, 2)), rng.normal(7, 0.7, (100, 2))])
    >>> risk = lp.risk_map(cases, rng.uniform(0, 10, (1000, 2)), resolution=10)
    >>> risk.significant()[[2, 7], [2, 7]]
    array([False,  True])
    """
    schema, rows = _read_locations(cases, controls, (numerator_weights, denominator_weights))
    whole_number("resolution", resolution, 2, 4096)
    whole_number("permutations", permutations, 1, 10**6)
    seed = np.random.default_rng(rng).integers(2**63)
    if check_choice("method", method, ("auto", "exact", "blended")) == "auto":
        method = "blended" if isinstance(bandwidth, str) else "exact"
    options = read_options(
        schema,
        degree=degree,
        bandwidth=bandwidth,
        kernel=kernel,
        trim=trim,
        start=start,
        method=method,
        workers=workers,
        progress=progress,
    )
    if options.bandwidth is not None and options.bandwidth[0] != options.bandwidth[1]:
        raise ValueError(f"a map's windows are round, so give one bandwidth, not {bandwidth!r}")
    rings = () if window is None else read_rings(window, schema)
    projection, ground = None, rows
    if degrees:
        projection = _project(rows, rings, start)
        ground = [projection.to_km(part) for part in rows]
        rows, rings = [*map(projection.unwrap, rows)], tuple(map(projection.unwrap, rings))

    radii = reference_radii(*ground) if options.bandwidth is None else options.bandwidth[None]
    test = ExcessTest.of(ground[0], ground[1], radii, options.kernel, options.workers)
    x, y = _axes(rings, rows[1], ground[1], test, resolution)
    points = np.array(np.meshgrid(x, y)).reshape(2, -1)
    points = projection.to_km(points) if projection else points
    nearby = test.controls_near(points)
    shown = grid_inside(rings, x, y).ravel() if rings else nearby >= _FEWEST_CONTROLS
    if not nearby[shown].any():
        raise ValueError(
            "no grid point in the window has a control nearby; check its units and column order"
            if rings
            else "no grid point has enough controls nearby; raise resolution or bandwidth"
        )

    samples = (
        sample_of(shard_of(ground[0], None), True),
        sample_of(shard_of(ground[1], None), False),
    )
    fitted = fit_samples(schema, samples, replace(options, round_windows=True))
    log_risk, error = _log_risk(fitted, np.ascontiguousarray(points[:, shown]))
    known = np.isfinite(log_risk)
    if not known.any():
        raise ValueError(f"trim={trim!r} masks the whole map")
    shown[shown] = known
    log_risk, error, points = log_risk[known], error[known], points[:, shown]
    p_value = test.p_values(points)
    if log_risk.min() < -_FLAT:
        # An excess at the window's rim is not claimed for a centre that is below average.
        p_value = np.where(log_risk < 0, np.maximum(p_value, 0.5), p_value)
    surfaces = np.full((4, resolution, resolution), np.nan)
    surfaces.reshape(4, -1)[:, shown] = log_risk, error, p_value, nearby[shown]
    for array in x, y, surfaces:
        array.flags.writeable = False
    names = schema.names or (("longitude", "latitude") if degrees else ("x", "y"))
    return RiskMap(
        x,
        y,
        log_risk=surfaces[0],
        standard_error=surfaces[1],
        p_value=surfaces[2],
        n_controls=surfaces[3],
        bandwidth=float(fitted.bandwidth.min()),
        degree=fitted.ratio.local.degree,
        test_radius=float(radii[0, 0]),
        degrees=bool(degrees),
        columns=(names[0], names[1]),
        _rings=rings,
        _adjust=partial(test.adjusted_p_values, points, permutations, int(seed)),
    )


def _read_locations(
    cases: Any, controls: Any, weights: tuple[Any, Any]
) -> tuple[Schema, list[np.ndarray]]:
    tables = read_table(cases, "cases"), read_table(controls, "controls")
    for table in tables:
        if len(table.columns) != 2:
            raise ValueError(f"{table.label} has {len(table.columns)} columns; a map needs 2")
    schema, samples = Schema(common_schema(*tables).names, (None, None)), []
    for table, given, side in zip(tables, weights, ("numerator", "denominator"), strict=True):
        columns = schema.encode(table)
        counts = read_weights(given, columns.shape[1], side)
        if counts is not None:
            # The tests relabel individuals, which has no meaning for a fraction of one.
            if (counts % 1).any() or counts.sum() > MAX_ROWS:
                raise ValueError(
                    f"{side}_weights must be whole numbers that count the {table.label} at each "
                    f"location, at most {MAX_ROWS:,} in all"
                )
            columns = np.repeat(columns, counts.astype(np.intp), axis=1)
        check_rows(columns.shape[1], table.label)
        samples.append(columns)
    return schema, samples


def _project(rows: list[np.ndarray], rings: Rings, start: Any) -> Projection:
    if callable(start):
        raise ValueError("a callable start needs projected coordinates, not degrees=True")
    for label, columns in ("cases", rows[0]), ("controls", rows[1]):
        check_degrees(columns, label)
    if rings:
        check_degrees(np.hstack(rings), "window")
    return Projection.around(np.hstack(rows))


def _axes(
    rings: Rings, controls: np.ndarray, on_ground: np.ndarray, test: ExcessTest, resolution: int
) -> np.ndarray:
    """Cell centres across the polygon, or else the controls, less strays that would stretch it."""
    if rings:
        extent, label = np.hstack(rings), "window"
    else:
        extent, label = controls[:, test.controls_near(on_ground) >= _FEWEST_CONTROLS], "controls"
        if not extent.size:
            raise ValueError(
                f"no place has {_FEWEST_CONTROLS} controls within {test.radii[0, 0]:.4g}; give a "
                "larger bandwidth or a window"
            )
    low, span = extent.min(1, keepdims=True), np.ptp(extent, axis=1, keepdims=True)
    if not span.all():
        raise ValueError(f"the {label} must cover an area, but one coordinate is constant")
    return low + span * (np.arange(resolution) + 0.5) / resolution


def _log_risk(fitted: Fitted, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With its standard error. NaN where a given window is empty or trimmed."""
    estimate = estimate_at(fitted, points, (0, 0))
    error = np.maximum(estimate.standard_error, estimate._values.row_effect[0])
    # A ratio below half its own error cannot be told from zero, whose log would swamp the map.
    ratio = np.maximum(estimate.value, error / (2 + error))
    ratio[(estimate.status == "trimmed") | (ratio == 0)] = np.nan
    return np.log(ratio), error / ratio
