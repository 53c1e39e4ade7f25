"""Checks `fit_many` against `fit` on each pair, and against the dense oracle."""

import pickle
import warnings

import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp
from lpdr_fast.inference.batches import batch, estimates

pytestmark = pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning", "error::RuntimeWarning")

GIVEN = {"degree": 1, "bandwidth": 0.4}


def stacks(fits=6, n=150, m=120, axes=1, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((fits, n, axes)) ** 0.7, rng.random((fits, m, axes))


def spread_points(count, axes):
    """Returns points of which some lie at the edge, and some too far out for any window."""
    return np.random.default_rng(1).uniform(-0.45, 1.1, (count, axes))


def assert_same_estimates(many, at, one):
    for name in "value", "raw":
        assert_allclose(getattr(many, name)[at], getattr(one, name), rtol=1e-7, atol=1e-9)
    # A variance that is zero but for rounding has a root of about 1e-8.
    assert_allclose(many.standard_error[at], one.standard_error, rtol=1e-6, atol=1e-6)
    for name in "status", "n_numerator", "n_denominator":
        assert_array_equal(getattr(many, name)[at], getattr(one, name))
    for method in "robust", "conventional":
        ends = np.array(many.confidence_interval(0.9, method=method))[(slice(None), *at)]
        assert_allclose(ends, one.confidence_interval(0.9, method=method), rtol=1e-5, atol=1e-5)


def assert_fits_each_pair(fits, models, points, **asked):
    found = fits.estimate(points, **asked)
    assert len(fits) == len(found) == len(models)
    if not asked:
        assert_array_equal(fits.predict(points), found.value)
    for i, model in enumerate(models):
        own = points[i] if np.ndim(points) == 3 else points
        assert_same_estimates(found, (i,), model.estimate(own, **asked))
        assert_allclose(fits[i].predict(own), model.predict(own), rtol=1e-12)


@pytest.mark.parametrize("kernel", oracle.KERNELS)
@pytest.mark.parametrize(("axes", "degree"), [(1, 0), (1, 2), (2, 1), (4, 1)])
def test_each_fit_is_the_oracles(axes, degree, kernel):
    xs, ys = stacks(4, 700, 1100, axes)
    points = np.random.default_rng(2).uniform(0.2, 0.8, (5, axes))
    options = {"degree": degree, "bandwidth": 0.3 * axes**0.5, "kernel": kernel}
    found = lp.fit_many(xs, ys, **options).estimate(points)
    for i, pair in enumerate(zip(xs, ys, strict=True)):
        truth = oracle.estimate(*pair, points, **options)
        assert_allclose(found.value[i], truth.value[:, 0], rtol=1e-8)
        assert_allclose(found.standard_error[i], truth.standard_error[:, 0], rtol=1e-6)
        assert_array_equal(found.n_denominator[i], truth.n_denominator)


@given(
    seed=st.integers(0, 2**16),
    axes=st.integers(1, 2),
    degree=st.integers(0, 2),
    bandwidth=st.sampled_from([0.1, 0.4, 30.0]),
    shared=st.sampled_from([None, 0, 1]),
    is_weighted=st.booleans(),
)
def test_any_ragged_batch_is_its_pairs(seed, axes, degree, bandwidth, shared, is_weighted):
    rng = np.random.default_rng(seed)
    samples = [[rng.random((n, axes)) for n in rng.integers(8, 90, 3)] for _ in range(2)]
    weights = [[rng.integers(0, 9, len(own)) / 7 for own in side] for side in samples]
    if shared is not None:
        samples[shared], weights[shared] = samples[shared][:1] * 3, weights[shared][:1] * 3

    def fitted(call, pick):
        named = {"numerator_weights": pick(weights, 0), "denominator_weights": pick(weights, 1)}
        options = {"degree": degree, "bandwidth": bandwidth} | (named if is_weighted else {})
        return call(pick(samples, 0), pick(samples, 1), **options)

    fits = fitted(lp.fit_many, lambda parts, k: parts[k][0] if k == shared else parts[k])
    models = [fitted(lp.fit, lambda parts, k, i=i: parts[k][i]) for i in range(3)]
    assert_fits_each_pair(fits, models, spread_points(6, axes))
    for found, model in zip(fits.weights(), models, strict=True):
        assert_allclose(found, model.weights(), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        GIVEN | {"trim": 0.01},
        {"degree": 1, "bandwidth": [np.inf, 0.3]},
        {"bandwidth": 0.5},
        GIVEN | {"start": "linear"},
        GIVEN | {"method": "blended"},
        {},
    ],
    ids=str,
)
def test_every_option_of_fit(options):
    xs, ys = stacks(3, axes=2)
    models = [lp.fit(*pair, **options) for pair in zip(xs, ys, strict=True)]
    assert_fits_each_pair(lp.fit_many(xs, ys, **options), models, spread_points(9, 2))


