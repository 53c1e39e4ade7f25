"""Supplies a `Sample` whose sums over rows are made by Dask tasks."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeVar

import dask
import numpy as np
from dask.delayed import Delayed

from ..data.clusters import singleton_ids
from ..data.samples import Sample, Totals
from ..engine.fitting.ratio import Ratio
from .blocks import Blocks, shards
from .folds import FoldSplitter, copy_ids
from .graphs import add, literal, pack, reduce_tree, task, unpack, writable
from .pilot import PilotDesign, PilotDraw
from .portable import PortableRatio, sum_over

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class DaskSample(Sample):
    """A sample whose rows are in lazy `blocks`, and whose pilot is a subsample of them."""

    blocks: Blocks = field(kw_only=True)
    pilot_design: PilotDesign = field(kw_only=True)
    is_labelled: bool = field(kw_only=True)  # The user gave cluster labels for either sample.

    def total(self, function: Callable[..., T], *args: Any) -> T:
        """Sums `function(shard, *args)` over all the shards, in one pass."""
        call = inspect.signature(function).bind(None, *args)
        if "workers" in call.arguments:
            call.arguments["workers"] = 1  # Dask already gives each thread a task.
        args = call.args[1:]
        if any(isinstance(arg, Ratio) for arg in args):
            sums = self._sums_with_ratio(function, args)
        else:
            packed = literal(pack((function, args)))
            sums = [task(_block_sum, packed, block) for block in self.blocks.lazy]
        return writable(reduce_tree(add, sums).compute())

    def _sums_with_ratio(self, function: Callable[..., Any], args: tuple) -> list[Delayed]:
        """Returns the lazy sums of a function that takes a `Ratio`, which must be made portable."""
        [place] = (i for i, arg in enumerate(args) if isinstance(arg, Ratio))
        ratio = portable(args[place])
        packed = literal(pack((function, args[:place], args[place + 1 :])))
        spans = self.blocks.spans(ratio.most_points)
        return [ratio.apply(_block_sum_with_ratio, packed, *span) for span in spans]

    def split(self, fold: int, folds: int, seed: int) -> tuple[Sample, Sample | None]:
        """Splits as `Sample.split` does, in one pass that draws each part's own pilot."""
        has_copies = self.pilot.cluster_ids is not None and not self.is_labelled
        splitter = FoldSplitter(fold, folds, seed, self.is_numerator, self.counts, has_copies)
        parts = [self.blocks.mapped(splitter.rows, is_inside) for is_inside in (False, True)]
        rest, inside = (
            None if survey is None else self._like(part, *survey)
            for part, survey in zip(parts, surveyed(parts, self.pilot_design, seed), strict=True)
        )
        return (self, inside) if rest is None or rest.weight <= 0 else (rest, inside)

    def _like(self, blocks: Blocks, totals: Totals, draw: PilotDraw) -> Sample:
        """Returns a sample of other rows, with clusters of the same sort as this one's."""
        rows = draw.shard(totals.rows)
        if rows.cluster_ids is None and self.pilot.cluster_ids is not None:
            if self.is_labelled:  # Only the other sample has labels.
                cluster_ids = singleton_ids(len(rows), self.is_numerator)
            else:
                cluster_ids = copy_ids(rows.columns)
            rows = replace(rows, cluster_ids=cluster_ids)
        sample = totals.sample(rows, self.is_numerator, self.counts)
        return on_blocks(sample, blocks, self.pilot_design, self.is_labelled)


def on_blocks(
    sample: Sample, blocks: Blocks, pilot_design: PilotDesign, is_labelled: bool
) -> Sample:
    """Returns the sample with its rows in `blocks`, or as it is if its pilot holds them all."""
    if sample.is_whole:
        return sample
    return DaskSample(
        sample.pilot,
        **sample.totals(),
        blocks=blocks,
        pilot_design=pilot_design,
        is_labelled=is_labelled,
    )


Surveyed = tuple[Totals, PilotDraw] | None


def surveyed(samples: list[Blocks], design: PilotDesign, seed: int) -> tuple[Any, ...]:
    """Returns each sample's totals and pilot draw, or None if it has no rows, from one pass."""
    trees = []
    for blocks in samples:
        surveys = [task(_survey, design, [seed, i], block) for i, block in enumerate(blocks.lazy)]
        trees.append(reduce_tree(_merged, surveys))
    return dask.compute(*trees)


def _survey(design: PilotDesign, seeds: list[int], block: Any) -> Surveyed:
    rng = np.random.default_rng(seeds)
    return reduce(
        _merged, ((Totals.of(s), PilotDraw.of(s, design, rng)) for s in shards(block)), None
    )


def _merged(left: Surveyed, right: Surveyed) -> Surveyed:
    if left is None or right is None:
        return left or right
    return left[0].merged(right[0]), left[1].merged(right[1])


def portable(ratio: Ratio) -> PortableRatio:
    return PortableRatio(ratio, [blocks_of(s).lazy for s in ratio.samples if ratio.reads_rows])


def blocks_of(sample: Sample) -> Blocks:
    """Returns a sample's blocks. A sample in memory is one block."""
    if isinstance(sample, DaskSample):
        return sample.blocks
    return Blocks([task(unpack, literal(pack([sample.pilot])))], [sample.rows])


def _block_sum(packed: bytes, block: Any) -> Any:
    function, args = unpack(packed)
    return sum_over(shards(block), lambda shard: function(shard, *args))


def _block_sum_with_ratio(ratio: Ratio, packed: bytes, block: Any, span: slice) -> Any:
    function, before, after = unpack(packed)
    return sum_over(shards(block, span), lambda shard: function(shard, *before, ratio, *after))
