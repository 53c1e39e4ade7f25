"""The one place that decides how kernels are compiled."""

import gc
import logging
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from numba.core import config, event

from .cache import KernelCache, digest, source_digest

# Fusing multiply and add is the only liberty taken: NaN, infinity and order of sums are kept.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "nogil": True}
INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# Numba compiles a routine anew for each literal or narrower integer that it is called with.
int64: Callable[[Any], int] = np.int64  # type: ignore[assignment]


def routine(function: Callable[..., Any]) -> Any:
    """Compile a step of a kernel. It allocates nothing, so it need not count references."""
    options: dict[str, Any] = _OPTIONS | INNER | {"_nrt": False}
    return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A step with one caller. Numba optimises a routine again in every caller above it.

    Inline it into a routine: within a kernel itself, each use of an array would count references.
    """
    return numba.njit(inline="always")(function)


class _Announcer(event.Listener):
    """Says once that a wait is due to compilation. Cache hits raise no event."""

    announced = False

    def on_start(self, _: event.Event) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            logging.getLogger("lpdr_fast").warning(
                "lpdr_fast is compiling its kernels for this machine; later runs reuse them."
            )

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def _uncollected() -> Iterator[None]:
    """Numba makes millions of small objects, and the collector would keep scanning them all."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compile_cached(function: Any, tag: str, signature: Any, **options: Any) -> Any:
    """Compile one signature under a name of its own, so that cache entries never collide."""
    if vars(config)["DISABLE_JIT"]:
        raise ValueError(
            "lpdr_fast cannot run with NUMBA_DISABLE_JIT set, because its kernels use vector "
            "instructions that exist only in compiled code. Unset that variable"
        )
    twin = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    sources = source_digest(function.__module__)
    twin.__qualname__ = f"{function.__qualname__}_{digest((sources, tag, str(signature)))}"
    options["no_cfunc_wrapper"] = True
    dispatcher: Any = numba.njit(**_OPTIONS | options)(twin)
    if sources is not None:
        dispatcher._cache = KernelCache(twin)  # as `enable_caching` does with Numba's class
    with event.install_listener("numba:compile", _Announcer()), _uncollected():
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


def native_address(dispatcher: Any) -> int:
    """Of the function's machine code, which takes its arguments in Numba's convention."""
    [result] = dispatcher.overloads.values()
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
