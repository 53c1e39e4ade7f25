"""Tests the ground under a risk map: its region, longitude and latitude, and stray rows."""

import json
from types import SimpleNamespace

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from map_cases import SQUARE, at, grid_of, hot_spot
from matplotlib.path import Path as Outline

import lpdr_fast as lp
from lpdr_fast.jobs.risk.geometry import Stereographic
from lpdr_fast.jobs.risk.region import Region

QUICK = {"resolution": 20, "bandwidth": 2, "degree": 0}
MAINLAND = shapely.box(0, 0, 6, 10) - shapely.box(1, 1, 5, 5)
ISLANDS = [shapely.box(7, 1, 10, 5), shapely.box(2, 2, 3, 3)]  # The second is in the lake.
LAND = shapely.MultiPolygon([MAINLAND, *ISLANDS])
WEST = shapely.box(0, 0, 2.25, 10)  # Its border runs through cell centres.


def feature(shape):
    return {"type": "Feature", "properties": {}, "geometry": shape and shape.__geo_interface__}


def test_without_a_polygon_empty_places_and_strays_are_left_out():
    cases, controls = (rows[np.hypot(*(rows - (3, 6)).T) > 2.8] for rows in hot_spot())
    with pytest.warns(UserWarning, match="0 cases and 1 controls"):
        risk = lp.risk_map(cases, np.vstack([controls, [1e12, -1e12]]), resolution=32)
    assert 0 < risk.x[0] < risk.x[-1] < 10
    assert np.isnan(at(risk, risk.log_risk, 3, 6))
    assert at(risk, risk.significant(), 7, 3)
    for surface in risk.p_value, risk.adjusted_p_value, risk.standard_error:
        np.testing.assert_array_equal(np.isnan(surface), np.isnan(risk.log_risk))


def test_the_polygon_test_agrees_with_matplotlib():
    rng = np.random.default_rng(3)
    ring = rng.uniform(0.2, 1, 40) * np.exp(1j * np.sort(rng.uniform(0, 2 * np.pi, 40)))
    ring, x, y = np.array([ring.real, ring.imag]), np.linspace(-1, 1, 50), np.linspace(-0.5, 1, 31)
    for points in np.dstack(np.meshgrid(x, y)).reshape(-1, 2), rng.uniform(-1, 1, (900, 2)):
        expected = Outline(ring.T).contains_points(points)
        np.testing.assert_array_equal(Region((ring,), False).contains(points.T), expected)


def test_holes_and_islands_in_every_form():
    rings = [
        SQUARE * (0.6, 1),
        SQUARE * 0.2 + 2,
        np.array([[7, 1], [10, 1], [10, 5], [7, 5], [7, 1]]),
    ]
    x, y = np.vstack(rings).T
    table = {"ring": np.repeat(["main", "lake", "isle"], [4, 4, 5]), "y": y, "x": x}
    cases, controls = (pd.DataFrame(rows, columns=["x", "y"]) for rows in hot_spot())
    for window in rings, [ring.tolist() for ring in rings], table, pd.DataFrame(table):
        risk = lp.risk_map(cases, controls, window=window, resolution=20, bandwidth=2, degree=0)
        shown = ~np.isnan(risk.log_risk)
        assert shown.sum() == 4 * (60 - 4 + 12)
        assert [at(risk, shown, *place) for place in [(1, 8), (3, 3), (8, 3)]] == [1, 0, 1]


def test_the_projection_keeps_distances():
    rng = np.random.default_rng(4)
    places = np.array([rng.uniform(175, 185, 200), rng.uniform(57, 63, 200)])
    longitude, latitude = np.radians(places)
    haversine = np.sin(np.diff(latitude) / 2) ** 2
    haversine += np.cos(latitude[1:]) * np.cos(latitude[:-1]) * np.sin(np.diff(longitude) / 2) ** 2
    plane = Stereographic.around(places).to_km(places)
    np.testing.assert_allclose(
        np.hypot(*np.diff(plane)), 2 * 6371 * np.arcsin(haversine**0.5), rtol=2e-3
    )


