"""The result of monitoring, and the forms that it is shown in."""

import datetime
import os
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...data.labels import label_key
from ...phrases import listing
from ...plots.trend import lay_out_grid, lay_out_trend
from ..drift import verdict
from ..drift.rendering import json_types, notebook_html, text_table, write_page
from ..drift.report import DriftReport
from .comparisons import Comparisons
from .judging import Judgement

_MOST_LISTED = 30  # If there are more batches, the summary lists the alarms and the latest.
_PICTURES = 2  # A batch that differs gets this many on the page, and an alarm twice as many.


class BatchChange(NamedTuple):
    """How one batch differs from the reference.

    Attributes
    ----------
    label : hashable
        Its value in the column `by`, or its key or position among the tables that were given.
    rows : int
        Its number of rows, not counting those of weight zero.
    divergence, low, high : float
        The size of its change and a 95% interval. It is the part of KL(batch || reference), in
        nats, that shows in the columns' shapes and their correlations.
    limit : float
        The divergence above which a batch of this size is unusual; NaN if the test judges it.
    pvalue : float
        The chance that a usual batch differs as much. If the reference has no batches of its own,
        it is the p-value of the equality test.
    alarm : bool
        Whether `pvalue` is at most the significance level over the number of batches, or it has
        `mismatched_columns`.
    columns : tuple
        Up to three leading columns. Empty if it differs no more than sampling noise explains.
    unusual_columns : tuple
        The columns that changed far more than they do between the reference's own batches.
    mismatched_columns : dict
        For each column that could not be compared: "appeared", "vanished" or "retyped".
    """

    label: Any
    rows: int
    divergence: float
    low: float
    high: float
    limit: float
    pvalue: float
    alarm: bool
    columns: tuple[Any, ...]
    unusual_columns: tuple[Any, ...]
    mismatched_columns: dict[Any, str]


