"""From what the user passes to `monitor`, to labelled batches and a reference."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...data.judging import judge
from ...data.kinds import CATEGORY, DATE, NUMBER, as_floats, from_floats, kind_of_array
from ...data.labels import check_labels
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

EVERY = "day", "week", "month"
_MOST_BATCHES = 2000
_MONDAY = 4  # the first one, in days from 1 January 1970


class Rows(NamedTuple):
    """A batch or the reference, without the column `by` and without rows of weight zero."""

    table: Table
    weights: np.ndarray | None
    clusters: Table | None

    def take(self, rows: np.ndarray) -> "Rows":
        table = self.table.take(rows)
        if not table.is_matrix:
            pruned = [c.pruned() if isinstance(c, Coded) else c for c in table.columns]
            table = table._replace(columns=pruned)
        weights = None if self.weights is None else self.weights[rows]
        return Rows(table, weights, self.clusters and self.clusters.take(rows))


def read_batches(data: Any, weights: Any, clusters: Any, by: Any, every: Any) -> dict[Any, Rows]:
    """By label, in order. `data` is a table with the column `by`, or holds several tables."""
    if every is not None:
        check_choice("every", every, EVERY)
    values = list(data.values()) if isinstance(data, Mapping) else data
    is_list = isinstance(values, list | tuple) and not isinstance(data, Table)
    # Flat arrays are batches of one column, unless they are the named columns of one table.
    may_be_flat = by is None and not isinstance(data, Mapping)
    if is_list and (may_be_flat or all(map(_is_table, values))):
        if every is not None and by is None:
            raise ValueError("every divides the dates in a column; name that column with by")
        labels = list(data) if isinstance(data, Mapping) else list(range(len(values)))
        given = zip(values, _for_each(weights, labels), _for_each(clusters, labels), strict=True)
        found = {
            label: _read(*own, by, f"batch {label!r}", "numerator")[0]
            for label, own in zip(labels, given, strict=True)
        }
    elif by is None:
        raise ValueError("by must name the column that says which batch each row is in")
    else:
        rows, key = _read(data, weights, clusters, by, "the table of batches", "numerator")
        if key is None:
            names = list(rows.table.names or ())
            raise ValueError(f"the batches have no column {by!r}; they have {names or 'no names'}")
        found = {
            label: rows.take(own) for label, own in split_rows(key, by, every, "batches").items()
        }
    if not found:
        raise ValueError("there are no batches")
    for label, rows in found.items():
        if rows.weights is not None:
            found[label] = rows.take(np.flatnonzero(rows.weights))
            if rows.weights.sum() <= 0:
                raise ValueError(f"batch {label!r} is empty: its weights add up to 0 or less")
    return found


def read_reference(
    data: Any, weights: Any, clusters: Any, by: Any, every: Any
) -> tuple[Rows, list[np.ndarray]]:
    """And the rows of each of its own batches, if it has the column `by`."""
    rows, key = _read(data, weights, clusters, by, "the reference", "denominator")
    if rows.weights is not None and len(kept := np.flatnonzero(rows.weights)):
        rows, key = rows.take(kept), None if key is None else key[kept]
    return rows, [] if key is None else list(split_rows(key, by, every, "reference").values())


def stacked(batches: Sequence[Rows], names: tuple[Any, ...]) -> Rows:
    """All the batches' rows, in the columns `names`. One that a batch lacks holds gaps there."""
    tables = [dict(zip(own.table.names or (), own.table.columns, strict=True)) for own in batches]
    gaps = [Coded(np.full(own.table.rows, -1), []) for own in batches]
    columns = [
        _joined([table.get(name, gap) for table, gap in zip(tables, gaps, strict=True)])
        for name in names
    ]
    weights = [own.weights for own in batches if own.weights is not None]
    labels = [own.clusters.columns[0] for own in batches if own.clusters is not None]
    return Rows(
        Table("numerator", names, columns),
        np.concatenate(weights) if weights else None,
        Table("numerator_clusters", None, [_joined(labels)]) if labels else None,
    )


