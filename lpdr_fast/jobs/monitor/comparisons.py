"""All the batches and the reference, read once, and what can be asked of one batch."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.notices import ColumnWarning
from ...data.samples import Samples, Shard, sample_of
from ...data.tables import Table, as_coded
from ...engine.options import read_options
from ...inference.equality.running import equality_of
from ..drift.comparing import MOST_PERMUTATIONS, PERMUTATIONS, compare, read_twice
from ..drift.describing import Description
from ..drift.findings import ColumnChange
from ..drift.groups import read_groups
from ..drift.mismatches import match_columns
from ..drift.report import DriftReport
from .batches import Rows, stacked

_TAIL_DRAWS = 4  # that are expected beyond the level of one batch's test, so that it can be reached
_PROMISING = 0.01  # a p-value at which the test is run again with more relabellings, if it needs to


class Comparisons:
    """A batch is given by its place. `options` are the keywords that `compare` shares."""

    def __init__(self, batches: Sequence[Rows], reference: Rows, **options: Any) -> None:
        plain = tuple(f"x{i}" for i in range(len(reference.table.columns)))
        names = reference.table.names or batches[0].table.names or plain
        if names is plain and hasattr(periodic := options["periodic"], "items"):
            options["periodic"] = {f"x{place}": own for place, own in periodic.items()}
        self._batches = [own._replace(table=_named(own.table, names)) for own in batches]
        self._reference = reference = reference._replace(table=_named(reference.table, names))
        self.options, matched = options, []
        self.mismatches: list[list[ColumnChange]] = []
        for batch in self._batches:
            table, _, found = match_columns(batch.table, reference.table)
            if found and table.names == (found[0].name,):  # none of its columns can be compared
                table = Table(table.label, ("",), table.columns)
            matched.append(batch._replace(table=table))
            self.mismatches.append(found)
        new = stacked(matched, names)
        self._clusters = new.clusters, reference.clusters
        self.tested, self.whole = read_twice(
            new.table,
            reference.table,
            (new.weights, reference.weights),
            self._clusters,
            options["counts"],
            options["periodic"],
        )
        self.names = list(names)
        every = [*self.names, *(column.name for own in self.mismatches for column in own)]
        self.groups = read_groups(options["groups"], list(dict.fromkeys(every)))
        ends = np.cumsum([batch.table.rows for batch in batches])
        self.rows = np.split(np.arange(ends[-1]), ends[:-1])  # in the numerator

    def lacking(self, batch: int) -> list[int]:
        """The places of the reference's columns in which the batch cannot be compared."""
        return [self.names.index(c.name) for c in self.mismatches[batch] if c.name in self.names]

    def pvalue(self, batch: int, level: float) -> float:
        """Of the equality test, with enough relabellings to tell whether it is below `level`."""
        schema, samples = self.tested.schema, self._samples(self.tested.samples, batch)
        options, rng = read_options(schema, workers=self.options["workers"]), self.options["rng"]
        found = equality_of(schema, samples, self._clusters, options, PERMUTATIONS, rng).pvalue
        needed = min(round(_TAIL_DRAWS / level) - 1, MOST_PERMUTATIONS)
        if needed > PERMUTATIONS and found <= _PROMISING:
            return equality_of(schema, samples, self._clusters, options, needed, rng).pvalue
        return found

    def description(self, batch: int, differs: bool) -> Description:
        samples = self._samples(self.whole.samples, batch)
        return Description(self.whole.schema, samples, differs, self.groups, self.mismatches[batch])

    def report(self, batch: int, **more: Any) -> DriftReport:
        new, old = self._batches[batch], self._reference
        names = {*self.names, *(new.table.names or ())}
        groups: dict[Any, list[Any]] = {}
        for name in filter(names.__contains__, self.groups):
            groups.setdefault(self.groups[name], []).append(name)
        options: dict[str, Any] = self.options | {"groups": groups} | more
        with warnings.catch_warnings(action="ignore", category=ColumnWarning):  # said once already
            return compare(
                new.table,
                old.table,
                numerator_weights=new.weights,
                denominator_weights=old.weights,
                numerator_clusters=new.clusters,
                denominator_clusters=old.clusters,
                **options,
            )

    def _samples(self, samples: Samples, batch: int) -> Samples:
        """The batch and the reference. A column that cannot be compared is constant in both."""
        x, y = samples
        new, old = x.pilot.take(self.rows[batch]), y.pilot
        if lacking := self.lacking(batch):
            old = Shard(old.columns.copy(), old.weights, old.cluster_ids)
            new.columns[lacking] = old.columns[lacking] = 0
        return sample_of(new, True, x.counts), sample_of(old, False, y.counts) if lacking else y


def _named(table: Table, names: tuple[Any, ...]) -> Table:
    """A table with no names takes these. Any other column is left out while it holds only gaps."""
    if table.names is None and len(table.columns) != len(names):
        raise ValueError(
            f"{table.label} has {len(table.columns)} columns, where {len(names)} are expected"
        )
    kept = {
        name: column
        for name, column in zip(table.names or names, table.columns, strict=True)
        if name in names or (as_coded(column).codes >= 0).any()
    }
    return Table(table.label, tuple(kept), list(kept.values())) if kept else table
