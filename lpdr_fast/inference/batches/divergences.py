"""The divergences of many fits, gathered into arrays."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...engine.progress import progress_bar
from ..divergence import Divergence, check_kind, divergence_interval, divergence_of
from ..estimate import frozen
from ..intervals import Interval
from ..overlap import Overlap
from .estimates import long_frame
from .members import Members, forget_trees

_FIELDS = "value", "standard_error", "uncovered_share", "is_lower_bound"


@dataclass(frozen=True, eq=False)
class Divergences:
    """How far f is from g in each of many pairs, as `Fits.divergence` gives it.

    The arrays are as in `Divergence`, and have the shape (fits,), with an axis for any `bandwidths`
    and then one for any `degrees`. Indexing with a whole number for each axis gives a `Divergence`.

    Attributes
    ----------
    kind : str
        "kl", "hellinger", "chi2" or "jensen_shannon".
    value, standard_error, uncovered_share : ndarray
        They are NaN for a fit that failed.
    is_lower_bound : ndarray of bool
        Whether the truth may be far greater.
    """

    kind: str
    value: np.ndarray
    standard_error: np.ndarray
    uncovered_share: np.ndarray
    is_lower_bound: np.ndarray
    _members: Members = field(repr=False)

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        """Return an interval for each divergence.

        Parameters
        ----------
        confidence_level : float, default 0.95
            Between 0 and 1.

        Returns
        -------
        Interval
            `(low, high)`, each with the shape of `value`. `high` is infinite for a lower bound.
        """
        return divergence_interval(self, confidence_level)

    def to_frame(self, confidence_level: float = 0.95) -> Any:
        """Return the divergences as a table.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The level of the interval.

        Returns
        -------
        pandas.DataFrame
            A row for each divergence, with the fit's label, any `bandwidth` and `degree`, the
            attributes, and the interval's `low` and `high`.
        """
        fields = {name: getattr(self, name) for name in _FIELDS}
        fields |= self.confidence_interval(confidence_level)._asdict()
        return long_frame(self._members, {}, fields)

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, index: Any) -> Divergence:
        if np.ndim(self.value[index]):
            raise TypeError(f"index with one whole number for each axis of {self.value.shape}")
        return Divergence(self.kind, *(getattr(self, name)[index].item() for name in _FIELDS))


def divergences_of(members: Members, kind: str, rng: Any) -> tuple[Divergences, dict[int, Overlap]]:
    """Returns every fit's divergence, and the overlap of each fit in which it is poor."""
    check_kind(kind)
    table = np.full((len(_FIELDS), len(members.labels), len(members.grid)), np.nan)
    fits, overlaps = members.fitted(), {}
    with progress_bar(members.progress, len(fits), "divergences", counted=True) as advance:
        for fit in fits:
            for place in range(len(members.grid)):
                fitted, _ = members.model(fit, place)
                divergence = divergence_of(fitted, kind, rng)
                table[:, fit, place] = [getattr(divergence, name) for name in _FIELDS]
                forget_trees(fitted)
                if fitted.overlap.is_poor:
                    overlaps[fit] = fitted.overlap
            advance(1)
    value, error, uncovered, is_bound = frozen(table).reshape(-1, *members.shape)
    return Divergences(kind, value, error, uncovered, frozen(is_bound == 1), members), overlaps
