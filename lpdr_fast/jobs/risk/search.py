"""The search of a whole map: windows of several sizes, wherever there are people.

Each size has its own lattice, which follows the rows and not the map's grid. So a cluster is found
though it falls between grid points, and the cost of a relabelling is linear in the places.
"""

from typing import Any, NamedTuple

import numpy as np

from ...engine.local import KERNELS
from ...inference.permutation import batch_sizes, relabel_counts
from .geometry import distinct_places
from .people import People
from .windows import NARROWING, Binomials, typical_share

_STEPS = 3  # of a lattice, in its windows' radius
_FEWEST_EXPECTED = 3  # of the smaller sample: a window that expects fewer dilutes no cluster
_MOST_NODES = 200_000  # of a lattice beyond the second


class Lattice(NamedTuple):
    """Windows of one radius, at the nodes that hold people who live on the map."""

    radius: float
    merge: Any  # sparse (nodes, nodes of the next finer lattice, or places)
    kernel: Any  # sparse (windows, nodes)
    binomials: Binomials
    case_mass: np.ndarray
    place: np.ndarray  # one for each window, close to its centre


def build_lattices(
    people: People, on_map: np.ndarray, radius: float, kernel: str, is_given: bool
) -> list[Lattice]:
    """From the narrowest to the widest, of `radius`. A given radius is used alone."""
    from scipy.sparse import csr_array

    offsets = (people.places - people.places.min(1, keepdims=True)) * (_STEPS / radius)
    expected = typical_share(people) * min(people.totals)
    levels = [distinct_places(np.floor(offsets))]
    while not is_given and (len(levels) < 2 or expected > _FEWEST_EXPECTED):
        corners, node = distinct_places(np.floor(offsets * NARROWING ** len(levels)))
        if len(levels) >= 2 and corners.shape[1] > _MOST_NODES:
            break
        levels.append((corners, node))
        expected /= NARROWING**2
        if levels[-2][0].shape[1] == len(node):  # the windows already part the places
            break
    lattices, finer = [], np.arange(len(on_map))
    for depth, (corners, node) in reversed(list(enumerate(levels))):
        parent = np.empty(finer.max() + 1, dtype=np.intp)
        parent[finer], finer = node, node
        merge = csr_array((np.ones(len(parent)), (parent, np.arange(len(parent)))))
        fullest = np.flatnonzero(on_map)[np.argsort(-people.sizes[on_map], kind="stable")]
        centres, first = np.unique(node[fullest], return_index=True)
        weights, sizes = _kernel_matrix(corners, centres, kernel), np.bincount(node, people.sizes)
        binomials = Binomials.of(weights @ sizes, weights.power(2) @ sizes, people)
        case_mass = weights @ np.bincount(node, people.cases)
        lattices.append(
            Lattice(radius / NARROWING**depth, merge, weights, binomials, case_mass, fullest[first])
        )
    return lattices


def relabelled_extremes(
    lattices: list[Lattice], people: People, permutations: int, seed: int
) -> np.ndarray:
    """For each relabelling, the greatest deviance of an excess and of a deficit: (2, draws)."""
    rng, sizes = np.random.default_rng(seed), (lattices[0].merge @ people.sizes).astype(np.int64)
    found = []
    for draws in batch_sizes(permutations, 16 * len(sizes)):  # small batches stay in the cache
        cases = relabel_counts(sizes, people.totals[0], draws, rng).T.astype(float, order="C")
        extremes = np.zeros((2, draws))
        for lattice in lattices:
            cases = cases if lattice is lattices[0] else lattice.merge @ cases
            deviance = lattice.binomials.deviance(lattice.kernel @ cases)
            extremes = np.maximum(
                extremes, [deviance.max(0, initial=0), -deviance.min(0, initial=0)]
            )
        found.append(extremes)
    return np.hstack(found)


def _kernel_matrix(corners: np.ndarray, centres: np.ndarray, kernel: str) -> Any:
    """Each node's weight in the windows at the nodes `centres`."""
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    nodes, (power, cone) = corners.T / _STEPS, KERNELS[kernel]
    pairs = KDTree(nodes[centres]).sparse_distance_matrix(
        KDTree(nodes), 0.99, output_type="ndarray"
    )
    weights = (1 - pairs["v"] ** (1 if cone else 2)) ** power
    return csr_array((weights, (pairs["i"], pairs["j"])), shape=(len(centres), len(nodes)))
