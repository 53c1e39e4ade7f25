"""Runs a fitted ratio inside tasks, without sending its samples there.

A blended fit needs only its values at the anchors. An exact fit needs sums over every shard, and
a task that waited for those could deadlock the cluster. So it runs twice: once to note which sums
it asks for, and again, after ordinary tasks have made them, with the answers at hand.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from typing import Any

import numpy as np
from dask.delayed import Delayed

from ..data.samples import Sample, Shard, shard_of
from ..engine.basis import count_terms
from ..engine.blended import BlendedFit
from ..engine.ratio import Ratio
from .blocks import shards
from .graphs import add, literal, pack, reduce_tree, task, unpack, writable

_SUM_VALUES = 4_000_000  # bounds what one task of an exact fit returns

Call = tuple[Callable[..., Any], tuple[Any, ...]]


@dataclass(frozen=True, eq=False)
class _Absent(Sample):
    """A sample's counts without its rows. `answer` stands in for them."""

    answer: Callable[..., Any] | None = field(default=None, kw_only=True)

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        if self.answer is None:
            raise RuntimeError("a task asked for sums over rows that were not sent to it")
        return self.answer(self, function, args)


def _absent(sample: Sample) -> _Absent:
    values = {item.name: getattr(sample, item.name) for item in fields(Sample)}
    weights = None if sample.pilot.weights is None else np.ones(1)
    return replace(_Absent(**values), pilot=shard_of(sample.low[:, None].copy(), weights))


def _answering(ratio: Ratio, answer: Callable[..., Any]) -> Ratio:
    x, y = ratio.local.numerator, ratio.local.denominator
    assert isinstance(x, _Absent) and isinstance(y, _Absent)
    x, y = replace(x, answer=answer), replace(y, answer=answer)
    return Ratio(replace(ratio.local, numerator=x, denominator=y))


def without_rows(ratio: Ratio) -> Ratio:
    """A small copy that uses one thread."""
    local = ratio.local
    x, y = _absent(local.numerator), _absent(local.denominator)
    local = replace(local, numerator=x, denominator=y, workers=1)
    if isinstance(ratio.fit, BlendedFit):
        at_anchors = {False: ratio.fit.at_anchors(False)}
        return Ratio(replace(ratio.fit, exact=local, _at_anchors=at_anchors))
    return Ratio(local)


class PortableRatio:
    """Builds tasks that use a ratio, given the lazy blocks of its two samples."""

    def __init__(self, ratio: Ratio, blocks: tuple[list[Delayed], list[Delayed]]) -> None:
        self.blocks, self.is_exact = blocks, not isinstance(ratio.fit, BlendedFit)
        self.packed = literal(pack(without_rows(ratio)))
        axes, degree = len(ratio.local.bandwidth), ratio.local.degree
        self.most_points = _SUM_VALUES // (count_terms(axes, 2 * degree) + axes + 2)

    def apply(self, function: Callable[..., Any], *args: Any) -> Delayed:
        """`function(ratio, *args)`, lazily. The sums it asks for must not depend on each other."""
        if not self.is_exact:
            return task(_run, self.packed, function, *args)
        calls = task(_note_calls, self.packed, function, *args)
        sums = [
            reduce_tree(add, [task(_answer_calls, calls, side, block) for block in blocks])
            for side, blocks in zip((True, False), self.blocks, strict=True)
        ]
        return task(_run_with_sums, self.packed, *sums, function, *args)


def sum_over(rows: Iterator[Shard], function: Callable[[Shard], Any]) -> Any:
    """None if there are no rows."""
    return reduce(add, map(function, rows), None)


def _run(packed: bytes, function: Callable[..., Any], *args: Any) -> Any:
    return function(unpack(packed), *args)


def _note_calls(packed: bytes, function: Callable[..., Any], *args: Any) -> bytes:
    calls: dict[bool, list[Call]] = {True: [], False: []}

    def note(sample: Sample, summed: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        calls[sample.is_numerator].append((summed, arguments))
        return summed(sample.pilot, *arguments)  # over one row: only its shape matters

    with np.errstate(all="ignore"):
        function(_answering(unpack(packed), note), *args)
    return pack(calls)


def _answer_calls(packed: bytes, is_numerator: bool, block: Any) -> Any:
    if not (calls := unpack(packed)[is_numerator]):
        return ()
    return sum_over(shards(block), lambda shard: [summed(shard, *args) for summed, args in calls])


def _run_with_sums(packed: bytes, x: Any, y: Any, function: Callable[..., Any], *args: Any) -> Any:
    sums = {True: iter(x), False: iter(y)}
    ratio = _answering(unpack(packed), lambda sample, *_: writable(next(sums[sample.is_numerator])))
    return function(ratio, *args)
