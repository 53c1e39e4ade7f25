"""Published data sets, which are kept beside the checkout and not in it."""

import numpy as np
import pandas as pd
import pytest
from cases import ROOT

import lpdr_fast as lp

DATA = ROOT.parent / "shared" / "data"

pytestmark = [
    pytest.mark.skipif(not DATA.is_dir(), reason="the data sets are not in ../shared/data"),
    pytest.mark.filterwarnings("error::lpdr_fast.OverlapWarning", "error::RuntimeWarning"),
]


def groups(name, *left_out):
    table = pd.read_csv(DATA / f"{name}.csv").drop(columns=list(left_out)).dropna()
    return [table[table["group"] == group].drop(columns="group") for group in (1, 0)]


def test_lalonde_weights_balance_and_recover_the_experiments_effect():
    trained, controls = groups("lalonde_cps")
    model = lp.fit(trained.drop(columns="re78"), controls.drop(columns="re78"))
    effect = trained["re78"].mean() - np.average(controls["re78"], weights=model.weights())
    assert effect == pytest.approx(1794, abs=1000)
    summary = model.summary()
    assert np.abs(summary.balance_before).max() > 2
    assert np.abs(summary.balance_after).max() < 0.1


@pytest.mark.parametrize("left_out", [["epoch_s"], ["epoch_s", "origin", "year"]], ids=str)
def test_flights_get_sane_weights(left_out):
    july, january = groups("flights", *left_out)
    summary = lp.fit(july, january).summary()
    assert summary.mean_weight == pytest.approx(1, abs=0.1)
    assert summary.effective_sample_size > 0.02 * len(january)
    # The delays have heavy tails, so a few large weights decide their balance.
    assert np.abs(summary.balance_after).max() < 0.5 * np.abs(summary.balance_before).max()


def test_flights_with_missing_values_are_refused():
    table = pd.read_csv(DATA / "flights.csv").drop(columns="epoch_s")
    with pytest.raises(ValueError, match=r"numerator column 'dep_delay' has [\d,]+ missing"):
        lp.fit(table[table["group"] == 1], table[table["group"] == 0])


def test_flights_with_their_time_stamp_do_not_overlap():
    with pytest.warns(lp.OverlapWarning, match="100%.*epoch_s"):
        lp.fit(*groups("flights"))


@pytest.mark.parametrize("left_out", [[], ["sex"], ["sex", "flipper_length_mm"]], ids=str)
def test_penguin_species_do_not_overlap(left_out):
    with pytest.warns(lp.OverlapWarning):
        assert lp.fit(*groups("penguins", *left_out)).summary().uncovered_share > 0.8
    with pytest.warns(lp.OverlapWarning):
        assert lp.kl_divergence(*groups("penguins", *left_out)).value == np.inf
