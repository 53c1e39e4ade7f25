"""`risk_map`: from case and control locations to a map of relative risk."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, overload

import numpy as np

from ...data.schema import Schema
from ...engine.options import Options, check_choice, read_options, whole_number
from ...inference.permutation import check_permutations
from .result import RiskMap
from .series import RiskMaps
from .significance import MapTests, Search
from .site import Site, read_site
from .surface import fit_surface
from .windows import WindowSums, reference_radius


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
        `(case_times, control_times)`: a number, a date or a duration for each row, with no gaps.
        The result is then a map for each of up to 24 periods.
    conditional : bool, default True
        With `times`, compare cases with the controls of their own period, so that a rise in cases
        everywhere is no excess. False gives the joint risk, against all places and times.
    resolution : int, default 128
        Grid points along each axis. Clusters narrower than a cell are still found.
    degrees : bool, optional
        The columns are longitude and latitude, and `bandwidth` is in km. By default, true only
        for GeoPandas points in a geographic coordinate system.
    rng, permutations
        The seed (0) and the number (499) of the relabellings behind `adjusted_p_value`.
    bandwidth : float or "auto"
        The radius of a round window. A given one is used by the tests too.
    numerator_weights, denominator_weights
        Whole numbers: how many cases, or controls, each row stands for.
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
    return maps[0] if site.periods is None else RiskMaps(maps, bool(conditional), site.periods)


def _make_maps(
    site: Site, schema: Schema, options: Options, resolution: int, permutations: int, seed: int
) -> tuple[RiskMap, ...]:
    """One for each period. Those of a phase share its surface, and all share one search."""
    people = site.people._replace(places=site.on_ground(site.people.places))
    radius = reference_radius(people) if options.bandwidth is None else float(options.bandwidth[0])
    sums = WindowSums(people, radius, options.kernel, options.workers)
    grid = site.grid(sums, radius, resolution)
    points, shown = site.cells(grid, sums)
    axes, points = grid.axes, points[:, shown]
    diagonal = np.linalg.norm(np.diff(site.on_ground(axes[:, resolution // 2 - 1 :][:, :2])))
    is_given, cell = options.bandwidth is not None, site.owners(grid, shown)
    search = Search(sums, cell, points, float(diagonal), is_given, permutations, seed)

    phases = search.phases
    fits = [fit_surface(schema, people, phase, options, points) for phase in phases]
    nearby = sums.people_near(points, phases)
    estimates = np.array([(fit.log_risk, fit.standard_error) for fit in fits])
    values = np.concatenate([estimates, nearby[1].T[:, None]], axis=1)  # (phases, 3, points)
    is_known = np.isfinite(values[:, 0])
    if not is_known.any(1).all():
        raise ValueError(f"trim={options.trim!r} masks the whole map")
    if not site.region:  # A place is masked for as long as nobody lives near it.
        is_known &= nearby.any(0).T
    values = np.where(is_known[:, None], values, np.nan)
    if not (is_ever_known := is_known.any(0)).all():
        shown[shown], values = is_ever_known, values[..., is_ever_known]
        search = replace(search, cell=site.owners(grid, shown), points=points[:, is_ever_known])

    surfaces = np.full((len(phases), 3, resolution, resolution), np.nan)
    surfaces.reshape(len(phases), 3, -1)[..., shown] = values
    axes.flags.writeable = surfaces.flags.writeable = False
    names = site.names or (("longitude", "latitude") if site.projection else ("x", "y"))
    return tuple(
        RiskMap(
            x=axes[0],
            y=axes[1],
            log_risk=surface[0],
            standard_error=surface[1],
            n_controls=surface[2],
            bandwidth=fit.bandwidth,
            degree=fit.degree,
            test_radius=radius,
            degrees=site.projection is not None,
            columns=(names[0], names[1]),
            sizes=people.totals,
            strays=site.strays,
            period=site.periods and site.periods.span(period, period + 1),
            phase=site.periods and site.periods.span(*phase),
            _region=site.region,
            _crs=site.crs,
            _tests=MapTests(search, period, own[0]),
        )
        for phase, fit, surface, own in zip(phases, fits, surfaces, values, strict=True)
        for period in range(*phase)
    )
