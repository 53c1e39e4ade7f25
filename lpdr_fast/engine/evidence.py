"""A ridge regression in blocks, whose penalties and members the evidence chooses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kernels import evidence as kernel
from ..kernels.evidence import DISPERSION, LOG_DETERMINANT, PRICE, SCALE, SHAPE, SHAPES, SIZE, WORTH
from .sums import workers_for

# The prior variances that a block may have. A grid, so that rounding decides nothing.
VARIANCES = 2.0 ** (np.arange(72) / 2 - 22)
LEFT_OUT = -1
LEAST_CHANGE = 0.03  # in evidence: less is not worth the sweep
ROUNDS = 3  # of visits to every block


def scale_of(variance: float) -> int:
    return int(np.abs(np.log(VARIANCES / variance)).argmin())


class Block(NamedTuple):
    profiles: np.ndarray  # (shapes, coefficients): the relative prior variances to choose from
    scale: int  # its place among VARIANCES, or LEFT_OUT
    shape: int
    price: float  # minus infinity for a block that must stay
    dispersion: float  # how much noisier its sums are than those of independent rows
    lowest: int = 0
    highest: int = len(VARIANCES) - 1


INTERCEPT = Block(np.ones((1, 1)), len(VARIANCES) - 1, 0, -np.inf, 1.0, len(VARIANCES) - 1)


class Choice(NamedTuple):
    """Arrays over coefficients hold the left-out blocks' too."""

    scales: list[int]
    shapes: list[int]
    worths: list[float]  # the evidence that each block brings, less its price
    kept: np.ndarray  # for each coefficient
    coefficients: np.ndarray
    precision: np.ndarray
    covariance: np.ndarray  # of the kept coefficients
    log_determinant: float  # of the posterior precision over the prior's
    evidence: float  # by the quadratic loss, less the prices, and up to a constant


def block_table(blocks: Sequence[Block]) -> np.ndarray:
    """As `EvidenceJob.blocks`, for one regression."""
    table, first = [], 0
    for block in blocks:
        shapes, count = block.profiles.shape
        table.append((first, count, block.scale, block.shape, block.lowest, block.highest, shapes))
        first += count
    return np.array(table)


def barred(tables: np.ndarray) -> np.ndarray:
    """The same blocks with no scale to take, so that they stay out."""
    return np.where(np.arange(tables.shape[-1]) == kernel.HIGHEST, LEFT_OUT, tables)


def weigh(
    grams: np.ndarray,
    scores: np.ndarray,
    blocks: Sequence[Block],
    tables: np.ndarray,
    rounds: int,
    workers: int = 1,
) -> kernel.EvidenceJob:
    """The finished job, for regressions that have the same blocks. Their `tables` are updated."""
    count, size = scores.shape
    matrix = np.zeros((count, size + 1, size + 1 + -(size + 1) % kernel.STRIDE))
    matrix[:, :size, :size], matrix[:, size, :size], matrix[:, :size, size] = grams, scores, scores
    profiles, figures, first = np.ones((SHAPES, size)), np.zeros((count, len(blocks), 4)), 0
    for block in blocks:
        shapes, own = block.profiles.shape
        profiles[:shapes, first : (first := first + own)] = block.profiles
    figures[..., [PRICE, DISPERSION]] = [(b.price, b.dispersion) for b in blocks]
    precision = np.zeros((count, size))
    job = kernel.EvidenceJob(
        matrix, tables, figures, precision, profiles, VARIANCES, LEAST_CHANGE, rounds
    )
    kernel.weigh_blocks(job, count, workers_for(count * (1e5 + 10 * size**3), workers))
    return job


def choose_blocks(
    gram: np.ndarray, score: np.ndarray, blocks: Sequence[Block], rounds: int
) -> Choice:
    """For the loss b' gram b / 2 - score' b. With no `rounds`, the blocks stay as they are."""
    size, job = (
        len(score),
        weigh(gram[None], score[None], blocks, block_table(blocks)[None], rounds),
    )
    matrix, table, figures, precision = (own[0] for own in job[:4])
    kept = np.repeat(table[:, SCALE] >= 0, table[:, SIZE])
    at = kept.nonzero()[0]
    coefficients, log_determinant = matrix[size, :size] * kept, figures[:, LOG_DETERMINANT].sum()
    prices = figures[table[:, SCALE] >= 0, PRICE].clip(0).sum()
    gain = coefficients @ score / np.median(figures[:, DISPERSION])
    return Choice(
        table[:, SCALE].tolist(),
        table[:, SHAPE].tolist(),
        figures[:, WORTH].tolist(),
        kept,
        coefficients,
        precision * kept,
        -matrix[at][:, at],
        float(log_determinant),
        float((gain - log_determinant) / 2 - prices),
    )
