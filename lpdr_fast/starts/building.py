"""Turns a fitted model of terms into a `Start`, which the engine can run and a file can hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ..data.prepare import Prepared
from ..engine.formulas.formula import Builder, Formula
from ..engine.formulas.start import GivenRatio, Start, StartPart
from .features import Names
from .model import TermModel
from .solver import TermFit
from .term import part_of


def start_of(
    fit: TermFit,
    local_columns: Sequence[Prepared],
    name: Any,
    names: Names,
    given: GivenRatio | None,
    bounds: tuple[float, float],
) -> Start:
    """Returns the start of a fit, for use under a local fit along the `local_columns`, if any."""
    model = fit.model
    covariance = _covariance_beyond(fit, local_columns)
    values, parts = _parts(model, names)
    return Start(name, model.logarithm, _noise(model), covariance, values, parts, bounds, given)


def start_as_given(name: Any, names: Names, given: GivenRatio) -> Start:
    """Returns the user's own start, with nothing added and no uncertainty."""
    model = TermModel(given_column=len(names.schema))
    values, parts = _parts(model, names)
    return Start(name, model.logarithm, _noise(model), np.zeros((1, 1)), values, parts, given=given)


def _covariance_beyond(fit: TermFit, local_columns: Sequence[Prepared]) -> np.ndarray:
    """Returns the part of the coefficients' covariance that a local fit's variance does not hold.

    A local fit estimates again the coefficients that act within its columns. So what is left is the
    difference between two nested models: the full one, and the one of those coefficients alone.
    """
    is_local = [True]  # Every local fit has an intercept.
    for fitted in fit.fitted_terms:
        is_local += fitted.term.acts_within(local_columns, len(fitted.coefficients))
    local, others = np.flatnonzero(is_local), np.flatnonzero(np.logical_not(is_local))
    covariance = fit.covariance.copy()
    left: Any = 0
    if len(others):
        cross = covariance[local][:, others]
        left = cross @ np.linalg.solve(covariance[others][:, others], cross.T)
        if len(local) == 1:
            # The sizes of the samples are fixed, which takes just 1/n + 1/m from the intercept's
            # variance (Prentice and Pyke). That is this share of its conditional variance.
            n, m = (weights.sum() for weights in fit.rows.weights_by_sample)
            share = min(fit.state.weights[0].sum() * (1 / n + 1 / m), 1)
            left = share * left + (1 - share) * covariance[0, 0]
    covariance[local[:, None], local] = left
    # It must be exactly symmetric, since a file keeps one half.
    return (covariance + covariance.T) / 2


def _noise(model: TermModel) -> Formula:
    """Returns `Start.noise`: the design, and then the variance of soft cuts and sparse effects."""
    b = Builder()
    variances = []
    for fitted in model.fitted_terms:
        variances += fitted.term.variance(b, fitted.coefficients)
    variances += [effects.variance(b) for effects in model.sparse_effects]
    return b.formula([*model.write_design(b), b.sum(variances, np.ones(len(variances)))])


def _parts(model: TermModel, names: Names) -> tuple[Formula, tuple[StartPart, ...]]:
    """Returns a formula with an output for each part that `explain` lists, and those parts."""
    b = Builder()
    pieces: list[tuple[StartPart, int]] = []
    for fitted in model.fitted_terms:
        pieces += fitted.term.parts(b, fitted, names)
    for levels in model.used_rare:
        pieces.append((part_of("column", [levels.column], names), levels.write(b)))
    pieces += [(grid.part(names), grid.write(b)) for grid in model.grids]
    if model.given_column >= 0:
        part = StartPart("column", (model.given_column,), names.labels[-1])
        pieces.append((part, b.column(model.given_column)))
    return _summed_by_part(b, [(part, register, 1.0) for part, register in pieces])


def _summed_by_part(
    b: Builder, pieces: list[tuple[StartPart, int, float]]
) -> tuple[Formula, tuple[StartPart, ...]]:
    """Adds up the pieces of each distinct part. A piece is a part, a register and its factor."""
    registers: dict[StartPart, list[int]] = {}
    factors: dict[StartPart, list[float]] = {}
    for part, register, factor in pieces:
        registers.setdefault(part, []).append(register)
        factors.setdefault(part, []).append(factor)
    outputs = [b.sum(registers[part], factors[part]) for part in registers]
    return b.formula(outputs), tuple(registers)


def averaged(first: Start, second: Start, share: float) -> Start:
    """Returns the start whose logarithm is `share` of the first's, and the rest of the second's.

    Their errors are taken to go together, so their variances are averaged too.
    """
    starts, shares = (first, second), (share, 1 - share)

    b = Builder()
    clipped = [b.ramp(b.include(s.logarithm)[0], s.bounds, s.bounds) for s in starts]
    logarithm = b.formula([b.sum(clipped, shares)])

    b = Builder()
    *first_design, first_variance = b.include(first.noise)
    *second_design, second_variance = b.include(second.noise)
    variance = b.sum([first_variance, second_variance], shares)
    noise = b.formula([*first_design, *second_design, variance])
    covariance = block_diag(share * first.covariance, (1 - share) * second.covariance)

    b = Builder()
    pieces = [
        (part, register, factor)
        for start, factor in zip(starts, shares, strict=True)
        for part, register in zip(start.parts, b.include(start.shares), strict=True)
    ]
    values, parts = _summed_by_part(b, pieces)
    return Start(second.name, logarithm, noise, covariance, values, parts, given=second.given)
