"""Runs a fitted ratio inside tasks, without sending its samples there.

An automatic or blended fit needs no rows. An exact fit needs sums over every shard, and
a task that waited for those could deadlock the cluster. So it runs twice: once to note which sums
it asks for, and again, after ordinary tasks have made them, with the answers at hand.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
from dask.delayed import Delayed

from ..data.samples import Sample, Samples, Shard, shard_of
from ..engine.fitting.blended import BlendedFit
from ..engine.fitting.ratio import Ratio
from ..engine.moments.basis import count_terms
from .blocks import shards
from .graphs import add, literal, pack, reduce_tree, task, unpack, writable
from .memory import reusing_memory

_SUM_VALUES = 4_000_000  # One task of an exact fit returns at most this many numbers.

Call = tuple[Callable[..., Any], tuple[Any, ...]]


@dataclass(frozen=True, eq=False)
class _Absent(Sample):
    """A sample with its totals but not its rows. `answer` supplies each sum over them."""

    answer: Callable[..., Any] = field(kw_only=True)

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.answer(self, function, args)


def _with_samples(ratio: Ratio, samples: Samples) -> Ratio:
    """Returns a copy of the ratio that reads those samples, and uses one thread."""
    fit: Any = ratio.local
    if fit is not None:
        fit = replace(fit, numerator=samples[0], denominator=samples[1], workers=1)
    if isinstance(ratio.fit, BlendedFit):
        fit = replace(ratio.fit, exact=fit, _at_anchors={False: ratio.fit.at_anchors(False)})
    return replace(ratio, samples=samples, fit=fit, workers=1)


def _answering(ratio: Ratio, answer: Callable[..., Any]) -> Ratio:
    """Returns a copy of the ratio that asks `answer` for its sums. Each pilot is one dummy row."""
    x, y = (
        _Absent(shard_of(np.nan_to_num(s.low[:, None]), None), **s.totals(), answer=answer)
        for s in ratio.samples
    )
    return _with_samples(ratio, (x, y))


class PortableRatio:
    """Builds tasks that use a ratio, given the lazy blocks of its two samples."""

    def __init__(self, ratio: Ratio, blocks: list[list[Delayed]]) -> None:
        x, y = ratio.samples
        self.blocks = blocks
        self.is_exact = ratio.reads_rows
        self.packed = literal(pack(_with_samples(ratio, (x.without_rows(), y.without_rows()))))
        self.most_points = 0  # One task may take this many points. 0 sets no limit.
        if self.is_exact and (local := ratio.local) is not None:
            axes = len(local.bandwidth)
            self.most_points = _SUM_VALUES // (count_terms(axes, 2 * local.degree) + axes + 2)

    def apply(self, function: Callable[..., Any], *args: Any) -> Delayed:
        """Returns a lazy `function(ratio, *args)`. Its sums must not depend on each other."""
        if not self.is_exact:
            return task(_run, self.packed, function, *args)
        calls = task(_note_calls, self.packed, function, *args)
        sums = [
            reduce_tree(add, [task(_answer_calls, calls, side, block) for block in blocks])
            for side, blocks in zip((True, False), self.blocks, strict=True)
        ]
        return task(_run_with_sums, self.packed, *sums, function, *args)


@reusing_memory()
def sum_over(rows: Iterator[Shard], function: Callable[[Shard], Any]) -> Any:
    """Sums `function(shard)` over the shards, and returns None if there are none."""
    return reduce(add, map(function, rows), None)


def _run(packed: bytes, function: Callable[..., Any], *args: Any) -> Any:
    return function(unpack(packed), *args)


def _note_calls(packed: bytes, function: Callable[..., Any], *args: Any) -> bytes:
    """Runs `function` on dummy rows, and returns the sums that it asks of each sample, packed."""
    calls: dict[bool, list[Call]] = {True: [], False: []}

    def note(sample: Sample, summed: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        calls[sample.is_numerator].append((summed, arguments))
        return summed(sample.pilot, *arguments)  # Only the result's shape matters.

    with np.errstate(all="ignore"):
        function(_answering(unpack(packed), note), *args)
    return pack(calls)


def _answer_calls(packed: bytes, is_numerator: bool, block: Any) -> Any:
    """Returns one block's share of each sum that was asked of its sample."""
    if not (calls := unpack(packed)[is_numerator]):
        return ()
    return sum_over(shards(block), lambda shard: [summed(shard, *args) for summed, args in calls])


def _run_with_sums(packed: bytes, x: Any, y: Any, function: Callable[..., Any], *args: Any) -> Any:
    """Runs `function` again, answering its calls in order from the sums `x` and `y`."""
    sums = {True: iter(x), False: iter(y)}
    ratio = _answering(unpack(packed), lambda sample, *_: writable(next(sums[sample.is_numerator])))
    return function(ratio, *args)
