"""Monitoring: many batches against one reference, with the trend and alarms."""

from .monitoring import monitor
from .result import BatchChange, Monitor

__all__ = ["BatchChange", "Monitor", "monitor"]
