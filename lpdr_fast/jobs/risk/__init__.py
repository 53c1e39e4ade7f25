"""Maps of log relative risk."""

from .mapping import risk_map
from .result import RiskMap
from .series import RiskMaps

__all__ = ["RiskMap", "RiskMaps", "risk_map"]
