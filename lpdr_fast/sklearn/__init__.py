"""scikit-learn estimators: the ratio of stacked samples, and training under covariate shift."""

from .ratio import DensityRatioEstimator
from .reweighted import ReweightedEstimator

__all__ = ["DensityRatioEstimator", "ReweightedEstimator"]
