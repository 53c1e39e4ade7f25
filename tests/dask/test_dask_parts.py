"""Tests how partitions are checked, sampled and cut. None of this needs a Dask cluster."""

from functools import partial

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import lpdr_fast as lp
import lpdr_fast.dask as lpd
from lpdr_fast.dask import portable, reading, samples, shuffles, sources
from lpdr_fast.data import tallies
from lpdr_fast.data.tables import read_table

GIVEN = {"degree": 1, "bandwidth": 1.0}
SMALL = {"pilot_rows": 100}


@pytest.fixture(autouse=True)
def serial():
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        yield


def table(rows=300, **changes):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=rows) for name in "ab"}
    columns["kind"] = rng.choice(["p", "q"], rows).astype(object)
    for name, cells in changes.items():
        if any(isinstance(value, str) for value in cells.values()):
            columns[name] = columns[name].astype(object)
        for row, value in cells.items():
            columns[name][row] = value
    return pd.DataFrame(columns)


def weights(**cells):
    values = np.ones(300)
    for value, rows in cells.items():
        values[rows] = {"negative": -1, "missing": np.nan, "zero": 0}[value]
    return {"denominator_weights": values}


BAD = {
    "the earlier column": (table(), table(a={250: np.inf, 299: 1e200}, b={0: np.inf}), {}),
    "the numerator first": (table(b={299: np.inf}), table(a={0: np.inf}), {}),
    "columns before weights": (
        table(),
        table(b={9: np.inf}),
        {"numerator_weights": [np.nan] * 300},
    ),
    "gaps under a bandwidth": (table(), table(a={1: np.nan, 150: np.nan, 290: np.inf}), GIVEN),
    "text among numbers": (table(), table(b={200: "n/a"}), {}),
    "other columns": (table(), table().rename(columns={"a": "c"}), {}),
    "dates": (table(), table().assign(a=pd.Timestamp("2020-01-01")), {}),
    "no rows": (table(), table().iloc[:0], {}),
    "a negative total": (table(), table(), weights(negative=slice(200))),
    "missing weights": (table(), table(), weights(negative=[3], missing=[170, 280])),
    "text weights": (table(), table(), {"numerator_weights": [1] * 299 + ["two"]}),
    "one positive weight": (table(), table(), weights(zero=slice(1, None))),
    "too few weights": (table(), table(), {"numerator_weights": np.ones(299)}),
    "an option": (table(), table(), {"degree": -1}),
    "counts": (table(), table(), {"counts": "yes"}),
}


@pytest.mark.parametrize("case", BAD)
def test_errors_are_the_local_ones(case):
    x, y, options = BAD[case]
    with pytest.raises((ValueError, TypeError)) as local:
        lp.fit(x, y, **options)
    with pytest.raises(local.type) as ours:
        lpd.fit(dd.from_pandas(x, 2), dd.from_pandas(y, 5), **options)
    assert str(ours.value) == str(local.value)


def test_other_collections_are_refused():
    with pytest.raises(TypeError, match="numerator must be a Dask array or data frame, got Bag"):
        lpd.fit(db.from_sequence([1.0, 2.0]), [1.0, 2.0])
    with pytest.raises(ValueError, match=r"denominator must be an array of shape \(rows, columns"):
        lpd.fit([1.0, 2.0], da.ones((3, 3, 3)))


@pytest.mark.parametrize("chunks", [(300, 1), (300, 2)])
def test_masked_cells_are_gaps_however_the_array_is_chunked(chunks):
    x, y = np.ma.masked_less(np.random.default_rng(0).normal([[[0.5]], [[0]]], 1, (2, 900, 2)), -1)
    model = lpd.fit(*(da.from_array(own, chunks, asarray=False) for own in (x, y)))
    assert_array_equal(model.weights().compute(), lp.fit(x, y).weights())


