"""The drift report, which says whether a table changed, by how much, in which columns, and how.

`comparing` runs the test and the fit. The columns are then ranked in steps that need no fit:
`features` turns each column into a few numbers, `shifts` and `contrast` measure how their means
moved, `causes` finds the simplest account of that, and `ranking` gives each column its role.
`describing` gathers the findings, which `wording`, `verdict` and `profiles` put into words and
pictures.
"""

from .comparing import compare
from .findings import ColumnChange, Combination, Example
from .report import DriftReport

__all__ = ["ColumnChange", "Combination", "DriftReport", "Example", "compare"]
