"""Times many small fits, beside the loop that a statistician would write for a simulation.

python -m asv_bench.compare.batches [--avx2]
"""

import time
import tracemalloc
import warnings
from functools import partial

import numba
import numpy as np

import lpdr_fast as lp
from lpdr_fast import study
from lpdr_fast.engine.moments.basis import basis
from lpdr_fast.kernels.lanes import LANES

from ..benchmarks.cases import AUTOMATIC_CASES, BATCH_CASES, replicates, wavy_replicates
from .timing import best_seconds, rerun_if_avx2

_cpu_seconds = partial(best_seconds, repeats=5, clock=time.process_time)
_HAND_FITS = 200


@numba.njit(fastmath=True)
def _window(rows, point, bandwidth, powers, monomials, weights):
    """Fills in the monomials and kernel weights of the window's rows, and counts them."""
    found = 0
    for i in range(len(rows)):
        weight = 1.0
        for a in range(len(point)):
            weight -= ((rows[i, a] - point[a]) / bandwidth) ** 2
        if weight > 0:
            for k in range(len(powers)):
                value = 1.0
                for a in range(len(point)):
                    for _ in range(powers[k, a]):
                        value *= (rows[i, a] - point[a]) / bandwidth
                monomials[found, k] = value
            weights[found] = weight
            found += 1
    return found


@numba.njit(fastmath=True)
def by_hand(xs, ys, points, bandwidth, powers):
    """Returns the values and standard errors, each of shape (fits, points)."""
    n, m, terms = xs.shape[1], ys.shape[1], len(powers)
    values, errors = np.empty((2, len(xs), len(points)))
    px, kx, py, ky = np.empty((n, terms)), np.empty(n), np.empty((m, terms)), np.empty(m)
    for i in range(len(xs)):
        for j in range(len(points)):
            nx = _window(xs[i], points[j], bandwidth, powers, px, kx)
            ny = _window(ys[i], points[j], bandwidth, powers, py, ky)
            inverse = np.ascontiguousarray(np.linalg.inv((py[:ny].T * ky[:ny]) @ py[:ny] / m))
            theta = inverse @ (kx[:nx] @ px[:nx] / n)
            a = (px[:nx] @ inverse[0]) * kx[:nx]
            b = (py[:ny] @ inverse[0]) * ky[:ny] * (py[:ny] @ theta)
            values[i, j] = theta[0]
            errors[i, j] = np.sqrt(
                (a @ a / n - theta[0] ** 2) / n + (b @ b / m - theta[0] ** 2) / m
            )
    return values, errors


def _errors(xs, ys, points, workers=1, **options):
    return lp.fit_many(xs, ys, workers=workers, **options).estimate(points).standard_error


def _row(*cells) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def shapes() -> None:
    _row(
        "rows, d, degree, points",
        "by hand, µs",
        "`fit_many`, µs",
        "times as fast",
        "in 200",
        "`fit`, µs",
    )
    print("|---" * 6 + "|")
    ratios = []
    for rows, axes, degree, bandwidth, count in BATCH_CASES:
        xs, ys, points = replicates(2000, rows, axes, count)
        options, few = (
            {"degree": degree, "bandwidth": bandwidth},
            (xs[:_HAND_FITS], ys[:_HAND_FITS]),
        )
        hand = partial(by_hand, *few, points, bandwidth, basis(axes, degree).powers)
        is_ok = lp.fit_many(*few, **options).estimate(points).status == "ok"
        np.testing.assert_allclose(_errors(*few, points, **options)[is_ok], hand()[1][is_ok], 1e-6)

        def loop(few=few, points=points, options=options):
            for x, y in zip(*few, strict=True):
                lp.fit(x, y, workers=1, **options).estimate(points)

        calls = (
            hand,
            partial(_errors, xs, ys, points, **options),
            partial(_errors, *few, points, **options),
            loop,
        )
        slow, fast, small, one = (
            np.array(_cpu_seconds(*calls)) * 1e6 / [_HAND_FITS, len(xs), _HAND_FITS, _HAND_FITS]
        )
        ratios.append((slow / fast, slow / small))
        _row(
            f"{rows:,}, {axes}, {degree}, {count}",
            f"{slow:,.1f}",
            f"{fast:.1f}",
            f"{slow / fast:.1f}",
            f"{slow / small:.1f}",
            f"{one:,.0f}",
        )
    _row("geometric mean", "", "", *np.exp(np.log(ratios).mean(0)).round(1), "")