@dataclass(frozen=True, eq=False, repr=False)
class Monitor:
    """How each batch differs from the reference. It keeps their rows, for `report` and the page.

    Attributes
    ----------
    batches : tuple of BatchChange
        The findings on each batch, in the order of their labels.
    by : hashable or None
        The column that said which batch each row is in.
    significance_level : float
        The chance of any false alarm, over all the batches.
    reference_batches : int
        How many of the reference's own batches showed what is usual; 0 if the test judged.
    unused_columns : dict
        The columns whose labels are too rare to compare, as in `DensityRatio.unused_columns`.
    """

    batches: tuple[BatchChange, ...]
    by: Any
    significance_level: float
    reference_batches: int
    unused_columns: dict[Any, str]
    _judged: Judgement
    _comparisons: Comparisons
    _reports: dict[tuple[int, int], DriftReport] = field(default_factory=dict)

    @property
    def alarms(self) -> tuple[Any, ...]:
        """The labels of the batches that raised an alarm."""
        return tuple(batch.label for batch in self.batches if batch.alarm)

    @property
    def verdict(self) -> str:
        """Which batches raised an alarm, and how they were judged, in a few plain sentences."""
        return " ".join(self._sentences())

    def report(self, label: Any, *, examples: int = 0) -> DriftReport:
        """Return one batch's drift report, as `compare` makes it. It is made on first use.

        Its p-value is that of the equality test. So a batch that differs only as much as batches
        usually do raises no alarm here, but counts as `changed` there.

        Parameters
        ----------
        label : hashable
            The batch's label. A date may be given as text.
        examples : int, default 0
            How many of the batch's most changed rows to show, by their positions in it.

        Returns
        -------
        DriftReport
        """
        labels = [batch.label for batch in self.batches]
        keys = list(map(label_key, labels))
        if label not in labels and label_key(label) not in keys:
            raise KeyError(f"there is no batch {label!r}; there are {listing(labels, 12)}")
        k = labels.index(label) if label in labels else keys.index(label_key(label))
        if (k, examples) not in self._reports:
            self._reports[k, examples] = self._comparisons.report(k, self._title(k), examples)
        return self._reports[k, examples]

    def to_frame(self) -> Any:
        """Return the findings on the batches as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by batch, with the fields of `BatchChange`.
        """
        import pandas as pd

        name = "batch" if self.by is None else self.by
        index = pd.Index([batch.label for batch in self.batches], name=name, tupleize_cols=False)
        return pd.DataFrame([batch[1:] for batch in self.batches], index, BatchChange._fields[1:])

    def to_grid(self) -> Any:
        """Return the divergence of each column by itself, in each batch.

        Returns
        -------
        pandas.DataFrame
            A row for each batch, and a column for each of the reference's columns or groups.
        """
        import pandas as pd

        names = pd.Index(self._judged.names, tupleize_cols=False)
        return pd.DataFrame(self._judged.divergences[:, 1:], self.to_frame().index, names)

    def to_dict(self) -> dict[str, Any]:
        """Return the result in the types of JSON.

        Returns
        -------
        dict
            The attributes, `alarms`, `verdict`, and `changed`, which says whether there is any
            alarm. A label or name of another type is text, and NaN is None.
        """
        return json_types(
            {
                "changed": bool(self.alarms),
                "alarms": self.alarms,
                "verdict": self.verdict,
                "by": self.by,
                "significance_level": self.significance_level,
                "reference_batches": self.reference_batches,
                "unused_columns": self.unused_columns,
                "batches": [batch._asdict() for batch in self.batches],
            }
        )

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, title: str = "Drift monitor"
    ) -> str:
        """Write the result as one page, with no scripts and no links to other files. Needs Jinja2.

        It has the trend, the alarms, a grid of columns by batches, and a report on each batch.

        Parameters
        ----------
        path : path, optional
            Where to write it, in UTF-8.
        title : str, default "Drift monitor"
            The page's title, which joins the headline.

        Returns
        -------
        str
            The page.
        """
        places = range(len(self.batches))
        figures = np.array([(b.divergence, b.low, b.high, b.limit) for b in self.batches]).T
        lows = dict(zip(self._judged.names, self._judged.lows[:, 1:].T, strict=True))
        return write_page(
            __package__,
            "monitor.html",
            path,
            monitor=self,
            title=title,
            sentences=self._sentences(),
            reference_rows=self._comparisons.all_levels.samples[1].rows,
            trend=lay_out_trend(list(map(self._label, places)), *figures),
            grid=lay_out_grid(lows, list(map(self._marks, places))),
            reports=list(map(self._section, places)),
        )

    def _marks(self, k: int) -> dict[Any, str]:
        """Returns the columns behind batch `k`'s alarm, each with "alarm" or its mismatch."""
        batch, groups = self.batches[k], self._comparisons.groups
        blamed = (batch.unusual_columns or batch.columns) if self._judged.is_unusual[k] else ()
        marks = dict.fromkeys(blamed, "alarm") | batch.mismatched_columns
        return {groups.get(name, name): mark for name, mark in marks.items()}

    def _section(self, k: int) -> dict[str, Any]:
        """Returns what the page says of batch `k`."""
        batch, differs = self.batches[k], bool(self._judged.differs[k])
        description = self._comparisons.description(k, differs)
        sentences = [
            verdict.mismatched(description.columns),
            self._against_usual(k) if self.reference_batches and differs else "",
            verdict.where(differs, description.columns),
        ]
        pictures = 0
        if differs:
            pictures = 2 * _PICTURES if batch.alarm else _PICTURES
        return {
            "title": self._title(k),
            "figures": _figures(batch),
            "text": " ".join(sentence for sentence in sentences if sentence),
            "differs": differs,
            "columns": description.columns,
            "combinations": description.combinations,
            "profiles": description.profiles(self._comparisons.options.workers, pictures),
        }

    def _against_usual(self, k: int) -> str:
        """Says whether batch `k` differs more than the reference's own batches do."""
        if not self._judged.is_unusual[k]:
            return "It differs from the reference, but by no more than is usual for a batch."
        sentence = "It differs from the reference by more than is usual for a batch"
        if columns := self.batches[k].unusual_columns:
            sentence += f", especially in {listing(columns)}"
        return f"{sentence}."

    def _label(self, k: int) -> str:
        """Returns the label of batch `k`, or its position if it holds too few people."""
        label = self.batches[k].label
        if not self._judged.can_be_named[k]:
            return f"#{k + 1}"
        return label_key(label) if isinstance(label, datetime.date) else str(label)

    def _title(self, k: int) -> str:
        """Returns a title such as "week 7". A label of words, or a date, speaks for itself."""
        label = self._label(k)
        if not label.lstrip("#").replace(".", "").isdigit():
            return label
        noun = "batch" if self.by is None or label.startswith("#") else self.by
        return f"{noun} {label}"

    def _sentences(self) -> list[str]:
        alarms = [k for k, batch in enumerate(self.batches) if batch.alarm]
        count, advice = len(self.batches), []
        batches = f"{count:,} {_batch_noun(count)}"
        if not alarms:
            headline = f"No alarm in {batches}."
        elif len(alarms) == count > 1:
            headline = f"All {batches} raised an alarm."
        else:
            headline = f"{len(alarms):,} of {batches} raised an alarm."
            advice.append(f"See {listing(map(self._title, alarms))}.")
        if blamed := Counter(name for k in alarms for name in self._marks(k)):
            advice.append(f"Look first at {listing(name for name, _ in blamed.most_common())}.")
        if self.reference_batches:
            method = (
                f"against how far the reference's own {self.reference_batches:,} batches differ"
            )
        else:
            method = "by the equality test, which finds any difference beyond sampling noise"
        sentences = [
            headline,
            " ".join(advice),
            f"Each batch is judged {method}.",
            verdict.left_out(self.unused_columns),
        ]
        return [sentence for sentence in sentences if sentence]

    def _table(self) -> list[list[str]]:
        """Returns a header, and a row for each batch that is listed."""
        noun = "batch" if self.by is None else str(self.by)
        rows = [[noun, "rows", "divergence", "95% interval", "alarm", "leading columns"]]
        by_priority = sorted(range(len(self.batches)), key=lambda k: (self.batches[k].alarm, k))
        for k in sorted(by_priority[-_MOST_LISTED:]):
            batch = self.batches[k]
            roles, alarm = batch.mismatched_columns, "ALARM" if batch.alarm else ""
            names = ", ".join(f"{n} ({roles[n]})" if n in roles else str(n) for n in batch.columns)
            rows.append([self._label(k), f"{batch.rows:,}", *_figures(batch), alarm, names])
        return rows

    def _further_lines(self) -> list[str]:
        unlisted = len(self.batches) - _MOST_LISTED
        return [f"and {unlisted:,} more {_batch_noun(unlisted)}"] if unlisted > 0 else []

    def __repr__(self) -> str:
        table = text_table(self._table())
        return "\n".join([*self._sentences(), "", *table, *self._further_lines()])

    def _repr_html_(self) -> str:
        return notebook_html([*self._sentences(), *self._further_lines()], self._table())


def _batch_noun(count: int) -> str:
    return "batch" if count == 1 else "batches"


def _figures(batch: BatchChange) -> tuple[str, str]:
    """Returns the divergence and its interval, to the digits that the interval's width needs."""
    digits = int(np.clip(1 - np.floor(np.log10(batch.high - batch.low + 1e-9)), 3, 5))
    return f"{batch.divergence:.{digits}f}", f"{batch.low:.{digits}f} to {batch.high:.{digits}f}"
