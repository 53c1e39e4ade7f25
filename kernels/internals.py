"""Holds what the kernels need of Numba beyond its documented interface.

A new release of Numba may change any of this. The names here are essential, so if one is lost the
package stops with a message that says what to do. `cache` uses a few more, which it can do
without. Nothing in the package overrides or replaces a part of Numba, because an override that
Numba stopped calling would go unnoticed.
"""

from typing import Any

import numba

ADVICE = (
    "lpdr_fast uses some undocumented parts of Numba, which may have changed in Numba "
    f"{numba.__version__}. Upgrade lpdr_fast, or install an earlier Numba"
)

try:
    from numba.core.callconv import excinfo_ptr_t as exception_pointer
    from numba.core.codegen import get_host_cpu_features
    from numba.core.compiler_lock import global_compiler_lock
except ImportError as error:
    raise ImportError(f"{error}. {ADVICE}") from error

__all__ = ["exception_pointer", "global_compiler_lock"]

# These options omit the wrappers through which Python and C call a function, to save compile time.
# Numba refuses an option that it does not know.
NO_C_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}
NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True} | NO_C_WRAPPER
NO_REFERENCE_COUNTS: dict[str, Any] = {"_nrt": False}


def setting(name: str) -> Any:
    """Returns Numba's setting for the environment variable NUMBA_<name>."""
    return getattr(numba.config, name)


def target_features() -> str:
    """Returns the features of the processor that Numba compiles for, such as "+avx2,+fma"."""
    requested = setting("CPU_FEATURES")
    return get_host_cpu_features() if requested is None else requested


def native_address(dispatcher: Any) -> int:
    """Returns the address of a compiled function's machine code, for `call_native`."""
    try:
        [result] = dispatcher.overloads.values()
        address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    except AttributeError as error:
        raise RuntimeError(f"{error}. {ADVICE}") from error
    if not address:  # A call to address zero would crash the process.
        raise RuntimeError(f"the machine code of a kernel cannot be found. {ADVICE}")
    return address


def call_native(context: Any, builder: Any, address: Any, signature: Any, args: Any) -> Any:
    """Emits a call to the Numba function at `address`, and returns its status and its result."""
    result, kinds = signature.return_type, signature.args
    function_type = context.call_conv.get_function_type(result, kinds)
    function = builder.inttoptr(address, function_type.as_pointer())
    return context.call_conv.call_function(builder, function, result, kinds, args)
