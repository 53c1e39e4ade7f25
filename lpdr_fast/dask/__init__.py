"""Density ratios from samples held in Dask arrays or frames. Needs the `dask` extra."""

from .fitting import f_divergence, fit, kl_divergence
from .model import DaskDensityRatio

__all__ = ["DaskDensityRatio", "f_divergence", "fit", "kl_divergence"]
