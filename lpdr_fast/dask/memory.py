"""Lets a task reuse the memory of its temporary arrays.

Dask starts workers with `MALLOC_TRIM_THRESHOLD_` set, so that they hand memory back promptly.
glibc then maps every array afresh, and a pass over the rows spends half of its time on page faults.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # These are the parameters' numbers in malloc.h.
# An array of more bytes is mapped by itself. These are glibc's default and its greatest setting.
_USUAL_MMAP, _GREATEST_MMAP = 2**17, 2**25


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Lets glibc keep freed memory. Afterwards it restores the settings and hands that back."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    is_tuned = "MALLOC_MMAP_THRESHOLD_" in os.environ
    if not trim.isdigit() or is_tuned or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, _GREATEST_MMAP)
    libc.mallopt(_TRIM_THRESHOLD, 2 * _GREATEST_MMAP)
    try:
        yield
    finally:
        libc.mallopt(_MMAP_THRESHOLD, _USUAL_MMAP)
        libc.mallopt(_TRIM_THRESHOLD, int(trim))
        libc.malloc_trim(0)
