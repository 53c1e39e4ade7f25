"""Makes the first passes over Dask collections, to tally, check, count and subsample rows."""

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
from ..data.samples import Shard
from ..data.schema import Schema, aligned_tables
from ..data.tables import Table, read_table
from ..data.tallies import MOST_VALUES, Tally
from .graphs import literal, pack, reduce_tree, task, unpack
from .pilot import PilotDesign, PilotDraw
from .sources import LazyTable, pieces


@dataclass(frozen=True)
class _Survey:
    """A summary of some partitions. It is no tuple, which Dask would walk to measure."""

    lengths: tuple[int, ...]
    are_kept: tuple[bool, ...]  # The partition's encoded rows stay on its worker.
    census: Census
    draw: PilotDraw
    has_gaps: np.ndarray  # By column, some value is missing.


class _Fault(NamedTuple):
    """An error about bad values. A fit in memory would report the fault of the lowest rank."""

    # This holds the column's index, with vectors after all columns, and then False for text that
    # cannot be read and True for a bad number.
    rank: tuple[int, bool]
    error: BadValuesError


@dataclass(eq=False)
class DaskReader:
    """The `Reader` of two lazy tables. A census sets their lengths and their weight factors."""

    sources: list[LazyTable]
    design: PilotDesign
    seed: int  # Both samples use it, so two that hold the same rows have the same pilot.
    room: float  # The workers may keep this many bytes of encoded rows, shared evenly by partition.
    surveys: list[_Survey] = field(default_factory=list)
    # For each sample, this holds each partition's encoded rows, or None if they were not kept.
    kept: list[list[Delayed | None]] = field(default_factory=list)

    @property
    def headers(self) -> tuple[Table, Table]:
        return aligned_tables(self.sources[0].header, self.sources[1].header)

    @property
    def is_weighted(self) -> bool:
        return any("weights" in source.vectors for source in self.sources)

    def tallies(self, wanted: list[int]) -> Tallies:
        if not wanted:
            return {}
        named = Schema.of_names(*self.headers)
        trees = []
        for source in self.sources:
            parts = [task(_tallies, named, wanted, source.label, part) for part in source.parts]
            trees.append(reduce_tree(_merged_tallies, parts))
        x, y = dask.compute(*trees)
        return dict(zip(wanted, zip(x, y, strict=True), strict=True))

    def censuses(self, schema: Schema, factors: list[float]) -> tuple[list[Census], list[Shard]]:
        self.sources = [replace(s, factor=f) for s, f in zip(self.sources, factors, strict=True)]
        room = self.room / sum(len(source.parts) for source in self.sources)
        trees, rows = [], []
        for source in self.sources:
            row_bytes = 8 * (len(schema) + len(source.vectors))
            job = literal(
                pack((source.encoder(schema), self.design, self.seed, int(room / row_bytes)))
            )
            parts = enumerate(source.paired_parts)
            tasks = [task(_survey_partition, job, i, *part) for i, part in parts]
            trees.append(reduce_tree(_merged, [task(getitem, pair, 0) for pair in tasks]))
            rows.append([task(getitem, pair, 1) for pair in tasks])
        if room:
            trees, rows = dask.persist(trees, rows, optimize_graph=False)
        results = list(dask.compute(*trees))
        faults = [result for result in results if isinstance(result, _Fault)]
        if faults:
            # In memory, both samples' columns are read before any weights.
            raise min(faults, key=lambda fault: fault.rank[0] >= len(schema)).error
        self.surveys = results
        self.kept = []
        for side, survey in enumerate(self.surveys):
            self.sources[side] = replace(self.sources[side], lengths=list(survey.lengths))
            pairs = zip(rows[side], survey.are_kept, strict=True)
            self.kept.append([part if is_kept else None for part, is_kept in pairs])
        pilots = [survey.draw.shard(survey.census.totals.rows) for survey in self.surveys]
        return [survey.census for survey in self.surveys], pilots


def _tallies(named: Schema, wanted: list[int], label: str, part: Any) -> list[Tally]:
    table = named.align(read_table(part, label))
    return [Tally.of(table.columns[i]).commonest(MOST_VALUES) for i in wanted]


def _merged_tallies(first: list[Tally], later: list[Tally]) -> list[Tally]:
    return list(map(Tally.merged, first, later))


def _survey_partition(
    job: bytes, index: int, part: Any, vectors: Any
) -> tuple[_Survey | _Fault, list[Shard]]:
    """Returns what a partition holds, and its encoded rows if they are few enough to keep."""
    encoder, design, seed, most_kept = unpack(job)
    schema = encoder.schema
    rng = np.random.default_rng([seed, index])
    table = schema.align(read_table(part, encoder.label))
    titles = [table.title(i) for i in range(len(table.columns))]
    is_kept = 0 < table.rows <= most_kept
    kept = []

    def survey_piece(piece: Table, span: slice) -> _Survey | _Fault:
        try:
            rows = encoder.encode(piece, vectors, span)
        except BadValuesError as error:
            column = titles.index(error.title) if error.title in titles else len(titles)
            # Only the check of numbers counts infinite values, and it runs after text is read.
            return _Fault((column, "infinite" in error.counts), error)
        used = rows.used()
        if is_kept:
            kept.append(used)
        is_first = span.start == 0  # The first piece speaks for the whole partition.
        return _Survey(
            lengths=(table.rows,) if is_first else (),
            are_kept=(is_kept,) if is_first else (),
            census=Census.of(schema, rows, used),
            draw=PilotDraw.of(rows, design, rng),
            has_gaps=np.isnan(used.columns).any(1),
        )

    return reduce(_merged, starmap(survey_piece, pieces(schema, table))), kept


def _merged(left: _Survey | _Fault, right: _Survey | _Fault) -> _Survey | _Fault:
    if isinstance(left, _Fault):
        return _first_fault(left, right) if isinstance(right, _Fault) else left
    if isinstance(right, _Fault):
        return right
    return _Survey(
        left.lengths + right.lengths,
        left.are_kept + right.are_kept,
        left.census.merged(right.census),
        left.draw.merged(right.draw),
        left.has_gaps | right.has_gaps,
    )


def _first_fault(left: _Fault, right: _Fault) -> _Fault:
    """Returns the fault of lower rank. Two of the same kind in one column add their counts."""
    if (left.rank, left.error.title) != (right.rank, right.error.title):
        return left if left.rank <= right.rank else right
    counts = {kind: n + right.error.counts.get(kind, 0) for kind, n in left.error.counts.items()}
    return _Fault(left.rank, BadValuesError(left.error.title, counts, left.error.remark))