def test_a_column_of_identifiers_is_not_gathered(monkeypatch):
    for module in reading, tallies:
        monkeypatch.setattr(module, "MOST_VALUES", 40)
    rows = table(kind={i: f"id{i}" for i in range(0, 300, 2)})
    assert len(tallies.Tally.of(read_table(rows, "").columns[2]).commonest(40).rows) == 40
    frame = dd.from_pandas(rows, 4)
    assert lpd.fit(frame, frame).fitted.schema == lp.fit(rows, rows).fitted.schema
    with pytest.raises(ValueError, match="column 'kind' has more than 40 categories"):
        lpd.fit(frame, frame, **GIVEN)
    numbers = dd.from_pandas(table().astype({"a": object}), 4)
    assert lpd.fit(numbers, numbers, **GIVEN).fitted.schema.levels == (None, None, ("p", "q"))
    with pytest.raises(ValueError, match="column 'b' mixes numbers with text, such as 'n/a'"):
        lpd.fit(frame, dd.from_pandas(table(b={299: "n/a"}), 2))


def messy(rows, shift, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(shift, 1, rows)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.normal(shift, 1, rows), "D"),
            "shop": np.where(
                rng.random(rows) < 0.05, None, rng.zipf(1.5 + shift, rows).astype(str)
            ),
            "grade": pd.Categorical(rng.integers(3, size=rows)),
            "empty": np.nan,
            "id": [f"{seed}-{i}" for i in range(rows)],
        }
    )


@pytest.mark.parametrize("scale", [1, 1e-200])
def test_a_messy_table_within_the_pilots_gives_the_local_fit(scale):
    x, y = messy(900, 0.4, 1), messy(800, 0, 2)
    options = {"denominator_weights": scale * np.resize([2, 1.5, -0.5, 0, 1], 800)}
    model = lpd.fit(dd.from_pandas(x, 3), dd.from_pandas(y, 4), **options)
    local = lp.fit(x, y, **options)
    assert local.start is not None
    assert model.fitted.schema == local.fitted.schema
    assert_allclose(model.weights(normalize=True).compute(), local.weights(normalize=True))
    assert_array_equal(model.estimate(x).standard_error, local.estimate(x).standard_error)
    assert repr(model.summary()) == repr(local.summary())


@pytest.mark.parametrize("counts", [True, False])
def test_a_census_knows_what_the_pilot_misses(counts):
    x, y = messy(2000, 0.4, 1), messy(2000, 0, 2)
    y.loc[7, "day"] = pd.NaT
    options = {"denominator_weights": np.resize([2, 3, -1, 0, 1], 2000), "counts": counts}
    model = lpd.fit(dd.from_pandas(x, 3), dd.from_pandas(y, 4), pilot_rows=300, **options)
    local = lp.fit(x, y, **options)
    for ours, theirs in zip(model.fitted.samples, local.fitted.samples, strict=True):
        for name, value in theirs.totals().items():
            assert_allclose(getattr(ours, name), value, err_msg=name)
    assert model.fitted.schema == local.fitted.schema
    assert local.fitted.schema.levels[-1] == ()
    ours, theirs = model.fitted.support, local.fitted.support
    assert_array_equal(ours.has_gaps, [True, True, True, False, True, False])
    np.testing.assert_equal(ours.has_levels, theirs.has_levels)


def test_a_table_of_counts_is_recognised_in_any_order():
    cells = np.linspace(-3, 3, 400)
    u, v = (np.rint(300 * stats.norm.pdf(cells, shift)) for shift in (0.5, 0))

    def fit(rows, weights):
        given = {"numerator_weights": u, "denominator_weights": da.from_array(weights, 70)}
        return lpd.fit(da.from_array(cells, 150), da.from_array(rows, 90), pilot_rows=200, **given)

    model, local = (
        fit(cells[::-1], v[::-1]),
        lp.fit(cells, cells, numerator_weights=u, denominator_weights=v),
    )
    assert model.summary().counts
    theirs = local.estimate([-1, 0, 1])
    assert (abs(model.predict([-1, 0, 1]) - theirs.value) < theirs.standard_error).all()
    ours, theirs = model.divergence(), local.divergence()
    assert abs(ours.value - theirs.value) < theirs.standard_error
    assert not fit(cells + 1e-9, v).summary().counts
    assert not fit(cells, v + 0.5).summary().counts


