"""Approximates a local fit in linear time, by solving it at anchors and blending between them.

A point gets a weighted mean of nearby anchors' polynomials. `kernels.blend` defines the weights.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...kernels import blend, solve
from ...kernels.lanes import LANES
from ...kernels.launch import task_count, workers_for
from ..moments.basis import basis, count_terms
from ..moments.circles import shifts
from ..moments.trees import build_tree, is_leaf
from ..moments.view import Points
from ..moments.widening import window_radii
from .local import Advance, LocalFit
from .solving import LocalValues

_LEAF_SIZE = 48  # At most this many points share one list of anchors.


def _in_bundles(table: np.ndarray) -> np.ndarray:
    """Returns the table with its last anchor repeated, to fill a whole number of vectors."""
    count = table.shape[1]
    return table.take(np.arange(count + -count % LANES), axis=1, mode="clip")


def _merged_boxes(boxes: np.ndarray) -> np.ndarray:
    """Returns the bounding box of each bundle of LANES anchors.

    The boxes that pad the result are empty, and so infinitely far from any point.
    """
    axes, runs = len(boxes) // 2, boxes.reshape(len(boxes), -1, LANES)
    merged = np.full((len(boxes), runs.shape[1] + -runs.shape[1] % LANES), -np.inf)
    merged[:axes] = np.inf
    merged[:, : runs.shape[1]] = np.vstack([runs[:axes].min(2), runs[axes:].max(2)])
    return merged


@dataclass(frozen=True, eq=False)
class BlendedFit:
    """A `LocalFit` that is solved only at `anchors`. It evaluates in the same way."""

    exact: LocalFit
    anchors: Points  # Neighbours in space come next to each other.
    cell_radii: np.ndarray  # Each anchor stands for a region of this radius, in bandwidths.
    _at_anchors: dict[bool, LocalValues] = field(default_factory=dict, repr=False)

    def at_anchors(self, errors: bool) -> LocalValues:
        """Returns the exact fit at the anchors, repeated for each of their periodic images."""
        if errors not in self._at_anchors:
            solved = self.exact.evaluate(self.anchors, self.exact.degree, errors)
            images = len(self._periodic_shifts)
            self._at_anchors[errors] = LocalValues(*(np.tile(part, images) for part in solved))
        return self._at_anchors[errors]

    @cached_property
    def _periodic_shifts(self) -> list[np.ndarray]:
        """Returns the shifts that repeat each anchor one period to either side."""
        periods, axes = self.exact.view.periods, len(self.exact.bandwidth)
        return list(shifts(np.zeros((axes, 1)) if periods is None else periods, np.ones(axes, int)))

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the `anchors` and the `bundles` of a `BlendJob`."""
        exact, cell_radii = self.exact, np.tile(self.cell_radii, len(self._periodic_shifts))
        places = np.ascontiguousarray(
            np.hstack([self.anchors.places + m for m in self._periodic_shifts])
        )
        count = len(cell_radii)
        radii = window_radii(places, count, exact.bandwidth, exact.widening, exact.workers)
        is_empty = self.at_anchors(False).details[solve.MASS] <= 0
        # A support below zero gives an anchor no weight.
        supports = np.where(is_empty, -np.inf, cell_radii**2)
        table = _in_bundles(np.vstack([places, supports, np.maximum(0.5 * radii[0], cell_radii)]))
        table[-2, count:] = -np.inf
        return table, _merged_boxes(np.vstack([table[:-2], table[:-1]]))

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """Returns a row of coefficients for each anchor, with its leverage last."""
        anchors = self.at_anchors(False)
        return np.vstack([anchors.coefficients, anchors.details[solve.LEVERAGE]]).T.copy()

    @cached_property
    def _covariances(self) -> np.ndarray:
        return self.at_anchors(True).covariance.reshape(len(self.exact.terms) ** 2, -1).T.copy()

    @cached_property
    def _variances(self) -> np.ndarray:
        """Returns the value's variance near each anchor, laid out as `_coefficients`.

        That variance is p' C p, for the anchor's covariance C, and so a polynomial of twice the
        degree.
        """
        products = self.exact.terms.gram.ravel()
        order = products.argsort(kind="stable")
        starts = np.unique(products[order], return_index=True)[1]
        covariances = self.at_anchors(True).covariance.reshape(len(products), -1)
        sums = np.add.reduceat(covariances[order], starts)
        return np.vstack([sums, np.zeros(sums.shape[1])]).T.copy()

    def values(self, points: Points, advance: Advance | None = None) -> np.ndarray:
        """Returns the blend at each point, or NaN where the point has no data."""
        out = self._blend(points, 1, False, advance).out
        return np.where(self._is_covered(out), out[0], np.nan)

    def evaluate(
        self, points: Points, order: int, errors: bool, advance: Advance | None = None
    ) -> LocalValues:
        """Returns the blended coefficients up to `order`, with the nearest anchor's status."""
        wanted = count_terms(len(self.exact.bandwidth), min(order, self.exact.degree))
        job = self._blend(points, wanted, errors and wanted > 1, advance)
        details = self.at_anchors(False).details.take(job.nearest, axis=1)
        details[solve.VALUE], details[solve.RAW] = job.out[0], job.out[0]
        details[solve.LEVERAGE], details[solve.MASS] = job.out[wanted], self._is_covered(job.out)
        covariance = self._variance(job) if errors and wanted == 1 else job.out_covariance
        size = wanted if errors else 0
        covariance = covariance.reshape(size, size, len(points))
        return LocalValues(job.out[:wanted], job.out[:wanted], covariance, details)

    def _variance(self, values: blend.BlendJob) -> np.ndarray:
        """Returns the variance of the value alone, by blending `_variances` at the same points."""
        terms = basis(self.exact.terms.axes, 2 * self.exact.degree)
        job = values._replace(
            factors=terms.tables.factors,
            coefficients=self._variances,
            out=np.empty_like(values.out),
        )
        self._launch(job)
        return np.maximum(job.out[0], 0)

    def _launch(self, job: blend.BlendJob) -> None:
        workers = workers_for(len(job.order) * (30 * len(job.factors) + 1000), self.exact.workers)
        blend.blend_anchors(job, task_count(len(job.leaves), blend.LEAVES_PER_TASK), workers)

    def _is_covered(self, out: np.ndarray) -> np.ndarray:
        """Returns which points have data. Without widening, they need an anchor in the window."""
        return ~np.isnan(out[0]) & (out[-1] < (1 if self.exact.widening is None else np.inf))

    def _blend(
        self, points: Points, wanted: int, errors: bool, advance: Advance | None
    ) -> blend.BlendJob:
        """Blends the first `wanted` coefficients at the points, and returns the finished job."""
        exact, count, anchors = self.exact, len(points), self.at_anchors(False)
        terms = exact.terms
        # Points that are sparse beside the anchors would share few of them.
        leaf_size = min(max(2 * count // len(self.cell_radii), LANES), _LEAF_SIZE)
        tree, order = build_tree(points.places, 1 / exact.bandwidth, leaf_size, exact.workers)
        job = blend.BlendJob(
            tree,
            is_leaf(tree).nonzero()[0],
            order,
            1 / exact.bandwidth,
            1 / exact.scale,
            *self._layout,
            terms.tables.factors,
            terms.below[:wanted],
            self._coefficients,
            self._covariances if errors else np.empty((0, 0)),
            out=np.empty((wanted + 2, count)),
            nearest=np.zeros(count, dtype=np.int64),
            out_covariance=np.empty((wanted**2 if errors else 0, count)),
        )
        self._launch(job)
        if exact.cells is not None:
            # An anchor's polynomial knows no limit on leverage, so a stray row could get any value.
            np.minimum(job.out[0], 2 * anchors.coefficients[0].max(), out=job.out[0])
        if advance:
            advance(count)
        return job