@pytest.mark.parametrize("west", [10, 179.9, -0.1])
@pytest.mark.parametrize("bandwidth", [1.5, "auto"])
def test_degrees_give_the_map_that_km_give(west, bandwidth):
    def in_degrees(rows):
        longitude = west + rows[:, 0] / 111.195 / np.cos(np.radians(60.045))
        return np.column_stack([(longitude + 180) % 360 - 180, 60 + rows[:, 1] / 111.195])

    options = {"resolution": 24, "bandwidth": bandwidth, "degree": 0}
    flat = lp.risk_map(*hot_spot(), window=SQUARE, **options)
    curved = lp.risk_map(
        *map(in_degrees, hot_spot()), window=in_degrees(SQUARE), degrees=True, **options
    )
    assert np.ptp(curved.x) == pytest.approx(2 * np.ptp(curved.y), rel=0.01)
    assert curved.test_radius == pytest.approx(flat.test_radius, rel=0.05)
    assert np.abs(curved.log_risk - flat.log_risk).mean() < (0.1 if bandwidth == "auto" else 0.01)
    assert np.mean(curved.significant() != flat.significant()) < 0.02


@pytest.mark.parametrize(
    "window",
    [
        LAND,
        LAND.reverse(),
        shapely.force_3d(LAND),
        LAND.__geo_interface__,
        SimpleNamespace(__geo_interface__=feature(LAND)),
        {"type": "FeatureCollection", "features": [*map(feature, [MAINLAND, None, *ISLANDS])]},
        shapely.GeometryCollection([LAND, shapely.Point(50, 50)]),
        [MAINLAND, *ISLANDS],
        geopandas.GeoSeries([LAND, shapely.box(0, 6, 4, 9)]),
        geopandas.GeoDataFrame(geometry=[LAND & WEST, LAND - WEST]),
    ],
    ids=[
        "shapely",
        "reversed",
        "heights",
        "mapping",
        "interface",
        "features",
        "collection",
        "list",
        "overlap",
        "districts",
    ],
)
def test_geojson_regions_keep_their_holes_and_islands(window):
    risk = lp.risk_map(*hot_spot(), window=window, **QUICK)
    np.testing.assert_array_equal(
        np.isfinite(risk.log_risk).ravel(), shapely.contains_xy(LAND, *grid_of(risk).T)
    )


def test_geopandas_points_bring_their_coordinate_system():
    rows = [part / 100 + (10, 60) for part in hot_spot()]
    cases, controls = (geopandas.GeoSeries.from_xy(*part.T, crs=4326) for part in rows)
    window = geopandas.GeoSeries([shapely.box(10, 60, 10.1, 60.1)], crs=4326).to_crs(3857)
    found = lp.risk_map(cases.to_frame("geometry"), controls.to_crs(3857), window=window, **QUICK)
    plain = lp.risk_map(*rows, window=SQUARE / 100 + (10, 60), degrees=True, **QUICK)
    np.testing.assert_allclose(found.log_risk, plain.log_risk, atol=1e-6)
    with pytest.raises(ValueError, match="1 geometries are not points"):
        lp.risk_map(window, controls)


@pytest.mark.parametrize("window", [None, SQUARE / 50 + (-2.6, 53.6)], ids=["open", "bounded"])
@pytest.mark.parametrize("kind", ["zeros", "many zeros", "swapped"])
def test_stray_rows_leave_the_map_as_it_was(kind, window):
    cases, controls = (rows / 50 + (-2.6, 53.6) for rows in hot_spot())
    strays = {
        "zeros": np.zeros((30, 2)),
        "many zeros": np.zeros((400, 2)),
        "swapped": controls[:30, ::-1],
    }[kind]
    options = {"degrees": True, "resolution": 24, "window": window, "permutations": 99}
    clean = lp.risk_map(cases, controls, **options)
    with pytest.warns(UserWarning, match=f"{len(strays)} cases and 9 controls lie far"):
        dirty = lp.risk_map(np.r_[cases, strays], np.r_[controls, strays[:9]], **options)
    assert (dirty.sizes, dirty.strays) == ((620, 1500), (len(strays), 9))
    assert clean.significant().any()
    assert clean.log_risk.max() > 1
    np.testing.assert_array_equal(dirty.log_risk, clean.log_risk)
    np.testing.assert_array_equal(dirty.adjusted_p_value, clean.adjusted_p_value)


