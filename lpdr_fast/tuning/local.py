"""Climbs the ladder on one pair's cells, along one set of axes, and builds the local fits."""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.people import Holders
from ..data.samples import Samples
from ..engine.cells import SIZE, Cells
from ..engine.division import Division
from ..engine.formula import Formula
from ..engine.lattice import edges_for
from ..engine.local import LocalFit
from ..engine.options import Options
from ..engine.scoring import WindowScorer
from ..engine.view import View
from ..engine.widening import Widening, window_radii
from . import policy
from .ladder import Choice, Ladder, Window, cell_count


def fine_edges(along: Formula, samples: Samples, columns: np.ndarray) -> list[np.ndarray]:
    rows, axes = sum(sample.rows for sample in samples), len(along.outputs)
    if rows <= policy.MOST_EXACT_ROWS and all(sample.is_whole for sample in samples):
        return []
    bins = int(min(policy.FINE_CELLS[axes], rows) ** (1 / axes))
    return [edges_for(values, bins) for values in along.values(columns)]


def local_fit(
    samples: Samples,
    view: View,
    cells: Cells,
    denominator: np.ndarray,
    window: Window,
    options: Options,
) -> LocalFit:
    """Of one pair, on `cells`. Its windows are widened by the `denominator` of coarser cells."""
    [bandwidth], [mass], [shares] = window
    shares = shares[shares > 0]
    return LocalFit(
        *samples,
        replace(view, metric=1 / bandwidth),
        len(shares) - 1,
        bandwidth,
        np.minimum(bandwidth, policy.WIDEST_SCALE),
        options.kernel,
        options.trim,
        Widening.of(denominator, float(mass), periods=view.periods),
        options.workers,
        shares,
        cells,
    )


class LocalFits(NamedTuple):
    start: int  # among the views
    fit: LocalFit
    rougher: LocalFit


class LocalTuner:
    """`fine` holds the same cells under each start: the one that stands alone, then its rivals."""

    def __init__(
        self,
        fine: list[Cells],
        holders: Holders,
        samples: Samples,
        options: Options,
        periods: np.ndarray | None,
    ) -> None:
        self.samples, self.options, self.periods = samples, options, periods
        sizes = fine[0].sums[:, SIZE].sum(0)
        leaf_size = 1 + len(sizes) // policy.MOST_LEAVES
        self.division = Division(fine[0].places, sizes, holders, leaf_size)
        self.fine = [Cells(cells.sums.take(self.division.order, axis=2)) for cells in fine]
        self.rows = sum(sample.size for sample in samples)

    def _ladder(self, count: int, costs: np.ndarray) -> Ladder:
        options, starts = self.options, self.division.about(count)
        views = [cells.merged(starts) for cells in self.fine]
        scorer = WindowScorer(
            views, self.samples[0].design_effect, options.kernel, options.workers, self.periods
        )
        return Ladder(scorer, count, costs[:, None], 0 * costs[:, None], options)

    def _climb(self, costs: np.ndarray) -> tuple[Ladder, Choice]:
        """On finer cells each time, until they resolve the fit."""
        axes = self.fine[0].axes
        ladder = self._ladder(
            min(2 * cell_count(self.rows, axes), policy.TUNING_CELLS[axes]), costs
        )
        while ladder.cells < min(self.division.leaves, self.rows / 8, policy.MOST_CELLS / 3):
            first = policy.STEP**2 * ladder.narrowest[0]
            starts: np.ndarray | None
            if not len(starts := ladder.held_back()):
                if (choice := ladder.climb()).is_resolved[0]:
                    return ladder, choice
                starts, first = None, max(first, policy.STEP * choice.window.bandwidth.min())
            ladder = replace(
                self._ladder(3 * ladder.cells, costs), starts=starts, first_width=first
            )
        return ladder, ladder.climb()

    def _sharpened(self, ladder: Ladder, choice: Choice) -> tuple[Ladder, Choice]:
        """With windows that shrink where r changes fast, if that scores clearly better."""
        # Those places show best under the start that has least of the shape itself.
        rivals = (
            range(1, len(self.fine)) if ladder.starts is None else ladder.starts[ladder.starts > 0]
        )
        barest = min(rivals, default=0)
        sharpness, [radius] = ladder.sharpness(barest)
        if sharpness.max() < 1.5 * policy.MISFIT:
            return ladder, choice
        emphasis = ((sharpness / policy.MISFIT) ** 4).clip(1, policy.SHRINKING ** (ladder.axes + 1))
        scorer, table = copy(ladder.scorer), ladder.scorer.denominator
        scorer.denominator = np.concatenate([table[:-1], table[-1:] * emphasis])
        sharp = replace(
            ladder,
            scorer=scorer,
            shrinking=policy.SHRINKING,
            starts=np.array([barest]),
            first_width=policy.SHRINKING * radius,
        )
        found = sharp.climb()
        # The places were picked on the same rows that score them.
        is_better = found.loss + policy.CUT_PRICE + 0.1 * found.edf < choice.loss
        return (sharp, found) if is_better[0] else (ladder, choice)

    def fits(self, views: list[View], costs: np.ndarray) -> LocalFits:
        """`costs` are what each view's start gains by chance."""
        ladder, choice = self._sharpened(*self._climb(costs))
        [start], denominator = choice.start, ladder.scorer.denominator
        small = self.division.starts(self._small_nodes(denominator, choice.window))
        parts = self.samples, views[start], self.fine[start].merged(small).pooled(), denominator
        return LocalFits(
            int(start),
            local_fit(*parts, choice.window, self.options),
            local_fit(*parts, choice.rougher, replace(self.options, trim=0.0)),
        )

    def _small_nodes(self, denominator: np.ndarray, window: Window) -> np.ndarray:
        """Those so much smaller than their windows that their blur stays far under the noise."""
        division, [bandwidth] = self.division, window.bandwidth
        side = min(policy.CELL_SIDE * self.rows**-0.25, policy.WIDEST_CELL)
        sizes = np.linalg.norm(division.widths / bandwidth, axis=1) / len(bandwidth) ** 0.5
        accepted = sizes <= side
        [unsure] = (~accepted & ~division.is_leaf).nonzero()
        widening = Widening.of(denominator, float(window.mass[0]), periods=self.periods)
        centres = division.centres.take(unsure, axis=1)
        radii = window_radii(centres, len(unsure), bandwidth, widening, self.options.workers)
        accepted[unsure] = sizes[unsure] <= side * radii[0]
        return accepted
