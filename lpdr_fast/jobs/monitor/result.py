"""The result of monitoring, and the forms that it is shown in."""

import datetime
import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...data.labels import label_key
from ...inference.markup import html_table
from ...phrases import listing
from ...plots.trend import lay_out_grid, lay_out_trend
from ..drift import verdict
from ..drift.page import write_page
from ..drift.report import DriftReport, plain, text_table
from .comparisons import Comparisons
from .judging import Judgement

_MOST_LISTED = 30  # batches in the summary; of more, it lists the alarms and the latest
_PICTURES = 2  # in the page's report of a batch that differs, and as many again for an alarm


class BatchChange(NamedTuple):
    """One batch against the reference.

    Attributes
    ----------
    label : hashable
        Its value in the column `by`, or its key or position among the tables that were given.
    rows : int
        Without those of weight zero.
    divergence, low, high : float
        The size of its change and a 95% interval. It is the part of KL(batch || reference), in
        nats, that shows in the columns' shapes and their correlations.
    limit : float
        The divergence above which a batch of this size is unusual; NaN if the test judges it.
    pvalue : float
        The chance that a usual batch differs as much, or else that of the equality test.
    alarm : bool
        Whether `pvalue` is at most the significance level over the number of batches, or it has
        `mismatched_columns`.
    columns : tuple
        Up to three leading columns. Empty if it differs no more than sampling noise explains.
    unusual_columns : tuple
        Those that changed far more than they do between the reference's own batches.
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
        In the order of their labels.
    by : hashable or None
        The column that they were told apart by.
    significance_level : float
        The chance of any false alarm, over all the batches.
    reference_batches : int
        How many of the reference's own batches showed what is usual; 0 if the test judged.
    unused_columns : dict
        As `DensityRatio.unused_columns`. A change in their rare labels is not looked for.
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
        """One batch's drift report, as `compare` makes it. It is made when first asked for.

        Its p-value is the test's, so a batch that differs as usual is `changed` there.

        Parameters
        ----------
        label : hashable
            The batch's. A date may be given as text.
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
            more = {"periods": (self._title(k), "the reference"), "examples": examples}
            self._reports[k, examples] = self._comparisons.report(k, **more)
        return self._reports[k, examples]

    def to_frame(self) -> Any:
        """The batches as a table.

        Returns
        -------
        pandas.DataFrame
            Indexed by batch, with the fields of `BatchChange`.
        """
        import pandas as pd

        labels, name = [own.label for own in self.batches], "batch" if self.by is None else self.by
        index = pd.Index(labels, name=name, tupleize_cols=False)
        return pd.DataFrame([own[1:] for own in self.batches], index, BatchChange._fields[1:])

    def to_grid(self) -> Any:
        """The divergence of each column by itself.

        Returns
        -------
        pandas.DataFrame
            A row for each batch, and a column for each of the reference's columns or groups.
        """
        import pandas as pd

        names = pd.Index(self._judged.names, tupleize_cols=False)
        return pd.DataFrame(self._judged.sizes[:, 1:, 0], self.to_frame().index, names)

    def to_dict(self) -> dict[str, Any]:
        """The result in the types of JSON.

        Returns
        -------
        dict
            The attributes, `alarms`, `verdict`, and `changed`, which says whether there is any
            alarm. A label or name of another type is text, and NaN is None.
        """
        return plain(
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
        """One page, with no scripts and no links to other files. Needs Jinja2.

        It has the trend, the alarms, a grid of columns by batches, and a report on each batch.

        Parameters
        ----------
        path : path, optional
            Where to write it, in UTF-8.
        title : str, default "Drift monitor"

        Returns
        -------
        str
            The page.
        """
        places, batches = range(len(self.batches)), self.batches
        figures = np.array([(b.divergence, b.low, b.high, b.limit) for b in batches]).T
        lows = dict(zip(self._judged.names, self._judged.sizes[:, 1:, 1].T, strict=True))
        return write_page(
            __package__,
            "monitor.html",
            path,
            monitor=self,
            title=title,
            sentences=self._sentences(),
            reference_rows=self._comparisons.whole.samples[1].rows,
            trend=lay_out_trend(list(map(self._label, places)), *figures),
            grid=lay_out_grid(lows, list(map(self._marks, places))),
            reports=list(map(self._section, places)),
        )

    def _marks(self, k: int) -> dict[Any, str]:
        """The columns behind a batch's alarm, each with what became of it."""
        batch, groups = self.batches[k], self._comparisons.groups
        blamed = (batch.unusual_columns or batch.columns) if self._judged.is_unusual[k] else ()
        found = dict.fromkeys(blamed, "alarm") | batch.mismatched_columns
        return {groups.get(name, name): mark for name, mark in found.items()}

    def _section(self, k: int) -> dict[str, Any]:
        """What the page says of one batch."""
        batch, differs = self.batches[k], bool(self._judged.differs[k])
        found = self._comparisons.description(k, differs)
        is_unusual = bool(self._judged.is_unusual[k])
        sentences = [verdict.mismatched(found.columns)]
        if self.reference_batches and differs:
            chiefly = f", unusually so in {listing(batch.unusual_columns)}"
            sentences.append(
                f"It differs from the reference {'more' if is_unusual else 'no more'} than the "
                f"reference's own batches {'do' if is_unusual else 'may'}"
                f"{chiefly * bool(batch.unusual_columns)}."
            )
        return {
            "title": self._title(k),
            "figures": _figures(batch),
            "text": " ".join(filter(None, [*sentences, verdict.where(differs, found.columns)])),
            "differs": differs,
            "columns": found.columns,
            "combinations": found.combinations,
            "profiles": found.profiles(
                self._comparisons.options["workers"], _PICTURES * differs * (1 + batch.alarm)
            ),
        }

    def _label(self, k: int) -> str:
        """A label that too few people hold gives way to the batch's place."""
        label = self.batches[k].label
        if not self._judged.can_be_named[k]:
            return f"#{k + 1}"
        return label_key(label) if isinstance(label, datetime.date) else str(label)

    def _title(self, k: int) -> str:
        """Such as "week 7". A label of words, or a date, speaks for itself."""
        if (text := self._label(k)).lstrip("#").replace(".", "").isdigit():
            return f"{'batch' if self.by is None or text[0] == '#' else self.by} {text}"
        return text

    def _sentences(self) -> list[str]:
        count, alarms = len(self.batches), [k for k, own in enumerate(self.batches) if own.alarm]
        batches = f"{count:,} batch{'es' * (count > 1)}"
        headline, named = f"No alarm in {batches}.", ""
        if len(alarms) == count > 1:
            headline = f"All {batches} raised an alarm."
        elif alarms:
            headline = f"{len(alarms):,} of {batches} raised an alarm."
            named = f"See {listing(list(map(self._title, alarms)))}. "
        judge = (
            f"against how far the reference's own {self.reference_batches:,} batches differ"
            if self.reference_batches
            else "by the equality test, which finds any difference beyond sampling noise"
        )
        blamed = [name for k in alarms for name in self._marks(k)]
        names = sorted(dict.fromkeys(blamed), key=blamed.count, reverse=True)
        found = [
            headline,
            (named + f"Look first at {listing(names)}." * bool(names)).strip(),
            f"Each batch is judged {judge}.",
            verdict.left_out(self.unused_columns),
        ]
        return list(filter(None, found))

    def _table(self) -> tuple[list[list[str]], list[str]]:
        """The header and rows, and any line that comes after them."""
        order = sorted(range(len(self.batches)), key=lambda k: (not self.batches[k].alarm, -k))
        rows = [["batch" if self.by is None else str(self.by), "rows", "divergence"]]
        rows[0] += ["95% interval", "alarm", "leading columns"]
        for k in sorted(order[:_MOST_LISTED]):
            batch, roles = self.batches[k], self.batches[k].mismatched_columns
            names = [
                f"{name} ({roles[name]})" if name in roles else str(name) for name in batch.columns
            ]
            rows.append([self._label(k), f"{batch.rows:,}", *_figures(batch)])
            rows[-1] += ["ALARM" * batch.alarm, ", ".join(names)]
        rest = len(order) - _MOST_LISTED
        return rows, [f"and {rest:,} more batch{'es' * (rest > 1)}"] * (rest > 0)

    def __repr__(self) -> str:
        rows, after = self._table()
        return "\n".join([*self._sentences(), "", *text_table(rows), *after])

    def _repr_html_(self) -> str:
        (headline, *rest), (rows, after) = self._sentences(), self._table()
        summary = html_table([headline], [[line] for line in (*rest, *after)])
        return f"<div>{summary}{html_table(rows[0], rows[1:])}</div>"


def _figures(batch: BatchChange) -> tuple[str, str]:
    """The divergence and its interval, to the digits that the interval's width calls for."""
    digits = int(np.clip(1 - np.floor(np.log10(batch.high - batch.low + 1e-9)), 3, 5))
    return f"{batch.divergence:.{digits}f}", f"{batch.low:.{digits}f} to {batch.high:.{digits}f}"
