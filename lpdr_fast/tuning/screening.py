"""Ranks the axes by how much the start's residuals depend on them, alone or in pairs."""

import itertools
import math

import numpy as np

from ..data.samples import Sample
from ..engine.start import Tilt
from ..kernels.binning import TILTED, WEIGHT_SQUARE
from .lattice import Lattices, bin_samples, edge_table
from .survey import Survey

MOST_AXES = 5  # that a tuned local fit works on
_MOST_PAIRED = 64  # with more columns, the pairs would cost more than the fit
_COARSE = 4
_ALWAYS_TRIED = 3


def _z_score(chi_square: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Wilson and Hilferty's normal approximation; 0 where there is no freedom."""
    variance = 2 / (9 * np.maximum(freedom, 1))
    root = np.cbrt(np.maximum(chi_square, 0) / np.maximum(freedom, 1))
    return np.where(freedom > 0, (root - 1 + variance) / np.sqrt(variance), 0)


def _chi_square(tables: np.ndarray, over: tuple[int, ...]) -> np.ndarray:
    """The statistic and its number of cells, from tables of residuals and of their variances."""
    residual, variance = tables
    return np.array([(residual**2 / (variance + 1e-300)).sum(over), (variance > 0).sum(over)])


def rank_axes(
    samples: tuple[Sample, Sample], survey: Survey, tilt: Tilt | None, workers: int
) -> tuple[np.ndarray, int]:
    """The most promising axes, best first, and how many of them are worth a trial."""
    axes, count, size = survey.axes, len(survey.axes), _COARSE**2
    if count < 2:
        return axes, count
    if count <= _ALWAYS_TRIED and not all(sample.is_whole for sample in samples):
        samples = (
            samples[0].of_pilot(),
            samples[1].of_pilot(),
        )  # the order alone is not worth a pass
    pairs = list(itertools.combinations(range(count), 2)) if count <= _MOST_PAIRED else []
    cuts = [survey.edges(axis, bins) for bins in (_COARSE, size) for axis in axes]
    spans = np.array([(i, i) for i in range(2 * count)] + pairs)
    strides = np.array([(1, 0, 0)] * (2 * count) + [(_COARSE, 1, 0)] * len(pairs))
    strides[:, 2] = size * np.arange(len(spans))
    plan = Lattices(np.tile(axes, 2), edge_table(cuts), spans, strides, size * len(spans), False)
    [(x, y)] = bin_samples(samples, survey.scaling, [plan], tilt, workers)
    tables = np.array([x[TILTED] - y[TILTED], x[WEIGHT_SQUARE] + y[WEIGHT_SQUARE]])
    statistic, cells = _chi_square(tables.reshape(2, -1, size), (1,))
    alone = _z_score(statistic[: 2 * count], cells[: 2 * count] - 1).reshape(2, count).max(0)
    given = np.tile(alone[:, None], count)  # given[i, j]: the evidence for i once j is in
    paired = slice(2 * count, None)
    for i, j in (spans[paired].T, spans[paired].T[::-1]):
        given[i, j] = _z_score(statistic[paired] - statistic[j], cells[paired] - cells[j])
    # The largest of many scores is high by chance.
    chance = math.sqrt(2 * math.log(count))
    overall = np.maximum(alone, given.max(1) - 0.5 * chance)
    chosen, evidence = [int(overall.argmax())], [overall.max()]
    while len(chosen) < min(count, MOST_AXES):
        scores = np.maximum(given[:, chosen].max(1), 0.5 * overall)
        scores[chosen] = -np.inf
        chosen.append(int(scores.argmax()))
        evidence.append(scores.max())
    worthwhile = 1 + int(np.cumprod(np.array(evidence[1:]) > chance + 0.3).sum())
    return axes[chosen], count if count <= _ALWAYS_TRIED else worthwhile
