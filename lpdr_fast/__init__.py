"""Local polynomial estimation of the density ratio r = f/g from two samples."""

from .api import fit
from .inference.divergence import Divergence, f_divergence, kl_divergence
from .inference.equality import EqualityTest, equality_test
from .inference.estimate import Derivatives, Estimate
from .inference.intervals import Interval
from .inference.overlap import OverlapWarning
from .inference.summary import Summary
from .jobs.risk import RiskMap, risk_map
from .model import DensityRatio
from .storage.archive import load

__version__ = "0.1.0"
__all__ = [
    "DensityRatio",
    "Derivatives",
    "Divergence",
    "EqualityTest",
    "Estimate",
    "Interval",
    "OverlapWarning",
    "RiskMap",
    "Summary",
    "equality_test",
    "f_divergence",
    "fit",
    "kl_divergence",
    "load",
    "risk_map",
]
