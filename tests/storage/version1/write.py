"""Writes these files, and what each model answered. Run it with lpdr_fast 0.1.0 on the path."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import lpdr_fast as lp

rng = np.random.default_rng(0)


def table(rows, shift=0.0, spread=1.0, bump=0.0, shares=None):
    values = rng.normal(0, 1, (rows, 2)) * [spread, 1] + [shift, 0]
    values[: int(bump * rows), 0] = rng.normal(0.5, 0.15, int(bump * rows))
    frame = pd.DataFrame(rng.permutation(values), columns=["a", "b"]).round(3)
    return frame if shares is None else frame.assign(kind=rng.choice([*"pqr"], rows, p=shares))


def kinds(shares):
    return table(150, shares=shares)[["kind"]]


def crossed(rows, sign):
    """The bump is in one level only, so that level becomes an axis."""
    frame = table(rows, shares=[0.4, 0.4, 0.2])
    return frame.assign(a=frame.a.where((frame.kind != "p") | (sign < 0), frame.a / 6 + 0.5))


EVEN, UNEVEN = [0.3, 0.3, 0.4], [0.6, 0.3, 0.1]
GIVEN = {"degree": 1, "bandwidth": 1.2}
WHOLE = {"numerator_weights": np.arange(200) % 3, "denominator_weights": np.arange(200) % 4}
CASES = {
    "equal": (*[table(100)] * 2, {}),
    "start_alone": (table(200, 0.7), table(200), {}),
    "quadratic": (table(200, 0.3, 0.5), table(200), {"start": "quadratic"}),
    "no_start": (table(250, bump=0.5), table(250), {"start": None}),
    "linear": (table(250, 0.6, bump=0.5), table(250), {"start": "linear"}),
    "blended": (table(250, 0.6, bump=0.5), table(250), {"start": "linear", "method": "blended"}),
    "categories": (table(200, 0.5, shares=UNEVEN), table(200, shares=EVEN), {}),
    "level_axis": (crossed(300, 1), crossed(300, -1), {"start": None, "method": "blended"}),
    "whole_weights": (table(200, bump=0.6), table(200), WHOLE | {"start": None}),
    "real_weights": (table(200, 0.7), table(200), {"denominator_weights": rng.random(200)}),
    "repeated": (pd.concat([table(80, 0.8)] * 3), table(150), {}),
    "given_categories": (table(200, shares=UNEVEN), table(200, shares=EVEN), GIVEN),
    "given_only_categories": (kinds(UNEVEN), kinds(EVEN), GIVEN),
    "given_constant": (table(100).assign(b=2.0), table(100).assign(b=2.0), GIVEN),
    "given_start": (
        table(200, 0.5, shares=UNEVEN),
        table(200, shares=EVEN),
        GIVEN | WHOLE | {"start": "linear"},
    ),
    "given_blended": (table(150, 0.5), table(150), GIVEN | {"method": "blended"}),
}
SUMMARY = "mean_weight", "largest_weight", "effective_sample_size", "uncovered_share"

warnings.simplefilter("ignore")
for name, (x, y, options) in CASES.items():
    model, path = lp.fit(x, y, **options), Path(__file__).with_name(f"{name}.lpdr")
    model.save(path)
    points = y[:6]
    estimate, summary = model.estimate(points), model.summary()
    answers = {
        "points": points.to_dict("list"),
        "value": estimate.value,
        "standard_error": estimate.standard_error,
        "weights": model.weights()[::10],
        "choices": [model.start, model.degree, model.method],
        "summary": {
            field: getattr(summary, field)
            for field in (*SUMMARY, "bandwidth", "balance_before", "balance_after")
        },
    }
    path.with_suffix(".json").write_text(json.dumps(answers, default=np.ndarray.tolist) + "\n")
