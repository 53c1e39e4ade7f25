"""Runs a kernel's tasks on one thread or many, safely under threads and forks.

A kernel is a function `(job, first, last)` that does tasks `first..last-1` of a named tuple of
arrays. Tasks write to separate places, so results do not depend on who runs them.
"""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types

from .compiling import compile_cached, int64, routine
from .lanes import intrinsic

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


@intrinsic
def _address_of(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        packed = context.data_model_manager[value].as_data(builder, args[0])
        return cgutils.alloca_once_value(builder, packed)

    return types.CPointer(value)(value), generate


@intrinsic
def _claim(_: Any, counter: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], args[1], "monotonic")

    return types.int64(counter, types.int64), generate


@routine
def _drain(kernel: Any, job: Any, counter: Any, last: int, workers: int) -> None:
    """Take long runs of tasks first, since each call sets up its memory, then short ones."""
    while True:
        step = max(1, (last - _claim(counter, int64(0))) // (2 * workers))
        first = _claim(counter, step)
        if first >= last:
            return
        kernel(job[0], first, min(first + step, last))


def _share(kernel: Any, job: Any, first: int, last: int, workers: int) -> int:
    # A parallel loop cannot capture nested tuples, so the job goes by address.
    address, counter = _address_of(job), _address_of(first)
    done = 0
    for _ in numba.prange(workers):
        _drain(kernel, address, counter, last, workers)
        done += 1
    return done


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
            job = _writable(job)
            signature = types.void(numba.typeof(job), types.int64, types.int64)
            self.serial = compile_cached(self.function, "serial", signature)
        try:
            self._run_all(job, tasks, workers)
        except TypeError:
            self._run_all(_writable(job), tasks, workers)

    def _run_all(self, job: Any, tasks: int, workers: int) -> None:
        if tasks == 1:
            self.serial(job, 0, 1)
            return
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
                inner = self.serial.nopython_signatures[0]
                signature = types.int64(types.FunctionType(inner), *inner.args, types.int64)
                name = self.function.__name__
                self.parallel = compile_cached(_share, name, signature, parallel=True)
            self.parallel(self.serial, job, first, last, workers)
        finally:
            lock.release()


def task_count(items: int, per_task: int) -> int:
    return -(-items // per_task)
