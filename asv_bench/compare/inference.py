"""KL intervals, bands and the equality test at 2,000 rows, beside their peers.

python -m asv_bench.compare.inference [--replicates 200]
"""

import argparse

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import lpdr_fast as lp
from lpdr_fast import study

from .reference import SMOOTH, draw

ROWS = 2000


def neighbour_kl(x, y, k=5):
    """The estimator of Wang, Kulkarni and Verdú (2009)."""
    within, across = cKDTree(x).query(x, [k + 1])[0], cKDTree(y).query(x, [k])[0]
    return x.shape[1] * np.log(across / within).mean() + np.log(len(y) / (len(x) - 1))


def energy_pvalue(x, y, rng, permutations=199):
    pooled, labels = np.vstack([x, y]), np.repeat([1 / len(x), -1 / len(y)], [len(x), len(y)])
    signs = np.vstack([labels, rng.permuted(np.tile(labels, (permutations, 1)), axis=1)])
    statistics = -((signs @ cdist(pooled, pooled)) * signs).sum(1)
    return np.mean(statistics >= statistics[0])


def divergence_row(name: str, replicates: int) -> str:
    problem, runs, bands = study.get_problem(name), [], []
    truth, bound = problem.kl, problem.kl_bound(ROWS)
    for seed in range(replicates):
        x, y, points, _ = draw(name, ROWS, seed)
        result = lp.kl_divergence(x, y)
        low, high = result.confidence_interval()
        runs.append((result.value - truth, neighbour_kl(x, y) - truth, low <= truth <= high))
        if seed < replicates // 2:
            points = points[:100]
            low, high = lp.fit(x, y).estimate(points).confidence_interval(simultaneous=True)
            bands.append(((low <= problem.ratio(points)) & (problem.ratio(points) <= high)).all())
    ours, theirs, covered = np.array(runs).T
    errors = [np.sqrt(np.mean(e**2)) for e in (ours, theirs)]
    cells = [f"{error / bound:.2f}" if bound > 0 else f"({error:.4f})" for error in errors]
    return f"| {name} | {covered.mean():.3f} | {cells[0]} | {cells[1]} | {np.mean(bands):.2f} |"


def power_row(name: str, rows: int, replicates: int) -> str:
    rejected = []
    for seed in range(replicates):
        x, y, *_ = draw(name, rows, seed)
        rng = np.random.default_rng(seed)
        ours = lp.equality_test(x, y, rng=rng, permutations=199).pvalue
        rejected.append((ours <= 0.05, energy_pvalue(x, y, rng) <= 0.05))
    ours, theirs = np.mean(rejected, axis=0)
    return f"| {name} | {rows} | {replicates} | {ours:.3f} | {theirs:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--only", nargs="*", help="problems, or 'test' for the equality test")
    arguments = parser.parse_args()
    replicates = arguments.replicates
    chosen = arguments.only or [*SMOOTH, "test"]
    print("| problem | KL coverage | KL error | nearest neighbours | band coverage |")
    print("|---" * 5 + "|")
    for name in filter(SMOOTH.__contains__, chosen):
        print(divergence_row(name, replicates), flush=True)
    if "test" in chosen:
        print("\n| problem | rows | runs | rejected | by the energy test |\n" + "|---" * 5 + "|")
        print(power_row("equal2", 100, 5 * replicates))
        print(power_row("equal2", ROWS, replicates))
        for name in "normal1", "sine1", "annulus2", "bump2", "saddle3", "sparse5":
            print(power_row(name, 100, replicates), flush=True)


if __name__ == "__main__":
    main()
