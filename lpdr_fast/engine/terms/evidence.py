"""Solves ridge regressions in blocks, choosing each block's prior by the marginal likelihood.

The loss is the quadratic b' G b / 2 - s' b, for a Gram matrix G and a score s. `kernels.evidence`
gives the formula of the evidence, and the search.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...kernels import evidence as kernel
from ...kernels.evidence import (
    DISPERSION,
    LOG_DETERMINANT,
    PENALTY,
    SCALE,
    SHAPE,
    SHAPES,
    SIZE,
    WORTH,
)
from ...kernels.launch import workers_for

# A block may have these prior variances. They form a grid, so that rounding decides nothing.
VARIANCES = 2.0 ** (np.arange(72) / 2 - 22)
LEFT_OUT = -1
LEAST_CHANGE = 0.03  # A smaller gain in evidence is not worth changing a block's prior for.
ROUNDS = 3  # Every block is visited this many times.


def scale_of(variance: float) -> int:
    """Returns the index of the nearest of the VARIANCES."""
    return int(np.abs(np.log(VARIANCES / variance)).argmin())


class RidgeBlock(NamedTuple):
    """Coefficients that enter the model together, under one normal prior."""

    # (shapes, coefficients): these are the relative prior variances to choose from.
    profiles: np.ndarray
    scale: int  # This indexes VARIANCES, or is LEFT_OUT.
    shape: int  # This indexes the profiles.
    penalty: float  # The block must add this much evidence. Minus infinity keeps it in.
    # Its sums have this many times the variance that independent rows would give.
    dispersion: float
    lowest: int = 0  # The scale may run from `lowest` to `highest`.
    highest: int = len(VARIANCES) - 1


INTERCEPT = RidgeBlock(np.ones((1, 1)), len(VARIANCES) - 1, 0, -np.inf, 1.0, len(VARIANCES) - 1)


class BlockChoice(NamedTuple):
    """The chosen priors, and the regression under them. Left-out coefficients are zero."""

    scales: list[int]
    shapes: list[int]
    worths: list[float]  # Each block brings this much evidence, less its penalty.
    kept: np.ndarray  # This tells whether each coefficient is in the model.
    coefficients: np.ndarray
    precision: np.ndarray  # This is each coefficient's prior precision.
    covariance: np.ndarray  # This is the posterior covariance of the kept coefficients only.
    # This is the log determinant of the posterior precision, less the prior's.
    log_determinant: float
    evidence: float  # This is the log marginal likelihood less the penalties, up to a constant.


def block_table(blocks: Sequence[RidgeBlock]) -> np.ndarray:
    """Returns `EvidenceJob.blocks` for one regression."""
    table, first = [], 0
    for block in blocks:
        shapes, count = block.profiles.shape
        table.append((first, count, block.scale, block.shape, block.lowest, block.highest, shapes))
        first += count
    return np.array(table)


def barred(tables: np.ndarray) -> np.ndarray:
    """Returns the block tables with no scale allowed, so that those blocks stay out."""
    return np.where(np.arange(tables.shape[-1]) == kernel.HIGHEST, LEFT_OUT, tables)


def weigh(
    grams: np.ndarray,
    scores: np.ndarray,
    blocks: Sequence[RidgeBlock],
    tables: np.ndarray,
    rounds: int,
    workers: int = 1,
) -> kernel.EvidenceJob:
    """Solves several regressions that have the same blocks, and returns the finished job.

    The first axis of `grams`, `scores` and `tables` is the regressions. They may share one Gram
    matrix and score. `tables` is updated in place.
    """
    count, size = len(tables), scores.shape[1]
    matrix = np.zeros((count, size + 1, size + 1 + -(size + 1) % kernel.STRIDE))
    matrix[:, :size, :size], matrix[:, size, :size], matrix[:, :size, size] = grams, scores, scores
    profiles, first = np.ones((SHAPES, size)), 0
    for block in blocks:
        shapes, width = block.profiles.shape
        profiles[:shapes, first : first + width] = block.profiles
        first += width
    figures = np.zeros((count, len(blocks), 4))
    figures[..., [PENALTY, DISPERSION]] = [(b.penalty, b.dispersion) for b in blocks]
    precision = np.zeros((count, size))
    job = kernel.EvidenceJob(
        matrix, tables, figures, precision, profiles, VARIANCES, LEAST_CHANGE, rounds
    )
    kernel.weigh_blocks(job, count, workers_for(count * (1e5 + 10 * size**3), workers))
    return job


def choose_blocks(
    gram: np.ndarray,
    score: np.ndarray,
    beginnings: Sequence[Sequence[RidgeBlock]],
    rounds: int,
    workers: int = 1,
) -> BlockChoice:
    """Chooses the blocks of one regression. With no `rounds`, they keep the priors they have.

    Each of the `beginnings` lists the same blocks, with the priors that one search begins from.
    The first search's choice stands, unless a later one is clearly better.
    """
    tables = np.array([block_table(blocks) for blocks in beginnings])
    job = weigh(gram[None], score[None], beginnings[0], tables, rounds, workers)
    best = _choice(job, 0, score)
    for index in range(1, len(beginnings)):
        choice = _choice(job, index, score)
        if choice.evidence > best.evidence + LEAST_CHANGE:
            best = choice
    return best


def _choice(job: kernel.EvidenceJob, index: int, score: np.ndarray) -> BlockChoice:
    matrix, table = job.matrix[index], job.blocks[index]
    figures, precision, size = job.figures[index], job.precision[index], len(score)
    kept = np.repeat(table[:, SCALE] >= 0, table[:, SIZE])
    at = kept.nonzero()[0]
    coefficients, log_determinant = matrix[size, :size] * kept, figures[:, LOG_DETERMINANT].sum()
    penalties = figures[table[:, SCALE] >= 0, PENALTY].clip(0).sum()
    gain = coefficients @ score / np.median(figures[:, DISPERSION])
    return BlockChoice(
        table[:, SCALE].tolist(),
        table[:, SHAPE].tolist(),
        figures[:, WORTH].tolist(),
        kept,
        coefficients,
        precision * kept,
        -matrix[at[:, None], at],
        float(log_determinant),
        float((gain - log_determinant) / 2 - penalties),
    )
