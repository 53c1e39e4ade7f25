"""Imports Arrow and pandas at first use, so that `lpdr demo` runs without them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["pa", "pa_csv", "pc", "pd", "pq"]


class _Deferred:
    """A stand-in for a module, which imports it when an attribute is asked for."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Introspection, as by doctest, must not cause the import.
            raise AttributeError(name)
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.csv as pa_csv
    import pyarrow.parquet as pq

    pc: Any  # Its functions are generated on import, so mypy cannot see them.
else:
    pa, pd = _Deferred("pyarrow"), _Deferred("pandas")
    pa_csv, pc, pq = (_Deferred(f"pyarrow.{name}") for name in ("csv", "compute", "parquet"))
