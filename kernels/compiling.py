"""The one place that decides how kernels are compiled and cached."""

import hashlib
import logging
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from .lanes import LANES

# Numba hashes only the file that defines a function, so an edited callee would leave it stale.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]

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
    """A step with one caller. Numba optimises a routine again in every caller above it."""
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


def compile_cached(function: Any, tag: str, signature: Any, *, parallel: bool = False) -> Any:
    """Compile one signature under a name of its own, so that cache entries never collide."""
    twin = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    key = hashlib.sha256(f"{_DIGEST}{LANES}{signature}".encode()).hexdigest()[:12]
    twin.__qualname__ = f"{function.__qualname__}_{tag}_{key}"
    dispatcher = numba.njit(parallel=parallel, **_OPTIONS)(twin)
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        logging.getLogger("lpdr_fast").info("no writable cache folder; compiling in memory")
    with event.install_listener("numba:compile", _Announcer()):
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher
