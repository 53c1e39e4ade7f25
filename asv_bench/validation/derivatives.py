"""Measures the rates for the derivatives of r."""

from lpdr_fast import study

from .estimator import Estimator
from .page import Exponent, Section, draw_rates, panels, paragraph, table
from .plan import DIMENSIONS, Plan
from .risks import POINTWISE_REPLICATES, pointwise

CASES = ((1.5, 1), (2.5, 1), (2.5, 2))  # smoothness, order


def _measure(plan: Plan, b: float, order: int, d: int) -> Exponent:
    problem = study.cusp(b, d=d, at="boundary")
    label = f"derivative of order {order}, b = {b}, d = {d}"
    theory = problem.rate(derivative_order=order)
    return pointwise(plan, label, problem, Estimator.for_smoothness(b), theory, order)


def section(plan: Plan) -> Section:
    figure, axes = panels(len(DIMENSIONS))
    rows, cells = [], []
    for ax, d in zip(axes, DIMENSIONS, strict=True):
        curves = {}
        for b, order in CASES:
            cell = curves[f"b = {b}, k = {order}"] = _measure(plan, b, order, d)
            rows.append([b, d, order, f"{cell.theory:.2f}", cell])
        draw_rates(ax, f"d = {d}", curves)
        cells += curves.values()
    blocks = [
        paragraph(f"""
            Theory: a derivative of order k has exponent 2(b - k)/(2b + d). It is taken along the
            normal at a cusp on the boundary, since symmetry cancels the bias of a first derivative
            at an interior one ({plan.replicates(POINTWISE_REPLICATES)} replicates)."""),
        table(["b", "d", "k", "theory", "measured"], rows),
    ]
    return Section("Derivatives", blocks, figure, cells)
