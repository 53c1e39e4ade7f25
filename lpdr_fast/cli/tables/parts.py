"""Runs of rows in Parquet files, which a worker reads just as the command reads a whole file."""

import glob
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..samples import Kinds, Rows, read_rows, take_rows
from .cells import Cells, read_labels, refuse_bad
from .database import connect, literal
from .reading import PARQUET, Source, parquet_files

_PART_ROWS = 1_000_000


@dataclass(frozen=True)
class Part:
    file: str
    start: int
    stop: int
    in_folder: bool  # where names such as year=2020 are columns

    @contextmanager
    def opened(self) -> Iterator[Source]:
        """As a view, so that only the columns and row groups in use are read."""
        with connect() as db:
            db.execute("SET threads = 1")
            scan = f"{literal(glob.escape(self.file))}, hive_partitioning = {self.in_folder}"
            header = db.sql(f"FROM read_parquet({scan})")
            names, types = tuple(header.columns), tuple(map(str, header.types))
            aliases = ", ".join(f"c{i}" for i in range(len(names)))
            db.execute(
                f"CREATE VIEW part (rowid, {aliases}) AS SELECT file_row_number, * "
                f"FROM read_parquet({scan}) "
                f"WHERE file_row_number >= {self.start} AND file_row_number < {self.stop}"
            )
            yield Source(db, self.file, "part", names, types, self.stop - self.start, is_part=True)


def find_parts(db: Any, path: str) -> list[Part]:
    """In the order of the rows. A part is a run of whole row groups."""
    location, parts = Path(path).absolute(), []
    if not location.exists():
        raise ValueError(f"there is no file {path}")
    if not location.is_dir() and location.suffix.lower() not in PARQUET:
        raise ValueError(f"--scheduler reads Parquet files or folders of them, not {path}")
    query = "SELECT DISTINCT row_group_id, row_group_num_rows FROM parquet_metadata($1) ORDER BY 1"
    for file in map(str, parquet_files(location)):
        start = stop = 0
        for _, rows in db.execute(query, [glob.escape(file)]).fetchall():
            if stop > start and stop + rows - start > _PART_ROWS:
                parts.append(Part(file, start, stop, location.is_dir()))
                start = stop
            stop += rows
        if stop > start:
            parts.append(Part(file, start, stop, location.is_dir()))
    if not parts:
        raise ValueError(f"{path} has no rows")
    return parts


@dataclass(frozen=True)
class Selection:
    """How to get one sample's rows from a part."""

    kinds: Kinds
    weight_column: str | None
    labels: tuple[str, ...] | None  # its values in the group column
    args: Namespace

    def mask(self, source: Source) -> np.ndarray:
        if self.labels is None:
            return np.ones(source.rows, dtype=bool)
        labels, codes = read_labels(source, source.find(self.args.group))
        return np.isin(labels, self.labels)[codes]

    def rows(self, source: Source) -> Rows:
        mask = self.mask(source)
        [file] = read_rows([source], [mask], self.kinds, self.args)
        return take_rows(file, mask, self.weight_column, self.args)

    def refuse(self, source: Source, expected: str) -> None:
        """Raise if any row is selected."""
        mask = self.mask(source)
        refuse_bad(Cells(source, source.find(self.args.group), mask), mask, expected)
