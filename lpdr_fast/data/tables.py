"""Reads arrays, lists, mappings and the frames of pandas, Polars and Arrow as plain columns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

SAMPLE_LABELS = "numerator", "denominator"

_CATEGORY_TYPES = ("category", "Categorical", "Enum", "dictionary")


@dataclass(frozen=True, eq=False)
class Coded:
    """A column of text or other objects, as each row's index among `values`, or -1 if missing."""

    codes: np.ndarray
    values: list[Any]
    declared: bool = False  # The column has a categorical type.
    is_typed: bool = True  # Its source could have stored numbers instead, which a text file cannot.

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Coded":
        return replace(self, codes=self.codes[rows])

    def pruned(self) -> "Coded":
        """Returns the column without the values that no row holds."""
        held, codes = np.unique(np.append(self.codes, -1), return_inverse=True)
        return replace(self, codes=codes[:-1] - 1, values=[self.values[i] for i in held[1:]])

    def cells(self) -> np.ndarray:
        """Returns an object for each row, and None where it is missing."""
        return np.fromiter((*self.values, None), object)[self.codes]

    def counts(self) -> np.ndarray:
        """Returns the number of rows that hold each value."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]


Column = np.ndarray | Coded  # An array holds numbers, dates or durations.


def as_coded(column: Column) -> Coded:
    if isinstance(column, Coded):
        return column
    if column.dtype.kind in "mM":  # `tolist` would give finer units as whole numbers.
        column = column.astype(f"{column.dtype.kind}8[us]")
    known, codes = ~np.isnan(column), np.full(len(column), -1)
    values, codes[known] = np.unique(column[known], return_inverse=True)
    return Coded(codes, values.tolist())


def as_labels(column: Column) -> Coded:
    return replace(as_coded(column), declared=True)


class Table(NamedTuple):
    """Columns as the user gave them, with the `label` by which errors name the table."""

    label: str
    names: tuple[Hashable, ...] | None
    columns: Any  # This is a list of columns, or a matrix of shape (columns, rows).

    def title(self, i: int) -> str:
        return f"{self.label} column {self.names[i] if self.names else i!r}"

    @property
    def is_matrix(self) -> bool:
        """Returns whether the columns are one matrix, and so hold only numbers."""
        return isinstance(self.columns, np.ndarray)

    @property
    def rows(self) -> int:
        if isinstance(self.columns, np.ndarray):
            return self.columns.shape[1]
        return len(self.columns[0]) if len(self.columns) else 0

    def values(self, i: int) -> np.ndarray:
        """Returns one column as an array, in which a missing object is None."""
        column = self.columns[i]
        return column.cells() if isinstance(column, Coded) else column

    def take(self, rows: Any) -> "Table":
        if self.is_matrix:
            return self._replace(columns=self.columns[:, rows])
        return self._replace(columns=[column[rows] for column in self.columns])


def read_table(
    data: Any, label: str, width: int | None = None, wanted: Sequence[Hashable] | None = None
) -> Table:
    """Returns any array, list, mapping, frame or series as a table.

    `width` is the expected number of columns, which lets a flat vector stand for one point. If a
    frame has all the `wanted` columns, its others are skipped.
    """
    if is_plain_array(data) and 0 < data.ndim < 3:
        return Table(label, None, _as_matrix(data, width).T)
    if isinstance(data, Table):
        return data._replace(label=label)
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):
        raise TypeError(f"{label} is a lazy frame; call its collect() first")
    if width and width > 1 and hasattr(data, "to_dict") and not hasattr(data, "columns"):
        # A row taken from a pandas frame keeps its columns' names, unless they are just 0, 1, ...
        data = data if list(data.keys()) == list(range(len(data))) else data.to_dict()
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        return _read_frame(data, label, wanted)
    if _is_series(data) and width in (None, 1):
        return Table(label, None, [read_column(data, f"{label} column 0")])
    try:
        array = _as_array(data)
    except ValueError as error:
        raise ValueError(f"the rows of {label} differ in length") from error
    if array.ndim > 2 or (array.ndim == 0 and (width is None or data is None)):
        raise ValueError(
            f"{label} must be an array of shape (rows, columns), a list or a data frame, "
            f"got {type(data).__name__} with shape {array.shape}"
        )
    array = _as_matrix(array, width)
    if is_plain_array(array):
        return Table(label, None, array.T)
    columns = [read_column(column, f"{label} column {i}") for i, column in enumerate(array.T)]
    return Table(label, None, columns)


def index_of(data: Any) -> Any:
    """Returns the row labels of a pandas frame or series, and None for anything else."""
    index = getattr(data, "index", None)
    return index if hasattr(index, "equals") else None


def check_order_of_rows(values: Any, index: Any, label: str, owner: str) -> None:
    """Refuses pandas `values` that have their `owner`'s `index` in another order.

    Rows are matched by position, which pandas users do not expect of a reordered series. Aligning
    it would be no safer, since the position is right if just one index has been reset.
    """
    given = index_of(values)
    if given is None or index is None or len(given) != len(index) or given.equals(index):
        return
    if given.isin(index).all() and index.isin(given).all():
        raise ValueError(
            f"{label} has the index of {owner} in another order. To match the rows by label, "
            "reindex it; to match them by position, pass its to_numpy()"
        )


def _as_matrix(array: np.ndarray, width: int | None) -> np.ndarray:
    if array.ndim == 2:
        return array
    is_point = width is not None and width > 1 and array.size
    return array.reshape(1, -1) if is_point else array.reshape(array.size, width or 1)


def is_plain_array(data: Any) -> bool:
    """Returns whether `data` is an array of real numbers, with no mask."""
    return type(data) is np.ndarray and data.dtype.kind in "fiub"


def _read_frame(data: Any, label: str, wanted: Sequence[Hashable] | None) -> Table:
    is_mapping = isinstance(data, Mapping)
    names = tuple(data if is_mapping else getattr(data, "column_names", None) or data.columns)
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"{label} has more than one column named {repeated!r}")
    if wanted is not None and set(wanted) <= set(names):
        names = tuple(wanted)
    columns = [read_column(data[name], f"{label} column {name!r}") for name in names]
    if len(set(map(len, columns))) > 1:
        raise ValueError(f"the columns of {label} must be flat and of one length")
    for name in names[1:] if is_mapping else ():
        title, first = f"{label} column {name!r}", names[0]
        check_order_of_rows(data[name], index_of(data[first]), title, f"column {first!r}")
    return Table(label, names, columns)


def _is_series(data: Any) -> bool:
    return isinstance(data, Coded) or any(hasattr(data, n) for n in ("factorize", "null_count"))


def _as_array(data: Any) -> np.ndarray:
    array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    if array.dtype.kind == "U" and isinstance(data, list | tuple):
        return np.array(data, dtype=object)  # One text must not turn the numbers into text.
    return array


def read_column(series: Any, title: str) -> Column:
    """Returns one column of any library, using that library's own codes for text if it has any."""
    if isinstance(series, Coded):
        return series
    dtype = getattr(series, "dtype", None)
    declared = str(dtype).startswith(_CATEGORY_TYPES)
    if hasattr(series, "dictionary_encode"):
        dtype, column = series.type, _read_arrow(series, title)
    elif hasattr(series, "factorize") and not (isinstance(dtype, np.dtype) and dtype.kind != "O"):
        column = _read_pandas(series, title, declared)
    else:
        column = _read_array(np.atleast_1d(_as_array(series)), title, declared)
    if isinstance(column, Coded) or column.dtype.kind != "f" or "int" not in str(dtype).lower():
        return column
    if (np.abs(column) >= 2**53).any():
        # Missing values have turned whole numbers into floats, in which long labels would merge.
        listed = next(name for name in ("to_pylist", "to_list", "tolist") if hasattr(series, name))
        return _read_array(np.array(getattr(series, listed)(), object), title, False)
    return column


