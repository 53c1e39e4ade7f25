"""The benchmarks' problems and measures."""

import sys

import numpy as np
import pytest
from cases import ROOT
from scipy import stats

sys.path.insert(0, str(ROOT))

from asv_bench.compare import reference, sweep
from asv_bench.compare.splits import TABLES

# Of all the rows that the peers were given at seed 1.
SUMS = {
    "normal1": 953.134755,
    "sine1": 2980.758552,
    "comb1": 2859.976495,
    "lognormal1": 10716.735766,
    "annulus2": 726.078112,
    "bump2": 447.507149,
    "towns2": 12379.264345,
    "narrow2": 535.067872,
    "equal2": -125.670732,
    "saddle3": 8848.912312,
    "normal5": 2738.842604,
    "sparse5": 481.649924,
}


@pytest.mark.parametrize("name", reference.SMOOTH)
def test_the_samples_are_those_of_the_peers_errors(name):
    rows = np.concatenate(reference.draw(name, 2000, 1)[:3])
    assert rows.sum() == pytest.approx(SUMS[name], abs=1e-5)


def test_so_are_the_tables():
    assert list(TABLES) == list(reference.TABLE_ERRORS.index)
    *frames, truth = TABLES["loans_linear"].draw(1)
    assert [sum(frame.index) for frame in frames] == [7471802, 7187886, 9887203]
    assert truth.sum() == pytest.approx(1985.191649)


def test_the_score():
    assert reference.best_error(reference.TABLE_ERRORS.loc["blob10"]) == 0.0647
    assert reference.best_error(reference.SMOOTH_ERRORS.loc["normal5", 100_000]) == 0.006
    assert reference.score({"equal2": 0, "sine1": 1.2, "comb1": 0.3}) == pytest.approx(0.6)


def test_an_oracles_intervals():
    root = 1 + 0.1 * stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    centred, lopsided = reference.Intervals(), reference.Intervals()
    centred.add(root**2, (root - 0.196) ** 2, (root + 0.196) ** 2, np.ones(2000))
    lopsided.add(root**2, (root - 0.09) ** 2, (root + 0.31) ** 2, np.ones(2000))
    assert centred.figures() == pytest.approx([0.95, 1.96, 0], abs=2e-3)
    assert lopsided.figures()[2] == 1


def test_the_sweeps_loss():
    labels = np.arange(100) < 20
    assert sweep.excess_log_loss(np.ones(100), labels, 0.2) == pytest.approx((0, 0))
    perfect, _ = sweep.excess_log_loss(np.where(labels, np.inf, 0), labels, 0.2)
    assert perfect == pytest.approx(-stats.entropy([0.2, 0.8]))


def test_the_sweep_doubts_a_mean_of_r_only_beyond_its_noise():
    # Here r is 30 on a thirtieth of g, so one sample of 50 rows in five has no row there.
    assert not sweep.misses_one(np.zeros(50), np.full(50, 30.0))
    assert sweep.misses_one(np.zeros(5000), np.full(50, 30.0))
    assert sweep.misses_one(np.full(500, 1.5), np.full(500, 1.5))


def test_the_sweep_passes_a_plain_table(capsys):
    assert sweep.main(["--only", "AER/CPSSW04"]) == 0
    assert "1 tables. crash: 0; refusal: 0" in capsys.readouterr().out
