"""Climbs the ladder on the cells of one pair, along one set of axes, and builds the local fits."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.people import PeopleByPlace
from ..data.samples import Samples
from ..engine.binning.cells import SIZE, Cells
from ..engine.binning.division import CellTree
from ..engine.binning.lattice import edges_for
from ..engine.fitting.local import LocalFit
from ..engine.fitting.scoring import WindowScorer
from ..engine.formulas.formula import Formula
from ..engine.moments.view import LocalView
from ..engine.moments.widening import Widening, window_radii
from ..engine.options import Options
from . import policy
from .ladder import AveragedWindow, Ladder, LadderResult, cell_count
from .result import are_large

# Adaptive windows are tried if doubling the window moves some cell by so many standard errors.
_SHARP_Z_SCORE = 1.5 * policy.MISFIT_Z_SCORE
_EMPHASIS_POWER = 4  # A cell's rows then count as often as this power of its relative sharpness.


def fine_edges(axes: Formula, samples: Samples, rows: np.ndarray) -> list[np.ndarray]:
    """Returns the edges of the fine cells along each axis, as some encoded `rows` suggest.

    It returns none for samples that are small enough for each row to be a cell.
    """
    if not are_large(samples) and all(sample.is_whole for sample in samples):
        return []
    cells = min(policy.FINE_CELLS[len(axes.outputs)], sum(sample.rows for sample in samples))
    bins = int(cells ** (1 / len(axes.outputs)))
    return [edges_for(values, bins) for values in axes.values(rows)]


def local_fit(
    samples: Samples,
    view: LocalView,
    cells: Cells,
    denominator: np.ndarray,
    window: AveragedWindow,
    options: Options,
) -> LocalFit:
    """Returns one pair's local fit on its `cells`.

    Its windows are widened by `denominator`, which is `Cells.denominator` of some coarser cells.
    """
    bandwidth, shares = window.bandwidth[0], window.degree_shares[0]
    shares = shares[shares > 0]
    return LocalFit(
        *samples,
        replace(view, metric=1 / bandwidth),
        degree=len(shares) - 1,
        bandwidth=bandwidth,
        scale=np.minimum(bandwidth, policy.WIDEST_MONOMIAL_SCALE),
        kernel=options.kernel,
        trim=options.trim,
        widening=Widening.of(denominator, float(window.mass[0]), periods=view.periods),
        workers=options.workers,
        degree_shares=shares,
        cells=cells,
    )


class LocalFits(NamedTuple):
    start: int  # This is the position of the start that was chosen.
    fit: LocalFit
    rougher: LocalFit


class LocalTuner:
    """Merges fine cells into as many as the ladder needs, and tunes a local fit on them.

    `fine` holds the same cells under each start: the standalone one, and then any simpler ones.
    """

    def __init__(
        self,
        fine: list[Cells],
        holders: PeopleByPlace,
        samples: Samples,
        options: Options,
        periods: np.ndarray | None,
    ) -> None:
        self.samples, self.options, self.periods = samples, options, periods
        sizes = fine[0].sums[:, SIZE].sum(0)
        leaf_size = 1 + len(sizes) // policy.MOST_LEAVES
        self.division = CellTree(fine[0].places, sizes, holders, leaf_size)
        self.fine = [Cells(cells.sums.take(self.division.order, axis=2)) for cells in fine]
        self.rows = sum(sample.size for sample in samples)

    def fits(self, views: list[LocalView], costs: np.ndarray) -> LocalFits:
        """Returns the best start and its local fits. Each start has a view and a cost."""
        ladder, result = self._with_adaptive_windows(*self._climb(costs))
        start, denominator = int(result.start[0]), ladder.scorer.denominator
        firsts = self.division.starts(self._are_small(denominator, result.window))
        cells = self.fine[start].merged(firsts).pooled()
        build = partial(local_fit, self.samples, views[start], cells, denominator)
        untrimmed = replace(self.options, trim=0.0)
        return LocalFits(
            start, build(result.window, self.options), build(result.rougher, untrimmed)
        )

    def _ladder(self, count: int, costs: np.ndarray) -> Ladder:
        """Returns a ladder on about `count` cells."""
        options, firsts = self.options, self.division.about(count)
        merged = [cells.merged(firsts) for cells in self.fine]
        scorer = WindowScorer(
            merged, self.samples[0].design_effect, options.kernel, options.workers, self.periods
        )
        return Ladder(scorer, count, costs[:, None], np.zeros((len(costs), 1)), options)

    def _climb(self, costs: np.ndarray) -> tuple[Ladder, LadderResult]:
        """Climbs the ladder on ever finer cells, until they resolve the fit or can be no finer."""
        axes = self.fine[0].axes
        count = min(2 * cell_count(self.rows, axes), policy.LADDER_CELLS[axes])
        ladder = self._ladder(count, costs)
        refined_below = min(
            self.division.leaves,
            self.rows / policy.FEWEST_ROWS_PER_CELL,
            policy.MOST_LADDER_CELLS / policy.CELL_REFINEMENT,
        )
        while ladder.cells < refined_below:
            # The next ladder begins a little above where this one ended, or above its choice.
            first_width = policy.RUNG_RATIO**2 * ladder.narrowest[0]
            starts = ladder.starts_for_finer_cells()
            if not len(starts):
                result = ladder.climb()
                if result.is_resolved[0]:
                    return ladder, result
                first_width = max(first_width, policy.RUNG_RATIO * result.window.bandwidth.min())
            finer = self._ladder(policy.CELL_REFINEMENT * ladder.cells, costs)
            ladder = replace(finer, starts=starts if len(starts) else None, first_width=first_width)
        return ladder, ladder.climb()

    def _with_adaptive_windows(
        self, ladder: Ladder, result: LadderResult
    ) -> tuple[Ladder, LadderResult]:
        """Tries windows that shrink where r changes fast, and keeps them if they clearly gain.

        Every window is made narrower, and is then widened until it holds its mass. Where r changes
        fast, the denominator's rows are counted many times over, so the widening stops sooner.
        """
        # Those places show best under the start that has least of the shape itself. That is the
        # first after the standalone one.
        tried = range(len(self.fine)) if ladder.starts is None else ladder.starts
        barest = min((start for start in tried if start > 0), default=0)
        sharpness, [radius] = ladder.sharpness(barest)
        if sharpness.max() < _SHARP_Z_SCORE:
            return ladder, result
        emphasis = (sharpness / policy.MISFIT_Z_SCORE) ** _EMPHASIS_POWER
        emphasis = emphasis.clip(1, policy.MOST_SHRINKING ** (ladder.axes + 1))
        scorer = copy(ladder.scorer)
        moments, weights = scorer.denominator[:-1], scorer.denominator[-1:]
        scorer.denominator = np.concatenate([moments, weights * emphasis])
        adaptive = replace(
            ladder,
            scorer=scorer,
            shrinking=policy.MOST_SHRINKING,
            starts=np.array([barest]),
            first_width=policy.MOST_SHRINKING * radius,
        )
        adapted = adaptive.climb()
        penalty = policy.ADAPTIVE_PENALTY + policy.ADAPTIVE_PENALTY_PER_EDF * adapted.edf[0]
        if adapted.loss[0] + penalty < result.loss[0]:
            return adaptive, adapted
        return ladder, result

    def _are_small(self, denominator: np.ndarray, window: AveragedWindow) -> np.ndarray:
        """Tells which nodes of the tree are small enough, beside their windows, to be one cell."""
        division, bandwidth = self.division, window.bandwidth[0]
        side = min(policy.CELL_SIDE * self.rows**-0.25, policy.WIDEST_CELL_SIDE)
        sizes = np.linalg.norm(division.widths / bandwidth, axis=1) / len(bandwidth) ** 0.5
        is_small = sizes <= side
        # A larger node may still do, if the window is widened there.
        [unsure] = (~is_small & ~division.is_leaf).nonzero()
        widening = Widening.of(denominator, float(window.mass[0]), periods=self.periods)
        centres = division.centres.take(unsure, axis=1)
        radii = window_radii(centres, len(unsure), bandwidth, widening, self.options.workers)
        is_small[unsure] = sizes[unsure] <= side * radii[0]
        return is_small
