"""Writes files so that a failure never leaves half of one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a path to write, with the same name, which takes the place of `path` on success."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    with tempfile.TemporaryDirectory(prefix=".lpdr-", dir=target.parent) as folder:
        draft = Path(folder) / target.name
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())  # or a power cut could leave neither version
        if target.is_file():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
