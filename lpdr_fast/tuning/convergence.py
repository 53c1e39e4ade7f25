"""Says which gains in evidence matter, and fits a model until no such gain is left."""

import numpy as np

from ..starts.solver import TermFit, iterate
from . import policy


def least_gain(fit: TermFit) -> float:
    """Returns the least gain that is worth having, beside the error of a model of this size."""
    return policy.LEAST_GAIN + policy.LEAST_GAIN_PER_EDF * fit.edf / fit.dispersion


def converged(fit: TermFit, target: float = -np.inf) -> TermFit:
    """Takes Newton steps until they no longer matter, or the `target` evidence is out of reach."""
    return iterate(fit, policy.NEWTON_TOLERANCE * least_gain(fit), policy.MOST_NEWTON_STEPS, target)