@pytest.mark.parametrize("derivative", [(1, 0), (1, 1)])
def test_derivatives_at_each_fits_own_points(derivative):
    xs, ys = stacks(axes=2)
    options, points = {"degree": 2, "bandwidth": 0.5}, xs[:, :7] - 0.1
    models = [lp.fit(*pair, **options) for pair in zip(xs, ys, strict=True)]
    assert_fits_each_pair(lp.fit_many(xs, ys, **options), models, points, derivative=derivative)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    ("axes", "bandwidths"), [(1, [0.2, 0.6, 0.1, 9.0]), (2, [[0.3, 0.8], [0.8, 0.3], 0.25])]
)
def test_a_grid_is_each_of_its_combinations(axes, bandwidths, shared):
    xs, ys = stacks(3, 400, 300, axes)
    degrees, points = [2, 0, 3], spread_points(8, axes)
    ys = ys[[0, 0, 0]] if shared else ys
    fits = lp.fit_many(xs, ys[0] if shared else ys, bandwidths=bandwidths, degrees=degrees)
    found, weights, divergences = fits.estimate(points), fits.weights(), fits.divergence()
    assert found.value.shape == (3, len(bandwidths), 3, 8)
    for at in (0, 0, 0), (1, 1, 2), (2, 2, 1), (2, -1, 2), (1, 0, 1):
        model = lp.fit(xs[at[0]], ys[at[0]], bandwidth=bandwidths[at[1]], degree=degrees[at[2]])
        assert_same_estimates(found, at, model.estimate(points))
        assert_allclose(weights[at], model.weights(), rtol=1e-7, atol=1e-9)
        assert divergences[at] == model.divergence()
        assert repr(fits[at]) == repr(model)


@pytest.mark.parametrize(("axes", "degree"), [(1, 1), (1, 5), (2, 2), (3, 3)])
def test_a_large_reference_is_summed_once_and_keeps_its_digits(axes, degree):
    xs, [y, *_] = stacks(4, 3000, 40_000, axes)
    points = np.r_[np.zeros((1, axes)), np.ones((1, axes)), y[:300]]
    options = {"degree": degree, "bandwidth": 0.3 * axes}
    found = lp.fit_many(xs, y, **options).estimate(points)
    truth = oracle.estimate(xs[3], y, points[:5], **options)
    assert_allclose(found.raw[3, :5], truth.value[:, 0], rtol=1e-7)
    assert_allclose(found.standard_error[3, :5], truth.standard_error[:, 0], rtol=1e-6)


def test_large_pairs_are_summed_in_trees():
    rng = np.random.default_rng(3)
    xs, ys = ([rng.random((n, 2)) for n in (9000, 40, 14_000)] for _ in range(2))
    options = {"degree": 1, "bandwidth": 0.2}
    fits, models = (
        lp.fit_many(xs, ys, **options),
        [*map(lambda x, y: lp.fit(x, y, **options), xs, ys)],
    )
    assert_fits_each_pair(fits, models, spread_points(3000, 2))
    for found, model in zip(fits.weights(), models, strict=True):
        assert_allclose(found, model.weights(), rtol=1e-8)


def test_samples_on_very_different_scales():
    xs, ys = (own * 10.0 ** np.arange(-5, 1)[:, None, None] for own in stacks())
    options = {"degree": 3, "bandwidth": 2.0}
    models = [lp.fit(*pair, **options) for pair in zip(xs, ys, strict=True)]
    fits = lp.fit_many(xs, ys, **options)
    assert_fits_each_pair(fits, models, ys[:, :4])
    assert (fits.estimate(ys[:, :4]).status != "reduced").all()


