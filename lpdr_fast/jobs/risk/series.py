"""Defines `RiskMaps`, a finished series of risk maps over time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...inference.markup import html_facts
from .result import RiskMap
from .times import TimeSlices, text_of

_PANELS = 8


@dataclass(frozen=True, eq=False, repr=False)
class RiskMaps:
    """Risk over space and time: a `RiskMap` for each period, on one grid and from one search.

    Attributes
    ----------
    maps : tuple of RiskMap
        The map of each period, in order.
    conditional : bool
        Whether cases are compared with the controls of their own period.
    """

    maps: tuple[RiskMap, ...]
    conditional: bool
    _slices: TimeSlices

    @property
    def times(self) -> np.ndarray:
        """The time at which each period begins."""
        return np.array([risk.period[0] for risk in self.maps])

    def at(self, time: Any) -> RiskMap:
        """Return the map of the period that holds a time.

        Parameters
        ----------
        time : number, date, duration or text
            A time of the same kind as the rows' times, between the first and the last of them.

        Returns
        -------
        RiskMap
            Its simultaneous p-values allow for the search over all places and times.
        """
        slices = self._slices.find(time)
        if len(slices) != 1:
            raise ValueError(f"at takes one time, got {len(slices)}")
        return self.maps[slices[0]]

    def significant(
        self, alpha: float = 0.05, *, simultaneous: bool = True, side: str = "excess"
    ) -> np.ndarray:
        """Mark where and when the risk departs from the average.

        Parameters
        ----------
        alpha, simultaneous, side
            As in `RiskMap.significant`.

        Returns
        -------
        ndarray of bool, of shape (len(times), len(y), len(x))
        """
        return np.array(
            [risk.significant(alpha, simultaneous=simultaneous, side=side) for risk in self.maps]
        )

    def when(self, alpha: float = 0.05, *, simultaneous: bool = True, side: str = "excess") -> str:
        """Say in words at which times some place is significant.

        Parameters
        ----------
        alpha, simultaneous, side
            As in `RiskMap.significant`.

        Returns
        -------
        str
            Such as "from 1912 to 1956, from 1996 to 2005", or "at no time".
        """
        is_marked = self.significant(alpha, simultaneous=simultaneous, side=side).any((1, 2))
        runs = np.flatnonzero(np.diff(is_marked, prepend=False, append=False)).reshape(-1, 2)
        return ", ".join(f"from {self._span_text(*run)}" for run in runs) or "at no time"

    def contours(
        self,
        alpha: float = 0.05,
        *,
        times: Any = None,
        simultaneous: bool = True,
        side: str = "excess",
    ) -> dict[str, Any]:
        """Return the significant areas as GeoJSON, each with its period's `start` and `end`.

        Parameters
        ----------
        times : array_like, optional
            Keep only the periods that hold these times. By default, all are kept.
        alpha, simultaneous, side
            As in `RiskMap.contours`.

        Returns
        -------
        dict
            One FeatureCollection, ready for `json.dump`.
        """
        parts = [
            risk.contours(alpha, simultaneous=simultaneous, side=side)
            for risk in self._chosen(times)
        ]
        return parts[0] | {"features": [area for part in parts for area in part["features"]]}

    def table(
        self, *, times: Any = None, simultaneous: bool = True, side: str = "excess"
    ) -> dict[str, np.ndarray]:
        """Return flat columns, with a row for each period and grid point that is not masked.

        Parameters
        ----------
        times : array_like, optional
            Keep only the periods that hold these times. By default, all are kept.
        simultaneous, side
            As in `RiskMap.table`.

        Returns
        -------
        dict of ndarray
            `time`, at which the period begins, and the columns of `RiskMap.table`.
        """
        maps = self._chosen(times)
        parts = [risk.table(simultaneous=simultaneous, side=side) for risk in maps]
        starts = np.array([risk.period[0] for risk in maps])
        table = {"time": starts.repeat([len(part["x"]) for part in parts])}
        return table | {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def to_frame(
        self, *, times: Any = None, simultaneous: bool = True, side: str = "excess"
    ) -> Any:
        """Return the columns of `table` as a frame.

        Parameters
        ----------
        times, simultaneous, side
            As in `table`.

        Returns
        -------
        pandas.DataFrame
        """
        import pandas as pd

        return pd.DataFrame(self.table(times=times, simultaneous=simultaneous, side=side))

    def plot(
        self,
        times: Any = None,
        *,
        figure: Any = None,
        alpha: float = 0.05,
        simultaneous: bool = True,
        side: str = "excess",
        limit: float | None = None,
    ) -> Any:
        """Draw small multiples, on one scale of colours. Needs the `plot` extra.

        Parameters
        ----------
        times : array_like, optional
            Draw the periods that hold these. By default, the periods are divided into eight runs,
            and of each the one with the most significant cells is drawn.
        figure : matplotlib.figure.Figure, optional
            It is cleared and resized. By default, a new one.
        alpha, simultaneous, side, limit
            As in `RiskMap.plot`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from ...plots.maps import draw_maps

        maps = self._chosen(times)
        if times is None:
            marked = self.significant(alpha, simultaneous=simultaneous, side=side).sum((1, 2))
            runs = np.array_split(np.arange(len(maps)), min(_PANELS, len(maps)))
            runs = [np.roll(run, -(len(run) // 2)) for run in runs]  # A tie goes to the middle.
            maps = [maps[run[marked[run].argmax()]] for run in runs]
        return draw_maps(figure, [risk._picture(alpha, simultaneous, side, limit) for risk in maps])

    def _chosen(self, times: Any) -> list[RiskMap]:
        if times is None:
            return list(self.maps)
        slices = self._slices.find(times)
        if not len(slices):
            raise ValueError("times is empty; leave it out for all the periods")
        return [self.maps[i] for i in dict.fromkeys(slices)]

    def _span_text(self, first: int, stop: int) -> str:
        return " to ".join(map(text_of, self._slices.span(first, stop)))

    def __repr__(self) -> str:
        first, phases = self.maps[0], len({risk.phase for risk in self.maps})
        return (
            f"RiskMaps({len(first.x)} x {len(first.y)}, {len(self.maps)} periods from "
            f"{self._span_text(0, len(self.maps))}, phases={phases}, "
            f"conditional={self.conditional}, test_radius={first.test_radius:.4g})"
        )

    def _repr_html_(self) -> str:
        first = self.maps[0]
        starts = np.unique([risk.phase[0] for risk in self.maps])
        facts = {
            "Risk over space and time": "{:,} cases, {:,} controls".format(*first.sizes),
            "periods": f"{len(self.maps)}, from {self._span_text(0, len(self.maps))}",
            "risk": "conditional on the time" if self.conditional else "joint in space and time",
            "the map changes": ", ".join(map(text_of, starts[1:])) or "at no time",
        }
        for side in "excess", "deficit":
            facts[side] = f"{self.when(side=side)} (5% level, all places and times)"
        return html_facts(facts)
