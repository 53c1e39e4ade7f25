"""Draws a fit's noise by the multiplier bootstrap, for simultaneous confidence bands.

To first order, the error of a fit is the sum of its rows' influences (see `kernels.covariance`).
One draw of that error multiplies each influence by a standard normal number, which is the same at
every point. The error of the start is drawn from its normal posterior.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...data.samples import Sample, sample_of
from ...kernels import influence
from ...kernels.binning import CLASS_WEIGHTED, SIZE, SQUARE, SQUARE_CLASS_WEIGHTED, TOTALS, WEIGHT
from ...kernels.launch import task_count, workers_for
from ..binning.lattice import CellLattice, bin_samples
from ..formulas.jets import Jets
from ..moments.basis import Basis, count_terms
from ..moments.circles import images
from ..moments.groups import sort_by_group
from ..moments.sums import Windows
from ..moments.trees import build_tree
from .local import KERNELS, LocalEvaluator, LocalFit
from .ratio import Ratio

DRAWS = 600
_MOST_ROWS = 8192  # A band needs only correlations, and so many rows of each sample settle those.
_CHUNK = 4096  # The noise is held for so many points at a time.


class MultipliedRows(NamedTuple):
    """Rows and their multipliers, laid out as the first two fields of an `InfluenceJob`."""

    columns: np.ndarray
    multipliers: np.ndarray


def multiplied_rows(
    places: np.ndarray, weights: np.ndarray, multipliers: np.ndarray, strata: Any = 0
) -> MultipliedRows:
    """Lays out rows that are in tree order, with multipliers of shape (draws, rows)."""
    padding = [(0, 0), (0, -len(weights) % influence.RUN)]
    runs = np.pad(multipliers, padding).reshape(len(multipliers), -1, influence.RUN)
    columns = np.pad(np.vstack([places, weights, strata + np.zeros_like(weights)]), padding)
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
    """Returns the sums of multiplier x influence over the rows, of shape (draws, points).

    The influence is weight x K x `first` x `second`. Those two are the coefficients of polynomials
    about each point, and `second` may be None for the constant 1.
    """
    if second is None:
        second = np.zeros_like(first)
        second[0] = 1
    _, per_scale, stretch = windows.scales
    draws, strata = rows.multipliers.shape[1], np.zeros_like(windows.radii)
    if windows.groups.keys is not None:
        strata[0, : windows.count] = windows.groups.keys.repeat(windows.groups.sizes)
    job = influence.InfluenceJob(
        *rows,
        windows.places,
        windows.radii,
        strata,
        windows.count,
        per_scale,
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
    """Returns a sample's cells, with normal draws of the noise in their class-weighted sums.

    If the fit has no cells, each row of a subsample is a cell.
    """
    cells, strata = fit.cells, np.zeros(1, dtype=np.int64)
    side = 0 if sample.is_numerator else 1
    if cells is None:
        x, y = (
            sample_of(s.pilot.thinned(_MOST_ROWS), s.is_numerator, s.counts)
            for s in (fit.numerator, fit.denominator)
        )
        [([cells], _)] = bin_samples((x, y), [CellLattice([fit.view], [])], fit.workers)
        if fit.view.has_strata:
            strata = fit.view.strata(np.hstack([x.pilot.columns, y.pilot.columns]))
    [noisy] = (cells.sums[side, SQUARE] > 0).nonzero()
    strata = np.broadcast_to(strata, len(cells))[noisy]
    by_stratum, groups = sort_by_group(strata)
    sums = cells.sums[side][:, noisy[by_stratum]]
    places = sums[TOTALS : TOTALS + cells.axes] / sums[SIZE]
    tree, order = build_tree(places, fit.view.metric, 16, 1, offsets=groups.offsets)
    sums = sums[:, order]
    total, spread = sums[WEIGHT].sum(), np.sqrt(sums[SQUARE])
    draws = rng.standard_normal((DRAWS, len(order)))
    # The sample's size is fixed, which centres each row's influence.
    multipliers = draws * spread - np.outer(
        draws @ (sums[SQUARE_CLASS_WEIGHTED] / spread), sums[CLASS_WEIGHTED] / total
    )
    scale = (sample.size * total / (sample.design_effect if fit.cells else 1)) ** -0.5
    if not sample.is_numerator:
        scale /= fit.view.odds
    if fit.view.start is None:
        scale *= 1 + fit.view.odds
    places, weights = tree.columns[:, : len(order)], np.full(len(order), scale)
    return multiplied_rows(places, weights, multipliers, strata[by_stratum])


def _local_noise(
    ratio: Ratio, fit: LocalFit, columns: np.ndarray, jets: Jets, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray | slice, np.ndarray, np.ndarray]]:
    """Yields, for each chunk of points, their positions, the series of r, and draws of noise."""
    x, y = (_gaussian_rows(fit, sample, rng) for sample in ratio.samples)
    terms, points = fit.terms, ratio.points(columns)
    wanted = count_terms(len(fit.bandwidth), jets.order)
    evaluator = LocalEvaluator([fit], points)
    for window_set in evaluator.window_sets(wanted, _CHUNK):
        [[solved]] = evaluator.solved(window_set, wanted)
        positions, count, theta = window_set.positions, window_set.count, solved.coefficients
        series, functionals = ratio.linearised(
            columns[:, positions], points.take(positions), jets, theta[:wanted, :count]
        )
        # The estimate moves by c' times the change in theta, so a row's influence is K c' S^-1 p.
        bread = solved.bread.reshape(wanted, len(terms), -1)[..., :count]
        first = np.zeros_like(solved.sums)
        first[:, :count] = np.einsum("jp,jtp->tp", jets.slopes(series, functionals)[0], bread)
        noise = np.zeros((DRAWS, count))
        for [image] in images(window_set.windows, fit.view.periods):
            noise += influence_sums(x, image, terms, fit.kernel, first, None, fit.workers)
            noise -= influence_sums(y, image, terms, fit.kernel, first, theta, fit.workers)
        yield positions, series, noise


def _no_noise(
    ratio: Ratio, columns: np.ndarray, jets: Jets
) -> Iterator[tuple[np.ndarray | slice, np.ndarray, np.ndarray]]:
    """Yields what `_local_noise` does, for a ratio that has no local fit."""
    for positions in np.array_split(np.arange(columns.shape[1]), columns.shape[1] // _CHUNK + 1):
        part = columns[:, positions]
        series, _ = ratio.linearised(part, ratio.points(part), jets, np.ones((1, 1)))
        yield positions, series, np.zeros((DRAWS, len(positions)))


def greatest_deviations(
    ratio: Ratio, columns: np.ndarray, jets: Jets, rng: np.random.Generator
) -> np.ndarray:
    """Returns each draw's largest error over the points, in standard errors."""
    greatest, coefficients = np.zeros(DRAWS), None
    if ratio.start is not None:
        variances, directions = np.linalg.eigh(ratio.start.covariance)
        coefficients = (
            rng.standard_normal((DRAWS, len(variances))) * variances.clip(0) ** 0.5 @ directions.T
        )
    if ratio.local is None:
        chunks = _no_noise(ratio, columns, jets)
    else:
        chunks = _local_noise(ratio, ratio.local, columns, jets, rng)
    for positions, series, noise in chunks:
        if coefficients is not None:
            slopes, others = ratio.start_noise(columns[:, positions], jets, series)
            noise += coefficients @ slopes[0] + rng.standard_normal(noise.shape) * others[0]
        errors = np.sqrt(np.einsum("dp,dp->p", noise, noise) / DRAWS)
        # A window that the subsample misses is taken as independent of the others.
        noise[:, errors == 0] = rng.standard_normal((DRAWS, np.count_nonzero(errors == 0)))
        noise /= np.where(errors == 0, 1, errors)
        greatest = np.maximum(greatest, np.abs(noise, out=noise).max(1))
    return greatest
