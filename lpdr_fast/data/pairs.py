"""From what the user passes to `fit_many`, to each pair's samples, weights and clusters."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .columns import common_schema
from .schema import Schema, aligned_tables
from .tables import Coded, Table, as_labels, is_plain_array, read_table

_MOST_PLAIN_COLUMNS = 8  # in two lone matrices, beyond which a row may well be meant as a sample


@dataclass(frozen=True, eq=False)
class Split(Sequence):
    """A table's groups, each a table."""

    table: Table
    order: np.ndarray  # brings each group's rows together
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, i: Any) -> Any:
        own = self.table.take(self.order[self.offsets[i] : self.offsets[i + 1]])
        return own._replace(
            columns=[c.pruned() if isinstance(c, Coded) else c for c in own.columns]
        )


class Side(NamedTuple):
    """The numerators or the denominators. Unless shared, each field has an item for each fit."""

    label: str
    is_shared: bool
    samples: Any
    weights: Any
    clusters: Any

    def of_fit(self, i: int) -> tuple[Any, Any, Any]:
        sample, weights, clusters = (
            own if self.is_shared or own is None else own[i] for own in self[2:]
        )
        return sample, weights, clusters


class Pairs(NamedTuple):
    sides: tuple[Side, Side]
    labels: Sequence[Hashable]
    by: Hashable | None
    columns: Schema  # their names and their number, with no kinds yet


def _are_several(data: Any, ndim: int) -> bool:
    """Whether `data` holds several things, each of at most `ndim` dimensions."""
    if isinstance(data, list | tuple) and not isinstance(data, Table):
        return not data or (hasattr(data[0], "__len__") and not isinstance(data[0], str | bytes))
    shape: Any = getattr(data, "shape", ())
    return len(shape) > ndim and (ndim > 1 or (shape[1] != 1 and not hasattr(data, "columns")))


def _read_samples(data: Any, label: str) -> Any:
    """An array of shape (fits, rows, columns), or a list of plain matrices or of tables."""
    if not isinstance(data, list | tuple):
        if len(data.shape) > 3:
            raise ValueError(
                f"{label}s must have the shape (fits, rows, columns), got {data.shape}"
            )
        data = data if np.ma.isMaskedArray(data) else np.asarray(data)
        if is_plain_array(data):
            return data
    if all(is_plain_array(own) and 0 < own.ndim < 3 for own in data):
        return [own if own.ndim == 2 else own[:, None] for own in data]
    return [read_table(own, f"{label}s[{i}]")._replace(label=label) for i, own in enumerate(data)]


def shapes_of(samples: Any) -> np.ndarray:
    """Each sample's rows and columns: (fits, 2)."""
    if isinstance(samples, np.ndarray):
        return np.array([samples.shape[1:]]).repeat(len(samples), axis=0)
    if isinstance(samples, Split):
        rows = np.diff(samples.offsets)
        return np.column_stack([rows, np.full(len(rows), len(samples.table.columns))])
    shapes = [(s.rows, len(s.columns)) if isinstance(s, Table) else s.shape for s in samples]
    return np.array(shapes, dtype=np.int64).reshape(-1, 2)


def _read_vectors(data: Any, label: str, rows: np.ndarray) -> Any:
    """Weights or clusters for each of the samples, which have so many `rows`."""
    if data is None:
        return None
    if not _are_several(data, 1):
        data = [data] * len(rows)
    is_matrix = is_plain_array(data) and data.ndim == 2
    vectors = data[:, :, None] if is_matrix else _read_samples(list(data), label.removesuffix("s"))
    if len(vectors) != len(rows):
        raise ValueError(f"{label} has {len(vectors):,} rows of values, for {len(rows):,} samples")
    shapes = shapes_of(vectors)
    if len(wrong := ((shapes[:, 0] != rows) | (shapes[:, 1] != 1)).nonzero()[0]):
        i, (count, width) = wrong[0], shapes[wrong[0]].tolist()
        raise ValueError(
            f"{label} must hold one value for each row, but has the shape "
            f"{(count,) if width == 1 else (count, width)} for sample {i}, of {rows[i]:,} rows"
        )
    return vectors


def _read_side(data: Any, label: str, weights: Any, clusters: Any, may_share: bool) -> Side:
    if _are_several(data, 2):
        samples = _read_samples(data, label)
        if not len(samples):
            raise ValueError(f"{label}s holds no samples")
    else:
        table = read_table(data, label)
        counts = [len(own) for own in (weights, clusters) if _are_several(own, 1)]
        if may_share and not counts:
            return Side(label, True, table, weights, clusters)
        samples = [table.columns.T if is_plain_array(table.columns) else table] * max([1, *counts])
    rows = shapes_of(samples)[:, 0]
    weights = _read_vectors(weights, f"{label}_weights", rows)
    return Side(label, False, samples, weights, _read_vectors(clusters, f"{label}_clusters", rows))


