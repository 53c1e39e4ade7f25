"""Tests `compare`, from tables to words, frames, pictures and the page."""

import json
import pickle
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest

import lpdr_fast as lp

NAME, LEVEL = "<script>alert('$a$')</script>", '"><img src=x> {{ 7 * 7 }} é'


def people(rng, rows, height):
    height = rng.normal(height, 9, rows)
    return pd.DataFrame(
        {
            "age": rng.integers(20, 70, rows),
            "height": height,
            "weight": height - rng.normal(95, 8, rows),
            "income": rng.lognormal(10, 1.5, rows).round(),
            NAME: rng.choice(["north", "south"], rows),
        }
    )


@pytest.fixture(scope="module")
def report():
    rng = np.random.default_rng(0)
    new, old = people(rng, 400, 175), people(rng, 2000, 170)
    new.loc[:39, "income"], new.loc[40:59, NAME], old.loc[:199, NAME] = np.nan, LEVEL, "east"
    return lp.compare(new, old[old.columns[::-1]])


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(text[text.index("<body>") :])

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data.strip())


def test_each_change_is_named_in_the_users_terms(report):
    frame = report.to_frame()
    assert report.changed and report.pvalue == 0.001
    assert frame.share.is_monotonic_decreasing and frame.share.sum() == pytest.approx(1)
    assert set(frame.index[:3]) == set(frame.index[frame.role == "moved"])
    assert set(frame.index[:3]) == {"height", "income", NAME}
    assert frame.loc["weight", ["role", "follows"]].tolist() == ["follows", "height"]
    assert frame.role["age"] == "steady"
    assert frame.description["height"].startswith("higher: median 17")
    assert frame.description["income"] == "gaps in 10% of rows (was 0%)"
    assert (frame.new_levels[NAME], frame.vanished_levels[NAME]) == ((LEVEL,), ("east",))
    assert repr(report).startswith("The table has changed.\n") and "follows height" in repr(report)


def test_the_page_stands_alone_and_keeps_text_as_text(report, tmp_path):
    text = report.to_html(tmp_path / "report.html", title=NAME)
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == text
    page = Page(text)
    assert page.texts[0] == "The table has changed."
    assert {NAME, LEVEL} <= set(page.texts)
    assert page.tags.count("figure") == 4 and page.attributes.count(("class", "band")) == 3
    for markup in text, report._repr_html_():
        assert not [
            word for word in ("<script", "<img", "<link", "http://", "url(") if word in markup
        ]
    assert not [value for name, value in page.attributes if "nan" in value or name == "href"]


def test_a_pictures_band_holds_the_columns_own_ratio(report):
    picture = report._profiles["height"].histogram
    truth = np.exp((picture.middles - 172.5) * 5 / 81)
    _, low, high = picture.ratio
    assert picture.shares.sum(1) == pytest.approx([1, 1])
    assert np.mean((low < truth) & (truth < high)) > 0.8
    assert np.nanmedian(high / low) < 2


def test_the_ratio_of_a_periodic_column_wraps_round():
    rng = np.random.default_rng(0)
    new, old = rng.vonmises(np.pi / 2, 0.7, 400), rng.vonmises(0, 0.4, 4000)
    picture = lp.compare(new, old, periodic=2 * np.pi)._profiles["x0"].histogram
    angles = picture.middles
    truth = np.exp(0.7 * np.sin(angles) - 0.4 * np.cos(angles)) * np.i0(0.4) / np.i0(0.7)
    _, low, high = picture.ratio
    assert ((low < truth) & (truth < high)).all()
    # Each end learns from the rows beyond the other, so the band does not flare there.
    assert (high / low)[[0, -1]].max() < 2.5


def test_json_pickle_and_plot(report):
    record = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert [column["name"] for column in record["columns"]] == list(report.to_frame().index)
    assert record["divergence"]["low"] < record["divergence"]["value"]
    assert pickle.loads(pickle.dumps(report)).to_html() == report.to_html()
    ax = report.plot(most=3)
    ax.figure.canvas.draw()
    assert [bar.get_width() for bar in ax.patches] == [c.share for c in report.columns[:3]]
    plt.close(ax.figure)


