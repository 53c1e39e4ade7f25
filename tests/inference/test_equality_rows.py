"""The equality test on real kinds of rows: messy, repeated, weighted and clustered."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
RUNS = 60


def messy(rng, rows):
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(365, size=rows), "D"),
            "spend": rng.lognormal(0, 4, rows) * (rng.random(rows) < 0.3),
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 90, rows)),
            "shop": np.char.add("s", rng.zipf(1.3, rows).astype(str)),
            "order": np.char.add("o", rng.integers(10**9, size=rows).astype(str)),
            "code": rng.choice([1, 2, 4, 5], rows),
            "empty": np.nan,
        }
    )


def people(rng, sizes, first=0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rows = rng.normal(size=(len(sizes), 2))[labels] + 0.5 * rng.normal(size=(len(labels), 2))
    return rows, first + labels


def clustered(x, y):
    return x[0], y[0], {"numerator_clusters": x[1], "denominator_clusters": y[1]}


def paired(rng):
    x, y = rng.normal(size=(60, 2)) + 0.3 * rng.normal(size=(2, 60, 2))
    return clustered((x, np.arange(60)), (y, np.arange(60)))


def counted(rng):
    rows, shares = rng.normal(size=(30, 2)), rng.dirichlet(np.ones(30))
    x, y = rng.multinomial([3000, 10**10], shares)
    return rows, rows.copy(), {"numerator_weights": x, "denominator_weights": y}


def reweighted(rng):
    x, y = rng.normal((0.5, 0), 1, (150, 2)), rng.normal(size=(400, 2))
    return x, y, {"denominator_weights": np.exp(0.5 * y[:, 0])}


def weighted_ties(rng):
    x, y = rng.integers(3, size=(2, 300, 2))
    return x, y, {"numerator_weights": rng.uniform(1, 2, 300)}


def subtracted(rng):
    x = np.r_[rng.normal(size=(400, 2)), rng.normal(-1, 0.7, (300, 2))]
    return x, rng.normal(size=(400, 2)), {"numerator_weights": np.repeat([1, -1], [550, 150])}


def joined(rng):
    x, y = (rng.normal(size=(n, 2)).repeat(rng.geometric(0.3, n), 0) for n in (100, 200))
    return x, y, {}


def one_sample_clustered(rng):
    x, labels = people(rng, [10] * 40)
    return x, people(rng, [1] * 300)[0], {"numerator_clusters": labels}


# Each draws two samples of one distribution, with options. The flag says if the level is exact.
NULLS = {
    "bundled": (lambda rng: (rng.normal(size=(701, 2)), rng.normal(size=(1300, 2)), {}), True),
    "listed five times": (lambda rng: (*rng.normal(size=(2, 200, 2)).repeat(5, 1), {}), True),
    "joined": (joined, True),
    "counts": (counted, True),
    "clusters": (
        lambda rng: clustered(*(people(rng, rng.geometric(0.2, n), n) for n in (50, 100))),
        True,
    ),
    "pairs": (paired, True),
    "one sample clustered": (one_sample_clustered, False),
    "reweighted": (reweighted, False),
    "weighted ties": (weighted_ties, False),
    "subtracted": (subtracted, False),
}


@pytest.mark.parametrize("name", NULLS)
def test_the_level_holds(name):
    draw, is_exact = NULLS[name]
    results = []
    for rng in map(np.random.default_rng, range(RUNS)):
        x, y, options = draw(rng)
        results.append(lp.equality_test(x, y, permutations=39, rng=rng, **options))
    pvalues = np.array([result.pvalue for result in results])
    assert results[0].exact == is_exact
    for level in 0.05, 0.5:
        assert (pvalues <= level).sum() <= binom.ppf(0.999, RUNS, level)
        if is_exact:  # The approximate tests are meant to err on the safe side.
            assert (pvalues <= level).sum() >= binom.ppf(0.001, RUNS, level)


@pytest.mark.parametrize("name", sorted(set(NULLS) - {"counts"}))
@pytest.mark.parametrize("options", [{}, {"bandwidth": 2}], ids=str)
def test_a_shift_is_still_found(name, options):
    x, y, more = NULLS[name][0](np.random.default_rng(0))
    shift = 0.25 if name == "pairs" else 0.9  # A shift of 0.25 shows only through the pairing.
    assert lp.equality_test(x + shift, y, permutations=99, **options, **more).pvalue <= 0.02


def test_rows_listed_five_times_give_the_result_of_rows_listed_once():
    x, y = np.random.default_rng(0).normal(size=(2, 200, 2))
    assert lp.equality_test(x.repeat(5, 0), np.tile(y, (3, 1))) == lp.equality_test(x, y)


@pytest.mark.parametrize("kind", ["heap", "shops", "rounded", "design"])
def test_ties_are_not_taken_for_copies(kind):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 2000, 2))
    x, y = {
        "heap": (np.r_[x, np.ones((60, 2))], y),
        "shops": tuple({"shop": rng.integers(i, i + 50, 2000).astype(str)} for i in (0, 50)),
        "rounded": ((x[:, 0] + 0.2).round(1), y[:, 0]),
        "design": (np.arange(30).repeat(50), np.arange(3, 33).repeat(50)),
    }[kind]
    assert lp.equality_test(x, y, permutations=99).pvalue == 0.01


def test_counts_are_rows_and_sampling_weights_have_no_scale():
    rows = np.arange(6.0)
    weights = {
        "numerator_weights": [520, 510, 500, 500, 400, 400],
        "denominator_weights": [500] * 6,
    }
    assert lp.equality_test(rows, rows, **weights).pvalue < 0.01
    unscaled = lp.equality_test(rows, rows, counts=False, **weights)
    assert unscaled.pvalue > 0.5
    weights["denominator_weights"] = [1e-9] * 6
    assert lp.equality_test(rows, rows, counts=False, **weights).pvalue == unscaled.pvalue


def test_many_rows_with_small_counts_keep_their_power():
    rng = np.random.default_rng(0)
    y = rng.normal(size=5000)
    x = y + 0.02
    weights = {"numerator_weights": np.full(5000, 30), "denominator_weights": np.full(5000, 30)}
    assert lp.equality_test(x, y, counts=True, permutations=99, **weights).pvalue == 0.01
    assert lp.equality_test(x, y, permutations=99, **weights).pvalue > 0.1


def test_messy_tables_keep_the_level():
    rngs = map(np.random.default_rng, range(RUNS))
    pvalues = [lp.equality_test(messy(r, 80), messy(r, 300), permutations=39).pvalue for r in rngs]
    for level in 0.05, 0.5:
        least, most = binom.interval(0.999, RUNS, level)
        assert least <= np.less_equal(pvalues, level).sum() <= most


@pytest.mark.parametrize(
    ("column", "value", "rows"),
    [
        ("age", np.nan, 60),
        ("age", 999, 12),
        ("code", 3, 12),
        ("shop", "new", 12),
        ("day", "2025-06-01", 12),
    ],
)
def test_a_change_in_a_few_rows_of_a_messy_table_is_found(column, value, rows):
    rng = np.random.default_rng(0)
    x, y = messy(rng, 400), messy(rng, 4000)
    x.loc[: rows - 1, column] = pd.Timestamp(value) if column == "day" else value
    assert lp.equality_test(x, y, permutations=199).pvalue <= 0.02


def test_values_stored_at_another_precision_are_the_same_values():
    x, y = np.random.default_rng(0).choice([0.1, 0.2, 0.3, 0.7], (2, 1000, 8))
    assert lp.equality_test(x.astype(np.float32), x, permutations=99).pvalue > 0.5
    single = lp.equality_test(x.astype(np.float32), y, permutations=99)
    assert single.pvalue == pytest.approx(lp.equality_test(x, y, permutations=99).pvalue, abs=0.2)
