"""Tests what `study.run` measures, in serial, in parallel and from a checkpoint."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from lpdr_fast import study


def mean_shift(x, y, bias=0.0):
    """On `shift1` this is normal about 0.5 + bias, with exactly the error that it reports."""
    error = np.sqrt(1 / len(x) + 1 / len(y))
    return SimpleNamespace(value=x.mean() - y.mean() + bias, standard_error=error)


def shift_study(estimator=mean_shift, **options):
    defaults = {"sizes": [20, (30, 10)], "replicates": 5, "truth": 0.5}
    return study.run(estimator, "shift1", **(defaults | options))


def assert_same(first, second):
    np.testing.assert_array_equal(first.values, second.values)


def test_risks_of_a_coin_toss_between_two_uniforms():
    densities = [lambda x: 1.0 * (x <= 1), lambda x: 0.5]
    result = study.run(
        lambda x, y, rng: densities[rng.integers(2)],
        "wave1",
        truth=densities[0],
        domain=(0, 2),
        sizes=[1],
        replicates=400,
        points={"half": 0.5},
        losses=["ise", "iae", "hellinger"],
    )
    exact = {"ise": 1 / 4, "iae": 1 / 2, "hellinger": 1 - np.sqrt(2) / 2, "half": 1 / 8}
    for target, risk in exact.items():
        summary = result.summary(target)
        # Each loss is 0 or twice its mean, so its deviation equals its mean.
        assert summary.risk_error == pytest.approx(risk / np.sqrt(400), rel=0.025)
        assert abs(summary.risk - risk) < 4 * summary.risk_error


def test_bias_and_coverage_with_unequal_samples():
    result = shift_study(lambda x, y: mean_shift(x, y, 0.25), sizes=[(80, 20)], replicates=1500)
    found = result.summary()
    assert (found.n, found.m, found.standard_error) == (80, 20, pytest.approx(0.25))
    assert abs(found.bias - 0.25) < 4 * found.bias_error
    assert abs(found.risk - 0.125) < 4 * found.risk_error
    assert found.spread == pytest.approx(0.25, rel=4 / np.sqrt(2 * 1500))
    coverage = stats.norm.cdf(0.96) - stats.norm.cdf(-2.96)
    assert abs(found.coverage - coverage) < 4 * found.coverage_error < 0.045
    assert stats.kstest(result.errors(studentize=True) - 1, "norm").pvalue > 1e-3
    chance, error = result.tail([0.49])
    assert abs(chance[0] - (1 - coverage)) < 4 * error[0]


def test_the_estimators_own_interval_is_used():
    def estimator(x, y):
        return SimpleNamespace(value=0, standard_error=9, confidence_interval=lambda p: (0, p))

    assert shift_study(estimator, confidence_level=0.4).summary().coverage == 0
    assert shift_study(estimator, confidence_level=0.6).summary().coverage == 1


def test_failures_are_counted():
    def estimator(x, y):
        return SimpleNamespace(value=0.5 if x[0, 0] > 0.5 else np.nan, standard_error=1)

    found = shift_study(estimator, replicates=40).summary()
    assert 0 < found.failures < 40
    assert (found.risk, found.coverage) == (0, pytest.approx(1 - found.failures / 40))


def test_a_divergent_loss_gives_an_infinite_risk():
    result = study.run(
        lambda x, y: lambda t: t**-0.5, "wave1", sizes=[5], replicates=2, losses=["ise", "iae"]
    )
    assert result.summary("iae").risk < result.summary("ise").risk == np.inf


@pytest.mark.parametrize("lebesgue", [False, True])
def test_fixed_nodes_agree_with_adaptive_losses(lebesgue):
    problem = study.wave(d=2, design="ring")
    losses = {name: name for name in ("ise", "iae", "hellinger", "sup")}
    domain = problem.design.support if lebesgue else problem.design
    losses["own"] = lambda estimate, truth: study.integrated_squared_error(estimate, truth, domain)
    options = {"sizes": [9], "replicates": 1, "losses": losses, "domain": domain}
    adaptive, fixed = (
        study.run(lambda x, y: lambda t: x.mean(), problem, nodes=nodes, **options).values[..., 0]
        for nodes in (None, 4096)
    )
    np.testing.assert_allclose(fixed, adaptive, rtol=0.01)
    np.testing.assert_allclose(fixed[..., 0], fixed[..., -1], rtol=0.01)


def test_regression_on_a_partition_has_the_minimax_rate():
    def regressogram(x, y):
        cells = round(2 * len(y) ** 0.5)
        means = stats.binned_statistic(x[:, 0], y, bins=cells, range=(0, 1)).statistic
        return lambda t: np.nan_to_num(means)[(t[:, 0] * cells).astype(int)]

    problem = study.rough(0.5)
    result = study.run(
        regressogram, problem.regression(), sizes=[1000, 4000, 16000], replicates=12, nodes=1024
    )
    rate = result.rate()
    assert abs(rate.exponent - problem.rate()) < 4 * rate.standard_error < 0.12


def test_a_replicate_depends_on_its_key_and_the_seed_alone():
    whole = shift_study()
    part = shift_study(sizes=[(30, 10)], replicates=3)
    np.testing.assert_array_equal(part.values[0], whole.values[1, :3])
    estimates = np.concatenate([whole.values[..., 1], shift_study(rng=1).values[..., 1]])
    assert len(np.unique(estimates)) == estimates.size


def test_processes_give_the_serial_result():
    def estimator(x, y, rng):
        return x.mean() + rng.random()

    assert_same(shift_study(estimator, workers=2), shift_study(estimator))


def test_dask_gives_the_serial_result():
    import joblib
    from distributed import Client

    def estimator(x, y):
        from distributed import get_worker

        get_worker()  # This raises anywhere but on a Dask worker.
        return x.mean()

    options = {"processes": False, "n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1"}
    client = Client(protocol="tcp", dashboard_address="127.0.0.1:0", **options)
    with client, joblib.parallel_config(backend="dask"):
        spread = shift_study(estimator, workers=-1)
    assert_same(spread, shift_study(lambda x, y: x.mean()))


def test_progress(capsys):
    shift_study(progress=True)
    assert "10/10" in capsys.readouterr().err


def test_tables():
    result = shift_study()
    tidy, raw = result.to_frame(), result.to_frame(replicates=True)
    assert tidy[["n", "m"]].to_numpy().tolist() == [[20, 20], [30, 10]]
    assert raw.groupby("n")["loss"].mean().tolist() == pytest.approx(tidy["risk"].tolist())
    assert f"{tidy['risk'][1]:.3g}" in repr(result).splitlines()[2]


KILLED_RUN = """
import os, sys
sys.modules.update(dict.fromkeys(["pandas", "joblib", "tqdm", "matplotlib"]))
from lpdr_fast import study

