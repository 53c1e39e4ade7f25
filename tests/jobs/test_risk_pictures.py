"""Tests what a risk map shows: its picture, its contours and its HTML."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shapely
from map_cases import SQUARE, grid_of, hot_spot

import lpdr_fast as lp


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def risk():
    return lp.risk_map(*hot_spot(), window=SQUARE, resolution=48)


def test_the_picture_has_both_contours_and_a_centred_scale(risk, tmp_path):
    ax = risk.plot()
    [image], contours = ax.images, [c for c in ax.collections if hasattr(c, "levels")]
    assert image.norm.vmin == -image.norm.vmax
    np.testing.assert_allclose(image.get_extent(), [0, 10, 0, 10], atol=1e-9)
    assert [contour.get_paths()[0].contains_point((7, 3)) for contour in contours] == [True, True]
    ax.figure.savefig(tmp_path / "map.svg")


def test_empty_country_does_not_set_the_colours():
    rng = np.random.default_rng(5)
    cases = np.vstack([rng.uniform(0, 4, (100, 2)), [[8, 8]] * 2])
    controls = np.vstack([rng.uniform(0, 4, (3000, 2)), [[8, 8]]])
    risk = lp.risk_map(cases, controls, window=SQUARE, bandwidth=1.5, degree=0, resolution=32)
    ax = risk.plot(simultaneous=False)
    assert ax.images[0].norm.vmax < 1 < 4 < np.nanmax(risk.log_risk)


@pytest.mark.parametrize("shape", [(1, 1), (1, 8), (8, 1)])
@pytest.mark.parametrize("own_axes", [False, True])
def test_the_legend_is_on_the_page_and_covers_nothing(shape, own_axes):
    risk = lp.risk_map(*(rows * shape for rows in hot_spot()), resolution=16, permutations=19)
    ax = risk.plot(plt.subplots()[1] if own_axes else None, side="both")
    ax.set_title("Cases")
    ax.figure.draw_without_rendering()
    legend = ax.get_legend().get_window_extent()
    assert all(ax.figure.bbox.contains(*corner) for corner in legend.corners())
    for part in ax, ax.xaxis.label, ax.title, ax.images[0].colorbar.ax:
        assert not legend.overlaps(part.get_window_extent())


def test_colours_end_at_the_border_however_coarse_the_grid():
    rings = [SQUARE[:3], np.array([[6, 1], [9, 1], [9, 4]])]  # Both run anticlockwise.
    ax = lp.risk_map(*hot_spot(), window=rings, resolution=9, bandwidth=3).plot(simultaneous=False)
    ax.images[0].set_cmap("winter")  # It has no red in it, unlike the white page.
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    along = np.linspace(1, 4, 30)
    for points, is_coloured in [
        (np.c_[along + 0.15, along], True),
        (np.c_[along - 0.15, along], False),
        ([[8, 1.8]], False),
    ]:
        column, row = ax.transData.transform(points).astype(int).T
        assert ((pixels[row, column, 0] < 250) == is_coloured).all()


def test_a_flat_map_says_so(risk):
    _, controls = hot_spot()
    flat = lp.risk_map(controls, controls, resolution=12, bandwidth=1e4, degree=0)
    assert "flat map" in flat.plot().get_legend().get_title().get_text()
    assert "flat map" in flat._repr_html_()
    assert "flat map" not in risk._repr_html_()


@pytest.mark.parametrize("simultaneous", [True, False])
@pytest.mark.parametrize("side", ["excess", "deficit", "both"])
def test_contours_hold_exactly_the_significant_cells(side, simultaneous):
    cases, controls = hot_spot()
    cases = np.tile(cases[np.hypot(*(cases - (2, 8)).T) > 2], (2, 1))
    window = [SQUARE, SQUARE * 0.06 + (6.7, 2.7)]
    risk = lp.risk_map(cases, controls, window=window, resolution=40, permutations=99)
    collection = json.loads(json.dumps(risk.contours(side=side, simultaneous=simultaneous)))
    areas = {"excess": [], "deficit": []}
    for feature in collection["features"]:
        area = shapely.geometry.shape(feature["geometry"])
        assert area.is_valid and area.exterior.is_ccw
        areas[feature["properties"]["side"]].append(area)
    excess, deficit = map(shapely.union_all, areas.values())
    assert shapely.contains_xy(excess, 7.6, 3) == (side != "deficit")
    assert shapely.contains_xy(deficit, 2, 8) == (side != "excess")
    np.testing.assert_array_equal(
        shapely.contains_xy(excess | deficit, *grid_of(risk).T),
        risk.significant(side=side, simultaneous=simultaneous).ravel(),
    )


def test_names_stay_text():
    names = ["<b>east</b>", r"$\north$"]
    risk = lp.risk_map(*(pd.DataFrame(rows, columns=names) for rows in hot_spot()), resolution=12)
    page = risk._repr_html_()
    assert "&lt;b&gt;east" in page and "<b>" not in page
    assert "620 cases, 1,500 controls" in page
    risk.plot().figure.draw_without_rendering()
