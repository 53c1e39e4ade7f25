"""Turns arrays, lists and data frames into checked columns of numbers."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

MAX_COLUMNS = 512  # after each category has become a column
MAX_LEVELS = 100
MAX_ROWS = 2**31 - 1
_MAX_MAGNITUDE = 1e150  # squares stay finite
_CATEGORY_TYPES = ("category", "Categorical", "Enum")


class BadValuesError(ValueError):
    """Keeps its counts, so that those of a sample's partitions can be added."""

    def __init__(self, title: str, counts: dict[str, int], remark: str = "") -> None:
        kinds = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
        super().__init__(f"{title} has {kinds} values{remark}")
        self.title, self.counts, self.remark = title, counts, remark

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.title, self.counts, self.remark)


class Table(NamedTuple):
    """Columns as the user gave them."""

    label: str
    names: tuple[Hashable, ...] | None
    columns: Any  # a list of 1-D arrays, or a matrix with one row for each column
    declared: tuple[bool, ...]  # as categorical, by a frame

    def title(self, i: int) -> str:
        return f"{self.label} column {self.names[i] if self.names else i!r}"

    def may_hold_levels(self, i: int) -> bool:
        return self.declared[i] or self.columns[i].dtype.kind in "OUT"


def _as_array(data: Any) -> np.ndarray:
    array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    if array.dtype.kind == "U" and isinstance(data, list | tuple):
        return np.array(data, dtype=object)  # one text cell must not turn the numbers into text
    return array


def read_table(data: Any, label: str, width: int | None = None) -> Table:
    """`width`, if known, lets a flat vector stand for one point."""
    if width and width > 1 and hasattr(data, "to_dict") and not hasattr(data, "columns"):
        # A row taken from a pandas frame keeps its columns' names, unless they are just 0, 1, ...
        data = data if list(data.keys()) == list(range(len(data))) else data.to_dict()
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        names = tuple(data if isinstance(data, Mapping) else data.columns)
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise ValueError(f"{label} has more than one column named {repeated!r}")
        series = [data[name] for name in names]
        declared = tuple(str(getattr(s, "dtype", "")).startswith(_CATEGORY_TYPES) for s in series)
        columns = [np.atleast_1d(_as_array(column)) for column in series]
        if len({column.shape for column in columns}) > 1 or any(c.ndim > 1 for c in columns):
            raise ValueError(f"the columns of {label} must be flat and of one length")
        return Table(label, names, columns, declared)
    try:
        array = _as_array(data)
    except ValueError as error:
        raise ValueError(f"the rows of {label} differ in length") from error
    if array.ndim > 2 or (array.ndim == 0 and (width is None or array.dtype == object)):
        raise ValueError(
            f"{label} must be an array of shape (rows, columns), a list or a data frame, "
            f"got {type(data).__name__} with shape {array.shape}"
        )
    if array.ndim < 2:
        is_point = width is not None and width > 1 and array.size
        array = array.reshape(1, -1) if is_point else array.reshape(array.size, width or 1)
    return Table(label, None, array.T, (False,) * array.shape[1])


@dataclass(frozen=True)
class Schema:
    """The model's columns. One with `levels` is categorical, and has an axis for each level."""

    names: tuple[Hashable, ...] | None
    levels: tuple[tuple[Any, ...] | None, ...]

    @property
    def owners(self) -> np.ndarray:
        """The column of each axis."""
        return np.repeat(np.arange(len(self.levels)), [len(s) if s else 1 for s in self.levels])

    @property
    def first_axes(self) -> np.ndarray:
        """The first axis of each column."""
        return np.searchsorted(self.owners, np.arange(len(self.levels)))

    @property
    def axis_names(self) -> list[str]:
        names = self.names or range(len(self.levels))
        return [
            f"{name}={level}" if levels else str(name)
            for name, levels in zip(names, self.levels, strict=True)
            for level in levels or [None]
        ]

    def align(self, table: Table) -> Table:
        if self.names is not None and table.names is not None:
            if missing := [name for name in self.names if name not in table.names]:
                raise ValueError(
                    f"{table.label} lacks the columns {missing}; it has {list(table.names)}"
                )
            order = [table.names.index(name) for name in self.names]
            declared = tuple(table.declared[i] for i in order)
            return Table(table.label, self.names, [table.columns[i] for i in order], declared)
        if len(table.columns) != len(self.levels):
            raise ValueError(
                f"{table.label} has {len(table.columns)} columns, where {len(self.levels)} "
                "are expected"
            )
        return table

    def encode(self, table: Table) -> np.ndarray:
        """A new matrix of finite numbers, of shape (axes, rows)."""
        table = self.align(table)
        rows = len(table.columns[0])
        if rows > MAX_ROWS:
            raise ValueError(f"{table.label} has {rows:,} rows; the limit is {MAX_ROWS:,}")
        encoded, axis = np.empty((sum(len(s) if s else 1 for s in self.levels), rows)), 0
        for i, (column, levels) in enumerate(zip(table.columns, self.levels, strict=True)):
            if levels:
                codes = _codes(column, levels, table.title(i))
                encoded[axis : axis + len(levels)] = np.arange(len(levels))[:, None] == codes
            else:
                encoded[axis] = _numbers(column, table, i)
                if rows and not np.abs(encoded[axis]).max() <= _MAX_MAGNITUDE:
                    raise BadValuesError(table.title(i), _count_bad_numbers(encoded[axis]))
            axis += len(levels) if levels else 1
        return encoded

    def points(self, data: Any) -> np.ndarray:
        return self.encode(read_table(data, "points", len(self.levels)))

    def decode(self, encoded: np.ndarray) -> list[np.ndarray]:
        """The user's columns again."""
        owners = self.owners
        return [
            np.array(levels, dtype=object)[encoded[owners == i].argmax(0)]
            if levels
            else encoded[owners == i][0]
            for i, levels in enumerate(self.levels)
        ]


