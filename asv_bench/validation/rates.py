"""Measures the exponent 2b/(2b + d) inside, integrated, at boundaries and across jumps."""

from itertools import product

import numpy as np

from lpdr_fast import study

from .page import TOLERANCE, Exponent, Section, draw_rates, panels, paragraph, table
from .plan import DIMENSIONS, Plan
from .risks import INTEGRATED_REPLICATES, POINTWISE_REPLICATES, at_cusp, integrated

# The bias alone needs no samples, so it is measured in windows as narrow as its grid resolves.
NARROW = {1: (0.01, 0.005, 0.0025), 2: (0.1, 0.05, 0.025)}
Column = dict[tuple[float, int], Exponent]


def _measure(plan: Plan, cases: list[tuple[float, int]]) -> dict[str, Column]:
    return {
        "interior": {case: at_cusp(plan, "interior", *case) for case in cases},
        "boundary": {case: at_cusp(plan, "boundary", *case, at="boundary") for case in cases},
        "curved boundary": {
            (b, 2): at_cusp(plan, "curved boundary", b, 2, design="ring", at="boundary")
            for b in plan.smoothness
        },
        "on a jump": {case: at_cusp(plan, "on a jump", *case, design="steps") for case in cases},
        "integrated": {case: integrated(plan, "integrated", *case) for case in cases},
        "integrated, jumps": {
            case: integrated(plan, "integrated, jumps", *case, "steps") for case in cases
        },
    }


def _bias(cell: Exponent, b: float, d: int) -> str:
    sizes = np.array(NARROW[d]) ** -(2 * b + d)
    *biases, last = cell.population.squared_biases(
        [*zip(sizes, sizes, strict=True), cell.result.sizes[-1]]
    )
    exponent = study.fit_rate(sizes, biases).exponent
    share = last / cell.risks[1][-1]
    mark = "**" * (abs(exponent - cell.theory) > TOLERANCE)
    return f"{mark}{exponent:.2f}{mark} ({share:.{0 if share > 0.01 else 2}%})"


def section(plan: Plan) -> Section:
    cases = [(b, d) for d, b in product(DIMENSIONS, plan.smoothness)]
    columns = _measure(plan, cases)
    header = ["b", "d", "theory", *columns]
    risks, biases = [], []
    for case in cases:
        lead = [*case, f"{columns['interior'][case].theory:.2f}"]
        cells = [column.get(case) for column in columns.values()]
        risks.append([*lead, *(cell or "" for cell in cells)])
        biases.append([*lead, *(_bias(cell, *case) if cell else "" for cell in cells)])

    shown = ["interior", "boundary", "on a jump", "integrated"]
    figure, axes = panels(len(shown), len(DIMENSIONS))
    for ax, (d, name) in zip(axes, product(DIMENSIONS, shown), strict=True):
        draw_rates(
            ax, f"{name}, d = {d}", {f"b = {b}": columns[name][b, d] for b in plan.smoothness}
        )

    blocks = [
        paragraph(f"""
            Theory: the mean squared error falls with exponent 2b/(2b + d), at a point or
            integrated, at the boundary of an unknown support too, and whether or not f and g jump.
            Pointwise risks are taken at the tip of `study.cusp`
            ({plan.replicates(POINTWISE_REPLICATES)} replicates at each size). Integrated risks are
            those of `study.rough`, weighted by g ({plan.replicates(INTEGRATED_REPLICATES)}
            replicates). The support is the unit cube, or a ring for the curved boundary. The jumps
            are those of `design="steps"`."""),
        table(header, risks),
        paragraph(f"""
            With this bandwidth the variance has the right exponent whatever r is, so a risk that
            is mostly variance says little about smoothness. The next table isolates the bias, by
            fitting to a fine grid weighted by f and g in place of samples. It gives the exponent
            of the squared bias over the n at which h falls from {NARROW[1][0]} to
            {NARROW[1][-1]} (d = 1) or from {NARROW[2][0]} to {NARROW[2][-1]} (d = 2). In
            brackets is the squared bias as a share of the risk above,
            at n = {plan.sizes[-1]:,}."""),
        table(header, biases),
    ]
    cells = [cell for column in columns.values() for cell in column.values()]
    return Section("Pointwise and integrated risk", blocks, figure, cells)
