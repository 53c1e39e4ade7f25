"""Tests the plots of estimates and of balance."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection, QuadMesh

import lpdr_fast as lp


@pytest.fixture(autouse=True)
def drawn_and_closed():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def model_of(d, **options):
    rng = np.random.default_rng(0)
    return lp.fit(rng.normal(0.3, 1, (800, d)), rng.normal(0, 1, (800, d)), **options)


def line_of(ax, label):
    [line] = [line for line in ax.lines if line.get_label().startswith(label)]
    return line


@pytest.mark.parametrize("kind", [{}, {"simultaneous": True}, {"method": "conventional"}], ids=str)
def test_a_curve_is_sorted_and_has_the_band_asked_for(kind):
    points = np.random.default_rng(1).uniform(-2, 2, 40)
    estimate, given = model_of(1).estimate(points), plt.subplots()[1]
    assert estimate.plot(given, confidence_level=0.8, **kind) is given
    curve = np.column_stack([points, estimate.value])[points.argsort()]
    np.testing.assert_array_equal(line_of(given, "estimate").get_xydata(), curve)
    band = given.collections[0].get_paths()[0].vertices[:, 1]
    assert set(band) == set(np.ravel(estimate.confidence_interval(0.8, **kind)))


def test_a_curve_breaks_where_there_are_no_data():
    ax = model_of(1, degree=1, bandwidth=1).estimate(np.linspace(-9, 9, 50)).plot()
    assert np.isnan(line_of(ax, "estimate").get_ydata()[[0, -1]]).all()


def test_a_grid_in_any_order_becomes_a_mesh():
    x, y = np.meshgrid(np.linspace(-2, 2, 9), np.linspace(-1, 1, 5))
    points, model = np.column_stack([x.ravel(), y.ravel()]), model_of(2)
    [mesh] = model.estimate(np.random.default_rng(2).permutation(points)).plot().collections
    assert isinstance(mesh, QuadMesh)
    np.testing.assert_allclose(mesh.get_array(), model.predict(points).reshape(5, 9))


@pytest.mark.parametrize(
    "points",
    [np.random.default_rng(3).normal(size=(60, 2)), [[0, 0]], [[0, 0], [1, 1], [2, 2]]],
    ids=["scattered", "single", "collinear"],
)
def test_other_points_become_dots(points):
    estimate = model_of(2).estimate(points)
    [dots] = estimate.plot().collections
    assert isinstance(dots, PathCollection)
    np.testing.assert_array_equal(dots.get_offsets(), points)
    np.testing.assert_array_equal(dots.get_array(), estimate.value)


def test_the_colours_of_a_derivative_are_centred_on_zero():
    points = np.random.default_rng(4).normal(size=(60, 2))
    [dots] = model_of(2).estimate(points, derivative=(1, 0)).plot().collections
    assert dots.norm.vmin == -dots.norm.vmax < 0


def test_what_cannot_be_drawn_is_refused_before_a_figure_opens():
    frame = pd.DataFrame({"plan": ["a", "b"] * 50})
    for estimate, message in [
        (model_of(3).estimate(np.zeros((4, 3))), "one or two columns"),
        (model_of(1).estimate([]), "nothing to plot"),
        (lp.fit(frame, frame).estimate(frame), "'plan' is categorical"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimate.plot()
    assert not plt.get_fignums()


def test_balance_shows_each_column_before_and_after():
    summary = model_of(3).summary(cap=1.2)
    ax = summary.plot()
    assert tuple(label.get_text() for label in ax.get_yticklabels()) == summary.columns
    np.testing.assert_array_equal(line_of(ax, "before").get_xdata(), summary.balance_before)
    after = line_of(ax, "after, capped at 1.2").get_xdata()
    np.testing.assert_array_equal(after, summary.balance_after)


def test_a_column_that_parts_the_samples_stays_in_view():
    x = np.random.default_rng(5).normal(size=200)
    with pytest.warns(lp.OverlapWarning):
        model = lp.fit({"$x^$": x, "era": np.ones(200)}, {"$x^$": x, "era": np.zeros(200)})
    ax = model.summary().plot()
    assert ax.get_yticklabels()[1].get_text() == "era (infinite)"
    assert 1 < line_of(ax, "before").get_xdata()[1] < ax.get_xlim()[1]
