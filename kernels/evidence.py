"""Admits, shrinks and drops blocks of a ridge regression, one at a time, by their evidence.

The evidence is the log marginal likelihood. Given the other blocks, let a block have the Gram
matrix G, the score s, and a normal prior with diagonal covariance D. It then adds

    (s' (G + D^-1)^-1 s / dispersion - log det(I + D G)) / 2

D is a scale times a profile, and each is chosen from a short list. A block stays in the model if
that gain exceeds the penalty for admitting it.

The work is done by the sweep operator, on the Gram matrix bordered by the score. Sweeping a block
leaves minus its posterior covariance in its place, its coefficients in the border, and all other
blocks conditional on it. The matrix is symmetric, so a sweep updates only its lower triangle.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .compiling import inlined, int64, routine
from .lanes import LANES, entry, load, store
from .launch import Kernel
from .scratch import scratch

SHAPES = 3  # A block chooses among at most this many profiles of prior variance.
STRIDE = 4 * LANES  # The rows of the matrix are padded to a multiple of this.
_PANEL = 16  # The updates of so many pivots are applied together.

# These are the columns of `EvidenceJob.blocks`. A block has SIZE coefficients from FIRST on. SCALE
# indexes the variances, from LOWEST to HIGHEST, or is -1 for a block that is left out. SHAPE
# indexes the profiles, of which the block has CHOICES.
FIRST, SIZE, SCALE, SHAPE, LOWEST, HIGHEST, CHOICES = range(7)
# These are the columns of `EvidenceJob.figures`. WORTH is the block's gain less its PENALTY. Of
# LOG_DETERMINANT, only the sum over the blocks has a meaning.
PENALTY, DISPERSION, WORTH, LOG_DETERMINANT = range(4)


class EvidenceJob(NamedTuple):
    """Some regressions, one to a task. The first four arrays have a leading axis for the tasks."""

    matrix: np.ndarray  # (coefficients + 1, padded)
    blocks: np.ndarray  # (blocks, 7)
    figures: np.ndarray  # (blocks, 4)
    precision: np.ndarray  # Each coefficient's prior precision is written here.
    profiles: np.ndarray  # (SHAPES, coefficients): these are relative prior variances.
    variances: np.ndarray  # These are the scales to choose from.
    least_change: float  # A block moves to another prior only if it gains this much evidence.
    rounds: int  # Every block is visited at most this many times.


@routine
def _mirror(m: Any, size: int) -> None:
    """Copies the lower triangle into the upper one."""
    for i in range(size):
        for j in range(i):
            m[j, i] = m[i, j]


@routine
def _subtract_panel(m: Any, size: int, panel: Any, pivots: int) -> None:
    """Applies the pivots' updates to the lower triangle, four rows and two vectors at a time."""
    for i0 in range(0, size, 4):
        # Past the last row, that row is computed again, with the same result.
        i1, i2, i3 = min(i0 + 1, size - 1), min(i0 + 2, size - 1), min(i0 + 3, size - 1)
        for j in range(0, i3 + 1, 2 * LANES):
            k = j + LANES
            a0, a1, a2, a3 = load(m, i0, j), load(m, i1, j), load(m, i2, j), load(m, i3, j)
            b0, b1, b2, b3 = load(m, i0, k), load(m, i1, k), load(m, i2, k), load(m, i3, k)
            for e in range(pivots):
                left, right, at = load(panel, e, j), load(panel, e, k), _PANEL + e
                f0, f1 = entry(panel, at, i0), entry(panel, at, i1)
                f2, f3 = entry(panel, at, i2), entry(panel, at, i3)
                a0, a1, a2, a3 = a0 - left * f0, a1 - left * f1, a2 - left * f2, a3 - left * f3
                b0, b1, b2, b3 = b0 - right * f0, b1 - right * f1, b2 - right * f2, b3 - right * f3
            for i, a, b in (i0, a0, b0), (i1, a1, b1), (i2, a2, b2), (i3, a3, b3):
                store(m, i, j, a)
                store(m, i, k, b)


