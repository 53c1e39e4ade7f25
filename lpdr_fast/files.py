"""Writes files so that a failure never leaves half of one.

The output goes to a draft, which is renamed once it is complete. A draft lies beside its target,
because on Windows a file keeps the access rights of the folder in which it was made. Its name is
hidden and has no extension, so that no reader takes it for data.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT_PREFIX = ".lpdr-"


def _target_and_draft(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    return target, target.parent / f"{DRAFT_PREFIX}{secrets.token_hex(8)}"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields an empty file to write, which replaces `path` if the block succeeds."""
    target, draft = _target_and_draft(path)
    try:
        # The file that it replaces may be private, so until the end the draft is too.
        draft.touch(0o600 if target.is_file() else 0o666, exist_ok=False)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # Otherwise a power cut could leave neither version.
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a folder to fill, which becomes `path` if the block succeeds.

    `path` must not exist, or must be an empty folder.
    """
    target, draft = _target_and_draft(path)
    try:
        draft.mkdir()
        if target.is_dir():
            shutil.copymode(target, draft)
        yield draft
        if target.is_dir():
            target.rmdir()  # Windows cannot move anything onto a folder.
        draft.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
