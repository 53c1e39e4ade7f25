"""Reads what the user passes to `fit_many` as each pair's samples, weights and clusters."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .columns import common_schema
from .schema import Schema, aligned_tables
from .tables import SAMPLE_LABELS, Coded, Table, as_labels, is_plain_array, read_table

# In two lone matrices with more columns, each row may well be meant as a sample.
_MOST_PLAIN_COLUMNS = 8


@dataclass(frozen=True, eq=False)
class Split(Sequence):
    """A table's groups of rows, as a sequence of tables."""

    table: Table
    order: np.ndarray  # This permutation brings each group's rows together.
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, i: Any) -> Any:
        group = self.table.take(self.order[self.offsets[i] : self.offsets[i + 1]])
        columns = [c.pruned() if isinstance(c, Coded) else c for c in group.columns]
        return group._replace(columns=columns)


class BatchSide(NamedTuple):
    """A batch's numerators or denominators.

    Unless all the fits share one sample, `samples`, `weights` and `clusters` have an item for each.
    """

    label: str
    is_shared: bool
    samples: Any
    weights: Any
    clusters: Any

    def of_fit(self, i: int) -> tuple[Any, Any, Any]:
        """Returns one fit's sample, weights and clusters."""
        if self.is_shared:
            return self.samples, self.weights, self.clusters
        weights = None if self.weights is None else self.weights[i]
        clusters = None if self.clusters is None else self.clusters[i]
        return self.samples[i], weights, clusters

    def first_table(self) -> Table:
        return read_table(self.samples if self.is_shared else self.samples[0], self.label)


class Pairs(NamedTuple):
    """The pairs of samples in a batch, with a label for each and the column that split them."""

    sides: tuple[BatchSide, BatchSide]
    labels: Sequence[Hashable]
    by: Hashable | None
    columns: Schema  # This has the columns' names and number, but not yet their kinds.


def _are_several(data: Any, ndim: int) -> bool:
    """Returns whether `data` holds several things, each of at most `ndim` dimensions."""
    if isinstance(data, list | tuple) and not isinstance(data, Table):
        return not data or (hasattr(data[0], "__len__") and not isinstance(data[0], str | bytes))
    shape: Any = getattr(data, "shape", ())
    if len(shape) <= ndim:
        return False
    # A frame, or a matrix of one column, is a single vector.
    return ndim > 1 or (shape[1] != 1 and not hasattr(data, "columns"))


def _read_samples(data: Any, label: str) -> Any:
    """Returns an array of shape (fits, rows, columns), or a list of plain matrices or of tables."""
    if not isinstance(data, list | tuple):
        if len(data.shape) > 3:
            raise ValueError(
                f"{label}s must have the shape (fits, rows, columns), got {data.shape}"
            )
        data = data if np.ma.isMaskedArray(data) else np.asarray(data)
        if is_plain_array(data):
            return data
    if all(is_plain_array(item) and 0 < item.ndim < 3 for item in data):
        return [item if item.ndim == 2 else item[:, None] for item in data]
    return [read_table(item, f"{label}s[{i}]")._replace(label=label) for i, item in enumerate(data)]


def shapes_of(samples: Any) -> np.ndarray:
    """Returns each sample's numbers of rows and of columns, of shape (fits, 2)."""
    if isinstance(samples, np.ndarray):
        return np.array([samples.shape[1:]]).repeat(len(samples), axis=0)
    if isinstance(samples, Split):
        rows = np.diff(samples.offsets)
        return np.column_stack([rows, np.full(len(rows), len(samples.table.columns))])
    shapes = [(s.rows, len(s.columns)) if isinstance(s, Table) else s.shape for s in samples]
    return np.array(shapes, dtype=np.int64).reshape(-1, 2)


def _read_vectors(data: Any, label: str, rows: np.ndarray) -> Any:
    """Returns weights or clusters for each sample, checked against its number of `rows`."""
    if data is None:
        return None
    if not _are_several(data, 1):
        data = [data] * len(rows)
    is_matrix = is_plain_array(data) and data.ndim == 2
    vectors = data[:, :, None] if is_matrix else _read_samples(list(data), label.removesuffix("s"))
    if len(vectors) != len(rows):
        raise ValueError(f"{label} has {len(vectors):,} rows of values, for {len(rows):,} samples")
    shapes = shapes_of(vectors)
    [wrong] = ((shapes[:, 0] != rows) | (shapes[:, 1] != 1)).nonzero()
    if len(wrong):
        i = wrong[0]
        count, width = shapes[i].tolist()
        raise ValueError(
            f"{label} must hold one value for each row, but has the shape "
            f"{(count,) if width == 1 else (count, width)} for sample {i}, of {rows[i]:,} rows"
        )
    return vectors


def _read_side(data: Any, label: str, weights: Any, clusters: Any, may_share: bool) -> BatchSide:
    """Returns one side of a batch. A lone sample with several vectors is repeated for each."""
    if _are_several(data, 2):
        samples = _read_samples(data, label)
        if not len(samples):
            raise ValueError(f"{label}s holds no samples")
    else:
        table = read_table(data, label)
        counts = [len(vectors) for vectors in (weights, clusters) if _are_several(vectors, 1)]
        if may_share and not counts:
            return BatchSide(label, True, table, weights, clusters)
        samples = [table.columns.T if is_plain_array(table.columns) else table] * max([1, *counts])
    rows = shapes_of(samples)[:, 0]
    weights = _read_vectors(weights, f"{label}_weights", rows)
    return BatchSide(
        label, False, samples, weights, _read_vectors(clusters, f"{label}_clusters", rows)
    )


