"""Groups partitions into blocks, each the work of one task, and cuts blocks into shards."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import dask
from dask.delayed import Delayed
from dask.sizeof import sizeof
from distributed import Client

from ..data.samples import Shard, joined, shard_of
from ..data.schema import Schema
from ..data.tables import read_table
from .graphs import literal, task
from .sources import Encoder, Source, cuts, shard_rows

_FEWEST_BLOCKS = 8  # that merging small partitions leaves. Fixed, so no result depends on a cluster
_HELD_SHARE = 0.15  # of the workers' memory, a third of which may be Python and its libraries

Encoded = Iterable[Shard]


class Unread:
    """A block's partitions as they came. Only one shard of them is encoded at a time."""

    def __init__(self, encoder: Encoder, rows: int, *parts: Any) -> None:
        self.encoder, self.rows, self.parts = encoder, rows, parts

    def __sizeof__(self) -> int:
        return sizeof(self.parts)

    def __iter__(self) -> Iterator[Shard]:
        label = self.encoder.label
        tables = [(read_table(part, label), vectors) for part, vectors in self.parts]
        if (rows := sum(table.rows for table, _ in tables)) != self.rows:
            raise ValueError(
                f"{label} has changed since it was first read: partitions that had "
                f"{self.rows:,} rows now have {rows:,}"
            )
        return _as_block([(s for s, _ in self.encoder.shards(*table)) for table in tables])


def _as_block(parts: Sequence[Encoded]) -> Iterator[Shard]:
    """The shards of one partition, or several small partitions as one shard."""
    for shard in parts[0] if len(parts) == 1 else [joined([s for own in parts for s in own])]:
        yield shard_of(shard.columns, shard.weights, shard.cluster_ids)


def _kept_block(*parts: list[Shard]) -> list[Shard]:
    return list(_as_block(parts))


class _Mapped:
    """`function(*args)`, which gives encoded rows, each time that they are asked for."""

    def __init__(self, function: Callable[..., Encoded], *args: Any) -> None:
        self.function, self.args = function, args

    def __sizeof__(self) -> int:
        return sizeof(self.args)

    def __iter__(self) -> Iterator[Shard]:
        return iter(self.function(*self.args))


def shards(block: Encoded, span: slice | None = None) -> Iterator[Shard]:
    """The block's rows, or a span of them. Shards are new, so what is built on them is freed."""
    first = 0
    for shard in block:
        rows = slice(None)
        if span is not None:
            rows = slice(max(span.start - first, 0), max(span.stop - first, 0))
        first += len(shard)
        if len(part := shard.take(rows)):
            yield shard_of(part.columns, part.weights, part.cluster_ids)


@dataclass(eq=False)
class Blocks:
    """A sample's blocks. They are read anew in each pass, except while they are `held`."""

    lazy: list[Delayed]
    lengths: list[int]  # no block has more rows
    groups: Sequence[list[int]] = ()  # the partitions that each block was made of

    @classmethod
    def of(cls, source: Source, schema: Schema) -> "Blocks":
        assert source.lengths is not None
        lengths, parts, shared = (
            source.lengths,
            source.paired_parts,
            literal(source.encoder(schema)),
        )
        groups = _group(lengths, min(shard_rows(schema), sum(lengths) // _FEWEST_BLOCKS))
        rows = [sum(lengths[i] for i in group) for group in groups]
        lazy = [
            task(Unread, shared, own, *(parts[i] for i in group))
            for own, group in zip(rows, groups, strict=True)
        ]
        return cls(lazy, rows, groups)

    def mapped(self, function: Callable[..., Encoded], *args: Any) -> "Blocks":
        """Some of the rows: `function(index, block, *args)`."""
        lazy = [task(_Mapped, function, i, block, *args) for i, block in enumerate(self.lazy)]
        return replace(self, lazy=lazy)

    def spans(self, most: int) -> list[tuple[Delayed, slice]]:
        """Each block, as often as it has spans of so many rows. 0 sets no limit."""
        pairs = zip(self.lazy, self.lengths, strict=True)
        return [(block, span) for block, rows in pairs for span in cuts(rows, most or rows)]


def _group(lengths: Sequence[int], most: int) -> list[list[int]]:
    """Runs of partitions with at most `most` rows, or single larger ones. None is empty."""
    groups: list[list[int]] = []
    room = 0
    for index, rows in enumerate(lengths):
        if rows > max(room, 0):
            groups.append([])
            room = most
        if rows:
            groups[-1].append(index)
            room -= rows
    return groups


def _from_kept(blocks: Blocks, kept: list[Delayed | None]) -> list[Delayed]:
    ready = {
        place: task(_kept_block, *(kept[i] for i in group))
        for place, group in enumerate(blocks.groups)
        if all(kept[i] is not None for i in group)
    }
    ready = dict(zip(ready, dask.persist(*ready.values()), strict=True))
    return [ready.get(place, lazy) for place, lazy in enumerate(blocks.lazy)]


@contextmanager
def held(samples: Sequence[tuple[Blocks, list[Delayed | None]]]) -> Iterator[None]:
    """For a while, read blocks from the encoded partitions that the workers have kept.

    Each list of those is emptied, so that the workers can forget them.
    """
    unread = [blocks.lazy for blocks, _ in samples]
    try:
        for blocks, kept in samples:
            blocks.lazy = _from_kept(blocks, kept)
            kept.clear()
        yield
    finally:
        for (blocks, _), lazy in zip(samples, unread, strict=True):
            blocks.lazy = lazy


def room_on_workers() -> float:
    """The bytes of encoded rows that fit there with ease; none under Dask's local schedulers."""
    try:
        client = Client.current()
    except ValueError:
        return 0.0
    # A large cluster lists only some of its workers.
    limits = [worker["memory_limit"] or 0 for worker in client.scheduler_info()["workers"].values()]
    return _HELD_SHARE * min(limits, default=0) * len(client.nthreads())
