"""Balance of means, spreads and distributions; caps by quantile; results in a notebook."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest
from cases import base
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import ks_2samp

import lpdr_fast as lp
from lpdr_fast.inference.weights.entries import cut_points_of
from lpdr_fast.inference.weights.summary import WeightSums, weight_sums

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def changed(rows=3000):
    """One column is the same, one moves, one widens, and one changes only its shape."""
    rng, names = np.random.default_rng(0), ["same", "moved", "wider", "shape"]
    x, y = (pd.DataFrame(rng.normal(size=(rows, 4)), columns=names) for _ in range(2))
    two_humps = 0.95 * rng.choice([-1, 1], rows) + 0.31 * x["shape"]
    return x.assign(moved=x.moved + 0.15, wider=1.25 * x.wider, shape=two_humps), y


def shops(rows, seed):
    rng = np.random.default_rng(seed)
    shop = rng.integers(800, size=rows).astype(str)
    return pd.DataFrame({"shop": shop, "price": rng.normal(0.3 * seed, 1, rows)})


def test_spreads_and_distances_agree_with_direct_ones():
    x, y = changed()
    x.loc[::7, "moved"] = y.loc[::9, "moved"] = np.nan
    model = lp.fit(x, y)
    frame, weights = model.summary().to_frame(), model.weights()
    for name in x:
        a, known = x[name].dropna(), y[name].notna()
        b, own, row = y[name][known], weights[known], frame.loc[name]
        assert row.spread_before == pytest.approx(a.std(ddof=0) / b.std(ddof=0))
        assert row.spread_after == pytest.approx(
            a.std(ddof=0) / np.cov(b, aweights=own, bias=True) ** 0.5
        )
        # Between two marks lies 1/256 of the pooled rows.
        assert -1e-12 < ks_2samp(a, b).statistic - row.distance_before < 2 / 256
        gaps = [(a <= v).mean() - np.average(b <= v, weights=own) for v in b[::5]]
        assert row.distance_after == pytest.approx(np.abs(gaps).max(), abs=2 / 256)
    assert frame.distance_before["moved (gaps)"] == pytest.approx(1 / 7 - 1 / 9, abs=1e-3)


def test_the_worst_comes_first_whether_in_mean_spread_or_shape():
    summary = lp.fit(*changed()).summary(cap=1e-3)  # Every weight equals the cap.
    order = ["shape", "wider", "moved", "same"]
    assert list(summary.to_frame().index) == order
    assert [line.split()[0] for line in repr(summary).splitlines()[-4:]] == order
    ax = summary.plot()
    drawn = sorted(zip(ax.get_yticks(), ax.get_yticklabels(), strict=True))
    assert [label.get_text() for _, label in drawn] == order
    assert summary.columns == ("same", "moved", "wider", "shape")
    assert_array_equal(
        summary.to_frame().balance_after[list(summary.columns)], summary.balance_after
    )


def test_800_levels_stay_readable_and_hide_no_column():
    summary = lp.fit(shops(12_000, 1), shops(12_000, 0)).summary()
    assert len(summary.to_frame()) == len(summary.columns) > 795
    assert len(repr(summary).splitlines()) < 25
    assert "price" in repr(summary)
    assert f"and {len(summary.columns) - 4} more" in repr(summary)
    assert len(summary.plot().get_yticks()) == 4
    assert summary._repr_html_().count("<tr>") < 25


def test_sums_add_over_shards():
    model = lp.fit(shops(500, 1), shops(500, 0))
    rows, weights = model.denominator, model.weights()
    job = model.fitted.schema, cut_points_of(model.fitted.samples)
    parts = [weight_sums(rows.take(s), weights[s], *job) for s in (slice(99), slice(99, None))]
    whole = weight_sums(rows, weights, *job)
    for merged, expected in zip(reduce(WeightSums.merged, parts), whole, strict=True):
        assert_allclose(merged, expected, atol=1e-9)


@pytest.mark.parametrize("quantile", [0.5, 0.973, 1])
def test_a_cap_by_quantile(quantile):
    model = lp.fit(*base())
    cap = np.quantile(model.weights(), quantile)
    assert_allclose(model.weights(cap_quantile=quantile), np.minimum(model.weights(), cap))
    assert model.summary(cap_quantile=quantile).cap == pytest.approx(cap)
    assert model.weights(cap_quantile=quantile, cap=0.7).max() == 0.7


def test_the_effective_size_of_counts_is_that_of_repeated_rows():
    cells, counts = np.arange(10.0), np.arange(100, 300, 20)
    model = lp.fit(cells, cells, numerator_weights=counts[::-1], denominator_weights=counts)
    repeated = model.weights().repeat(counts)
    expected = repeated.sum() ** 2 / (repeated**2).sum()
    assert model.summary().effective_sample_size == pytest.approx(expected)


def test_the_quantile_of_counts_is_that_of_repeated_rows():
    counts = np.random.default_rng(1).integers(0, 4, 500)
    model = lp.fit(*base(), denominator_weights=counts, counts=True)
    expected = np.quantile(model.weights().repeat(counts), 0.9)
    assert model.weights(cap_quantile=0.9).max() == pytest.approx(expected)


@pytest.mark.parametrize("quantile", [0, 99, np.nan, "0.9", True])
def test_a_bad_quantile_is_refused(quantile):
    with pytest.raises(ValueError, match="cap_quantile"):
        lp.fit(*base(50)).weights(cap_quantile=quantile)


def test_bandwidths_are_shown_by_name():
    x, y = ({"height": rows[:, 0], "age": rows[:, 1]} for rows in base())
    model = lp.fit(x, y, bandwidth={"age": 2.5, "height": np.inf})
    for text in repr(model), repr(model.summary()), model._repr_html_():
        assert "age: 2.5" in text
        assert "height: " not in text


def test_every_result_has_html_in_which_names_stay_text():
    name = "<b>$x"
    x, y = ({name: rows[:, 0], "outcome": rows[:, 1]} for rows in base())
    model, effect = lp.fit(x, y), lp.effect(x, y, outcome="outcome")
    estimate, mean, divergence = model.estimate(y), model.mean(y[name]), model.divergence()
    for result in model, model.summary(), estimate, model.derivatives(y, 1), effect.balance:
        assert "&lt;b&gt;<span>$</span>x" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
    assert estimate._repr_html_().count("<tr>") == 11
    assert f"{estimate.confidence_interval().high[9]:.4g}" in estimate._repr_html_()
    assert f"{divergence.value:.4g}" in divergence._repr_html_()
    for result in mean, effect:
        assert f"{result.value:.4f}" in result._repr_html_()
    assert model.estimate(np.empty((0, 2)))._repr_html_().count("<tr>") == 1
