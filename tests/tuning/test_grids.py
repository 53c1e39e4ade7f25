"""Grids find patterns that no term can express, whatever other columns lie beside them."""

import numpy as np
import pandas as pd
import pytest
from cases import rms
from numpy.testing import assert_equal

import lpdr_fast as lp


def waves(z):
    """Returns a ratio in three columns, whose margins in one or two of them are all flat."""
    return 1 + 0.9 * np.sin(2 * np.pi * z[:, :3]).prod(1)


def on_the_cube(extra, rows=10_000):
    rng = np.random.default_rng(0)
    z, y = rng.random((2 * rows, 3)), rng.random((rows, 3))
    x = z[1.9 * rng.random(len(z)) < waves(z)]
    model, truth = lp.fit(*(np.column_stack([own, extra(own, rng)]) for own in (x, y))), waves(y)
    return model, rms(model.weights() ** 0.5 - truth**0.5)


EXTRAS = {
    "noise": lambda z, rng: rng.random((len(z), 5)),
    "much noise": lambda z, rng: rng.random((len(z), 30)),
    "a copy": lambda z, rng: z[:, 0],
    "a sum": lambda z, rng: z[:, 0] + z[:, 1],
}


@pytest.mark.parametrize("name", EXTRAS)
def test_a_column_that_adds_nothing_costs_little(name):
    alone = on_the_cube(lambda z, rng: z[:, :0])[1]
    assert alone < 0.08  # r = 1 has an error of 0.17.
    assert on_the_cube(EXTRAS[name])[1] < 1.3 * alone


def covered(estimate, truth):
    low, high = estimate.confidence_interval()
    return (low <= truth) & (truth <= high)


def strata(count, rows=200):
    rng, names = np.random.default_rng(count), [f"s{i}" for i in range(count)]
    shifts, labels = rng.choice([-0.8, 0.8], count), np.repeat(names, rows)
    x, y = (
        pd.DataFrame({"stratum": labels, "v": rng.normal(np.repeat(k * shifts, rows))})
        for k in (1, 0)
    )
    return x, y, pd.DataFrame({"stratum": names, "v": -0.5}), np.exp(-0.5 * shifts - 0.32)


@pytest.mark.parametrize("count", [60, 400])
def test_a_number_may_shift_its_own_way_in_each_stratum(count):
    x, y, points, truth = strata(count)
    model = lp.fit(x, y)
    assert covered(model.estimate(points), truth).mean() > 0.95 - 3 * (0.0475 / count) ** 0.5
    assert set(model.explain()[0].columns) == {"stratum", "v"}


@pytest.mark.parametrize("labels", [list("abcdefghijkl"), np.arange(12) * 7.5])
def test_each_combination_of_two_columns_has_its_own_ratio(labels):
    rng = np.random.default_rng(1)
    cells = pd.MultiIndex.from_product([labels, labels], names=["u", "v"]).to_frame(index=False)
    truth = (drawn := rng.lognormal(0, 0.4, 144)) / drawn.mean()
    x, y = (cells.iloc[rng.choice(144, 30_000, p=p)] for p in (truth / 144, None))
    found = lp.fit(x, y).estimate(cells)
    assert covered(found, truth).mean() > 0.95 - 3 * (0.0475 / 144) ** 0.5
    # The log of a cell's two counts, of about 208 each, has a deviation of 0.1.
    assert rms(np.log(found.value / truth)) < 0.125


def test_each_cell_of_a_census_has_its_own_ratio():
    rng, levels = np.random.default_rng(0), (range(60), list("mf"), list("abcdefgh"))
    cells = pd.MultiIndex.from_product(levels, names=["age", "sex", "region"]).to_frame(index=False)
    truth = (drawn := rng.lognormal(0, 0.2, len(cells))) / drawn.mean()
    above, below = rng.poisson(5000 * truth), rng.poisson(5000, len(cells))
    model = lp.fit(cells, cells, numerator_weights=above, denominator_weights=below)
    assert rms(np.log(model.predict(cells) / truth)) < 1.25 * (2 / 5000) ** 0.5


def test_one_more_row_changes_little():
    rng, at = np.random.default_rng(0), np.linspace(0.1, 2.5, 25)
    steps = []
    for _ in range(10):
        z, y = rng.exponential(size=3000), rng.exponential(size=1000)
        x = z[2 * rng.random(3000) < 1 + np.exp(-12 * (z - 0.8) ** 2)][:1000]
        fewer, more = (lp.fit(x[:n], y[:n]).estimate(at) for n in (999, 1000))
        steps.append(rms((more.value - fewer.value) / more.standard_error))
    assert np.median(steps) < 0.1


def test_a_saved_grid_answers_the_same(tmp_path):
    x, y, points, _ = strata(60)
    model = lp.fit(x, y)
    model.save(tmp_path / "model.lpdr")
    saved, made = (own.estimate(points) for own in (lp.load(tmp_path / "model.lpdr"), model))
    assert_equal(saved.confidence_interval(), made.confidence_interval())


def test_a_saved_grid_does_not_give_a_lone_value_away(tmp_path):
    rng, lone = np.random.default_rng(2), 4.371
    cells = np.array([(u, v) for u in range(12) for v in range(12)], dtype=float)
    truth = rng.lognormal(0, 0.6, 144)
    x, y = (cells[rng.choice(144, 30_000, p=p)] for p in (truth / truth.sum(), None))
    x[0, 0] = lone
    model = lp.fit(x, y)
    assert "pair" in [part.kind for part in model.explain()]
    model.save(tmp_path / "model.lpdr")
    with np.load(tmp_path / "model.lpdr") as archive:
        numbers = np.concatenate([a.ravel() for a in archive.values() if a.dtype == float])
    assert np.isclose(numbers, 6.5).any()  # This is a cut between two values that recur.
    assert not np.isclose(numbers[:, None], [lone, (4 + lone) / 2, (5 + lone) / 2], 1e-9, 0).any()


def test_parts_too_small_to_matter_are_not_listed():
    x, y = np.random.default_rng(0).normal(size=(2, 20_000, 30))
    x[:, 0] += 1
    shares = [part.share for part in lp.fit(x + 0.01, y).explain()]
    assert min(shares) > 0.005 * max(shares) and sum(shares) == pytest.approx(1)
