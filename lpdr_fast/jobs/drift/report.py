"""The drift report, and the forms that it is shown in."""

import math
import os
from dataclasses import dataclass, field
from typing import Any

from ...files import replacing
from ...inference.divergence import Divergence
from ...inference.markup import html_table
from ...plots.profiles import Profile
from . import verdict
from .findings import ColumnChange, Combination
from .ranking import FOLLOWS, STEADY

_MOST_LISTED = 12


@dataclass(frozen=True, eq=False, repr=False)
class DriftReport:
    """How the numerator, the new rows, differs from the denominator. It holds no rows.

    Attributes
    ----------
    pvalue : float
        Of `equality_test`, for the whole table.
    significance_level : float
        That `changed` is judged at.
    divergence : Divergence
        KL(new || old) in nats, with `confidence_interval()`.
    columns : tuple of ColumnChange
        Every column, the most responsible first.
    combinations : tuple of Combination
        Columns that changed in how they go together.
    rows : tuple of int
        Of the numerator and the denominator, without those of weight zero.
    permutations : int
        The test's relabellings. The least `pvalue` is 1 / (`permutations` + 1).
    """

    pvalue: float
    significance_level: float
    divergence: Divergence
    columns: tuple[ColumnChange, ...]
    combinations: tuple[Combination, ...]
    rows: tuple[int, int]
    permutations: int
    _profiles: dict[Any, Profile] = field(repr=False)  # of the leading columns, by name

    @property
    def changed(self) -> bool:
        """Whether `pvalue` is at most `significance_level`."""
        return self.pvalue <= self.significance_level

    @property
    def unused_columns(self) -> dict[Any, str]:
        """As `DensityRatio.unused_columns`. A change in their labels is not looked for."""
        return self.divergence.unused_columns

    @property
    def verdict(self) -> str:
        """Whether the table changed, where and by how much, in a few plain sentences."""
        return " ".join(self._sentences())

    def to_frame(self) -> Any:
        """The columns as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by column, the most responsible first, with the fields of `ColumnChange`.
        """
        import pandas as pd

        index = pd.Index([c.name for c in self.columns], name="column", tupleize_cols=False)
        return pd.DataFrame([c[1:] for c in self.columns], index, ColumnChange._fields[1:])

    def to_dict(self) -> dict[str, Any]:
        """The report in the types of JSON.

        Returns
        -------
        dict
            The attributes, `changed`, `verdict` and `unused_columns`. The divergence has its 95%
            interval as `low` and `high`; `high` is None for a lower bound. A name or level of
            another type is text.
        """
        (low, high), divergence = self.divergence.confidence_interval(), {**vars(self.divergence)}
        unused = divergence.pop("unused_columns")
        return _plain(
            {
                "changed": self.changed,
                "pvalue": self.pvalue,
                "significance_level": self.significance_level,
                "permutations": self.permutations,
                "verdict": self.verdict,
                "unused_columns": {str(name): form for name, form in unused.items()},
                "divergence": divergence | {"low": low, "high": high},
                "rows": dict(zip(("numerator", "denominator"), self.rows, strict=True)),
                "columns": [column._asdict() for column in self.columns],
                "combinations": [found._asdict() for found in self.combinations],
            }
        )

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, title: str = "Drift report"
    ) -> str:
        """The report as one page, with no scripts and no links to other files. Needs Jinja2.

        Parameters
        ----------
        path : path, optional
            Where to write it, in UTF-8.
        title : str, default "Drift report"

        Returns
        -------
        str
            The page.
        """
        from .page import render_page

        page = render_page(
            self._profiles,
            report=self,
            title=title,
            sentences=self._sentences(),
            pvalue=self._pvalue_text(),
            divergence=verdict.divergence_text(self.divergence),
        )
        if path is not None:
            with replacing(path) as draft:
                draft.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
        return page

    def plot(self, ax: Any = None, *, most: int = 12) -> Any:
        """Draw the leading columns' shares as bars, coloured by role.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
        most : int, default 12
            How many columns to draw.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from ...plots.ranking import plot_ranking

        shown = sorted(self.columns, key=lambda column: column.role == STEADY)[:most]
        return plot_ranking(
            [str(column.name) for column in shown],
            [column.share for column in shown],
            [column.role for column in shown],
            [_role_text(column) for column in shown],
            f"{verdict.headline(self.changed)} p = {self._pvalue_text()}",
            ax,
        )

    def _sentences(self) -> list[str]:
        found = [
            verdict.headline(self.changed),
            verdict.where(self.changed, self.columns),
            verdict.size(self.changed, self.divergence),
            verdict.left_out(self.unused_columns),
        ]
        return list(filter(None, found))

    def _pvalue_text(self) -> str:
        return f"{self.pvalue:.3g}" + " or less" * (self.pvalue * (self.permutations + 1) < 1.5)

    def _figures(self) -> str:
        value, interval = verdict.divergence_text(self.divergence)
        return f"p-value {self._pvalue_text()}; KL divergence {value} (95% interval {interval})"

    def _table(self) -> tuple[list[list[str]], list[str]]:
        """The header and rows, and the lines that come after them."""
        named = [column for column in self.columns if column.role != STEADY]
        rows = [
            [str(c.name), f"{c.share:.0%}", _role_text(c), c.description]
            for c in named[:_MOST_LISTED]
        ]
        more = [f"and {len(named) - len(rows):,} more columns"] * (len(named) > len(rows))
        header = [["column", "share", "role", "how"]] * bool(rows)
        return header + rows, more + [c.description for c in self.combinations[:_MOST_LISTED]]

    def __repr__(self) -> str:
        rows, after = self._table()
        name, role = (max((len(row[k]) for row in rows), default=0) for k in (0, 2))
        table = [f"{r[0]:<{name}}  {r[1]:>5}  {r[2]:<{role}}  {r[3]}".rstrip() for r in rows]
        parts = [*self._sentences(), self._figures()], table, after
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def _repr_html_(self) -> str:
        (headline, *rest), (rows, after) = self._sentences(), self._table()
        summary = html_table([headline], [[line] for line in (*rest, self._figures(), *after)])
        return f"<div>{summary}{html_table(rows[0], rows[1:]) if rows else ''}</div>"


def _role_text(column: ColumnChange) -> str:
    return f"follows {column.follows}" if column.role == FOLLOWS else column.role


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)
