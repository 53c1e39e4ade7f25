"""The estimates of many fits at points, gathered into arrays with an axis for the fits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...engine.fitting.ratio import RatioValues
from ...engine.formulas.jets import MultiIndex
from ...engine.options import check_choice, check_level
from ..estimate import Estimate, asked_for, estimates_of, frame_fields, frozen
from ..intervals import Interval
from .members import ManyPoints, Members, Piece

_MOST_KEPT = 2**17  # The details of so many estimates are kept. The rest are computed again.
_FAILED = np.array("failed", dtype="<U12")

Solved = tuple[Piece, list[Estimate]]


def _solved(
    pieces: Iterable[Piece], log: bool, kept: Sequence[list[RatioValues]] = ()
) -> Iterator[Solved]:
    """Yields each piece with its estimates. The first pieces reuse the values that were `kept`."""
    for i, piece in enumerate(pieces):
        if i < len(kept):
            piece.evaluation.known[False] = kept[i]
        yield piece, estimates_of(piece.evaluation, piece.schema, log)


def gather_arrays(
    members: Members,
    count: int,
    parts: Iterable[tuple[Piece, Iterable[Sequence[np.ndarray]]]],
    blanks: Sequence[Any],
) -> list[np.ndarray]:
    """Assembles the pieces' results into arrays of shape (*members.shape, count).

    `parts` gives each piece with, for each of its models, one array for each of the `blanks`. A fit
    that failed is filled with the `blanks`.
    """
    shape = len(members.labels), len(members.grid), count
    arrays = [np.empty(shape, np.asarray(blank).dtype) for blank in blanks]
    if members.failures:
        for array, blank in zip(arrays, blanks, strict=True):
            array[list(members.failures)] = blank
    for piece, models in parts:
        fits = piece.fits
        is_run = fits[-1] - fits[0] + 1 == len(fits)
        rows = slice(fits[0], fits[-1] + 1) if is_run else fits
        for place, fields in enumerate(models, piece.first):
            for array, values in zip(arrays, fields, strict=True):
                array[rows, place] = values.reshape(len(fits), count)
    return [array.reshape(*members.shape, count) for array in arrays]


def long_frame(
    members: Members, inner: dict[Any, np.ndarray], fields: dict[str, np.ndarray]
) -> Any:
    """Returns a pandas frame with a row for each element of the `fields`.

    Its columns are the fit's label, any bandwidth and degree, the `inner` columns, which are
    broadcast to the fields' shape, and the fields.
    """
    import pandas as pd

    shape = next(iter(fields.values())).shape
    names = "fit" if members.by is None else members.by, *members.axes
    places = np.indices(shape).reshape(len(shape), -1)
    keys = {
        name: pd.Series(list(values)).array.take(at)
        for name, values, at in zip(
            names, [members.labels, *members.axes.values()], places, strict=False
        )
    }
    parts = (
        {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
        for columns in (inner, fields)
    )
    return pd.concat(map(pd.DataFrame, (keys, *parts)), axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """r, log r or a partial derivative, from many fits, as `Fits.estimate` gives it.

    Each array is as in `Estimate`, and has the shape (fits, points), with an axis for any
    `bandwidths` and then one for any `degrees` in between. All are read-only. `raw`, `status`, the
    counts of rows and the intervals are computed when they are asked for.

    Attributes
    ----------
    value : ndarray
        The estimates. They are NaN for a fit that failed, and where a window holds no denominator
        rows.
    standard_error : ndarray
        The noise in `value`, without its bias.
    derivative : tuple of d ints
        The multi-index, which is all zeros for r itself.
    log : bool
        Whether the estimates are of log r.
    """

    value: np.ndarray
    standard_error: np.ndarray
    derivative: MultiIndex
    log: bool
    _members: Members = field(repr=False)
    _points: ManyPoints = field(repr=False)
    _kept: list[list[RatioValues]] = field(repr=False)  # These are the first pieces' values.

    def _gather(
        self, read: Callable[[Estimate], Sequence[np.ndarray]], *blanks: Any, apart: bool = False
    ) -> list[np.ndarray]:
        """Returns the arrays that `read` takes from an estimate, over all the fits."""
        pieces = self._members.pieces(self._points, self.derivative, apart=apart)
        parts = (
            (piece, map(read, estimates))
            for piece, estimates in _solved(pieces, self.log, () if apart else self._kept)
        )
        return gather_arrays(self._members, self._points.each, parts, blanks)

    @cached_property
    def raw(self) -> np.ndarray:
        """The plain local polynomial's value, as in `Estimate.raw`."""
        return frozen(self._gather(lambda estimate: [estimate.raw], np.nan)[0])

    @cached_property
    def status(self) -> np.ndarray:
        """What happened at each point, as in `Estimate.status`; or "failed" for the whole fit."""
        return frozen(self._gather(lambda estimate: [estimate.status], _FAILED)[0])

    @cached_property
    def n_numerator(self) -> np.ndarray:
        """Numerator rows in each window; 0 for a fit that failed."""
        return frozen(self._gather(lambda estimate: [estimate.n_numerator], 0)[0])

    @cached_property
    def n_denominator(self) -> np.ndarray:
        """Denominator rows in each window; 0 for a fit that failed."""
        return frozen(self._gather(lambda estimate: [estimate.n_denominator], 0)[0])

    def confidence_interval(
        self,
        confidence_level: float = 0.95,
        *,
        method: str = "robust",
        simultaneous: bool = False,
        rng: Any = 0,
    ) -> Interval:
        """Return, for each fit, an interval at each point or a band over them all.

        Parameters
        ----------
        confidence_level : float, default 0.95
            Between 0 and 1.
        method : {"robust", "conventional"}, default "robust"
            As for `Estimate.confidence_interval`.
        simultaneous : bool, default False
            Give each fit a band that holds at all its points at once. Bands are made one fit at a
            time, and take some milliseconds each.
        rng : int or numpy.random.Generator, default 0
            Seeds each band's bootstrap.

        Returns
        -------
        Interval
            `(low, high)`, each with the shape of `value`.
        """
        check_level(confidence_level)
        check_choice("method", method, ("robust", "conventional"))

        def ends(estimate: Estimate) -> Interval:
            return estimate.confidence_interval(
                confidence_level, method=method, simultaneous=simultaneous, rng=rng
            )

        return Interval(*self._gather(ends, np.nan, np.nan, apart=simultaneous))

    def to_frame(self, confidence_level: float = 0.95) -> Any:
        """Return the estimates as a long table.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The level of the robust interval.

        Returns
        -------
        pandas.DataFrame
            A row for each estimate. First come the fit's label, under the name of `by` or else
            "fit", and any `bandwidth` and `degree`. The columns of `Estimate.to_frame` follow.
        """
        fields = frame_fields(self, confidence_level)
        members = self._members
        table, count, is_shared = self._points
        shape = (count,) if is_shared else (len(self), *[1] * len(members.axes), count)
        names = members.schema.names or members.schema.labels
        points = {name: table.values(i).reshape(shape) for i, name in enumerate(names)}
        return long_frame(members, points, fields)

    def __len__(self) -> int:
        return len(self.value)

    def __repr__(self) -> str:
        axes = ", ".join(["fits", *(f"{name}s" for name in self._members.axes), "points"])
        asked = asked_for(self.derivative, self.log)
        return f"Estimates(shape={self.value.shape}, axes=({axes}){asked})"


def estimate_many(members: Members, points: ManyPoints, derivative: Any, log: bool) -> Estimates:
    """Computes every fit's values and standard errors. The result computes the rest on demand."""
    kept: list[list[RatioValues]] = []
    indices: set[MultiIndex] = set()

    def parts() -> Iterator[tuple[Piece, list[tuple[np.ndarray, np.ndarray]]]]:
        count = 0
        for piece, estimates in _solved(members.pieces(points, derivative), log):
            count += len(estimates) * len(estimates[0])
            if count <= _MOST_KEPT:
                kept.append(piece.evaluation.values())
            indices.add(estimates[0].derivative)
            yield piece, [(estimate.value, estimate.standard_error) for estimate in estimates]

    value, error = gather_arrays(members, points.each, parts(), (np.nan, np.nan))
    return Estimates(frozen(value), frozen(error), indices.pop(), log, members, points, kept)
