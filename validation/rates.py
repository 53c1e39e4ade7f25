"""The exponent 2b/(2b + d): inside, integrated, at boundaries and across jumps."""

from itertools import product

from .page import Exponent, Section, draw_rates, panels, paragraph, table
from .plan import DIMENSIONS, SMOOTHNESS, Plan
from .risks import INTEGRATED_REPLICATES, POINTWISE_REPLICATES, at_cusp, integrated

CASES = [(b, d) for d, b in product(DIMENSIONS, SMOOTHNESS)]
Column = dict[tuple[float, int], Exponent]


def measure(plan: Plan) -> dict[str, Column]:
    return {
        "interior": {case: at_cusp(plan, "interior", *case) for case in CASES},
        "boundary": {case: at_cusp(plan, "boundary", *case, at="boundary") for case in CASES},
        "curved boundary": {
            (b, 2): at_cusp(plan, "curved boundary", b, 2, design="ring", at="boundary")
            for b in SMOOTHNESS
        },
        "on a jump": {case: at_cusp(plan, "on a jump", *case, design="steps") for case in CASES},
        "integrated": {case: integrated(plan, "integrated", *case) for case in CASES},
        "integrated, jumps": {
            case: integrated(plan, "integrated, jumps", *case, "steps") for case in CASES
        },
    }


def _bias(cell: Exponent) -> str:
    share = cell.squared_biases[-1] / cell.risks[1][-1]
    return f"{cell.bias_exponent:.2f} ({share:.{0 if share > 0.01 else 2}%})"


def section(plan: Plan) -> Section:
    columns = measure(plan)
    header = ["b", "d", "theory", *columns]
    risks, biases = [], []
    for case in CASES:
        lead = [*case, f"{columns['interior'][case].theory:.2f}"]
        cells = [column.get(case) for column in columns.values()]
        risks.append([*lead, *(cell or "" for cell in cells)])
        biases.append([*lead, *(_bias(cell) if cell else "" for cell in cells)])

    shown = ["interior", "boundary", "on a jump", "integrated"]
    figure, axes = panels(len(shown), len(DIMENSIONS))
    for ax, (d, name) in zip(axes, product(DIMENSIONS, shown), strict=True):
        draw_rates(ax, f"{name}, d = {d}", {f"b = {b}": columns[name][b, d] for b in SMOOTHNESS})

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
        paragraph("""
            With this bandwidth the variance has the right exponent whatever r is, so a risk that
            is mostly variance says little about smoothness. The next table isolates the bias, by
            fitting to a fine grid weighted by f and g in place of samples. It gives the exponent
            of the squared bias and, in brackets, its share of the risk at the largest n."""),
        table(header, biases),
    ]
    cells = [cell for column in columns.values() for cell in column.values()]
    return Section("Pointwise and integrated risk", blocks, figure, cells)
