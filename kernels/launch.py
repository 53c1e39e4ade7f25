"""Runs a kernel's tasks on one thread or many, safely under threads and forks.

A kernel is a function `(job, first, last)` that does tasks `first..last-1` of a named tuple of
arrays. Tasks write to separate places, so results do not depend on who runs them. An exception
in any thread is raised to the caller.
"""

import functools
import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock

from .compiling import compile_cached, native_address
from .sharing import LOOP_SIGNATURE, parallel_loop, share

_BATCH_SECONDS = 0.15  # Python regains control, and so sees Ctrl-C, about this often


def _threading_layer() -> str | None:
    try:
        return numba.threading_layer()
    except ValueError:  # not started
        return None


class _Pool:
    """Numba's pool aborts under concurrent use (workqueue) and hangs after a fork (omp)."""

    lock = threading.Lock()
    unusable = multiprocessing.parent_process() is not None and _threading_layer() == "omp"

    @classmethod
    def after_fork(cls) -> None:
        cls.lock = threading.Lock()
        cls.unusable = _threading_layer() is not None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Pool.after_fork)


@functools.cache
def _compiled_loop() -> Any:
    return compile_cached(parallel_loop, "", LOOP_SIGNATURE, parallel=True)


def _writable(job: Any) -> Any:
    """Unpickled models may hold read-only arrays, which to Numba are another type."""
    if isinstance(job, tuple):
        return type(job)(*map(_writable, job))
    return np.require(job, requirements=["C", "W"]) if isinstance(job, np.ndarray) else job


class Kernel:
    """A kernel, compiled on first use. The parallel loop calls the serial code by pointer."""

    def __init__(self, function: Callable[[Any, int, int], None]) -> None:
        self.function = function
        self.serial: Any = None
        self.parallel: Any = None

    def __call__(self, job: Any, tasks: int = 1, workers: int = 1) -> None:
        if self.serial is None:
            self._compile_serial(_writable(job))
        try:
            self.serial(job, 0, 1) if tasks == 1 else self._run_all(job, tasks, workers)
        except TypeError:
            self._run_all(_writable(job), tasks, workers)

    def _run_all(self, job: Any, tasks: int, workers: int) -> None:
        first, batch = 0, 4 * workers
        while first < tasks:
            last, began = min(first + batch, tasks), time.perf_counter()
            self._run(job, first, last, workers)
            pace = _BATCH_SECONDS / max(time.perf_counter() - began, 1e-6)
            first, batch = last, max(workers, int(batch * min(pace, 16)))

    def _run(self, job: Any, first: int, last: int, workers: int) -> None:
        lock = _Pool.lock
        if workers == 1 or _Pool.unusable or not lock.acquire(blocking=False):
            self.serial(job, first, last)
            return
        try:
            if self.parallel is None:
                self.parallel = self._compile_parallel()
            self.parallel(job, first, last, workers)
        finally:
            lock.release()

    def _compile_serial(self, job: Any) -> None:
        with global_compiler_lock:  # once, however many threads ask: the glue keeps its address
            if self.serial is None:
                signature = types.void(numba.typeof(job), types.int64, types.int64)
                self.serial = compile_cached(self.function, "", signature)

    def _compile_parallel(self) -> Callable[[Any, int, int, int], None]:
        [(job, *_)], word = self.serial.signatures, types.int64
        signature = types.void(word, word, job, word, word, word)
        glue = compile_cached(share, self.function.__module__, signature)
        return functools.partial(glue, *map(native_address, (_compiled_loop(), self.serial)))


def task_count(items: int, per_task: int) -> int:
    return -(-items // per_task)