def _described(side: BatchSide) -> str:
    if side.is_shared:
        return f"one sample of shape {side.samples.rows, len(side.samples.columns)}"
    if isinstance(side.samples, np.ndarray):
        return f"an array of shape {side.samples.shape}"
    rows, columns = shapes_of(side.samples[:1])[0].tolist()
    return f"{len(side.samples):,} samples, the first of shape {rows, columns}"


def _wrong_shapes(sides: list[BatchSide], fault: str) -> ValueError:
    return ValueError(
        f"{fault}: the numerators are {_described(sides[0])}, and the denominators are "
        f"{_described(sides[1])}. Each must be an array of shape (fits, rows, columns), a list of "
        "samples, or one sample that all the fits share. With one column, `samples[..., None]` "
        "turns (fits, rows) into that shape"
    )


def _columns(sides: Sequence[BatchSide]) -> Schema:
    """Returns the first pair's columns, after checking that every other sample has them too."""
    schema = Schema.of_names(*aligned_tables(sides[0].first_table(), sides[1].first_table()))
    for side in sides:
        if not isinstance(side.samples, list):
            continue
        shapes = shapes_of(side.samples)
        [wrong] = (shapes[:, 1] != len(schema)).nonzero()
        if len(wrong):
            raise ValueError(
                f"{side.label}s[{wrong[0]}] has the shape {tuple(shapes[wrong[0]].tolist())}, but "
                f"{side.label}s[0] has {tuple(shapes[0].tolist())}: all need the same columns"
            )
        if isinstance(side.samples[0], Table):
            for i, table in enumerate(side.samples):
                schema.align(table._replace(label=f"{side.label}s[{i}]"))
    return schema


def read_pairs(data: tuple[Any, Any], weights: tuple[Any, Any], clusters: tuple[Any, Any]) -> Pairs:
    """Returns the pairs. Each argument holds the numerators' part, then the denominators'."""
    given = list(zip(data, SAMPLE_LABELS, weights, clusters, strict=True))
    sides = [_read_side(*arguments, may_share=True) for arguments in given]
    x, y = (side.first_table() for side in sides)
    counts = {len(side.samples) for side in sides if not side.is_shared}
    if len(counts) > 1:
        raise _wrong_shapes(sides, "the numbers of samples differ")
    if len(x.columns) != len(y.columns):
        raise _wrong_shapes(sides, "the numbers of columns differ")
    if not counts:  # Two lone samples are a batch of one.
        if not (x.names or y.names) and len(x.columns) > _MOST_PLAIN_COLUMNS:
            raise _wrong_shapes(sides, "there is only one pair")
        sides[0] = _read_side(*given[0], may_share=False)
    return Pairs((sides[0], sides[1]), range(max([1, *counts])), None, _columns(sides))


def split_pairs(
    data: tuple[Any, Any], weights: tuple[Any, Any], clusters: tuple[Any, Any], by: Hashable
) -> Pairs:
    """Returns a pair for each value of the column `by`, in order, then one for missing values.

    A table that lacks the column is shared by all the pairs.
    """
    if not isinstance(by, Hashable) or any(_are_several(item, 2) for item in data):
        raise ValueError(f"by must name one column of two tables, got {by!r}")
    tables = [read_table(*pair) for pair in zip(data, SAMPLE_LABELS, strict=True)]
    places = [t.names.index(by) if t.names and by in t.names else None for t in tables]
    if places == [None, None]:
        raise ValueError(
            f"neither table has the column {by!r}; the numerator has {list(tables[0].names or ())}"
        )
    labels, codes = group_codes(
        [None if at is None else t.columns[at] for t, at in zip(tables, places, strict=True)]
    )
    if not labels:
        raise ValueError(f"the column {by!r} has no rows")
    sides = []
    for i, (table, at) in enumerate(zip(tables, places, strict=True)):
        if at is None:
            sides.append(BatchSide(table.label, True, table, weights[i], clusters[i]))
        else:
            sides.append(_split(table, at, codes[i], len(labels), [weights[i], clusters[i]]))
    return Pairs((sides[0], sides[1]), tuple(labels), by, _columns(sides))


def group_codes(columns: Sequence[Any]) -> tuple[list[Any], list[np.ndarray]]:
    """Returns the labels in two columns, and for each column its rows' indices among them.

    Either column may be None. If any value is missing, the last label is None.
    """
    x, y = (
        Table(label, None, [as_labels(np.empty(0) if column is None else column)])
        for label, column in zip(SAMPLE_LABELS, columns, strict=True)
    )
    schema = common_schema(x, y)
    labels = list(schema.levels[0] or ())
    missing_code = len(labels)
    codes = [np.nan_to_num(schema.encode(t)[0], nan=missing_code).astype(np.intp) for t in (x, y)]
    if any((side == missing_code).any() for side in codes):
        labels.append(None)
    return labels, codes


def _split(table: Table, at: int, codes: np.ndarray, count: int, vectors: list[Any]) -> BatchSide:
    """Returns the table without column `at`, and its weights and clusters, in `count` groups."""
    assert table.names is not None
    order = codes.argsort(kind="stable")
    offsets = np.append(0, np.bincount(codes, minlength=count).cumsum())
    others = [i for i in range(len(table.names)) if i != at]
    rest = Table(
        table.label, tuple(table.names[i] for i in others), [table.columns[i] for i in others]
    )
    parts: list[Split | None] = []
    for name, values in zip(("weights", "clusters"), vectors, strict=True):
        vector = None if values is None else read_table(values, f"{table.label}_{name}")
        if vector is not None and (vector.rows, len(vector.columns)) != (len(codes), 1):
            raise ValueError(
                f"{vector.label} has the shape {vector.rows, len(vector.columns)}, but must hold "
                f"one value for each of {len(codes):,} rows"
            )
        parts.append(vector and Split(vector, order, offsets))
    return BatchSide(table.label, False, Split(rest, order, offsets), *parts)
