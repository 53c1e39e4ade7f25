"""Computes by quadrature what the estimator does without sampling noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import factorial

import lpdr_fast as lp
from lpdr_fast import study

from .estimator import Estimator

Sizes = Sequence[tuple[int, int]]


def lattice(axis: np.ndarray, d: int) -> np.ndarray:
    return np.stack(np.meshgrid(*[axis] * d), axis=-1).reshape(-1, d)


def midpoints(cells: int, d: int) -> np.ndarray:
    return lattice((np.arange(cells) + 0.5) / cells, d)


def exponents(degree: int, d: int) -> np.ndarray:
    """Returns the multi-indices up to `degree`, the constant first."""
    powers = lattice(np.arange(degree + 1), d)
    return powers[powers.sum(axis=1) <= degree]


def _windows(
    problem: study.Problem, points: np.ndarray, derivative: Sequence[int], degree: int, h: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns r, the mass of g, the equivalent kernel and the fit, on a grid over each window."""
    d = problem.d
    cells = {1: 4000, 2: 200}[d] if len(points) == 1 else {1: 256, 2: 36}[d]
    u = 2 * midpoints(cells, d) - 1
    rows = (points[:, None] + h * u).reshape(-1, d)
    ratio = problem.ratio(rows).reshape(len(points), -1)
    mass = problem.denominator_density(rows).reshape(ratio.shape) * (2 * h) ** d / len(u)
    kernel, powers = np.maximum(1 - (u**2).sum(axis=1), 0), exponents(degree, d)
    terms = (u[:, None] ** powers).prod(axis=2)
    inverse = np.linalg.inv((terms.T * (kernel * mass)[:, None]) @ terms)
    wanted = (powers == derivative).all(axis=1) * factorial(derivative).prod()
    equivalent = kernel * (inverse @ wanted @ terms.T) / h ** sum(derivative)
    theta = np.einsum("pij,pj->pi", inverse, (kernel * mass * ratio) @ terms)
    return ratio, mass, equivalent, theta @ terms.T


@dataclass(frozen=True)
class Population:
    """Computes the two parts of the risk at each size, averaged over `points`."""

    estimator: Estimator
    problem: study.Problem
    points: np.ndarray
    derivative: tuple[int, ...]
    cells: int  # along an axis of the grid that stands in for the samples

    def squared_biases(self, sizes: Sizes) -> np.ndarray:
        """Returns those of the fit to a grid that is weighted by f and by g."""
        problem, biases = self.problem, []
        grid = midpoints(self.cells, problem.d)
        f, g = problem.numerator_density(grid), problem.denominator_density(grid)
        truth = problem.derivative(self.derivative)(self.points)
        for size in sizes:
            options = self.estimator.options(min(size), problem.d)
            model = lp.fit(grid, grid, numerator_weights=f, denominator_weights=g, **options)
            value = model.estimate(self.points, derivative=self.derivative).value
            # The fit scales each set of weights to sum to one.
            biases.append(np.mean((value * f.sum() / g.sum() - truth) ** 2))
        return np.array(biases)

    def variances(self, sizes: Sizes) -> np.ndarray:
        """Returns them to first order in 1/n and 1/m, with no expansion in h."""
        variances = []
        for n, m in sizes:
            h = self.estimator.bandwidth(min(n, m), self.problem.d)
            ratio, mass, equivalent, fit = _windows(
                self.problem, self.points, self.derivative, self.estimator.degree, h
            )
            mean = (mass * equivalent * ratio).sum(axis=1)
            square = (mass * equivalent**2 * (ratio / n + fit**2 / m)).sum(axis=1)
            variances.append(np.mean(square - mean**2 * (1 / n + 1 / m)))
        return np.array(variances)


def limit_variance(
    problem: study.Problem, derivative: Sequence[int], degree: int, h: float, size: tuple[int, int]
) -> float:
    """Returns the variance at the problem's point, with r taken as constant in the window."""
    points, (n, m) = np.array([problem.point]), size
    _, mass, equivalent, _ = _windows(problem, points, derivative, degree, h)
    [r], [target] = problem.ratio(points), problem.derivative(derivative)(points)
    return float(r * (1 / n + r / m) * (mass * equivalent**2).sum() - target**2 * (1 / n + 1 / m))
