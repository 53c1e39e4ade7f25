"""Reads the times of a map's rows, and divides them into time slices."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...data.columns import common_schema
from ...data.kinds import CATEGORY, DATE, NUMBER, from_floats
from ...data.notices import warn_of_columns
from ...data.schema import Schema
from ...data.tables import Table, check_order_of_rows, index_of, read_table
from ...data.weights import check_length

_MOST_SLICES = 24  # The cost of the scan grows with the square of their number.
_FEWEST_ROWS = 4  # A typical slice holds at least this many rows of the smaller sample.
# Rows drawn from an interval stop a little short of its ends, so a time may lie outside the data by
# this share of their span.
_SLACK = 0.002


@dataclass(frozen=True, eq=False)
class TimeSlices:
    """A division of time. A slice runs from its edge up to the next. The last includes its end."""

    schema: Schema  # It describes the one column of times.
    edges: np.ndarray  # Dates and durations are in days.

    @classmethod
    def across(
        cls, schema: Schema, times: list[np.ndarray], counts: list[np.ndarray]
    ) -> "TimeSlices":
        """Returns slices with about equal shares of the people, giving each sample half the weight.

        A slice begins at a time that controls have, so each has some to compare its cases with.
        """
        distinct, index = np.unique(np.concatenate(times), return_inverse=True)
        shares = np.bincount(index, np.concatenate([c / c.sum() / 2 for c in counts]))
        held = distinct[shares > 0]
        starts = np.unique(times[1][counts[1] > 0])
        if len(held) == 1:
            raise ValueError("all the times are equal; leave them out for a map of one time")
        if len(starts) == 1:
            raise ValueError(
                "the controls' times are all equal; list a population that does not change once "
                "for each period"
            )
        most = int(np.clip(min(c.sum() for c in counts) // _FEWEST_ROWS, 2, _MOST_SLICES))
        if len(starts) > most:
            share_before = (shares.cumsum() - shares)[np.searchsorted(distinct, starts[1:])]
            nearest = np.interp(np.arange(1, most) / most, share_before, np.arange(1, len(starts)))
            starts = starts[np.unique(np.r_[0, nearest.round().astype(np.intp)])]
        return cls(schema, np.r_[held[0], starts[1:], held[-1]])

    def __len__(self) -> int:
        return len(self.edges) - 1

    def holding(self, times: np.ndarray) -> np.ndarray:
        """Returns the slice of each encoded time."""
        return np.searchsorted(self.edges[1:-1], times, side="right")

    def find(self, times: Any) -> np.ndarray:
        """Returns the slice of each time that the user asks for, which must be within the data."""
        [values] = self.schema.encode(_one_column(times, "time"))
        start, end = self.edges[[0, -1]]
        is_outside = np.abs(values - values.clip(start, end)) > _SLACK * (end - start)
        # Dates are rounded to a microsecond on their way back to the user.
        values, edges = self._decoded(values), self._decoded(self.edges)
        if is_outside.any():
            time, first, last = map(text_of, (values[is_outside][0], edges[0], edges[-1]))
            raise ValueError(f"time {time} is outside the data, which run from {first} to {last}")
        return np.searchsorted(edges[1:-1], values, side="right")

    def span(self, first: int, stop: int) -> tuple[Any, Any]:
        """Returns when a run of slices begins and ends, as the user's kind of time."""
        start, end = self._decoded(self.edges[[first, stop]])
        return start, end

    def _decoded(self, times: np.ndarray) -> np.ndarray:
        return from_floats(times, self.schema.kinds[0])


def read_times(
    times: Any, samples: tuple[Any, Any], rows: list[int]
) -> tuple[Schema, list[np.ndarray]]:
    """Returns the schema of the times, and the cases' and the controls' times as floats."""
    is_pair = (
        isinstance(times, tuple | list | np.ndarray) and np.iterable(times) and len(times) == 2
    )
    if not is_pair or any(side is None for side in times):
        raise ValueError(
            "times must be a pair, (case_times, control_times): both samples need a time for "
            "each row"
        )
    tables = []
    for side, sample, count, label in zip(times, samples, rows, ("case", "control"), strict=True):
        tables.append(_one_column(side, f"{label}_times"))
        check_length(f"{label}_times", tables[-1].rows, count)
        check_order_of_rows(side, index_of(sample), f"{label}_times", f"the {label}s")
    schema = common_schema(tables[0], tables[1], allows_gaps=False)
    if schema.kinds[0] == CATEGORY:
        schema = _schema_of_labels(schema)
    warn_of_columns([schema])
    return schema, [schema.encode(table)[0] for table in tables]


def text_of(time: Any) -> str:
    """Writes a time for a title or a message."""
    if isinstance(time, np.datetime64):
        return json_of(time).replace("T", " ")
    if isinstance(time, np.timedelta64):
        return str(time.astype("m8[s]").item())
    return f"{time:.6g}" if abs(time) < 1e5 else f"{time:.13g}"


def json_of(time: Any) -> Any:
    """Converts a time for JSON: a date becomes ISO text, and a duration a number of days."""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time.astype("M8[s]"), "auto"))
    return float(time / np.timedelta64(1, "D") if isinstance(time, np.timedelta64) else time)


def _one_column(times: Any, label: str) -> Table:
    table = read_table(times, label, 1)
    if len(table.columns) != 1:
        raise ValueError(f"{label} has {len(table.columns)} columns, where one is expected")
    return table._replace(names=("time",))


def _schema_of_labels(schema: Schema) -> Schema:
    """Returns a schema that reads labels, such as years kept as text, as numbers or dates."""
    levels = list(schema.levels[0] or ())
    for kind in NUMBER, DATE:
        candidate = replace(schema, kinds=(kind,), levels=(None,), remarks={})
        with suppress(ValueError, TypeError):
            candidate.encode(_one_column(levels, "times"))
            return candidate
    raise ValueError(
        f"times must be numbers, dates or durations, but they hold labels such as {levels[0]!r}"
        + "".join(f". The column {remark}" for remark in schema.remarks.values())
    )
