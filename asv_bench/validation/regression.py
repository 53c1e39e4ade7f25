"""Studies a user's own estimator: least-squares polynomials on a partition into cubes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from lpdr_fast import study

from .estimator import degree_for
from .page import Exponent, Section, draw_rates, panels, paragraph, table
from .plan import DIMENSIONS, NODES, Plan
from .population import exponents
from .risks import INTEGRATED_REPLICATES, POINTWISE_REPLICATES

NOISE = 1.0


def partition_regression(
    smoothness: float, rows: np.ndarray, responses: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit a polynomial in each cube of side about n^(-1/(2b + d)) of the unit cube."""
    n, d = rows.shape
    side = round(n ** (1 / (2 * smoothness + d)))
    powers = exponents(degree_for(smoothness), d)

    def cube_of(points: np.ndarray) -> np.ndarray:
        return np.minimum(points * side, side - 1).astype(int)

    def terms_at(points: np.ndarray) -> np.ndarray:
        return ((points * side - cube_of(points) - 0.5)[:, None] ** powers).prod(axis=2)

    def predict(points: np.ndarray) -> np.ndarray:
        homes, asked = (cube_of(z) @ side ** np.arange(d) for z in (rows, points))
        used = np.isin(homes, asked)
        terms, count = terms_at(rows[used]), used.sum()
        sum_by_cube = csr_array((np.ones(count), (homes[used], np.arange(count))), (side**d, count))
        products = (terms[:, :, None] * terms[:, None]).reshape(count, len(powers) ** 2)
        gram = (sum_by_cube @ products).reshape(-1, len(powers), len(powers))
        moments = sum_by_cube @ (terms * responses[used, None])
        # The pseudo-inverse also serves a cube with fewer rows than terms.
        cubes, place = np.unique(asked, return_inverse=True)
        coefficients = np.einsum("cij,cj->ci", np.linalg.pinv(gram[cubes]), moments[cubes])
        return (terms_at(points) * coefficients[place]).sum(axis=1)

    return predict


def _measure(plan: Plan, kind: str, b: float, d: int) -> Exponent:
    # Sizes at which the side needs no rounding, and a point that keeps its place in its cube.
    sides = {round(n ** (1 / (2 * b + d))) for n in plan.sizes} | ({2, 3} if plan.quick else set())
    sizes = [round(side ** (2 * b + d)) for side in sorted(sides)[-4:]]
    if kind == "pointwise":
        problem = study.cusp(b, d=d, at=np.zeros((1, d)))
        options = {"replicates": POINTWISE_REPLICATES, "points": [problem.point]}
    else:
        problem = study.rough(b, d=d)
        options = {"replicates": INTEGRATED_REPLICATES, "nodes": NODES}
    label, estimator = f"regression, {kind}, b = {b}, d = {d}", partial(partition_regression, b)
    result = plan.run(label, estimator, problem.regression(noise=NOISE), sizes=sizes, **options)
    return Exponent(label, problem.rate(), result)


def section(plan: Plan) -> Section:
    kinds = ("pointwise", "integrated")
    figure, axes = panels(len(kinds) * len(DIMENSIONS))
    rows, cells, free = [], [], iter(axes)
    for d in DIMENSIONS:
        found = {kind: {b: _measure(plan, kind, b, d) for b in plan.smoothness} for kind in kinds}
        for b in plan.smoothness:
            pair = [found[kind][b] for kind in kinds]
            rows.append([b, d, f"{pair[0].theory:.2f}", *pair])
            cells += pair
        for kind, curves in found.items():
            draw_rates(next(free), f"{kind}, d = {d}", {f"b = {b}": c for b, c in curves.items()})
    blocks = [
        paragraph(f"""
            The [study kit](studies.md) takes any estimator. `partition_regression`, in
            [regression.py](../asv_bench/validation/regression.py), fits a least-squares
            polynomial of degree ceil(b) - 1 in each cube of side n^(-1/(2b + d)), and its
            pointwise and integrated risks should share the exponent 2b/(2b + d). The means are
            `study.cusp`, with its tip at a corner, and `study.rough`; the noise has deviation
            {NOISE:g}. Each n is moved to where a whole number of cubes fits."""),
        table(["b", "d", "theory", *kinds], rows),
    ]
    return Section("Your own estimator: regression on a partition", blocks, figure, cells)