def _read_arrow(series: Any, title: str) -> Column:
    name = str(series.type)
    series = series.combine_chunks() if hasattr(series, "combine_chunks") else series
    if name.startswith("extension") and "uuid" not in name:  # pandas can read its own periods.
        return read_column(series.to_pandas(), title)
    if not name.startswith(("dictionary", "string", "large_string")):
        return _read_array(series.to_numpy(zero_copy_only=False), title, False)
    coded = (series.cast("large_string") if name == "string_view" else series).dictionary_encode()
    codes = coded.indices.cast("int64").fill_null(-1).to_numpy()
    return _without_gaps(codes, coded.dictionary.to_pylist(), name.startswith("dictionary"))


def _read_pandas(series: Any, title: str, declared: bool) -> Column:
    kind = series.dtype.kind
    if kind in "fiub" and not declared:
        is_single = kind == "f" and series.dtype.itemsize == 4
        return series.to_numpy(np.float32 if is_single else float, na_value=np.nan)
    if kind == "M" and hasattr(series.dtype, "tz"):
        return np.asarray(getattr(series, "dt", series).tz_convert(None))
    try:
        codes, values = series.factorize()
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"{title} must hold one number or text in each row ({error})") from error
    return _without_gaps(codes, values.tolist(), declared)


def _read_array(array: np.ndarray, title: str, declared: bool) -> Column:
    if array.ndim > 1:
        raise ValueError(f"{title} must be flat, got shape {array.shape}")
    if array.dtype.kind in "cV":
        raise TypeError(f"{title} has type {array.dtype}; convert it to real numbers")
    if array.dtype.kind in "fiubmM" and not declared:
        if not np.ma.is_masked(array):
            return np.asarray(array)
        is_time = array.dtype.kind in "mM"
        floats = array if array.dtype.kind in "fmM" else array.astype(float)
        return np.ma.filled(floats, "NaT" if is_time else np.nan)
    cells = array.tolist()
    try:
        places = {value: code for code, value in enumerate(dict.fromkeys(cells))}
    except TypeError as error:
        raise TypeError(f"{title} must hold one number or text in each row ({error})") from error
    codes = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
    return _without_gaps(codes, list(places), declared)


def is_gap(value: Any) -> bool:
    """Returns whether an object is any library's missing value. No text is."""
    if isinstance(value, str):
        return False
    return value is None or str(value) in ("<NA>", "NaT", "nan", "NaN")


def _without_gaps(codes: np.ndarray, values: list[Any], declared: bool) -> Coded:
    """Returns a coded column in which every missing value has the code -1."""
    known = np.array([not is_gap(value) for value in values] + [False])
    if not known[:-1].all():
        codes = np.where(known, known.cumsum() - 1, -1)[codes]
        values = [value for value, is_known in zip(values, known, strict=False) if is_known]
    return Coded(codes, values, declared)