@pytest.mark.parametrize("kind", ["distinct", "tied", "counts"])
def test_folds_part_the_rows_in_whatever_order_they_come(kind):
    rng, values = np.random.default_rng(0), np.arange(3000.0) % (4 if kind == "tied" else 3000)
    parts = [dask.delayed(rng.permutation)(part) for part in np.split(values, 3)]
    rows = da.concatenate([da.from_delayed(part, (1000,), float) for part in parts])
    options = {"denominator_weights": np.full(3000, 3), "counts": True} if kind == "counts" else {}
    sample = lpd.fit(values, rows, **GIVEN, **SMALL, **options).fitted.samples[1]

    def histogram(shard):
        return np.bincount(shard.columns[0].astype(int), shard.row_weights, 3000)

    whole, scored = sample.total(histogram), 0
    for fold in range(3):
        rest, inside = sample.split(fold, 3, 5)
        own = [part.total(histogram) for part in (rest, inside)]
        assert_array_equal(own[0] + own[1], whole)
        for part, found in zip((rest, inside), own, strict=True):
            assert part.weight == found.sum()
            assert (histogram(part.pilot) <= found).all()
        assert inside.weight == pytest.approx(sample.weight / 3, rel=0.1)  # This is 4 deviations.
        assert kind != "tied" or own[1][:4].all()
        scored += own[1]
    assert_array_equal(scored, whole)


def test_a_divergence_beyond_the_pilot():
    x, y = np.random.default_rng(0).normal(size=(2, 6000, 2))
    lazy = da.from_array(x + 0.4, 2000), da.from_array(y, 2000)
    ours, theirs = lpd.kl_divergence(*lazy, pilot_rows=1000), lp.kl_divergence(x + 0.4, y)
    assert abs(ours.value - theirs.value) < 0.5 * theirs.standard_error
    assert ours.standard_error == pytest.approx(theirs.standard_error, rel=0.1)


def visits(people, shift, seed):
    """Returns ten rows for each person, who has their own effect on the column and the outcome."""
    rng, ids = np.random.default_rng(seed), np.arange(people).repeat(10)
    a = rng.normal(shift, 1, people)[ids] + 0.3 * rng.normal(size=len(ids))
    pay = a + a**2 / 4 + rng.normal(size=people)[ids] + rng.normal(size=len(ids))
    return pd.DataFrame({"a": a, "pay": pay, "id": [f"{seed}-{i}" for i in ids]}).sample(
        frac=1, random_state=0
    )


@pytest.mark.parametrize("pilot_rows", [2000, 20_000], ids=["beyond the pilot", "within it"])
@pytest.mark.parametrize("labelled", [(), ("denominator",), ("numerator", "denominator")], ids=str)
def test_means_and_divergences_are_the_local_ones(labelled, pilot_rows):
    tables, found = (visits(1000, 0.5, 1), visits(1200, 0, 2)), []
    lazy = [dd.from_pandas(own, 3, sort=False) for own in tables]
    for fit, (x, y) in (lp.fit, tables), (partial(lpd.fit, pilot_rows=pilot_rows), lazy):
        clusters = {f"{side}_clusters": (x if side == "numerator" else y).id for side in labelled}
        model = fit(x[["a"]], y[["a"]], **clusters)
        found.append([model.mean(y.pay), model.divergence()])
        # Visits without labels pass for fine detail, which two fits need not follow alike.
        found[-1] += [model.estimate([0.5])] * (len(labelled) == 2)
    # Beyond the pilot, a design effect of the fit rests on some 1,500 pairs of rows.
    closeness = 1e-9 if pilot_rows > 12_000 else 0.25
    for theirs, ours in zip(*found, strict=True):
        assert abs(ours.value - theirs.value) < 4 * closeness * theirs.standard_error
        assert ours.standard_error == pytest.approx(theirs.standard_error, rel=closeness)
    assert found[1][0].unadjusted == pytest.approx(tables[1].pay.mean())


