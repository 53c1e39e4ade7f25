"""Pointwise and integrated risk of the paper's estimator, for any problem."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.stats import qmc

from lpdr_fast import study

from .estimator import Estimator
from .page import Exponent
from .plan import NODES, Plan
from .population import first_order_variances, squared_biases

POINTWISE_REPLICATES = 150
INTEGRATED_REPLICATES = 24


def _derivative(
    estimator: Estimator, index: tuple[int, ...], x: np.ndarray, y: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    model = estimator.fit(x, y)
    return lambda points: model.estimate(points, derivative=index).value


def pointwise(
    plan: Plan,
    label: str,
    problem: study.Problem,
    estimator: Estimator,
    theory: float,
    order: int = 0,
) -> Exponent:
    """The risk of r at the problem's point, or of a derivative along the first axis."""
    points, index = np.array([problem.point]), (order, 0)[: problem.d]
    result = plan.run(
        label,
        partial(_derivative, estimator, index) if order else estimator,
        problem,
        replicates=POINTWISE_REPLICATES,
        truth=problem.derivative(index),
        points=points,
    )
    return with_expected_risk(
        plan, Exponent(label, theory, result), estimator, problem, points, order
    )


def at_cusp(plan: Plan, place: str, b: float, d: int, **where: str) -> Exponent:
    problem, label = study.cusp(b, d=d, **where), f"{place}, b = {b}, d = {d}"
    return pointwise(plan, label, problem, Estimator.for_smoothness(b), problem.rate())


def integrated(plan: Plan, place: str, b: float, d: int, design: str = "uniform") -> Exponent:
    problem, label = study.rough(b, d=d, design=design), f"{place}, b = {b}, d = {d}"
    estimator = Estimator.for_smoothness(b)
    result = plan.run(label, estimator, problem, replicates=INTEGRATED_REPLICATES, nodes=NODES)
    return with_expected_risk(plan, Exponent(label, problem.rate(), result), estimator, problem)


def with_expected_risk(
    plan: Plan,
    cell: Exponent,
    estimator: Estimator,
    problem: study.Problem,
    points: np.ndarray | None = None,
    order: int = 0,
) -> Exponent:
    """Add the squared bias and variance by quadrature: at `points`, or else integrated."""
    if points is None:
        points = problem.design.transform(qmc.Sobol(problem.d, seed=0).random(NODES))
    sizes, index = cell.result.sizes, (order, 0)[: problem.d]
    # Multiples of ten put the jumps between cells.
    cells = 50 if plan.quick else {1: 20_010, 2: 410}[problem.d]
    few = points[: 16 if plan.quick else 256]  # each needs a grid of its own
    return replace(
        cell,
        squared_biases=squared_biases(estimator, problem, sizes, points, index, cells),
        variances=first_order_variances(estimator, problem, sizes, few, index),
    )
