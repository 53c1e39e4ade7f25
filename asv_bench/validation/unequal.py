"""Checks that with unequal samples the smaller one sets the rate."""

from lpdr_fast import study

from .estimator import Estimator
from .page import Exponent, Section, draw_rates, panels, paragraph, span, table
from .plan import NODES, Plan
from .risks import with_expected_risk

B = 1.5
REPLICATES = 200


def section(plan: Plan) -> Section:
    problem, estimator = study.cusp(B), Estimator.for_smoothness(B)
    least, most = plan.sizes[0], plan.sizes[-1]
    settings = {
        "smaller": ([least // 4, least, 4 * least], max(most, 4 * least), problem.rate()),
        "larger": ([8 * least, 24 * least, 72 * least], least, 0.0),
    }
    figure, axes = panels(len(settings))
    rows, cells = [], []
    for ax, (which, (growing, fixed, theory)) in zip(axes, settings.items(), strict=True):
        curves = {}
        for grows, stays in ("nm", "mn"):
            sizes = [(k, fixed) if grows == "n" else (fixed, k) for k in growing]
            label = f"{grows} is the {which} and grows"
            result = plan.run(
                label,
                estimator.for_study(problem.d),
                problem,
                replicates=REPLICATES,
                sizes=sizes,
                nodes=NODES,
            )
            cell = Exponent(label, theory, result, against=grows)
            curves[f"{grows} grows"] = with_expected_risk(plan, cell, estimator, problem)
            rows.append(
                [f"{grows} = {span(growing)}", f"{stays} = {fixed:,}", f"{theory:.2f}", cell]
            )
        draw_rates(ax, f"the {which} sample grows", curves)
        cells += curves.values()
    axes[1].set_ylim(axes[0].get_ylim())
    blocks = [
        paragraph(f"""
            Theory: the smaller sample sets the rate, so adding to the larger one gives an exponent
            of zero. This is the integrated risk of `study.cusp({B})`, with h from min(n, m) and
            {plan.replicates(REPLICATES)} replicates."""),
        table(["growing", "fixed", "theory", "measured"], rows),
    ]
    return Section("Unequal samples", blocks, figure, cells)
