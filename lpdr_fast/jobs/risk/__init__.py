"""Maps of the log relative risk of cases against controls, with tests for an excess or a deficit.

`site` reads the rows and the region, and lays the grid over them. `surface` fits the colours. The
tests are separate from that fit: `windows` and `lattices` count the cases in round windows, and
`significance` turns those counts into p-values, as a spatial scan statistic does.

On a map over time, `times` cuts the rows into *time slices*, and `segments` joins those into
*segments* within which the map does not change. The public names call them periods and phases.
"""

from .mapping import risk_map
from .result import RiskMap
from .series import RiskMaps

__all__ = ["RiskMap", "RiskMaps", "risk_map"]
