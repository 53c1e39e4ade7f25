"""Calls the tuner's parts directly: the evidence, the limits of the search, and the cells."""

import numpy as np
import pytest
from cases import base, wave
from numpy.testing import assert_allclose

from lpdr_fast.data.people import FEWEST_PEOPLE
from lpdr_fast.data.reading import read_samples
from lpdr_fast.engine.binning.cells import COUNT, WEIGHT
from lpdr_fast.engine.fitting.scoring import WindowScorer
from lpdr_fast.engine.options import read_options
from lpdr_fast.starts.solver import step
from lpdr_fast.tuning import policy, term_search
from lpdr_fast.tuning.automatic import Tuner
from lpdr_fast.tuning.bounds import bounds_of
from lpdr_fast.tuning.start_search import StartSearch


def start_search(x, y, **options):
    schema, samples, _ = read_samples(x, y)
    return StartSearch(schema, samples, read_options(schema, **options), None)


def test_the_evidence_is_the_marginal_likelihood():
    """With one slope, Laplace's approximation is checked against a sum over both coefficients."""
    x, y = base(400, axes=1)
    fit = step(step(start_search(x, y).term_search.named_fit("linear")), selects=False)
    [fitted] = fit.fitted_terms
    intercept, slope = fit.model.coefficients
    feature = (fit.state.log_ratio - intercept) / slope
    steps = np.linspace(-0.6, 0.6, 121)
    odds = (intercept + steps)[:, None, None] + (slope + steps)[:, None] * feature
    loss = np.logaddexp(0, -fit.rows.signs * odds).sum(2)
    variances = 2.0 ** (71 / 2 - 22), 2.0 ** (fitted.blocks[0].scale / 2 - 22)
    loss += (slope + steps) ** 2 / (2 * variances[1])
    mass = np.exp(loss.min() - loss).sum() * 0.01**2 / (2 * np.pi * np.sqrt(np.prod(variances)))
    assert fit.evidence == pytest.approx(
        np.log(mass) - loss.min() - policy.LINEAR_PENALTY, abs=0.05
    )


def test_a_penalty_keeps_a_term_out(monkeypatch):
    x, y = wave(1500)
    assert [term.kind for term in start_search(x, y).term_search.grow().terms][-1] == "column"
    monkeypatch.setattr(policy, "CURVE_PENALTY", 1e4)
    assert "column" not in [term.kind for term in start_search(x, y).term_search.grow().terms]


def test_the_search_ends_even_if_every_round_seems_to_gain(monkeypatch):
    calls = []
    monkeypatch.setattr(term_search, "has_grown", lambda *_: calls.append(1) or True)
    start_search(*base(200)).term_search.grow()
    assert len(calls) == policy.MOST_ROUNDS


def test_a_column_of_few_values_needs_few_windows(monkeypatch):
    calls, score = [], WindowScorer.scores
    monkeypatch.setattr(
        WindowScorer, "scores", lambda *a, **k: calls.extend(a[1]) or score(*a, **k)
    )
    rng = np.random.default_rng(0)
    x, y = (rng.poisson(3, 30_000) * (rng.random(30_000) < p) for p in (0.7, 0.4))
    Tuner(start_search(x, y, start=None)).tune(float)
    assert 0 < len(calls) < 50


def test_rows_that_contradict_the_start_cap_it():
    x, y = base(3000, axes=1)
    clean = bounds_of(start_search(2 * x + 2, 2 * y).term_search.named_fit("linear"), True)
    y[:12] = 4.4
    assert (
        bounds_of(start_search(2 * x + 2, 2 * y).term_search.named_fit("linear"), True)[1]
        < clean[1] - 1
    )


@pytest.mark.parametrize("rows", [2000, 40_000])
def test_cells_hold_every_row_and_none_alone(rows):
    local = Tuner(start_search(*wave(rows, axes=2), start=None)).tune(float).ratio.local
    assert_allclose(local.cells.sums[:, [COUNT, WEIGHT]].sum(2), rows)
    assert local.cells.sums[:, COUNT].sum(0).min() >= FEWEST_PEOPLE
