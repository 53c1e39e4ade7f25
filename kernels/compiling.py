"""Decides how kernels and their steps are compiled."""

import functools
import gc
import logging
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np

from .cache import digest, load_compiled, save_compiled, source_digest
from .internals import (
    ADVICE,
    NO_C_WRAPPER,
    NO_REFERENCE_COUNTS,
    NO_WRAPPERS,
    global_compiler_lock,
    setting,
)

# Fusing multiply and add is the only liberty taken: NaN, infinity and order of sums are kept.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "nogil": True}

# Numba compiles a routine anew for each literal or narrower integer that it is called with, so
# callers convert such arguments with this.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]


def routine(function: Callable[..., Any]) -> Any:
    """Compiles a step of a kernel. The step may not allocate, so it need not count references."""
    options: dict[str, Any] = _OPTIONS | NO_WRAPPERS | NO_REFERENCE_COUNTS
    return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Marks a step that has one caller, to be compiled as a part of that caller.

    This saves compile time, because Numba optimises a routine again in every caller above it. The
    caller should be a routine: within a kernel itself, each use of an array would count references.
    """
    return numba.njit(inline="always")(function)


@functools.cache
def _announce_once() -> None:
    logging.getLogger("lpdr_fast").warning(
        "lpdr_fast is compiling its kernels for this machine; later runs reuse them."
    )


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pauses the collector, which would keep scanning the millions of objects that Numba makes."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compile(dispatcher: Any, signature: Any) -> None:
    _announce_once()
    try:
        with _without_garbage_collection():
            dispatcher.compile(signature)
    except Exception as error:
        error.add_note(ADVICE)
        raise


def compile_cached(function: Any, tag: str, signature: Any, **options: Any) -> Any:
    """Returns `function` compiled for one signature, from the cache if it is there.

    The result is named by a hash of the sources, the signature and `tag`, so that cache entries
    never collide. A function from outside this package is compiled in memory only.
    """
    if setting("DISABLE_JIT"):
        raise ValueError(
            "lpdr_fast cannot run with NUMBA_DISABLE_JIT set, because its kernels use vector "
            "instructions that exist only in compiled code. Unset that variable"
        )
    sources = source_digest(function.__module__)
    renamed = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    renamed.__qualname__ = f"{function.__qualname__}_{digest((sources, tag, str(signature)))}"
    dispatcher: Any = numba.njit(**_OPTIONS | NO_C_WRAPPER | options)(renamed)
    with global_compiler_lock:
        if sources is None:
            _compile(dispatcher, signature)
        elif not load_compiled(dispatcher):
            _compile(dispatcher, signature)
            save_compiled(dispatcher)
    dispatcher.disable_compile()
    return dispatcher
