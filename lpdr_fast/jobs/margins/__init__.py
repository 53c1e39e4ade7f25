"""Weights a sample to a population that is known only by its published totals."""

from .fitting import fit_margins
from .result import MarginFit
from .summary import MarginSummary

__all__ = ["MarginFit", "MarginSummary", "fit_margins"]
