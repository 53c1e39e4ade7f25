"""Sums kernel-weighted moments at points, over rows that are held in a KD-tree.

For a point x and each monomial p up to some order, the moment is

    the sum over rows z of  weight x K((z - x) / bandwidth)^power x p((z - x) / scale)

In S theta = V, the vector V is the numerator's moments up to the degree, and the matrix S is made
of the denominator's up to twice the degree. Inside a window K is a polynomial, so a node of the
tree that lies wholly inside contributes through its stored moments, and only the rim is read row by
row. `kernels.moments` does that walk, and this module plans it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...kernels.launch import is_worth_sharing, workers_for
from ...kernels.moments import MomentJob, WindowTree, sum_moments
from ...kernels.node_moments import NodeMomentJob, NodeMoments, summarise_nodes
from ...kernels.scan import LONGEST_RUN
from ...kernels.tree import DEPTH, START, Tree
from .basis import basis, count_terms
from .groups import Groups
from .trees import is_leaf, padded, partition, row_counts, tree_roots

BLOCK_SIZE = 56  # A leaf of a tree of points holds at most this many.
LEAF_SIZE = 48  # A leaf of a tree of rows holds at most this many.
_MOST_STORED_MOMENTS = 1400  # If nodes would need more moments, all rows are scanned instead.
_FEWEST_SUMMARISED_ROWS = 1500  # So they are if the rows are fewer than this.
_TASK_WORK = 2e9  # With this much, a task ends and Ctrl-C is seen within a fraction of a second.
NO_POLYNOMIAL = np.empty((0, 0))


@dataclass(eq=False)
class Windows:
    """Query points, each the centre of an ellipsoid of `radii` bandwidths."""

    places: np.ndarray  # (axes, points + padding)
    groups: Groups
    tree: Tree | None  # This is the tree of the places, or None if the rows are read without one.
    radii: np.ndarray  # (1, points + padding)
    bandwidth: np.ndarray
    scale: np.ndarray  # The monomials are in (z - point) / scale.

    @property
    def count(self) -> int:
        return int(self.groups.offsets[-1])

    @cached_property
    def scales(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the `per_bandwidth`, `per_scale` and `stretch` of a `MomentJob`."""
        return 1 / self.bandwidth, 1 / self.scale, (self.scale / self.bandwidth) ** 2


class Moments(NamedTuple):
    """Asks for the sums of weight x K^power x polynomial^2 x each monomial up to `order`."""

    order: int
    power: int
    cone: int = 0  # This is 1 where K is 1 - |u|, and 0 where it is 1 - |u|^2.
    polynomial: np.ndarray = NO_POLYNOMIAL  # Each point may have one, of half the order.
    scan_only: bool = False  # If so, the nodes' stored moments are not used.


def longest_shift(order: int) -> float:
    """Returns how far moments may be shifted, in scales, for a loss of about two digits."""
    return min(0.5, 24 / max(order, 1) ** 2)


