"""The fitted model."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .engine.basis import MAX_DEGREE, basis
from .engine.progress import progress_bar
from .inference.divergence import Divergence, divergence_of
from .inference.estimate import Derivatives, Estimate, estimate_at, joint_estimate
from .inference.explanation import Explanation, explanation_of
from .inference.fitted import Fitted
from .inference.summary import (
    Summary,
    WeightSums,
    capped,
    normalized,
    origin_of,
    summarise,
    weight_sums,
)
from .tuning.options import check_terms, whole_number


@dataclass(frozen=True, eq=False, repr=False)
class DensityRatio:
    """An estimate of r = f/g, as `fit` gives it. Immutable, picklable and safe to share."""

    fitted: Fitted
    denominator: Any = field(repr=False)  # a Shard of all its rows, in order

    @property
    def degree(self) -> int:
        return self.fitted.degree

    @property
    def bandwidth(self) -> np.ndarray:
        """The window's radius along each column, infinite where the local fit ignores one."""
        return self.fitted.bandwidth.copy()

    @property
    def start(self) -> Any:
        """None, "linear", "quadratic", or the callable that was given."""
        return self.fitted.start

    @property
    def kernel(self) -> str:
        return self.fitted.options.kernel

    @property
    def method(self) -> str:
        return self.fitted.method

    @property
    def columns(self) -> tuple[Any, ...] | None:
        """The columns' names, if the samples had any."""
        return self.fitted.schema.names

    def predict(self, points: Any) -> np.ndarray:
        """r at each point: never negative, and NaN where the window holds no denominator rows."""
        return self._predict(self.fitted.schema.points(points))

    def estimate(self, points: Any, *, derivative: Any = None) -> Estimate:
        """r, or its partial derivative with the multi-index `derivative`, with its uncertainty."""
        schema = self.fitted.schema
        index = (0,) * len(schema.levels) if derivative is None else self._multi_index(derivative)
        table = schema.read(points)
        schema = schema.including(table)
        return estimate_at(self.fitted, schema.encode(table), index, schema)

    def derivatives(self, points: Any, order: int) -> Derivatives:
        """r and all its partial derivatives up to `order`, with their joint covariance."""
        schema = self.fitted.schema
        numeric = [i for i, levels in enumerate(schema.levels) if levels is None]
        self._check_order(order)
        check_terms(len(numeric), order, "order")
        indices = np.zeros((len(basis(len(numeric), order)), len(schema.levels)), dtype=np.int64)
        indices[:, numeric] = basis(len(numeric), order).powers
        return joint_estimate(
            self.fitted, schema.points(points), tuple(map(tuple, indices.tolist()))
        )

    def weights(self, *, normalize: bool = False, cap: float | None = None) -> np.ndarray:
        """r at the denominator rows, in their order.

        `cap` lowers any larger weight to it. `normalize` then scales them to a mean of one.
        """
        weights = capped(self._weights, cap)
        if normalize:
            return normalized(weights, np.average(weights, weights=self.denominator.weights))
        return weights

    def summary(self, *, cap: float | None = None) -> Summary:
        """What was chosen, the overlap, and how well the weights, capped at `cap`, balance."""
        return summarise(self.fitted, self._weight_sums(cap), cap)

    def explain(self) -> Explanation:
        """What differs between the samples: the parts of log r, the largest first."""
        return explanation_of(self.fitted)

    def divergence(self, kind: str = "kl", *, rng: Any = 0) -> Divergence:
        """As `f_divergence`, for this model's samples and options."""
        return divergence_of(self.fitted, kind, rng)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with its samples, to a file that `load` reads."""
        from .storage.archive import save

        save(self, path)

    def __repr__(self) -> str:
        bandwidth = ", ".join(f"{width:.4g}" for width in self.bandwidth)
        return (
            f"DensityRatio(degree={self.degree}, bandwidth=[{bandwidth}], "
            f"start={self.start!r}, method={self.method!r})"
        )

    @cached_property
    def _weights(self) -> np.ndarray:
        # Only a row of weight zero can have an empty window.
        return np.nan_to_num(self._predict(self.denominator.columns), copy=False)

    def _weight_sums(self, cap: float | None) -> WeightSums:
        return weight_sums(
            self.denominator, self.weights(cap=cap), self.fitted.schema, origin_of(self.fitted)
        )

    def _predict(self, columns: np.ndarray) -> np.ndarray:
        with progress_bar(self.fitted.options.progress, columns.shape[1], "predicting") as advance:
            return self.fitted.ratio.predict(columns, advance)

    def _check_order(self, order: int) -> None:
        whole_number("the order of a derivative", order, 0, MAX_DEGREE)
        if (
            order > self.degree
            and self.fitted.options.degree is not None
            and self.fitted.ratio.local is not None
        ):
            raise ValueError(
                f"a derivative of order {order} needs at least that degree, not {self.degree}"
            )
        if (local := self.fitted.ratio.local) is not None:
            check_terms(len(local.bandwidth), order, "order")

    def _multi_index(self, derivative: Any) -> tuple[int, ...]:
        levels = self.fitted.schema.levels
        index = np.atleast_1d(derivative)
        if index.shape != (len(levels),) or index.dtype.kind not in "iu" or (index < 0).any():
            raise ValueError(
                f"derivative must give a whole number, at least 0, for each of the {len(levels)} "
                f"columns, got {derivative!r}"
            )
        if any(power and column is not None for power, column in zip(index, levels, strict=True)):
            raise ValueError("r has no derivative along a categorical column")
        self._check_order(int(index.sum()))
        return tuple(index.tolist())
