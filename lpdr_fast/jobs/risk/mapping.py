"""`risk_map`: from case and control locations to a map of relative risk."""

from typing import Any

import numpy as np

from ...data.schema import Schema
from ...engine.options import check_choice, read_options, whole_number
from ...inference.permutation import check_permutations
from .result import RiskMap
from .significance import MapTests
from .site import read_site
from .surface import fit_surface
from .windows import WindowSums, reference_radius


def risk_map(
    cases: Any,
    controls: Any,
    *,
    window: Any = None,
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
) -> RiskMap:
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

    Examples
    --------
    >>> import numpy as np, lpdr_fast as lp
    >>> rng = np.random.default_rng(0)
    >>> cases = np.vstack([rng.uniform(0, 10, (300, 2)), rng.normal(7, 0.7, (100, 2))])
    >>> risk = lp.risk_map(cases, rng.uniform(0, 10, (1000, 2)), resolution=10)
    >>> risk.significant()[[2, 7], [2, 7]]
    array([False,  True])
    """
    whole_number("resolution", resolution, 2, 4096)
    check_permutations(permutations)
    site = read_site(cases, controls, (numerator_weights, denominator_weights), window, degrees)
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

    people = site.people._replace(places=site.on_ground(site.people.places))
    radius = reference_radius(people) if options.bandwidth is None else float(options.bandwidth[0])
    sums = WindowSums(people, radius, options.kernel, options.workers)
    grid = site.grid(sums, radius, resolution)
    points, nearby, shown = site.cells(grid, sums)
    surface = fit_surface(schema, people, options, points[:, shown])
    known = np.isfinite(surface.log_risk)
    if not known.any():
        raise ValueError(f"trim={trim!r} masks the whole map")
    shown[shown] = known

    surfaces = np.full((3, resolution, resolution), np.nan)
    surfaces.reshape(3, -1)[:, shown] = (
        surface.log_risk[known],
        surface.standard_error[known],
        nearby[shown],
    )
    axes = grid.axes
    axes.flags.writeable = surfaces.flags.writeable = False
    diagonal = np.diff(site.on_ground(axes[:, resolution // 2 - 1 :][:, :2]))
    names = site.names or (("longitude", "latitude") if site.projection else ("x", "y"))
    return RiskMap(
        x=axes[0],
        y=axes[1],
        log_risk=surfaces[0],
        standard_error=surfaces[1],
        n_controls=surfaces[2],
        bandwidth=surface.bandwidth,
        degree=surface.degree,
        test_radius=radius,
        degrees=site.projection is not None,
        columns=(names[0], names[1]),
        sizes=people.totals,
        strays=site.strays,
        _region=site.region,
        _tests=MapTests(
            people,
            cell=site.owners(grid, shown),
            points=points[:, shown],
            diagonal=float(np.linalg.norm(diagonal)),
            log_risk=surface.log_risk[known],
            sums=sums,
            radius=radius,
            is_given=options.bandwidth is not None,
            kernel=options.kernel,
            permutations=permutations,
            seed=int(seed),
        ),
    )
