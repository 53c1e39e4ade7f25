"""Checking, sampling and cutting partitions. These need no cluster."""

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
from lpdr_fast.dask import levels, portable, samples, sources

GIVEN = {"degree": 1, "bandwidth": 1.0}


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
    "the earlier column": (table(), table(a={250: np.nan, 299: 1e200}, b={0: np.nan}), {}),
    "the numerator first": (table(b={299: np.inf}), table(a={0: np.nan}), {}),
    "missing text": (table(), table(kind={1: None, 150: None, 290: None}), {}),
    "text among numbers": (table(), table(b={200: "n/a"}), {}),
    "many categories": (table(), table(kind={i: f"id{i}" for i in range(0, 300, 2)}), {}),
    "other columns": (table(), table().rename(columns={"a": "c"}), {}),
    "dates": (table(), table().assign(a=pd.Timestamp("2020-01-01")), {}),
    "no rows": (table(), table().iloc[:0], {}),
    "negative weights": (table(), table(), weights(negative=[3, 280])),
    "missing weights": (table(), table(), weights(negative=[3], missing=[170, 280])),
    "one positive weight": (table(), table(), weights(zero=slice(1, None))),
    "too few weights": (table(), table(), {"numerator_weights": np.ones(299)}),
    "an option": (table(), table(), {"degree": -1}),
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


def test_a_column_of_identifiers_is_not_gathered(monkeypatch):
    monkeypatch.setattr(levels, "_MOST_VALUES", 120)
    frame = dd.from_pandas(table(kind={i: f"id{i}" for i in range(300)}), 4)
    with pytest.raises(ValueError, match="column 'kind' has more than 120 categories"):
        lpd.fit(frame, frame)
    numbers = dd.from_pandas(table().astype({"a": object}), 4)
    assert lpd.fit(numbers, numbers, **GIVEN).fitted.schema.levels == (None, None, ("p", "q"))


def test_a_source_that_changes_is_refused():
    lengths = iter([100, 99])
    part = dask.delayed(lambda: np.linspace(0, 1, next(lengths)))()
    with pytest.raises(ValueError, match="denominator has changed since it was first read"):
        lpd.fit(np.linspace(0, 1, 50), da.from_delayed(part, (np.nan,), float), **GIVEN).predict(
            [0.5]
        )


def test_a_merged_frame_is_paired_without_a_cluster():
    rng = np.random.default_rng(0)
    source = pd.DataFrame({"age": rng.normal(size=2000), "id": rng.permutation(2000)})
    source["u"] = np.exp(source.age)
    target = pd.DataFrame({"age": rng.normal(0.5, 0.7, 2000)})
    ids = pd.DataFrame({"id": range(2000), "v": 1})
    merged = dd.from_pandas(source, 8).merge(dd.from_pandas(ids, 8), on="id")
    local = lp.fit(target, source[["age"]], denominator_weights=source.u, **GIVEN)
    with dask.config.set(scheduler="threads"):
        model = lpd.fit(target, merged[["age"]], denominator_weights=merged.u, **GIVEN)
        assert_allclose(model.predict([-0.5]), local.predict([-0.5]))
        rows = merged.assign(w=model.weights()).head(100)
    assert_allclose(rows.w, local.predict(rows[["age"]]), atol=1e-6)


def test_the_pilot_is_uniform_seeded_and_reaches_the_ends():
    rows = da.arange(100_000, chunks=((70_000, 0, 100, 29_900),), dtype=float)

    def pilot(rng):
        model = lpd.fit(rows, rows, degree=0, bandwidth=1e4, pilot_rows=3000, rng=rng)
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
    model = lpd.fit(*lazy, **options)
    local = model.fitted.ratio.local

    def shard_sizes(shard):
        return np.bincount([len(shard)], minlength=2001)

    assert local.numerator.total(shard_sizes).nonzero()[0].tolist() == [80, 240]
    assert local.denominator.total(shard_sizes).nonzero()[0].tolist() == [250]
    assert_allclose(model.weights().compute(), lp.fit(x, y, **options).weights(), atol=1e-9)
    assert_allclose(
        lpd.kl_divergence(*lazy, **options).value, lp.kl_divergence(x, y, **options).value
    )


def test_what_is_sent_to_workers_holds_no_rows():
    rng = np.random.default_rng(0)
    model = lpd.fit(rng.normal(0.3, 1, 50_000), rng.normal(0, 1, 50_000))
    assert len(samples.portable(model.fitted.ratio).packed.compute()) < 50_000
