"""Measures tail probabilities of the pointwise error."""

import numpy as np
from scipy.stats import norm

from lpdr_fast import study

from .estimator import Estimator
from .page import Section, panels, paragraph, plus_minus, table
from .plan import Plan

B = 1.5
REPLICATES = 4000
MULTIPLES = np.array([2, 3, 4])


def section(plan: Plan) -> Section:
    problem, sizes = study.cusp(B), plan.sizes[:2]
    points = {"interior": problem.point, "boundary": problem.design.boundary_point}
    estimator = Estimator.for_smoothness(B)
    result = plan.run(
        "tails",
        estimator.for_study(problem.d),
        problem,
        replicates=REPLICATES,
        sizes=sizes,
        points=points,
    )
    rows = [
        ["Chebyshev's bound", *(f"{100 / t**2:.2f}" for t in MULTIPLES)],
        ["normal law", *(f"{200 * norm.sf(t):.2f}" for t in MULTIPLES)],
    ]
    figure, axes = panels(len(points))
    for ax, place in zip(axes, points, strict=True):
        curves = {}
        for index, n in enumerate(sizes):
            scale = result.summary(place, size=n).risk ** 0.5
            chances, errors = result.tail(scale * MULTIPLES, place, size=n)
            rows.append([f"{place}, n = {n:,}", *map(plus_minus, 100 * chances, 100 * errors)])
            curves[f"n = {n:,}"] = study.Study(((n, n),), result.targets, result.values[[index]])
        study.plot_tail(curves, place, ax=ax).set_title(place)
    blocks = [
        paragraph(f"""
            Theory: the error has exponential tails, where its mean square alone would give only
            Chebyshev's bound. The table gives the chance, in percent, that the error exceeds t
            times its root mean square (`study.cusp({B})`, {plan.replicates(REPLICATES):,}
            replicates). In the picture, an exponential tail is a line that is straight or bends
            down."""),
        table(["", *(f"t = {t}" for t in MULTIPLES)], rows),
    ]
    return Section("Tail probabilities", blocks, figure)
