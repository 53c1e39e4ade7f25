"""Measures the coverage of means and effects that rest on few events, clusters or rows.

python -m asv_bench.compare.short_intervals [--replicates 400]. The ordinary cases show the cost.
"""

import warnings
from argparse import ArgumentParser

import numpy as np
from scipy.special import expit

import lpdr_fast as lp

_TARGET = np.random.default_rng(0).normal(0.5, 1, 1_000_000)


def _share(rng, rows, intercept):
    x, y = rng.normal(0.5, 1, 500), rng.normal(0, 1, rows)
    found = lp.fit(x, y, workers=1).mean(rng.random(rows) < expit(intercept + 0.7 * y))
    return found, expit(intercept + 0.7 * _TARGET).mean()


def _effect(rng, sizes, outcome, **options):
    """`outcome` takes a group's place and its column. The true effect is 0."""
    columns = rng.normal(0.3, 1, sizes[0]), rng.normal(0, 1, sizes[1])
    groups = [{"z": z, "y": outcome(side, z)} for side, z in enumerate(columns)]
    return lp.effect(*groups, outcome="y", workers=1, **options), 0


def rare_risk(rng):
    return _effect(rng, (50, 1500), lambda _, z: rng.random(len(z)) < 0.02)


def rare_share(rng):
    return _share(rng, 200, -4.2)


def large_site(rng):
    sites = rng.normal(size=33)
    labels = np.repeat(range(3), [360, 20, 20]), 3 + np.arange(600) // 20
    options = {"numerator_clusters": labels[0], "denominator_clusters": labels[1]}
    return _effect(rng, (400, 600), lambda i, z: rng.normal(z + sites[labels[i]]), **options)


def large_weight(rng):
    weights = np.r_[999, np.ones(399)]
    return _effect(rng, (400, 400), lambda _, z: rng.normal(z), numerator_weights=weights)


def ordinary_mean(rng):
    x, y = rng.normal(0.7, 1, 400), rng.normal(0, 1, 400)
    return lp.fit(x, y, workers=1).mean(rng.normal(y)), 0.7


def ordinary_share(rng):
    return _share(rng, 1000, -2.7)


def ordinary_clusters(rng):
    x, y, sizes = rng.normal(0.5, 1, 600), rng.normal(0, 1, 600), rng.gamma(4, size=40)
    labels = rng.choice(40, 600, p=sizes / sizes.sum())
    outcome = rng.normal(y + rng.normal(0, 0.4, 40)[labels])
    return lp.fit(x, y, denominator_clusters=labels, workers=1).mean(outcome), 0.5


def ordinary_risk(rng):
    return _effect(rng, (300, 700), lambda _, z: rng.random(len(z)) < expit(z - 1), estimand="ate")


HARD = rare_risk, rare_share, large_site, large_weight
ORDINARY = ordinary_mean, ordinary_share, ordinary_clusters, ordinary_risk


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=400)
    seeds = range(parser.parse_args().replicates)
    warnings.simplefilter("ignore", lp.OverlapWarning)
    for case in HARD + ORDINARY:
        runs = [case(np.random.default_rng(seed)) for seed in seeds]
        low, high, truth = np.transpose([(*own.confidence_interval(), t) for own, t in runs])
        coverage = np.mean((low <= truth) & (truth <= high))
        print(f"{case.__name__:18} coverage {coverage:.3f}, width {np.mean(high - low):.4f}")


if __name__ == "__main__":
    main()
