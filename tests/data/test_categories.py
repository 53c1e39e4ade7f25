"""Tests text and categorical columns in frames."""

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
from cases import base, base_ratio, rms
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::lpdr_fast.OverlapWarning", "error::RuntimeWarning")

RATIOS = {"east": 1.5, "north": 0.6, "west": 0.9}


def frames(rows=3000):
    rng, (x, y) = np.random.default_rng(1), base(rows, axes=1)
    regions = rng.choice(list(RATIOS), rows, p=[0.5, 0.2, 0.3]), rng.choice(list(RATIOS), rows)
    return [
        pd.DataFrame({"region": region, "size": sizes[:, 0]})
        for region, sizes in zip(regions, (x, y), strict=True)
    ]


def truth(frame):
    return frame["region"].map(RATIOS).to_numpy(float) * base_ratio(frame[["size"]].to_numpy())


@pytest.mark.parametrize("options", [{}, {"start": None}, {"method": "blended"}], ids=str)
def test_categories_are_estimated_and_balanced(options):
    x, y = frames()
    model = lp.fit(x, y, **options)
    assert rms(model.weights() - truth(y)) < 0.25
    summary = model.summary()
    assert summary.columns == ("region=east", "region=north", "region=west", "size")
    assert np.abs(summary.balance_after).max() < 0.07
    assert model.bandwidth.shape == (2,)


def test_a_given_bandwidth_fits_each_level_apart():
    x, y = frames()
    model = lp.fit(x, y, degree=2, bandwidth=1.5)
    points = np.linspace(-1, 1, 5)
    for level in RATIOS:
        x_part, y_part = (frame.loc[frame["region"] == level, "size"] for frame in (x, y))
        alone = lp.fit(x_part, y_part, degree=2, bandwidth=1.5).derivatives(points, 2)
        expected = alone.value * len(x_part) / len(y_part)
        where = pd.DataFrame({"region": level, "size": points})
        assert_allclose(model.derivatives(where, 2).value, expected, rtol=1e-7)
        estimate = model.estimate(where)
        assert_allclose(estimate.raw, expected[:, 0], rtol=1e-7)
        assert set(estimate.status) == {"ok"}


@pytest.mark.parametrize("options", [{"degree": 2, "bandwidth": 1.0}, {}], ids=str)
def test_a_lone_categorical_column_gives_the_ratio_of_shares(options):
    x, y = (frame[["region"]] for frame in frames())
    shares = x["region"].value_counts() / y["region"].value_counts()
    assert_allclose(lp.fit(x, y, **options).weights(), y["region"].map(shares), rtol=0.05)


@pytest.mark.parametrize("options", [{}, {"degree": 2, "bandwidth": 2.0}], ids=str)
def test_many_levels(options):
    rng, (x, y) = np.random.default_rng(2), base(4000, axes=1)
    x_frame, y_frame = (
        pd.DataFrame({"shop": rng.integers(0, 40, 4000).astype(str), "size": rows[:, 0]})
        for rows in (x, y)
    )
    found = lp.fit(x_frame, y_frame, **options).weights()
    assert np.median(np.abs(found - base_ratio(y))) < 0.25


def polars_frame(frame, kind):
    columns = {name: frame[name].tolist() for name in frame}
    return pl.DataFrame(columns).with_columns(pl.col("region").cast(kind))


