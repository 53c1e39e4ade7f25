"""Runs Arrow's functions on several chunks at once. Each call by itself uses only one core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .libraries import pa

_CHUNKS_PER_THREAD = 4  # At most so many results for each thread wait in memory.


def map_chunks(function: Callable[[Any], Any], chunks: Sequence[Any]) -> Iterator[Any]:
    """Yields the function's result for each chunk, in order, on as many threads as Arrow has."""
    if len(chunks) < 2:
        yield from map(function, chunks)
        return
    step = _CHUNKS_PER_THREAD * pa.cpu_count()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for first in range(0, len(chunks), step):
            yield from pool.map(function, chunks[first : first + step])
