"""Tests a table of a population by cell, fitted against a sample of that population."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpdr_fast as lp

CENSUS = pd.DataFrame(
    [(age, degree) for age in "abcd" for degree in (0, 1)], columns=["age", "degree"]
)
PEOPLE = np.array([35, 15, 40, 25, 55, 28, 38, 17]) * 1_000_000
GRADUATES = np.average(CENSUS.degree, weights=PEOPLE)


def panel(rows=2000):
    keen = PEOPLE * np.where(CENSUS.degree, 3, 1)
    return CENSUS.iloc[np.random.default_rng(0).choice(8, rows, p=keen / keen.sum())]


@pytest.mark.parametrize(
    "design", [None, 1000 + 500 * (np.arange(2000) % 3)], ids=["plain", "weighted"]
)
def test_weights_match_the_population(design):
    model = lp.fit(CENSUS, panel(), numerator_weights=PEOPLE, denominator_weights=design)
    weights = model.weights() * (1 if design is None else design)
    assert np.average(panel().degree, weights=weights) == pytest.approx(GRADUATES, abs=0.01)
    # The error is that of 2,000 rows, whatever the scale of their weights: about 3%.
    estimate = model.estimate(CENSUS)
    assert (estimate.standard_error / estimate.value > 0.015).all()
    assert (estimate.standard_error / estimate.value < 0.1).all()
    options = {"numerator_weights": PEOPLE, "denominator_weights": design}
    assert lp.equality_test(CENSUS, panel(), **options).pvalue == 0.001


def test_the_population_may_be_the_denominator_or_lack_a_cell():
    assert lp.fit(panel(), CENSUS, denominator_weights=PEOPLE).summary().counts
    fewer = {"numerator_weights": PEOPLE[1:], "denominator_weights": PEOPLE // 7}
    assert lp.fit(CENSUS[1:], CENSUS, **fewer).summary().counts


def test_a_batch_reads_a_population_as_one_fit_does():
    cells, sample = (own.assign(age=own.age.map(ord)).to_numpy() for own in (CENSUS, panel()))
    for options in {}, {"degree": 0, "bandwidth": 0.5}:
        fits = lp.fit_many(cells, [sample, sample[:900]], numerator_weights=PEOPLE, **options)
        alone = lp.fit(cells, sample, numerator_weights=PEOPLE, **options)
        assert alone.summary().counts
        assert_allclose(
            fits.estimate(cells).standard_error[0], alone.estimate(cells).standard_error
        )


@pytest.mark.parametrize(
    ("cells", "weights"),
    [(CENSUS, PEOPLE / PEOPLE.sum()), (pd.concat([CENSUS] * 3), np.tile(PEOPLE, 3))],
)
def test_shares_and_cells_that_are_listed_again_are_refused(cells, weights):
    with pytest.raises(ValueError, match=r"counts=True.*counts=False"):
        lp.fit(cells, panel(), numerator_weights=weights)
    assert not lp.fit(cells, panel(), numerator_weights=weights, counts=False).summary().counts


def test_a_survey_is_no_table():
    rng = np.random.default_rng(0)
    survey, weights = rng.normal(size=(500, 2)), rng.integers(100, 900, 500)
    for x, y in (panel(500), panel()), (survey, survey[rng.integers(500, size=700)]):
        assert not lp.fit(x, y, numerator_weights=weights).summary().counts
    both = {"numerator_weights": weights, "denominator_weights": weights[:450]}
    assert not lp.fit(survey, survey[:450], **both).summary().counts


def test_a_table_beside_clusters_is_as_exact_as_its_counts():
    sample = panel()
    options = {"numerator_weights": PEOPLE, "counts": True}
    plain, labelled = (
        lp.fit(CENSUS, sample, **options, denominator_clusters=own)
        for own in (None, np.arange(2000))
    )
    outcome = sample.degree + np.random.default_rng(1).normal(size=2000)
    for call in lambda model: model.mean(outcome), lambda model: model.divergence():
        assert call(labelled).standard_error == pytest.approx(call(plain).standard_error, rel=0.3)
