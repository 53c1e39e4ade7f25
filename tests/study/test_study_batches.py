"""Tests studies of the package's estimator, whose replicates are fitted in batches."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp
from lpdr_fast import study
from lpdr_fast.study import local, replicate

pytestmark = pytest.mark.filterwarnings("ignore::lpdr_fast.OverlapWarning")

DESIGN = {"sizes": [200, (150, 300)], "replicates": 7, "points": [0.0, 0.4]}
SCORED = DESIGN | {"losses": ["ise", "sup"], "nodes": 32}


def one_at_a_time(**options):
    return lambda x, y: lp.fit(x, y, **options).estimate


@pytest.fixture
def batches(monkeypatch):
    """Returns a list that collects the number of pairs in each call of `fit_many`."""
    sizes = []

    def counted(numerators, denominators, **options):
        sizes.append(len(numerators))
        return lp.fit_many(numerators, denominators, **options)

    monkeypatch.setattr(local, "fit_many", counted)
    return sizes


@pytest.mark.parametrize("options", [{"degree": 1, "bandwidth": 0.3, "kernel": "biweight"}, {}])
def test_a_batch_has_the_draws_and_results_of_one_at_a_time(options, batches):
    found = study.run(partial(lp.fit, **options), "wave1", **SCORED)
    assert batches == [7, 7]
    assert_allclose(
        found.values, study.run(one_at_a_time(**options), "wave1", **SCORED).values, 1e-7
    )


def test_a_grid_is_each_of_its_estimators(batches):
    def shrinking(n, m):
        return min(n, m) ** -0.2

    grid = study.run(lp.fit, "wave1", bandwidths=[0.25, shrinking], degrees=[0, 2], **SCORED)
    assert batches == [7, 7]
    assert list(grid)[1:3] == ["bandwidth=0.25, degree=2", "bandwidth=rule 1, degree=0"]
    alone = study.run(one_at_a_time(degree=2, bandwidth=0.25), "wave1", **SCORED)
    assert_allclose(grid["bandwidth=0.25, degree=2"].values, alone.values, 1e-7)
    alone = study.run(one_at_a_time(degree=0, bandwidth=150**-0.2), "wave1", **SCORED)
    assert_allclose(grid["bandwidth=rule 1, degree=0"].values[1], alone.values[1], 1e-7)
    for table in grid.to_frame(), grid.to_frame(replicates=True):
        assert set(table["degree"]) == {0, 2} and set(table["bandwidth"]) == {0.25, "rule 1"}
    assert repr(grid).split()[:3] == ["bandwidth", "degree", "target"]


def test_the_table_has_the_intervals_width():
    estimator = study.LocalPolynomial(
        degree=1, bandwidth=0.3, derivative=(1,), interval="conventional"
    )
    result = study.run(
        estimator, "wave1", truth=study.get_problem("wave1").derivative((1,)), **SCORED
    )
    errors = result.draws("x=0.4")["standard_error"]
    assert result.summary("x=0.4").width == pytest.approx(2 * 1.959964 * errors.mean())
    assert np.isnan(result.summary("ise").width)


def test_a_loss_that_needs_the_function_is_scored_one_at_a_time(batches):
    losses = {"mid": lambda estimate, truth: abs(estimate([0.5]).value - truth([0.5])).item()}
    options = {"degree": 1, "bandwidth": 0.3}
    found = study.run(partial(lp.fit, **options), "wave1", losses=losses, **DESIGN)
    assert not batches
    assert_array_equal(
        found.values, study.run(one_at_a_time(**options), "wave1", losses=losses, **DESIGN).values
    )


def test_a_replicate_that_cannot_be_fitted_is_a_failure_of_its_own():
    def sample(n, m, rng):
        x, y = rng.random((n, 1)), rng.random((m, 1))
        return np.where(x[0] < 0.3, np.nan, x), y

    problem = SimpleNamespace(design=study.Uniform(1), truth=lambda z: 1.0, sample=sample)
    results = []
    for estimator in (
        partial(lp.fit, degree=1, bandwidth=0.3),
        one_at_a_time(degree=1, bandwidth=0.3),
    ):
        with pytest.warns(RuntimeWarning, match="failed in") as caught:
            results.append(study.run(estimator, problem, **DESIGN))
        assert sum(w.category is RuntimeWarning for w in caught) == 1
    assert results[0].failures == results[1].failures
    assert 0 < len(results[0].failures) < 14
    assert_allclose(results[0].values, results[1].values, 1e-7)


def test_a_checkpoint_grows_by_replicates_and_by_bandwidths(tmp_path, batches, monkeypatch):
    monkeypatch.setattr(replicate, "_BATCH_VALUES", 2000)
    run = partial(study.run, study.LocalPolynomial(degree=1), "wave1", sizes=[200], points=[0.4])
    saved = partial(run, checkpoint=tmp_path / "study.jsonl")
    saved(bandwidths=[0.3], replicates=5)
    saved(bandwidths=[0.3], replicates=7)
    assert batches == [4, 1, 2]
    found = saved(bandwidths=[0.3, 0.5], replicates=9)
    assert len((tmp_path / "study.jsonl").read_text().splitlines()) == 1 + 2 * 9
    for name, whole in run(bandwidths=[0.3, 0.5], replicates=9).items():
        assert_allclose(found[name].values, whole.values, 1e-9)


def test_bad_grids_and_options_are_refused():
    with pytest.raises(TypeError, match="LocalPolynomial"):
        study.run(one_at_a_time(), "wave1", bandwidths=[0.3], **DESIGN)
    with pytest.raises(ValueError, match="comes twice"):
        study.run(lp.fit, "wave1", bandwidths=[0.3, 0.3], **DESIGN)
    with pytest.raises(ValueError, match="bandwidth must be positive"):
        study.run(lp.fit, "wave1", bandwidths=[-1.0], **DESIGN)
