"""Times raking a survey to four margins, and a mean under those weights."""

import numpy as np
import pandas as pd

import lpdr_fast as lp

_LEVELS = {"sex": 2, "age": 6, "degree": 4, "region": 9}


def survey_of(rows):
    """Returns the margins, and a sample whose columns depend on each other."""
    rng = np.random.default_rng(0)
    lean, margins, table = rng.normal(size=rows), {}, {}
    for name, count in _LEVELS.items():
        labels = np.array([f"{name} {i}" for i in range(count)], object)
        cuts = np.linspace(-1.5, 1.5, count + 1)[1:-1]
        table[name] = labels[cuts.searchsorted(0.4 * lean + rng.normal(size=rows))]
        margins[name] = dict(zip(labels, 1e7 * rng.dirichlet([20] * count), strict=True))
    design, outcome = rng.uniform(5, 15, rows), lean + rng.normal(size=rows)
    return margins, pd.DataFrame(table | {"design": design, "outcome": outcome})


class Margins:
    params = ([2000, 200_000],)
    param_names = ("rows",)

    def setup(self, rows):
        self.margins, self.sample = survey_of(rows)

    def time_fit_and_mean(self, rows):
        lp.fit_margins(self.margins, self.sample, denominator_weights="design").mean("outcome")
