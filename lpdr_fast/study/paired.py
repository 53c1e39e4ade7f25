"""Compares the results of several estimators on the same samples."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from .display import TableRows, as_html, as_text
from .records import Difference, mean_with_error
from .results import Size, Study

if TYPE_CHECKING:
    import pandas as pd

_DIFFERENCES = "Risk less the baseline's, on the same samples"


class PairedStudy(Mapping[str, Study]):
    """The result of `run` for several estimators: a mapping from each name to its `Study`.

    The plots take it as it is.

    Parameters
    ----------
    studies : mapping of str to Study
        The studies, which must have the same problem, seed, sizes, replicates and targets.
    settings : mapping of str to dict, optional
        For each name, the options that set it apart. They become columns of the table.
    """

    def __init__(
        self, studies: Mapping[str, Study], settings: Mapping[str, dict[str, Any]] | None = None
    ) -> None:
        self._studies, self._settings = dict(studies), dict(settings or {})
        if len({(s.sizes, s.targets, s.values.shape) for s in self.values()}) != 1:
            raise ValueError("paired studies need the same sizes, replicates and targets")

    def __getitem__(self, name: str) -> Study:
        if name not in self._studies:
            raise KeyError(f"estimator must be one of {tuple(self)}, not {name!r}")
        return self._studies[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._studies)

    def __len__(self) -> int:
        return len(self._studies)

    def difference(
        self, estimator: str, baseline: str, target: str | None = None, *, size: Size | None = None
    ) -> Difference:
        """Returns one estimator's risk minus another's.

        Both saw the same samples, so the difference often has a far smaller error than either risk.

        Parameters
        ----------
        estimator, baseline : str
            Their names.
        target : str, optional
            The name of a point or a loss. It may be left out if there is only one.
        size : int or (int, int), optional
            One of the sample sizes, by default the last.

        Returns
        -------
        Difference
            The mean difference, over the replicates in which neither failed.
        """
        ours, theirs = (self[n].draws(target, size=size)["loss"] for n in (estimator, baseline))
        worked = ~np.isnan(ours) & ~np.isnan(theirs)
        with np.errstate(invalid="ignore"):  # both losses may be infinite
            differences = (ours - theirs)[worked]
        summary = self[baseline].summary(target, size=size)
        return Difference(
            estimator,
            baseline,
            summary.target,
            summary.n,
            summary.m,
            len(differences),
            *mean_with_error(differences),
        )

    def differences(self, baseline: str | None = None) -> list[dict[str, Any]]:
        """Returns a tidy table of every other estimator's difference from one baseline.

        Parameters
        ----------
        baseline : str, optional
            The baseline's name. By default it is the first estimator.

        Returns
        -------
        list of dict
            The fields of a `Difference`, for each target, size and estimator.
        """
        baseline = next(iter(self)) if baseline is None else baseline
        return [
            asdict(self.difference(name, baseline, target, size=size))
            for target in self[baseline].targets
            for size in self[baseline].sizes
            for name in self
            if name != baseline
        ]

    def table(self) -> list[dict[str, Any]]:
        """Returns the summaries of all the estimators as a tidy table.

        Returns
        -------
        list of dict
            `estimator`, any settings, and the fields of a `Summary`, for each target, size and
            estimator.
        """
        keys = {name: {"estimator": name} | self._settings.get(name, {}) for name in self}
        tables = [[keys[name] | row for row in study.table()] for name, study in self.items()]
        return [row for rows in zip(*tables, strict=True) for row in rows]

    def to_frame(self, *, replicates: bool = False) -> "pd.DataFrame":
        """Returns the results of all the estimators as a data frame, as `Study.to_frame` does.

        Parameters
        ----------
        replicates : bool, default False
            Give a row for each replicate, and not their summaries.

        Returns
        -------
        pandas.DataFrame
            Its first column is `estimator`.
        """
        import pandas as pd

        if not replicates:
            return pd.DataFrame(self.table())
        frames = {name: study.to_frame(replicates=True) for name, study in self.items()}
        frame = pd.concat(frames, names=["estimator"]).reset_index(0).reset_index(drop=True)
        if not self._settings:
            return frame
        return frame.join(pd.DataFrame.from_dict(self._settings, "index"), on="estimator")

    def _shown(self) -> tuple[TableRows, TableRows]:
        """Returns the rows to print, first of the summaries and then of the differences."""
        if not self._settings:
            return self.table(), self.differences()
        # A grid of settings has no baseline, and its settings make the names redundant.
        return [{key: row[key] for key in row if key != "estimator"} for row in self.table()], []

    def __repr__(self) -> str:
        table, rows = self._shown()
        return as_text(table) + (f"\n\n{_DIFFERENCES}:\n{as_text(rows)}" if rows else "")

    def _repr_html_(self) -> str:
        table, rows = self._shown()
        return as_html(table) + (as_html(rows, _DIFFERENCES) if rows else "")
