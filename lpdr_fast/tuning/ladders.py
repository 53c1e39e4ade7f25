"""Solves every degree at once, at cells or rows, for one window or several."""

from typing import NamedTuple

import numpy as np

from ..engine.basis import basis
from ..engine.local import KERNELS
from ..engine.solving import solve_windows
from ..engine.sums import Moments, WeightedTree, Windows
from ..engine.trees import padded
from ..kernels.tree import Tree
from .loss import HeldOutLoss


class Stack(NamedTuple):
    """One or more copies of the cells, as query points."""

    tree: Tree
    order: np.ndarray
    positions: np.ndarray  # (copies, cells): where each stands in the tree
    row_weight: np.ndarray


def stack_of(tree: Tree, order: np.ndarray, loss: HeldOutLoss) -> Stack:
    order, cells = order.astype(np.intp), len(loss.row_weight)
    row_weight = padded(loss.row_weight[order % cells][None])
    return Stack(tree, order, order.argsort().reshape(-1, cells), row_weight)


def solve_ladders(
    rows: list[WeightedTree],
    stack: Stack,
    windows: Windows,
    degree: int,
    kernel: str,
    taper: float,
    workers: int,
) -> np.ndarray:
    """Values, then leverages, at each degree: (copies, 2 x degrees, cells)."""
    solved = solve_windows(
        windows,
        basis(len(windows.unit), degree),
        rows[0].moments(windows, Moments(degree, *KERNELS[kernel]), workers),
        rows[1].moments(windows, Moments(2 * degree, *KERNELS[kernel]), workers),
        stack.row_weight,
        taper=taper,
        workers=workers,
        by_degree=True,
    )
    return solved.ladder.take(stack.positions, axis=1).swapaxes(0, 1)
