"""Turns a fitted term model into the `Start` that the engine runs and a file holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.prepare import Prepared
from ..engine.formula import Builder, Formula
from ..engine.start import GivenRatio, Part, Start
from .features import Names
from .model import TermModel
from .solver import Fit


def start_of(
    fit: Fit,
    absorbed: Sequence[Prepared],
    name: Any,
    names: Names,
    given: GivenRatio | None,
    bounds: tuple[float, float],
) -> Start:
    """The `absorbed` columns are a local fit's axes."""
    model, covariance = fit.model, _covariance_beyond(fit, absorbed)
    return Start(
        name, model.logarithm, _noise(model), covariance, *_parts(model, names), bounds, given
    )


def start_as_given(name: Any, names: Names, given: GivenRatio) -> Start:
    model = TermModel(given_column=len(names.schema))
    return Start(
        name, model.logarithm, _noise(model), np.zeros((1, 1)), *_parts(model, names), given=given
    )


def _covariance_beyond(fit: Fit, absorbed: Sequence[Prepared]) -> np.ndarray:
    """The part of the coefficients' covariance that a local fit does not have in its own.

    That is the difference between two nested models. With no local fit the intercept loses
    1/n + 1/m, since the samples' sizes are fixed (Prentice and Pyke).
    """
    within = [w for m in fit.members for w in m.term.within(absorbed, len(m.coefficients))]
    is_inside, covariance = np.array([True, *within]), fit.covariance.copy()
    inside, outside = is_inside.nonzero()[0], (~is_inside).nonzero()[0]
    cross = covariance[inside][:, outside]
    explained = (
        cross @ np.linalg.solve(covariance[outside][:, outside], cross.T) if len(outside) else 0
    )
    if len(inside) == 1:
        n, m = (part.sum() for part in np.split(fit.rows.weights, [fit.rows.split]))
        fixed = min(fit.state.weights[0].sum() * (1 / n + 1 / m), 1) if len(outside) else 1
        explained = fixed * explained + (1 - fixed) * covariance[0, 0]
    covariance[inside[:, None], inside] = explained
    return (covariance + covariance.T) / 2  # exactly symmetric, since a file keeps one half


def _noise(model: TermModel) -> Formula:
    b = Builder()
    variances = [v for m in model.members for v in m.term.variance(b, m.coefficients)]
    variances += [own.variance(b) for own in model.sparse]
    return b.formula([*model.write_design(b), b.sum(variances, np.ones(len(variances)))])


def _parts(model: TermModel, names: Names) -> tuple[Formula, tuple[Part, ...]]:
    b = Builder()
    found = [pair for member in model.members for pair in member.term.parts(b, member, names)]
    for levels in model.used_rare:
        found.append(
            (Part("column", levels.column.columns, names.of(levels.column)), levels.write(b))
        )
    found += [(grid.part(names), grid.write(b)) for grid in model.grids]
    if model.given_column >= 0:
        part = Part("column", (model.given_column,), names.labels[-1])
        found.append((part, b.column(model.given_column)))
    return _merged(b, [(part, register, 1.0) for part, register in found])


def _merged(b: Builder, found: list[tuple[Part, int, float]]) -> tuple[Formula, tuple[Part, ...]]:
    pieces: dict[Part, list[tuple[int, float]]] = {}
    for part, register, factor in found:
        pieces.setdefault(part, []).append((register, factor))
    return b.formula([b.sum(*zip(*own, strict=True)) for own in pieces.values()]), tuple(pieces)


def averaged(first: Start, second: Start, share: float) -> Start:
    """`share` of the first's logarithm, and the rest of the second's.

    Their errors are taken to go together, so their variances are averaged too.
    """
    starts, shares = (first, second), (share, 1 - share)
    b = Builder()
    logs = [b.ramp(b.include(s.logarithm)[0], s.bounds, s.bounds) for s in starts]
    logarithm, b = b.formula([b.sum(logs, shares)]), Builder()
    noises = [b.include(start.noise) for start in starts]
    noise = b.formula(
        [*noises[0][:-1], *noises[1][:-1], b.sum([own[-1] for own in noises], shares)]
    )
    size, b = len(first.covariance), Builder()
    covariance = np.zeros((len(noise.outputs) - 1,) * 2)
    covariance[:size, :size], covariance[size:, size:] = (
        share * first.covariance,
        (1 - share) * second.covariance,
    )
    found = [
        (part, register, factor)
        for start, factor in zip(starts, shares, strict=True)
        for part, register in zip(start.parts, b.include(start.shares), strict=True)
    ]
    return Start(second.name, logarithm, noise, covariance, *_merged(b, found), given=second.given)
