"""Fits grids to all rows, where the search saw only some."""

import math
from dataclasses import replace
from typing import Any

from ..data.people import Headcount
from ..data.samples import Samples, Shard, total_of_both
from ..engine.formula import Formula
from ..engine.start import GivenRatio
from .grid import Grid, Layout, NodeSums, node_holders, node_sums
from .likelihood import chunk_losses
from .model import TermModel
from .solver import Fit


def _shard_sums(
    shard: Shard,
    is_numerator: bool,
    logarithm: Formula,
    layouts: list[Layout],
    given: GivenRatio | None,
    samples: tuple[float, float, list[float], Headcount],
    workers: int,
) -> list[Any]:
    offset, size, scales, headcount = samples
    people, first = headcount.people(shard), 0
    total: list[Any] = []
    for columns, _, loss, (curvature, score) in chunk_losses(
        shard, is_numerator, logarithm, given, offset, size, workers, scales[not is_numerator]
    ):
        own, first = people.take(slice(first, first + len(loss))), first + len(loss)
        found = [
            sums
            for design in (layout.design(columns) for layout in layouts)
            for sums in node_sums(design, curvature, score, node_holders(design, own))
        ]
        total = [a + b for a, b in zip(total, found, strict=True)] if total else found
    return total


def on_all_rows(
    fit: Fit, grids: list[Grid], samples: Samples, given: GivenRatio | None
) -> TermModel:
    """With some of its grids after a Newton step over all rows. That takes one pass."""
    x, y = samples
    scales = [sample.size / sample.weight for sample in samples]
    totals = math.log(x.size / y.size), x.size + y.size, scales, Headcount.of(samples)
    job = fit.model.logarithm, [grid.layout for grid in grids], given, totals, fit.rows.workers
    sums = [a + b for a, b in zip(*total_of_both(samples, _shard_sums, *job), strict=True)]
    refitted = {}
    for i, grid in enumerate(grids):
        # Grids that share a column would each correct the same residuals, so they share the step.
        sharing = sum(not set(grid.sources).isdisjoint(other.sources) for other in grids)
        refitted[grid] = grid.refitted(NodeSums(*sums[3 * i : 3 * i + 3]), 1 / sharing)
    return replace(fit.model, grids=tuple(refitted.get(own, own) for own in fit.model.grids))
