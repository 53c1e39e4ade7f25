"""A sample whose sums are made by tasks."""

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
from ..engine.ratio import Ratio
from .blocks import Blocks, shards
from .folds import Fold, cluster_keys
from .graphs import add, literal, pack, reduce_tree, task, unpack, writable
from .pilot import Draw, Pilot
from .portable import PortableRatio, sum_over

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class DaskSample(Sample):
    blocks: Blocks = field(kw_only=True)
    drawing: Pilot = field(kw_only=True)
    has_clusters: bool = field(kw_only=True)  # the user labelled either sample

    def total(self, function: Callable[..., T], *args: Any) -> T:
        """One pass over the rows."""
        call = inspect.signature(function).bind(None, *args)
        if "workers" in call.arguments:
            call.arguments["workers"] = 1  # Dask already gives each thread a task
        args = call.args[1:]
        if any(isinstance(arg, Ratio) for arg in args):
            sums = self._sums_with_ratio(function, args)
        else:
            packed = literal(pack((function, args)))
            sums = [task(_block_sum, packed, block) for block in self.blocks.lazy]
        return writable(reduce_tree(add, sums).compute())

    def _sums_with_ratio(self, function: Callable[..., Any], args: tuple) -> list[Delayed]:
        [place] = (i for i, arg in enumerate(args) if isinstance(arg, Ratio))
        ratio = portable(args[place])
        packed = literal(pack((function, args[:place], args[place + 1 :])))
        spans = self.blocks.spans(ratio.most_points)
        return [ratio.apply(_block_sum_with_ratio, packed, *span) for span in spans]

    def split(self, fold: int, folds: int, seed: int) -> tuple[Sample, Sample | None]:
        """One pass, in which each part's pilot is drawn from that part's own rows."""
        has_copies = self.pilot.cluster_ids is not None and not self.has_clusters
        cut = Fold(fold, folds, seed, self.is_numerator, self.counts, has_copies)
        parts = [self.blocks.mapped(cut.rows, is_inside) for is_inside in (False, True)]
        found = surveyed(parts, self.drawing, seed)
        rest, inside = (
            own and self._like(part, *own) for own, part in zip(found, parts, strict=True)
        )
        return (self, inside) if rest is None or rest.weight <= 0 else (rest, inside)

    def _like(self, blocks: Blocks, totals: Totals, draw: Draw) -> Sample:
        """Of other rows, whose units are of the same sort as this sample's."""
        rows = draw.shard(totals.rows)
        if rows.cluster_ids is None and self.pilot.cluster_ids is not None:
            cluster_ids = singleton_ids(len(rows), self.is_numerator)
            rows = replace(
                rows, cluster_ids=cluster_ids if self.has_clusters else cluster_keys(rows.columns)
            )
        sample = totals.sample(rows, self.is_numerator, self.counts)
        return on_blocks(sample, blocks, self.drawing, self.has_clusters)


def on_blocks(sample: Sample, blocks: Blocks, drawing: Pilot, has_clusters: bool) -> Sample:
    """A sample that fits in its pilot is one in memory, and is never read again."""
    if sample.is_whole:
        return sample
    return DaskSample(
        sample.pilot, **sample.totals(), blocks=blocks, drawing=drawing, has_clusters=has_clusters
    )


Surveyed = tuple[Totals, Draw] | None


def surveyed(parts: list[Blocks], pilot: Pilot, seed: int) -> tuple[Any, ...]:
    """Each one's totals and the draw of its pilot, or None if it has no rows. It takes one pass."""
    tasks = ([task(_survey, pilot, [seed, i], b) for i, b in enumerate(own.lazy)] for own in parts)
    return dask.compute(*(reduce_tree(_merged, own) for own in tasks))


def _survey(pilot: Pilot, seeds: list[int], block: Any) -> Surveyed:
    rng = np.random.default_rng(seeds)
    return reduce(_merged, ((Totals.of(s), Draw.of(s, pilot, rng)) for s in shards(block)), None)


def _merged(left: Surveyed, right: Surveyed) -> Surveyed:
    if left is None or right is None:
        return left or right
    return left[0].merged(right[0]), left[1].merged(right[1])


def portable(ratio: Ratio) -> PortableRatio:
    return PortableRatio(ratio, [blocks_of(s).lazy for s in ratio.samples if ratio.reads_rows])


def blocks_of(sample: Sample) -> Blocks:
    if isinstance(sample, DaskSample):
        return sample.blocks
    return Blocks([task(unpack, literal(pack([sample.pilot])))], [sample.rows])


def _block_sum(packed: bytes, block: Any) -> Any:
    function, args = unpack(packed)
    return sum_over(shards(block), lambda shard: function(shard, *args))


def _block_sum_with_ratio(ratio: Ratio, packed: bytes, block: Any, span: slice) -> Any:
    function, before, after = unpack(packed)
    return sum_over(shards(block, span), lambda shard: function(shard, *before, ratio, *after))
