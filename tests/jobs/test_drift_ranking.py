"""Tests the drift report's ranking, roles and absences, without its slow fits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lpdr_fast.data.reading import read_samples
from lpdr_fast.data.samples import spread_rows
from lpdr_fast.jobs.drift.absences import find_absences
from lpdr_fast.jobs.drift.features import table_features
from lpdr_fast.jobs.drift.pooled import PooledRows
from lpdr_fast.jobs.drift.ranking import rank_columns


def pool(new, old, **options):
    schema, samples, _ = read_samples(new, old, pools_levels=False, **options)
    return schema, PooledRows.of(samples)


def rank(new, old, **options):
    schema, pooled = pool(new, old, **options)
    return rank_columns(table_features(schema, pooled), pooled, len(schema))


def first_two(ranking):
    return set(np.argsort(-ranking.contributions)[:2].tolist())


def correlated(rng, rows=4400, width=8):
    """Returns normal rows in which neighbouring columns have a correlation of 0.7."""
    steps = np.arange(width)
    return rng.multivariate_normal(0 * steps, 0.7 ** np.abs(steps[:, None] - steps), rows)


def shift(x, rng):
    x[:, [2, 5]] += 0.3


def stretch(x, rng):
    x[:, [2, 5]] *= 1.3


def lose(x, rng):
    x[:, [2, 5]] = np.where(rng.random((len(x), 2)) < 0.04, np.nan, x[:, [2, 5]])


def loosen(x, rng):
    x[:120, [2, 5]] = rng.permuted(x[:120, [2, 5]], axis=0)


@pytest.mark.parametrize("edit", [shift, stretch, lose, loosen])
def test_edited_columns_come_before_their_neighbours(edit):
    hits = 0
    for seed in range(10):
        rows = correlated(rng := np.random.default_rng(seed))
        edit(rows[:400], rng)
        hits += first_two(rank(rows[:400], rows[400:])) == {2, 5}
    assert hits >= 8  # At a rate of 0.95, fewer hits have a chance of 0.01.


def test_the_followers_of_a_selection_are_told_from_its_cause():
    rows = correlated(np.random.default_rng(0), 6000)
    rows[:2000] += 0.5 * 0.7 ** np.abs(np.arange(8) - 3)  # Selecting by column 3 does this.
    ranking = rank(rows[:2000], rows[2000:])
    assert ranking.roles[2:5] == ["follows", "moved", "follows"]
    assert ranking.leaders[[2, 4]].tolist() == [3, 3]
    assert ranking.contributions[3] > 0.9 * ranking.contributions.sum()


def test_a_column_that_did_not_move_is_not_blamed_for_failing_to_follow():
    rows = correlated(np.random.default_rng(0), 6000, 3)
    rows[:2000, 1:] += [0.5, 0.35]  # The last column follows the second, but the first does not.
    ranking = rank(rows[:2000], rows[2000:])
    assert ranking.roles[:2] == ["steady", "moved"]
    assert ranking.contributions.argmax() == 1


def test_a_great_selection_makes_no_follower_a_cause():
    rng = np.random.default_rng(0)
    rows = correlated(rng, 60_000, 4)
    chosen = rng.random(len(rows)) < 1 / (1 + np.exp(-3 * np.sin(2 * rows[:, 0]) - rows[:, 0]))
    rows[:, 1] = np.exp(rows[:, 1])
    assert rank(rows[chosen], rows[~chosen]).roles == ["moved", "follows", "follows", "follows"]


def test_dates_that_part_the_samples_hide_no_other_change():
    rows = np.column_stack([np.arange(4400.0)[::-1], correlated(np.random.default_rng(0))])
    rows[:400, 4] += 0.3
    ranking = rank(rows[:400], rows[400:])
    assert [i for i, role in enumerate(ranking.roles) if role != "steady"] == [0, 4]


def test_a_new_correlation_is_a_combination():
    rows = np.random.default_rng(0).normal(size=(4400, 8))
    rows[:400, 6] = 0.4 * rows[:400, 1] + 0.84**0.5 * rows[:400, 6]
    ranking = rank(rows[:400], rows[400:])
    [relation] = ranking.relations
    assert (relation.columns, ranking.roles[1], ranking.roles[6]) == ((1, 6), *["combined"] * 2)
    assert relation.correlations == pytest.approx((0.4, 0), abs=0.13)  # That is 3 standard errors.


def test_tied_columns_that_vary_more_in_the_subsample_can_be_ranked():
    """Setting the subsample's variances to 1 would make the covariance matrix indefinite."""
    rng = np.random.default_rng(0)
    new, old = rng.normal(0.3, 1, 500), rng.normal(size=40_000)
    old[spread_rows(len(old), 16_384)] *= 1.5  # The covariances are estimated from these rows.
    ranking = rank(np.c_[new, 2 * new], np.c_[old, 2 * old])
    assert sorted(ranking.roles) == ["follows", "moved"]


