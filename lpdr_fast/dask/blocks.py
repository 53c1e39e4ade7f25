"""Groups partitions into blocks, each the work of one task, and cuts blocks into shards."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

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
        encoded = (shard for table in tables for shard, _ in self.encoder.shards(*table))
        for shard in encoded if len(tables) == 1 else [joined(list(encoded))]:
            yield shard_of(shard.columns, shard.weights, shard.units)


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
            yield shard_of(part.columns, part.weights, part.units)


@dataclass(eq=False)
class Blocks:
    """A sample's blocks. They are read anew in each pass, except while they are `held`."""

    lazy: list[Delayed]
    lengths: list[int]  # no block has more rows
    bytes: int = 0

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
        return cls(lazy, rows, 8 * sum(lengths) * (len(schema) + len(source.vectors)))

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


@contextmanager
def held(samples: Sequence[Blocks]) -> Iterator[None]:
    """Keep the encoded rows on the workers for a while, if they fit there with ease."""
    client = _roomy_client(sum(blocks.bytes for blocks in samples))
    unread = [blocks.lazy for blocks in samples]
    try:
        if client is not None:
            for blocks in samples:
                blocks.lazy = client.persist([task(list, block) for block in blocks.lazy])
        yield
    finally:
        for blocks, lazy in zip(samples, unread, strict=True):
            blocks.lazy = lazy


def _roomy_client(size: int) -> Client | None:
    try:
        client = Client.current()
    except ValueError:  # one of Dask's local schedulers is in use
        return None
    # A large cluster lists only some of its workers.
    limits = [worker["memory_limit"] or 0 for worker in client.scheduler_info()["workers"].values()]
    return client if size <= _HELD_SHARE * min(limits, default=0) * len(client.nthreads()) else None
