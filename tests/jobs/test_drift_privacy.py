"""Tests that no form of the drift report shows a label or value that only a few people hold."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pytest

import lpdr_fast as lp


def all_text(report):
    ax = report.plot()
    drawn = [text.get_text() for text in ax.figure.findobj(plt.Text)]
    plt.close(ax.figure)
    forms = report.to_html(), report._repr_html_(), repr(report), json.dumps(report.to_dict())
    return " ".join([*forms, report.to_frame().to_csv(), *drawn]).replace(",", "")


def compared(new, old, visits, are_labelled):
    """Compares tables in which each person has `visits` equal rows, perhaps labelled as theirs."""
    ids = [np.arange(len(table["age"])).repeat(visits) for table in (new, old)]
    tables = [{k: v[rows] for k, v in t.items()} for t, rows in zip((new, old), ids, strict=True)]
    labels = {"numerator_clusters": ids[0], "denominator_clusters": 10_000 + ids[1]}
    return lp.compare(*tables, **labels if are_labelled else {})


VISITS = pytest.mark.parametrize(("visits", "are_labelled"), [(1, False), (12, False), (30, True)])


@VISITS
def test_identifiers_are_not_shown_but_a_common_level_is(visits, are_labelled):
    rng = np.random.default_rng(0)
    new, old = (
        {"age": rng.normal(size=n), "email": np.array([f"user{n + i}@x.org" for i in range(n)])}
        for n in (60, 600)
    )
    new["email"][:20], new["email"][20:23] = "none@x.org", "users@x.org"
    text = all_text(compared(new, old, visits, are_labelled))
    assert "none@x.org" in text and "user" not in text


@VISITS
@pytest.mark.parametrize("others", [np.nan, 0.0])
def test_lone_values_are_not_shown(others, visits, are_labelled):
    rng = np.random.default_rng(0)
    new, old = ({"age": rng.normal(size=n), "bonus": np.full(n, others)} for n in (60, 600))
    new["bonus"][:20], new["bonus"][20], old["bonus"][0] = 1234.5, 187_654, 98_761
    text = all_text(compared(new, old, visits, are_labelled))
    assert "1234.5" in text and "187654" not in text and "98761" not in text


def test_a_median_is_rounded_until_several_people_share_it():
    new, old = 7001 + 10 * np.arange(21), 6801 + 10 * np.arange(21)
    assert lp.compare(new, old).columns[0].description == "higher: median 7100 (was 6900)"
