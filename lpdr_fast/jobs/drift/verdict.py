"""Writes the sentences of a report's conclusion. Each is empty if it has nothing to say."""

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

_SLIGHT_SHARE = 0.03  # A column with less of the change is named after the others.
_UNCOVERED_SHARE = 0.05  # If more new rows are unlike any old one, that says more than KL does.
# These are the divergences of a normal column that moved by 0.2 and by 0.5 standard deviations.
_MODERATE, _LARGE = 0.02, 0.125


def headline(changed: bool, periods: tuple[str, str] | None = None) -> str:
    span = f" from {periods[1]} to {periods[0]}" if periods else ""
    if changed:
        return f"The table has changed{span}."
    return f"No change in the table was found{span}."


def mismatched(columns: Sequence[ColumnChange]) -> str:
    """Names the columns that could not be compared."""
    sentences = []
    for role, verb in (APPEARED, "appeared"), (VANISHED, "vanished"), (RETYPED, "changed kind"):
        if names := _names_with(role, columns):
            noun = "column" if len(names) == 1 else "columns"
            sentences.append(f"The {noun} {listing(names)} {verb}.")
    return " ".join(sentences)


def where(changed: bool, columns: Sequence[ColumnChange]) -> str:
    """Says which columns the change is in. The `columns` must come in falling order of share."""
    if not changed:
        return _no_change(columns)
    moved = [column for column in columns if column.role == MOVED]
    combined = _names_with(COMBINED, columns)
    sentences = []
    if moved:
        slight = [column.name for column in moved[1:] if column.share < _SLIGHT_SHARE]
        chief = [column.name for column in moved[: len(moved) - len(slight)]]
        less = f", and less in {listing(slight, 2)}" if slight else ""
        sentences.append(f"The change is in {listing(chief)}{less}.")
    if combined:
        subject = "It is also" if moved else "The change is"
        is_one = len(combined) == 1
        verb = "goes with others" if is_one else "go with each other or with other columns"
        sentences.append(f"{subject} in how {listing(combined)} {verb}.")
    if not sentences:
        sentences.append("No column stands out clearly.")
    if followers := _names_with(FOLLOWS, columns):
        sentences.append(f"That explains the change in {listing(followers, 3)}.")
    if suspected := _names_with(SUSPECTED, columns):
        sentences.append(f"There are weak signs of a change in {listing(suspected)}.")
    return " ".join(sentences)


def size(changed: bool, divergence: Divergence) -> str:
    """Says how large the change is. A normal column that moves by d deviations has KL = d^2 / 2."""
    value, uncovered = divergence.value, divergence.uncovered_share
    if uncovered > 1 - _UNCOVERED_SHARE:
        return "Nearly all the new rows are unlike any old row."
    if uncovered > _UNCOVERED_SHARE:
        return f"About {uncovered:.0%} of the new rows are unlike any old row."
    if not changed:
        return ""
    if value < divergence.standard_error:
        is_small = divergence.confidence_interval().high < _LARGE
        return "Its size is too small to measure." if is_small else ""
    word = "small" if value < _MODERATE else "moderate" if value < _LARGE else "large"
    comparison = "at least as much as" if divergence.is_lower_bound else "as much as"
    return (
        f"The change is {word}: {comparison} if one column had moved by "
        f"{math.sqrt(2 * value):.2g} standard deviations."
    )


def left_out(unused: Mapping[Any, str]) -> str:
    """Names the columns whose labels were too rare to be used."""
    if not unused:
        return ""
    named = listing([f"{name} (of the form {form})" for name, form in unused.items()])
    return f"The labels of {named} are mostly too rare to be compared."


def divergence_text(divergence: Divergence) -> tuple[str, str]:
    """Returns the value and its interval, to the digits that the standard error calls for."""
    low, high = divergence.confidence_interval()
    digits = max(1 - math.floor(math.log10(max(divergence.standard_error, 1e-9))), 1)
    if divergence.is_lower_bound:
        return f"{divergence.value:.{digits}f} or more", f"from {low:.{digits}f} up"
    return f"{divergence.value:.{digits}f}", f"{low:.{digits}f} to {high:.{digits}f}"


def _names_with(role: str, columns: Sequence[ColumnChange]) -> list[Any]:
    return [column.name for column in columns if column.role == role]


def _no_change(columns: Sequence[ColumnChange]) -> str:
    is_compared = [column.role not in MISMATCHED for column in columns]
    if not any(is_compared):
        return ""
    scope = "Taken as a whole" if all(is_compared) else "In the other columns"
    text = f"{scope}, the new rows differ from the old no more than chance explains."
    if moved := _names_with(MOVED, columns):
        text += f" Still, see the gaps or levels of {listing(moved)}."
    return text
