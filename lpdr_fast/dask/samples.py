"""A sample whose sums are made by tasks."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeVar

import dask
import numpy as np
from dask.delayed import Delayed

from ..data.samples import Sample, Shard, sample_of
from ..engine.ratio import Ratio
from .blocks import Blocks, shards
from .census import Totals
from .folds import Fold, unit_keys
from .graphs import add, literal, pack, reduce_tree, task, unpack, writable
from .pilot import Pilot
from .portable import PortableRatio, sum_over
from .sources import cuts

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class DaskSample(Sample):
    blocks: Blocks = field(kw_only=True)
    drawing: Pilot = field(kw_only=True)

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
        return [
            ratio.apply(_block_sum_with_ratio, packed, block, span)
            for block, rows in zip(self.blocks.lazy, self.blocks.lengths, strict=True)
            for span in cuts(rows, ratio.most_points or rows)
        ]

    def split(self, fold: int, folds: int, seed: int) -> tuple[Sample, Sample | None]:
        """One pass, in which each part's pilot is drawn from that part's own rows."""
        has_units = self.pilot.units is not None
        cut = Fold(fold, folds, seed, self.is_numerator, self.counts, has_units)
        parts = [self.blocks.mapped(cut.rows, is_inside) for is_inside in (False, True)]
        found = dask.compute(
            *(
                reduce_tree(
                    _merged,
                    [task(_totals, self.drawing, [seed, i], b) for i, b in enumerate(part.lazy)],
                )
                for part in parts
            )
        )
        rest, inside = (
            totals and _with_units(counted(totals, part, self.is_numerator, self.counts), has_units)
            for totals, part in zip(found, parts, strict=True)
        )
        return (self, inside) if rest is None or rest.weight <= 0 else (rest, inside)


def counted(totals: Totals, blocks: Blocks, is_numerator: bool, counts: bool) -> Sample:
    """A sample that fits in its pilot is one in memory, and is never read again."""
    pilot = totals.draw.shard(totals.rows)
    if len(pilot) == totals.rows:
        return sample_of(pilot, is_numerator, counts)
    return DaskSample(
        pilot,
        is_numerator,
        totals.rows,
        totals.low,
        totals.high,
        totals.weight,
        totals.size if counts or totals.draw.weights is None else totals.norm**2,
        1.0 if counts else totals.size / totals.rows,
        counts,
        blocks=blocks,
        drawing=totals.draw.pilot,
    )


def _with_units(sample: Sample, has_units: bool) -> Sample:
    rows = sample.pilot
    units = unit_keys(rows.columns) if has_units else None
    return replace(sample, pilot=Shard(rows.columns, rows.weights, units))


def _totals(pilot: Pilot, seeds: list[int], block: Any) -> Totals | None:
    rng = np.random.default_rng(seeds)
    return reduce(_merged, (Totals.of(shard, pilot, rng) for shard in shards(block)), None)


def _merged(left: Totals | None, right: Totals | None) -> Totals | None:
    return left.merged(right) if left and right else left or right


def portable(ratio: Ratio) -> PortableRatio:
    return PortableRatio(ratio, [_blocks_of(s) for s in ratio.samples] if ratio.reads_rows else [])


def _blocks_of(sample: Sample) -> list[Delayed]:
    if isinstance(sample, DaskSample):
        return sample.blocks.lazy
    return [task(unpack, literal(pack([(sample.pilot.columns, sample.pilot.weights)])))]


def _block_sum(packed: bytes, block: Any) -> Any:
    function, args = unpack(packed)
    return sum_over(shards(block), lambda shard: function(shard, *args))


def _block_sum_with_ratio(ratio: Ratio, packed: bytes, block: Any, span: slice) -> Any:
    function, before, after = unpack(packed)
    return sum_over(shards(block, span), lambda shard: function(shard, *before, ratio, *after))
