"""Defines the parts that a section of the page is made of."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator

from lpdr_fast import study

from .population import Population

TOLERANCE = 0.1


@dataclass(frozen=True)
class Exponent:
    """Holds a measured rate and the theory's. `population` tells what risk to expect."""

    label: str
    theory: float
    result: study.Study
    target: str | None = None
    log_factor: bool = False
    against: str = "smaller"
    population: Population | None = None

    @property
    def risks(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.result.risks(self.target, against=self.against)

    @property
    def rate(self) -> study.Rate:
        return self.result.rate(self.target, against=self.against, log_factor=self.log_factor)

    @property
    def misses(self) -> bool:
        return abs(self.rate.exponent - self.theory) > TOLERANCE

    def __str__(self) -> str:
        text = plus_minus(self.rate.exponent, self.rate.standard_error)
        return f"**{text}**" if self.misses else text


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str]
    figure: Figure
    exponents: Sequence[Exponent] = ()


def plus_minus(value: float, error: float, digits: int = 2) -> str:
    return f"{value:z.{digits}f} ± {error:.{digits}f}"


def span(sizes: Sequence[int]) -> str:
    return f"{min(sizes):,} to {max(sizes):,}"


def paragraph(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 100, break_on_hyphens=False)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def panels(columns: int, rows: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(min(4.2 * columns, 12), 3 * rows + 0.3), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def draw_rates(ax: Axes, title: str, curves: dict[str, Exponent]) -> None:
    """Draws measured risks as dots, and through their centre a line of the theory's slope."""
    for label, curve in curves.items():
        sizes, risks, errors = curve.risks
        line = study.Rate(curve.theory, 0, 1, curve.log_factor).predict(sizes)
        (drawn,) = ax.plot(sizes, line * np.exp(np.log(risks / line).mean()), lw=1, label=label)
        ax.errorbar(sizes, risks, 2 * errors, fmt="o", markersize=3, color=drawn.get_color())
    ax.set(xscale="log", yscale="log", title=title, xlabel="sample size", ylabel="risk")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 3)))
        axis.set_major_formatter("{x:g}")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.minorticks_off()
    if not ax.figure.legends:  # every panel of a figure has the same curves
        handles, labels = ax.get_legend_handles_labels()
        ax.figure.legend(handles, labels, loc="outside lower center", ncols=len(labels))
