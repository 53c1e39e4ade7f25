"""Tests several estimators in one study, their failures, and how results are shown."""

import inspect
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from lpdr_fast import sklearn, study


def mean(x, y):
    return x.mean()


def biased(x, y):
    x += 0.1  # No other estimator may see this change.
    return x.mean()


def fragile(x, y):
    if x[0, 0] > 1:
        raise ZeroDivisionError("a large first row")
    return x.mean()


def shift_study(estimator, **options):
    defaults = {"sizes": [10, 25], "replicates": 20, "truth": 0.5}
    return study.run(estimator, "shift1", **(defaults | options))


@pytest.mark.parametrize("workers", [1, 2])
def test_each_estimator_gets_what_it_would_alone(workers):
    estimators = {
        "biased": lambda x, y: np.add(x, 0.1, out=x).mean(),
        "mean": lambda x, y: x.mean(),
    }
    both = shift_study(estimators, workers=workers)
    assert list(both) == ["biased", "mean"]
    for name, estimator in estimators.items():
        assert_array_equal(both[name].values, shift_study(estimator).values)


def test_a_paired_difference_and_its_error():
    both = shift_study({"mean": mean, "biased": biased}, sizes=[25], replicates=1000)
    found = both.difference("biased", "mean")
    # The losses differ by 0.01 + 0.2 e, where e has a standard deviation of 0.2.
    assert found.standard_error == pytest.approx(0.04 / 1000**0.5, rel=4 / 2000**0.5)
    assert abs(found.value - 0.01) < 4 * found.standard_error
    test = stats.ttest_rel(both["biased"].draws()["loss"], both["mean"].draws()["loss"])
    assert found.confidence_interval(0.9) == pytest.approx(tuple(test.confidence_interval(0.9)))
    assert both.differences() == [vars(found)]
    assert both.differences("biased")[0]["value"] == -found.value


def test_failures_are_counted_listed_and_left_out_of_pairs():
    firsts = shift_study(lambda x, y: x[0, 0]).values[..., 0, 1]
    with pytest.warns(RuntimeWarning, match=f"'fragile' failed in {(firsts > 1).sum()} of 40"):
        both = shift_study({"mean": mean, "fragile": fragile})
    failed = [([10, 25][size], replicate) for size, replicate in np.argwhere(firsts > 1)]
    assert [(f.n, f.replicate) for f in both["fragile"].failures] == failed
    assert both["fragile"].failures[0].message == "ZeroDivisionError: a large first row"
    assert both["fragile"].summary().failures == (firsts[1] > 1).sum() > 0
    assert not both["mean"].failures
    difference = both.difference("fragile", "mean")
    assert (difference.pairs, difference.value) == ((firsts[1] <= 1).sum(), 0)


def test_an_estimate_that_raises_when_it_is_scored_is_a_failure():
    with pytest.warns(RuntimeWarning, match="the estimator failed"):
        result = shift_study(lambda x, y: lambda t: fragile(x, y), truth=None, nodes=8)
    assert 0 < len(result.failures) < 40


def test_a_study_with_nothing_to_show_raises():
    def broken(x, y):
        raise KeyError("typo")

    with pytest.raises(KeyError, match=r"(?s)typo.*replicate 0 at n = 10"):
        shift_study(broken)
    with pytest.warns(RuntimeWarning, match="40 of 40"):
        both = shift_study({"mean": mean, "broken": broken})
    assert both.difference("broken", "mean").pairs == 0
    assert "broken" in repr(both)


def test_a_checkpoint_takes_new_estimators_and_retries_failures(tmp_path):
    path, calls = tmp_path / "study.jsonl", []

    def mended(x, y):
        calls.append(x)
        return x.mean()

    with pytest.warns(RuntimeWarning):
        failures = shift_study({"a": fragile}, checkpoint=path)["a"].failures
    both = shift_study({"a": mended, "b": biased}, checkpoint=path)
    assert len(calls) == len(failures) + 1  # One more call recognises the study.
    assert_array_equal(both["a"].values, shift_study(mean).values)
    assert_array_equal(both["b"].values, shift_study(biased).values)
    with pytest.raises(ValueError, match="of 'b' now comes out differently"):
        shift_study({"a": mean, "b": mean}, checkpoint=path)
    with pytest.raises(ValueError, match="named estimators"):
        shift_study(mean, checkpoint=path)


def test_tables_and_html():
    name = "<b>$1 & $2"
    both = shift_study({"mean": mean, name: biased})
    tidy, raw = both.to_frame(), both.to_frame(replicates=True)
    risks = raw.groupby(["estimator", "n"]).loss.mean()
    assert tidy.set_index(["estimator", "n"]).risk.to_dict() == pytest.approx(risks.to_dict())
    one = both[name]
    for result, text in [
        (both, name),
        (both.difference(name, "mean"), name),
        (one, f"{one.summary().risk:.3g}"),
        (one.summary(), f"{one.summary().risk:.3g}"),
        (one.rate(), f"{one.rate().exponent:.3g}"),
    ]:
        page = ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")
        assert text in ["".join(cell.itertext()) for cell in page.iter("td")]


@pytest.mark.parametrize(
    ("estimators", "message"),
    [({}, "one at least"), ({1: mean}, "names that are text"), ({"a": 1}, "'a' must be callable")],
)
def test_bad_estimators(estimators, message):
    with pytest.raises((ValueError, TypeError), match=message):
        shift_study(estimators)


def test_a_problem_of_ones_own():
    problem = study.tilted(lambda z: 3 * z[:, 0], study.Uniform(1), top=3)
    assert problem.kl == pytest.approx(np.log(2) - 1 / 2)
    assert stats.kstest(problem.sample(3000, rng=0)[0][:, 0], stats.beta(2, 1).cdf).pvalue > 1e-3
    with pytest.raises(ValueError, match="derivatives are not known"):
        problem.derivative((1,))(0.5)
    for shape, message in [
        (lambda z: 2 * z, "top = 1"),
        (lambda z: z - 0.1, "non-negative"),
        (lambda z: 0, "not always zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            study.run(mean, study.tilted(shape, study.Uniform(1), top=1), sizes=[50], truth=0)


@pytest.mark.parametrize("module", [study, sklearn])
def test_every_public_parameter_is_documented(module):
    for name in set(module.__all__) - {"PROBLEMS"}:
        public = getattr(module, name)
        methods = [getattr(public, n) for n in vars(public) if not n.startswith("_")]
        for item in filter(callable, [public, *methods]):
            for parameter in set(inspect.signature(item).parameters) - {"self"}:
                headings = [
                    line.split(" : ")[0].strip("*").split(", ")
                    for line in inspect.getdoc(item).splitlines()
                ]
                assert any(parameter in heading for heading in headings), (item, parameter)
