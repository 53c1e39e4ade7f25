"""The optional packages behind tables, imported at first use, so `lpdr demo` needs none."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["pa", "pa_csv", "pc", "pd", "pq"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools that inspect a module must not set off the import
            raise AttributeError(name)
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.csv as pa_csv
    import pyarrow.parquet as pq

    pc: Any  # its functions are generated as it is imported
else:
    pa, pd = _Deferred("pyarrow"), _Deferred("pandas")
    pa_csv, pc, pq = (_Deferred(f"pyarrow.{name}") for name in ("csv", "compute", "parquet"))
