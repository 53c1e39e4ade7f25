"""Measures KL intervals and bands at 2,000 rows, beside a nearest-neighbour estimate of KL.

python -m asv_bench.compare.inference [--replicates 200]
"""

import argparse

import numpy as np
from scipy.spatial import cKDTree

import lpdr_fast as lp
from lpdr_fast import study

from .reference import SMOOTH, draw

ROWS = 2000


def neighbour_kl(x, y, k=5):
    """Returns the estimate of Wang, Kulkarni and Verdú (2009)."""
    within, across = cKDTree(x).query(x, [k + 1])[0], cKDTree(y).query(x, [k])[0]
    return x.shape[1] * np.log(across / within).mean() + np.log(len(y) / (len(x) - 1))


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--only", nargs="*", choices=SMOOTH, metavar="PROBLEM")
    arguments = parser.parse_args()
    print("| problem | KL coverage | KL error | nearest neighbours | band coverage |")
    print("|---" * 5 + "|")
    for name in arguments.only or SMOOTH:
        print(divergence_row(name, arguments.replicates), flush=True)


if __name__ == "__main__":
    main()
