"""The one parallel loop, and the glue that lets it run any kernel.

A parallel loop is slow to compile. So this one knows no kernel's types: it calls a function of a
fixed shape on an opaque frame. Only the glue, which fills that frame, is compiled for each job.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import callconv, cgutils, types

from .compiling import int64, routine
from .lanes import intrinsic

_WORD, _CODE = ir.IntType(64), ir.IntType(32)
_STEP = ir.FunctionType(_CODE, [_WORD] * 3)  # (frame, first, last) -> whether it failed
_KERNEL, _JOB, _FAILURE, _EXCEPTION = range(4)  # a frame's fields

LOOP_SIGNATURE = types.int64(*[types.int64] * 5)


@intrinsic
def _claim(_: Any, counter: Any, amount: Any) -> Any:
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
    """Take long runs of tasks first, since each call sets up its memory, then short ones."""
    while True:
        run = max(1, (last - _claim(counter, int64(0))) // (2 * workers))
        first = _claim(counter, run)
        if first >= last or _call_step(step, frame, first, min(first + run, last)):
            return


def parallel_loop(step: int, frame: int, counter: int, last: int, workers: int) -> int:
    """`step`, `frame` and `counter` are addresses. The counter holds the next task."""
    done = 0
    for _ in numba.prange(workers):
        _drain(step, frame, counter, last, workers)
        done += 1
    return done


def call_native(context: Any, builder: Any, address: Any, signature: Any, args: Any) -> Any:
    """Call a function that Numba has compiled, and give its status and its result."""
    result, kinds = signature.return_type, signature.args
    shape = context.call_conv.get_function_type(result, kinds)
    function = builder.inttoptr(address, shape.as_pointer())
    return context.call_conv.call_function(builder, function, result, kinds, args)


def _define_step(context: Any, module: Any, layout: Any, job: Any) -> Any:
    """A pool thread cannot raise, so this leaves its kernel's exception in the frame."""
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
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loop, kernel, values, first, last, workers = args
        contents = [kernel, values, _CODE(0), callconv.excinfo_ptr_t(None)]
        frame = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, contents))
        step = _define_step(context, builder.module, frame.allocated_type, job)
        counter = cgutils.alloca_once_value(builder, first)
        addresses = [builder.ptrtoint(pointer, _WORD) for pointer in (step, frame, counter)]
        status, _ = call_native(context, builder, loop, LOOP_SIGNATURE, [*addresses, last, workers])
        left = builder.load(frame)
        code, exception = (builder.extract_value(left, i) for i in (_FAILURE, _EXCEPTION))
        failed = cgutils.is_not_null(builder, code)
        for each in status, status._replace(is_error=failed, code=code, excinfoptr=exception):
            with builder.if_then(each.is_error, likely=False):
                context.call_conv.return_status_propagate(builder, each)
        return context.get_dummy_value()

    return types.void(loop, kernel, job, first, last, workers), generate


def share(loop: int, kernel: int, job: Any, first: int, last: int, workers: int) -> None:
    """Do a job's tasks in the pool. `loop` and `kernel` are addresses of compiled functions."""
    _run_loop(loop, kernel, job, first, last, workers)
