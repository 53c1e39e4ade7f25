"""The search of a whole map: windows of several sizes, wherever there are people.

Each size has its own lattice, which follows the rows and not the map's grid. So a cluster is found
though it falls between grid points, and the cost of a relabelling is linear in the places.
"""

from typing import Any, NamedTuple

import numpy as np

from ...engine.episodes import Binomials
from ...engine.local import KERNELS
from ...inference.permutation import batch_sizes, relabel_counts
from .geometry import distinct_places
from .people import People
from .windows import NARROWING, WindowSums, binomials_of, typical_share

_STEPS = 3  # of a lattice, in its windows' radius
_FEWEST_EXPECTED = 3  # of the smaller sample: a window that expects fewer dilutes no cluster
_MOST_NODES = 200_000  # of a lattice beyond the second, for one period
_FEWEST_DRAWS = 16  # that are searched together, to fill the processor's vectors


class Lattice(NamedTuple):
    """Windows of one radius, at the nodes that hold people who live on the map.

    A cell is a node in one period. Only those that hold people are kept.
    """

    radius: float
    merge: Any  # sparse (cells, cells of the next finer lattice, or entries of the people)
    period: np.ndarray  # of each cell
    kernel: Any  # sparse (windows * periods, cells)
    binomials: Binomials
    place: np.ndarray  # an entry of the people for each window, close to its centre


def build_lattices(sums: WindowSums, on_map: np.ndarray, is_given: bool) -> list[Lattice]:
    """From the narrowest to the widest, whose radius is that of `sums`. A given one is alone."""
    from scipy.sparse import csr_array

    people, periods = sums.people, sums.people.periods
    lattices, finer = [], np.arange(len(on_map))
    fullest = np.flatnonzero(on_map)[np.argsort(-people.sizes[on_map], kind="stable")]
    for depth, (corners, node) in reversed(list(enumerate(_levels(people, sums.radius, is_given)))):
        keys = node * periods + people.period
        is_held = np.bincount(keys) > 0
        cell, (nodes, period) = (is_held.cumsum() - 1)[keys], divmod(is_held.nonzero()[0], periods)
        parent = np.empty(finer.max() + 1, dtype=np.intp)
        parent[finer], finer = cell, cell
        merge = csr_array((np.ones(len(parent)), (parent, np.arange(len(parent)))))
        centres, first = np.unique(node[fullest], return_index=True)
        weights = _kernel_matrix(corners[:, centres], corners[:, nodes], period, sums)
        sizes, cases = np.bincount(cell, people.sizes), np.bincount(cell, people.cases)
        moments = np.array([weights @ sizes, weights.power(2) @ sizes, weights @ cases])
        binomials = binomials_of(moments.reshape(3, -1, periods), people, sums.workers)
        radius = sums.radius / NARROWING**depth
        lattices.append(Lattice(radius, merge, period, weights, binomials, fullest[first]))
    return lattices


def _levels(people: People, radius: float, is_given: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each lattice from the widest down, its nodes' corners and the node of each entry."""
    periods = people.periods
    people, place = people.pooled()
    offsets = (people.places - people.places.min(1, keepdims=True)) * (_STEPS / radius)
    expected = typical_share(people) * min(people.totals)
    levels = [distinct_places(np.floor(offsets))]
    while not is_given and (len(levels) < 2 or expected > _FEWEST_EXPECTED):
        corners, node = distinct_places(np.floor(offsets * NARROWING ** len(levels)))
        if len(levels) >= 2 and corners.shape[1] > _MOST_NODES / periods**0.5:
            break
        levels.append((corners, node))
        expected /= NARROWING**2
        if levels[-2][0].shape[1] == len(node):  # the windows already part the places
            break
    return [(corners, node[place]) for corners, node in levels]


def extremes_of(lattices: list[Lattice], cases: np.ndarray) -> np.ndarray:
    """The greatest deviance of an excess and of a deficit, in any window and run: (2, draws).

    `cases` has a row for each cell of the narrowest lattice, and a column for each labelling.
    """
    extremes = np.zeros((2, cases.shape[1]))
    for lattice in lattices:
        cases = cases if lattice is lattices[0] else lattice.merge @ cases
        extremes = lattice.binomials.extremes(lattice.kernel, cases, extremes)
    return extremes


def relabelled_extremes(
    lattices: list[Lattice], people: People, permutations: int, seed: int
) -> np.ndarray:
    """`extremes_of` for random labellings, each of which keeps the cases of every stratum."""
    rng, sizes = np.random.default_rng(seed), (lattices[0].merge @ people.sizes).astype(np.int64)
    stratum, totals = people.strata[lattices[0].period], people.by_stratum[0]
    strata = [(np.flatnonzero(stratum == i), int(totals[i])) for i in np.unique(stratum)]

    def drawn(draws: int) -> np.ndarray:
        cases = np.empty((len(sizes), draws))
        for cells, total in strata:
            cases[cells] = relabel_counts(sizes[cells], total, draws, rng).T
        return cases

    draws = list(batch_sizes(permutations, 16 * len(sizes)))  # Small batches stay in the cache.
    step = -(-_FEWEST_DRAWS // draws[0])
    batches = (np.hstack(list(map(drawn, draws[i : i + step]))) for i in range(0, len(draws), step))
    return np.hstack([extremes_of(lattices, cases) for cases in batches])


def _kernel_matrix(
    centres: np.ndarray, corners: np.ndarray, period: np.ndarray, sums: WindowSums
) -> Any:
    """The weight of each cell, by its node's corner and its period, in each window and period."""
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    (power, cone), periods = KERNELS[sums.kernel], sums.people.periods
    pairs = KDTree(centres.T / _STEPS).sparse_distance_matrix(
        KDTree(corners.T / _STEPS), 0.99, output_type="ndarray"
    )
    weights = (1 - pairs["v"] ** (1 if cone else 2)) ** power
    places = pairs["i"] * periods + period[pairs["j"]], pairs["j"]
    return csr_array((weights, places), shape=(centres.shape[1] * periods, len(period)))
