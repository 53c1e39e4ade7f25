"""Reads all the batches and the reference once, and answers questions about any one batch."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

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
from .batches import WeightedTable, stacked

_TAIL_DRAWS = 4  # There are enough permutations for this many to fall beyond a batch's level.
_RETEST_BELOW = 0.01  # Only a batch with so small a p-value is worth the further permutations.


class CompareOptions(NamedTuple):
    """The options that `monitor` shares with `compare`."""

    significance_level: float = 0.05
    counts: bool | str = "auto"
    groups: Any = None
    periodic: Any = None
    rng: Any = 0
    workers: int = -1


class Comparisons:
    """All the batches, stacked as one numerator, against the reference as the denominator.

    Methods know a batch by its position. `rows` has each batch's rows in the numerator, and
    `mismatches` has the columns in which each cannot be compared.
    """

    def __init__(
        self, batches: Sequence[WeightedTable], reference: WeightedTable, options: CompareOptions
    ) -> None:
        names = reference.table.names or batches[0].table.names
        if not names:
            names = tuple(f"x{i}" for i in range(len(reference.table.columns)))
            if hasattr(options.periodic, "items"):
                periodic = {f"x{place}": period for place, period in options.periodic.items()}
                options = options._replace(periodic=periodic)
        self.names, self.options = list(names), options
        self._batches = [batch._replace(table=_named(batch.table, names)) for batch in batches]
        self._reference = old = reference._replace(table=_named(reference.table, names))

        self.mismatches: list[list[ColumnChange]] = []
        comparable = []
        for batch in self._batches:
            table, _, mismatches = match_columns(batch.table, old.table)
            if mismatches and table.names == (mismatches[0].name,):
                # No column can be compared. The constant that stands in must not be taken for one.
                table = Table(table.label, ("",), table.columns)
            comparable.append(batch._replace(table=table))
            self.mismatches.append(mismatches)
        new = stacked(comparable, names)
        weights, self._clusters = (new.weights, old.weights), (new.clusters, old.clusters)
        self.tested, self.all_levels = read_twice(
            new.table, old.table, weights, self._clusters, options.counts, options.periodic
        )
        mismatched = [column.name for columns in self.mismatches for column in columns]
        self.groups = read_groups(options.groups, list(dict.fromkeys([*names, *mismatched])))
        ends = np.cumsum([batch.table.rows for batch in batches])
        self.rows = np.split(np.arange(ends[-1]), ends[:-1])

    def lacking(self, batch: int) -> list[int]:
        """Returns the places of the reference's columns in which the batch cannot be compared."""
        return [self.names.index(c.name) for c in self.mismatches[batch] if c.name in self.names]

    def pvalue(self, batch: int, level: float) -> float:
        """Runs the equality test, with enough permutations to tell whether p is below `level`."""
        schema, samples = self.tested.schema, self._samples(self.tested.samples, batch)
        options, rng = read_options(schema, workers=self.options.workers), self.options.rng
        pvalue = equality_of(schema, samples, self._clusters, options, PERMUTATIONS, rng).pvalue
        needed = min(round(_TAIL_DRAWS / level) - 1, MOST_PERMUTATIONS)
        if needed > PERMUTATIONS and pvalue <= _RETEST_BELOW:
            return equality_of(schema, samples, self._clusters, options, needed, rng).pvalue
        return pvalue

    def description(self, batch: int, differs: bool) -> Description:
        """Ranks and describes the batch's columns, which needs no fit."""
        schema, samples = self.all_levels.schema, self._samples(self.all_levels.samples, batch)
        return Description(schema, samples, differs, self.groups, self.mismatches[batch])

    def report(self, batch: int, title: str, examples: int) -> DriftReport:
        """Runs `compare` on the batch."""
        new, old = self._batches[batch], self._reference
        # A group may have members that only other batches have, which `compare` would refuse.
        present = {*self.names, *(new.table.names or ())}
        groups: dict[Any, list[Any]] = {}
        for name, group in self.groups.items():
            if name in present:
                groups.setdefault(group, []).append(name)
        # `monitor` has given these warnings already.
        with warnings.catch_warnings(action="ignore", category=ColumnWarning):
            return compare(
                new.table,
                old.table,
                numerator_weights=new.weights,
                denominator_weights=old.weights,
                numerator_clusters=new.clusters,
                denominator_clusters=old.clusters,
                periods=(title, "the reference"),
                examples=examples,
                **self.options._replace(groups=groups)._asdict(),
            )

    def _samples(self, samples: Samples, batch: int) -> Samples:
        """Returns the batch and the reference. A column that cannot be compared is 0 in both."""
        x, y = samples
        new = x.pilot.take(self.rows[batch])
        if lacking := self.lacking(batch):
            old = Shard(y.pilot.columns.copy(), y.pilot.weights, y.pilot.cluster_ids)
            new.columns[lacking] = old.columns[lacking] = 0
            y = sample_of(old, False, y.counts)
        return sample_of(new, True, x.counts), y


def _named(table: Table, names: tuple[Any, ...]) -> Table:
    """Gives `names` to a table that has none, and drops any other column that holds no value."""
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
