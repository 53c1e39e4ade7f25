"""The exact fit beside the direct design, and beside this machine's limit.

python -m asv_bench.compare.direct
"""

import time
from functools import partial

import numba
import numpy as np
from scipy.spatial import cKDTree

import lpdr_fast as lp
from lpdr_fast.engine.basis import basis, count_terms
from lpdr_fast.engine.sums import WeightedTree
from lpdr_fast.kernels.lanes import LANES, splat, total

from ..benchmarks.cases import EXACT_CASES, uniform
from .timing import best_seconds

_DIRECT_POINTS = 100


@numba.njit(fastmath=True)
def _window_sums(offsets, factors, columns):
    sums, monomials = np.zeros((len(factors), columns)), np.ones(len(factors))
    for offset in offsets:
        weight = 1.0
        for value in offset:
            weight -= value * value
        for k in range(1, len(factors)):
            monomials[k] = monomials[factors[k, 0]] * offset[factors[k, 1]]
        for i in range(len(factors)):
            for j in range(columns):
                sums[i, j] += weight * monomials[i] * monomials[j]
    return sums


def direct_design(trees, points, degree, bandwidth):
    """One SciPy neighbour list for each point and sample, then a compiled loop over it."""
    factors, values = basis(points.shape[1], degree).tables.factors, []
    for point in points:
        sums = []
        for tree, columns in zip(trees, (1, len(factors)), strict=True):
            rows = tree.data.take(tree.query_ball_point(point, bandwidth, return_sorted=False), 0)
            sums.append(_window_sums((rows - point) / bandwidth, factors, columns) / tree.n)
        values.append(np.linalg.solve(sums[1], sums[0])[0, 0])
    return np.array(values)


@numba.njit
def _multiply_add(steps, factor):
    """Twelve independent chains, enough to hide the latency of two FMA units."""
    a, b, c, d, e, f = splat(0.1), splat(0.2), splat(0.3), splat(0.4), splat(0.5), splat(0.6)
    g, h, i, j, k, m = splat(0.7), splat(0.8), splat(0.9), splat(1.1), splat(1.2), splat(1.3)
    x = splat(factor)
    for _ in range(steps):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
        g, h, i, j, k, m = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, m * x + x
    return total(a + b + c + d + e + f + g + h + i + j + k + m)


def peak_rate(steps: int = 10**8) -> float:
    """Double-precision multiply-adds a second, on one core."""
    _multiply_add(1, 0.5)
    return 12 * LANES * steps / best_seconds(partial(_multiply_add, steps, 0.5))[0]


def _pairs_scanned(model) -> list[int]:
    local = model.fitted.ratio.local
    built = (sample.pilot._built.values() for sample in (local.numerator, local.denominator))
    return [sum(t.pairs_scanned for t in b if isinstance(t, WeightedTree)) for b in built]


def _rim_pairs(tree, points, bandwidth) -> float:
    """Rows within the side of a 48-row cube of the window's rim, on its inside."""
    inner = max(bandwidth - (48 / tree.n) ** (1 / tree.m), 0)
    counts = [tree.query_ball_point(points, r, return_length=True) for r in (bandwidth, inner)]
    return float(np.mean(counts[0] - counts[1]))


def compare(case, peak: float) -> str:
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
    model, began = fit(workers=1), time.perf_counter()
    model.predict(y)
    seconds, pairs = time.perf_counter() - began, _pairs_scanned(model)
    # Each pair costs a multiply-add for each moment and each axis, an add and a maximum.
    work = sum(p * (count_terms(axes, k * degree) + axes + 2) for k, p in enumerate(pairs, 1))
    cells = [
        f"{axes}, {degree}, {rows:,}, {bandwidth}",
        f"{one / rows * 1e6:.2f}",
        f"{direct / len(few) / (one / rows):,.0f}",
        f"{one / two:.2f}",
        f"{errors / one:.1f}",
        f"{pairs[1] / rows:,.0f}",
        f"{_rim_pairs(trees[1], few, bandwidth):,.0f}",
        f"{work / seconds / peak:.0%}",
    ]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    peak = peak_rate()
    print(f"Peak: {peak / 1e9:.1f} billion multiply-adds a second on one core\n")
    print("| d, degree, rows, h | µs a point | times direct | two threads | with errors ", end="")
    print("| rows scanned | rows at rim | share of peak |\n" + "|---" * 8 + "|")
    for case in EXACT_CASES:
        print(compare(case, peak), flush=True)


if __name__ == "__main__":
    main()