def common_schema(numerator: Table, denominator: Table) -> Schema:
    for table in numerator, denominator:
        if not len(table.columns):
            raise ValueError(f"{table.label} has no columns")
        check_width(len(table.columns))
    names = numerator.names or denominator.names
    if numerator.names and denominator.names and set(numerator.names) != set(denominator.names):
        raise ValueError(
            f"the samples' columns differ: only the numerator has "
            f"{[name for name in numerator.names if name not in denominator.names]}, and only the "
            f"denominator has {[name for name in denominator.names if name not in numerator.names]}"
        )
    numeric = Schema(names, (None,) * len(numerator.columns))
    tables = numerator, numeric.align(denominator)
    if names is None:
        return numeric
    schema = Schema(names, tuple(_levels(tables, i) for i in range(len(names))))
    check_width(len(schema.owners))
    return schema


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"the samples have {columns:,} columns, counting each category as one; the limit is "
            f"{MAX_COLUMNS}. Each row should be one observation"
        )


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return False
    return value is None or str(value) in ("<NA>", "NaT") or (value != value) is True


def _distinct(values: list[Any], title: str) -> set[Any]:
    try:
        return set(values)
    except TypeError as error:
        raise TypeError(f"{title} must hold one number or text in each row ({error})") from error


def _levels(tables: tuple[Table, Table], i: int) -> tuple[Any, ...] | None:
    declared = any(table.declared[i] for table in tables)
    if not any(table.may_hold_levels(i) for table in tables):
        return None
    found = [_distinct(table.columns[i].tolist(), table.title(i)) for table in tables]
    found = [{value for value in values if not _is_missing(value)} for values in found]
    levels = found[0] | found[1]
    texts = [level for level in levels if isinstance(level, str)]
    if not texts and not declared:
        return None
    name = repr((tables[0].names or tables[1].names or ())[i])
    if 0 < len(texts) < len(levels):
        label = tables[not any(text in found[0] for text in texts)].label
        raise ValueError(
            f"column {name} mixes numbers with text, such as {min(texts)!r} in the {label}"
        )
    if len(levels) > MAX_LEVELS:
        raise ValueError(
            f"column {name} has {len(levels):,} categories, such as {max(levels)!r}; the limit is "
            f"{MAX_LEVELS}. Convert it to numbers, merge its levels or leave it out"
        )
    return tuple(sorted(levels)) or None


def _codes(column: np.ndarray, levels: tuple[Any, ...], title: str) -> np.ndarray:
    values, codes = column.tolist(), {level: code for code, level in enumerate(levels)}
    if strangers := _distinct(values, title) - codes.keys():
        if missing := sum(map(_is_missing, values)):
            raise BadValuesError(title, {"missing": missing})
        raise ValueError(
            f"{title} has the category {min(map(str, strangers))!r}, which neither sample has"
        )
    return np.fromiter(map(codes.__getitem__, values), np.intp, len(values))


def _numbers(column: np.ndarray, table: Table, i: int) -> np.ndarray:
    if type(column) is np.ndarray and column.dtype.kind in "fiub":
        return column
    title = table.title(i)
    if np.ma.is_masked(column):
        raise BadValuesError(title, {"masked": int(np.ma.count_masked(column))})
    if column.dtype.kind in "cmMV":
        raise TypeError(f"{title} has type {column.dtype}; convert it to real numbers")
    if column.dtype.kind in "fiub":
        return np.asarray(column)
    values = column.tolist()
    if texts := [value for value in values if isinstance(value, str | bytes)]:
        raise BadValuesError(
            title,
            {"text": len(texts)},
            f", such as {texts[-1]!r}, where numbers are expected. Text is read as categories "
            "only in the data frames given to fit",
        )
    try:
        return np.array([np.nan if _is_missing(value) else value for value in values], dtype=float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{title} holds {type(values[0]).__name__} values, not numbers") from error


def _count_bad_numbers(values: np.ndarray) -> dict[str, int]:
    kinds = {
        "missing (NaN)": np.isnan(values),
        "infinite": np.isinf(values),
        f"too large (beyond {_MAX_MAGNITUDE:g})": np.isfinite(values)
        & (abs(values) > _MAX_MAGNITUDE),
    }
    return {kind: int(bad.sum()) for kind, bad in kinds.items()}


def read_weights(weights: Any, rows: int, label: str) -> np.ndarray | None:
    if weights is None:
        return None
    table = read_table(weights, f"{label}_weights")
    [values] = Schema(None, (None,)).encode(table)
    check_weight_count(len(values), rows, label)
    if negative := int(np.count_nonzero(values < 0)):
        raise BadValuesError(table.label, {"negative": negative}, "; weights must be at least 0")
    return values


def check_weight_count(count: int, rows: int, label: str) -> None:
    if count != rows:
        raise ValueError(f"{label}_weights has {count:,} values for {rows:,} rows")


def check_rows(rows: int, label: str, weighted: bool = False) -> None:
    if rows < 2:
        kind = "rows of positive weight" if weighted else "rows"
        raise ValueError(f"{label} has {rows} {kind}; at least 2 are needed")