def automatic() -> None:
    _row("rows, d", "`fit` in a loop, ms", "`fit_many`, ms", "on two threads")
    print("|---" * 4 + "|")
    for rows, axes in AUTOMATIC_CASES:
        xs, ys, points = wavy_replicates(400, rows, axes)

        def loop(xs=xs, ys=ys, points=points):
            for x, y in zip(xs[:40], ys[:40], strict=True):
                lp.fit(x, y, workers=1).estimate(points).confidence_interval()

        def batch(workers, xs=xs, ys=ys, points=points):
            lp.fit_many(xs, ys, workers=workers).estimate(points).confidence_interval()

        seconds = best_seconds(loop, partial(batch, 1), partial(batch, 2))
        times = 1e3 * np.array(seconds) / [40, len(xs), len(xs)]
        _row(f"{rows:,}, {axes}", *(f"{own:.2f}" for own in times))


def threads() -> None:
    for rows, axes, degree, bandwidth, count in BATCH_CASES[1:4]:
        call = partial(
            _errors, *replicates(10_000, rows, axes, count), degree=degree, bandwidth=bandwidth
        )
        call(2)
        one, two = best_seconds(partial(call, 1), partial(call, 2), repeats=9)
        print(f"two threads, 10,000 fits at {count} points, d = {axes}: {one / two:.2f} times one")


def grids() -> None:
    for rows, axes, count in (500, 1, 3), (500, 1, 50), (1000, 2, 10):
        call = partial(_errors, *replicates(2000, rows, axes, count))
        widths = np.geomspace(0.1, 0.5, 8) * axes**0.5
        together, apart = _cpu_seconds(
            partial(call, bandwidths=widths, degrees=range(4)),
            lambda call=call, widths=widths: [
                call(bandwidth=h, degree=g) for h in widths for g in range(4)
            ],
        )
        print(f"8 by 4 at {count} points, d = {axes}: {together / apart:.2f} of 32 batches' time")


def references() -> None:
    for rows, axes, count in (200, 1, 3), (500, 1, 50), (500, 2, 20), (2000, 2, 20):
        xs, _, points = replicates(1000, rows, axes, count)
        y = np.random.default_rng(1).random((500_000, axes))
        small, large = _cpu_seconds(
            *(partial(_errors, xs, own, points, degree=1, bandwidth=0.2) for own in (y[:2000], y))
        )
        print(
            f"1,000 groups of {rows:,} at {count} points, d = {axes}: {1e3 * large:.1f} ms against "
            f"500,000 rows, {large / small:.2f} times that against 2,000"
        )


def studies() -> None:
    problem, options = study.get_problem("wave1"), {"degree": 1, "bandwidth": 0.2, "workers": 1}
    run = partial(study.run, problem=problem, sizes=[1000], replicates=2000, points=[0.0, 0.5, 1.0])
    batched, single, drawing = _cpu_seconds(
        partial(run, study.LocalPolynomial(**options)),
        partial(run, lambda x, y: lp.fit(x, y, **options).estimate),
        lambda: [problem.sample(1000, rng=seed) for seed in range(2000)],
    )
    print(
        f"study.run: {2000 / batched:,.0f} replicates a second, of whose time drawing is "
        f"{drawing / batched:.0%}; one at a time, {2000 / single:,.0f}"
    )


def memory() -> None:
    for fits in 20_000, 80_000:
        samples = replicates(fits, 200, 1, 50)
        tracemalloc.start()
        output = 2 * _errors(*samples, degree=1, bandwidth=0.2).nbytes
        extra = tracemalloc.get_traced_memory()[1] - output
        print(f"{fits:,} fits: {extra / 1e6:.0f} MB beyond input and output")
        tracemalloc.stop()


def main() -> None:
    rerun_if_avx2(__doc__, __spec__.name)
    warnings.simplefilter("ignore", lp.OverlapWarning)
    print(f"Vectors of {LANES} doubles\n")
    for part in shapes, automatic, threads, grids, references, studies, memory:
        part()
        print()


if __name__ == "__main__":
    main()
