"""Measures the automatic fit's error and intervals on twelve smooth problems, beside five peers.

python -m asv_bench.compare.accuracy [--only sine1 bump2] [--replicates 40] [--locfit]
"""

import argparse

import numpy as np

import lpdr_fast as lp
from lpdr_fast import study

from ..benchmarks.cases import hellinger_error
from . import reference
from .locfit import run_locfit
from .reference import Intervals, draw

_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_CIRCLE = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]
BOUNDARIES = {"sine1": np.array([[0.0], [1.0]]), "annulus2": np.r_[_CIRCLE, 0.4 * _CIRCLE]}
SIZES = 2000, 100_000
_POINTS = 200  # of each sample, at which intervals are judged


def relative_error(name: str, rows: int) -> float:
    peers, errors = reference.SMOOTH_ERRORS.loc[name, rows], []
    for seed in range(int(peers.seeds)):
        x, y, points, truth = draw(name, rows, seed)
        errors.append(hellinger_error(lp.fit(x, y).predict(points), truth))
    return np.mean(errors) / reference.best_error(peers)


def our_intervals(name: str, replicates: int) -> tuple[Intervals, Intervals]:
    """Returns the intervals at points drawn from g, and those on the boundary."""
    problem, found = study.get_problem(name), (Intervals(), Intervals())
    for seed in range(replicates):
        x, y, points, _ = draw(name, SIZES[0], seed)
        model = lp.fit(x, y)
        for intervals, at in zip(found, (points[:_POINTS], BOUNDARIES.get(name)), strict=True):
            if at is not None:
                estimate = model.estimate(at)
                intervals.add(estimate.value, *estimate.confidence_interval(), problem.ratio(at))
    return found


def locfit_figures(name: str) -> list[float]:
    """Returns its coverage and half-width in five samples. It fails beyond three dimensions."""
    if study.get_problem(name).d > 3:
        return [np.nan, np.nan]
    intervals = Intervals()
    for seed in range(5):
        x, y, points, truth = draw(name, SIZES[0], seed)
        _, centre, error = run_locfit(x, y, points[:_POINTS], tuned=True, errors=True)
        intervals.add(*np.exp(centre + np.outer([0, -1.96, 1.96], error)), truth[:_POINTS])
    return [intervals.coverage, intervals.half_width]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=reference.SMOOTH, default=reference.SMOOTH)
    parser.add_argument("--sizes", nargs="+", type=int, choices=SIZES, default=SIZES)
    parser.add_argument("--replicates", type=int, default=40, help="for intervals; 0 skips them")
    parser.add_argument("--locfit", action="store_true", help="add its intervals; needs R")
    options = parser.parse_args(arguments)
    columns = [f"error, {rows:,}" for rows in options.sizes]
    if options.replicates:
        columns += [*reference.INTERVAL_COLUMNS, "coverage at boundary", "half-width"]
    if options.locfit:
        columns += ["locfit coverage", "locfit half-width"]
    reference.print_header("problem", *columns)
    errors, figures = {rows: {} for rows in options.sizes}, []
    for name in options.only:
        cells = [errors[rows].setdefault(name, relative_error(name, rows)) for rows in errors]
        if options.replicates:
            inside, edge = our_intervals(name, options.replicates)
            figures.append(inside.figures())
            cells += [*figures[-1], edge.coverage if edge.samples else np.nan, inside.half_width]
        reference.print_row(name, *cells, *(locfit_figures(name) if options.locfit else []))
    print()
    for rows, found in errors.items():
        print(f"Score at {rows:,} rows: {reference.score(found):.3f}")
    if figures:
        reference.print_interval_totals(figures)


if __name__ == "__main__":
    main()
