"""Estimates density ratios from Dask arrays or frames. It needs the `dask` extra."""

from .fitting import f_divergence, fit, kl_divergence
from .model import DaskDensityRatio

__all__ = ["DaskDensityRatio", "f_divergence", "fit", "kl_divergence"]