@routine
def _sweep(m: Any, size: int, first: int, count: int, ridge: Any, sign: float, panel: Any) -> float:
    """Sweeps pivots in (`sign` 1) or out (-1), with their ridge penalties.

    Returns the rise in the log determinant.
    """
    rise, width = 0.0, size + -size % STRIDE
    for begin in range(first, first + count, _PANEL):
        pivots = min(_PANEL, first + count - begin)
        for k in range(pivots):
            at, extra = begin + k, ridge[begin + k - first]
            for i in range(at + 1, size):
                m[at, i], m[i, at] = m[i, at], 0.0
            for j in range(0, width, LANES):
                row = load(m, at, j)
                for e in range(k):
                    row -= load(panel, e, j) * entry(panel, _PANEL + e, at)
                store(panel, k, j, row)
                store(m, at, j, row * 0.0)
            pivot = max(panel[k, at], 0.0) + extra if sign > 0 else min(panel[k, at], -1e-300)
            rise += math.log(abs(pivot)) - sign * math.log(extra)
            for e in range(k):
                panel[e, at] = panel[_PANEL + e, at] = 0.0
            m[at, at], panel[k, at] = min(sign, 0.0) * extra, -sign
            for j in range(0, width, LANES):
                store(panel, _PANEL + k, j, load(panel, k, j) * (1 / pivot))
        _subtract_panel(m, size, panel, pivots)
    return rise


@routine
def _tridiagonalise(m: Any, size: int, lines: Any) -> None:
    """Makes `m` tridiagonal by Householder reflections, from the last row up.

    The diagonal stays in `m`, and `lines[2, k]` gets the square of the entry that links k to k - 1.
    The score in the last row becomes a single link, so each scale's evidence then takes linear
    time.
    """
    for k in range(size - 1, 0, -1):
        square = 0.0
        for j in range(k):
            lines[0, j] = m[k, j]
            square += m[k, j] ** 2
        lines[2, k] = square
        if square < 1e-200:
            continue
        length = math.copysign(math.sqrt(square), lines[0, k - 1])
        per_half = 1 / (square + length * lines[0, k - 1])
        lines[0, k - 1] += length
        for j in range(0, k, LANES):
            image = load(m, 0, j) * lines[0, 0]
            for i in range(1, k):
                image += load(m, i, j) * entry(lines, 0, i)
            store(lines, 1, j, image * per_half)
        along = 0.0
        for j in range(k):
            along += lines[0, j] * lines[1, j]
        for j in range(k):
            lines[1, j] -= 0.5 * along * per_half * lines[0, j]
        for j in range(k, k + LANES):
            lines[0, j] = lines[1, j] = 0.0
        for i in range(k):
            u, v = entry(lines, 0, i), entry(lines, 1, i)
            for j in range(0, k, LANES):
                store(m, i, j, load(m, i, j) - load(lines, 1, j) * u - load(lines, 0, j) * v)


@inlined
def _evidence(m: Any, lines: Any, size: int, variance: float, dispersion: float) -> float:
    """Returns the gain in evidence from a tridiagonal block, under one prior variance.

    Its determinant, and the corner of its inverse, follow from one recurrence.
    """
    pivot, product, logarithm = 1.0, 1.0, 0.0
    for k in range(size):
        link = variance**2 * entry(lines, 2, k) / pivot if k else 0.0
        pivot = max(1 + variance * entry(m, k, k) - link, 1.0)
        product *= pivot
        if product > 1e200:
            logarithm, product = logarithm + math.log(product), 1.0
    return 0.5 * (variance * lines[2, size] / (pivot * dispersion) - logarithm - math.log(product))


