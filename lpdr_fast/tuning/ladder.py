"""The ladder: a fixed set of local fits, its rungs, which are averaged by their held-out loss.

A rung is a start, a window and a degree. Its weight is exp(-cost), where the cost is its loss
over a temperature, plus a prior that favours wide windows and low degrees. The mean of the windows
is itself a window, and the degrees' fits are averaged there. The work is the same for any samples,
so many pairs climb at once: they lie along the first axis of the results.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from ..engine.basis import count_terms, is_feasible
from ..engine.cells import WEIGHT
from ..engine.options import Options
from ..engine.scoring import WindowScorer
from . import policy

_REFUSED = 1e9
_SIDE = math.sqrt(12)  # of a uniform sample, in deviations


class Window(NamedTuple):
    bandwidth: np.ndarray  # (pairs, axes), along standardised axes
    mass: np.ndarray  # the denominator rows to which it is widened
    degree_shares: np.ndarray  # (pairs, degrees), as in LocalFit


class Choice(NamedTuple):
    start: np.ndarray  # the one whose rungs weigh most
    window: Window
    rougher: Window  # the mean with no prior, one degree up
    value: np.ndarray  # (pairs, cells): the fit at `window`
    loss: np.ndarray  # its held-out loss, with its start's cost
    edf: np.ndarray
    is_resolved: np.ndarray  # false where finer cells would change the fit


def weights_of(
    costs: np.ndarray, axis: int | tuple[int, ...] = -1
) -> tuple[np.ndarray, np.ndarray]:
    """Weights that add up to one along `axis`; and minus the log of their total before that."""
    least = costs.min(axis, keepdims=True)
    weights = np.exp(least - costs)
    totals = weights.sum(axis, keepdims=True)
    return weights / totals, (least - np.log(totals)).squeeze(axis)


def without_faint(weights: np.ndarray) -> np.ndarray:
    """A faint member is not worth its time. Taking as much from each drops it without a jump."""
    kept = np.maximum(weights - np.minimum(policy.FAINT, weights.max(-1, keepdims=True) / 2), 0)
    return kept / kept.sum(-1, keepdims=True)


def size_classes(sizes: Any) -> Any:
    """The nearest powers of root two. Pairs whose rows are of one class have ladders alike."""
    return 2 ** (np.rint(2 * np.log2(sizes)) / 2)


def cell_count(rows: float, axes: int) -> int:
    """For a ladder, in steps of root two. Their blur shrinks faster than the noise does."""
    count = min((1 + 2 / axes) * rows ** (axes / (axes + 2)), policy.TUNING_CELLS[axes])
    return round(size_classes(max(count, 16)))


def degrees_for(axes: int, cells: int, options: Options) -> range:
    if options.degree is not None:
        return range(options.degree, options.degree + 1)
    most = min(1.4 * cells**0.5, policy.MOST_TERMS)
    return range(max(sum(count_terms(axes, g) <= most for g in range(policy.TOP_DEGREE + 1)), 3))


@dataclass
class Ladder:
    """A window is held as the logs of its bandwidths."""

    scorer: WindowScorer
    cells: int  # that each pair was meant to have
    start_costs: np.ndarray  # (starts, pairs), in nats: what each gains by chance
    lowest_degrees: np.ndarray  # (starts, pairs)
    options: Options
    # Where the denominator's rows are counted many times over, a window may shrink this much.
    shrinking: float = 1.0
    starts: np.ndarray | None = None  # those that are tried, if not all
    first_width: float = math.inf  # of the run, if coarser cells have ruled out wider ones

    def __post_init__(self) -> None:
        self.axes, self.pairs = self.scorer.axes, np.arange(self.scorer.pairs)
        self.degrees = degrees_for(self.axes, self.cells, self.options)
        self.widest = policy.WIDEST * self.axes**0.25
        self._offsets = self.scorer.leads[: len(self.start_costs)] + self.start_costs
        self._rows = self.scorer.cells.sums[:, WEIGHT, 0].sum(-1)  # (2 samples, pairs)
        sides = self.scorer.cells.sides[0]
        self.narrowest = np.clip(policy.CELLS_PER_RADIUS * sides, policy.NARROWEST, self.widest / 5)
        self._is_blurred = sides > 1e-5

    def _sizes(self, pairs: np.ndarray, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mass is about what such a window would hold at the edge of a uniform sample.

        Its share is capped, ever lower as the rows grow, so that thin tails keep their own shape.
        """
        bandwidths, (cases, rows) = np.exp(windows), self._rows[:, pairs, None]
        share = np.minimum(bandwidths / _SIDE, 1).prod(-1)
        # Under shrinking, the mass sets the window everywhere, and not only in the tails.
        share = np.minimum(share, rows**-0.3) if self.shrinking == 1 else share
        # Where the numerator is the rarer sample, a window needs some of its rows too.
        least = policy.LEAST_MASS * np.sqrt(np.maximum(rows / cases, 1))
        masses = np.minimum(np.maximum(share * rows, least), 0.4 * rows)
        bandwidths /= self.shrinking
        if (periods := self.scorer.periods) is not None:  # a wider window would meet itself
            bandwidths = np.minimum(bandwidths, np.where(periods > 0, periods / 2, np.inf)[:, 0])
        return bandwidths, masses

    def _prior(self, windows: np.ndarray) -> np.ndarray:
        """For each degree of each window."""
        narrowing = np.log(self.widest) - np.minimum(windows, np.log(self.widest))
        by_window = policy.NARROWING_PRICE * narrowing.mean(-1, keepdims=True)
        return by_window + policy.DEGREE_PRICE * np.array(self.degrees)

    def costs(
        self, pairs: np.ndarray, starts: np.ndarray, windows: np.ndarray, keeps_fits: bool = False
    ) -> tuple[np.ndarray, ...]:
        """Before the prior, of shape (starts, pairs, windows, degrees); then the other scores.

        `starts` has a column for each of the `pairs`, and `windows` a row.
        """
        (bandwidths, masses), count = self._sizes(pairs, windows), windows.shape[1]
        loss, edf, fitted = self.scorer.scores(
            pairs.repeat(count),
            starts.repeat(count, axis=1),
            bandwidths.reshape(-1, self.axes),
            masses.ravel(),
            self.degrees,
            keeps_fits=keeps_fits,
        )
        shape, own = (*starts.shape, count, len(self.degrees)), (starts, pairs, None, None)
        loss, edf = loss.reshape(shape) + self._offsets[own], edf.reshape(shape)
        is_low = np.array(self.degrees) < np.minimum(self.lowest_degrees[own], self.degrees[-1])
        # A fit that follows single cells would, on the rows, be far rougher than it scores.
        is_rough = (edf > 0.5 * self.cells) & self._is_blurred[pairs, None, None]
        costs = np.fmin(loss / policy.TEMPERATURE, _REFUSED) + _REFUSED * (2.0 * is_low + is_rough)
        return costs, edf, fitted.reshape(2, *shape, fitted.shape[-1])

    def _round_windows(self) -> np.ndarray:
        """One that holds nearly every row, then a geometric run down to what the cells resolve."""
        first, even = (
            min(0.4 * self.widest, self.first_width),
            policy.CELLS_PER_RADIUS * _SIDE / self.cells ** (1 / self.axes),
        )
        count = max(math.ceil(math.log(first / even, policy.STEP)), 2) + 1
        run = np.linspace(math.log(first), np.log(self.narrowest), count, axis=1)
        widths = np.column_stack([np.full(len(run), math.log(self.widest)), run])
        return widths[..., None].repeat(self.axes, -1)

    def _stretched(self, start: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """Each axis has a short ladder of its own through the window."""
        # Where rows weigh nearly alike, a window's shape does not matter.
        [pairs] = (windows[:, 0] < math.log(self.widest / policy.STEP)).nonzero()
        if self.axes == 1 or self.options.round_windows or not len(pairs):
            return windows
        lines, windows = np.eye(self.axes), windows.copy()
        lines, moves = np.vstack([0 * lines[0], lines, -lines]), np.zeros_like(windows)
        for _ in range(policy.MOST_STRETCHES):
            tried = windows[pairs, None] + math.log(policy.STEP) * lines
            costs = self.costs(pairs, start[None, pairs], tried)[0][0] + self._prior(tried)
            costs = weights_of(costs)[1]
            up, down = np.split(costs[:, 1:] - costs[:, :1] + policy.DEGREE_PRICE, 2, axis=1)
            steps = weights_of(np.stack([down, 0 * up, up], axis=-1))[0] @ np.array([-1, 0, 1])
            # Axes that all move one way would each correct the same error, and so overshoot.
            steps -= (1 - 1 / self.axes) * steps.mean(1, keepdims=True)
            moves[pairs] = np.where(steps * moves[pairs] < 0, steps / 2, steps)
            windows[pairs] += math.log(policy.STEP) * moves[pairs]
            # Where the last rung of a line took most of the weight, the line goes on.
            if not len(pairs := pairs[np.abs(moves[pairs]).max(1) > 0.6]):
                break
        return windows

    @cached_property
    def _round_means(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each start and pair: its round rungs' cost, their mean, and that with no prior."""
        rungs, starts = self._round_windows(), np.indices(self.start_costs.shape)[0]
        tried = starts[:, 0] if self.starts is None else self.starts
        costs = np.full((len(starts), *rungs.shape[:2], len(self.degrees)), 9 * _REFUSED)
        costs[tried] = self.costs(self.pairs, starts[tried], rungs)[0]
        (weights, cost), plain = (
            weights_of(costs + self._prior(rungs), (2, 3)),
            weights_of(costs, (2, 3))[0],
        )
        return (
            cost,
            np.einsum("spkg,pka->spa", weights, rungs),
            np.einsum("spkg,pka->spa", plain, rungs),
        )

    def held_back(self) -> np.ndarray:
        """For one pair: the best start, and those that might beat it on finer cells; or none.

        Those are the rivals of the first start, where it is best but the cells limit their windows.
        """
        costs, windows, _ = self._round_means
        is_best = np.arange(len(costs)) == costs[:, 0].argmin()
        is_narrow = (
            (windows[:, 0].mean(1) < math.log(self.narrowest[0] * policy.STEP**0.5))
            & self._is_blurred[0]
            & (is_best | is_best[0])
            & (costs[:, 0] < _REFUSED)
        )
        return ((is_best | is_narrow) & is_narrow.any()).nonzero()[0]

    def climb(self) -> Choice:
        start = self._round_means[0].argmin(0)
        _, smooth, rough = (own[start, self.pairs] for own in self._round_means)
        window = self._stretched(start, smooth)
        windows = np.stack([window, window + rough - smooth], axis=1)
        return self._chosen(start, windows)

    def _chosen(self, start: np.ndarray, windows: np.ndarray) -> Choice:
        """Averages the degrees at the mean window, and at the rougher one."""
        [costs], [edf], fitted = self.costs(self.pairs, start[None], windows, True)
        weights = without_faint(weights_of(costs[:, 0] + self._prior(windows[:, 0]))[0])
        value = np.einsum("pg,pgc->pc", weights, fitted[0, 0, :, 0])
        used = np.vecdot(weights, edf[:, 0])
        bandwidths, masses = self._sizes(self.pairs, windows)
        # An even degree and the next have the same bias, so a lone degree is raised by two.
        rises = range(1 + (len(self.degrees) == 1), -1, -1)
        rise = next(k for k in rises if is_feasible(self.axes, self.degrees[-1] + k))
        rougher = self._shares(without_faint(weights_of(costs[:, 1])[0]), rise)
        rougher[:, :3] = 1  # a line has the bias of a constant, away from the edges
        strays = self.scorer.loss_of(start, self.pairs).misfit(value, used) > policy.MISFIT
        return Choice(
            start,
            Window(bandwidths[:, 0], masses[:, 0], self._shares(weights, 0)),
            Window(bandwidths[:, 1], masses[:, 1], rougher),
            value,
            np.vecdot(weights, costs[:, 0]) * policy.TEMPERATURE,
            used,
            ~((strays | (used > 0.25 * self.cells)) & self._is_blurred),
        )

    def _shares(self, weights: np.ndarray, rise: int) -> np.ndarray:
        """For each degree from 0, the weight of the fits that have it, once all are raised."""
        above = np.pad(weights, ((0, 0), (self.degrees[0] + rise, 0)))[:, ::-1].cumsum(1)[:, ::-1]
        return above / above[:, :1]

    def sharpness(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        """In standard errors, how far each cell's fit moves when a start's mean window is doubled.

        And that window's radius.
        """
        window, starts = self._round_means[1][start], np.full((1, len(self.pairs)), start)
        windows = window[:, None] + np.log([[1], [2]])
        [costs], _, fitted = self.costs(self.pairs, starts, windows, True)
        weights = weights_of(costs[:, 0] + self._prior(window))[0]
        (value, wide), (leverage, _) = np.einsum("pg,kpwgc->kwpc", weights, fitted[:, 0])
        chance, level = self.scorer.cells.chance[start], np.maximum(value, wide).clip(0.1)
        variance = 0.5 * leverage * level * (1 - chance + chance * level)
        return np.abs(value - wide) / np.sqrt(variance.clip(1e-300)), np.exp(window[:, 0])


def local_share(lead: Any, edf: Any) -> Any:
    """The weight of a local fit in its mean with a start alone, from its loss beyond the start's.

    Two different smoothers have a mean that is better than either, unless one is far ahead. What
    counts as far grows with the start's `edf`. The simpler the start, the likelier it is to be
    exactly right, so the more a local fit pays. Give the freedom as 0 for a local fit on the same
    start, which is no second opinion and so must win.
    """
    price = policy.ON_TOP_PRICE / (1 + edf)
    share = expit(-(lead + price) / (policy.TIE + edf))
    return without_faint(np.stack([share, 1 - share], axis=-1))[..., 0]
