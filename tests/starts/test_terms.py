"""Each kind of term is found where it is the truth, and `explain` names it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import rms
from numpy.testing import assert_allclose
from scipy.special import expit

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::lpdr_fast.OverlapWarning", "error::RuntimeWarning")


def split(log_ratio, rows=10_000, seed=0):
    """Splits rows into two samples by the given log-odds, and also returns r at the second."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    table["shop"] = rng.integers(0, 300, rows).astype(str)
    chance = expit(np.asarray(log_ratio(table), dtype=float))
    heads = rng.random(rows) < chance
    truth = chance / (1 - chance) * (1 - chance.mean()) / chance.mean()
    return table[heads], table[~heads], truth[~heads]


TRUTHS = {
    "curve": (lambda t: np.sin(2 * t.b), "column", {"b"}),
    "pair": (lambda t: 1.5 * np.tanh(2 * t.a) * np.sin(t.d), "pair", {"a", "d"}),
    "rule": (lambda t: 1.5 * ((t.a > 0.5) & (t.c < 0)), "rule", {"a", "c"}),
    "direction": (lambda t: np.sin(t.a + t.b - t.c + t.e), "direction", set("abce")),
    "levels": (lambda t: np.cos(t.shop.astype(int) ** 2) * 1.5, "column", {"shop"}),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_a_term_is_found_and_named(name):
    log_ratio, kind, columns = TRUTHS[name]
    x, y, truth = split(log_ratio)
    model = lp.fit(x, y)
    assert rms(model.weights() ** 0.5 - truth**0.5) < (0.45 if name == "levels" else 0.25) * rms(
        1 - truth**0.5
    )
    leader = model.explain()[0]
    assert (leader.kind, set(leader.columns)) in [(kind, columns), ("local fit", columns)]
    assert leader.low < 1 < leader.high


def test_a_rule_is_told_in_the_users_units():
    x, y, _ = split(TRUTHS["rule"][0])
    dated = [
        t.assign(a=t.a * 100 + 5000, c=pd.Timestamp("2024-06-15") + pd.to_timedelta(t.c * 200, "D"))
        for t in (x, y)
    ]
    explanation = lp.fit(*dated).explain()
    assert "a > 50" in explanation[0].description
    assert "c < 2024-06" in explanation[0].description
    assert explanation.to_frame()["share"].sum() == pytest.approx(1)
    assert explanation.plot().get_yticklabels()[0].get_text().startswith("rule")
    assert "&lt; 2024" in explanation._repr_html_()


def test_equal_samples_have_nothing_to_explain():
    x, y, _ = split(lambda t: 0 * t.a, 2000)
    model = lp.fit(x, y)
    assert (model.start, len(model.explain())) == (None, 0)
    assert_allclose(model.weights(), 1)


@pytest.mark.parametrize("name", ["curve", "pair", "direction"])
def test_derivatives_through_ranks_and_directions_are_those_of_the_prediction(name):
    x, y = (t.assign(b=np.exp(t.b), d=np.exp(t.d)) for t in split(TRUTHS[name][0], 1900)[:2])
    model, points, step = lp.fit(x, y), y[:40], 1e-7
    # A local polynomial's slope is not that of its values, so the start is taken alone.
    alone = replace(model.fitted.ratio, fit=None, share=1.0)
    model = replace(model, fitted=replace(model.fitted, ratio=alone))
    for column, index in ("b", (0, 1, 0, 0, 0, 0)), ("d", (0, 0, 0, 1, 0, 0)):
        moved = (
            model.predict(points.assign(**{column: points[column] + k * step})) for k in (1, -1)
        )
        expected = np.subtract(*moved) / (2 * step)
        assert_allclose(
            model.estimate(points, derivative=index).value, expected, rtol=1e-4, atol=1e-6
        )