def _described(side: Side) -> str:
    if side.is_shared:
        return f"one sample of shape {side.samples.rows, len(side.samples.columns)}"
    if isinstance(side.samples, np.ndarray):
        return f"an array of shape {side.samples.shape}"
    rows, columns = shapes_of(side.samples[:1])[0].tolist()
    return f"{len(side.samples):,} samples, the first of shape {rows, columns}"


def _wrong_shapes(sides: list[Side], fault: str) -> ValueError:
    return ValueError(
        f"{fault}: the numerators are {_described(sides[0])}, and the denominators are "
        f"{_described(sides[1])}. Each must be an array of shape (fits, rows, columns), a list of "
        "samples, or one sample that all the fits share. With one column, `samples[..., None]` "
        "turns (fits, rows) into that shape"
    )


def _columns(sides: Sequence[Side]) -> Schema:
    """Those of the first pair, which every other sample must have too."""
    first = aligned_tables(*(read_table(side.of_fit(0)[0], side.label) for side in sides))
    schema = Schema.of_numbers(first[0].names or first[1].names, len(first[0].columns))
    for side in (side for side in sides if isinstance(side.samples, list)):
        shapes = shapes_of(side.samples)
        if len(wrong := (shapes[:, 1] != len(schema)).nonzero()[0]):
            raise ValueError(
                f"{side.label}s[{wrong[0]}] has the shape {tuple(shapes[wrong[0]].tolist())}, but "
                f"{side.label}s[0] has {tuple(shapes[0].tolist())}: all need the same columns"
            )
        for i, table in enumerate(side.samples if isinstance(side.samples[0], Table) else ()):
            schema.align(table._replace(label=f"{side.label}s[{i}]"))
    return schema


def read_pairs(data: tuple[Any, Any], weights: tuple[Any, Any], clusters: tuple[Any, Any]) -> Pairs:
    given = list(zip(data, ("numerator", "denominator"), weights, clusters, strict=True))
    sides = [_read_side(*own, may_share=True) for own in given]
    tables = [read_table(side.of_fit(0)[0], side.label) for side in sides]
    counts = {len(side.samples) for side in sides if not side.is_shared}
    if len(counts) > 1:
        raise _wrong_shapes(sides, "the numbers of samples differ")
    if len(tables[0].columns) != len(tables[1].columns):
        raise _wrong_shapes(sides, "the numbers of columns differ")
    if not counts:
        if (
            not (tables[0].names or tables[1].names)
            and len(tables[0].columns) > _MOST_PLAIN_COLUMNS
        ):
            raise _wrong_shapes(sides, "there is only one pair")
        sides[0] = _read_side(*given[0], may_share=False)
    return Pairs((sides[0], sides[1]), range(max([1, *counts])), None, _columns(sides))


def split_pairs(
    data: tuple[Any, Any], weights: tuple[Any, Any], clusters: tuple[Any, Any], by: Hashable
) -> Pairs:
    """A pair for each value of the column `by`, in order, and then one for its gaps, if any."""
    if not isinstance(by, Hashable) or any(_are_several(own, 2) for own in data):
        raise ValueError(f"by must name one column of two tables, got {by!r}")
    tables = [read_table(*pair) for pair in zip(data, ("numerator", "denominator"), strict=True)]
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
    x, y = (
        Side(table.label, True, table, *vectors)
        if at is None
        else _split(table, at, own, len(labels), vectors)
        for table, at, own, *vectors in zip(tables, places, codes, weights, clusters, strict=True)
    )
    return Pairs((x, y), tuple(labels), by, _columns((x, y)))


def group_codes(columns: Sequence[Any]) -> tuple[list[Any], list[np.ndarray]]:
    """The labels in both samples' columns, and each row's place among them. One may be None."""
    keys = [
        Table(label, None, [as_labels(np.empty(0) if column is None else column)])
        for label, column in zip(("numerator", "denominator"), columns, strict=True)
    ]
    schema = common_schema(keys[0], keys[1])
    labels = list(schema.levels[0] or ())
    codes = [np.nan_to_num(schema.encode(own)[0], nan=len(labels)).astype(np.intp) for own in keys]
    return labels + [None] * any((own == len(labels)).any() for own in codes), codes


def _split(table: Table, at: int, codes: np.ndarray, count: int, vectors: list[Any]) -> Side:
    assert table.names is not None
    order = codes.argsort(kind="stable")
    offsets = np.append(0, np.bincount(codes, minlength=count).cumsum())
    others = [i for i in range(len(table.names)) if i != at]
    rest = Table(
        table.label, tuple(table.names[i] for i in others), [table.columns[i] for i in others]
    )
    parts: list[Split | None] = []
    for name, values in zip(("weights", "clusters"), vectors, strict=True):
        own = None if values is None else read_table(values, f"{table.label}_{name}")
        if own is not None and (own.rows, len(own.columns)) != (len(codes), 1):
            raise ValueError(
                f"{own.label} has the shape {own.rows, len(own.columns)}, but must hold one value "
                f"for each of {len(codes):,} rows"
            )
        parts.append(own and Split(own, order, offsets))
    return Side(table.label, False, Split(rest, order, offsets), *parts)