FORMS = {
    "object": lambda frame: frame.astype({"region": object}),
    "string": lambda frame: frame.astype({"region": "string"}),
    "category": lambda frame: frame.astype({"region": "category"}),
    "unused level": lambda frame: frame.astype({"region": pd.CategoricalDtype(["z", *RATIOS])}),
    "coded": lambda frame: frame.assign(
        region=frame["region"].map({"east": 1, "north": 5, "west": 9}).astype("category")
    ),
    "polars text": lambda frame: polars_frame(frame, pl.String),
    "polars categorical": lambda frame: polars_frame(frame, pl.Categorical),
    "polars enum": lambda frame: polars_frame(frame, pl.Enum(["west", "north", "east"])),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_hold_categories_gives_the_same_fit(form):
    x, y = frames(500)
    model = lp.fit(FORMS[form](x), FORMS[form](y))
    assert_array_equal(model.predict(FORMS[form](y)), lp.fit(x, y).weights())


@pytest.mark.parametrize("options", [{}, {"degree": 1, "bandwidth": 2.0}], ids=str)
@pytest.mark.parametrize("rows", [30, 300])
def test_a_level_found_only_in_the_numerator_is_an_overlap_problem(rows, options):
    x, y = frames(1000)
    x.loc[: rows - 1, "region"] = "south"
    with pytest.warns(lp.OverlapWarning, match="south"):
        model = lp.fit(x, y, **options)
    assert model.summary().uncovered_share == pytest.approx(rows / 1000, abs=0.01)
    assert model.estimate(x[:1]).status[0] in ("extrapolated", "no_data")


def test_a_level_that_the_denominator_lacks_by_chance_is_marked_but_no_alarm():
    x, y = frames(1000)
    x.loc[:1, "region"] = "south"
    assert lp.fit(x, y).estimate(x[:3]).status.tolist() == ["extrapolated", "extrapolated", "ok"]


def test_a_level_found_only_in_the_denominator_has_weights_near_zero():
    x, y = frames()
    y.loc[:499, "region"] = "south"
    assert lp.fit(x, y).weights()[:500].mean() < 0.05


def test_a_category_has_no_derivative():
    x, y = frames(300)
    with pytest.raises(ValueError, match="categorical"):
        lp.fit(x, y).estimate(y, derivative=(1, 0))


@pytest.mark.parametrize(
    ("options", "status"), [({}, "extrapolated"), ({"bandwidth": 2}, "no_data")]
)
def test_a_new_level_is_marked_and_keeps_its_name(options, status):
    estimate = lp.fit(*frames(300), **options).estimate(
        {"region": ["south", "east"], "size": [0, 0]}
    )
    assert estimate.status.tolist() == [status, "ok"]
    assert estimate.to_frame()["region"].tolist() == ["south", "east"]


@pytest.mark.parametrize("options", [{}, {"degree": 1, "bandwidth": 2.0}], ids=str)
def test_a_gap_is_a_level_of_its_own(options):
    x, y = frames()
    gapped = [
        frame.assign(region=frame["region"].mask(frame["region"] == "east")) for frame in (x, y)
    ]
    assert_allclose(
        lp.fit(*gapped, **options).weights(), lp.fit(x, y, **options).weights(), rtol=1e-6
    )


def test_an_identifier_drops_out():
    x, y = frames(300)
    named = x.assign(id=[f"a{i}" for i in x.index]), y.assign(id=[f"b{i}" for i in y.index])
    assert_array_equal(lp.fit(*named).weights(), lp.fit(x, y).weights())


def test_the_frame_of_results_shows_the_levels():
    x, y = frames(500)
    table = lp.fit(x, y).estimate(y[:9], derivative=(0, 1)).to_frame()
    assert table["region"].tolist() == y["region"][:9].tolist()
    assert (table["low"] < table["high"]).all()


def test_a_callable_start_sees_the_levels():
    def start(rows):
        return truth(pd.DataFrame(rows, columns=["region", "size"]).astype({"size": float}))

    x, y = frames()
    assert rms(lp.fit(x, y, start=start).weights() - truth(y)) < 0.08


@pytest.mark.parametrize("strata", [3, 400])
def test_strata_match_the_oracle_however_many_there_are(strata):
    """Each stratum's share is in its weights. Values far from zero would show any lost digits."""
    rng, rows = np.random.default_rng(5), 30_000
    x, y = (
        pd.DataFrame(
            {
                name: rng.integers(0, size, rows).astype(str)
                for name, size in [("a", strata), ("b", 2)]
            }
        ).assign(size=1e6 + rng.random(rows))
        for _ in range(2)
    )
    model = lp.fit(x, y, degree=1, bandwidth=0.4)
    for points in y[:4], y:
        found = model.estimate(points)
        for i, (a, b, size) in enumerate(y[:4].itertuples(index=False)):
            moved = [own["size"].where((own["a"] == a) & (own["b"] == b), 0) for own in (x, y)]
            truth = oracle.estimate(*moved, [size], degree=1, bandwidth=0.4)
            assert found.value[i] == pytest.approx(truth.value[0, 0], rel=1e-8)
            assert found.standard_error[i] == pytest.approx(truth.standard_error[0, 0], rel=1e-6)
            assert found.n_numerator[i] == truth.n_numerator[0]


def test_a_band_takes_strata_as_independent():
    """The same place in twelve strata needs nearly the multiplier of twelve independent points."""
    rng, names = np.random.default_rng(6), [*"abcdefghijkl"]
    x, y = ({"kind": rng.choice(names, 6000), "size": rng.random(6000)} for _ in range(2))
    found = lp.fit(x, y, degree=1, bandwidth=0.3).estimate({"kind": names, "size": [0.5] * 12})
    _, high = found.confidence_interval(method="conventional", simultaneous=True)
    # That is 2.86, where one point needs 1.96. A quantile of 600 draws has an error of 0.06.
    assert ((high - found.value) / found.standard_error > 2.65).all()
