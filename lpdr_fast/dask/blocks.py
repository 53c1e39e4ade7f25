"""Groups partitions into blocks, each the work of one task, and cuts blocks into shards."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import dask
from dask.delayed import Delayed
from dask.sizeof import sizeof
from distributed import Client

from ..data.samples import Shard, joined
from ..data.schema import Schema
from ..data.tables import read_table
from .graphs import literal, task
from .sources import Encoder, LazyTable, cuts, shard_rows

# Merging small partitions leaves about this many blocks or more. The number is fixed, so that no
# result depends on the number of workers.
_FEWEST_BLOCKS = 8
# Encoded rows may take this share of the workers' memory. It is small, since Python and its
# libraries alone may take a third of that memory.
_HELD_SHARE = 0.15

Encoded = Iterable[Shard]


class UnreadBlock:
    """A block's partitions as they came. Iterating encodes one shard of them at a time."""

    def __init__(self, encoder: Encoder, rows: int, *parts: Any) -> None:
        self.encoder, self.rows, self.parts = encoder, rows, parts

    def __sizeof__(self) -> int:
        return sizeof(self.parts)

    def __iter__(self) -> Iterator[Shard]:
        label = self.encoder.label
        tables = [(read_table(part, label), vectors) for part, vectors in self.parts]
        rows = sum(table.rows for table, _ in tables)
        if rows != self.rows:
            raise ValueError(
                f"{label} has changed since it was first read: partitions that had "
                f"{self.rows:,} rows now have {rows:,}"
            )
        return _as_block([(s for s, _ in self.encoder.shards(*table)) for table in tables])


def _as_block(parts: Sequence[Encoded]) -> Iterator[Shard]:
    """Yields the shards of one partition, or several small partitions as one shard."""
    if len(parts) == 1:
        yield from map(Shard.used, parts[0])
    else:
        yield joined([shard for part in parts for shard in part]).used()


def _kept_block(*parts: list[Shard]) -> list[Shard]:
    return list(_as_block(parts))


class _Mapped:
    """A block whose shards are those of `function(*args)`, called anew for each iteration."""

    def __init__(self, function: Callable[..., Encoded], *args: Any) -> None:
        self.function, self.args = function, args

    def __sizeof__(self) -> int:
        return sizeof(self.args)

    def __iter__(self) -> Iterator[Shard]:
        return iter(self.function(*self.args))


def shards(block: Encoded, span: slice | None = None) -> Iterator[Shard]:
    """Yields the block's rows, or a span of them, as new shards, so that their caches are freed."""
    first = 0
    for shard in block:
        rows = slice(None)
        if span is not None:
            rows = slice(max(span.start - first, 0), max(span.stop - first, 0))
        first += len(shard)
        part = shard.take(rows)
        if len(part):
            yield part.used()


@dataclass(eq=False)
class Blocks:
    """A sample's blocks. They are read anew in each pass, except while they are `held`."""

    lazy: list[Delayed]
    lengths: list[int]  # These are upper bounds on the blocks' rows.
    groups: Sequence[list[int]] = ()  # These list the partitions that each block was made of.

    @classmethod
    def of(cls, source: LazyTable, schema: Schema) -> "Blocks":
        assert source.lengths is not None
        lengths, parts = source.lengths, source.paired_parts
        encoder = literal(source.encoder(schema))
        groups = _group(lengths, min(shard_rows(len(schema)), sum(lengths) // _FEWEST_BLOCKS))
        rows = [sum(lengths[i] for i in group) for group in groups]
        lazy = [
            task(UnreadBlock, encoder, count, *(parts[i] for i in group))
            for count, group in zip(rows, groups, strict=True)
        ]
        return cls(lazy, rows, groups)

    def mapped(self, function: Callable[..., Encoded], *args: Any) -> "Blocks":
        """Returns blocks of the rows that `function(index, block, *args)` picks from each."""
        lazy = [task(_Mapped, function, i, block, *args) for i, block in enumerate(self.lazy)]
        return replace(self, lazy=lazy)

    def spans(self, most: int) -> list[tuple[Delayed, slice]]:
        """Returns each block with each of its spans of at most `most` rows. 0 sets no limit."""
        pairs = zip(self.lazy, self.lengths, strict=True)
        return [(block, span) for block, rows in pairs for span in cuts(rows, most or rows)]


def _group(lengths: Sequence[int], most: int) -> list[list[int]]:
    """Returns runs of partitions with at most `most` rows, or single larger ones. None is empty."""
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
    """Returns the lazy blocks, with each one persisted whose partitions were all `kept`."""
    ready = {
        place: task(_kept_block, *(kept[i] for i in group))
        for place, group in enumerate(blocks.groups)
        if all(kept[i] is not None for i in group)
    }
    ready = dict(zip(ready, dask.persist(*ready.values()), strict=True))
    return [ready.get(place, lazy) for place, lazy in enumerate(blocks.lazy)]


@contextmanager
def held(samples: Sequence[tuple[Blocks, list[Delayed | None]]]) -> Iterator[None]:
    """Makes blocks read the encoded partitions that the workers have kept, until the context ends.

    Each list of kept partitions is emptied, so that the workers can forget them.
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
    """Returns the bytes of encoded rows that the workers can hold, or 0 if there is no client."""
    try:
        client = Client.current()
    except ValueError:
        return 0.0
    # `scheduler_info` lists only some of many workers, so `nthreads` counts them.
    workers = client.scheduler_info().get("workers", {}).values()
    # Dask does not promise these keys. Without them nothing is kept, which costs only time.
    limits = [worker.get("memory_limit") or 0 for worker in workers]
    return _HELD_SHARE * min(limits, default=0) * len(client.nthreads())
