"""Offers scikit-learn estimators for a density ratio, and for training under covariate shift."""

from .ratio import DensityRatioEstimator
from .reweighted import ReweightedEstimator

__all__ = ["DensityRatioEstimator", "ReweightedEstimator"]
