"""Measures any estimator's risk, bias, coverage and rate on problems whose answers are known."""

from .catalogue import (
    PROBLEMS,
    cusp,
    gaussian_shift,
    get_problem,
    hot_spot,
    null,
    rough,
    tilted,
    wave,
)
from .designs import Design, Disc, Gaussian, Ring, Steps, Uniform
from .domains import Annulus, Box
from .local import LocalPolynomial
from .losses import (
    integrated_absolute_error,
    integrated_squared_error,
    pointwise_squared_error,
    squared_hellinger,
    supremum_error,
)
from .paired import PairedStudy
from .plots import plot_qq, plot_rate, plot_tail
from .problems import Problem
from .rates import Rate, fit_rate
from .records import Difference, Failure, Summary
from .regression import Regression
from .results import Study
from .runner import run

__all__ = [
    "PROBLEMS",
    "Annulus",
    "Box",
    "Design",
    "Difference",
    "Disc",
    "Failure",
    "Gaussian",
    "LocalPolynomial",
    "PairedStudy",
    "Problem",
    "Rate",
    "Regression",
    "Ring",
    "Steps",
    "Study",
    "Summary",
    "Uniform",
    "cusp",
    "fit_rate",
    "gaussian_shift",
    "get_problem",
    "hot_spot",
    "integrated_absolute_error",
    "integrated_squared_error",
    "null",
    "plot_qq",
    "plot_rate",
    "plot_tail",
    "pointwise_squared_error",
    "rough",
    "run",
    "squared_hellinger",
    "supremum_error",
    "tilted",
    "wave",
]
