"""Explains why a measured exponent is far from the theory's."""

from collections.abc import Sequence

import numpy as np

from lpdr_fast import study

from .page import Exponent, paragraph, plus_minus, table

_CHANCE = 2.5  # standard errors
_EXCESS = 2  # standard errors, one-sided
_NOTICEABLE = 0.03
_CAUSES = {
    "finite h": f"""the expected exponent is itself over {_NOTICEABLE} from the limit. Terms that
        fall faster still count, or a window's share of boundary, hole or jumps still changes.""",
    "few rows": f"""at the least n the risk is over {_EXCESS} errors above the expected one.
        Inverting a sparse window's moments adds variance of a higher order, and steepens the
        line.""",
    "chance": f"what is left is within {_CHANCE} errors of the expected exponent.",
}


def _diagnosis(cell: Exponent) -> list[object]:
    (sizes, risks, errors), pairs = cell.risks, cell.result.sizes
    expected = cell.population.squared_biases(pairs) + cell.population.variances(pairs)
    exponent = study.fit_rate(sizes, expected, errors=0 * sizes).exponent
    excess, noise = risks / expected, errors / expected
    causes = []
    if abs(exponent - cell.theory) > _NOTICEABLE:
        causes.append("finite h")
    gap = (cell.rate.exponent - exponent) / cell.rate.standard_error
    if gap > 0 and excess[0] - 1 > _EXCESS * noise[0]:
        causes.append("few rows")
    elif abs(gap) > _CHANCE:
        causes.append("unexplained")
    elif abs(cell.rate.exponent - exponent) > _NOTICEABLE:
        causes.append("chance")
    ends = [plus_minus(excess[i], noise[i]) for i in (0, -1)]
    return [cell.label, f"{cell.theory:.2f}", cell, f"{exponent:.2f}", *ends, ", ".join(causes)]


def blocks(cells: Sequence[Exponent]) -> list[str]:
    missed = [cell for cell in cells if cell.misses]
    diagnosed = [cell for cell in missed if cell.population is not None]
    others = [cell for cell in missed if cell.population is None]
    errors = np.array([cell.rate.standard_error for cell in cells])
    text = [
        paragraph(f"""
            An exponent is a limit, and the median Monte Carlo error here is
            {np.median(errors):.2f}. To tell slow convergence from chance, each miss is
            set beside the
            risk expected at the very sizes used: the noise-free squared bias plus the first-order
            variance, both by quadrature."""),
        table(
            [
                "case",
                "theory",
                "measured",
                "expected",
                "risk / expected, least n",
                "greatest n",
                "cause",
            ],
            map(_diagnosis, diagnosed),
        ),
        "\n".join(f"- *{name}*: " + " ".join(meaning.split()) for name, meaning in _CAUSES.items()),
    ]
    if others:
        text += [
            paragraph("""
                The other misses have no such formula. For a supremum over the whole cube, see the
                corners' share and the missing logarithm [above](#supremum-norm). Leaving out the
                least n shows what its sparse windows add."""),
            table(
                ["case", "theory", "measured", "without the least n"],
                [[cell.label, f"{cell.theory:.2f}", cell, _later(cell)] for cell in others],
            ),
        ]
    return text


def _later(cell: Exponent) -> str:
    sizes, risks, errors = (values[1:] for values in cell.risks)
    if len(sizes) < 2:
        return ""
    rate = study.fit_rate(sizes, risks, errors=errors, log_factor=cell.log_factor)
    return plus_minus(rate.exponent, rate.standard_error)
