"""Fits on a real cluster of several processes must agree with fits in memory."""

import logging
import os
import pickle
import time

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream, get_worker
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp
import lpdr_fast.dask as lpd
from lpdr_fast import study

GIVEN = {"degree": 2, "bandwidth": 0.9}
BLENDED = {"degree": 1, "bandwidth": 2.0, "method": "blended", "start": "linear"}
MODES = pytest.mark.parametrize(
    "options", [GIVEN, BLENDED, {}], ids=["exact", "blended", "automatic"]
)


@pytest.fixture(scope="module", autouse=True)
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )
    with cluster, Client(cluster) as client:
        yield client


def draw(n=3000, m=2500):
    rng = np.random.default_rng(0)
    x = rng.normal(0, 1, (n, 2))
    x[: n // 4] = rng.normal(0.6, 0.4, (n // 4, 2))
    return rng.permutation(x), rng.normal(0, 1, (m, 2)), rng.uniform(-1.2, 1.2, (40, 2))


def fit_lazily(*samples, **options):
    """An exact fit equals the local one whatever the pilot, so its sums are left to tasks."""
    is_exact = "bandwidth" in options and "method" not in options
    return lpd.fit(*samples, **({"pilot_rows": 100} if is_exact else {}) | options)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


def assert_same_estimates(model, local, points, **options):
    ours, theirs = model.estimate(points, **options), local.estimate(points, **options)
    assert_close(ours.value, theirs.value)
    assert_close(ours.standard_error, theirs.standard_error)
    return ours, theirs


def write_parquet(frame, folder, files):
    """Each file counts its rows from zero, so the index repeats."""
    folder.mkdir()
    for i, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
        frame.iloc[rows].to_parquet(folder / f"{i}.parquet", index=False)
    return dd.read_parquet(folder)


def test_a_given_bandwidth_matches_the_local_fit():
    x, y, points = draw()
    lazy = da.from_array(x, ((0, 2000, 1, 0, 999), 1)), da.from_array(y, (900, 2))
    model, local = lpd.fit(*lazy, pilot_rows=200, **GIVEN), lp.fit(x, y, **GIVEN)
    ours, theirs = assert_same_estimates(model, local, points)
    assert_close(ours.confidence_interval(), theirs.confidence_interval())
    assert_array_equal(ours.n_denominator, theirs.n_denominator)
    assert_array_equal(ours.status, theirs.status)
    assert_same_estimates(model, local, points, derivative=(1, 0))
    assert assert_same_estimates(model, local, points, log=True)[0].log
    assert_close(model.derivatives(points, 1).covariance, local.derivatives(points, 1).covariance)


@pytest.mark.parametrize("options", [GIVEN, {}], ids=["given", "automatic"])
def test_a_periodic_column_wraps_as_it_does_locally(options):
    x, y, points = draw()
    options = options | {"periodic": {0: 3}}
    model = lpd.fit(da.from_array(x, (700, 2)), da.from_array(y, (900, 2)), **options)
    assert_same_estimates(model, lp.fit(x, y, **options), points)
    later = da.from_array(np.add(points, [6, 0]))
    assert_close(model.predict(later).compute(), model.predict(points))


@pytest.mark.parametrize("options", [GIVEN, {}], ids=["given", "automatic"])
@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
def test_sorted_parquet_with_text_and_weights(options, tmp_path):
    rng = np.random.default_rng(1)
    x, y, points = (
        pd.DataFrame(rows, columns=["a", "b"]).assign(kind=rng.choice(["p", "q"], len(rows)))
        for rows in draw()
    )
    x, y = x.sort_values("kind"), y.sort_values("a")
    u, v = rng.uniform(0.5, 2, len(x)), rng.integers(0, 4, len(y))
    v[:900] = 0  # This is more than a whole partition.
    model = fit_lazily(
        write_parquet(x, tmp_path / "x", 3),
        write_parquet(y[["kind", "b", "a"]], tmp_path / "y", 3),
        numerator_weights=da.from_array(u, 700),
        denominator_weights=dd.from_pandas(pd.Series(v), 2),
        **options,
    )
    local = lp.fit(x, y, numerator_weights=u, denominator_weights=v, **options)
    assert_same_estimates(model, local, points)
    assert_allclose(
        model.weights(normalize=True, cap=2).compute(),
        local.weights(normalize=True, cap=2),
        atol=1e-6,  # Some windows at the edge are nearly singular.
    )
    ours, theirs = model.summary(cap=2), local.summary(cap=2)
    assert ours.columns == theirs.columns
    assert ours.n_denominator == theirs.n_denominator
    for name in "effective_sample_size", "largest_weight", "balance_before", "balance_after":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-8)


