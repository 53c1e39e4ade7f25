"""A model that is saved without rows must reveal no one person's values."""

import re
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import lpdr_fast as lp
import lpdr_fast.dask as lpd
from lpdr_fast.data.people import People
from lpdr_fast.engine.binning.cells import CLASS_WEIGHTED, COUNT, SIZE

pytestmark = pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning", "error::RuntimeWarning")


def loaded(model, folder):
    model.save(folder / "model")
    return lp.load(folder / "model")


def ring(count):
    """Returns each person's age and pay. The first quarter of the people lie about a ring."""
    rng = np.random.default_rng(0)
    people, turn = rng.normal(size=(count, 2)), rng.uniform(0, 6.28, count // 4)
    people[: len(turn)] = np.c_[np.cos(turn), np.sin(turn)] * 1.2 + 0.3 * np.sin(3 * turn)[:, None]
    people[: len(turn)] += rng.normal(0, 0.08, (len(turn), 2))
    return people * [10, 9000] + [45, 50_000]


def places_of(model):
    """Returns the places of the cells, of the widening table's coarser cells and of the anchors."""
    ratio = model.fitted.rougher
    found = [ratio.local.cells.places, ratio.local.widening.cells[: ratio.local.cells.axes]]
    return np.hstack(found + ([ratio.fit.anchors.places] if ratio.fit is not ratio.local else [])).T


def people_shown(model, people, within=1e-9):
    places = model.fitted.rougher.local.view.axes.values(np.ascontiguousarray(people.T)).T
    return np.count_nonzero(KDTree(places_of(model)).query(places)[0] < within)


@pytest.mark.parametrize("count", [3000, 8000], ids=["rows", "lattice"])
@pytest.mark.parametrize("how", ["clusters", "copies", "half labelled", "counts", "visits"])
def test_no_cell_is_one_persons_visits(how, count, tmp_path):
    people, ids = ring(count), np.arange(count).repeat(4)
    rows, options = people[ids], {}
    if how == "counts":
        rows, fours = people, np.full(count // 2, 4)
        options = {"numerator_weights": fours, "denominator_weights": fours, "counts": True}
    elif how == "half labelled":
        options = {"denominator_clusters": ids[2 * count :]}
    elif how != "copies":
        x, y = np.split(ids * 2**20, 2)
        options = {"numerator_clusters": x, "denominator_clusters": y}
    if how == "visits":
        rows = rows * np.random.default_rng(1).normal(1, 1e-7, rows.shape)
    model = loaded(lp.fit(*np.split(rows, 2), **options), tmp_path)
    assert people_shown(model, people, 1e-5) == 0
    assert model.fitted.rougher.local.cells.sums[:, COUNT].sum(0).min() >= 4 * len(rows) / count


@pytest.mark.parametrize(("count", "start"), [(2000, "auto"), (2000, None), (30_000, None)])
def test_no_cell_is_one_person_where_copies_are_too_few_to_change_an_error(count, start, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(0.3, 1, (count // 2, 2)), rng.normal(size=(count // 2, 2))
    frequent = x[np.argsort(-np.hypot(*x.T))[:8]]
    model = lp.fit(np.vstack([x, frequent.repeat(5, 0)]), y, start=start)
    assert model.fitted.samples[0].pilot.cluster_ids is None
    assert people_shown(loaded(model, tmp_path), frequent) == 0


def test_no_cell_is_one_person_whose_copies_lie_in_different_shards(tmp_path):
    people, rng = ring(8000), np.random.default_rng(0)
    x, y = (rng.permutation(own.repeat(4, 0)) for own in np.split(people, 2))
    with dask.config.set(scheduler="synchronous"):
        model = lpd.fit(da.from_array(x, (3000, 2)), da.from_array(y, (3000, 2)), pilot_rows=5000)
        model = loaded(model, tmp_path)
    assert people_shown(model, people, 1e-5) == 0
    assert model.fitted.rougher.local.cells.sums[:, COUNT].sum(0).min() >= 16


def test_shards_count_a_person_whom_they_share_once():
    rng = np.random.default_rng(0)
    places, labels = rng.integers(60, size=400), rng.integers(6, size=400) * 2**60
    people = People(labels, np.ones(400))
    parts = [people.take(own).at(places[own], 60) for own in np.split(np.arange(400), 8)]
    total = sum(parts[1:], parts[0])
    for width in 1, 2:
        counts = pd.Series(labels).groupby(places // width).nunique()
        assert total.are_enough(np.arange(0, 60, width)).tolist() == (counts >= 4).tolist()
    assert 10 < total.are_enough().sum() < 50


def test_a_samples_only_row_in_a_cell_does_not_tell_its_start(tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.normal(0.5, 1, 500), rng.normal(size=500)
    local = loaded(lp.fit(x, y), tmp_path).fitted.rougher.local
    sums = local.cells.sums[0][:, local.cells.sums[0, COUNT] == 1]
    class_weights = 1 / (1 + local.view.start.ratio(x[None], 1))
    distances = np.abs(sums[CLASS_WEIGHTED, :, None] / sums[SIZE, :, None] - class_weights).min(1)
    assert len(distances) > 5 and 1e-9 < distances.min() <= distances.max() < 0.002


def numbers_in(path):
    """Returns every number in the file's arrays and in its text, sorted."""
    with np.load(path) as file:
        arrays = [file[name].ravel() for name in file.files if file[name].dtype.kind in "fi"]
        written = re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", file["model"].tobytes().decode())
    found = np.concatenate([*arrays, np.array(written, dtype=float)])
    return np.sort(found[np.isfinite(found)])


def with_some(values, others):
    return np.append(others, values[len(others) :])


# Each function makes a column from normal scores, one for each person.
COLUMNS = {
    "skewed": lambda z: np.exp(10 + z),
    "cents": lambda z: np.exp(10 + z).round(2) + 0.001,
    "heap": lambda z: np.where(z > 0.3, np.exp(8 + z), 0),
    "step": lambda z: 1000 + 100 * (z - (z > 1.5) * z**2),
    "lone among gaps": lambda z: with_some(z * np.nan, np.exp(12 + z[:1])),
    "three among gaps": lambda z: with_some(z * np.nan, np.exp(12 + z[:3])),
    "lone among zeros": lambda z: with_some(z * 0, np.exp(12 + z[:1])),
    "scale with strays": lambda z: with_some(z.round().clip(-2, 2), np.exp(5 + z[:2])),
    "twins": lambda z: with_some(z.round() * 1000, 1000 + z[:1]),
}


@pytest.mark.parametrize(("count", "visits"), [(15, 1), (400, 1), (400, 12)])
@pytest.mark.parametrize("beside", [0, 1], ids=["alone", "beside another"])
@pytest.mark.parametrize("kind", COLUMNS)
def test_no_number_in_the_file_is_one_persons_value(kind, beside, count, visits, tmp_path):
    rng = np.random.default_rng(0)
    x, y = (
        np.c_[COLUMNS[kind](rng.normal(shift, 1, count)), rng.normal(shift, 1, (count, beside))]
        for shift in (0.8, 0)
    )
    options, ids = {}, np.arange(count).repeat(visits)
    if visits > 1:
        options = {"numerator_clusters": ids, "denominator_clusters": count + ids}
    lp.fit(x[ids], y[ids], **options).save(tmp_path / "model")
    values, holders = np.unique(np.append(x, y), return_counts=True)
    lone, stored = values[(holders == 1) & (values % 1 > 0)], numbers_in(tmp_path / "model")
    first, stop = stored.searchsorted([lone - 1e-12 * abs(lone), lone + 1e-12 * abs(lone)])
    assert len(lone) and not lone[stop > first].tolist()


def test_the_range_of_whole_numbers_does_not_end_at_a_persons_own(tmp_path):
    x, y = np.random.default_rng(0).integers(1020, 1080, (2, 300))
    y[0] = 1103
    lp.fit(x, y).save(tmp_path / "model")
    assert 1103 not in numbers_in(tmp_path / "model")


def test_a_grid_has_no_node_for_one_persons_value():
    rng = np.random.default_rng(0)
    codes, ids = np.arange(40.0), np.arange(1500).repeat(5)
    x, y = (
        rng.choice(codes, 1500, p=p / p.sum()) for p in (rng.uniform(0.1, 1, 40), codes * 0 + 1)
    )
    x[0] = 20.123
    model = lp.fit(x[ids], y[ids], numerator_clusters=ids, denominator_clusters=1500 + ids)
    table = model.fitted.ratio.start.logarithm.table
    assert np.isin([19.5, 20.5], table).all() and not np.isclose(table, (20 + 20.123) / 2).any()


def test_the_overlap_warning_names_no_level_that_few_people_hold():
    ids = np.arange(200).repeat(12)
    x = {"who": np.where(ids < 20, "clinic", np.char.add("user", ids.astype(str)))}
    options = {"numerator_clusters": ids, "denominator_clusters": 200 + ids}
    with pytest.warns(lp.OverlapWarning, match="such as 'clinic'$"):
        lp.fit(x, {"who": np.resize(["a", "b"], 2400)}, **options)


@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_level_of_one_cluster_is_balanced_and_predicted_but_not_named(is_lazy, tmp_path):
    rng, sites = np.random.default_rng(0), np.array([f"ward{i}" for i in range(20)])
    shares = np.repeat([0.08, 0.02], 10)
    x, y = (
        pd.DataFrame({"site": rng.choice(sites, 4000, p=p), "sex": rng.choice(["f", "m"], 4000)})
        for p in (shares, None)
    )
    with dask.config.set(scheduler="synchronous"):
        fit = partial(lpd.fit, pilot_rows=2000) if is_lazy else lp.fit
        model = fit(x, y, numerator_clusters=x.site, denominator_clusters=y.site)
        saved = loaded(model, tmp_path)
    # Unweighted, the first ten sites hold half of the rows.
    is_first = y.site.isin(sites[:10])
    assert np.average(is_first, weights=model.predict(y)) == pytest.approx(0.8, abs=0.04)
    assert np.array_equal(saved.predict(y), model.predict(y))
    assert b"ward" not in (tmp_path / "model").read_bytes()
    assert "sex=f" in saved.summary().columns
