"""The records that a drift report lists: findings on columns, and examples of changed rows."""

from typing import Any, NamedTuple

MOVED, COMBINED, FOLLOWS, SUSPECTED, STEADY = "moved", "combined", "follows", "suspected", "steady"
APPEARED, VANISHED, RETYPED = "appeared", "vanished", "retyped"
MISMATCHED = APPEARED, VANISHED, RETYPED


class ColumnChange(NamedTuple):
    """What a drift report found in one column.

    Attributes
    ----------
    name : hashable
        The column's name, or "x0", "x1" and so on if the tables have none. A group of columns
        goes by the name of the group.
    share : float
        Its part in the change, from 0 to 1. The shares add up to 1 even where nothing changed,
        unless no column varies.
    role : str
        "moved": it changed by itself. "combined": its relation to other columns changed.
        "follows": it changed, but only as another column's change explains. "suspected": it may
        have a part, on weak evidence. "steady": none of those. A column that could not be compared
        has "appeared", "vanished" or, if it holds another kind of value, "retyped", and no share.
    follows : hashable or None
        The column that it follows.
    description : str
        How it changed, in its own units; empty for a steady column.
    numerator_gaps, denominator_gaps : float
        The weighted share of each sample's rows that have a missing value in this column.
    gaps_changed : bool
        Whether those two differ by more than chance.
    new_levels, vanished_levels : tuple
        Levels that only the numerator has, or only the denominator, the commonest first. Those
        that chance could have kept out of the other sample are not listed.
    """

    name: Any
    share: float
    role: str
    follows: Any
    description: str
    numerator_gaps: float
    denominator_gaps: float
    gaps_changed: bool
    new_levels: tuple[Any, ...]
    vanished_levels: tuple[Any, ...]


class Combination(NamedTuple):
    """A set of columns that changed in how they go together.

    Attributes
    ----------
    columns : tuple
        Their names.
    description : str
        What changed, as a sentence.
    """

    columns: tuple[Any, ...]
    description: str


class Example(NamedTuple):
    """One of the new rows that changed most.

    Attributes
    ----------
    row : hashable
        Its label in a pandas frame's index; otherwise its position, from 0.
    ratio : float
        How many times commoner such rows are among the new rows than among the old.
    values : dict
        Its cells, by column. A missing value is None.
    """

    row: Any
    ratio: float
    values: dict[Any, Any]
