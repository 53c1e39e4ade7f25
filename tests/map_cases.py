"""Makes locations for the risk map's tests, and reads values off a map."""

import numpy as np

SQUARE = np.array([[0, 0], [10, 0], [10, 10], [0, 10]])


def hot_spot(seed=0):
    """Returns cases and controls from an even population, with extra cases around (7, 3)."""
    rng = np.random.default_rng(seed)
    cases = np.vstack([rng.uniform(0, 10, (500, 2)), rng.normal((7, 3), 0.6, (120, 2))])
    return cases, rng.uniform(0, 10, (1500, 2))


def towns(rng, rows):
    """Returns places in three small towns and the country between them."""
    town = rng.choice(4, rows, p=[0.5, 0.2, 0.1, 0.2])
    centres, spreads = np.array([[0, 0], [5, 1], [2, 6], [2, 2]]), np.array([0.4, 0.3, 0.2, 2.5])
    return centres[town] + spreads[town, None] * rng.normal(size=(rows, 2))


def at(risk, surface, x, y):
    """Returns the value of `surface` in the map's cell that is nearest to (x, y)."""
    return surface[np.abs(risk.y - y).argmin(), np.abs(risk.x - x).argmin()]


def distances(risk, x, y):
    return np.hypot(risk.x - x, risk.y[:, None] - y)


def grid_of(risk):
    return np.column_stack([axis.ravel() for axis in np.meshgrid(risk.x, risk.y)])