def test_a_bad_outcome_is_named_unless_its_row_has_no_weight():
    rows, outcome = dd.from_pandas(table(), 3), np.r_[np.nan, np.arange(299) % 2]
    with pytest.raises(ValueError, match="outcome has 1 missing"):
        lpd.fit(rows, rows, **SMALL).mean(outcome)
    with pytest.raises(ValueError, match="outcome has 299 values for 300 rows"):
        lpd.fit(rows, rows, **SMALL).mean(outcome[1:])
    found = lpd.fit(rows, rows, **SMALL, **weights(zero=[0])).mean(outcome)
    assert (found.is_share, found.unadjusted) == (True, pytest.approx(149 / 299))


def test_a_tuned_fit_takes_few_passes():
    reads = []

    def read(rows):
        reads.append(len(rows))
        return rows

    x, y = (dd.from_pandas(messy(8000, *own), 2) for own in ((0.4, 1), (0, 2)))
    lpd.fit(x, y.map_partitions(read, meta=dd.utils.make_meta(y)), pilot_rows=4000)
    assert 3 <= sum(reads) / 8000 <= 8


def test_grids_use_the_rows_beyond_the_pilot():
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([list("abcdefghijkl")] * 2, names=["u", "v"]).to_frame(False)
    truth = (drawn := rng.lognormal(0, 0.4, 144)) / drawn.mean()
    x, y = (cells.iloc[rng.choice(144, 100_000, p=p)] for p in (truth / 144, None))
    lazy = (dd.from_pandas(own.reset_index(drop=True), 3) for own in (x, y))
    errors = np.log(lpd.fit(*lazy, pilot_rows=8000).predict(cells) / truth)
    # The log of a cell's two counts varies by 0.055 in all rows, and by 0.19 in the pilots.
    assert np.sqrt(np.mean(errors**2)) < 0.08


def test_a_source_that_changes_is_refused():
    lengths = iter([200, 199])
    part = dask.delayed(lambda: np.linspace(0, 1, next(lengths)))()
    with pytest.raises(ValueError, match="denominator has changed since it was first read"):
        lpd.fit(
            np.linspace(0, 1, 50), da.from_delayed(part, (np.nan,), float), **GIVEN, **SMALL
        ).predict([0.5])


def test_a_merged_frame_is_paired_without_a_cluster():
    rng = np.random.default_rng(0)
    source = pd.DataFrame({"age": rng.normal(size=2000), "id": rng.permutation(2000)})
    source["u"] = np.exp(source.age)
    target = pd.DataFrame({"age": rng.normal(0.5, 0.7, 2000)})
    ids = pd.DataFrame({"id": range(2000), "v": 1})
    merged = dd.from_pandas(source, 8).merge(dd.from_pandas(ids, 8), on="id")
    local = lp.fit(target, source[["age"]], denominator_weights=source.u, **GIVEN)
    with dask.config.set(scheduler="threads"):
        model = lpd.fit(target, merged[["age"]], denominator_weights=merged.u, **GIVEN, **SMALL)
        assert_allclose(model.predict([-0.5]), local.predict([-0.5]))
        rows = merged.assign(w=model.weights()).head(100)
    assert_allclose(rows.w, local.predict(rows[["age"]]), atol=1e-6)


