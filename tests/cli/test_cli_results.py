"""`estimate`, `divergence`, `map` and `study` give what the library gives."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lpdr_fast as lp
from lpdr_fast import study

FIT = "--degree 1 --bandwidth 2"
ESTIMATE = f"estimate x.csv y.csv {FIT}"


def test_estimate_at_given_points(lpdr, samples):
    points = pd.DataFrame({"a": [-1, 0.5, 50], "b": [-0.5, 0, 0]})
    points[["b", "a"]].assign(other="text").to_csv("points.csv", index=False)
    frame = lp.fit(*samples, degree=1, bandwidth=2).estimate(points).to_frame(0.9)
    for options in "--at -1,-.5 --at 0.5,0 --at 50,0", "--points points.csv":
        pd.testing.assert_frame_equal(lpdr(f"{ESTIMATE} {options} --level 0.9").table, frame)


def test_options_reach_the_fit_and_the_interval(lpdr, samples):
    table = lpdr(
        "estimate x.csv y.csv --columns b,a --degree 2 --bandwidth 3,2 --kernel biweight "
        "--start linear --at 0,1 --at 1,0 --derivative 0,1 --interval conventional --simultaneous"
    ).table
    model = lp.fit(*samples, degree=2, bandwidth=[2, 3], kernel="biweight", start="linear")
    estimate = model.estimate([[1, 0], [0, 1]], derivative=(1, 0))
    low, _ = estimate.confidence_interval(method="conventional", simultaneous=True)
    assert_allclose(table.value, estimate.value, rtol=1e-6)
    assert_allclose(table.low, low, rtol=0.05)


def test_default_points(lpdr, samples):
    line = lpdr(f"{ESTIMATE} --columns a").table
    assert_allclose(line.a, np.linspace(*samples[1].a.quantile([0.01, 0.99]), 101), atol=1e-3)
    assert len(lpdr(f"{ESTIMATE} --grid 4").table[["a", "b"]].drop_duplicates()) == 16
    assert list(lpdr(f"{ESTIMATE} --columns a --at -1,0,1").table.a) == [-1, 0, 1]
    for path, frame in zip(("x.csv", "y.csv"), samples, strict=True):
        frame.assign(status=np.where(frame.index % 3, "=u", "v")).to_csv(path, index=False)
    lines = lpdr(f"{ESTIMATE} --grid 4").table
    assert list(lines.status) == ["'=u"] * 9 + ["v"]
    assert list(lines.b[:4]) == [samples[1].b.quantile(0.5, interpolation="lower")] * 4
    assert "ok" in set(lines.lpdr_status)


def test_models_saved_from_python(lpdr, samples):
    unnamed = lp.fit(*(frame.to_numpy() for frame in samples), degree=1, bandwidth=2)
    unnamed.save("unnamed.npz", rows=True)
    np.save("points.npy", [[0.0, 1.0]])
    for options in "--at 0,1", "--points points.npy":
        value = lpdr(f"estimate --model unnamed.npz {options}").table.value
        assert_allclose(value, unnamed.predict([0, 1]))
    x, y = (frame.assign(b=pd.Categorical(frame.index % 2)) for frame in samples)
    coded = lp.fit(x, y, degree=1, bandwidth=2)
    coded.save("coded.npz", rows=True)
    value = lpdr("estimate --model coded.npz --at 0,1").table.value
    assert_allclose(value, coded.predict({"a": [0], "b": [1]}))


@pytest.mark.parametrize("kind", ["kl", "hellinger", "chi2", "jensen_shannon"])
def test_divergence_as_json(lpdr, samples, kind):
    result = lp.f_divergence(*samples, kind, degree=1, bandwidth=2)
    record = json.loads(lpdr(f"divergence x.csv y.csv {FIT} --kind {kind} --level .8 --json").out)
    assert_allclose(
        [record[name] for name in ("value", "standard_error", "low", "high")],
        [result.value, result.standard_error, *result.confidence_interval(0.8)],
    )
    assert record["poor_overlap"] is False


def test_no_overlap_gives_one_plain_warning_and_valid_json(lpdr, samples):
    (samples[0] + 50).to_csv("x.csv", index=False)
    run = lpdr("divergence x.csv y.csv --json --quiet")
    record = json.loads(run.out, parse_constant=pytest.fail)
    assert (run.status, record["high"], record["poor_overlap"]) == (0, None, True)
    assert record["value"] > 1
    assert record["uncovered_share"] > 0.9
    [line] = run.err.splitlines()
    assert line.startswith("lpdr: warning: 100% of the numerator is not covered")
    assert lpdr("divergence x.csv y.csv").table.high[0] == np.inf


def test_map(lpdr, samples):
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    rings = [corners * (2, 1.5), corners * 0.5]
    window = pd.DataFrame(np.vstack(rings), columns=["a", "b"]).assign(Ring=np.repeat([1, 2], 4))
    window[["Ring", "b", "a"]].to_csv("window.csv", index=False)
    line = f"map x.csv y.csv {FIT} --window window.csv --resolution 12 --permutations 19 --seed 3"
    options = dict(degree=1, bandwidth=2, resolution=12, permutations=19, rng=3)
    frame = lp.risk_map(*samples, window=rings, **options).to_frame()
    assert lpdr(f"{line} -o m.png -o m.svg -o m.csv")[:2] == (0, "")
    pd.testing.assert_frame_equal(pd.read_csv("m.csv"), frame)
    assert Path("m.png").read_bytes().startswith(b"\x89PNG")
    assert "log relative risk" in Path("m.svg").read_text()
    assert "adjusted_p_value" not in lpdr(f"{line} --pointwise").table
    lpdr("map x.csv y.csv --columns a").refused("two columns")


def test_study(lpdr):
    run = lpdr(f"study wave1 --sizes 100,200:300 --replicates 3 --at .3 --seed 4 --workers 1 {FIT}")
    result = study.run(
        lambda x, y: lp.fit(x, y, degree=1, bandwidth=2).estimate,
        "wave1",
        sizes=[100, (200, 300)],
        replicates=3,
        points=[0.3],
        losses=["ise"],
        nodes=1024,
        rng=4,
    )
    pd.testing.assert_frame_equal(run.table, result.to_frame())
    assert f"a = {result.rate('ise').exponent:.2f}" in run.err