@MODES
def test_weights_stay_with_their_rows(options, tmp_path):
    x, y, _ = draw(1000, 900)
    # With so many other columns, Dask merges files when it reads only two.
    table = pd.DataFrame(np.hstack([y] * 4), columns=list("abcdefgh"))
    frame = write_parquet(table, tmp_path / "y", 4)
    weights = fit_lazily(x, frame[["a", "b"]], **options).weights()
    expected = lp.fit(x, y, **options).weights()
    assert weights.npartitions == 4
    assert_close(weights.partitions[1].compute(), expected[225:450])
    for rows in frame, frame[["a", "b"]]:
        joined = rows.assign(weight=weights).compute()
        assert_close(joined[["a", "weight"]], np.c_[y[:, 0], expected])
    assert_close(np.concatenate(dask.compute(*weights.to_delayed())), expected)


@pytest.mark.parametrize("options", [GIVEN, {}], ids=["exact", "automatic"])
@pytest.mark.parametrize("method", ["p2p", "disk"])
def test_rows_stay_paired_after_a_merge(options, method):
    x, y, _ = draw(600, 600)
    table = pd.DataFrame({"a": y[:, 0], "b": y[:, 1], "u": np.exp(y[:, 0]), "id": range(600)})
    local = lp.fit(x, y, denominator_weights=table.u, **options)
    expected = local.weights(normalize=True)
    with dask.config.set({"dataframe.shuffle.method": method}):
        merged = dd.from_pandas(table, 4).merge(dd.from_pandas(table[["id"]], 4), on="id")
        model = fit_lazily(x, merged[["a", "b"]], denominator_weights=merged.u, **options)
        weighted = merged.assign(weight=model.weights(normalize=True))
        for rows in (
            weighted.head(50),
            weighted[["id", "weight"]].partitions[0].compute(),
            weighted[weighted.a > 0].compute(),
            merged[["id"]].assign(weight=model.weights(normalize=True)).compute(),
        ):
            assert len(rows) >= 50
            assert_allclose(rows.weight, expected[rows.id], atol=1e-6)


@pytest.mark.parametrize("method", ["p2p", "disk"])
@pytest.mark.parametrize("step", ["merge", "shuffle"])
def test_weights_from_another_computation_are_refused(step, method):
    x, y, points = (rows[:, 0] for rows in draw(600, 600))
    table = pd.DataFrame({"a": y, "u": np.exp(y), "id": range(600)})
    expected = lp.fit(x, y, denominator_weights=table.u, **GIVEN).predict(points)
    with dask.config.set({"dataframe.shuffle.method": method}):
        frame, ids = dd.from_pandas(table, 4), dd.from_pandas(table[["id"]], 4)
        frame = frame.shuffle("id") if step == "shuffle" else frame.merge(ids, on="id")
        kept, array = frame.persist(), frame[["a", "u"]].to_dask_array()
        for rows, weights in [
            (frame.a, table.u),
            (kept.a, frame.u),
            (frame.a.to_dask_array(), frame.u.to_dask_array()),
        ]:
            with pytest.raises(ValueError, match="denominator_weights cannot be paired"):
                lpd.fit(x, rows, denominator_weights=weights, **GIVEN)
        for rows, weights in [
            (frame.a, 2 * frame.u),
            (kept.a, kept.u.compute()),
            (array[:, 0], array[:, 1]),
        ]:
            model = fit_lazily(x, rows, denominator_weights=weights, **GIVEN)
            assert_close(model.predict(points), expected)


