"""Estimates means on Dask, by lazily giving each row the outcome and the ratio that they need."""

from dataclasses import replace
from typing import Any

from ..data.clusters import singleton_ids
from ..data.outcomes import Outcome
from ..data.prepare import prepared_columns
from ..data.samples import Samples, Shard
from ..engine.fitting.ratio import Ratio
from ..inference.fitted import Fitted
from ..inference.means.averages import Mean, Means
from ..inference.means.estimating import (
    ByGroup,
    gather_means,
    means_by_column,
    samples_for_mean,
    with_mean_columns,
)
from .blocks import Blocks, shards
from .folds import copy_ids
from .pairing import with_vectors
from .pilot import PilotDesign
from .samples import DaskSample, blocks_of, on_blocks, portable, surveyed
from .sources import LazyTable


def lazy_means(fitted: Fitted, denominator: LazyTable, outcome: Any, by: Any) -> Mean | Means:
    """Returns the outcome's mean or means. `by` is None, or the result of `subgroups_of`."""
    columns = {None: outcome}
    if hasattr(outcome, "columns") and len(outcome.columns) > 1:
        columns = {name: outcome[name] for name in outcome.columns}
    prepared = prepared_columns(fitted.schema, fitted.samples)

    def each(values: Any) -> ByGroup:
        samples = _samples_for_mean(fitted, denominator, values)
        return means_by_column(fitted, samples, by or {None: None}, prepared)

    return gather_means([Outcome(*column) for column in columns.items()], each, by is not None)


def _samples_for_mean(fitted: Fitted, denominator: LazyTable, outcome: Any) -> Samples:
    """Returns both samples after `with_mean_columns`. One pass draws their pilots."""
    x, y = fitted.samples
    with_outcome = Blocks.of(with_vectors(denominator, {"outcome": outcome}), fitted.schema)
    lazy_samples = [sample for sample in (x, y) if isinstance(sample, DaskSample)]
    if not lazy_samples:
        # All the rows are in memory and in their order, so only the outcome has to be fetched.
        [(_, draw)] = surveyed([with_outcome], PilotDesign(y.rows, end_rows=0), seed=0)
        return samples_for_mean(fitted, draw.rows.columns[-1])
    is_labelled = any(sample.is_labelled for sample in lazy_samples)
    has_copies = y.pilot.cluster_ids is not None and not is_labelled
    ratio = portable(fitted.ratio)
    sides = []
    for is_numerator, blocks in (True, blocks_of(x)), (False, with_outcome):
        spans = enumerate(blocks.spans(ratio.most_points))
        lazy = [ratio.apply(_extended, *span, is_numerator, has_copies, i) for i, span in spans]
        sides.append(replace(blocks, lazy=lazy))
    design = PilotDesign(lazy_samples[0].pilot_design.size, end_rows=0)
    extended = []
    for old, blocks, (totals, draw) in zip((x, y), sides, surveyed(sides, design, 0), strict=True):
        sample = totals.sample(draw.shard(totals.rows), old.is_numerator, old.counts)
        extended.append(on_blocks(sample, blocks, design, is_labelled=True))
    return extended[0], extended[1]


def _extended(
    ratio: Ratio, block: Any, span: slice, is_numerator: bool, has_copies: bool, task: int
) -> list[Shard]:
    """Returns a span's shards with the columns that `with_mean_columns` adds, and with cluster ids.

    An unlabelled row shares its id with its copies if the fit found any, or else has its own.
    """
    extended = []
    first = task << 32  # Each task numbers its rows in a range of its own.
    for shard in shards(block, span):
        columns, outcome = shard.columns, None
        if not is_numerator:
            columns, outcome = shard.columns[:-1], shard.columns[-1]
        cluster_ids = copy_ids(columns) if has_copies else shard.cluster_ids
        if cluster_ids is None:
            cluster_ids = singleton_ids(len(shard), is_numerator, first)
        extended.append(
            with_mean_columns(Shard(columns, shard.weights, cluster_ids), outcome, ratio)
        )
        first += len(shard)
    return extended
