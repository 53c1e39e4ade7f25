"""Describes the columns that two samples share, and encodes a table as one matrix of floats."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .kinds import CATEGORY, NUMBER, BadValuesError, as_floats, from_floats
from .labels import level_codes
from .spellings import Notation, without_letters
from .tables import Table, as_coded, read_table

MAX_COLUMNS = 1024
MAX_ROWS = 2**31 - 1
MAX_MAGNITUDE = 1e150  # Squares then stay finite.


@dataclass(frozen=True)
class Schema:
    """The names, kinds and levels of a model's columns, and how to encode them.

    Once encoded, a missing value is NaN, a date or duration is in days, and a category is its index
    among the column's `levels`. All other categories share the index after the last. A periodic
    column lies between 0 and its period.
    """

    names: tuple[Hashable, ...] | None
    kinds: tuple[str, ...]
    levels: tuple[tuple[Any, ...] | None, ...]  # An item is None unless its column is categorical.
    allows_gaps: bool = True  # Numbers, dates and durations may be missing.
    # These map a column's index to its entry, and hold only the columns that they concern. `unused`
    # has the form of a column's labels, and `remarks` says what was assumed in reading it.
    notations: Mapping[int, Notation] = field(default_factory=dict, hash=False)
    unused: Mapping[int, str] = field(default_factory=dict, compare=False)
    remarks: Mapping[int, str] = field(default_factory=dict, compare=False)
    periods: Mapping[int, float] = field(default_factory=dict, hash=False)

    @classmethod
    def of_numbers(cls, names: tuple[Hashable, ...] | None, count: int) -> "Schema":
        return cls(names, (NUMBER,) * count, (None,) * count, allows_gaps=False)

    @classmethod
    def of_names(cls, x: Table, y: Table) -> "Schema":
        """Returns a schema with two tables' names, for use before their kinds are known."""
        return cls.of_numbers(x.names or y.names, len(x.columns))

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def has_categories(self) -> bool:
        return CATEGORY in self.kinds

    @property
    def labels(self) -> list[str]:
        """Returns the columns' names as text. Unnamed ones are x0, x1 and so on."""
        return list(map(str, self.names)) if self.names else [f"x{i}" for i in range(len(self))]

    @property
    def unused_columns(self) -> dict[Any, str]:
        """Returns each unused column's form by name, with no real letters, so it can be shared."""
        names = self.names or self.labels
        return {names[i]: without_letters(form) for i, form in self.unused.items()}

    def align(self, table: Table) -> Table:
        """Returns the table with this schema's columns in order, matched by any names."""
        if self.names is not None and table.names is not None:
            if table.names == self.names:
                return table
            places = {name: i for i, name in enumerate(table.names)}
            if missing := [name for name in self.names if name not in places]:
                raise ValueError(
                    f"{table.label} lacks the columns {missing}; it has {list(table.names)}"
                )
            return Table(table.label, self.names, [table.columns[places[n]] for n in self.names])
        if len(table.columns) != len(self.kinds):
            raise ValueError(
                f"{table.label} has {len(table.columns)} columns, where {len(self)} are expected"
            )
        return table

    def read(self, data: Any, label: str = "points") -> Table:
        return self.align(read_table(data, label, len(self.kinds), self.names))

    def encode(self, table: Table) -> np.ndarray:
        """Returns the table's checked values as a new matrix of shape (columns, rows)."""
        table = self.align(table)
        if (rows := table.rows) > MAX_ROWS:
            raise ValueError(f"{table.label} has {rows:,} rows; the limit is {MAX_ROWS:,}")
        encoded = np.empty((len(self.kinds), rows))
        if table.is_matrix and self.kinds.count(NUMBER) == len(encoded) and not self.notations:
            encoded[:] = table.columns
            # One sum of squares shows whether any value is missing, infinite or too large.
            if not np.einsum("cr,cr", encoded, encoded) <= MAX_MAGNITUDE**2:
                for i, row in enumerate(encoded):
                    self._check_numbers(row, table.title(i))
            return self.wrapped(encoded)
        for i, (row, column) in enumerate(zip(encoded, table.columns, strict=True)):
            if (levels := self.levels[i]) is not None:
                row[:] = level_codes(as_coded(column), levels)
            elif rows:
                row[:] = self.floats(table, i)
                if not -MAX_MAGNITUDE <= row.min() <= row.max() <= MAX_MAGNITUDE:
                    self._check_numbers(row, table.title(i))
        return self.wrapped(encoded)

    def wrapped(self, encoded: np.ndarray) -> np.ndarray:
        """Returns the matrix, with its periodic columns wrapped in place to their first period."""
        for i, period in self.periods.items():
            encoded[i] %= period
        return encoded

    @property
    def column_periods(self) -> np.ndarray | None:
        """Returns every column's period, with 0 for none, or None if none is periodic."""
        if not self.periods:
            return None
        return np.array([self.periods.get(i, 0.0) for i in range(len(self))])

    def floats(self, table: Table, i: int) -> np.ndarray:
        """Returns one column that is not categorical as floats, not checking their range."""
        notation = self.notations.get(i, Notation())
        return as_floats(table.columns[i], self.kinds[i], table.title(i), notation)

    def _check_numbers(self, values: np.ndarray, title: str) -> None:
        infinite = np.isinf(values)
        bad = {
            "missing (NaN)": np.isnan(values) & (not self.allows_gaps),
            "infinite": infinite,
            f"too large (beyond {MAX_MAGNITUDE:g})": (abs(values) > MAX_MAGNITUDE) & ~infinite,
        }
        counts = {kind: int(np.count_nonzero(marked)) for kind, marked in bad.items()}
        if any(counts.values()):
            raise BadValuesError(title, counts)

    def points(self, data: Any) -> np.ndarray:
        return self.encode(self.read(data))

    def including(self, table: Table) -> "Schema":
        """Returns a schema that encodes the table without loss: all its labels, and no periods."""
        if not (self.has_categories or self.periods):
            return self
        levels = list(self.levels)
        for i, known in enumerate(levels):
            if known is not None:
                column = as_coded(table.columns[i])
                others = np.unique(column.codes[level_codes(column, known) == len(known)])
                levels[i] = (*known, *(column.values[code] for code in others))
        return replace(self, levels=tuple(levels), periods={})

    def decode(self, encoded: np.ndarray) -> list[np.ndarray]:
        """Returns the user's columns again. A label that is missing or not a level is None."""
        columns = []
        for values, kind, levels in zip(encoded, self.kinds, self.levels, strict=True):
            if levels is None:
                columns.append(from_floats(values, kind))
            else:
                codes = np.fmin(values, len(levels)).astype(np.intp)
                columns.append(np.fromiter((*levels, None), object)[codes])
        return columns


ONE_NUMBER = Schema.of_numbers(None, 1)  # This reads row weights and numeric outcomes.


def aligned_tables(numerator: Table, denominator: Table) -> tuple[Table, Table]:
    """Checks that both tables have the same columns, and returns them in the numerator's order."""
    for table in numerator, denominator:
        if not len(table.columns):
            raise ValueError(f"{table.label} has no columns")
        if len(table.columns) > MAX_COLUMNS:
            raise ValueError(
                f"{table.label} has {len(table.columns):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Each row should be one observation"
            )
    if numerator.names and denominator.names and set(numerator.names) != set(denominator.names):
        raise ValueError(
            f"the samples' columns differ: only the numerator has "
            f"{[name for name in numerator.names if name not in denominator.names]}, and only the "
            f"denominator has {[name for name in denominator.names if name not in numerator.names]}"
        )
    if len(numerator.columns) != len(denominator.columns):
        raise ValueError(
            f"{denominator.label} has {len(denominator.columns)} columns, where the "
            f"{numerator.label} has {len(numerator.columns)}"
        )
    if numerator.names == denominator.names:
        return numerator, denominator
    return numerator, Schema.of_names(numerator, denominator).align(denominator)