@pytest.mark.filterwarnings("error")
def test_a_second_town_and_rows_in_the_window_are_no_strays():
    cases, controls = hot_spot()
    far = lp.risk_map(
        np.r_[cases, cases[:90] + 500], np.r_[controls, controls[:200] + 500], **QUICK
    )
    assert far.strays == (0, 0)
    assert np.isfinite(far.log_risk[[0, -1], [0, -1]]).all()  # Each town lies inside one cell.
    near = np.r_[controls, controls[:9] + 60]
    assert lp.risk_map(cases, near, window=SQUARE * 7, **QUICK).strays == (0, 0)


def european(west=0):
    """Returns the hot spot's rows, with the spot at 14 degrees east of `west` and 46 north."""
    rows = (part * 2 + (west, 40) for part in hot_spot())
    return [np.c_[(part[:, 0] + 180) % 360 - 180, part[:, 1]] for part in rows]


def geo_points(crs):
    return [geopandas.GeoSeries.from_xy(*part.T, crs=4326).to_crs(crs) for part in european()]


ROUGH = {"resolution": 24, "permutations": 39}
NEAR = shapely.box(0, 40, 20, 60)


@pytest.mark.parametrize(
    ("far", "degrees"),
    [
        (shapely.box(-175, 45, -165, 55), True),  # It spans the meridian opposite the rows.
        (shapely.Polygon([(175, 45), (-175, 45), (-175, 55), (175, 55)]), True),
        (shapely.box(5000, 45, 5010, 55), False),
    ],
    ids=["opposite", "uncut", "planar"],
)
def test_a_far_empty_polygon_leaves_the_map_as_it_was(far, degrees):
    alone, both = (
        lp.risk_map(*european(), window=window, degrees=degrees, **ROUGH)
        for window in (NEAR, [NEAR, far])
    )
    assert at(both, both.significant(), 14, 46)
    np.testing.assert_array_equal(both.x, alone.x)
    np.testing.assert_array_equal(both.adjusted_p_value, alone.adjusted_p_value)


def test_empty_districts_that_adjoin_the_rest_stay_on_the_map():
    districts = [shapely.box(x, 0, x + 10, 10) for x in range(0, 100, 10)]
    risk = lp.risk_map(*hot_spot(), window=districts, resolution=20)
    assert risk.x[[0, -1]].tolist() == [2.5, 97.5]


def test_a_far_polygon_that_holds_rows_is_mapped_where_it_is():
    cases, controls = (np.r_[rows, rows[:200] / 2 + (-175, 25)] for rows in european())
    window = shapely.MultiPolygon([NEAR, shapely.box(-175, 45, -165, 55)])
    risk = lp.risk_map(cases, controls, window=window, degrees=True, resolution=88)
    x, y = grid_of(risk).T
    inside = shapely.contains_xy(window, (x + 180) % 360 - 180, y)
    np.testing.assert_array_equal(np.isfinite(risk.log_risk).ravel(), inside)
    assert np.ptp(risk.x) < 200