@routine
def _weigh(job: Any, work: Any, t: int) -> tuple[int, int]:
    """Sets the WORTH of block `t`, given the others, and returns its best scale and shape."""
    panel, alone, shaped, lines = work
    block, border = job.blocks[t], len(job.matrix) - 1
    first, size = block[FIRST], block[SIZE]
    for i in range(size + 1):
        row = first + i if i < size else border
        for j in range(i):
            alone[i, j] = entry(job.matrix, row, first + j)
        alone[i, i] = entry(job.matrix, row, row)
    if block[SCALE] >= 0:
        _sweep(alone, size + 1, int64(0), size, job.precision[first:], -1.0, panel)
    _mirror(alone, size + 1)
    best, now, choice = -np.inf, -np.inf, (block[SCALE], block[SHAPE])
    for shape in range(block[CHOICES]):
        for i in range(size + 1):
            lines[3, i] = math.sqrt(job.profiles[shape, first + i]) if i < size else 1.0
        for i in range(size + 1):
            for j in range(0, size + 1, LANES):
                store(shaped, i, j, load(alone, i, j) * load(lines, 3, j) * entry(lines, 3, i))
        _tridiagonalise(shaped, size + 1, lines)
        for scale in range(block[LOWEST], block[HIGHEST] + 1):
            value = _evidence(shaped, lines, size, job.variances[scale], job.figures[t, DISPERSION])
            if scale == block[SCALE] and shape == block[SHAPE]:
                now = value
            if value > best + 1e-6:
                best, choice = value, (scale, shape)
    job.figures[t, WORTH] = best - job.figures[t, PENALTY]
    return (block[SCALE], block[SHAPE]) if best < now + job.least_change else choice


@routine
def _move(job: Any, panel: Any, t: int, scale: int, shape: int) -> None:
    """Sweeps block `t` out if it is in, and then in under a new prior unless `scale` is -1."""
    block, size = job.blocks[t], len(job.matrix)
    first, count, ridge = block[FIRST], block[SIZE], job.precision[block[FIRST] :]
    if block[SCALE] >= 0:
        job.figures[t, LOG_DETERMINANT] += _sweep(
            job.matrix, size, first, count, ridge, -1.0, panel
        )
    block[SCALE], block[SHAPE] = scale, shape
    if scale >= 0:
        for k in range(count):
            ridge[k] = 1 / (job.variances[scale] * job.profiles[shape, first + k])
        job.figures[t, LOG_DETERMINANT] += _sweep(job.matrix, size, first, count, ridge, 1.0, panel)


@routine
def _choose(job: Any, work: Any) -> None:
    """Alternates between tuning the admitted blocks' priors, and admitting or dropping blocks."""
    blocks, figures, count = job.blocks, job.figures, len(job.blocks)
    for t in range(count):
        scale, blocks[t, SCALE] = blocks[t, SCALE], -1
        _move(job, work[0], t, scale, blocks[t, SHAPE])
    for _ in range(job.rounds):
        moves = 0
        for t in range(count - 1, -1, -1):
            scale, shape = _weigh(job, work, t)
            has_moved = scale != blocks[t, SCALE] or shape != blocks[t, SHAPE]
            if blocks[t, SCALE] >= 0 and figures[t, WORTH] > 0 and has_moved:
                _move(job, work[0], t, scale, shape)
                moves += 1
        # The block with most to gain goes in or out first. It is weighed again when it leads.
        fresh = -1
        scale = shape = int64(0)
        for _ in range(4 * count * count):
            leader, most = -1, 1e-6
            for t in range(count):
                gain = figures[t, WORTH] if blocks[t, SCALE] < 0 else -figures[t, WORTH]
                if gain > most:
                    leader, most = t, gain + 1e-6
            if leader < 0:
                break
            if leader == fresh:
                _move(job, work[0], leader, scale if blocks[leader, SCALE] < 0 else -1, shape)
                moves += 1
            else:
                (scale, shape), fresh = _weigh(job, work, leader), leader
        if not moves:
            break


@Kernel
def weigh_blocks(job: EvidenceJob, first: int, last: int) -> None:
    widest = int64(1)
    for t in range(job.blocks.shape[1]):
        widest = max(widest, job.blocks[first, t, SIZE] + 1)
    width = widest + STRIDE + -widest % STRIDE
    work = (
        scratch(int64(2 * _PANEL), max(job.matrix.shape[2], width)),
        scratch(widest, width),
        scratch(widest, width),
        scratch(int64(4), width),
    )
    for i in range(first, last):
        arrays = job.matrix[i], job.blocks[i], job.figures[i], job.precision[i]
        one = EvidenceJob(*arrays, job.profiles, job.variances, job.least_change, job.rounds)
        _choose(one, work)
        _mirror(one.matrix, len(one.matrix))
