"""The report's conclusion, in plain words."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ...inference.divergence import Divergence
from ...phrases import listing
from .findings import (
    APPEARED,
    COMBINED,
    FOLLOWS,
    MISMATCHED,
    MOVED,
    RETYPED,
    SUSPECTED,
    VANISHED,
    ColumnChange,
)

_SLIGHT = 0.03  # a share of the change
_UNCOVERED = 0.05  # a share of the new rows that says more than a divergence
_SIZES = (0.02, "small"), (0.125, "moderate"), (math.inf, "large")  # 0.2 and 0.5 deviations


def headline(changed: bool, periods: tuple[str, str] | None = None) -> str:
    span = f" from {periods[1]} to {periods[0]}" if periods else ""
    return (
        f"The table has changed{span}." if changed else f"No change in the table was found{span}."
    )


def mismatched(columns: Sequence[ColumnChange]) -> str:
    """The columns that could not be compared."""
    sentences = []
    for role, verb in (APPEARED, "appeared"), (VANISHED, "vanished"), (RETYPED, "changed kind"):
        if names := [column.name for column in columns if column.role == role]:
            sentences.append(f"The column{'s' * (len(names) > 1)} {listing(names)} {verb}.")
    return " ".join(sentences)


def where(changed: bool, columns: Sequence[ColumnChange]) -> str:
    moved, combined, follows, suspected = (
        [column.name for column in columns if column.role == role]
        for role in (MOVED, COMBINED, FOLLOWS, SUSPECTED)
    )
    if not changed:
        is_compared = [column.role not in MISMATCHED for column in columns]
        scope = "Taken as a whole" if all(is_compared) else "In the other columns"
        text = f"{scope}, the new rows differ from the old no more than chance explains."
        text *= any(is_compared)
        return text + f" Still, see the gaps or levels of {listing(moved)}." * bool(moved)
    shares = {column.name: column.share for column in columns}
    slight = [name for name in moved[1:] if shares[name] < _SLIGHT]
    chief = moved[: len(moved) - len(slight)]
    sentences = [
        (
            moved,
            f"The change is in {listing(chief)}"
            + f", and less in {listing(slight, 2)}" * bool(slight)
            + ".",
        ),
        (
            combined,
            f"{'It is also' if moved else 'The change is'} in how {listing(combined)} "
            + (
                "go with each other or with other columns." if combined[1:] else "goes with others."
            ),
        ),
        (follows, f"That explains the change in {listing(follows, 3)}."),
        (suspected, f"There are weak signs of a change in {listing(suspected)}."),
    ]
    found = [text for names, text in sentences if names]
    return " ".join(found if moved or combined else ["No column stands out clearly.", *found])


def size(changed: bool, divergence: Divergence) -> str:
    """A normal column that moves by d deviations has a divergence of d^2 / 2."""
    value, high = divergence.value, divergence.confidence_interval().high
    if (uncovered := divergence.uncovered_share) > _UNCOVERED:
        share = "Nearly all" if uncovered > 1 - _UNCOVERED else f"About {uncovered:.0%} of"
        return f"{share} the new rows are unlike any old row."
    if not changed or value < divergence.standard_error:
        return "Its size is too small to measure." if changed and high < _SIZES[1][0] else ""
    word = next(word for limit, word in _SIZES if value < limit)
    return (
        f"The change is {word}: {'at least ' * divergence.is_lower_bound}as much as if one column "
        f"had moved by {math.sqrt(2 * value):.2g} standard deviations."
    )


def left_out(unused: Mapping[Any, str]) -> str:
    named = listing([f"{name} (of the form {form})" for name, form in unused.items()])
    return f"The labels of {named} are mostly too rare to be compared." * bool(unused)


def divergence_text(divergence: Divergence) -> tuple[str, str]:
    """The value, and its interval."""
    low, high = divergence.confidence_interval()
    digits = max(1 - math.floor(math.log10(max(divergence.standard_error, 1e-9))), 1)
    if divergence.is_lower_bound:
        return f"{divergence.value:.{digits}f} or more", f"from {low:.{digits}f} up"
    return f"{divergence.value:.{digits}f}", f"{low:.{digits}f} to {high:.{digits}f}"
