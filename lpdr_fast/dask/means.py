"""Gives a fit's rows the outcome and the ratios that a mean needs, lazily."""

from dataclasses import replace
from typing import Any

from ..data.clusters import singleton_ids
from ..data.outcomes import Outcome
from ..data.samples import Samples, Shard
from ..engine.ratio import Ratio
from ..inference.averages import Mean, Means
from ..inference.fitted import Fitted
from ..inference.means import (
    ByGroup,
    for_mean,
    gathered,
    means_by_column,
    prepared_columns,
    samples_for_mean,
)
from .blocks import Blocks, shards
from .folds import cluster_keys
from .pairing import with_vectors
from .pilot import Pilot
from .samples import DaskSample, blocks_of, on_blocks, portable, surveyed
from .sources import Source


def lazy_means(fitted: Fitted, denominator: Source, outcome: Any, by: Any) -> Mean | Means:
    """`by` is None, or the result of `subgroups_of`."""
    columns = {None: outcome}
    if hasattr(outcome, "columns") and len(outcome.columns) > 1:
        columns = {name: outcome[name] for name in outcome.columns}
    prepared = prepared_columns(fitted.schema, fitted.samples)

    def each(values: Any) -> ByGroup:
        samples = _samples_for_mean(fitted, denominator, values)
        return means_by_column(fitted, samples, by or {None: None}, prepared)

    return gathered([Outcome(*own) for own in columns.items()], each, by is not None)


def _samples_for_mean(fitted: Fitted, denominator: Source, outcome: Any) -> Samples:
    """One pass, which draws new pilots."""
    x, y = fitted.samples
    blocks = Blocks.of(with_vectors(denominator, {"outcome": outcome}), fitted.schema)
    drawing = next((s.drawing for s in (y, x) if isinstance(s, DaskSample)), None)
    if drawing is None:  # the rows are in memory, in their order
        [(_, draw)] = surveyed([blocks], Pilot(y.rows, 0), 0)
        return samples_for_mean(fitted, draw.rows.columns[-1])
    ratio, sides = portable(fitted.ratio), []
    has_copies = y.pilot.cluster_ids is not None and not any(
        getattr(s, "has_clusters", 0) for s in (x, y)
    )
    for is_numerator, own in (True, blocks_of(x)), (False, blocks):
        spans = enumerate(own.spans(ratio.most_points))
        lazy = [ratio.apply(_extended, *span, is_numerator, has_copies, i) for i, span in spans]
        sides.append(replace(own, lazy=lazy))
    drawing = Pilot(drawing.size, 0)
    x, y = (
        on_blocks(
            totals.sample(draw.shard(totals.rows), s.is_numerator, s.counts), own, drawing, True
        )
        for (totals, draw), s, own in zip(surveyed(sides, drawing, 0), (x, y), sides, strict=True)
    )
    return x, y


def _extended(
    ratio: Ratio, block: Any, span: slice, is_numerator: bool, has_copies: bool, task: int
) -> list[Shard]:
    """A row with no label gets one: that of its copies if those were found, or else its own."""
    found, first = [], task << 32
    for shard in shards(block, span):
        columns, outcome = (
            (shard.columns, None) if is_numerator else (shard.columns[:-1], shard.columns[-1])
        )
        cluster_ids = cluster_keys(columns) if has_copies else shard.cluster_ids
        if cluster_ids is None:
            cluster_ids = singleton_ids(len(shard), is_numerator, first)
        found.append(for_mean(Shard(columns, shard.weights, cluster_ids), outcome, ratio))
        first += len(shard)
    return found
