"""Measures the pointwise and integrated risk of the paper's estimator, for any problem."""

from dataclasses import replace

import numpy as np

from lpdr_fast import study
from lpdr_fast.study.cubature import sobol

from .estimator import Estimator
from .page import Exponent
from .plan import NODES, Plan
from .population import Population

POINTWISE_REPLICATES = 150
INTEGRATED_REPLICATES = 24


def pointwise(
    plan: Plan,
    label: str,
    problem: study.Problem,
    estimator: Estimator,
    theory: float,
    order: int = 0,
) -> Exponent:
    """Returns the risk of r at the problem's point, or of a derivative along the first axis."""
    points, index = np.array([problem.point]), (order, 0)[: problem.d]
    result = plan.run(
        label,
        estimator.for_study(problem.d, derivative=index if order else None),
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
    result = plan.run(
        label, estimator.for_study(d), problem, replicates=INTEGRATED_REPLICATES, nodes=NODES
    )
    return with_expected_risk(plan, Exponent(label, problem.rate(), result), estimator, problem)


def with_expected_risk(
    plan: Plan,
    cell: Exponent,
    estimator: Estimator,
    problem: study.Problem,
    points: np.ndarray | None = None,
    order: int = 0,
) -> Exponent:
    """Attach the quadrature for the risk at `points`, or else for the integrated risk."""
    if points is None:
        # The runner's own nodes, since a few near the corners carry much of the variance.
        points = problem.design.transform(sobol(problem.d, 16 if plan.quick else NODES))
    # Multiples of ten put the jumps between cells.
    cells = (1000, 90)[problem.d - 1] if plan.quick else (20_010, 410)[problem.d - 1]
    index = (order, 0)[: problem.d]
    return replace(cell, population=Population(estimator, problem, points, index, cells))
