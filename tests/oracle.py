"""Computes the estimator in the slow and obvious way. It shares no code with the package."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

KERNELS = {
    "epanechnikov": lambda square: 1 - square,
    "biweight": lambda square: (1 - square) ** 2,
    "triweight": lambda square: (1 - square) ** 3,
    "triangular": lambda square: 1 - np.sqrt(square),
}


class Answer(NamedTuple):
    """The estimates, with points along the first axis. They are NaN where S is singular."""

    multi_indices: list
    value: np.ndarray  # (points, terms): these are r and its partial derivatives.
    covariance: np.ndarray  # (points, terms, terms)
    n_numerator: np.ndarray
    n_denominator: np.ndarray
    least_eigenvalue: np.ndarray  # This is the least eigenvalue of S.

    @property
    def standard_error(self):
        return np.sqrt(self.covariance.diagonal(axis1=1, axis2=2))


def multi_indices(axes, degree):
    """Returns the monomials' powers by rising degree, and then by falling power of axis 0."""
    return [
        tuple(factors.count(axis) for axis in range(axes))
        for size in range(degree + 1)
        for factors in itertools.combinations_with_replacement(range(axes), size)
    ]


def as_rows(data):
    data = np.asarray(data, dtype=float)
    return data.reshape(len(data), -1)


def shares(weights, rows):
    weights = np.ones(rows) if weights is None else np.asarray(weights, dtype=float)
    return weights / weights.sum()


def window(rows, point, bandwidth, kernel, powers):
    """Returns which rows are inside, and the kernel and the monomials at those rows."""
    u = (rows - point) / bandwidth
    square = (u**2).sum(1)
    inside = square < 1
    monomials = np.prod(u[inside, None, :] ** powers, axis=2)
    return inside, KERNELS[kernel](square[inside]) / bandwidth.prod(), monomials


def scatter(influence, inside, weights, theta):
    """Returns the sum over all rows of w^2 (A - theta)(A - theta)'. A is 0 outside the window."""
    deviations = (influence - theta) * weights[inside, None]
    return deviations.T @ deviations + (weights[~inside] ** 2).sum() * np.outer(theta, theta)


def solve(triangle, vectors):
    """Returns S^-1 times each row, where S = R'R. Never forming S keeps twice the digits."""
    return solve_triangular(triangle, solve_triangular(triangle, vectors.T, trans="T")).T


def estimate(
    numerator,
    denominator,
    points,
    *,
    degree,
    bandwidth,
    kernel="epanechnikov",
    numerator_weights=None,
    denominator_weights=None,
    start=None,
):
    """Solves S theta = V at each point, and returns r, its derivatives and their covariance.

    With a `start` r0, the derivatives are those of r0(point) x (r / r0), so r0 is held fixed.
    """
    x, y, points = as_rows(numerator), as_rows(denominator), as_rows(points)
    bandwidth = np.full(x.shape[1], bandwidth, dtype=float)
    indices = multi_indices(x.shape[1], degree)
    powers, terms = np.array(indices), len(indices)
    factors = [math.prod(map(math.factorial, k)) / np.prod(bandwidth**k) for k in powers]
    x_share, y_share = shares(numerator_weights, len(x)), shares(denominator_weights, len(y))
    x_class_weight, y_class_weight, levels = np.ones(len(x)), np.ones(len(y)), np.ones(len(points))
    if start is not None:
        odds = (y_share**2).sum() / (x_share**2).sum()
        x_class_weight, y_class_weight = 1 / (1 + odds * start(x)), start(y) / (1 + odds * start(y))
        levels = start(points)
    answers = []
    for point, level in zip(points, levels, strict=True):
        x_inside, x_kernel, x_terms = window(x, point, bandwidth, kernel, powers)
        y_inside, y_kernel, y_terms = window(y, point, bandwidth, kernel, powers)
        x_kernel, y_kernel = (
            x_kernel * x_class_weight[x_inside],
            y_kernel * y_class_weight[y_inside],
        )
        counts = (x_share[x_inside] > 0).sum(), (y_share[y_inside] > 0).sum()
        design = np.sqrt(y_share[y_inside] * y_kernel)[:, None] * y_terms
        if counts[1] < terms or np.linalg.matrix_rank(design) < terms:
            answers.append((np.full(terms, np.nan), np.full((terms, terms), np.nan), *counts, 0))
            continue
        triangle = np.linalg.qr(design, mode="r")
        theta = solve(triangle, (x_share[x_inside] * x_kernel) @ x_terms)
        a = solve(triangle, x_kernel[:, None] * x_terms)
        b = solve(triangle, (y_kernel * (y_terms @ theta))[:, None] * y_terms)
        covariance = scatter(a, x_inside, x_share, theta) + scatter(b, y_inside, y_share, theta)
        scale = level * np.array(factors)
        least = np.linalg.svd(triangle, compute_uv=False)[-1] ** 2
        answers.append((theta * scale, covariance * np.outer(scale, scale), *counts, least))
    return Answer(indices, *map(np.array, zip(*answers, strict=True)))