@pytest.mark.parametrize("options", [GIVEN, {}], ids=["exact", "automatic"])
def test_clusters_and_an_outcome_stay_with_merged_rows(options):
    x, y, _ = draw(1500, 1500)
    table = pd.DataFrame({"a": y[:, 0], "b": y[:, 1], "id": range(1500), "u": 1 + (y[:, 1] > 0)})
    table = table.assign(
        home=(table.a.rank() // 30).map("h{}".format), pay=table.a + table.id % 7 / 7
    )
    merged = dd.from_pandas(table, 4).merge(dd.from_pandas(table[["id"]], 4), on="id")
    ours, theirs = (
        fit(
            x, own[["a", "b"]], denominator_weights=own.u, denominator_clusters=own.home, **options
        ).mean(own.pay)
        for fit, own in ((fit_lazily, merged), (lp.fit, table))
    )
    # An outcome that was parted from its rows would give the unadjusted mean, 0.15 lower.
    assert ours.value == pytest.approx(theirs.value, abs=0.02)
    assert ours.unadjusted == pytest.approx(theirs.unadjusted)
    with pytest.raises(ValueError, match="outcome cannot be paired"):
        lpd.fit(x, merged[["a", "b"]], **GIVEN).mean(table.pay)


def test_what_needs_all_rows_in_memory_is_refused():
    x, y, _ = draw(600, 600)
    model = fit_lazily(x, da.from_array(y, (200, 2)), **GIVEN)
    for call in model.weights, model.summary:
        for name, value in ("calibrate", True), ("cap_quantile", 0.9):
            with pytest.raises(ValueError, match=f"{name} needs all the rows in memory"):
                call(**{name: value})
    with pytest.raises(TypeError, match="compute the controls first"):
        lp.effect(x, da.from_array(y), outcome=1)


@MODES
def test_predictions_are_lazy_and_partition_wise(options, client):
    x, y, points = draw(1000, 900)
    model = fit_lazily(da.from_array(x, 500), da.from_array(y, 500), **options)
    expected = lp.fit(x, y, **options).predict(points)
    points[-1] = np.inf
    array = da.from_array(points, ((25, 0, 15), 1))
    frame = dd.from_pandas(pd.DataFrame(points, index=np.arange(40) * 3), 2)
    with get_task_stream(client) as stream:
        of_array, of_frame = model.predict(array), model.predict(frame)
        weights = model.weights(normalize=True)
    assert not stream.data
    assert (of_array.chunks, weights.chunks) == (((25, 0, 15),), ((500, 400),))
    assert of_frame.divisions == frame.divisions
    assert_close(of_array.blocks[:2].compute(), expected[:25])
    first = of_frame.partitions[0].compute()
    assert_close(first, expected[:20])
    assert_array_equal(first.index, np.arange(20) * 3)
    with pytest.raises(ValueError, match=r"points column 0 has 1 infinite values"):
        of_array.compute()
    with pytest.raises(ValueError, match=r"points column 0 has 1 infinite values"):
        of_frame.compute()


@pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")
def test_unknown_chunk_sizes_and_flat_samples():
    x, y, points = (rows[:, 0] for rows in draw())
    lazy, series = da.from_array(x, 800), dd.from_pandas(pd.Series(y), 3)
    model = fit_lazily(series, lazy[lazy > -2], **GIVEN)
    local = lp.fit(y, x[x > -2], **GIVEN)
    assert_close(model.weights().compute(), local.weights())
    lazy = da.from_array(points, 15)
    assert_close(model.predict(lazy[lazy > 0]).compute(), local.predict(points[points > 0]))


def test_automatic_error_with_a_small_pilot():
    rng = np.random.default_rng(2)
    x, y = rng.normal(1, 1, 150_000), np.sort(rng.normal(0, 1, 150_000))
    model = fit_lazily(da.from_array(x, 40_000), da.from_array(y, 40_000), pilot_rows=2000)
    points = np.linspace(-4, 4, 200)  # These go well past the reach of 2,000 rows.
    ours, theirs = (
        np.std(np.log(fit.predict(points)) - (points - 0.5)) for fit in (model, lp.fit(x, y))
    )
    assert ours < 1.2 * theirs


@MODES
def test_divergences(options):
    x, y, _ = draw(1500, 1200)
    lazy = da.from_array(x, 800), da.from_array(y, 800)
    pilot = {"pilot_rows": 100} if options is GIVEN else {}
    for ours, theirs in [
        (lpd.kl_divergence(*lazy, **options, **pilot), lp.kl_divergence(x, y, **options)),
        (
            lpd.f_divergence(*lazy, "hellinger", **options, **pilot),
            lp.f_divergence(x, y, "hellinger", **options),
        ),
    ]:
        assert theirs.value > 0
        assert_allclose(ours.confidence_interval(), theirs.confidence_interval(), rtol=1e-7)


def test_a_callable_start_runs_on_the_workers():
    x, y, points = draw()
    options = GIVEN | {"start": lambda rows: np.exp(0.2 * rows[:, 0])}
    model = fit_lazily(da.from_array(x, 1000), da.from_array(y, 1000), **options)
    assert_same_estimates(model, lp.fit(x, y, **options), points)


def test_a_bad_value_gives_the_local_error():
    x, y, _ = draw()
    y[[5, 2400], 1], y[1200, 1] = np.nan, np.inf
    message = r"^denominator column 1 has 2 missing \(NaN\) and 1 infinite values$"
    for fit, rows in (lp.fit, y), (lpd.fit, da.from_array(y, 500)):
        with pytest.raises(ValueError, match=message):
            fit(x, rows, **GIVEN)


def test_a_model_pickles_but_refuses_to_gather():
    x, y, points = draw()
    model = lpd.fit(da.from_array(x, 1000), da.from_array(y, 1000), pilot_rows=1000)
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.estimate(points).standard_error, model.estimate(points).standard_error)
    with pytest.raises(TypeError, match="estimate needs points that are in memory"):
        model.estimate(da.from_array(points))


