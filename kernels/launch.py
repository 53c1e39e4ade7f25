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
from numba import types

from .compiling import compile_cached
from .internals import global_compiler_lock, native_address
from .sharing import LOOP_SIGNATURE, parallel_loop, share

_LAUNCH_SECONDS = 0.15  # Python regains control, and so sees Ctrl-C, about this often.
_MOST_GROWTH = 16  # A launch has at most this many times the tasks of the one before.
_PARALLEL_WORK = 3e7  # With fewer multiply-adds, starting threads costs more than it saves.


def _threading_layer() -> str | None:
    try:
        return numba.threading_layer()
    except ValueError:  # The pool has not been started.
        return None


class _Pool:
    """Records whether Numba's pool of threads may be used.

    The "workqueue" pool aborts when two threads use it at once, and the "omp" pool hangs after a
    fork. In either case a kernel runs serially instead.
    """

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
    """Returns the job with its arrays writable and C-ordered, as the kernel was compiled for.

    Unpickled models may hold read-only arrays, which Numba treats as another type.
    """
    if isinstance(job, tuple):
        return type(job)(*map(_writable, job))
    return np.require(job, requirements=["C", "W"]) if isinstance(job, np.ndarray) else job


class Kernel:
    """Wraps a kernel function, which is compiled on first use.

    Only the serial code is compiled from the function. The parallel loop calls that code by
    pointer.
    """

    def __init__(self, function: Callable[[Any, int, int], None]) -> None:
        self.function = function
        self.serial: Any = None
        self.parallel: Any = None

    def __call__(self, job: Any, tasks: int = 1, workers: int = 1) -> None:
        """Runs tasks 0 to `tasks - 1` of the job, on up to `workers` threads."""
        if self.serial is None:
            self._compile_serial(_writable(job))
        try:
            if tasks == 1:
                self.serial(job, 0, 1)
            else:
                self._run_all(job, tasks, workers)
        except TypeError:  # Checking the arrays beforehand would slow every call.
            self._run_all(_writable(job), tasks, workers)

    def _run_all(self, job: Any, tasks: int, workers: int) -> None:
        """Runs the tasks in launches, each sized by the speed of the one before."""
        first, size = 0, 4 * workers
        while first < tasks:
            last = min(first + size, tasks)
            began = time.perf_counter()
            self._run(job, first, last, workers)
            growth = _LAUNCH_SECONDS / max(time.perf_counter() - began, 1e-6)
            size = max(workers, int(size * min(growth, _MOST_GROWTH)))
            first = last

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
        # The parallel code keeps the serial code's address, so only one thread may compile it.
        with global_compiler_lock:
            if self.serial is None:
                signature = types.void(numba.typeof(job), types.int64, types.int64)
                self.serial = compile_cached(self.function, "", signature)

    def _compile_parallel(self) -> Callable[[Any, int, int, int], None]:
        [(job, _, _)] = self.serial.signatures
        word = types.int64
        signature = types.void(word, word, job, word, word, word)
        glue = compile_cached(share, self.function.__module__, signature)
        return functools.partial(
            glue, native_address(_compiled_loop()), native_address(self.serial)
        )


def task_count(items: int, per_task: int) -> int:
    return -(-items // per_task)


def is_worth_sharing(work: float) -> bool:
    """Returns whether a job of about `work` multiply-adds repays the start of more threads."""
    return work > _PARALLEL_WORK


def workers_for(work: float, workers: int) -> int:
    """Returns how many threads to use for a job of about `work` multiply-adds."""
    return workers if work > _PARALLEL_WORK else 1
