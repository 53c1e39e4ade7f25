"""A ridge regression in blocks, whose penalties and members the evidence chooses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kernels import evidence as kernel
from ..kernels.evidence import DISPERSION, LOG_DETERMINANT, PRICE, SCALE, SHAPE, SHAPES, WORTH

# The prior variances that a block may have. A grid, so that rounding decides nothing.
VARIANCES = 2.0 ** (np.arange(72) / 2 - 22)
LEFT_OUT = -1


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


def choose_blocks(
    gram: np.ndarray, score: np.ndarray, blocks: Sequence[Block], rounds: int, least_change: float
) -> Choice:
    """For the loss b' gram b / 2 - score' b. With no `rounds`, the blocks stay as they are."""
    size, first = len(score), 0
    matrix = np.zeros((size + 1, size + 1 + -(size + 1) % kernel.STRIDE))
    matrix[:size, :size], matrix[size, :size], matrix[:size, size] = gram, score, score
    profiles, table, figures = np.ones((SHAPES, size)), [], np.zeros((len(blocks), 4))
    for block in blocks:
        shapes, count = block.profiles.shape
        profiles[:shapes, first : first + count] = block.profiles
        table.append((first, count, block.scale, block.shape, block.lowest, block.highest, shapes))
        first += count
    figures[:, PRICE], figures[:, DISPERSION] = zip(
        *((b.price, b.dispersion) for b in blocks), strict=True
    )
    job = kernel.EvidenceJob(
        matrix, np.array(table), figures, profiles, VARIANCES, np.zeros(size), least_change, rounds
    )
    kernel.weigh_blocks(job)
    kept = np.repeat(job.blocks[:, SCALE] >= 0, job.blocks[:, kernel.SIZE])
    at = kept.nonzero()[0]
    coefficients, log_determinant = matrix[size, :size] * kept, figures[:, LOG_DETERMINANT].sum()
    prices = figures[job.blocks[:, SCALE] >= 0, PRICE].clip(0).sum()
    gain = coefficients @ score / np.median(figures[:, DISPERSION])
    return Choice(
        job.blocks[:, SCALE].tolist(),
        job.blocks[:, SHAPE].tolist(),
        figures[:, WORTH].tolist(),
        kept,
        coefficients,
        job.precision * kept,
        -matrix[at][:, at],
        float(log_determinant),
        float((gain - log_determinant) / 2 - prices),
    )
