"""Distances between an estimate and the truth, both given as functions of points."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import IntegrationWarning

from .checks import Array, Function, as_points, evaluate, whole_number
from .cubature import Integrand, Nodes, explore
from .domains import Domain, as_domain
from .singularities import growth_index, supremum

Region = Domain | tuple[ArrayLike, ArrayLike]
Gap = Callable[[Array, Array], Array]

# The growth index is measured to about 0.01, and an index of exactly 1 must count as divergent.
_DIVERGENT = 0.96


def squared_gap(estimate: Array, truth: Array) -> Array:
    return (estimate - truth) ** 2


def absolute_gap(estimate: Array, truth: Array) -> Array:
    return np.abs(estimate - truth)


def hellinger_gap(estimate: Array, truth: Array) -> Array:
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
    """The integral of (estimate - truth)^2 over `domain`, or `inf` if it diverges.

    Parameters
    ----------
    estimate, truth : callable
        Each takes points of shape (rows, d), and gives a value for each.
    domain : (low, high), Box, Annulus or Design
        Corners or a region mean Lebesgue measure, and a design its law.
    weight : callable, optional
        A non-negative function of points.
    rtol : float, default 1e-8
        The relative error at which refinement stops.
    max_evaluations : int, default 2**17
        Refinement also stops here. The search for a singularity may add more.

    Returns
    -------
    float
        NaN if either function is NaN on part of the domain; `inf` if the loss diverges.

    Examples
    --------
    >>> round(integrated_squared_error(lambda x: x, lambda x: 0, (0, 3)), 6)
    9.0
    """
    return _integral(squared_gap, estimate, truth, domain, weight, rtol, max_evaluations)


def integrated_absolute_error(
    estimate: Function,
    truth: Function,
    domain: Region,
    *,
    weight: Function | None = None,
    rtol: float = 1e-8,
    max_evaluations: int = 2**17,
) -> float:
    """The integral of |estimate - truth| over `domain`, or `inf` if it diverges.

    Parameters
    ----------
    estimate, truth : callable
        Each takes points of shape (rows, d), and gives a value for each.
    domain : (low, high), Box, Annulus or Design
        Corners or a region mean Lebesgue measure, and a design its law.
    weight : callable, optional
        A non-negative function of points.
    rtol : float, default 1e-8
        The relative error at which refinement stops.
    max_evaluations : int, default 2**17
        Refinement also stops here. The search for a singularity may add more.

    Returns
    -------
    float
        NaN if either function is NaN on part of the domain; `inf` if the loss diverges.
    """
    return _integral(absolute_gap, estimate, truth, domain, weight, rtol, max_evaluations)


def squared_hellinger(
    estimate: Function,
    truth: Function,
    domain: Region,
    *,
    weight: Function | None = None,
    rtol: float = 1e-8,
    max_evaluations: int = 2**17,
) -> float:
    """The integral of (sqrt(estimate) - sqrt(truth))^2, with no factor 1/2.

    A negative estimate counts as zero.

    Parameters
    ----------
    estimate, truth : callable
        Each takes points of shape (rows, d), and gives a value for each.
    domain : (low, high), Box, Annulus or Design
        Corners or a region mean Lebesgue measure, and a design its law.
    weight : callable, optional
        A non-negative function of points.
    rtol : float, default 1e-8
        The relative error at which refinement stops.
    max_evaluations : int, default 2**17
        Refinement also stops here. The search for a singularity may add more.

    Returns
    -------
    float
        NaN if either function is NaN on part of the domain; `inf` if the loss diverges.
    """
    return _integral(hellinger_gap, estimate, truth, domain, weight, rtol, max_evaluations)


def supremum_error(
    estimate: Function,
    truth: Function,
    domain: Region,
    *,
    weight: Function | None = None,
    rtol: float = 1e-8,
    max_evaluations: int = 2**15,
) -> float:
    """The supremum of weight * |estimate - truth| over `domain`, or `inf` if there is none.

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
        NaN if either function is NaN on part of the domain; `inf` if the loss diverges.
    """
    region = as_domain(domain)

    def function(unit: Array) -> Array:
        points, _ = region.place(unit)
        return _weighted(absolute_gap, estimate, truth, weight, points)

    with np.errstate(all="ignore"):
        nodes = _explore(function, region.d, rtol, max_evaluations)
        if not np.isfinite(nodes.integral):
            return nodes.integral
        return supremum(function, nodes, rtol=rtol)


def pointwise_squared_error(estimate: Function, truth: Function, points: ArrayLike) -> Array:
    """(estimate - truth)^2 at each point.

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
    return _weighted(squared_gap, estimate, truth, None, points)


def _weighted(
    gap: Gap, estimate: Function, truth: Function, weight: Function | None, points: Array
) -> Array:
    if weight is None:
        return gap(evaluate(estimate, points, "estimate"), evaluate(truth, points, "truth"))
    weights = evaluate(weight, points, "weight")
    if not (weights >= 0).all():
        raise ValueError(f"weight must be non-negative, but gave {weights.min()}")
    # An estimate need not be defined where nothing is at stake.
    live = weights > 0
    values = np.zeros(len(points))
    if live.any():
        values[live] = weights[live] * _weighted(gap, estimate, truth, None, points[live])
    return values


def _explore(function: Integrand, d: int, rtol: float, max_evaluations: int) -> Nodes:
    if not 0 < rtol < 1:
        raise ValueError(f"rtol must lie between 0 and 1, not {rtol!r}")
    budget = whole_number(max_evaluations, "max_evaluations", least=1024)
    return explore(function, d, rtol=rtol, max_evaluations=budget)


def _integral(
    gap: Gap,
    estimate: Function,
    truth: Function,
    domain: Region,
    weight: Function | None,
    rtol: float,
    max_evaluations: int,
) -> float:
    region = as_domain(domain)

    def function(unit: Array) -> Array:
        points, measure = region.place(unit)
        return measure * _weighted(gap, estimate, truth, weight, points)

    with np.errstate(all="ignore"):
        nodes = _explore(function, region.d, rtol, max_evaluations)
        total = nodes.integral
        # Refinement chases a singularity, so some node would stand far above the mean.
        if nodes.converged or not np.nanmax(nodes.value, initial=0) > 10 * total:
            return total
        index = growth_index(function, nodes)
    if index > _DIVERGENT:
        return np.inf
    if nodes.volume.min() ** (1 - index) > 0.01:
        warnings.warn(
            f"the loss is finite but too singular to resolve (growth index {index:.2f}, where 1 "
            f"diverges): {total:.4g} may be off by more than 1%",
            IntegrationWarning,
            stacklevel=3,
        )
    return total
