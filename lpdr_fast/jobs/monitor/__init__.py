"""The monitor, which compares many batches with one reference, shows the trend and raises alarms.

`batches` and `comparisons` read the rows. `measuring` estimates each batch's distance from the
reference, and `distances` gives that estimate's sampling law. `variation` learns how much batches
usually differ, and `judging` raises the alarms.
"""

from .monitoring import monitor
from .result import BatchChange, Monitor

__all__ = ["BatchChange", "Monitor", "monitor"]
