"""The ladder: a fixed set of local fits, its rungs, which are averaged by their held-out loss.

A rung is a start, a window and a degree. Its weight is exp(-cost - prior), where the cost is its
leave-one-out loss over a temperature, and the prior favours wide windows and low degrees. The start
with most weight is kept. The weighted mean of its rungs' log bandwidths gives one window, at which
the fits of the different degrees are averaged.

The work is the same for any samples, so many pairs can climb at once.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..engine.binning.cells import WEIGHT
from ..engine.fitting.scoring import WindowScorer
from ..engine.moments.basis import count_terms, is_feasible
from ..engine.options import Options
from . import policy
from .averaging import softmin, without_negligible

# Rungs that are ruled out have huge but finite costs, so that the least bad is chosen if all are.
_TOO_ROUGH = 1e9
_DEGREE_TOO_LOW = 2 * _TOO_ROUGH
_NOT_TRIED = 9 * _TOO_ROUGH

_UNIFORM_SIDE = math.sqrt(12)  # A uniform sample is so many standard deviations wide.
_FEWEST_CELLS = 16
_POINT_CELL = 1e-5  # Cells with a smaller side hold single values, so they blur nothing.
_MONOMIALS_PER_ROOT_CELL = 1.4  # A degree has at most so many monomials times sqrt(cells).
_ALWAYS_TRIED = 2  # The degrees up to this one are tried however few the cells are.
_SECOND_WINDOW = 0.4  # After the widest window, the rungs begin at this share of it.
_LEAST_RANGE = 5  # The narrowest window is at least so many times narrower than the widest.
# A window is widened to hold at most rows^-0.3 of the denominator's rows. It is never asked to hold
# more than the second share of them.
_MASS_POWER = -0.3
_MOST_MASS = 0.4
_KEEP_STRETCHING = 0.6  # After a move of this many rungs, an axis may have farther to go.
_LEAST_LEVEL = 0.1  # A fit's variance is judged as if its value were at least this.


class AveragedWindow(NamedTuple):
    """Each pair's window, and the weights of the degrees that are averaged in it."""

    bandwidth: np.ndarray  # It is measured along standardised axes, in the shape (pairs, axes).
    mass: np.ndarray  # The window is widened until it holds so many denominator rows.
    degree_shares: np.ndarray  # They are as in `LocalFit`, in the shape (pairs, degrees).


class LadderResult(NamedTuple):
    """What the ladder chose for each pair. The pairs lie along the first axis of each array."""

    start: np.ndarray  # This is the position of the start whose rungs weigh most.
    window: AveragedWindow
    rougher: AveragedWindow  # This is the mean with no prior, and with its degrees raised.
    value: np.ndarray  # This is the fit at `window`, in the shape (pairs, cells).
    loss: np.ndarray  # This is that fit's held-out loss, plus its start's cost.
    edf: np.ndarray
    is_resolved: np.ndarray  # It is false where finer cells would change the fit.


class _RungScores(NamedTuple):
    costs: np.ndarray  # (starts, pairs, windows, degrees)
    edf: np.ndarray  # (starts, pairs, windows, degrees)
    # If they were asked for, these are the values and then the leverages at the cells.
    fitted: np.ndarray  # (2, starts, pairs, windows, degrees, cells)


class _RoundMeans(NamedTuple):
    """What the round windows give under each start."""

    costs: np.ndarray  # This is the cost of all a start's rungs, in the shape (starts, pairs).
    windows: np.ndarray  # (starts, pairs, axes)
    windows_without_prior: np.ndarray  # (starts, pairs, axes)


def size_classes(sizes: Any) -> Any:
    """Rounds sizes to powers of sqrt(2). Pairs of one size class can share a ladder."""
    return 2 ** (np.rint(2 * np.log2(sizes)) / 2)


def cell_count(rows: float, axes: int) -> int:
    """Returns how many cells a ladder needs, so that their blur shrinks faster than the noise."""
    count = min((1 + 2 / axes) * rows ** (axes / (axes + 2)), policy.LADDER_CELLS[axes])
    return round(size_classes(max(count, _FEWEST_CELLS)))


