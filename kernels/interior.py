"""Adds the exact contribution of the tree nodes that lie inside every window of a block.

There the kernel is a polynomial in the rows, so weighting by it only combines higher moments. Each
factor of the kernel uses up two orders of moments, and each factor of a fitted polynomial uses up
its degree.
"""

from typing import Any

from .compiling import routine
from .lanes import entry, keep_rolled, load, splat, store


@routine
def add_interior(job: Any, block: Any, moments: Any, work: Any, shifted: Any, query: int) -> None:
    """Adds `moments`, which are about the block's centre, to the sums of LANES queries."""
    above = job.node_moments.above
    factors, _, sizes = job.node_moments.tables
    axes, order = len(job.per_scale), len(sizes) - 1
    for k in range(len(moments)):
        keep_rolled()
        store(work, k, 0, splat(moments[k]))
    # Each step reads only later moments, so it can overwrite as it goes.
    for _ in range(job.power):
        order -= 2
        for k in range(sizes[order]):
            value = load(work, k, 0) * load(block.constants, 0, query)
            for a in range(axes):
                keep_rolled()
                once = entry(above, k, a)
                value += load(work, once, 0) * load(block.kernel, a, query)
                value -= load(work, entry(above, once, a), 0) * job.stretch[a]
            store(work, k, 0, value)
    degree = (order - (len(job.tables.sizes) - 1)) // 2
    for _ in range(2 if len(block.polynomial) else 0):
        order -= degree
        for k in range(sizes[order]):
            shifted[0] = k
            value = load(work, k, 0) * load(block.polynomial, 0, query)
            for j in range(1, len(block.polynomial)):
                keep_rolled()
                shifted[j] = entry(above, shifted[entry(factors, j, 0)], entry(factors, j, 1))
                value += load(work, shifted[j], 0) * load(block.polynomial, j, query)
            store(work, k, 0, value)
    for k in range(len(block.sums)):
        keep_rolled()
        store(block.sums, k, query, load(block.sums, k, query) + load(work, k, 0))
