"""Compares with a ratio of kernel density estimates, where f and g are not smooth."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from lpdr_fast import study

from .estimator import Estimator
from .page import Section, draw_rates, panels, paragraph, plus_minus, table
from .plan import DIMENSIONS, Plan
from .risks import pointwise

B = 2.5
PLACES = ("boundary", "one jump")


class OneJump(study.Design):
    """Its density on the unit cube is 1.6 up to the middle of the first axis, and 0.4 beyond."""

    def transform(self, unit: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(unit[:, 0], [0, 0.8, 1], [0, 0.5, 1]), unit[:, 1:]])

    def density(self, points: ArrayLike) -> np.ndarray:
        first = np.reshape(points, (-1, self.d))[:, 0]
        return np.where(first < 0.5, 1.6, 0.4) * study.Uniform(self.d).density(points)


def _problem(place: str, d: int) -> study.Problem:
    if place == "boundary":
        return study.cusp(B, d=d, at="boundary")
    return replace(study.cusp(B, d=d), design=OneJump(d))


def _relative_risk(result: study.Study, reference: study.Study) -> str:
    above, below = result.draws()["loss"], reference.draws()["loss"]
    ratio = above.mean() / below.mean()
    # The replicates are paired, so the delta method applies to their difference.
    error = np.std(above - ratio * below, ddof=1) / below.mean() / len(below) ** 0.5
    return plus_minus(ratio, error)


def section(plan: Plan) -> Section:
    figure, axes = panels(len(PLACES) * len(DIMENSIONS))
    rows, cells = [], []
    for ax, (d, place) in zip(axes, product(DIMENSIONS, PLACES), strict=True):
        problem, label = _problem(place, d), f"{place}, b = {B}, d = {d}"
        local = pointwise(plan, label, problem, Estimator.for_smoothness(B), problem.rate())
        if place != "boundary":  # which the first section has counted
            cells.append(local)
        curves = {"local quadratic": local}
        for name, smoothness in {"same h": B, "own h": 1}.items():
            label, theory = f"kernel ratio, {name}, {place}, d = {d}", 2 / (2 * smoothness + d)
            cell = pointwise(plan, label, problem, Estimator(0, smoothness), theory)
            curves[f"kernel ratio, {name}"] = cell
            cells.append(cell)
        rows += [
            [
                f"{place}, d = {d}" if cell is local else "",
                name,
                f"{cell.theory:.2f}",
                cell,
                "1" if cell is local else _relative_risk(cell.result, local.result),
            ]
            for name, cell in curves.items()
        ]
        draw_rates(ax, f"{place}, d = {d}", curves)
    blocks = [
        paragraph(f"""
            Degree 0 is the ratio of two kernel density estimates. At a boundary or a jump its
            window is lopsided, so its bias is of order h however smooth r is. With the same h as
            the local polynomial its exponent is 2/(2b + d). With its own best order,
            h = n^(-1/(2 + d)), it is 2/(2 + d). Here b = {B}. The design has one jump, since a
            window that spans several of the `"steps"` is hardly lopsided. A better exponent need
            not mean a smaller risk at a given n, so the last column compares the risks."""),
        table(
            ["place", "estimator", "theory", "measured", f"relative risk, n = {plan.sizes[-1]:,}"],
            rows,
        ),
    ]
    return Section("Against a ratio of kernel density estimates", blocks, figure, cells)
