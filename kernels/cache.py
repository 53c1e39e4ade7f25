"""Keeps compiled kernels on disk. Whatever goes wrong here costs only compile time.

Numba's own cache would write into the package's folder, miss an edit to a callee in another file,
mix processors in one index, and fail the call on a full disk or a damaged file.
"""

import hashlib
import logging
import pickle
import platform
import re
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, config, serialize
from numba.core.registry import cpu_target
from numba.misc.appdirs import user_cache_dir

# Read on import, so that a file edited later cannot lend its key to the code that is running.
_SOURCES = {path.stem: path.read_bytes() for path in Path(__file__).parent.glob("*.py")}

_log = logging.getLogger("lpdr_fast")


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _imports(source: bytes) -> set[str]:
    """The sibling modules that a source names, in `from .a import b` or `from . import a, b`."""
    # Not `ast`, whose parser can fail when threads use it at once.
    found = re.findall(r"from \.(?:(\w+) import| import (\([^)]*|.*))", source.decode())
    return set(re.findall(r"\w+", " ".join(map("".join, found)))) & _SOURCES.keys()


def source_digest(module: str) -> str | None:
    """Of a kernel module and all that it imports in turn. None for a module from elsewhere."""
    package, _, name = module.rpartition(".")
    if package != __package__:
        return None
    reached = [name]
    for name in reached:
        reached += _imports(_SOURCES[name]).difference(reached)
    return digest([_SOURCES[name] for name in sorted(reached)])


def cache_folder() -> Path:
    """One for each kind of processor and of compiler."""
    settings = vars(config)
    _, processor, _ = target = cpu_target.target_context.codegen().magic_tuple()
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    key = digest((target, versions, settings["OPT"], settings["BOUNDSCHECK"]))
    root = Path(settings["CACHE_DIR"] or user_cache_dir("numba", appauthor=False))
    return root / "lpdr_fast" / f"{platform.machine()}-{processor}-{key}"


class _Locator(caching.UserWideCacheLocator):
    """A function's name says all about its sources, so installations can share entries."""

    def get_cache_path(self) -> str:
        return str(cache_folder())

    def get_source_stamp(self) -> None:
        return None

    @classmethod
    def from_function(cls, function: Any, file: str) -> "_Locator":
        return cls(function, file)  # a folder that cannot be written may still be read


class _CheckedEntries(caching.CompileResultCacheImpl):
    """Damaged machine code would load, and then crash or compute something else."""

    _locator_classes = (_Locator,)  # type: ignore[assignment]

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        entry = serialize.dumps(super().reduce(result))
        return entry, hashlib.sha256(entry).digest()

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        entry, checksum = stored
        if hashlib.sha256(entry).digest() != checksum:
            raise ValueError("its checksum is wrong")
        return super().rebuild(context, pickle.loads(entry))


class KernelCache(caching.FunctionCache):
    """For a function that has one signature."""

    _impl_class = _CheckedEntries

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception as error:  # unpickling a damaged file can raise anything
            _log.info("cannot read a kernel from %s: %r", self.cache_path, error)
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            Path(self.cache_path).mkdir(parents=True, exist_ok=True)
            self.flush()  # the old index may be damaged
            super().save_overload(signature, result)
        except OSError as error:
            _log.info("cannot keep a kernel in %s: %r", self.cache_path, error)
