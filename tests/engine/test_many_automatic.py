"""Each automatic fit of a batch must be what `fit` gives, whatever else is in the batch."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import base, wave
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def varied_pairs(axes, sizes=(900,)):
    """Returns waves, shifts, equal samples and skewed ones, which lead to different models."""
    pairs = []
    for seed in range(12):
        n, rng = sizes[seed % len(sizes)], np.random.default_rng(seed)
        x, y = (wave, base)[seed % 2](n, n + 50, axes=axes, seed=seed)
        if seed % 3 == 0:
            x, y = np.exp(2 * x), np.exp(2 * y)
        pairs.append((rng.random((n, axes)), rng.random(y.shape)) if seed % 5 == 4 else (x, y))
    return tuple(map(list, zip(*pairs, strict=True)))


def assert_like_fit(fits, models, points, least_batched):
    assert len(fits) - len(fits._members.alone) >= least_batched
    axes = points.shape[-1]
    for derivative in None, (1,) + (0,) * (axes - 1), (0,) * (axes - 1) + (2,):
        many = fits.estimate(points, derivative=derivative)
        ends = np.array(many.confidence_interval())
        for i, model in enumerate(models):
            one = model.estimate(points[i] if points.ndim == 3 else points, derivative=derivative)
            for name in "value", "standard_error", "raw":
                assert_allclose(getattr(many, name)[i], getattr(one, name), rtol=1e-6, atol=1e-8)
            for name in "status", "n_numerator", "n_denominator":
                assert_array_equal(getattr(many, name)[i], getattr(one, name))
            assert_allclose(ends[:, i], one.confidence_interval(), rtol=1e-4, atol=1e-5)
    assert_array_equal(fits.predict(points), fits.estimate(points).value)
    for weights, model in zip(fits.weights(), models, strict=True):
        assert_allclose(weights, model.weights(), rtol=1e-7)


def points_for(axes):
    return np.random.default_rng(9).uniform(-0.1, 1.3, (7, axes))


@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_pairs_of_any_kind_and_size(axes):
    xs, ys = varied_pairs(axes, (900, 1000, 30, 400, 950))
    models = [lp.fit(*pair) for pair in zip(xs, ys, strict=True)]
    assert_like_fit(lp.fit_many(xs, ys), models, points_for(axes), 6)


@pytest.mark.parametrize(
    "options",
    [
        {"start": None},
        {"start": "linear"},
        {"start": "quadratic", "degree": 2},
        {"kernel": "biweight"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
def test_options(options):
    xs, ys = varied_pairs(1)
    models = [lp.fit(*pair, **options) for pair in zip(xs, ys, strict=True)]
    assert_like_fit(lp.fit_many(np.array(xs), np.array(ys), **options), models, points_for(1), 8)


def test_a_shared_denominator_weights_and_points_for_each():
    xs, y = np.array([wave(600, axes=2, seed=seed)[0] for seed in range(6)]), wave(1500, axes=2)[1]
    rng = np.random.default_rng(0)
    above, below = rng.uniform(0, 3, (6, 600)).round(), rng.uniform(1, 2, 1500)
    fits = lp.fit_many(xs, y, numerator_weights=above, denominator_weights=below)
    models = [
        lp.fit(x, y, numerator_weights=own, denominator_weights=below)
        for x, own in zip(xs, above, strict=True)
    ]
    assert_like_fit(fits, models, rng.random((6, 5, 2)), 4)


def test_pairs_that_need_the_search_get_it():
    xs, ys = map(list, zip(*(base(800, seed=seed) for seed in range(8)), strict=True))
    xs[0][:40, 1] = np.nan
    xs[1] = np.repeat(xs[1][:200], 4, axis=0)
    xs[2], ys[2] = xs[2].round(), ys[2].round()
    xs[3][:, 1], ys[3][:, 1] = xs[3][:, 0], ys[3][:, 0]
    xs[4][:, 1] = ys[4][:, 1] = 7
    with pytest.warns(lp.OverlapWarning):
        fits, models = lp.fit_many(xs, ys), [lp.fit(*pair) for pair in zip(xs, ys, strict=True)]
    assert set(fits._members.alone) >= set(range(5))
    points = np.array([[0.1, 0.2], [np.nan, 1.0]])
    assert_allclose(fits.predict(points), [model.predict(points) for model in models], rtol=1e-7)
    assert_array_equal(fits.estimate(points).status, [m.estimate(points).status for m in models])


def test_groups_of_a_table_and_one_that_fails():
    x, y = (pd.DataFrame({"g": np.arange(2400) % 4, "v": own[:, 0]}) for own in wave(2400))
    x.loc[0, "v"] = np.inf
    with pytest.warns(RuntimeWarning, match="1 of 4 pairs"):
        fits = lp.fit_many(x, y, by="g")
    points = pd.DataFrame({"v": [0.2, 0.7]})
    frame = fits.estimate(points).to_frame()
    assert list(frame.status) == ["failed"] * 2 + ["ok"] * 6
    expected = lp.fit(x.loc[x.g == 3, ["v"]], y.loc[y.g == 3, ["v"]]).predict(points)
    assert_allclose(frame.value[-2:], expected, rtol=1e-9)
    assert_array_equal(fits[3].predict(points), expected)


def test_threads_and_pickling_change_no_bit():
    xs, ys = np.random.default_rng(0).random((2, 500, 300, 1))
    one, two = (lp.fit_many(xs**0.7, ys, workers=workers) for workers in (1, 2))
    expected = one.estimate([0.0, 0.4]).confidence_interval()
    for fits in two, pickle.loads(pickle.dumps(one)):
        assert_array_equal(fits.estimate([0.0, 0.4]).confidence_interval(), expected)
