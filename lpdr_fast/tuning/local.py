"""Tunes a local fit on top of one start, along one set of axes, and builds it."""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from ..data.samples import Samples
from ..engine.basis import MAX_TERMS, count_terms, is_feasible
from ..engine.cells import Cells, CellTree
from ..engine.formula import Formula
from ..engine.lattice import edges_for
from ..engine.local import LocalFit
from ..engine.options import Options
from ..engine.scoring import CellLoss, HeldOutLoss
from ..engine.view import View
from ..engine.widening import Widening, window_radii
from . import policy
from .search import Search, Window, bounded_mass


def fine_edges(along: Formula, samples: Samples, columns: np.ndarray) -> list[np.ndarray]:
    rows, axes = sum(sample.rows for sample in samples), len(along.outputs)
    if rows <= policy.MOST_UNBINNED and all(sample.is_whole for sample in samples):
        return []
    bins = int(min(policy.FINE_CELLS[axes], rows) ** (1 / axes))
    return [edges_for(values, bins) for values in along.values(columns)]


class LocalTuner:
    """`fine` holds the same cells under each start: the one that stands alone, then its rivals."""

    def __init__(self, fine: list[Cells], samples: Samples, options: Options) -> None:
        self.samples, self.options = samples, options
        axes, rows = fine[0].axes, sum(sample.size for sample in samples)
        self.tree = CellTree(fine, 1 + len(fine[0]) // policy.MOST_LEAVES, samples[0].counts)
        self.count = int(min(policy.TUNING_CELLS[axes], max(1.1 * rows ** (axes / (axes + 1)), 32)))

    def misfits(self) -> bool:
        """Whether the first start leaves something, at a coarse scale or a fine one."""
        counts = self.count // 4, self.count, 4 * self.count
        return any(
            CellLoss(self.tree.about(0, n), self.samples[0].copies).misfits(1.0, 0, policy.MISFIT)
            for n in counts
        )

    def _search(self, view: int, count: int) -> Search:
        options, cells = self.options, self.tree.about(view, count)
        loss = HeldOutLoss(cells, self.samples[0].copies, options.kernel, options.workers)
        return Search(loss, self.samples, options.degree, options.round_windows)

    def best_fit(self, views: list[View], tried: range, costs: list[float]) -> tuple[int, LocalFit]:
        """Each start that is `tried` gets a round window. The best is refined."""
        base, found = self.tree.about(0, self.count), []
        for i in tried:
            search = self._search(i, self.count)
            best = search.descend()
            between = search.cells.odds / base.odds
            lead = CellLoss(base, self.samples[0].copies).of_factors(between, between)
            found.append((best.score + lead + costs[i], i, search, best))
        _, i, search, best = min(found, key=lambda item: item[:2])
        if i == 0 and best.score > -policy.ON_TOP_PRICE:
            # That window adds nothing, while a rival that its cells hold back may yet win.
            held_back = [item for item in found[1:] if item[2].wants_finer_cells(item[3])]
            _, i, search, best = min(held_back or found, key=lambda item: item[:2])
        for _ in range(policy.MOST_REFINEMENTS):
            if not search.wants_finer_cells(best) or len(search.cells) == self.tree.leaves:
                break
            search = self._search(i, 3 * len(search.cells))
            best = search.descend(best)
        search, best = search.sharpened(search.refine(best))
        return i, self._build(i, views[i], search, best)

    def _build(self, i: int, view: View, search: Search, best: Window) -> LocalFit:
        """On cells far smaller than its windows, none of which gives a single row away."""
        options, tree = self.options, self.tree
        fewest = policy.FEWEST_IN_CELL
        widening = Widening(
            search.denominator_for(tree.about(i, len(search.cells), fewest).pooled()), best.mass
        )
        rows = sum(sample.size for sample in self.samples)
        side = min(policy.CELL_SIDE * rows**-0.25, policy.WIDEST_CELL)
        sizes = np.linalg.norm(tree.widths / best.bandwidth, axis=1) / len(best.bandwidth) ** 0.5
        accepted = sizes <= side
        unsure = (~accepted & ~tree.is_leaf).nonzero()[0]
        radii = window_radii(
            tree.centres.take(unsure, axis=1),
            len(unsure),
            best.bandwidth,
            widening,
            options.workers,
        )
        accepted[unsure] = sizes[unsure] <= side * radii[0]
        return LocalFit(
            *self.samples,
            replace(view, metric=1 / best.bandwidth),
            math.ceil(best.degree),
            best.bandwidth,
            np.minimum(best.bandwidth, policy.WIDEST_UNIT),
            options.kernel,
            options.trim,
            widening,
            options.workers,
            best.degree % 1 or 1.0,
            tree.cut(i, accepted, fewest).pooled(),
        )


@cache
def richer_degree(axes: int, degree: int, most_terms: int) -> int:
    """Two degrees more where that is affordable, else one where that is possible."""
    if is_feasible(axes, degree + 2) and count_terms(axes, degree + 2) <= most_terms:
        return degree + 2
    return degree + is_feasible(axes, degree + 1)


def rougher_fit(fit: LocalFit) -> LocalFit:
    """Richer and narrower, so that its bias is small beside its noise."""
    axes, widening, bandwidth = (
        len(fit.bandwidth),
        fit.widening,
        policy.ROUGHER_WIDTH * fit.bandwidth,
    )
    if widening is None:
        degree, samples = (
            richer_degree(axes, fit.degree, MAX_TERMS),
            (fit.numerator, fit.denominator),
        )
        return LocalFit(
            *samples, fit.view, degree, bandwidth, fit.unit, fit.kernel, 0.0, None, fit.workers
        )
    degree = richer_degree(axes, fit.degree - (fit.top_share < 1), policy.ROUGHER_TERMS)
    mass = max(policy.ROUGHER_WIDTH**axes * widening.mass, 2 * count_terms(axes, degree))
    return replace(
        fit,
        degree=degree,
        top_share=1.0,
        bandwidth=np.minimum(bandwidth, 1.6 * axes**0.5),
        widening=replace(widening, mass=bounded_mass(mass, (fit.numerator, fit.denominator))),
        trim=0.0,
    )
