"""Measures the distance between an estimate and the truth, both given as functions of points."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import IntegrationWarning

from ..engine.options import whole_number
from .checks import Array, Function, as_points, evaluate
from .cubature import Integrand, Nodes, explore
from .domains import Domain, as_domain
from .singularities import growth_index, supremum

Region = Domain | tuple[ArrayLike, ArrayLike]
PointwiseError = Callable[[Array, Array], Array]

# The growth index is measured to about 0.01, and an index of exactly 1 must count as divergent.
_DIVERGENT = 0.96
# Refinement chases any singularity, so it leaves some node this many times above the mean.
_SUSPECT_PEAK = 10


def squared_error(estimate: Array, truth: Array) -> Array:
    return (estimate - truth) ** 2


def absolute_error(estimate: Array, truth: Array) -> Array:
    return np.abs(estimate - truth)


def hellinger_error(estimate: Array, truth: Array) -> Array:
    if (truth < 0).any():
        raise ValueError(f"the Hellinger loss needs a non-negative truth, not {np.nanmin(truth)}")
    return (np.sqrt(np.maximum(estimate, 0)) - np.sqrt(truth)) ** 2


def integrated_squared_error(
    estimate: Function,
    truth: Function,
    domain: Region,
    *,
    weight: Function | None = None,
    rtol: float = 1e-8,
    max_evaluations: int = 2**17,
) -> float:
    """Returns the integral of (estimate - truth)^2 over `domain`, or `inf` if it diverges.

    Parameters
    ----------
    estimate, truth : callable
        Each takes points of shape (rows, d), and gives a value for each.
    domain : (low, high), Box, Annulus or Design
        Corners or a region stand for Lebesgue measure. A design weights by its density.
    weight : callable, optional
        A non-negative function of points.
    rtol : float, default 1e-8
        The relative error at which refinement stops.
    max_evaluations : int, default 2**17
        Refinement also stops here. The search for a singularity may add more.

    Returns
    -------
    float
        The loss. It is NaN if either function is NaN on part of the domain, and `inf` if it
        diverges.

    Examples
    --------
    >>> round(integrated_squared_error(lambda x: x, lambda x: 0, (0, 3)), 6)
    9.0
    """
    return _integral(squared_error, estimate, truth, domain, weight, rtol, max_evaluations)


def integrated_absolute_error(
    estimate: Function,
    truth: Function,
    domain: Region,
    *,
    weight: Function | None = None,
    rtol: float = 1e-8,
    max_evaluations: int = 2**17,
) -> float:
    """Returns the integral of |estimate - truth| over `domain`, or `inf` if it diverges.

    Parameters
    ----------
    estimate, truth : callable
        Each takes points of shape (rows, d), and gives a value for each.
    domain : (low, high), Box, Annulus or Design
        Corners or a region stand for Lebesgue measure. A design weights by its density.
    weight : callable, optional
        A non-negative function of points.
    rtol : float, default 1e-8
        The relative error at which refinement stops.
    max_evaluations : int, default 2**17
        Refinement also stops here. The search for a singularity may add more.

    Returns
    -------
    float
        The loss. It is NaN if either function is NaN on part of the domain, and `inf` if it
        diverges.
    """
    return _integral(absolute_error, estimate, truth, domain, weight, rtol, max_evaluations)


def squared_hellinger(
    estimate: Function,
    truth: Function,
    domain: Region,
    *,
    weight: Function | None = None,
    rtol: float = 1e-8,
    max_evaluations: int = 2**17,
) -> float:
    """Returns the integral of (sqrt(estimate) - sqrt(truth))^2, with no factor 1/2.

    A negative estimate is_used as zero.

    Parameters
    ----------
    estimate, truth : callable
        Each takes points of shape (rows, d), and gives a value for each.
    domain : (low, high), Box, Annulus or Design
        Corners or a region stand for Lebesgue measure. A design weights by its density.
    weight : callable, optional
        A non-negative function of points.
    rtol : float, default 1e-8
        The relative error at which refinement stops.
    max_evaluations : int, default 2**17
        Refinement also stops here. The search for a singularity may add more.

    Returns
    -------
    float
        The loss. It is NaN if either function is NaN on part of the domain, and `inf` if it
        diverges.
    """
    return _integral(hellinger_error, estimate, truth, domain, weight, rtol, max_evaluations)


def supremum_error(
    estimate: Function,
    truth: Function,
    domain: Region,
    *,
    weight: Function | None = None,
    rtol: float = 1e-8,
    max_evaluations: int = 2**15,
) -> float:
    """Returns the supremum of weight * |estimate - truth| over `domain`, which may be `inf`.

    A design gives only its support here; pass `weight=design.density` to weight by it.

    Parameters
    ----------
    estimate, truth : callable
        Each takes points of shape (rows, d), and gives a value for each.
    domain : (low, high), Box, Annulus or Design
        Corners, a region, or a design.
    weight : callable, optional
        A non-negative function of points.
    rtol : float, default 1e-8
        The relative error at which refinement stops.
    max_evaluations : int, default 2**15
        Refinement also stops here. The search for a singularity may add more.

    Returns
    -------
    float
        The loss. It is NaN if either function is NaN on part of the domain, and `inf` if it
        diverges.
    """
    region = as_domain(domain)

    def function(unit: Array) -> Array:
        points, _ = region.place(unit)
        return _weighted(absolute_error, estimate, truth, weight, points)

    with np.errstate(all="ignore"):
        nodes = _explore(function, region.d, rtol, max_evaluations)
        if not np.isfinite(nodes.integral):
            return nodes.integral
        return supremum(function, nodes, rtol=rtol)


def pointwise_squared_error(estimate: Function, truth: Function, points: ArrayLike) -> Array:
    """Returns (estimate - truth)^2 at each point.

    Parameters
    ----------
    estimate, truth : callable
        Each takes points of shape (rows, d), and gives a value for each.
    points : array-like of shape (rows, d)
        A flat array is points on the line.

    Returns
    -------
    ndarray of shape (rows,)
        The squared errors.
    """
    points = as_points(points, np.shape(points)[1] if np.ndim(points) > 1 else 1)
    return _weighted(squared_error, estimate, truth, None, points)


def _weighted(
    error: PointwiseError,
    estimate: Function,
    truth: Function,
    weight: Function | None,
    points: Array,
) -> Array:
    """Returns the error at each point, times any weight there."""
    if weight is None:
        return error(evaluate(estimate, points, "estimate"), evaluate(truth, points, "truth"))
    weights = evaluate(weight, points, "weight")
    if not (weights >= 0).all():
        raise ValueError(f"weight must be non-negative, but gave {weights.min()}")
    # An estimate need not be defined where the weight is zero.
    is_used = weights > 0
    values = np.zeros(len(points))
    if is_used.any():
        values[is_used] = weights[is_used] * _weighted(
            error, estimate, truth, None, points[is_used]
        )
    return values


def _explore(function: Integrand, d: int, rtol: float, max_evaluations: int) -> Nodes:
    if not 0 < rtol < 1:
        raise ValueError(f"rtol must lie between 0 and 1, not {rtol!r}")
    budget = whole_number("max_evaluations", max_evaluations, least=1024)
    return explore(function, d, rtol=rtol, max_evaluations=budget)


def _integral(
    error: PointwiseError,
    estimate: Function,
    truth: Function,
    domain: Region,
    weight: Function | None,
    rtol: float,
    max_evaluations: int,
) -> float:
    """Returns the integral of the weighted error, or `inf` if a singularity makes it diverge."""
    region = as_domain(domain)

    def function(unit: Array) -> Array:
        points, measure = region.place(unit)
        return measure * _weighted(error, estimate, truth, weight, points)

    with np.errstate(all="ignore"):
        nodes = _explore(function, region.d, rtol, max_evaluations)
        total = nodes.integral
        if nodes.converged or not np.nanmax(nodes.value, initial=0) > _SUSPECT_PEAK * total:
            return total
        index = growth_index(function, nodes)
    if index > _DIVERGENT:
        return np.inf
    # This is about the share of the integral that lies within the smallest cell.
    if nodes.volume.min() ** (1 - index) > 0.01:
        warnings.warn(
            f"the loss is finite but too singular to resolve (growth index {index:.2f}, where 1 "
            f"diverges): {total:.4g} may be off by more than 1%",
            IntegrationWarning,
            stacklevel=3,
        )
    return total
