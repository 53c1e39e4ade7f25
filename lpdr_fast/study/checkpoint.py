"""Saves a study as it runs, in a JSON Lines file: its settings, then a line for each replicate."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .checks import Array
from .records import FIELDS

Key = tuple[int, int, int]  # (n, m, replicate)
Name = str | None  # An estimator's name is None if the study has just one, unnamed.
Task = tuple[Name, Key]

_FORMAT = "lpdr_fast.study checkpoint 1"


@dataclass(frozen=True)
class Checkpoint:
    """An append-only file of replicates, and the settings that any saved study must share."""

    path: Path
    settings: dict[str, Any]

    def resume(self) -> dict[Task, Array]:
        """Returns the finished replicates, and leaves the file ready to be appended to."""
        header = _line({"format": _FORMAT, **self.settings})
        content = self.path.read_bytes() if self.path.exists() else b""
        if header.startswith(content):  # The file is new, or has no more than our header.
            self.path.write_bytes(header)
            return {}
        # Whatever follows the last newline is a record that a kill cut short.
        *lines, torn = content.split(b"\n")
        self._check_header(lines[0] if lines else b"")
        finished = dict(self._parse(line, number) for number, line in enumerate(lines[1:], 2))
        if torn:
            with self.path.open("r+b") as file:
                file.truncate(len(content) - len(torn))
        return finished

    def append(self, finished: dict[Task, Array]) -> None:
        with self.path.open("ab") as file:
            for (name, key), values in finished.items():
                owner = {} if name is None else {"estimator": name}
                file.write(_line(owner | {"key": key, "values": values.tolist()}))

    def mismatch(self, cause: str) -> ValueError:
        return ValueError(
            f"checkpoint {self.path} belongs to a different study: {cause}. "
            "Choose another file, or delete this one to start again"
        )

    def _check_header(self, line: bytes) -> None:
        try:
            saved = json.loads(line)
        except ValueError:
            saved = None
        if not isinstance(saved, dict) or saved.get("format") != _FORMAT:
            raise ValueError(f"{self.path} exists and is not a study checkpoint of this version")
        for name, value in self.settings.items():
            if saved.get(name) != value:
                raise self.mismatch(f"it has {name} = {saved.get(name)!r}, not {value!r}")

    def _parse(self, line: bytes, number: int) -> tuple[Task, Array]:
        shape = (len(self.settings["targets"]), len(FIELDS))
        try:
            record = json.loads(line)
            n, m, replicate = record["key"]
            task = record.get("estimator"), (n, m, replicate)
            return task, np.array(record["values"], dtype=float).reshape(shape)
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f"line {number} of checkpoint {self.path} is damaged; delete that line to "
                "compute its replicate again"
            ) from error


def _line(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"
