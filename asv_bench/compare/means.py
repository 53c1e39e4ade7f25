"""Measures means, effects and calibrated weights, on real tables that a known rule has split.

python -m asv_bench.compare.means intervals [--estimands mean att ate ato] [--replicates 4]
python -m asv_bench.compare.means calibration [--replicates 40]

Each table is a population, so the truth is a sum over its rows. One of its columns is kept from
the rule and the fit, as the "real" outcome. The "linear" and "curved" ones are made from the other
columns, share half their variance with noise, and lean on the rule as a confounded outcome does.
"""

import argparse
import itertools
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import lpdr_fast as lp
from lpdr_fast.inference.weights.calibration import calibrated

from . import reference, splits

REAL_OUTCOMES = {
    "wives_additive": "whrswk",
    "doctors_pairs": "mdu",
    "loans_linear": "int_rate",
    "hotel_rules": "avg_price_per_room",
    "women_additive": "ln_wage",
    "packages_pairs": "check_time",
    "movies_rules": "rating",
    "counties_ridges": "murdrate",
}
OUTCOMES = "linear", "curved", "real"
DESIGNS = "plain", "weights", "clusters"
CLUSTER_ROWS = 20


def standard(values):
    return (values - values.mean()) / values.std()


def linear_features(table):
    """Returns what exact balance matches: values, missing values and levels."""
    gaps = table.isna().loc[:, lambda marks: marks.any()]
    filled = pd.get_dummies(table).astype(float).pipe(lambda frame: frame.fillna(frame.mean()))
    common = filled.loc[:, (filled != 0).mean() > 0.02]
    return np.column_stack([standard(common), gaps])


class Population:
    def __init__(self, name):
        split, column = splits.TABLES[name], REAL_OUTCOMES[name]
        split = replace(split, load=lambda table=split.table: table.drop(columns=column))
        self.table, self.chance = split.table, split.chance
        rng, rule = np.random.default_rng(100 + split.seed), standard(logit(split.chance))
        z, features = splits.scores(self.table, rng, True), linear_features(self.table)
        z = z[:, rng.permutation(z.shape[1])]
        trend = features @ np.linalg.lstsq(features - features.mean(0), rule)[0]
        other = features @ rng.standard_normal(features.shape[1])
        self.means = {
            "linear": standard(standard(trend) + standard(other)),
            "curved": standard(rule + standard(splits.pairs(z, rng) + splits.additive(z, rng))),
            "real": standard(splits.TABLES[name].table[column].to_numpy()),
        }
        self.gain = 0.5 + 0.4 * np.tanh(rule) + 0.3 * np.tanh(z[:, 0])
        self.favour = z[:, 1] + rule
        # A cluster's rows are alike, as a school's pupils are.
        alike = np.argsort(rule + z[:, 2] + rng.standard_normal(len(rule)))
        self.clusters = np.argsort(alike) // CLUSTER_ROWS

    def truth(self, outcome, estimand):
        p = self.chance
        tilt = {"mean": p, "att": p, "ate": None, "ato": p * (1 - p)}[estimand]
        return np.average(self.means[outcome] if estimand == "mean" else self.gain, weights=tilt)

    def draw(self, outcome, design, rows, seed):
        """Returns both groups, with the outcome in a column, and the options for the design."""
        rng, size = np.random.default_rng(seed), len(self.chance)
        noise = rng.standard_normal(size) * (outcome != "real")
        heads, given = rng.random(size) < self.chance, {}
        kept = np.full(size, rows / size)
        if design == "weights":  # which depend on the outcome too, so they cannot be ignored
            favour = 0.15 + expit(self.favour + noise + self.means[outcome])
            kept *= favour / favour.mean()
            given = {"weights": 1 / kept}
        draws = rng.random(size)
        if design == "clusters":
            noise += 0.5 * rng.standard_normal(size)[self.clusters]
            draws, given = draws[self.clusters], {"clusters": self.clusters}
        table = self.table.assign(outcome=self.means[outcome] + noise + heads * self.gain)
        sides = {"numerator": (draws < kept) & heads, "denominator": (draws < kept) & ~heads}
        options = {f"{s}_{k}": v[own] for s, own in sides.items() for k, v in given.items()}
        return *(table[own] for own in sides.values()), options | {"workers": 1}


