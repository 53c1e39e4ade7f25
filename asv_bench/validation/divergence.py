"""Measures the parametric rate of the KL divergence, with and without debiasing."""

import numpy as np

import lpdr_fast as lp
from lpdr_fast import study

from .estimator import Estimator
from .page import Exponent, Section, draw_rates, panels, paragraph, plus_minus, span, table
from .plan import DIMENSIONS, Plan

B = 1.5
REPLICATES = 150
ESTIMATOR = Estimator.for_smoothness(B)


def debiased(x: np.ndarray, y: np.ndarray) -> lp.Divergence:
    return lp.kl_divergence(x, y, **ESTIMATOR.options(*x.shape))


def plain(x: np.ndarray, y: np.ndarray) -> float:
    with np.errstate(divide="ignore"):
        value = np.log(ESTIMATOR.fit(x, y).predict(x)).mean()
    # A ratio clipped to zero at one row leaves no answer, which the runner counts as a failure.
    return float(value) if np.isfinite(value) else np.nan


def section(plan: Plan) -> Section:
    sizes = [n // 4 for n in plan.sizes] if not plan.quick else plan.sizes
    figure, axes = panels(len(DIMENSIONS))
    rows, cells, failures = [], [], 0
    for ax, d in zip(axes, DIMENSIONS, strict=True):
        problem, curves = study.rough(B, d=d), {}
        for name, estimator in {"debiased": debiased, "plain": plain}.items():
            label = f"KL, {name}, d = {d}"
            result = plan.run(
                label, estimator, problem, replicates=REPLICATES, sizes=sizes, truth=problem.kl
            )
            cell = curves[name] = Exponent(label, 1.0, result)
            found, bound = result.summary(), problem.kl_bound(sizes[-1])
            root = found.risk**0.5
            coverage = plus_minus(found.coverage, found.coverage_error)
            rows.append(
                [
                    d,
                    name,
                    cell,
                    plus_minus(root / bound, found.risk_error / (2 * root * bound)),
                    plus_minus(found.bias / bound, found.bias_error / bound),
                    "" if np.isnan(found.coverage) else coverage,
                ]
            )
        ax.plot(sizes, [problem.kl_bound(n) ** 2 for n in sizes], "k:", label="efficiency bound")
        draw_rates(ax, f"d = {d}", curves)
        cells.append(curves["debiased"])
        failures += sum(row["failures"] for row in curves["plain"].result.table())
    blocks = [
        paragraph(f"""
            Theory: when b > d/2 the debiased estimate, `lp.kl_divergence`, has the parametric
            exponent 1. The plain estimate, the mean of log `predict` over the numerator rows, is
            held against the same exponent. The problem is `study.rough({B})`, with n from
            {span(sizes)} ({plan.replicates(REPLICATES)} replicates).
            The last three columns are at the largest n,
            and the bound is the efficient standard error."""),
        table(["d", "estimate", "exponent", "RMSE / bound", "bias / bound", "95% coverage"], rows),
        paragraph(f"""
            With a uniform g, smoothing preserves the integral of r away from the edges, which
            cancels the plain estimate's first-order bias. So compare the biases as well as the
            exponents.
            The plain estimate has no value when `predict` is zero at a numerator row. That left
            {failures} replicates out of its risks."""),
    ]
    return Section("Kullback-Leibler divergence", blocks, figure, cells)
