"""Local polynomial estimation of the density ratio r = f/g from two samples."""

from .divergence import Divergence, f_divergence, kl_divergence
from .equality import EqualityTest, equality_test
from .estimate import Derivatives, Estimate
from .fitting import fit
from .intervals import Interval
from .model import DensityRatio
from .overlap import OverlapWarning
from .risk import RiskMap, risk_map
from .storage import load
from .summary import Summary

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