calls = iter(range(100))

def estimator(x, y):
    if next(calls) == 7:
        os._exit(9)
    return x.mean()

print(study.run(lambda x, y: lambda t: 1, "wave1", sizes=[5], replicates=2), flush=True)
sizes = [20, (30, 10)]
study.run(estimator, "shift1", sizes=sizes, replicates=5, truth=0.5, checkpoint=sys.argv[1])
"""


def test_a_run_without_extras_is_killed_and_resumed(tmp_path):
    path = tmp_path / "study.jsonl"
    child = subprocess.run([sys.executable, "-c", KILLED_RUN, path], capture_output=True, text=True)
    assert child.returncode == 9, child.stderr
    assert "risk" in child.stdout
    calls = []

    def estimator(x, y):
        calls.append(len(x))
        return x.mean()

    resumed = shift_study(estimator, checkpoint=path)
    assert len(calls) == 3 + 1  # Three were missing, and one recognises the study.
    assert_same(resumed, shift_study(estimator))


def test_a_checkpoint_cut_anywhere_resumes(tmp_path):
    path = tmp_path / "study.jsonl"
    whole = shift_study(checkpoint=path, replicates=2)
    content = path.read_bytes()
    for length in [*range(0, len(content), 13), content.index(b"\n"), len(content) - 1]:
        path.write_bytes(content[:length])
        assert_same(shift_study(checkpoint=path, replicates=2), whole)
        assert path.read_bytes() == content


def test_a_checkpoint_can_be_extended(tmp_path):
    path = tmp_path / "study.jsonl"
    shift_study(checkpoint=path, sizes=[20], replicates=2)
    assert_same(shift_study(checkpoint=path), shift_study())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rng": 1}, "rng = 0, not 1"),
        ({"confidence_level": 0.9}, "confidence_level"),
        ({"truth": 0.4}, "comes out differently"),
        ({"estimator": lambda x, y: mean_shift(x, y, 0.01)}, "comes out differently"),
    ],
)
def test_a_checkpoint_from_another_study_is_refused(tmp_path, change, cause):
    path = tmp_path / "study.jsonl"
    shift_study(checkpoint=path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=f"different study.*{cause}"):
        shift_study(checkpoint=path, **change)
    assert path.read_bytes() == content


def test_foreign_and_damaged_files_are_left_alone(tmp_path):
    path = tmp_path / "study.jsonl"
    shift_study(checkpoint=path)
    damaged = path.read_text().replace('"values"', "?", 1)
    for text, message in [(damaged, "line 2 .* damaged"), ("a,b", "not a study checkpoint")]:
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
            shift_study(checkpoint=path)
        assert path.read_text() == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": 100}, "must be a list"),
        ({"sizes": [10, (10, 10)]}, "distinct"),
        ({"sizes": [0]}, "sample size"),
        ({"replicates": 0}, "replicates"),
        ({"confidence_level": 95}, "confidence_level"),
        ({"points": [0.0]}, "truth that is a function"),
        ({"truth": None, "losses": ["mse"]}, "one of ise"),
        ({"truth": None}, "(?s)must return a function.*replicate 0 at n = 20"),
        ({"domain": ([0, 0], [1, 1])}, "domain has d = 2"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shift_study(**options)