def test_two_halves_of_one_table_have_not_changed():
    rng = np.random.default_rng(1)
    table = people(rng, 1500, 170).assign(shop=rng.zipf(1.5, 1500).astype(str), id=range(1500))
    table = table.astype({"id": "category"})
    report = lp.compare(table[:300], table[300:])
    assert not report.changed and report.divergence.confidence_interval().low == 0
    assert {column.role for column in report.columns} == {"steady"} and not report.combinations
    assert Page(report.to_html()).texts[0] == "No change in the table was found."


def test_a_change_too_small_to_be_sure_of_still_leads():
    rows = np.random.default_rng(0).normal(size=(2200, 12))
    # The means differ by exactly 0.22, which is 3 standard errors.
    rows[:200, 7] += 0.22 - rows[:200, 7].mean() + rows[200:, 7].mean()
    first = lp.compare(rows[:200], rows[200:]).columns[0]
    assert first.name == "x7" and first.role != "moved"


def test_a_pattern_with_no_correlation_is_found_by_the_fit():
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (3600, 4))
    new = rows[:1600][(np.abs(rows[:1600, 1]) > 0.5) == (np.abs(rows[:1600, 3]) > 0.5)]
    report = lp.compare(np.vstack([new[:400], rows[1600:1800]]), rows[1800:])
    assert {column.name for column in report.columns[:2]} == {"x1", "x3"}
    assert set(report.combinations[0].columns) == {"x1", "x3"}


def test_the_pvalue_and_divergence_are_the_librarys_own_under_weights_and_clusters():
    rng = np.random.default_rng(0)
    x, y = rng.normal(0.15, 1, (300, 2)), rng.normal(size=(600, 2))
    options = {
        "denominator_weights": rng.uniform(0.5, 2, 600),
        "numerator_clusters": np.arange(300) // 3,
        "denominator_clusters": 100 + np.arange(600) // 3,
    }
    report = lp.compare(x, y, **options)
    assert report.pvalue == lp.equality_test(x, y, **options).pvalue
    assert report.divergence == lp.kl_divergence(x, y, **options)


DAYS = pd.date_range("2024-01-01", periods=60)
ODD = {
    "constant": ({"a": [1.0] * 9}, {"a": [1.0] * 9}, False),
    "two rows": ([1.0, 2.0], [1.5, 3.0], False),
    "itself": (*[np.random.default_rng(0).normal(size=(60, 2))] * 2, False),
    "emptied": ({"a": [np.nan] * 30}, {"a": np.arange(40.0)}, True),
    "two constants": ({"a": [1.0] * 30, 5: ["x"] * 30}, {"a": [2.0] * 30, 5: ["y"] * 30}, True),
    "dates": (
        {"day": DAYS[30:], "wait": DAYS[30:] - DAYS[0]},
        {"day": DAYS[:30], "wait": DAYS[:30] - DAYS[0]},
        True,
    ),
    "polars": (pl.DataFrame({"a": [True, None] * 20}), pl.DataFrame({"a": [False] * 40}), True),
    "huge": (1e140 * np.arange(40.0, 80), 1e140 * np.arange(40.0), True),
}


@pytest.mark.parametrize(("new", "old", "changed"), ODD.values(), ids=ODD)
def test_odd_tables_get_a_whole_report(new, old, changed):
    report = lp.compare(new, old)
    assert report.changed == changed == (report.columns[0].role == "moved")
    assert bool(report.columns[0].description) == changed
    assert not [value for _, value in Page(report.to_html()).attributes if "nan" in value]
    json.dumps(report.to_dict(), allow_nan=False)


def test_a_strict_level_can_be_reached():
    x = np.arange(100.0)
    assert lp.compare(x + 60, x, significance_level=0.0005).changed


@pytest.mark.parametrize("level", [0, 1, 5, "0.05", float("nan")])
def test_a_bad_level_is_refused(level):
    with pytest.raises(ValueError, match="significance_level must be from"):
        lp.compare([1, 2], [1, 2], significance_level=level)
