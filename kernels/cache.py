"""Keeps compiled kernels on disk. Whatever goes wrong here costs only compile time.

Numba's own cache would write into the package's folder, miss an edit to a callee in another file,
mix processors in one index, and fail the call on a full disk or a damaged file.

Here each kernel has one file. Its name hashes the kernel's sources and signature, and its folder's
name hashes the processor and the compiler, so a file is never stale. It holds a checksum, and
then Numba's serialised form of the code. That form is not a documented part of Numba. If it cannot
be made or loaded, kernels are compiled in memory and a warning says why.
"""

import functools
import hashlib
import logging
import pickle
import platform
import re
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

from .internals import ADVICE, setting

# The sources are read on import, so that a file edited later cannot lend its key to the code that
# is running.
_SOURCES = {path.stem: path.read_bytes() for path in Path(__file__).parent.glob("*.py")}

_CHECKSUM_BYTES = hashlib.sha256().digest_size

_log = logging.getLogger("lpdr_fast")


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _imports(source: bytes) -> set[str]:
    """Returns the sibling modules named in `from .a import b` or `from . import a, b`."""
    # This avoids `ast`, whose parser can fail when several threads use it at once.
    matches = re.findall(r"from \.(?:(\w+) import| import (\([^)]*|.*))", source.decode())
    return set(re.findall(r"\w+", " ".join(map("".join, matches)))) & _SOURCES.keys()


def source_digest(module: str) -> str | None:
    """Returns a hash of a kernel's module and all its imports, or None for another package's."""
    package, _, name = module.rpartition(".")
    if package != __package__:
        return None
    reached = [name]
    for name in reached:
        reached += _imports(_SOURCES[name]).difference(reached)
    return digest([_SOURCES[name] for name in sorted(reached)])


def _path(dispatcher: Any) -> Path:
    """Returns a kernel's file, in the folder for this kind of processor and this compiler."""
    from numba.misc.appdirs import user_cache_dir

    target = dispatcher.targetctx.codegen().magic_tuple()
    _, processor, _ = target
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    key = digest((target, versions, setting("OPT"), setting("BOUNDSCHECK")))
    root = Path(setting("CACHE_DIR") or user_cache_dir("numba", appauthor=False))
    folder = root / "lpdr_fast" / f"{platform.machine()}-{processor}-{key}"
    return folder / f"{dispatcher.py_func.__module__}.{dispatcher.py_func.__qualname__}.kernel"


@functools.cache
def _warn_once(problem: str) -> None:
    _log.warning("lpdr_fast cannot use its cache of compiled kernels: %s. %s", problem, ADVICE)


@contextmanager
def _tolerating_failure() -> Iterator[None]:
    """Logs any exception in place of raising it, since a kernel can always be compiled again."""
    try:
        yield
    except OSError as error:
        _log.info("cannot use the cache of compiled kernels: %r", error)
    except Exception as error:
        _warn_once(repr(error))


def load_compiled(dispatcher: Any) -> bool:
    """Gives a Numba function its machine code from the cache, and returns whether it could."""
    with _tolerating_failure():
        from numba.core.compiler import CompileResult

        path = _path(dispatcher)
        stored = path.read_bytes()
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        # Damaged machine code would load, and then crash or compute something else.
        if hashlib.sha256(code).digest() != checksum:
            raise OSError(f"{path} is damaged")
        dispatcher.targetctx.refresh()
        dispatcher.add_overload(CompileResult._rebuild(dispatcher.targetctx, *pickle.loads(code)))
        return True
    return False


def save_compiled(dispatcher: Any) -> None:
    """Writes the machine code of a function that has one signature to the cache, if it can."""
    with _tolerating_failure():
        from numba.core.serialize import dumps

        [result] = dispatcher.overloads.values()
        if result.library.has_dynamic_globals:
            raise ValueError("the code holds addresses that are valid only in this process")
        code = dumps(result._reduce())
        path = _path(dispatcher)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Other processes must never see a file that is half written.
        draft = path.with_name(uuid.uuid4().hex)
        try:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