def test_tasks_use_one_thread_and_leave_nothing_behind(client):
    def pool_started():
        import numba

        try:
            return bool(numba.threading_layer())
        except ValueError:
            return False

    rng = da.random.default_rng(0)
    x, y = (rng.normal(shift, 1, (300_000, 2), chunks=(300_000, 2)) for shift in (0.3, 0))
    model = fit_lazily(
        x, y, degree=1, bandwidth=1.0, start="quadratic", method="blended", workers=2
    )
    assert model.weights().mean().compute() == pytest.approx(1, abs=0.01)
    assert not any(client.run(pool_started).values())
    wait_until(lambda: not any(client.has_what().values()))


def wait_until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("the cluster never reached the expected state")


def test_a_study_spreads_over_the_cluster():
    def estimator(x, y):
        return lp.kl_divergence(x, y, workers=1)

    def on_a_worker(x, y):
        get_worker()  # This raises anywhere else.
        return estimator(x, y)

    design = {"sizes": [200], "replicates": 6, "truth": 0.125}
    with joblib.parallel_config(backend="dask"):
        spread = study.run(on_a_worker, "shift1", workers=-1, **design)
    assert_array_equal(spread.values, study.run(estimator, "shift1", **design).values)


def test_a_killed_worker_changes_nothing(client, tmp_path):
    fuse, victim = tmp_path / "fuse", tmp_path / "victim"

    def start(rows):
        """Once the fuse exists, ends the first worker that calls it, while that holds rows."""
        try:
            get_worker()
            fuse.rename(victim)
        except (ValueError, FileNotFoundError):
            return np.exp(0.2 * rows[:, 0])
        os._exit(1)

    def fitted():
        model = fit_lazily(*lazy, start=start, pilot_rows=1000)
        estimate = model.estimate(points)
        return np.concatenate([estimate.value, estimate.standard_error, model.weights().compute()])

    x, y, points = draw()
    lazy = da.from_array(x, 400), da.from_array(y, 400)
    calm, before = fitted(), set(client.run(os.getpid).values())
    fuse.touch()
    shaken = fitted()
    assert victim.exists()
    assert_array_equal(shaken, calm)
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1