@pytest.mark.parametrize("west", [0, 100, 170])
@pytest.mark.parametrize(
    "window",
    [
        shapely.box(-180, -90, 180, 90),
        shapely.box(0, -60, 360, 80),
        [shapely.box(-180, 0, 0, 80), shapely.box(0, 0, 180, 80)],
        np.c_[np.arange(-180, 180, 10), np.full(36, 30)],
        shapely.Polygon(np.c_[np.arange(-180, 180, 10), np.full(36, 30)]),
    ],
    ids=["world", "from 0", "halves", "polar ring", "polar polygon"],
)
def test_a_window_may_go_around_the_world(window, west):
    risk = lp.risk_map(*european(west), window=window, degrees=True, resolution=72, bandwidth=400)
    assert np.ptp(risk.x) == pytest.approx(355)
    x, y = grid_of(risk).T
    east = (x - west) % 360
    assert np.isfinite(risk.log_risk.ravel()[(east < 20) & (abs(y - 50) < 10)]).all()
    peak = np.nanargmin(risk.p_value)
    assert abs(east[peak] - 14) < 5 and abs(y[peak] - 46) < 3


def test_a_long_edge_goes_the_way_that_holds_the_rows():
    options = {"degrees": True, "resolution": 40}
    wide = lp.risk_map(*european(60), window=shapely.box(-170, 30, 170, 70), **options)
    narrow = lp.risk_map(*european(170), window=shapely.box(-175, 42, 175, 58), **options)
    for risk, width in (wide, 340), (narrow, 10):
        assert np.ptp(risk.x) == pytest.approx(width * 39 / 40)
        assert np.isfinite(risk.log_risk).all()


def test_a_window_around_the_world_is_converted_for_projected_points():
    world = geopandas.GeoSeries([shapely.box(-180, -90, 180, 90)], crs=4326)
    cases, controls = geo_points(32632)
    risk = lp.risk_map(cases, controls, window=world, resolution=48, permutations=39)
    assert at(risk, risk.significant(), cases.x[500:].mean(), cases.y[500:].mean())


@pytest.mark.parametrize("crs", [3035, "+proj=laea +lat_0=50 +lon_0=9", 4258, 4326])
def test_a_gis_places_the_contours_on_the_cluster(crs, tmp_path):
    collection = lp.risk_map(*geo_points(crs), **ROUGH).contours()
    assert ("crs" in collection) == (crs != 4326)
    (path := tmp_path / "areas.geojson").write_text(json.dumps(collection))
    area = geopandas.read_file(path).to_crs(4326).union_all()
    assert area.contains(shapely.Point(14, 46))
    assert area.within(shapely.Point(14, 46).buffer(7))


@pytest.mark.parametrize("from_zero", [False, True])
def test_contours_are_cut_at_the_date_line(from_zero):
    rows = [part % 360 if from_zero else part for part in european(166)]
    risk = lp.risk_map(*rows, degrees=True, **ROUGH)
    cut = [shapely.geometry.shape(feature["geometry"]) for feature in risk.contours()["features"]]
    east, west = sorted(cut, key=lambda area: -area.bounds[0])
    assert east.bounds[0] > 170 and east.bounds[2] == 180
    assert west.bounds[0] == -180 and west.bounds[2] < -170
    assert all(area.is_valid and area.exterior.is_ccw for area in cut)
    x, y = grid_of(risk).T
    inside = shapely.contains_xy(east | west, (x + 180) % 360 - 180, y)
    np.testing.assert_array_equal(inside, risk.significant().ravel())


@pytest.mark.parametrize("has_system", [True, False])
def test_each_window_in_a_list_is_converted(has_system):
    west, east = (
        geopandas.GeoSeries([shapely.box(x, 42, x + 8, 58)], crs=4326).to_crs(crs)
        for x, crs in ((2, 3035), (10, 3857))
    )
    samples = geo_points(4326) if has_system else european()
    for window in [west, east], (west, [east.to_frame("geometry")]):
        risk = lp.risk_map(*samples, window=window, degrees=True, resolution=16)
        np.testing.assert_allclose([risk.x, risk.y - 40], [np.arange(2.5, 18)] * 2, atol=1e-6)
        assert np.isfinite(risk.log_risk).all()
