"""`Fits.test`: its kernels against plain NumPy and exact tails, its level, and its power."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import lpdr_fast as lp
from lpdr_fast.engine.pair_tests import tail_pvalues
from lpdr_fast.inference.equality.waves import WaveStatistic

pytestmark = pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
CHEAP = {"degree": 0, "bandwidth": 1.0}


def pvalues(x, y, **options):
    return lp.fit_many(x, y, **options).test()["pvalue"].to_numpy()


def assert_level(found, levels, *, is_exact=True):
    """Each count of rejections lies within the central 99.98% of its binomial law."""
    for level in levels:
        low, high = stats.binom.interval(0.9998, len(found), level)
        assert low * is_exact <= np.count_nonzero(found <= level) <= high, level


def test_features_are_orthonormal_waves_of_the_ranks():
    rng, rows = np.random.default_rng(0), 300
    columns = rng.normal(size=(2, rows)).cumsum(0)
    columns[1] = columns[1].round(1)
    statistic = WaveStatistic.of_numbers(2)
    found = statistic.sums(
        columns,
        1,
        shares=np.full(rows, 1 / rows),
        weights=np.ones(rows),
        slots=np.arange(rows),
        offsets=np.array([0, rows]),
    )

    def orthonormal(*features):
        basis, triangle = np.linalg.qr(np.column_stack([np.ones(rows), *features]))
        return (basis * np.sign(triangle.diagonal()) * rows**0.5)[:, 1:]

    normal = stats.norm.ppf((stats.rankdata(columns, axis=1) - 0.5) / rows)
    angles = np.pi * stats.norm.cdf(normal / 1.5)
    first, second = (orthonormal(np.cos(np.outer(own, range(1, 9)))) for own in angles)
    second[:, 0] = orthonormal(first[:, 0], second[:, 0])[:, 1]
    products = [orthonormal(first[:, i] * second[:, j - 2]) for i, j in statistic.products]
    assert len(products) == 4
    # The kernel reads its waves from a table of ranks, whose steps show most in the far tails.
    assert np.std(found - np.hstack([first, second, *products]), axis=0).max() < 0.02


@pytest.mark.parametrize("chosen", [7, 0], ids=["relabelled", "flipped"])
def test_tails_match_those_of_all_the_labellings(chosen):
    rng, units, runs = np.random.default_rng(1), 22 if chosen else 17, 100
    sums = rng.exponential(size=(units, 3))
    sums -= sums.mean(0)
    slopes, penalties = np.array([1, 0.4, 0.2]), np.array([0, 2.0, 4.0])
    if chosen:
        labellings = np.array(list(itertools.combinations(range(units), chosen)))
        totals, factor = sums[labellings].sum(1), chosen * (units - chosen) / units / (units - 1)
    else:
        labellings = np.array(list(itertools.product([1, -1], repeat=units)))
        totals, factor = labellings @ sums, 1
    squares = totals**2 / (factor * (sums**2).sum(0) + (sums**2).max(0))
    statistics = np.maximum(slopes * squares, squares - penalties).sum(1)
    for tail in 0.3, 0.01, 1e-3, 1e-4:
        observed = np.argsort(-statistics)[int(tail * len(statistics))]
        own = labellings[observed]
        ordered = sums[np.r_[own, np.delete(range(units), own)]] if chosen else own[:, None] * sums
        found = tail_pvalues(
            np.tile(ordered, (runs, 1)),
            workers=1,
            offsets=units * np.arange(runs + 1),
            chosen=np.full(runs, chosen),
            extra_variances=np.zeros((runs, 3)),
            slopes=slopes,
            penalties=penalties,
            seeds=rng.integers(2**63, size=runs).astype(np.uint64),
            depth=28,
        )
        # One run's logarithm has a deviation of up to 0.4, and a bias of half of its square.
        exact = np.mean(statistics >= statistics[observed] - 1e-9)
        assert abs(np.log(found / exact).mean()) < 0.08 + 4 * 0.4 / runs**0.5, tail


@pytest.mark.parametrize("as_counts", [False, True])
@pytest.mark.parametrize("table", [[[60, 40], [20, 80]], [[4, 6], [1, 499]]])
def test_two_values_give_fishers_exact_test(table, as_counts):
    if as_counts:
        weights = {"numerator_weights": table[0], "denominator_weights": table[1]}
        fits = lp.fit_many([[1.0, 0.0]], [[1.0, 0.0]], counts=True, **weights, **CHEAP)
    else:
        fits = lp.fit_many(*([np.repeat([1.0, 0.0], own)] for own in table), **CHEAP)
    found = np.array([fits.test(rng=seed)["pvalue"][0] for seed in range(40)])
    # The logarithm's deviation is up to 1 here, which gives a bias of 0.5 and an error of 0.16.
    assert -0.5 < np.log(found / stats.fisher_exact(table).pvalue).mean() < 1.1


@pytest.mark.parametrize(
    ("law", "rows", "columns"),
    [("lognormal", (4, 60), 1), ("poisson", (15, 40), 1), ("standard_cauchy", (10, 10), 2)],
)
def test_the_level_holds_far_into_the_tail(law, rows, columns):
    draw = getattr(np.random.default_rng(2), law)
    found = pvalues(*(1.0 * draw(size=(10_000, own, columns)) for own in rows), **CHEAP)
    assert_level(found, [0.05, 1e-3, 1e-4], is_exact=law != "poisson")


def test_the_level_holds_in_bundles_against_a_shared_sample():
    rng = np.random.default_rng(3)
    x, y = np.sort(rng.normal(size=(200, 200, 1)), axis=1), np.sort(rng.normal(size=8100))
    assert_level(pvalues(x, y, **CHEAP), [0.5, 0.05])
    assert_level(pvalues(y, x[:50], **CHEAP), [0.5])


@pytest.mark.parametrize("are_labelled", [True, False], ids=["clusters", "copies"])
def test_dependent_rows_do_not_count_as_independent(are_labelled):
    rng, labels = np.random.default_rng(4), np.arange(30).repeat(5)
    x, y = rng.normal(size=(2, 200, 30, 1))[:, :, labels]
    given = {}
    if are_labelled:
        x, y = (own + rng.normal(0, 0.2, own.shape) for own in (x, y))
        given = {"numerator_clusters": labels, "denominator_clusters": labels + 30}
    assert_level(pvalues(x, y, **given, **CHEAP), [0.5, 0.05])


def test_weights_are_compared_and_a_few_heavy_ones_do_not_fill_the_tail():
    x, y = np.random.default_rng(5).normal(size=(2, 1000, 100, 1))
    fits = lp.fit_many(x + 1, y, denominator_weights=np.exp(y[..., 0]), **CHEAP)
    found = fits.test()
    assert not found["exact"].any()
    assert_level(found["pvalue"], [0.05, 1e-3], is_exact=False)
    tilted = pvalues(x[:20], y[:20], denominator_weights=1.0 + 3 * (y[:20, :, 0] > 0), **CHEAP)
    assert np.median(tilted) < 0.05


@pytest.mark.parametrize("kind", ["plain", "gaps", "levels", "weights", "clusters", "product"])
def test_every_kind_of_change_resolves_below_1e_8(kind):
    rng, options = np.random.default_rng(6), {}
    x, y = (pd.DataFrame(own, columns=["a", "b"]) for own in rng.normal(size=(2, 300, 2)))
    if kind == "gaps":
        x.loc[:99, "b"] = np.nan
    elif kind == "levels":
        x["c"], y["c"] = rng.choice(list("pqrrrrr"), 300), rng.choice(list("pqr"), 300)
    elif kind == "product":
        x["b"] = 0.8 * x["a"] + 0.6 * x["b"]
    else:
        x["a"] += 1.2
    if kind == "weights":
        options = {"numerator_weights": rng.exponential(size=300)}
    if kind == "clusters":
        labels = np.arange(300) // 3
        options = {"numerator_clusters": labels, "denominator_clusters": labels + 100}
    assert 0 < pvalues([x], [y], **options)[0] < 1e-8


@pytest.mark.parametrize(("shift", "spread", "gain"), [(0.5, 1, 1), (0, 1.6, 5)])
def test_it_makes_more_discoveries_than_kolmogorov_and_smirnov(shift, spread, gain):
    x, y = np.random.default_rng(7).normal(size=(2, 1000, 150, 1))
    x[:100] = shift + spread * x[:100]
    found = lp.fit_many(x, y, **CHEAP).test()["qvalue"].to_numpy() <= 0.05
    theirs = stats.false_discovery_control(stats.ks_2samp(x, y, axis=1).pvalue[:, 0]) <= 0.05
    assert found[:100].sum() > max(gain * theirs[:100].sum(), 60)
    assert found[100:].sum() <= stats.poisson.ppf(0.9999, 0.05 * found.sum())


def test_a_failed_group_has_no_pvalue_and_does_not_count():
    rng = np.random.default_rng(8)
    x, y = ({"shop": list("abcd") * 50, "z": rng.normal(at, 1, 200)} for at in (0.5, 0))
    x["shop"][0] = "bb"
    with pytest.warns(RuntimeWarning, match="could not be fitted"):
        found = lp.fit_many(x, y, by="shop", bandwidths=[1, 2], degree=0).test()
    assert (found.index.name, list(found.index)) == ("shop", ["a", "b", "bb", "c", "d"])
    assert found.loc["bb", ["pvalue", "qvalue"]].isna().all()
    rest = found.drop("bb")
    assert_allclose(rest["qvalue"], stats.false_discovery_control(rest["pvalue"]))


def test_a_pvalue_depends_on_its_own_rows_and_the_seed_alone():
    rng = np.random.default_rng(9)
    xs, ys = ([rng.normal(at, 1, rows) for rows in [8, 700, 90, 300] * 3] for at in (0.3, 0))
    xs[2] = xs[2].repeat(3)
    found = pvalues(xs, ys, workers=2, **CHEAP)
    assert_array_equal(pvalues(xs, ys, workers=1), found)
    assert_array_equal(pvalues(xs[:0:-1], ys[:0:-1], **CHEAP), found[:0:-1])
    assert (lp.fit_many(xs, ys, **CHEAP).test(rng=1)["pvalue"] != found).sum() > 6


def test_constant_samples_do_not_differ():
    assert pvalues([np.ones(5)], [np.ones(9)]).tolist() == [1.0]
