"""Measures the equality test's level, its power beside two peers, and its CPU time.

python -m asv_bench.compare.equality [level] [smooth] [tables] [time] [--runs 200]
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import mannwhitneyu

import lpdr_fast as lp

from .reference import NULL, SMOOTH, draw, print_header, print_row
from .splits import TABLES

LEVEL, PERMUTATIONS = 0.05, 199
SMOOTH_ROWS = 50, 150  # of each sample
TABLE_ROWS, TABLE_STRENGTH = 3000, 0.25  # in both samples; the standard deviation of log r


def ours(x, y, rng, **options) -> float:
    return lp.equality_test(x, y, rng=rng, permutations=PERMUTATIONS, **options).pvalue


def energy(x, y, rng) -> float:
    pooled, labels = np.vstack([x, y]), np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)])
    signs = np.vstack([labels, rng.permuted(np.tile(labels, (PERMUTATIONS, 1)), axis=1)])
    statistics = -((signs @ cdist(pooled, pooled)) * signs).sum(1)
    return np.mean(statistics >= statistics[0])


def lightgbm(x, y, rng) -> float:
    """Trains on a random half of the rows, and makes a rank test of its scores on the other."""
    import lightgbm as lgb

    rows = pd.concat([x, y], ignore_index=True)
    rows = rows.astype({name: "category" for name in rows if rows[name].dtype.kind not in "if"})
    labels, trains = np.arange(len(rows)) < len(x), rng.random(len(rows)) < 0.5
    options = {"objective": "binary", "learning_rate": 0.07, "num_leaves": 8, "max_bin": 63}
    options |= {"min_data_in_leaf": 30, "feature_fraction": 0.7, "num_threads": 1, "verbose": -1}
    model = lgb.train(options, lgb.Dataset(rows[trains], labels[trains]), 60)
    scores, held = model.predict(rows[~trains], num_threads=1), labels[~trains]
    return mannwhitneyu(scores[held], scores[~held], alternative="greater").pvalue


def rejections(samples, peer, runs: int) -> np.ndarray:
    """Returns our share of rejections and the peer's, on the same samples."""
    pvalues = []
    for seed in range(runs):
        x, y, *_ = samples(seed)
        rng = np.random.default_rng([seed, 1])
        pvalues.append([ours(x, y, rng), peer(x, y, rng)])
    return np.less_equal(pvalues, LEVEL).mean(0)


def smooth(runs: int) -> None:
    print_header(
        "problem", *(f"{who}, {n} rows" for n in SMOOTH_ROWS for who in ("ours", "energy"))
    )
    table = {}
    for name in SMOOTH:
        parts = [
            rejections(lambda s, n=n, p=name: draw(p, n, s), energy, runs) for n in SMOOTH_ROWS
        ]
        table[name] = np.concatenate(parts)
        print_row(name, *table[name])
    print_row(f"mean, but for {NULL}", *np.mean([table[p] for p in SMOOTH if p != NULL], axis=0))


def tables(runs: int) -> None:
    print_header("table", "ours", "LightGBM")
    found = []
    for name, split in TABLES.items():
        weak = replace(split, rows=TABLE_ROWS, strength=TABLE_STRENGTH)
        found.append(rejections(weak.draw, lightgbm, runs // 5))
        print_row(name, *found[-1])
    print_row("mean", *np.mean(found, axis=0))


def _hotel_rows(rng, spread):
    rows = TABLES["hotel_rules"].table.sample(1100, random_state=rng)
    return rows[:100], rows[100:], {"numerator_weights": rng.lognormal(0, spread, 100)}


def _reweighted(rng, shift):
    x, y = rng.normal((shift, 0), 1, (1000, 2)), rng.normal(size=(1000, 2))
    return x, y, {"denominator_weights": np.exp(shift * y[:, 0])}


def _clustered(rng, *shapes):
    rows = [(rng.normal(size=(k, 1, 3)) + rng.normal(size=(k, size, 3))) for k, size in shapes]
    labels = [1000 * i + np.arange(k).repeat(size) for i, (k, size) in enumerate(shapes)]
    clusters = {"numerator_clusters": labels[0], "denominator_clusters": labels[1]}
    return *(part.reshape(-1, 3) for part in rows), clusters


def _subtracted(rng):
    x = np.r_[rng.normal(size=(1000, 2)), rng.normal(-1, 0.7, (800, 2))]
    return x, rng.normal(size=(1000, 2)), {"numerator_weights": np.repeat([1, -1], [1400, 400])}


NULLS = {
    "100 against 1,000 hotel bookings": lambda rng: _hotel_rows(rng, 0),
    "5 against 8 clusters of 50 rows": lambda rng: _clustered(rng, (5, 50), (8, 50)),
    "20 clusters against 500 single rows": lambda rng: _clustered(rng, (20, 20), (500, 1)),
    "the bookings, with lognormal weights": lambda rng: _hotel_rows(rng, 0.5),
    "a background subtracted": _subtracted,
    "importance weights, 60% effective": lambda rng: _reweighted(rng, 0.7),
    "importance weights, 10% effective": lambda rng: _reweighted(rng, 1.5),
}


def level(runs: int) -> None:
    print_header("f = g", "rejected")
    for name, samples in NULLS.items():
        pvalues = []
        for rng in map(np.random.default_rng, range(2 * runs)):
            x, y, options = samples(rng)
            pvalues.append(ours(x, y, rng, **options))
        print_row(name, np.less_equal(pvalues, LEVEL).mean())


def cpu_time(_: int) -> None:
    print_header("rows", "columns", "CPU seconds")
    rng = np.random.default_rng(0)
    ours(*rng.normal(size=(2, 100, 2)), rng)
    sizes = [(n, n, 6) for n in (200, 2000, 20_000, 500_000)]
    for n, m, columns in [*sizes, (400, 4000, 20), (400, 4000, 200), (50_000, 50_000, 200)]:
        x, y = rng.normal(size=(n, columns)), rng.normal(size=(m, columns))
        start = time.process_time()
        lp.equality_test(x, y, workers=1)
        print_row(f"{n:,} and {m:,}", str(columns), time.process_time() - start)


def main() -> None:
    parts = {"level": level, "smooth": smooth, "tables": tables, "time": cpu_time}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)} (default: all)")
    parser.add_argument(
        "--runs", type=int, default=200, help="doubled for level, a fifth for tables"
    )
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.runs)
        print()


if __name__ == "__main__":
    main()
