"""Writes these files, and what each model answered. Run it with lpdr_fast 0.2.0 on the path."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import lpdr_fast as lp

rng = np.random.default_rng(0)


def table(rows, shift=0.0, bump=0.0, shares=None, width=0.15):
    values = rng.normal(0, 1, (rows, 2)) + np.array([shift, 0])
    values[: int(bump * rows)] = rng.normal(0.5, width, (int(bump * rows), 2))
    frame = pd.DataFrame(rng.permutation(values), columns=["a", "b"]).round(3)
    return frame if shares is None else frame.assign(kind=rng.choice([*"pqr"], rows, p=shares))


def messy(rows, shift):
    """A skewed column with a heap, a column with gaps, levels, and a step."""
    frame = table(rows, shift, shares=UNEVEN if shift else EVEN)
    pay = np.where(rng.random(rows) < 0.2 + shift / 4, 0, np.exp(2 * frame.a).round(2))
    size = np.where(rng.random(rows) < shift / 2, rng.uniform(0.6, 1, rows), rng.random(rows))
    return frame.assign(a=pay, b=frame.b.mask(rng.random(rows) < 0.1 + shift / 4), c=size.round(3))


def two_kinds(shares):
    frame = table(300, shares=shares)
    return frame.assign(other=rng.choice(np.array(["u", "v", None]), len(frame)))


def ridge(rows, pull):
    """The samples differ along one direction among five columns."""
    values = rng.normal(0, 1, (2 * rows, 5)).round(3)
    kept = rng.random(len(values)) < 0.5 + pull * np.cos(values.sum(1))
    return pd.DataFrame(values[kept], columns=[*"abcde"])


EVEN, UNEVEN = [0.3, 0.3, 0.4], [0.6, 0.3, 0.1]
ROWS = {"rows": True}
GIVEN = ROWS | {"degree": 1, "bandwidth": 1.2}
WHOLE = {"numerator_weights": np.arange(300) % 3, "denominator_weights": np.arange(300) % 4}
CLUSTERS = {"numerator_clusters": np.arange(300) // 3, "denominator_clusters": np.arange(300) // 2}
CASES = {
    "equal": (table(100), table(100), {}),
    "start_alone": (table(300, 0.7), table(300), {}),
    "start_with_rows": (table(300, 0.7), table(300), ROWS | WHOLE | {"counts": True}),
    "messy": (messy(1500, 0.6), messy(1500, 0.0), {}),
    "pair": (table(1200, bump=0.4), table(1200), {}),
    "direction": (ridge(1500, 0.45), ridge(1500, 0), {}),
    "averaged": (table(1200, 0.3, bump=0.15, width=0.25), table(1200), {}),
    "no_start": (table(300, bump=0.5), table(300), {"start": None}),
    "blended": (table(400, 0.6, bump=0.5), table(400), {"start": "linear", "method": "blended"}),
    "exact": (table(300, bump=0.5), table(300), ROWS | {"start": None, "method": "exact"}),
    "clusters": (table(300, bump=0.5), table(300), ROWS | CLUSTERS | {"start": None}),
    "given": (table(300, 0.5), table(300), GIVEN | WHOLE),
    "given_degree": (table(300, 0.5), table(300), ROWS | {"bandwidth": 2.0, "kernel": "biweight"}),
    "given_categories": (two_kinds(UNEVEN), two_kinds(EVEN), GIVEN | {"bandwidth": 2.0}),
    "given_only_categories": (two_kinds(UNEVEN).iloc[:, 2:], two_kinds(EVEN).iloc[:, 2:], GIVEN),
    "given_constant": (table(100).assign(b=2.0), table(100).assign(b=2.0), GIVEN),
    "given_start": (
        table(300, 0.5, shares=UNEVEN),
        table(300, shares=EVEN),
        GIVEN | CLUSTERS | {"start": "linear"},
    ),
    "given_blended": (table(150, 0.5), table(150), GIVEN | {"method": "blended"}),
}

warnings.simplefilter("ignore")
for name, (x, y, options) in CASES.items():
    rows, path = options.get("rows", False), Path(__file__).with_name(f"{name}.lpdr")
    model = lp.fit(x, y, **{key: value for key, value in options.items() if key != "rows"})
    model.save(path, rows=rows)
    points = y[:6].astype(object).where(y[:6].notna(), None).to_dict("list")
    estimate = model.estimate(points)
    answers = {
        "points": points,
        "value": estimate.value,
        "standard_error": estimate.standard_error,
        "interval": estimate.confidence_interval(),
        "status": estimate.status,
        "choices": [model.start, model.degree, model.method],
        "effective_sample_size": model.summary().effective_sample_size,
    }
    if "a" in points:
        index = (1,) + (0,) * (len(points) - 1)
        answers["slope"] = model.estimate(points, derivative=index).value
    if rows:
        answers["weights"] = model.weights()[::10]
    path.with_suffix(".json").write_text(json.dumps(answers, default=np.ndarray.tolist) + "\n")