def _degrees_for(axes: int, cells: int, options: Options) -> range:
    if options.degree is not None:
        return range(options.degree, options.degree + 1)
    most = min(_MONOMIALS_PER_ROOT_CELL * cells**0.5, policy.MOST_MONOMIALS)
    count = sum(count_terms(axes, degree) <= most for degree in range(policy.HIGHEST_DEGREE + 1))
    return range(max(count, _ALWAYS_TRIED + 1))


@dataclass
class Ladder:
    """Scores and averages the rungs of some pairs. It holds a window as its log bandwidths."""

    scorer: WindowScorer
    cells: int  # Each pair has about so many cells.
    # Both of these have the shape (starts, pairs). A cost is added to the loss of each rung on that
    # start, and the degrees below the lowest are ruled out.
    start_costs: np.ndarray
    lowest_degrees: np.ndarray
    options: Options
    # Adaptive windows begin so many times narrower, and are then widened to hold their mass.
    shrinking: float = 1.0
    starts: np.ndarray | None = None  # Only these starts are tried, if any are given.
    first_width: float = math.inf  # Apart from the widest window, no rung is wider than this.

    def __post_init__(self) -> None:
        self.axes = self.scorer.axes
        self.pairs = np.arange(self.scorer.pairs)
        self.degrees = _degrees_for(self.axes, self.cells, self.options)
        self.widest = policy.WIDEST_WINDOW * self.axes**0.25
        sides = self.scorer.cells.sides[0]
        self.narrowest = np.clip(
            policy.CELLS_PER_RADIUS * sides, policy.NARROWEST_WINDOW, self.widest / _LEAST_RANGE
        )
        self._is_blurred = sides > _POINT_CELL
        self._start_losses = self.scorer.leads[: len(self.start_costs)] + self.start_costs
        self._sample_sizes = self.scorer.cells.sums[:, WEIGHT, 0].sum(-1)  # (2, pairs)

    def climb(self) -> LadderResult:
        """Returns each pair's best start, its mean window, and the mean of the degrees there."""
        means = self._round_means
        start = means.costs.argmin(0)
        round_window = means.windows[start, self.pairs]
        window = self._stretched(start, round_window)
        # The rougher window is stretched in the same proportions.
        rougher = window + means.windows_without_prior[start, self.pairs] - round_window
        return self._averaged_degrees(start, np.stack([window, rougher], axis=1))

    def starts_for_finer_cells(self) -> np.ndarray:
        """Returns the starts to try on finer cells, or none if the cells do not limit the windows.

        It is for one pair. A start is limited if its window is about as narrow as the cells allow.
        That matters for the best start. If the best is the standalone start, it also matters for
        the simpler ones, which might then overtake it.
        """
        costs, windows = self._round_means.costs[:, 0], self._round_means.windows[:, 0]
        is_best = np.arange(len(costs)) == costs.argmin()
        is_limited = windows.mean(1) < math.log(self.narrowest[0] * policy.RUNG_RATIO**0.5)
        is_limited &= self._is_blurred[0] & (is_best | is_best[0]) & (costs < _TOO_ROUGH)
        return np.flatnonzero((is_best | is_limited) & is_limited.any())

    def sharpness(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns how far the fit at each cell moves if a start's mean window is doubled.

        That is in standard errors, with shape (pairs, cells). The window's radius comes second.
        """
        window = self._round_means.windows[start]
        starts = np.full((1, len(self.pairs)), start)
        both = window[:, None] + np.log([[1], [2]])
        scores = self._scores(self.pairs, starts, both, keeps_fits=True)
        weights = softmin(scores.costs[0, :, 0] + self._prior(window))[0]
        values, leverages = np.einsum("pg,kpwgc->kwpc", weights, scores.fitted[:, 0])
        chance, level = self.scorer.cells.chance[start], values.max(0).clip(_LEAST_LEVEL)
        variance = 0.5 * leverages[0] * level * (1 - chance + chance * level)
        return np.abs(values[0] - values[1]) / np.sqrt(variance.clip(1e-300)), np.exp(window[:, 0])

    def _sizes(self, pairs: np.ndarray, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the bandwidths of some windows, and the denominator rows that each must hold.

        That mass is about what such a window would hold at the edge of a uniform sample.
        """
        bandwidths = np.exp(windows)
        n, m = self._sample_sizes[:, pairs, None]
        share = np.minimum(bandwidths / _UNIFORM_SIDE, 1).prod(-1)
        # The share is capped, ever lower as the rows grow, so that thin tails keep their own shape.
        # Adaptive windows have no cap, since the mass sets their width everywhere.
        if self.shrinking == 1:
            share = np.minimum(share, m**_MASS_POWER)
        # Where the numerator is the smaller sample, a window needs some of its rows too.
        least = policy.LEAST_WINDOW_ROWS * np.sqrt(np.maximum(m / n, 1))
        masses = np.minimum(np.maximum(share * m, least), _MOST_MASS * m)
        bandwidths /= self.shrinking
        if (periods := self.scorer.periods) is not None:  # A wider window would meet itself.
            bandwidths = np.minimum(bandwidths, np.where(periods > 0, periods / 2, np.inf)[:, 0])
        return bandwidths, masses

    def _prior(self, windows: np.ndarray) -> np.ndarray:
        """Returns minus the log prior of each degree, along the last axis, in each window."""
        narrowing = np.log(self.widest) - np.minimum(windows, np.log(self.widest))
        by_window = policy.NARROWING_PENALTY * narrowing.mean(-1, keepdims=True)
        return by_window + policy.DEGREE_PENALTY * np.array(self.degrees)

    def _scores(
        self, pairs: np.ndarray, starts: np.ndarray, windows: np.ndarray, keeps_fits: bool = False
    ) -> _RungScores:
        """Scores each degree for `starts` (starts, pairs) and `windows` (pairs, windows, axes)."""
        bandwidths, masses = self._sizes(pairs, windows)
        count = windows.shape[1]
        loss, edf, fitted = self.scorer.scores(
            pairs.repeat(count),
            starts.repeat(count, axis=1),
            bandwidths.reshape(-1, self.axes),
            masses.ravel(),
            self.degrees,
            keeps_fits=keeps_fits,
        )
        shape = (*starts.shape, count, len(self.degrees))
        loss = loss.reshape(shape) + self._start_losses[starts, pairs, None, None]
        edf = edf.reshape(shape)
        lowest = np.minimum(self.lowest_degrees[starts, pairs, None, None], self.degrees[-1])
        is_low = np.array(self.degrees) < lowest
        is_rough = edf > policy.MOST_EDF_PER_CELL * self.cells
        is_rough &= self._is_blurred[pairs, None, None]
        ruled_out = _DEGREE_TOO_LOW * is_low + _TOO_ROUGH * is_rough
        costs = np.fmin(loss / policy.TEMPERATURE, _TOO_ROUGH) + ruled_out
        return _RungScores(costs, edf, fitted.reshape(2, *shape, fitted.shape[-1]))

    def _round_windows(self) -> np.ndarray:
        """Returns the widest window, and then a geometric run down to what the cells resolve.

        The shape is (pairs, windows, axes). All pairs have as many as a uniform sample would need.
        """
        first = min(_SECOND_WINDOW * self.widest, self.first_width)
        last_if_uniform = policy.CELLS_PER_RADIUS * _UNIFORM_SIDE / self.cells ** (1 / self.axes)
        steps = max(math.ceil(math.log(first / last_if_uniform, policy.RUNG_RATIO)), 2)
        run = np.linspace(math.log(first), np.log(self.narrowest), steps + 1, axis=1)
        widths = np.column_stack([np.full(len(run), math.log(self.widest)), run])
        return widths[..., None].repeat(self.axes, -1)

    @cached_property
    def _round_means(self) -> _RoundMeans:
        windows = self._round_windows()
        starts = np.indices(self.start_costs.shape)[0]
        tried = starts[:, 0] if self.starts is None else self.starts
        costs = np.full((len(starts), *windows.shape[:2], len(self.degrees)), _NOT_TRIED)
        costs[tried] = self._scores(self.pairs, starts[tried], windows).costs
        weights, total_costs = softmin(costs + self._prior(windows), (2, 3))
        without_prior = softmin(costs, (2, 3))[0]
        return _RoundMeans(
            total_costs,
            np.einsum("spkg,pka->spa", weights, windows),
            np.einsum("spkg,pka->spa", without_prior, windows),
        )

    def _stretched(self, start: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """Returns each pair's window after its axes have been stretched or shrunk apart."""
        # Where the rows weigh nearly alike, a window's shape does not matter.
        [pairs] = (windows[:, 0] < math.log(self.widest / policy.RUNG_RATIO)).nonzero()
        if self.axes == 1 or self.options.round_windows or not len(pairs):
            return windows
        windows, moves = windows.copy(), np.zeros_like(windows)
        for _ in range(policy.MOST_STRETCHES):
            steps = self._stretch_steps(pairs, start[pairs], windows[pairs])
            # An axis that turns back has overshot, so it goes only half as far.
            moves[pairs] = np.where(steps * moves[pairs] < 0, steps / 2, steps)
            windows[pairs] += math.log(policy.RUNG_RATIO) * moves[pairs]
            pairs = pairs[np.abs(moves[pairs]).max(1) > _KEEP_STRETCHING]
            if not len(pairs):
                break
        return windows

    def _stretch_steps(
        self, pairs: np.ndarray, start: np.ndarray, windows: np.ndarray
    ) -> np.ndarray:
        """Returns how many rungs each axis should move, in the shape (pairs, axes).

        That is the weighted mean of a short ladder along the axis: narrower, equal and wider.
        """
        identity = np.eye(self.axes)
        offsets = np.vstack([np.zeros(self.axes), identity, -identity])
        tried = windows[:, None] + math.log(policy.RUNG_RATIO) * offsets
        by_degree = self._scores(pairs, start[None], tried).costs[0] + self._prior(tried)
        costs = softmin(by_degree)[1]
        wider, narrower = np.split(costs[:, 1:] - costs[:, :1] + policy.DEGREE_PENALTY, 2, axis=1)
        weights = softmin(np.stack([narrower, np.zeros_like(wider), wider], axis=-1))[0]
        steps = weights @ np.array([-1, 0, 1])
        # Axes that all move one way would each correct the same error, and so overshoot.
        return steps - (1 - 1 / self.axes) * steps.mean(1, keepdims=True)

    def _averaged_degrees(self, start: np.ndarray, windows: np.ndarray) -> LadderResult:
        """Averages the degrees in two windows of each pair: the mean one, and the rougher one."""
        scores = self._scores(self.pairs, start[None], windows, keeps_fits=True)
        costs, rougher_costs = scores.costs[0, :, 0], scores.costs[0, :, 1]
        weights = without_negligible(softmin(costs + self._prior(windows[:, 0]))[0])
        value = np.einsum("pg,pgc->pc", weights, scores.fitted[0, 0, :, 0])
        edf = np.vecdot(weights, scores.edf[0, :, 0])
        misfit = self.scorer.loss_of(start, self.pairs).misfit(value, edf)
        is_coarse = misfit > policy.MISFIT_Z_SCORE
        is_coarse |= edf > policy.RESOLVED_EDF_PER_CELL * self.cells
        bandwidths, masses = self._sizes(self.pairs, windows)
        rougher_shares = self._rougher_shares(rougher_costs)
        return LadderResult(
            start=start,
            window=AveragedWindow(bandwidths[:, 0], masses[:, 0], self._degree_shares(weights, 0)),
            rougher=AveragedWindow(bandwidths[:, 1], masses[:, 1], rougher_shares),
            value=value,
            loss=np.vecdot(weights, costs) * policy.TEMPERATURE,
            edf=edf,
            is_resolved=~(is_coarse & self._is_blurred),
        )

    def _rougher_shares(self, costs: np.ndarray) -> np.ndarray:
        """Returns the degrees' shares with no prior, once each degree has been raised."""
        # An even degree and the next have the same bias, so a lone degree is raised by two.
        rise = 2 if len(self.degrees) == 1 else 1
        while not is_feasible(self.axes, self.degrees[-1] + rise):
            rise -= 1
        shares = self._degree_shares(without_negligible(softmin(costs)[0]), rise)
        # Away from the edges a line has the bias of a constant, so the least degree is 2.
        shares[:, :3] = 1
        return shares

    def _degree_shares(self, weights: np.ndarray, rise: int) -> np.ndarray:
        """Returns, for each degree from 0, the weight of the fits that reach it after a `rise`."""
        by_degree = np.pad(weights, ((0, 0), (self.degrees[0] + rise, 0)))
        at_least = by_degree[:, ::-1].cumsum(1)[:, ::-1]
        return at_least / at_least[:, :1]
