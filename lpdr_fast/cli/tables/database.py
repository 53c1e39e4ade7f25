"""The in-memory DuckDB through which tables are read and written."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def open_database() -> Any:
    import duckdb

    db = duckdb.connect(config=dict(_OFFLINE))
    db.execute("SET enable_progress_bar = false")
    return db


@contextmanager
def connect() -> Iterator[Any]:
    """A connection with no extensions but the built-in ones, none of which reaches a network."""
    import duckdb

    with (
        tempfile.TemporaryDirectory(prefix="lpdr-") as spill,
        duckdb.connect(config={**_OFFLINE, "temp_directory": spill}) as db,
    ):
        db.execute("SET enable_progress_bar = false")  # it would draw on standard output
        try:
            yield db
        except duckdb.Error as error:
            raise ValueError(first_lines(error)) from error


def first_lines(error: Exception) -> str:
    """DuckDB's account of a fault, without the advice on options that the command lacks."""
    text = re.split(r"\n\s*(?:Possible|The search space|LINE \d|file =)", str(error))[0]
    lines = re.sub(r"^[\w ]+ Error: ", "", text).splitlines()
    return "; ".join(line.strip(" .")[:200] for line in lines if line.strip())


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
