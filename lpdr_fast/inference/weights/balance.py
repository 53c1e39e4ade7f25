"""The balance table: how alike two samples are in each column, before and after weighting."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from ...data.schema import Schema
from ..markup import html_facts, html_note, html_table, omitted_note, text_facts
from .entries import MISSING, NUMBER, RARE, SUM, WEIGHT, Entries, EntrySums

# A normal column's distance is 0.4 times a small shift, so this makes the two comparable.
_SHIFT_PER_DISTANCE = 2.5
_MOST_SHOWN = 25
_MOST_SHOWN_PER_COLUMN = 3  # This applies only if not all the entries fit.
_LONGEST_NAME = 48


@dataclass(frozen=True, eq=False, repr=False)
class Balance:
    """How alike two samples are, before and after weighting.

    Each array follows `columns`. Printing, `to_frame` and `plot` put the worst entry first.

    Attributes
    ----------
    columns : tuple of str
        The entries, in the columns' order. An entry is a numeric column, one level of a categorical
        column, its rare levels together, or a column's missing values ("gaps"). A periodic column
        has its cosine and its sine.
    owners : ndarray of int
        The position of each entry's column.
    balance_before, balance_after : ndarray
        The numerator's mean minus the denominator's, in pooled standard deviations.
    spread_before, spread_after : ndarray
        The numerator's standard deviation over the denominator's. It is NaN for a level, for
        missing values, for a periodic column, and for a column of two values, whose mean already
        fixes its spread.
    distance_before, distance_after : ndarray
        The Kolmogorov-Smirnov distance: the greatest difference between the two distribution
        functions, read at 255 quantiles. For a level or for missing values, it is the difference in
        shares.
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
        """Return the balance of every entry as a table, with the worst first.

        Entries are ranked by the greatest of three sizes after weighting: the difference in means,
        the logarithm of the ratio of spreads, and 2.5 times the distance.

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
            By default a new figure is made, with further panels for spreads and distances.

        Returns
        -------
        matplotlib.axes.Axes
            The panel of the means.
        """
        from ...plots.balance import plot_balance

        shown = self._shown()
        in_order = np.sort(shown)
        measures = np.array(list(self._measures().values()))[:, in_order].reshape(3, 2, -1)
        labels = [self._label(i) for i in in_order]
        legend = self._after_label()
        return plot_balance(labels, np.argsort(shown), measures, legend, self._omitted(), ax)

    def _after_label(self) -> str:
        return "after"

    def _facts(self) -> dict[str, Any]:
        """Returns the facts that a subclass prints above the table."""
        return {}

    def _measures(self) -> dict[str, np.ndarray]:
        kinds = "balance", "spread", "distance"
        names = [f"{kind}_{when}" for kind in kinds for when in ("before", "after")]
        return {name: getattr(self, name) for name in names}

    def _order(self) -> np.ndarray:
        """Returns the entries' positions, with the worst first."""
        with np.errstate(divide="ignore"):
            spread = np.log(self.spread_after)
        sizes = np.abs([self.balance_after, spread, _SHIFT_PER_DISTANCE * self.distance_after])
        # Entries that are exactly balanced are ordered by their imbalance before weighting.
        worst = np.fmax.reduce(sizes, initial=0).round(6)
        return np.lexsort([-np.abs(self.balance_before), -worst])

    def _shown(self) -> np.ndarray:
        """Returns the entries to print, so that one column's many levels do not hide the rest."""
        order = self._order()
        if len(order) <= _MOST_SHOWN:
            return order
        owners = self.owners[order]
        worst = [np.flatnonzero(owners == i)[:_MOST_SHOWN_PER_COLUMN] for i in np.unique(owners)]
        return order[np.sort(np.concatenate(worst))[:_MOST_SHOWN]]

    def _omitted(self) -> str:
        return omitted_note(len(self.columns) - len(self._shown()))

    def _label(self, i: int) -> str:
        name = " ".join(self.columns[i].split())
        half = _LONGEST_NAME // 2 - 2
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
        table = "\n".join([*lines, self._omitted()]).rstrip()
        facts = self._facts()
        return f"{text_facts(facts)}\n\n{table}" if facts else table

    def _repr_html_(self) -> str:
        header = ["balance, worst first", "mean difference before", "after"]
        header += ["ratio of spreads before", "after", "distance before", "after"]
        table = html_table(header, self._rows()) + html_note(self._omitted())
        facts = self._facts()
        return html_facts(facts) + table if facts else table


def _cell(value: float) -> str:
    if np.isnan(value):
        return ""
    # Adding 0.0 turns -0.0 into 0.0.
    return f"{round(value, 3) + 0.0:.3f}" if abs(value) < 100 else f"{value:.0e}"


def balance_of(
    schema: Schema, cut_points: np.ndarray, before: Sequence[EntrySums], after: Sequence[EntrySums]
) -> Balance:
    """Builds the table from both samples' sums, under their row weights and their final weights."""
    names, owners, kinds = Entries.of(schema)
    occurs = np.any([sums.moments[SUM] != 0 for sums in before], axis=0)
    is_shown = occurs | ~np.isin(kinds, (RARE, MISSING))
    is_number = kinds == NUMBER
    has_three_values = np.count_nonzero(np.diff(cut_points), axis=1) > 1
    has_spread = is_number & has_three_values[owners] & ~np.isin(owners, list(schema.periods))

    # The first axis is before or after, and the second is the sample.
    moments = np.array([[sums.moments for sums in pair] for pair in (before, after)])
    histograms = np.array([[sums.histograms for sums in pair] for pair in (before, after)])
    with np.errstate(divide="ignore", invalid="ignore"):
        means, squares = np.moveaxis(moments[:, :, SUM:] / moments[:, :, [WEIGHT]], 2, 0)
        variances = np.maximum(squares - means**2, 0)
        differences = means[:, 0] - means[:, 1]
        # A share of 1 in both samples may differ by rounding.
        differences[abs(differences) < 1e-12 * abs(means[:, 0])] = 0
        pooled = np.sqrt(variances[0].mean(0))
        # An entry with no spread is either perfectly balanced or infinitely far from it.
        pooled = np.where(pooled > 0, pooled, np.where(differences[0] == 0, np.inf, 0))
        standardised = differences / pooled
        spreads = np.where(has_spread, np.sqrt(variances[:, 0] / variances[:, 1]), np.nan)
        cdfs = histograms.cumsum(-1) / histograms.sum(-1, keepdims=True)
    column_distances = np.abs(cdfs[:, 0] - cdfs[:, 1]).max(-1)
    distances = np.where(is_number, column_distances[:, owners], abs(differences))
    return Balance(
        tuple(compress(names, is_shown)),
        owners[is_shown],
        *np.vstack([standardised, spreads, distances])[:, is_shown],
    )