def _joined(parts: Sequence[Column]) -> Column:
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts) and len(set(map(kind_of_array, arrays))) == 1:
        return np.concatenate(arrays)
    places, codes, coded = dict[Any, int](), [], list(map(as_coded, parts))
    for part in coded:
        own = [places.setdefault(value, len(places)) for value in part.values]
        codes.append(np.array([*own, -1])[part.codes])
    declared, is_typed = any(c.declared for c in coded), all(c.is_typed for c in coded)
    return Coded(np.concatenate(codes), list(places), declared, is_typed)


def _is_table(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns") or getattr(data, "ndim", 1) > 1


def _for_each(vectors: Any, labels: list[Any]) -> list[Any]:
    """The weights or clusters of batches that were given one by one."""
    if vectors is None:
        return [None] * len(labels)
    found = [vectors.get(k) for k in labels] if isinstance(vectors, Mapping) else list(vectors)
    if len(found) != len(labels) or not all(hasattr(own, "__len__") for own in found):
        raise ValueError(f"weights and clusters need an array for each of {len(labels):,} batches")
    return found


def _read(
    data: Any, weights: Any, clusters: Any, by: Any, title: str, side: str
) -> tuple[Rows, Column | None]:
    """And the column `by`, if there is one."""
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
    return Rows(table, weights, clusters), key


def split_rows(key: Column, by: Any, every: str | None, owner: str) -> dict[Any, np.ndarray]:
    """The rows that have each label, in the order of time."""
    title, kind, notation = f"the column {by!r} of the {owner}", CATEGORY, Notation()
    if isinstance(key, np.ndarray):
        kind = kind_of_array(key)
    elif not (verdict := judge([Tally.of(Coded(key.codes, key.values, False, False))])).strays:
        if not (doubt := verdict.settled.doubt):
            kind, notation = verdict.kind or CATEGORY, verdict.settled.notation
        elif every is not None:
            raise ValueError(f"{title} {doubt}; convert it to dates")
    if every is not None:
        if kind != DATE:
            held = "labels" if kind == CATEGORY else f"{kind}s"
            raise ValueError(f"every={every!r} needs dates, but {title} holds {held}")
        days = np.floor(as_floats(key, DATE, title, notation))
        key = from_floats(days - (days - _MONDAY) % 7 * (every == "week"), DATE)
        key = key.astype("M8[M]" if every == "month" else "M8[D]")
    coded = as_coded(key).pruned()
    if gaps := int(np.count_nonzero(coded.codes < 0)):
        raise ValueError(f"{title} has {gaps:,} gap{'s' * (gaps > 1)}; each row needs a batch")
    if len(labels := coded.values) > _MOST_BATCHES:
        advice = ". Divide it by every day, week or month" * (kind == DATE and every != "month")
        raise ValueError(
            f"{title} has {len(labels):,} values; the limit is {_MOST_BATCHES:,}{advice}"
        )
    rows = np.split(coded.codes.argsort(kind="stable"), coded.counts().cumsum()[:-1])
    firsts = np.array([own[0] for own in rows])
    if kind != CATEGORY:
        order = as_floats(key[firsts], kind, title, notation).argsort().tolist()
    elif np.count_nonzero(np.diff(coded.codes)) < len(labels):  # the rows come batch by batch
        order = firsts.argsort().tolist()
    else:
        order = sorted(range(len(labels)), key=lambda k: _natural(labels[k]))
    if every is not None:
        labels = np.datetime_as_string(np.asarray(key)[firsts]).tolist()
    elif kind == NUMBER and all(isinstance(own, float) and own.is_integer() for own in labels):
        labels = list(map(int, labels))
    return {labels[k]: rows[k] for k in order}


def _natural(label: Any) -> str:
    """Sorts "week 2" before "week 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(label))
