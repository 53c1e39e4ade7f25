"""Measures the rate of the largest error over the support."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lpdr_fast import study

from .estimator import Estimator
from .page import Exponent, Section, draw_rates, panels, paragraph, table
from .plan import DIMENSIONS, Plan
from .population import lattice

REPLICATES = 60
POINTS = {1: 1025, 2: 41}  # along an axis; odd, so that the cusp is one of them
Function = Callable[[np.ndarray], np.ndarray]


def _squared_supremum(grid: np.ndarray, estimate: Function, truth: Function) -> float:
    return float(np.max((estimate(grid) - truth(grid)) ** 2))


def _measure(plan: Plan, b: float, d: int) -> dict[str, Exponent]:
    problem, label = study.cusp(b, d=d), f"supremum, b = {b}, d = {d}"
    grid = lattice(np.linspace(0, 1, POINTS[d]), d)
    regions = {
        "whole cube": grid,
        "central half": grid[(np.abs(grid - 0.5) <= 0.25).all(axis=1)],
        "corners": lattice(np.array([0.0, 1.0]), d),
    }
    losses = {name: partial(_squared_supremum, points) for name, points in regions.items()}
    estimator = Estimator.for_smoothness(b, log_factor=True)
    result = plan.run(label, estimator.for_study(d), problem, replicates=REPLICATES, losses=losses)
    return {
        name: Exponent(f"{label}, {name}", problem.rate(), result, name, log_factor=True)
        for name in regions
    }


def _log_gain(plan: Plan) -> float:
    """Returns what a risk that lacks the factor log n adds to its fitted exponent."""
    sizes = np.array(plan.sizes)
    return study.fit_rate(sizes, 1 / np.log(sizes), errors=0 * sizes, log_factor=True).exponent


def section(plan: Plan) -> Section:
    figure, axes = panels(len(DIMENSIONS))
    rows, cells = [], []
    for ax, d in zip(axes, DIMENSIONS, strict=True):
        curves = {}
        for b in plan.smoothness:
            whole, centre, corners = _measure(plan, b, d).values()
            share = np.mean(corners.risks[1] / whole.risks[1])
            rows.append([b, d, f"{whole.theory:.2f}", whole, centre, f"{share:.0%}"])
            curves[f"b = {b}"] = whole
            cells += [whole, centre]
        draw_rates(ax, f"whole cube, d = {d}", curves)
    blocks = [
        paragraph(f"""
            Theory: the squared supremum of the error has exponent 2b/(2b + d) in n / log n, which
            also replaces n in the bandwidth. The supremum is over a lattice that holds the tip of
            `study.cusp` and the cube's edges ({plan.replicates(REPLICATES)} replicates), and
            again over the central half of each axis. The last column is the risk over the corners
            alone, as a share of the whole cube's, averaged over the sizes."""),
        table(["b", "d", "theory", "whole cube", "central half", "corners' share"], rows),
        paragraph(f"""
            The factor log n pays for a maximum over ever more windows. Where the corners' share is
            large, the maximum is over a fixed few, whose cut windows are the noisiest. Such a risk
            lacks the factor, which over these sizes adds {_log_gain(plan):.2f} to the fitted
            exponent."""),
    ]
    return Section("Supremum norm", blocks, figure, cells)