def test_one_shop_among_hundreds_is_found():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=4400), "shop": rng.integers(500, size=4400)})
    table.loc[:15, "shop"] = 77
    table["shop"] = table.shop.astype("category")
    assert rank(table[:400], table[400:]).roles == ["steady", "moved"]


def test_clusters_are_not_taken_for_change():
    blamed = np.zeros(2)
    for seed in range(10):
        rng, labels = np.random.default_rng(seed), np.arange(2400) // 20
        rows = rng.normal(size=(120, 4))[labels] + rng.normal(size=(2400, 4))
        for k, clusters in enumerate([(labels[:400], labels[400:]), (None, None)]):
            blamed[k] += set(rank(rows[:400], rows[400:], clusters=clusters).roles) != {"steady"}
    assert blamed[0] <= 2 < 7 <= blamed[1]


def test_copied_rows_count_once_but_a_default_value_is_a_change():
    rows = np.random.default_rng(0).normal(size=(1000, 6))
    assert set(rank(np.repeat(rows[:100], 8, axis=0), rows[100:]).roles) == {"steady"}
    rows[:60, 0] = 99999
    assert rank(rows[:400, 0], rows[400:, 0]).roles == ["moved"]


def test_weights_that_undo_a_shift_leave_the_other():
    rows = np.random.default_rng(0).normal(size=(5000, 4))
    rows[:1000, :2] += 0.5
    weights = None, np.exp(0.5 * rows[1000:, 0])
    roles = rank(rows[:1000], rows[1000:], weights=weights).roles
    assert roles == ["steady", "moved", "steady", "steady"]


def test_counts_are_repeated_rows():
    rng = np.random.default_rng(0)
    cells = np.indices((4, 3, 2)).reshape(3, -1).T
    counts = rng.poisson(30 * 1.3 ** cells[:, 1]), rng.poisson(90, len(cells))
    repeated = rank(*(np.repeat(cells, values, axis=0) for values in counts))
    counted = rank(cells, cells, weights=counts)
    assert counted.roles == repeated.roles == ["steady", "moved", "steady"]
    assert counted.contributions == pytest.approx(repeated.contributions, rel=1e-3)


@settings(max_examples=10)
@given(st.permutations(range(4)), st.floats(1e-6, 1e6), st.integers(0, 100))
def test_order_and_units_of_columns_do_not_matter(order, scale, seed):
    rows = correlated(np.random.default_rng(seed), 900, 4)
    rows[:300, 1] += 0.5
    other = scale * rows[:, order]
    first, second = rank(rows[:300], rows[300:]), rank(other[:300], other[300:])
    assert second.roles == [first.roles[i] for i in order]
    assert second.contributions == pytest.approx(
        first.contributions[order], abs=0.02 * first.contributions.sum()
    )


def named(new, old, **options):
    """Returns the new levels and the vanished levels of one column."""
    schema, pooled = pool({"c": new}, {"c": old}, **options)
    [found] = find_absences(schema, pooled)
    return [[schema.levels[0][code] for code in values] for values in (found.new, found.vanished)]


def test_new_and_vanished_levels_are_named_unless_chance_explains_them():
    new = ["a"] * 392 + ["fresh"] * 7 + ["stray"]
    old = ["a"] * 3780 + ["gone"] * 200 + ["scarce"] * 20
    assert named(new, old) == [["fresh"], ["gone"]]
    # Seven rows of one customer are one chance, not seven.
    labels = np.r_[np.arange(392) // 7, [60] * 7, 61], 100 + np.arange(4000) // 7
    assert named(new, old, clusters=labels)[0] == []


def test_a_long_tail_of_levels_names_none():
    alarms = 0
    for seed in range(40):
        levels = np.char.add("s", np.random.default_rng(seed).zipf(1.3, 4400).astype(str))
        alarms += named(levels[:400], levels[400:]) != [[], []]
    assert alarms <= 2  # At a rate of 0.01, more alarms have a chance of 0.008.
