"""How alike two samples are, column by column, before and after weighting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.schema import Schema
from .entries import GAP, NUMBER, RARE, SUM, WEIGHT, Entries, EntrySums
from .markup import html_table

_SHIFT_PER_DISTANCE = 2.5  # a normal column that moves by a little has 0.4 of that as its distance
_MOST_SHOWN = 25
_SHOWN_OF_A_COLUMN = 3  # where not all entries fit
_LONGEST_NAME = 48


@dataclass(frozen=True, eq=False, repr=False)
class Balance:
    """How alike two samples are, before and after weighting.

    Each array follows `columns`. Printing, `to_frame` and `plot` put the worst entry first.

    Attributes
    ----------
    columns : tuple of str
        The entries, in the columns' order: a numeric column, each level of a categorical one,
        its rare levels together, and a column's gaps. A periodic column has its cosine and sine.
    owners : ndarray of int
        The place of each entry's column.
    balance_before, balance_after : ndarray
        The numerator's mean minus the denominator's, in pooled standard deviations.
    spread_before, spread_after : ndarray
        The numerator's standard deviation over the denominator's. NaN for a level, for gaps, for
        a periodic column, and for a column of two values, whose mean says all.
    distance_before, distance_after : ndarray
        The greatest gap between the two distribution functions (Kolmogorov and Smirnov's), read
        at 255 quantiles. For a level or for gaps, the difference in shares.
    """

    columns: tuple[str, ...]
    owners: np.ndarray
    balance_before: np.ndarray
    balance_after: np.ndarray
    spread_before: np.ndarray
    spread_after: np.ndarray
    distance_before: np.ndarray
    distance_after: np.ndarray

    def to_frame(self) -> Any:
        """The balance of every entry, the worst first.

        An entry is as bad as the greatest of its difference in means, the logarithm of its ratio
        of spreads, and 2.5 times its distance, all after weighting.

        Returns
        -------
        pandas.DataFrame
            Indexed by entry, with a column for each of the six arrays of balance.
        """
        import pandas as pd

        index = pd.Index(self.columns, name="column")
        return pd.DataFrame(self._measures(), index).iloc[self._order()]

    def plot(self, ax: Any = None) -> Any:
        """Draw the worst entries' differences in means, before and after weighting.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default a new figure, with further panels for spreads and distances.

        Returns
        -------
        matplotlib.axes.Axes
            That of the means.
        """
        from ..plots.balance import plot_balance

        shown = self._shown()
        places = np.sort(shown)
        measures = np.array(list(self._measures().values()))[:, places].reshape(3, 2, -1)
        labels = [self._label(i) for i in places]
        return plot_balance(labels, np.argsort(shown), measures, self._after(), self._rest(), ax)

    def _after(self) -> str:
        return "after"

    def _measures(self) -> dict[str, np.ndarray]:
        kinds = "balance", "spread", "distance"
        names = [f"{kind}_{when}" for kind in kinds for when in ("before", "after")]
        return {name: getattr(self, name) for name in names}

    def _order(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            spread = np.log(self.spread_after)
        sizes = np.abs([self.balance_after, spread, _SHIFT_PER_DISTANCE * self.distance_after])
        # Entries that are exactly balanced are ordered by what was mended.
        worst = np.fmax.reduce(sizes, initial=0).round(6)
        return np.lexsort([-np.abs(self.balance_before), -worst])

    def _shown(self) -> np.ndarray:
        """One column's many levels must not hide the other columns."""
        order = self._order()
        if len(order) <= _MOST_SHOWN:
            return order
        owners = self.owners[order]
        firsts = [np.flatnonzero(owners == i)[:_SHOWN_OF_A_COLUMN] for i in np.unique(owners)]
        return order[np.sort(np.concatenate(firsts))[:_MOST_SHOWN]]

    def _rest(self) -> str:
        left = len(self.columns) - len(self._shown())
        return f"and {left:,} more, in to_frame()" * bool(left)

    def _label(self, i: int) -> str:
        name, half = " ".join(self.columns[i].split()), _LONGEST_NAME // 2 - 2
        return name if len(name) <= _LONGEST_NAME else f"{name[:half]}...{name[-half:]}"

    def _rows(self) -> list[list[str]]:
        measures = self._measures().values()
        return [[self._label(i), *(_cell(values[i]) for values in measures)] for i in self._shown()]

    def __repr__(self) -> str:
        rows = [["balance, worst first", *["before", "after"] * 3], *self._rows()]
        width = max(len(row[0]) for row in rows)
        titles = "mean difference", "ratio of spreads", "distance"
        lines = [" " * width + "".join(f"{title:>18}" for title in titles)]
        lines += [row[0].ljust(width) + ("{:>10}{:>8}" * 3).format(*row[1:]) for row in rows]
        return "\n".join([*lines, self._rest()]).rstrip()

    def _repr_html_(self) -> str:
        header = ["balance, worst first", "mean difference before", "after"]
        header += ["ratio of spreads before", "after", "distance before", "after"]
        return html_table(header, self._rows()) + f"<p>{self._rest()}</p>" * bool(self._rest())


def _cell(value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{round(value, 3) + 0.0:.3f}" if abs(value) < 100 else f"{value:.0e}"


def balance_of(
    schema: Schema, marks: np.ndarray, before: Sequence[EntrySums], after: Sequence[EntrySums]
) -> Balance:
    """From both samples' sums, under their row weights alone and under their final weights."""
    names, owners, kinds = Entries.of(schema)
    is_number = kinds == NUMBER
    shown = ~np.isin(kinds, (RARE, GAP)) | np.any([s.moments[SUM] != 0 for s in before], axis=0)
    has_spread = is_number & (np.count_nonzero(np.diff(marks), axis=1) > 1)[owners]
    has_spread &= ~np.isin(owners, list(schema.periods))
    with np.errstate(divide="ignore", invalid="ignore"):
        # The axes are before or after, then the sample.
        moments, histograms = (
            np.array([[sums[k] for sums in pair] for pair in (before, after)]) for k in (0, 1)
        )
        means, squares = np.moveaxis(moments[:, :, SUM:] / moments[:, :, [WEIGHT]], 2, 0)
        variances, gaps = np.maximum(squares - means**2, 0), means[:, 0] - means[:, 1]
        gaps[abs(gaps) < 1e-12 * abs(means[:, 0])] = 0  # a share of 1 in both, but for rounding
        pooled = np.sqrt(variances[0].mean(0))
        pooled = np.where(pooled > 0, pooled, np.where(gaps[0] == 0, np.inf, 0))
        differences = gaps / pooled
        spreads = np.where(has_spread, np.sqrt(variances[:, 0] / variances[:, 1]), np.nan)
        below = histograms.cumsum(-1) / histograms.sum(-1, keepdims=True)
    distances = np.where(is_number, np.abs(below[:, 0] - below[:, 1]).max(-1)[:, owners], abs(gaps))
    return Balance(
        tuple(name for name, is_shown in zip(names, shown, strict=True) if is_shown),
        owners[shown],
        *np.vstack([differences, spreads, distances])[:, shown],
    )
