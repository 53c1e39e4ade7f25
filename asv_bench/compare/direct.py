"""Times the exact fit beside a compiled loop over a neighbour list for each point.

python -m asv_bench.compare.direct [--avx2]
"""

from functools import partial

import numba
import numpy as np
from scipy.spatial import cKDTree

import lpdr_fast as lp
from lpdr_fast.engine.moments.basis import basis
from lpdr_fast.engine.moments.sums import WeightedTree
from lpdr_fast.kernels.lanes import LANES

from ..benchmarks.cases import EXACT_CASES, uniform
from .timing import best_seconds, rerun_if_avx2

_DIRECT_POINTS = 100


@numba.njit(fastmath=True)
def _window_sums(sample, rows, point, bandwidth, factors, height):
    """Sums the first `height` rows of the mean of K p p', reading the listed rows in place."""
    size = len(factors)
    sums, monomials, offset = np.zeros((height, size)), np.ones(size), np.empty(len(point))
    for row in rows:
        weight = 1.0
        for a in range(len(point)):
            offset[a] = (sample[row, a] - point[a]) / bandwidth
            weight -= offset[a] * offset[a]
        for k in range(1, size):
            monomials[k] = monomials[factors[k, 0]] * offset[factors[k, 1]]
        for i in range(height):
            for j in range(size):
                sums[i, j] += weight * monomials[i] * monomials[j]
    return sums / len(sample)


def direct_design(trees, points, degree, bandwidth):
    factors, values = basis(points.shape[1], degree).tables.factors.astype(np.int64), []
    for point in points:
        sums = []
        for tree, height in zip(trees, (1, len(factors)), strict=True):
            rows = np.array(tree.query_ball_point(point, bandwidth, return_sorted=False), np.int64)
            sums.append(_window_sums(tree.data, rows, point, bandwidth, factors, height))
        values.append(np.linalg.solve(sums[1], sums[0][0])[0])
    return np.array(values)


def _pairs_scanned(model) -> int:
    built = model.fitted.ratio.local.denominator.pilot.built.values()
    return sum(tree.pairs_scanned for tree in built if isinstance(tree, WeightedTree))


def _rim_pairs(tree, points, bandwidth) -> float:
    """Counts rows inside a window that lie within the side of a 48-row cube of its rim."""
    inner = max(bandwidth - (48 / tree.n) ** (1 / tree.m), 0)
    counts = [tree.query_ball_point(points, r, return_length=True) for r in (bandwidth, inner)]
    return float(np.mean(counts[0] - counts[1]))


def compare(case) -> str:
    axes, degree, rows, bandwidth = case
    x, y = uniform(rows, axes)
    trees, few = (cKDTree(x), cKDTree(y)), y[:_DIRECT_POINTS]
    fit = partial(lp.fit, x, y, degree=degree, bandwidth=bandwidth)
    np.testing.assert_allclose(fit().predict(few), direct_design(trees, few, degree, bandwidth))
    fit().estimate(y[:70_000])
    direct, one, two, errors = best_seconds(
        partial(direct_design, trees, few, degree, bandwidth),
        lambda: fit(workers=1).predict(y),
        lambda: fit(workers=2).predict(y),
        lambda: fit(workers=1).estimate(y),
        repeats=1 if axes > 1 and rows * axes > 400_000 else 3,
    )
    model = fit()
    model.predict(y)
    cells = [
        f"{axes}, {degree}, {rows:,}, {bandwidth}",
        f"{one / rows * 1e6:.2f}",
        f"{direct / len(few) / (one / rows):,.0f}",
        f"{one / two:.2f}",
        f"{errors / one:.1f}",
        f"{_pairs_scanned(model) / rows:,.0f}",
        f"{_rim_pairs(trees[1], few, bandwidth):,.0f}",
    ]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    rerun_if_avx2(__doc__, __spec__.name)
    print(f"Vectors of {LANES} doubles\n")
    print("| d, degree, rows, h | µs a point | times direct | two threads | with errors ", end="")
    print("| rows scanned | rows at rim |\n" + "|---" * 7 + "|")
    for case in EXACT_CASES:
        print(compare(case), flush=True)


if __name__ == "__main__":
    main()
