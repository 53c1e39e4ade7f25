"""Turns what the user passes to `monitor` into labelled batches and a reference."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...data.judging import judge
from ...data.kinds import CATEGORY, DATE, NUMBER, as_floats, from_floats, kind_of_array
from ...data.labels import check_labels
from ...data.pairs import group_codes
from ...data.spellings import Notation
from ...data.tables import (
    Coded,
    Column,
    Table,
    as_coded,
    check_order_of_rows,
    index_of,
    read_table,
)
from ...data.tallies import Tally
from ...data.weights import read_weights
from ...engine.options import check_choice
from ...phrases import counted, natural_key

EVERY = "day", "week", "month"
_MOST_BATCHES = 2000
_FIRST_MONDAY = 4  # It is counted in days from 1 January 1970.


class WeightedTable(NamedTuple):
    """A batch or the reference, without the column `by`, with its row weights and clusters."""

    table: Table
    weights: np.ndarray | None
    clusters: Table | None

    def take(self, rows: np.ndarray) -> "WeightedTable":
        table = self.table.take(rows)
        if not table.is_matrix:
            pruned = [c.pruned() if isinstance(c, Coded) else c for c in table.columns]
            table = table._replace(columns=pruned)
        weights = None if self.weights is None else self.weights[rows]
        clusters = None if self.clusters is None else self.clusters.take(rows)
        return WeightedTable(table, weights, clusters)


def read_batches(
    data: Any, weights: Any, clusters: Any, by: Any, every: Any
) -> dict[Any, WeightedTable]:
    """Returns the batches by label, in order, without rows of weight zero.

    `data` is one table with the column `by`, or a list or mapping of tables.
    """
    if every is not None:
        check_choice("every", every, EVERY)
    if _holds_several_tables(data, by):
        if every is not None and by is None:
            raise ValueError("every divides the dates in a column; name that column with by")
        batches = _read_separate_tables(data, weights, clusters, by)
    elif by is None:
        raise ValueError("by must name the column that says which batch each row is in")
    else:
        joined, key = _read(data, weights, clusters, by, "the table of batches", "numerator")
        if key is None:
            names = list(joined.table.names or ())
            raise ValueError(f"the batches have no column {by!r}; they have {names or 'no names'}")
        rows_by_label = split_rows(key, by, every, "batches")
        batches = {label: joined.take(rows) for label, rows in rows_by_label.items()}
    if not batches:
        raise ValueError("there are no batches")
    for label, batch in batches.items():
        if batch.weights is not None:
            if batch.weights.sum() <= 0:
                raise ValueError(f"batch {label!r} is empty: its weights add up to 0 or less")
            batches[label] = batch.take(np.flatnonzero(batch.weights))
    return batches


def read_reference(
    data: Any, weights: Any, clusters: Any, by: Any, every: Any
) -> tuple[WeightedTable, list[np.ndarray]]:
    """Returns the reference and, if it has the column `by`, the rows of each of its batches."""
    reference, key = _read(data, weights, clusters, by, "the reference", "denominator")
    if reference.weights is not None and reference.weights.any():
        kept = np.flatnonzero(reference.weights)
        reference = reference.take(kept)
        key = None if key is None else key[kept]
    if key is None:
        return reference, []
    return reference, list(split_rows(key, by, every, "reference").values())


def stacked(batches: Sequence[WeightedTable], names: tuple[Any, ...]) -> WeightedTable:
    """Joins the batches' rows, in the columns `names`. A column that a batch lacks is missing."""
    parts: dict[Any, list[Column]] = {name: [] for name in names}
    for table in (batch.table for batch in batches):
        columns = dict(zip(table.names or (), table.columns, strict=True))
        missing = Coded(np.full(table.rows, -1), [])
        for name in names:
            parts[name].append(columns.get(name, missing))
    weights = [batch.weights for batch in batches if batch.weights is not None]
    labels = [batch.clusters.columns[0] for batch in batches if batch.clusters is not None]
    return WeightedTable(
        Table("numerator", names, [_joined(parts[name]) for name in names]),
        np.concatenate(weights) if weights else None,
        Table("numerator_clusters", None, [_joined(labels)]) if labels else None,
    )


def split_rows(key: Column, by: Any, every: str | None, owner: str) -> dict[Any, np.ndarray]:
    """Returns the rows that have each label in `key`, with the labels in the order of time.

    The groups are those that `fit_many` makes. Only their order differs: numbers and dates are
    sorted by value even if they are written as text, and words may keep the order of the rows.
    """
    title = f"the column {by!r} of the {owner}"
    kind, notation = _kind_of_labels(key, title, every)
    if every is not None:
        key = _calendar_starts(as_floats(key, DATE, title, notation), every)
    labels, (codes, _) = group_codes([key, None])
    sizes = np.bincount(codes, minlength=len(labels))
    if labels[-1] is None:
        raise ValueError(f"{title} has {counted(sizes[-1], 'gap')}; each row needs a batch")
    if len(labels) > _MOST_BATCHES:
        message = f"{title} has {len(labels):,} values; the limit is {_MOST_BATCHES:,}"
        if kind == DATE and every != "month":
            message += ". Divide it by every day, week or month"
        raise ValueError(message)

    rows = np.split(codes.argsort(kind="stable"), sizes.cumsum()[:-1])
    first_rows = np.array([batch[0] for batch in rows])
    if kind != CATEGORY:
        order = as_floats(key[first_rows], kind, title, notation).argsort().tolist()
    elif np.count_nonzero(np.diff(codes)) < len(labels):  # The rows come batch by batch.
        order = first_rows.argsort().tolist()
    else:
        order = sorted(range(len(labels)), key=lambda k: natural_key(labels[k]))
    if every is not None:
        labels = np.datetime_as_string(np.asarray(key)[first_rows]).tolist()
    elif kind == NUMBER and all(isinstance(v, float) and v.is_integer() for v in labels):
        labels = list(map(int, labels))
    return {labels[k]: rows[k] for k in order}