class WeightedTree:
    """Rows in a tree, with weights in the tree's order. Its nodes' moments are made on demand."""

    def __init__(
        self,
        tree: Tree,
        weights: np.ndarray,
        groups: Groups | None = None,
        *,
        summarise: bool = True,
    ) -> None:
        self.tree, self.weights, self.roots = tree, padded(weights[None]), tree_roots(tree)
        self.groups = Groups.whole(len(weights)) if groups is None else groups
        self.count = int(self.groups.sizes.max())  # No window can hold more rows.
        self.summarise = summarise and self.count >= _FEWEST_SUMMARISED_ROWS
        self.pairs_scanned = 0
        self._stored: dict[tuple[int, bytes], NodeMoments] = {}

    @cached_property
    def _leaf_widths(self) -> np.ndarray:
        """Returns the median width of the leaves along each axis."""
        boxes = self.tree.boxes[is_leaf(self.tree)]
        boxes = boxes[:: len(boxes) // 256 + 1]
        return np.median(boxes[:, 1::2] - boxes[:, ::2], axis=0)

    @cached_property
    def _no_node_moments(self) -> NodeMoments:
        nothing = basis(len(self.tree.columns), 0)
        slots = np.full(len(self.tree.nodes), -1, dtype=np.int32)
        return NodeMoments(slots, np.empty((0, 1)), nothing.tables, nothing.above)

    def _node_moments(self, order: int, per_scale: np.ndarray, workers: int) -> NodeMoments:
        """Returns the nodes' moments up to `order`, summing them on first use."""
        key = order, per_scale.tobytes()
        if key not in self._stored:
            terms = basis(len(per_scale), order)
            # Smaller nodes are quicker to scan than to shift. This also bounds the memory.
            stored = row_counts(self.tree) >= len(terms) // 6
            slots = np.where(stored, np.cumsum(stored, dtype=np.int32) - 1, np.int32(-1))
            moments = np.empty((np.count_nonzero(stored), len(terms)))
            node_moments = NodeMoments(slots, moments, terms.tables, terms.above)
            done = np.zeros(len(slots), dtype=bool)
            workers = workers_for(20 * self.weights.size * len(terms), workers)
            # Subtrees are done in parallel, and then the few nodes above them.
            for roots in partition(self.tree, 16384), self.roots:
                job = NodeMomentJob(self.tree, self.weights, per_scale, node_moments, roots, done)
                summarise_nodes(job, len(roots), workers)
            self._stored[key] = node_moments
        return self._stored[key]

    def _tasks(self, windows: Windows, most_points: int) -> WindowTree:
        """Cuts the points into tasks. Each is a subtree, with the root of its group's rows."""
        assert windows.tree is not None
        roots = partition(windows.tree, most_points)
        if self.groups.are_shared:
            return WindowTree(windows.tree, windows.radii, roots, np.zeros_like(roots))
        groups = windows.groups.offsets.searchsorted(windows.tree.nodes[roots, START], "right") - 1
        row_roots = np.append(self.roots, -1)[self.groups.read_by(windows.groups)[groups]]
        return WindowTree(windows.tree, windows.radii, roots, row_roots)

    def moments(self, windows: Windows, request: Moments, workers: int) -> np.ndarray:
        """Returns the moments about each point, of shape (monomials, points + padding)."""
        per_bandwidth, per_scale, stretch = windows.scales
        axes, terms = len(per_scale), basis(len(per_scale), request.order)
        stored_order = request.order * (2 if len(request.polynomial) else 1) + 2 * request.power
        if (
            self.summarise
            and not (request.cone or request.scan_only)
            and count_terms(axes, stored_order) <= _MOST_STORED_MOMENTS
        ):
            node_moments = self._node_moments(stored_order, per_scale, workers)
            grain = 2 * float(np.linalg.norm(self._leaf_widths * per_bandwidth)) + 1e-3
            leaf_grain = 1.4 * grain
        else:
            node_moments, grain = self._no_node_moments, 0.7
            leaf_grain = 2 * grain
        work_per_point = self.count * (len(terms) + axes + 4)
        task_size = int(min(max(_TASK_WORK / work_per_point, 4 * BLOCK_SIZE), 512))
        # Shifts and gathers cost a small problem several times what its products do.
        work = 5 * windows.count * work_per_point
        if is_worth_sharing(work):  # The tasks affect rounding, so `workers` must not decide them.
            task_size = min(task_size, max(windows.count // (6 if self.count < 5000 else 16), 1))
        tasks = self._tasks(windows, task_size)
        # A run should stay near the first-level cache, and its memory is cleared at every call.
        run = min(8000 // (len(terms) + axes + 6), self.count + 128, LONGEST_RUN)
        job = MomentJob(
            self.tree,
            self.weights,
            node_moments,
            tasks,
            per_bandwidth,
            per_scale,
            stretch,
            terms.tables,
            request.power,
            request.cone,
            request.polynomial,
            reach=longest_shift(request.order),
            grain=grain,
            leaf_grain=leaf_grain,
            # Monomials grow at most 16-fold past the rim. Counts of rows must stay whole numbers.
            overhang=16 ** (2 / stored_order) if request.power else 0.0,
            block_size=2 * BLOCK_SIZE,
            run=max(run // 16 * 16, 128),
            levels=min(int(tasks.tree.nodes[:, DEPTH].max()), task_size) + 3,
            out=np.empty((len(terms), windows.radii.shape[1])),
            pairs=np.empty(len(tasks.roots), dtype=np.int64),
        )
        job.out[:, windows.count :] = 0
        sum_moments(job, len(tasks.roots), workers_for(work, workers))
        self.pairs_scanned += int(job.pairs.sum())
        return job.out