population = cache(Population)


def covariates(table):
    return table.drop(columns="outcome")


def estimate(name, outcome, design, estimand, rows, seed):
    x, y, options = population(name).draw(outcome, design, rows, seed)
    if estimand == "mean":
        found = lp.fit(covariates(x), covariates(y), **options).mean(y.outcome)
    else:
        found = lp.effect(x, y, outcome="outcome", estimand=estimand, **options)
    truth, (low, high) = population(name).truth(outcome, estimand), found.confidence_interval()
    return found.value - truth, found.standard_error, low <= truth <= high


def interval_figures(runs):
    """Scores intervals. To pool cells, each one's errors are divided by its mean standard error."""
    error, claimed = runs.error / runs.scale, runs.claimed / runs.scale
    ratio = np.sqrt(np.mean(claimed**2) / np.mean(error**2))
    return f"{len(runs):,}", runs.covers.mean(), ratio, error.mean(), np.mean(runs.error**2) ** 0.5


def intervals(options):
    keys = ["table", "outcome", "design", "estimand"]
    cells = itertools.product(options.only, options.outcomes, options.designs, options.estimands)
    runs = pd.DataFrame(
        [
            (*cell, *estimate(*cell, options.rows, [i, seed]))
            for i, cell in enumerate(cells)
            for seed in range(options.replicates)
        ],
        columns=[*keys, "error", "claimed", "covers"],
    )
    if options.output:
        runs.to_csv(options.output, index=False)
    runs["scale"] = runs.groupby(keys).claimed.transform("mean")
    reference.print_header("", "runs", "coverage", "standard / actual error", "bias", "error")
    for key in keys:
        for value, own in runs.groupby(key, sort=False):
            reference.print_row(value, *interval_figures(own))
    reference.print_row("all", *interval_figures(runs))


def weighted_means(name, rows, seed):
    """Returns the error of each kind of weights for each outcome, or None if none can balance."""
    people = population(name)
    x, y, options = people.draw("real", "plain", rows, seed)
    model, noise = lp.fit(covariates(x), covariates(y), **options), np.random.default_rng([seed, 1])
    try:
        # Entropy balancing is the same tilt, of equal weights.
        entropy = calibrated(model.fitted, model.denominator, np.ones(len(y)), None)
        weights = [model.weights(), entropy, model.weights(calibrate=True)]
    except ValueError:
        return None
    values = np.array([people.means[outcome][y.index] for outcome in OUTCOMES])
    values[:2] += noise.standard_normal(len(y))
    truths = [[people.truth(outcome, "mean")] for outcome in OUTCOMES]
    return np.column_stack([np.average(values, 1, own) for own in weights]) - truths


def calibration(options):
    reference.print_header("table", "refused", "outcome", "plain", "entropy", "calibrated")
    errors = []
    for name in options.only:
        runs = [weighted_means(name, options.rows, seed) for seed in range(options.replicates)]
        done = [run for run in runs if run is not None]
        errors.append(np.sqrt(np.mean(np.square(done), axis=0)))
        for outcome, row in zip(OUTCOMES, errors[-1], strict=True):
            reference.print_row(name, str(len(runs) - len(done)), outcome, *row)
    for outcome, row in zip(OUTCOMES, np.exp(np.log(errors).mean(0)), strict=True):
        reference.print_row("geometric mean", "", outcome, *row)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["intervals", "calibration"])
    lists = {"only": REAL_OUTCOMES, "outcomes": OUTCOMES, "designs": DESIGNS}
    for name, choices in (lists | {"estimands": ["mean", "att", "ate", "ato"]}).items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=list(choices))
    parser.add_argument("--rows", type=int, default=2000, help="in both samples together")
    parser.add_argument(
        "--replicates", type=int, help="of each combination (default: 4, or 40 to calibrate)"
    )
    parser.add_argument("--output", help="a CSV file for every run of the intervals")
    options = parser.parse_args(arguments)
    options.replicates = options.replicates or (4 if options.what == "intervals" else 40)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        {"intervals": intervals, "calibration": calibration}[options.what](options)


if __name__ == "__main__":
    main()