def test_results_do_not_depend_on_chunks_or_threads(monkeypatch):
    xs, ys = stacks(400, axes=2)
    xs[7, 0, 0], points = np.nan, spread_points(40, 2)

    def results(workers):
        with pytest.warns(RuntimeWarning, match="1 of 400"):
            fits = lp.fit_many(xs, ys, degrees=[0, 2], bandwidth=0.5, workers=workers)
        found = fits.estimate(points)
        return found.value, found.standard_error, *found.confidence_interval(), fits.weights()

    expected = results(1)
    for found, own in zip(results(3), expected, strict=True):
        assert_array_equal(found, own)
    monkeypatch.setattr(batch, "_CHUNK_VALUES", 9000)
    monkeypatch.setattr(batch, "_FREE_VALUES", 9000)
    monkeypatch.setattr(estimates, "_MOST_KEPT", 5000)
    for found, own in zip(results(1), expected, strict=True):
        assert_array_equal(found, own)


@pytest.mark.parametrize("counts", ["auto", True, False])
def test_one_pair_under_many_sets_of_weights(counts):
    cells, rng = np.linspace(0, 1, 30), np.random.default_rng(4)
    above, below = rng.poisson(20, (2, 5, 30)).astype(float)
    above[2] += 0.5  # These weights are then not counts.
    options = GIVEN | {"counts": counts}
    fits = lp.fit_many(cells, cells, numerator_weights=above, denominator_weights=below, **options)
    models = [
        lp.fit(cells, cells, numerator_weights=a, denominator_weights=b, **options)
        for a, b in zip(above, below, strict=True)
    ]
    assert_fits_each_pair(fits, models, spread_points(5, 1))


def test_clusters_bands_and_the_options_of_weights():
    xs, ys = stacks(3)
    points, labels = np.linspace(0, 1, 9), np.arange(150) // 5
    for options in GIVEN, GIVEN | {"numerator_clusters": labels}:
        fits, model = lp.fit_many(xs, ys, **options), lp.fit(xs[1], ys[1], **options)
        low, high = fits.estimate(points).confidence_interval(simultaneous=True)
        band = model.estimate(points).confidence_interval(simultaneous=True)
        assert_allclose((low[1], high[1]), band, rtol=1e-9)
        asked = {"normalize": True, "cap_quantile": 0.9}
        assert_allclose(fits.weights(**asked)[1], model.weights(**asked), rtol=1e-9)


FORMS = {
    "single precision": lambda own: own.astype(np.float32),
    "strided": lambda own: np.asfortranarray(own),
    "read-only": lambda own: np.broadcast_to(own, own.shape),
    "lists": lambda own: own.tolist(),
    "tuple": tuple,
    "frames": lambda own: [pd.DataFrame(rows, columns=["a", "b"]) for rows in own],
    "masked": np.ma.array,
}


@pytest.mark.parametrize("rows", [50, 6000])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_samples(form, rows):
    xs, ys = (own.astype(np.float32).astype(float) for own in stacks(6, rows, rows, 2))
    found = lp.fit_many(FORMS[form](xs), FORMS[form](ys), **GIVEN).predict(ys[0, :5])
    assert_array_equal(found, lp.fit_many(xs, ys, **GIVEN).predict(ys[0, :5]))


def test_fits_and_their_estimates_can_be_pickled():
    fits = lp.fit_many(*stacks(), **GIVEN)
    found = fits.estimate([0.2, 0.9])
    assert_array_equal(pickle.loads(pickle.dumps(fits)).predict([0.2, 0.9]), found.value)
    assert_array_equal(pickle.loads(pickle.dumps(found)).raw, found.raw)


def test_no_points():
    found = lp.fit_many(*stacks(), **GIVEN).estimate(np.empty((0, 1)))
    assert (
        found.value.shape == found.status.shape == found.confidence_interval().low.shape == (6, 0)
    )


