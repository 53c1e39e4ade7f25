"""Defines `risk_map`, which turns the locations of cases and controls into a map of risk."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np

from ...data.schema import Schema
from ...engine.options import Options, check_choice, read_options, whole_number
from ...inference.permutation import check_permutations
from .result import RiskMap
from .series import RiskMaps
from .significance import MapTests, Scan
from .site import Site, read_site
from .surface import Surface, fit_surface
from .windows import WindowSums, widest_radius


@overload
def risk_map(cases: Any, controls: Any, *, times: None = None, **options: Any) -> RiskMap: ...


@overload
def risk_map(cases: Any, controls: Any, *, times: Sequence[Any], **options: Any) -> RiskMaps: ...


def risk_map(  # type: ignore[misc]
    cases: Any,
    controls: Any,
    *,
    window: Any = None,
    times: Any = None,
    conditional: bool = True,
    resolution: int = 128,
    degrees: bool | None = None,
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
) -> RiskMap | RiskMaps:
    """Map the log relative risk, and test where there is an excess or a deficit of cases.

    Parameters
    ----------
    cases, controls
        Locations: two columns in one unit, as arrays or data frames, or GeoPandas points. A few
        places far from all the rest, such as (0, 0), are left out with a warning.
    window
        The study region: GeoJSON, a shapely or GeoPandas object, a polygon of shape (vertices, 2),
        a list of them, or a frame with a `ring` column. It masks the map and drops no rows.
        Without it, places with fewer than five controls nearby are masked.
    times : pair of array_like, optional
        `(case_times, control_times)`: a number, a date or a duration for every row.
        The result is then a map for each of up to 24 periods.
    conditional : bool, default True
        With `times`, compare cases with the controls of their own period, so that a rise in cases
        everywhere is no excess. False gives the joint risk, against all places and times.
    resolution : int, default 128
        The number of cells along each axis. Clusters narrower than a cell are still found.
    degrees : bool, optional
        The columns are longitude and latitude, and `bandwidth` is in km. By default, true only
        for GeoPandas points in a geographic coordinate system.
    rng, permutations
        The seed (0) and the number (499) of the relabellings behind `adjusted_p_value`.
    bandwidth : float or "auto"
        The radius of a round window. A given one is used by the tests too.
    numerator_weights, denominator_weights
        Whole numbers that say how many cases, or controls, each row stands for.
    degree, kernel, trim, start, method, workers, progress
        As in `fit`. `method="auto"` blends whenever the bandwidth is tuned.

    Returns
    -------
    RiskMap
        The surface on a grid, with its p-values, contours and picture.
    RiskMaps
        With `times`. Its `at(time)` is a `RiskMap`, and its `plot()` draws small multiples.

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> cases = np.vstack([rng.uniform(0, 10, (300, 2)), rng.normal(7, 0.7, (100, 2))])
    >>> risk = lp.risk_map(cases, rng.uniform(0, 10, (1000, 2)), resolution=10)
    >>> risk.significant()[[2, 7], [2, 7]]
    array([False,  True])

    The last 100 cases, which are the cluster, now come in the last quarter of a year:

    >>> days = np.r_[rng.uniform(0, 365, 300), rng.uniform(274, 365, 100)], np.arange(1000) % 365
    >>> risk = lp.risk_map(cases, rng.uniform(0, 10, (1000, 2)), times=days, resolution=10)
    >>> [bool(risk.at(day).significant()[7, 7]) for day in (200, 320)]
    [False, True]
    """
    whole_number("resolution", resolution, 2, 4096)
    check_permutations(permutations)
    if not isinstance(conditional, bool | np.bool_):
        raise ValueError(f"conditional must be True or False, got {conditional!r}")
    weights = numerator_weights, denominator_weights
    site = read_site((cases, controls), weights, window, degrees, times, bool(conditional))
    if site.projection and callable(start):
        raise ValueError("a callable start needs projected coordinates, not degrees=True")
    schema = Schema.of_numbers(site.names, 2)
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
    maps = _make_maps(site, schema, options, resolution, permutations, int(seed))
    return maps[0] if site.slices is None else RiskMaps(maps, bool(conditional), site.slices)


def _make_maps(
    site: Site, schema: Schema, options: Options, resolution: int, permutations: int, seed: int
) -> tuple[RiskMap, ...]:
    """Returns a map for each time slice. A segment's maps share a surface, and all share a scan."""
    counts = site.counts._replace(places=site.on_plane(site.counts.places))
    radius = widest_radius(counts) if options.bandwidth is None else float(options.bandwidth[0])
    sums = WindowSums(counts, radius, options.kernel, options.workers)
    grid = site.grid(sums, resolution)
    points, is_shown = site.cells(grid, sums)
    scan = Scan(
        sums=sums,
        cell_of_entry=site.cell_of_entry(grid, is_shown),
        points=points[:, is_shown],
        cell_diagonal=site.cell_diagonal(grid),
        is_radius_given=options.bandwidth is not None,
        permutations=permutations,
        seed=seed,
    )
    segments = scan.segments
    fits = [fit_surface(schema, counts, segment, options, scan.points) for segment in segments]
    layers = _masked_layers(fits, scan, site, options)
    # A cell that every segment masks takes no part in the tests.
    is_ever_known = ~np.isnan(layers[:, 0]).all(0)
    if not is_ever_known.all():
        is_shown[is_shown] = is_ever_known
        layers = layers[..., is_ever_known]
        cells = site.cell_of_entry(grid, is_shown)
        scan = replace(scan, cell_of_entry=cells, points=points[:, is_shown])

    axes, surfaces = grid.axes, np.full((*layers.shape[:2], resolution, resolution), np.nan)
    surfaces[..., is_shown.reshape(resolution, resolution)] = layers
    axes.flags.writeable = surfaces.flags.writeable = False
    names = site.names or (("longitude", "latitude") if site.projection else ("x", "y"))
    return tuple(
        RiskMap(
            x=axes[0],
            y=axes[1],
            log_risk=surfaces[k, 0],
            standard_error=surfaces[k, 1],
            n_controls=surfaces[k, 2],
            bandwidth=fits[k].bandwidth,
            degree=fits[k].degree,
            test_radius=radius,
            degrees=site.projection is not None,
            columns=(names[0], names[1]),
            sizes=counts.totals,
            strays=site.strays,
            period=site.slices.span(time_slice, time_slice + 1) if site.slices else None,
            phase=site.slices.span(*segment) if site.slices else None,
            _region=site.region,
            _crs=site.crs,
            _tests=MapTests(scan, time_slice, layers[k, 0]),
        )
        for k, segment in enumerate(segments)
        for time_slice in range(*segment)
    )


def _masked_layers(fits: list[Surface], scan: Scan, site: Site, options: Options) -> np.ndarray:
    """Returns the log risk, its error and the controls nearby, of shape (segments, 3, cells).

    All three are NaN where a segment's map is masked.
    """
    cases, controls = scan.sums.people_near(scan.points, scan.segments).transpose(0, 2, 1)
    log_risk = np.array([fit.log_risk for fit in fits])
    is_known = np.isfinite(log_risk)
    if not is_known.any(1).all():
        raise ValueError(f"trim={options.trim!r} masks the whole map")
    if not site.region:  # A place is masked for as long as nobody lives near it.
        is_known &= cases + controls > 0
    errors = np.array([fit.standard_error for fit in fits])
    return np.where(is_known[:, None], np.stack([log_risk, errors, controls], axis=1), np.nan)
