"""Local polynomial estimation of the density ratio r = f/g from two samples.

The *numerator* is a sample of f, and the *denominator* is a sample of g. Begin with `fit`, whose
model gives the ratio, its confidence intervals, and weights. `fit_many` fits many pairs of samples
at once, and `fit_margins` weights a sample to published totals. `compare`, `effect`, `risk_map`,
`equality_test` and `kl_divergence` each do a whole task from two samples. `monitor` compares a
series of samples with one reference.
"""

from .api import f_divergence, fit, kl_divergence, load
from .data.notices import ColumnWarning
from .fits import Fits
from .inference.batches.divergences import Divergences
from .inference.batches.estimates import Estimates
from .inference.divergence import Divergence
from .inference.equality import EqualityTest, equality_test
from .inference.estimate import Derivatives, Estimate
from .inference.explanation import Difference, Explanation
from .inference.intervals import Interval
from .inference.means.averages import Mean, Means, Sensitivity
from .inference.overlap import OverlapWarning
from .inference.weights.balance import Balance
from .inference.weights.summary import Summary
from .jobs.contrasts import Effect, MeanRatio
from .jobs.drift import ColumnChange, Combination, DriftReport, Example, compare
from .jobs.effects import effect
from .jobs.margins import MarginFit, MarginSummary, fit_margins
from .jobs.monitor import BatchChange, Monitor, monitor
from .jobs.risk import RiskMap, RiskMaps, risk_map
from .many import fit_many
from .model import DensityRatio

__version__ = "0.2.0"
__all__ = [
    "Balance",
    "BatchChange",
    "ColumnChange",
    "ColumnWarning",
    "Combination",
    "DensityRatio",
    "Derivatives",
    "Difference",
    "Divergence",
    "Divergences",
    "DriftReport",
    "Effect",
    "EqualityTest",
    "Estimate",
    "Estimates",
    "Example",
    "Explanation",
    "Fits",
    "Interval",
    "MarginFit",
    "MarginSummary",
    "Mean",
    "MeanRatio",
    "Means",
    "Monitor",
    "OverlapWarning",
    "RiskMap",
    "RiskMaps",
    "Sensitivity",
    "Summary",
    "compare",
    "effect",
    "equality_test",
    "f_divergence",
    "fit",
    "fit_many",
    "fit_margins",
    "kl_divergence",
    "load",
    "monitor",
    "risk_map",
]
