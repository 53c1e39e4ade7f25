"""Defines the one parallel loop, and the glue that lets it run any kernel.

A parallel loop is slow to compile, so this one knows no kernel's types. It calls a "step" of fixed
signature on a "frame", an opaque record that holds the kernel's address, its job and any exception.
Only the glue, which fills that frame, is compiled for each type of job.
"""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiling import int64, routine
from .internals import call_native, exception_pointer
from .lanes import intrinsic

_WORD, _CODE = ir.IntType(64), ir.IntType(32)
# A step takes (frame, first, last), and returns whether it failed.
_STEP = ir.FunctionType(_CODE, [_WORD] * 3)
_KERNEL, _JOB, _FAILURE, _EXCEPTION = range(4)  # These are the fields of a frame.

LOOP_SIGNATURE = types.int64(*[types.int64] * 5)


@intrinsic
def _claim(_: Any, counter: Any, amount: Any) -> Any:
    """Atomically adds `amount` to the integer at address `counter`, and returns its old value."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.inttoptr(args[0], _WORD.as_pointer())
        return builder.atomic_rmw("add", pointer, args[1], "monotonic")

    return types.int64(types.int64, types.int64), generate


@intrinsic
def _call_step(_: Any, step: Any, frame: Any, first: Any, last: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], _STEP.as_pointer()), args[1:])

    return types.int32(*[types.int64] * 4), generate


@routine
def _drain(step: int, frame: int, counter: int, last: int, workers: int) -> None:
    """Claims and runs tasks until none is left or one fails.

    It takes long runs of tasks first, since each call sets up its memory. The later runs are short,
    so that the threads finish together.
    """
    while True:
        run = max(1, (last - _claim(counter, int64(0))) // (2 * workers))
        first = _claim(counter, run)
        if first >= last or _call_step(step, frame, first, min(first + run, last)):
            return


def parallel_loop(step: int, frame: int, counter: int, last: int, workers: int) -> int:
    """Runs the tasks up to `last` on `workers` threads.

    `step`, `frame` and `counter` are addresses. The counter holds the number of the next task.
    """
    done = 0
    for _ in numba.prange(workers):
        _drain(step, frame, counter, last, workers)
        done += 1
    return done


def _define_step(context: Any, module: Any, layout: Any, job: Any) -> Any:
    """Emits and returns the step, which calls the kernel of a frame on its job.

    A thread of the pool cannot raise, so the step leaves the first exception in the frame.
    """
    step = ir.Function(module, _STEP, module.get_unique_name("step"))
    step.linkage = "internal"
    builder = ir.IRBuilder(step.append_basic_block())
    frame = builder.inttoptr(step.args[0], layout.as_pointer())
    fields = [cgutils.gep_inbounds(builder, frame, 0, i) for i in range(len(layout))]
    args = builder.load(fields[_JOB]), *step.args[1:]
    signature = types.void(job, types.int64, types.int64)
    status = call_native(context, builder, builder.load(fields[_KERNEL]), signature, args)[0]
    with builder.if_then(status.is_error, likely=False):
        earlier = builder.atomic_rmw("xchg", fields[_FAILURE], status.code, "monotonic")
        with builder.if_then(cgutils.is_null(builder, earlier)):
            builder.store(status.excinfoptr, fields[_EXCEPTION])
    builder.ret(builder.zext(status.is_error, _CODE))
    return step


@intrinsic
def _run_loop(_: Any, loop: Any, kernel: Any, job: Any, first: Any, last: Any, workers: Any) -> Any:
    """Fills a frame, runs the parallel loop on it, and raises any exception that was left there."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loop, kernel, values, first, last, workers = args
        contents = [kernel, values, _CODE(0), exception_pointer(None)]
        frame = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, contents))
        step = _define_step(context, builder.module, frame.allocated_type, job)
        counter = cgutils.alloca_once_value(builder, first)
        addresses = [builder.ptrtoint(pointer, _WORD) for pointer in (step, frame, counter)]
        loop_status, _ = call_native(
            context, builder, loop, LOOP_SIGNATURE, [*addresses, last, workers]
        )
        final = builder.load(frame)
        code = builder.extract_value(final, _FAILURE)
        kernel_status = loop_status._replace(
            is_error=cgutils.is_not_null(builder, code),
            code=code,
            excinfoptr=builder.extract_value(final, _EXCEPTION),
        )
        for status in loop_status, kernel_status:
            with builder.if_then(status.is_error, likely=False):
                context.call_conv.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.void(loop, kernel, job, first, last, workers), generate


def share(loop: int, kernel: int, job: Any, first: int, last: int, workers: int) -> None:
    """Runs a job's tasks in the pool. `loop` and `kernel` are addresses of compiled functions."""
    _run_loop(loop, kernel, job, first, last, workers)