def test_a_small_input_is_copied_and_a_change_to_a_large_one_is_refused():
    xs, ys = stacks()
    fits = lp.fit_many(xs, ys, **GIVEN)
    before = fits.predict([0.5])
    xs[:] = 0
    assert_array_equal(fits.predict([0.5]), before)

    xs, ys = stacks(500)
    fits = lp.fit_many(xs, ys, **GIVEN)
    found = fits.estimate([0.5])
    xs[321, [3, 4]] = xs[321, [4, 3]]
    for call in found.confidence_interval, fits.weights, lambda: fits[321]:
        with pytest.raises(ValueError, match="numerators or their weights have changed"):
            call()


@pytest.mark.parametrize("options", [GIVEN, {}], ids=str)
def test_a_pair_that_cannot_be_fitted_loses_only_its_own_result(options):
    xs, ys = map(list, stacks(7))
    weights = [np.ones(120) for _ in ys]
    xs[0], xs[2], xs[3][5], weights[5] = xs[0][:0], xs[2][:1], np.inf, -weights[5]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fits = lp.fit_many(xs, ys, denominator_weights=weights, **options)
    [warning] = caught
    assert "4 of 7 pairs could not be fitted" in str(warning.message)
    assert warning.filename == __file__
    causes = {0: "0 rows", 2: "1 rows", 3: "1 infinite", 5: "positive total"}
    assert fits.failures.keys() == causes.keys()
    found, divergences = fits.estimate([0.3, 0.6]), fits.divergence()
    for i, cause in causes.items():
        assert cause in fits.failures[i]
        assert found.status[i].tolist() == ["failed", "failed"]
        assert np.isnan([*found.value[i], *fits.weights()[i], divergences.value[i]]).all()
        with pytest.raises(ValueError, match=cause):
            fits[i]
    for i in 1, 4, 6:
        model = lp.fit(xs[i], ys[i], denominator_weights=weights[i], **options)
        assert_same_estimates(found, (i,), model.estimate([0.3, 0.6]))


def test_a_constant_column_in_one_pair():
    xs, ys = stacks(3, axes=2)
    xs[1, :, 0] = ys[1, :, 0] = 0.5
    models = [lp.fit(*pair, **GIVEN) for pair in zip(xs, ys, strict=True)]
    assert_fits_each_pair(lp.fit_many(xs, ys, **GIVEN), models, spread_points(9, 2))


def test_poor_overlap_gives_one_warning_that_names_the_pair():
    xs, ys = stacks(20)
    xs[11] += 0.6
    # This makes a hole within the sample's range.
    ys[4] = np.where(np.abs(ys[4] - 0.6) < 0.35, ys[4] / 5, ys[4])
    with pytest.warns(lp.OverlapWarning, match="In pair 11") as caught:
        fits = lp.fit_many(xs, ys, **GIVEN)
    assert len(caught) == 1
    for call in fits.weights, fits.divergence:
        with pytest.warns(lp.OverlapWarning, match="at least 2 of 20 pairs") as caught:
            call()
        assert len(caught) == 1


XS, YS = stacks(4, 30, 20, 2)


@pytest.mark.parametrize(
    ("numerators", "denominators", "options", "message"),
    [
        (XS, YS[:3], {}, r"\(4, 30, 2\).*\(3, 20, 2\)"),
        (XS, YS[..., :1], {}, r"columns differ.*\(4, 30, 2\).*\(4, 20, 1\)"),
        (XS[..., 0], XS[..., 1], {}, r"only one pair.*\(4, 30\).*samples\[\.\.\., None\]"),
        (XS[..., 0], YS[0, :, 0], {}, r"\(4, 30\).*\(20, 1\)"),
        (XS[None], YS, {}, r"\(1, 4, 30, 2\)"),
        ([XS[0], XS[1, :, :1]], YS[0], {}, r"numerators\[1\] has the shape \(30, 1\)"),
        ([], YS[0], {}, "no samples"),
        (XS, YS, {"numerator_weights": np.ones((4, 20))}, r"\(20,\) for sample 0, of 30 rows"),
        (XS, YS, {"numerator_weights": np.ones((3, 30))}, "3 rows of values, for 4 samples"),
        (XS, YS, {"bandwidths": [0.1]}, "bandwidth or bandwidths"),
        (XS, YS, {"degree": "auto", "degrees": 2}, "degrees must be a list"),
        (XS, YS, {"kernel": "flat"}, "kernel must be one of"),
        (XS, YS, {"by": "a"}, "by must name one column of two tables"),
        (XS * np.nan, YS, {}, "30 missing"),
    ],
)
def test_a_wrong_shape_or_option_is_refused(numerators, denominators, options, message):
    with pytest.raises(ValueError, match=message):
        lp.fit_many(numerators, denominators, **GIVEN | options)


