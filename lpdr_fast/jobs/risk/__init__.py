"""Maps of log relative risk."""

from .mapping import risk_map
from .result import RiskMap

__all__ = ["RiskMap", "risk_map"]
