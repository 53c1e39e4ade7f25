"""The drift report: whether a table changed, by how much, in which columns, and how."""

from .comparing import compare
from .findings import ColumnChange, Combination, Example
from .report import DriftReport

__all__ = ["ColumnChange", "Combination", "DriftReport", "Example", "compare"]