def test_wrong_points_and_indices_are_refused():
    fits = lp.fit_many(XS, YS, bandwidth=0.5, degrees=[0, 1])
    with pytest.raises(ValueError, match=r"\(3, 20, 2\).*\(4, points, 2\)"):
        fits.predict(YS[:3])
    with pytest.raises(ValueError, match="needs at least that degree, not 0"):
        fits.estimate(YS[0], derivative=(1, 0))
    with pytest.raises(TypeError, match=r"fits\[fit, degree\]"):
        fits[0]
    with pytest.raises(IndexError):
        fits[4, 0]


def shops(rows, seed):
    rng = np.random.default_rng(seed)
    shop = rng.choice(np.array(["west", "east", "north", None]), rows)
    days = pd.to_timedelta(rng.integers(0, 60, rows), "D")
    return pd.DataFrame(
        {"price": rng.random(rows), "shop": shop, "day": pd.Timestamp(2026, 1, 1) + days}
    )


@pytest.mark.parametrize(
    "options", [{"degree": 1, "bandwidth": {"price": 0.5, "day": 30}}, {}], ids=str
)
@pytest.mark.parametrize("is_shared", [False, True])
def test_the_groups_of_a_column(is_shared, options):
    new, old = shops(900, 0), shops(700, 1)
    weights, points = 1 + new["price"], old.iloc[:4, ::-1]
    below = old.drop(columns="shop") if is_shared else old
    fits = lp.fit_many(new, below, by="shop", numerator_weights=weights, **options)
    assert fits.labels == ("east", "north", "west", None)
    assert fits.columns == ("price", "day")

    def group(table, label):
        own = table["shop"].isna() if label is None else table["shop"] == label
        return table[own].drop(columns="shop")

    models = [
        lp.fit(
            x,
            below if is_shared else group(old, label),
            numerator_weights=1 + x["price"],
            **options,
        )
        for label in fits.labels
        for x in [group(new, label)]
    ]
    assert_fits_each_pair(fits, models, points)
    table = fits.estimate(points).to_frame()
    own = table[table["shop"] == "north"].drop(columns="shop").reset_index(drop=True)
    pd.testing.assert_frame_equal(own, models[1].estimate(points).to_frame(), check_dtype=False)


def test_a_group_that_one_table_lacks_is_a_failure():
    new, old = (shops(300, seed)[["shop", "price"]].dropna() for seed in (0, 1))
    with pytest.warns(RuntimeWarning, match="In pair 'north', denominator has 0 rows"):
        fits = lp.fit_many(new, old[old["shop"] != "north"], by="shop", **GIVEN)
    assert list(fits.failures) == ["north"]
    table = fits.divergence().to_frame()
    assert table["shop"].tolist() == ["east", "north", "west"]
    assert table["value"].isna().tolist() == [False, True, False]


def test_the_long_table_of_a_grid():
    found = lp.fit_many(XS, YS, bandwidths=[0.6, 0.9], degrees=[0, 1]).estimate(YS[:, :3])
    table = found.to_frame().set_index(["fit", "bandwidth", "degree"]).sort_index()
    assert list(table.columns[:4]) == ["x0", "x1", "value", "standard_error"]
    assert_array_equal(table.loc[(2, 0.9, 0), "value"], found.value[2, 1, 0])
    assert_array_equal(table.loc[(2, 0.9, 0), ["x0", "x1"]], YS[2, :3])


def test_the_progress_bar_counts_the_fits(capsys):
    lp.fit_many(XS, YS, progress=True, **GIVEN).estimate(YS[0])
    shown = capsys.readouterr().err
    assert "fitting: 100%" in shown and "estimating: 100%" in shown and "4/4" in shown
