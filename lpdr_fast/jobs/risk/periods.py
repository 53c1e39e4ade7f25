"""The times of a map's rows, and the periods that they are divided into."""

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

_MOST_PERIODS = 24  # the search takes a time that grows with their square
_FEWEST_ROWS = 4  # of the smaller sample, in a typical period
_SLACK = 0.002  # of the span: rows that are drawn from an interval stop a little short of its ends


@dataclass(frozen=True, eq=False)
class Periods:
    """Each period runs from its edge up to the next. The last edge is the last time, and counts."""

    schema: Schema  # of the one column of times
    edges: np.ndarray  # dates and durations are in days

    @classmethod
    def across(cls, schema: Schema, times: list[np.ndarray], counts: list[np.ndarray]) -> "Periods":
        """Of about equal shares of the people, with half of the weight on each sample.

        A period begins at a time that controls have, so each has some to compare its cases with.
        """
        distinct, index = np.unique(np.concatenate(times), return_inverse=True)
        shares = np.bincount(index, np.concatenate([own / own.sum() / 2 for own in counts]))
        held = distinct[shares > 0]
        starts = np.unique(times[1][counts[1] > 0])
        if len(held) == 1:
            raise ValueError("all the times are equal; leave them out for a map of one time")
        if len(starts) == 1:
            raise ValueError(
                "the controls' times are all equal; list a population that does not change once "
                "for each period"
            )
        most = int(np.clip(min(own.sum() for own in counts) // _FEWEST_ROWS, 2, _MOST_PERIODS))
        if len(starts) > most:
            earlier = (shares.cumsum() - shares)[np.searchsorted(distinct, starts[1:])]
            nearest = np.interp(np.arange(1, most) / most, earlier, np.arange(1, len(starts)))
            starts = starts[np.unique(np.r_[0, nearest.round().astype(np.intp)])]
        return cls(schema, np.r_[held[0], starts[1:], held[-1]])

    def __len__(self) -> int:
        return len(self.edges) - 1

    def holding(self, times: np.ndarray) -> np.ndarray:
        """The period of each encoded time."""
        return np.searchsorted(self.edges[1:-1], times, side="right")

    def find(self, times: Any) -> np.ndarray:
        """The period of each time that the user asks for."""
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
        """Where those periods begin and end, as the user's kind of time."""
        start, end = self._decoded(self.edges[[first, stop]])
        return start, end

    def _decoded(self, times: np.ndarray) -> np.ndarray:
        return from_floats(times, self.schema.kinds[0])


def read_times(
    times: Any, samples: tuple[Any, Any], rows: list[int]
) -> tuple[Schema, list[np.ndarray]]:
    """The kind of the times, and those of the cases and of the controls as floats."""
    is_pair = (
        isinstance(times, tuple | list | np.ndarray) and np.iterable(times) and len(times) == 2
    )
    if not is_pair or any(own is None for own in times):
        raise ValueError(
            "times must be a pair, (case_times, control_times): both samples need a time for "
            "each row"
        )
    tables = []
    for own, sample, count, label in zip(times, samples, rows, ("case", "control"), strict=True):
        tables.append(_one_column(own, f"{label}_times"))
        check_length(f"{label}_times", tables[-1].rows, count)
        check_order_of_rows(own, index_of(sample), f"{label}_times", f"the {label}s")
    schema = common_schema(tables[0], tables[1], allows_gaps=False)
    if schema.kinds[0] == CATEGORY:
        schema = _schema_of_labels(schema)
    warn_of_columns([schema])
    return schema, [schema.encode(table)[0] for table in tables]


def text_of(time: Any) -> str:
    """A time as a title or a message gives it."""
    if isinstance(time, np.datetime64):
        return json_of(time).replace("T", " ")
    if isinstance(time, np.timedelta64):
        return str(time.astype("m8[s]").item())
    return f"{time:.6g}" if abs(time) < 1e5 else f"{time:.13g}"


def json_of(time: Any) -> Any:
    """A number, a date as ISO text, or a duration in days."""
    if isinstance(time, np.datetime64):
        return str(np.datetime_as_string(time.astype("M8[s]"), "auto"))
    return float(time / np.timedelta64(1, "D") if isinstance(time, np.timedelta64) else time)


def _one_column(times: Any, label: str) -> Table:
    table = read_table(times, label, 1)
    if len(table.columns) != 1:
        raise ValueError(f"{label} has {len(table.columns)} columns, where one is expected")
    return table._replace(names=("time",))


def _schema_of_labels(schema: Schema) -> Schema:
    """Years that are kept as text or as categories look like codes, but a time is never one."""
    levels = list(schema.levels[0] or ())
    for kind in NUMBER, DATE:
        found = replace(schema, kinds=(kind,), levels=(None,), remarks={})
        with suppress(ValueError, TypeError):
            found.encode(_one_column(levels, "times"))
            return found
    raise ValueError(
        f"times must be numbers, dates or durations, but they hold labels such as {levels[0]!r}"
        + "".join(f". The column {remark}" for remark in schema.remarks.values())
    )
