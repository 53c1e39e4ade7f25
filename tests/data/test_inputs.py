"""Tests every form that samples and points may take, and the messages for those they may not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import base
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp

GIVEN = {"degree": 1, "bandwidth": 1.5}
both_modes = pytest.mark.parametrize("options", [{}, GIVEN], ids=["automatic", "given"])


def named(rows):
    return {"age": rows[:, 0], "pay": rows[:, 1]}


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "strided": lambda rows: np.repeat(rows, 2, axis=0)[::2],
    "big-endian": lambda rows: rows.astype(">f8"),
    "float32": lambda rows: rows.astype(np.float32),
    "float16": lambda rows: rows.astype(np.float16),
    "int8": lambda rows: rows.astype(np.int8),
    "object": lambda rows: rows.astype(object),
    "unmasked": lambda rows: np.ma.array(rows, mask=False),
    "dict": named,
    "pandas": lambda rows: pd.DataFrame(named(rows), index=np.arange(len(rows))[::-1]),
    "nullable": lambda rows: pd.DataFrame(named(rows)).astype({"age": "Int64", "pay": "Float64"}),
    "polars": lambda rows: pl.DataFrame(named(rows)),
}


@pytest.mark.parametrize("options", [{}, {"degree": 1, "bandwidth": 45}], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bits(form, options):
    x, y = ((30 * rows).round().clip(-127, 127) for rows in base(200))
    convert = FORMS[form]
    model = lp.fit(convert(x), convert(y), **options)
    assert_array_equal(model.predict(convert(y)), lp.fit(x, y, **options).predict(y))


@pytest.mark.parametrize("flat", [np.array, list, tuple, pd.Series, pl.Series])
def test_one_column_may_be_flat(flat):
    x, y = base(200, axes=1)
    model = lp.fit(flat(x[:, 0]), flat(y[:, 0]))
    assert_array_equal(model.predict(flat(y[:, 0])), lp.fit(x, y).predict(y))
    assert_array_equal(model.predict(0.5), model.predict([[0.5]]))


@both_modes
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame, options):
    x, y = base()
    expected, swapped = lp.fit(x, y, **options).predict(y), frame(named(y))[["pay", "age"]]
    model = lp.fit(frame(named(x)), swapped, **options)
    assert model.columns == ("age", "pay")
    assert_array_equal(model.weights(), expected)
    assert_array_equal(model.predict(swapped), expected)
    assert_array_equal(model.predict(frame({"note": ["a"] * 500} | named(y))), expected)
    with pytest.raises(ValueError, match=r"points.*pay"):
        model.predict(swapped[["age"]])


def test_one_row_of_a_frame_is_matched_by_name():
    x, y = (pd.DataFrame(named(rows)) for rows in base())
    model = lp.fit(x, y)
    assert_array_equal(model.predict(y[["pay", "age"]].iloc[0]), model.predict(y[:1]))


def test_bandwidths_may_be_named():
    x, y = map(named, base())
    assert lp.fit(x, y, bandwidth={"pay": 3, "age": 2}).bandwidth.tolist() == [2, 3]


@both_modes
def test_a_flat_vector_is_one_point(options):
    model = lp.fit(*base(), **options)
    assert_array_equal(model.predict([0.1, 0.2]), model.predict([[0.1, 0.2]]), strict=True)
    with pytest.raises(ValueError, match="points has 3 columns"):
        model.predict([0.1, 0.2, 0.3])


@pytest.mark.parametrize("options", [{}, GIVEN, {"method": "blended", "start": None}], ids=str)
@pytest.mark.parametrize("points", [[], np.empty((0, 2))])
def test_no_points_give_empty_results(points, options):
    model = lp.fit(*base(), **options)
    estimate = model.estimate(points)
    assert model.predict(points).shape == (0,)
    assert estimate.confidence_interval(simultaneous=True).low.shape == (0,)
    assert len(estimate.to_frame()) == 0
    assert model.derivatives(points, 1).covariance.shape == (0, 3, 3)


def call_with(role, rows, **options):
    x, y = map(named, base(50))
    if role == "points":
        return lp.fit(x, y, **options).predict(rows)
    return lp.fit(**{"numerator": x, "denominator": y} | {role: rows}, **options)


every_role = pytest.mark.parametrize("role", ["numerator", "denominator", "points"])


@every_role
@pytest.mark.parametrize(
    ("bad", "cause"),
    [(np.nan, "missing"), (np.inf, "infinite"), (-np.inf, "infinite"), (1e300, "too large")],
)
def test_bad_numbers_are_named_by_sample_column_and_count(role, bad, cause):
    rows = base(50)[0]
    rows[[3, 9, 11], 1] = bad
    options = GIVEN if np.isnan(bad) else {}
    with pytest.raises(ValueError, match=f"{role} column 'pay' has 3 {cause}"):
        call_with(role, pd.DataFrame(named(rows)), **options)
    with pytest.raises(ValueError, match=f"{role} column 1 has 3 {cause}"):
        call_with(role, rows, **options)


@every_role
def test_masked_and_null_values_are_refused_under_a_given_bandwidth(role):
    rows = np.ma.array(base(50)[0])
    rows[:3, 1] = np.ma.masked
    with pytest.raises(ValueError, match=f"{role} column 1 has 3 missing"):
        call_with(role, rows, **GIVEN)
    columns = {"age": [1, 2, 3], "pay": [1, None, None]}
    for frame in pl.DataFrame(columns), pd.DataFrame(columns, dtype="Int64"), columns:
        with pytest.raises(ValueError, match=f"{role} column 'pay' has 2 missing"):
            call_with(role, frame, **GIVEN)


@every_role
def test_text_among_numbers_is_refused(role):
    with pytest.raises(ValueError, match=rf"(?=.*{role})(?=.*pay)(?=.*n/a)"):
        call_with(role, pd.DataFrame({"age": [1, 2, 3], "pay": [1.5, "n/a", 2]}))


def test_text_in_a_list_is_blamed_on_its_own_column():
    with pytest.raises(ValueError, match=r"numerator column 1 .*n/a"):
        lp.fit([[1.0, 2.0], [2.0, "n/a"], [3.0, 1.0]], base(50)[1])


@every_role
@pytest.mark.parametrize(
    "rows",
    [
        None,
        "file.csv",
        np.ones((4, 2, 2)),
        np.ones((5, 3)),
        [[1, 2], [3]],
        np.ones((5, 2), dtype=complex),
        {"age": [1, 2], "pay": [1, 2, 3]},
        {"age": [1, 2], "wage": [1, 2]},
        pd.DataFrame({"age": [1, 2], "pay": pd.to_datetime(["2020-01-01", "2021-01-01"])}),
        pd.DataFrame(np.ones((3, 2)), columns=["age", "age"]),
        {"age": [1, 2], "pay": pd.Series([[1], [2, 3]])},
    ],
)
def test_other_things_are_refused_by_name(role, rows):
    with pytest.raises((ValueError, TypeError), match=role):
        call_with(role, rows)


@pytest.mark.parametrize("role", ["numerator", "denominator"])
@pytest.mark.parametrize("rows", [0, 1])
def test_too_few_rows_are_refused(role, rows):
    with pytest.raises(ValueError, match=f"{role} has {rows} row"):
        call_with(role, np.ones((rows, 2)))


@both_modes
@pytest.mark.parametrize("axes", [1, 2])
def test_the_callers_arrays_are_neither_changed_nor_aliased(axes, options):
    x, y = map(np.asfortranarray, base(axes=axes))
    weights, points = np.linspace(1, 2, 500), y[:20].copy(order="F")
    originals = [array.copy() for array in (x, y, weights, points)]
    model = lp.fit(x, y, denominator_weights=weights, **options)
    estimate = model.estimate(points)
    for array, original in zip((x, y, weights, points), originals, strict=True):
        assert_array_equal(array, original)
        array[:] = 1e3
    fresh = lp.fit(*originals[:2], denominator_weights=originals[2], **options)
    assert_array_equal(model.weights(normalize=True), fresh.weights(normalize=True))
    expected = fresh.estimate(originals[3]).confidence_interval()
    assert_array_equal(estimate.confidence_interval(), expected)


def test_the_model_cannot_be_changed_through_what_it_returns():
    model = lp.fit(*base(), **GIVEN)
    before = model.weights().copy()
    model.weights()[:] = 0
    model.bandwidth[:] = 0
    assert_array_equal(model.weights(), before)
    assert_allclose(model.bandwidth, 1.5)
    with pytest.raises(AttributeError):
        model.degree = 3
