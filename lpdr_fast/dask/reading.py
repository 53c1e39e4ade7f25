"""The first passes over Dask collections, which tally, check and count rows and draw the pilots."""

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import starmap
from operator import getitem
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed

from ..data.census import Census
from ..data.columns import Tallies
from ..data.kinds import BadValuesError
from ..data.samples import Shard, shard_of
from ..data.schema import Schema, aligned_tables
from ..data.tables import Table, read_table
from ..data.tallies import MOST_VALUES, Tally
from .graphs import literal, pack, reduce_tree, task, unpack
from .pilot import Draw, Pilot
from .sources import Source, pieces


@dataclass(frozen=True)
class _Found:
    """In some partitions. Not a tuple, which Dask would walk through to measure it."""

    lengths: tuple[int, ...]
    are_kept: tuple[bool, ...]
    census: Census
    draw: Draw
    has_gaps: np.ndarray


class _Fault(NamedTuple):
    """Bad values. Of two faults, the one of lower rank is what a fit in memory would report."""

    rank: tuple[int, bool]
    error: BadValuesError


@dataclass(eq=False)
class DaskReader:
    """A `Reader`. After a census, its sources know their lengths and their weights' factor."""

    sources: list[Source]
    pilot: Pilot
    seed: int  # with one seed, samples that hold the same rows in the same places have one pilot
    room: float  # on the workers, for encoded rows. Each partition has an equal share
    found: list[_Found] = field(default_factory=list)
    kept: list[list[Delayed | None]] = field(default_factory=list)  # each partition's, if they fit

    @property
    def headers(self) -> tuple[Table, Table]:
        return aligned_tables(self.sources[0].header, self.sources[1].header)

    @property
    def is_weighted(self) -> bool:
        return any("weights" in source.vectors for source in self.sources)

    def tallies(self, wanted: list[int]) -> Tallies:
        if not wanted:
            return {}
        x, y = self.headers
        plain = Schema.of_numbers(x.names or y.names, len(x.columns))
        parts = ([task(_tallies, plain, wanted, s.label, p) for p in s.parts] for s in self.sources)
        found = dask.compute(*(reduce_tree(_merged_tallies, own) for own in parts))
        return dict(zip(wanted, zip(*found, strict=True), strict=True))

    def censuses(self, schema: Schema, factors: list[float]) -> tuple[list[Census], list[Shard]]:
        self.sources = [replace(s, factor=f) for s, f in zip(self.sources, factors, strict=True)]
        room, trees, rows = self.room / sum(len(s.parts) for s in self.sources), [], []
        for source in self.sources:
            most = int(room / (8 * (len(schema) + len(source.vectors))))
            job = literal(pack((source.encoder(schema), self.pilot, self.seed, most)))
            looks = [task(_look, job, i, *part) for i, part in enumerate(source.paired_parts)]
            trees.append(reduce_tree(_merged, [task(getitem, own, 0) for own in looks]))
            rows.append([task(getitem, own, 1) for own in looks])
        if room:
            trees, rows = dask.persist(trees, rows, optimize_graph=False)
        self.found = found = list[Any](dask.compute(*trees))
        if faults := [fault for fault in found if isinstance(fault, _Fault)]:
            # In memory, both samples' columns are read before any weights.
            raise min(faults, key=lambda fault: fault.rank[0] >= len(schema)).error
        self.kept = []
        for side, own in enumerate(self.found):
            self.sources[side] = replace(self.sources[side], lengths=list(own.lengths))
            pairs = zip(rows[side], own.are_kept, strict=True)
            self.kept.append([part if is_kept else None for part, is_kept in pairs])
        return [own.census for own in found], [
            own.draw.shard(own.census.totals.rows) for own in found
        ]


def _tallies(plain: Schema, wanted: list[int], label: str, part: Any) -> list[Tally]:
    table = plain.align(read_table(part, label))
    return [Tally.of(table.columns[i]).commonest(MOST_VALUES) for i in wanted]


def _merged_tallies(first: list[Tally], later: list[Tally]) -> list[Tally]:
    return list(map(Tally.merged, first, later))


def _look(job: bytes, index: int, part: Any, vectors: Any) -> tuple[_Found | _Fault, list[Shard]]:
    """What a partition holds; and its encoded rows, if they are few enough to be kept."""
    encoder, pilot, seed, most = unpack(job)
    schema, rng = encoder.schema, np.random.default_rng([seed, index])
    table, kept = schema.align(read_table(part, encoder.label)), []
    titles, is_kept = list(map(table.title, range(len(table.columns)))), 0 < table.rows <= most

    def of_piece(piece: Table, span: slice) -> _Found | _Fault:
        try:
            rows = encoder.encode(piece, vectors, span)
        except BadValuesError as error:
            # Within a column, text is found before any number is looked at.
            place = [*titles, error.title].index(error.title)
            return _Fault((place, "infinite" in error.counts), error)
        used, is_first = shard_of(rows.columns, rows.weights, rows.cluster_ids), span.start == 0
        kept.extend([used] * is_kept)
        return _Found(
            (table.rows,) * is_first,
            (is_kept,) * is_first,
            Census.of(schema, rows, used),
            Draw.of(rows, pilot, rng),
            np.isnan(used.columns).any(1),
        )

    return reduce(_merged, starmap(of_piece, pieces(schema, table))), kept


def _merged(left: _Found | _Fault, right: _Found | _Fault) -> _Found | _Fault:
    if isinstance(left, _Found) and isinstance(right, _Found):
        return _Found(
            left.lengths + right.lengths,
            left.are_kept + right.are_kept,
            left.census.merged(right.census),
            left.draw.merged(right.draw),
            left.has_gaps | right.has_gaps,
        )
    first, *others = sorted(
        (s for s in (left, right) if isinstance(s, _Fault)), key=lambda s: s.rank
    )
    if (
        others
        and (later := others[0]).rank == first.rank
        and later.error.title == first.error.title
    ):
        counts = {k: n + later.error.counts.get(k, 0) for k, n in first.error.counts.items()}
        return _Fault(first.rank, BadValuesError(first.error.title, counts, first.error.remark))
    return first
