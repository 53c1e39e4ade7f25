"""A sample whose sums are made by tasks."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from dask.delayed import Delayed

from ..data.samples import Sample
from ..engine.ratio import Ratio
from .blocks import Blocks, shards
from .graphs import add, literal, pack, reduce_tree, task, unpack, writable
from .portable import PortableRatio, sum_over
from .sources import cuts

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class DaskSample(Sample):
    blocks: Blocks = field(kw_only=True)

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
            for span in cuts(rows, ratio.most_points if ratio.is_exact else rows)
        ]


def portable(ratio: Ratio) -> PortableRatio:
    x, y = (cast(DaskSample, s) for s in (ratio.local.numerator, ratio.local.denominator))
    return PortableRatio(ratio, (x.blocks.lazy, y.blocks.lazy))


def _block_sum(packed: bytes, block: Any) -> Any:
    function, args = unpack(packed)
    return sum_over(shards(block), lambda shard: function(shard, *args))


def _block_sum_with_ratio(ratio: Ratio, packed: bytes, block: Any, span: slice) -> Any:
    function, before, after = unpack(packed)
    return sum_over(shards(block, span), lambda shard: function(shard, *before, ratio, *after))
