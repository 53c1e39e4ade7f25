"""The multiplier bootstrap: draws of a fit's noise, from each row's influence on it."""

from typing import NamedTuple

import numpy as np

from ..data.samples import Sample
from ..kernels import influence
from ..kernels.launch import task_count
from .basis import Basis, count_terms
from .jets import Jets
from .local import KERNELS, LocalFit
from .ratio import Ratio
from .sums import Windows, workers_for
from .trees import build_tree

DRAWS = 600
_MOST_ROWS = 8192  # of each sample: a band needs only the correlations, which these settle
_CHUNK = 4096


class MultipliedRows(NamedTuple):
    """As in InfluenceJob."""

    columns: np.ndarray
    multipliers: np.ndarray


def multiplied_rows(
    places: np.ndarray, weights: np.ndarray, multipliers: np.ndarray
) -> MultipliedRows:
    """From rows in tree order, and multipliers of shape (draws, rows)."""
    padding = [(0, 0), (0, -len(weights) % influence.RUN)]
    runs = np.pad(multipliers, padding).reshape(len(multipliers), -1, influence.RUN)
    columns = np.pad(np.vstack([places, weights]), padding)
    return MultipliedRows(np.ascontiguousarray(columns), runs.swapaxes(0, 1).copy())


def influence_sums(
    rows: MultipliedRows,
    windows: Windows,
    terms: Basis,
    kernel: str,
    first: np.ndarray,
    second: np.ndarray | None,
    workers: int,
) -> np.ndarray:
    """Of shape (draws, points), for the influence weight x K x `first` x `second`."""
    if second is None:
        second = np.zeros_like(first)
        second[0] = 1
    _, per_unit, stretch = windows.scales
    draws = rows.multipliers.shape[1]
    job = influence.InfluenceJob(
        *rows,
        windows.tree.columns,
        windows.radii,
        windows.count,
        per_unit,
        stretch,
        terms.tables.factors,
        *KERNELS[kernel],
        first,
        second,
        np.zeros((draws, windows.radii.shape[1])),
    )
    workers = workers_for(windows.count * rows.multipliers.size, workers)
    influence.sum_influence(job, task_count(windows.count, influence.POINTS_PER_TASK), workers)
    return job.out[:, : windows.count]


def _gaussian_rows(fit: LocalFit, sample: Sample, rng: np.random.Generator) -> MultipliedRows:
    shard = sample.pilot.thinned(_MOST_ROWS)
    tree, order = build_tree(fit.view.coordinates(shard.columns), fit.view.metric, 16, 1)
    weights = np.ones(len(shard)) if shard.weights is None else shard.weights[order]
    weights = weights / weights.sum()
    multipliers = rng.standard_normal((DRAWS, len(shard))) * weights
    # Multipliers that sum to zero centre each row's influence.
    multipliers -= multipliers.sum(1, keepdims=True) * weights
    tilts = np.full(len(shard), (sample.size * weights @ weights) ** -0.5)
    if fit.view.tilt is not None:
        tilts *= fit.view.tilt.at(shard.columns, sample.is_numerator, fit.workers)[order]
    return multiplied_rows(tree.columns[:, : len(shard)], tilts, multipliers)


def greatest_deviations(
    ratio: Ratio, columns: np.ndarray, jets: Jets, rng: np.random.Generator
) -> np.ndarray:
    """For each draw, the estimate's largest error over the points, in standard errors."""
    fit, greatest = ratio.local, np.zeros(DRAWS)
    x, y = (_gaussian_rows(fit, sample, rng) for sample in (fit.numerator, fit.denominator))
    terms, wanted = fit.terms, count_terms(len(fit.bandwidth), jets.order)
    start_noise = None
    if ratio.start_covariance is not None:
        variances, directions = np.linalg.eigh(ratio.start_covariance)
        start_noise = (
            rng.standard_normal((DRAWS, len(variances))) * variances.clip(0) ** 0.5 @ directions.T
        )
    for windows, positions in fit.chunks(columns, wanted, _CHUNK):
        solved, points = fit.solved(windows, columns, positions, wanted), columns[:, positions]
        functionals, count = ratio.functionals(points, jets, wanted), len(positions)
        theta, first = solved.coefficients[: len(terms)], np.zeros_like(solved.numerator)
        bread = solved.bread.reshape(wanted, len(terms), -1)[..., :count]
        first[:, :count] = np.einsum("jp,jtp->tp", jets.derivatives(functionals)[0], bread)
        noise = influence_sums(x, windows, terms, fit.kernel, first, None, fit.workers)
        noise -= influence_sums(y, windows, terms, fit.kernel, first, theta, fit.workers)
        if start_noise is not None:
            series = (functionals * theta[:wanted, :count]).sum(1)
            noise += start_noise @ ratio.start_slopes(points, jets, series)[0]
        errors = np.sqrt(np.einsum("dp,dp->p", noise, noise) / DRAWS)
        # A window that the subsample misses is taken as independent of the others.
        noise[:, errors == 0] = rng.standard_normal((DRAWS, np.count_nonzero(errors == 0)))
        noise /= np.where(errors == 0, 1, errors)
        greatest = np.maximum(greatest, np.abs(noise, out=noise).max(1))
    return greatest
