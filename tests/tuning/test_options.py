"""Any one option can be given while the rest are tuned, and bad options are refused."""

import numpy as np
import pytest
from cases import base, rms, wave, wave_ratio
from numpy.testing import assert_array_equal

import lpdr_fast as lp

pytestmark = pytest.mark.filterwarnings("error::lpdr_fast.OverlapWarning", "error::RuntimeWarning")

SINGLE_OPTIONS = [
    *(("degree", degree) for degree in (0, 1, 2, 3, 5)),
    *(("kernel", kernel) for kernel in ("epanechnikov", "biweight", "triweight", "triangular")),
    *(("start", start) for start in (None, "linear", "quadratic")),
    *(("method", method) for method in ("exact", "blended")),
    ("bandwidth", 0.25),
    ("trim", 1e-9),
    ("workers", 1),
    ("numerator_weights", np.linspace(0.5, 1.5, 3000)),
    ("denominator_weights", np.arange(3000) % 3),
]


@pytest.mark.parametrize("axes", [1, 2])
@pytest.mark.parametrize(("name", "value"), SINGLE_OPTIONS, ids=lambda item: str(item)[:19])
def test_one_option_with_the_rest_tuned(name, value, axes):
    x, y = wave(3000, axes=axes)
    model = lp.fit(x, y, **{name: value})
    if hasattr(model, name):
        assert np.all(getattr(model, name) == value)
    truth = wave_ratio(y)
    assert rms(model.weights() - truth) < 0.65 * truth.std()
    low, high = model.estimate(y[:200]).confidence_interval(0.99)
    assert np.mean((low < truth[:200]) & (truth[:200] < high)) > 0.8


def test_a_given_bandwidth_brings_no_start_and_no_blend():
    model = lp.fit(*base(15_000), bandwidth=0.7)
    assert (model.start, model.method, model.bandwidth.tolist()) == (None, "exact", [0.7, 0.7])


def test_a_tuned_degree_gives_what_that_degree_would():
    x, y = wave(2000)
    model = lp.fit(x, y, bandwidth=0.5)
    assert model.degree > 0
    assert_array_equal(model.weights(), lp.fit(x, y, bandwidth=0.5, degree=model.degree).weights())


BAD_OPTIONS = {
    "bandwidth": [0, -1, np.nan, np.inf, [1, 0], [1, 2, 3], [[1, 1]], [], "silverman", None, True],
    "degree": [-1, 1.5, "2", None, True, 1000],
    "kernel": ["gaussian", None, 2],
    "trim": [-1, np.nan, np.inf, "0"],
    "start": ["cubic", 1.0, np.ones(3)],
    "method": ["fast", None],
    "workers": [0, -2, 1.5, "all", None],
}


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, bad in BAD_OPTIONS.items() for value in bad]
)
def test_bad_options_are_refused_by_name(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        lp.fit(*base(50), **{name: value})


def test_too_many_terms_are_refused_with_the_limit():
    with pytest.raises(ValueError, match=r"2,925 terms.*limit"):
        lp.fit(*base(100, axes=24), degree=3, bandwidth=5.0)


@pytest.mark.parametrize("derivative", [(1,), (1, 0, 0), (-1, 1), (0.5, 0), 1, "x", (2, 0)])
def test_bad_derivatives_are_refused(derivative):
    with pytest.raises(ValueError, match="derivative"):
        lp.fit(*base(), degree=1, bandwidth=2.0).estimate([0, 0], derivative=derivative)


@pytest.mark.parametrize(
    "option", [{"confidence_level": v} for v in (0, 1, 95, np.nan)] + [{"method": "bootstrap"}]
)
def test_bad_interval_options_are_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        lp.fit(*base(50)).estimate([0, 0]).confidence_interval(**option)


@pytest.mark.parametrize("options", [{}, {"bandwidth": 0.3}, {"method": "blended"}], ids=str)
def test_progress_goes_to_standard_error_and_changes_nothing(options, capsys):
    x, y = wave(1000)
    quiet = lp.fit(x, y, **options).weights()
    assert "%" not in capsys.readouterr().err
    model = lp.fit(x, y, progress=True, **options)
    shown = [capsys.readouterr()]
    assert_array_equal(model.weights(), quiet)
    shown.append(capsys.readouterr())
    model.estimate(y)
    for out, err in *shown, capsys.readouterr():
        assert out == ""
        assert "100%" in err