@pytest.mark.parametrize(
    ("renamed", "step"),
    [("diskshuffle", "disk shuffle"), ("p2pshuffle", "p2p shuffle"), ("hashjoinp2p", "p2p merge")],
)
def test_pairing_is_refused_if_dask_renames_a_shuffle(renamed, step, monkeypatch):
    """Otherwise weights from another computation would be paired with the wrong rows, silently."""
    monkeypatch.setattr(
        shuffles, "key_split", lambda name: dask.utils.key_split(name).replace(renamed, "new")
    )
    shuffles.check_shuffles_are_found.cache_clear()
    x = table()[["a"]]
    shuffled = dd.from_pandas(x, 3).shuffle("a", shuffle_method="disk")
    with pytest.raises(RuntimeError, match=f"cannot recognise a {step} in Dask"):
        lpd.fit(x, shuffled, denominator_weights=np.exp(x.a), **GIVEN)
    # Without weights, the order of the rows does not matter.
    assert lpd.fit(x, shuffled, **GIVEN).predict([0.0]) == pytest.approx(1)


def test_the_pilot_is_uniform_seeded_and_reaches_the_ends():
    rows = da.arange(100_000, chunks=((70_000, 0, 100, 29_900),), dtype=float)

    def pilot(rng):
        model = lpd.fit(
            rows, rows, degree=0, bandwidth=1e4, method="blended", pilot_rows=3000, rng=rng
        )
        return model.fitted.ratio.local.denominator.pilot

    first = pilot(0)
    [values] = first.columns
    assert 3000 <= len(values) <= 3064
    assert stats.kstest(values[first.weights == 1], stats.uniform(0, 1e5).cdf).pvalue > 0.01
    assert_array_equal(values[:32], np.arange(32))
    assert_array_equal(values[-32:], np.arange(99_968, 100_000))
    assert first.weights[:32].sum() == pytest.approx(32 * 3000 / 100_000)
    assert_array_equal(pilot(0).columns, first.columns)
    assert not np.array_equal(pilot(1).columns[0, :1000], values[:1000])


def test_large_partitions_are_cut_and_small_ones_merged(monkeypatch):
    monkeypatch.setattr(sources, "_SHARD_VALUES", 4 * 300)
    monkeypatch.setattr(portable, "_SUM_VALUES", 10 * 450)
    rng = np.random.default_rng(0)
    x, y, u = rng.uniform(size=(2000, 2)), rng.uniform(size=(1000, 2)) ** 1.2, rng.random(1000)
    lazy, options = (da.from_array(x, 20), da.from_array(y)), GIVEN | {"denominator_weights": u}
    model = lpd.fit(*lazy, **options, **SMALL)
    local = model.fitted.ratio.local

    def shard_sizes(shard):
        return np.bincount([len(shard)], minlength=2001)

    assert local.numerator.total(shard_sizes).nonzero()[0].tolist() == [80, 240]
    assert local.denominator.total(shard_sizes).nonzero()[0].tolist() == [250]
    assert_allclose(model.weights().compute(), lp.fit(x, y, **options).weights(), atol=1e-9)
    assert_allclose(
        lpd.kl_divergence(*lazy, **options, **SMALL).value, lp.kl_divergence(x, y, **options).value
    )


def test_what_is_sent_to_workers_holds_no_rows():
    rng = np.random.default_rng(0)
    model = lpd.fit(rng.normal(0.3, 1, 50_000), rng.normal(0, 1, 50_000))
    assert len(samples.portable(model.fitted.ratio).packed.compute()) < 50_000


def test_an_automatic_model_is_saved_without_its_rows(tmp_path):
    x, y, path = messy(2000, 0.4, 1), messy(2000, 0, 2), tmp_path / "model"
    model = lpd.fit(dd.from_pandas(x, 3), dd.from_pandas(y, 4), pilot_rows=500)
    for refused, rows in (model, True), (lpd.fit(table(), table(), **GIVEN), False):
        with pytest.raises(ValueError, match="cannot be saved with its rows"):
            refused.save(path, rows=rows)
    assert not path.exists()
    model.save(path)
    loaded = lp.load(path)
    assert_array_equal(loaded.predict(y), model.weights().compute())
    assert_array_equal(
        loaded.estimate(x).confidence_interval(), model.estimate(x).confidence_interval()
    )
    assert repr(loaded.summary()) == repr(model.summary())