def _kind_of_labels(key: Column, title: str, every: str | None) -> tuple[str, Notation]:
    """Returns what the labels spell, and how, even if their column is declared categorical.

    With `every`, they must spell dates.
    """
    kind, notation = CATEGORY, Notation()
    if isinstance(key, np.ndarray):
        kind = kind_of_array(key)
    else:
        verdict = judge([Tally.of(Coded(key.codes, key.values, declared=False, is_typed=False))])
        doubt = verdict.settled.doubt
        if not verdict.strays and not doubt:
            kind, notation = verdict.kind or CATEGORY, verdict.settled.notation
        elif not verdict.strays and every is not None:
            raise ValueError(f"{title} {doubt}; convert it to dates")
    if every is not None and kind != DATE:
        held = "labels" if kind == CATEGORY else f"{kind}s"
        raise ValueError(f"every={every!r} needs dates, but {title} holds {held}")
    return kind, notation


def _calendar_starts(times: np.ndarray, every: str) -> np.ndarray:
    """Returns the day, the week's Monday or the month of each time, which is given in days."""
    days = np.floor(times)
    if every == "week":
        days -= (days - _FIRST_MONDAY) % 7
    return from_floats(days, DATE).astype("M8[M]" if every == "month" else "M8[D]")


def _holds_several_tables(data: Any, by: Any) -> bool:
    if isinstance(data, Mapping):  # A mapping of flat arrays is one table with named columns.
        return all(map(_is_table, data.values()))
    if not isinstance(data, list | tuple) or isinstance(data, Table):
        return False
    return by is None or all(map(_is_table, data))  # A flat array can be a batch of one column.


def _is_table(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns") or getattr(data, "ndim", 1) > 1


def _read_separate_tables(
    data: Any, weights: Any, clusters: Any, by: Any
) -> dict[Any, WeightedTable]:
    tables = dict(data) if isinstance(data, Mapping) else dict(enumerate(data))
    weights, clusters = _by_label(weights, list(tables)), _by_label(clusters, list(tables))
    return {
        label: _read(table, weights[label], clusters[label], by, f"batch {label!r}", "numerator")[0]
        for label, table in tables.items()
    }


def _by_label(vectors: Any, labels: list[Any]) -> dict[Any, Any]:
    """Returns each batch's weights or clusters, from a list or a mapping of them, or from None."""
    if vectors is None:
        return dict.fromkeys(labels)
    arrays = [vectors.get(k) for k in labels] if isinstance(vectors, Mapping) else list(vectors)
    if len(arrays) != len(labels) or not all(hasattr(array, "__len__") for array in arrays):
        raise ValueError(f"weights and clusters need an array for each of {len(labels):,} batches")
    return dict(zip(labels, arrays, strict=True))


def _read(
    data: Any, weights: Any, clusters: Any, by: Any, title: str, side: str
) -> tuple[WeightedTable, Column | None]:
    """Returns a checked table without the column `by`, and that column if it was there."""
    table, key = read_table(data, title), None
    if not table.rows:
        raise ValueError(f"{title} is empty: it has no rows")
    for name, vector in ("weights", weights), ("clusters", clusters):
        check_order_of_rows(vector, index_of(data), f"{side}_{name}", title)
    if weights is not None:
        weights = read_weights(weights, table.rows, side)
    if clusters is not None:
        clusters = read_table(clusters, f"{side}_clusters")
        check_labels(clusters, clusters.rows, table.rows)
    if by is not None and table.names and by in table.names:
        columns = dict(zip(table.names, table.columns, strict=True))
        key = columns.pop(by)
        if not columns:
            raise ValueError(f"{title} has no columns to compare, apart from {by!r}")
        table = Table(title, tuple(columns), list(columns.values()))
    return WeightedTable(table, weights, clusters), key


def _joined(parts: Sequence[Column]) -> Column:
    """Joins the parts of one column end to end. Parts of different types become labels."""
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts) and len(set(map(kind_of_array, arrays))) == 1:
        return np.concatenate(arrays)
    coded, codes = list(map(as_coded, parts)), []
    code_of: dict[Any, int] = {}
    for part in coded:
        new_codes = [code_of.setdefault(value, len(code_of)) for value in part.values]
        codes.append(np.array([*new_codes, -1])[part.codes])  # A missing value keeps the code -1.
    declared, is_typed = any(c.declared for c in coded), all(c.is_typed for c in coded)
    return Coded(np.concatenate(codes), list(code_of), declared, is_typed)
