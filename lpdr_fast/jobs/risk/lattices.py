"""Scans a whole map with windows of several sizes, placed wherever there are people.

Each size has its own lattice of centres, which follows the rows and not the map's grid. So a
cluster is found even if it falls between grid points, and the cost of scanning one permutation of
the labels is linear in the number of places.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...engine.episodes import Binomials
from ...engine.fitting.local import KERNELS
from ...inference.permutation import draws_per_pass, relabel_counts
from .counts import CaseCounts
from .geometry import distinct_places
from .windows import NARROWING, WindowSums, binomials_of, widest_share

_NODES_A_RADIUS = 3
_FEWEST_EXPECTED = 3  # A window that expects fewer of the smaller sample dilutes no cluster.
_MOST_NODES = 200_000  # This limits each lattice after the second, on a map without times.
_FEWEST_DRAWS = 16  # This many permutations are scanned together, to fill the processor's vectors.


class WindowLattice(NamedTuple):
    """Windows of one radius, centred on the nodes that hold people who live on the map.

    People are moved to the nodes. A *bin* is one node in one time slice, and only bins that hold
    people are kept.
    """

    radius: float
    merge: Any  # This sparse matrix sums the next finer lattice's bins, or the entries, into bins.
    time_slice: np.ndarray  # (bins,)
    weights: Any  # This sparse matrix has the shape (windows * time slices, bins).
    binomials: Binomials
    central_entry: np.ndarray  # It holds an entry of the counts near each window's centre.


class _Nodes(NamedTuple):
    coordinates: np.ndarray  # These are whole numbers of steps, of shape (2, nodes).
    of_entry: np.ndarray


def build_lattices(
    sums: WindowSums, is_on_map: np.ndarray, is_radius_given: bool
) -> list[WindowLattice]:
    """Returns lattices from the narrowest up to the radius of `sums`. A given radius is alone."""
    from scipy.sparse import csr_array

    counts, slice_count = sums.counts, sums.counts.slice_count
    fullest_first = np.flatnonzero(is_on_map)[np.argsort(-counts.sizes[is_on_map], kind="stable")]
    levels = _nodes_by_level(counts, sums.radius, is_radius_given)
    lattices, finer_bin = [], np.arange(len(is_on_map))
    for depth in reversed(range(len(levels))):
        coordinates, node = levels[depth]
        keys = node * slice_count + counts.time_slice
        is_held = np.bincount(keys) > 0
        bin_of_entry = (is_held.cumsum() - 1)[keys]
        bin_nodes, bin_slices = divmod(np.flatnonzero(is_held), slice_count)

        parent = np.empty(finer_bin.max() + 1, dtype=np.intp)
        parent[finer_bin] = bin_of_entry
        merge = csr_array((np.ones(len(parent)), (parent, np.arange(len(parent)))))
        finer_bin = bin_of_entry

        centres, first = np.unique(node[fullest_first], return_index=True)
        weights = _weights(coordinates[:, centres], coordinates[:, bin_nodes], bin_slices, sums)
        sizes = np.bincount(bin_of_entry, counts.sizes)
        cases = np.bincount(bin_of_entry, counts.cases)
        moments = np.array([weights @ sizes, weights.power(2) @ sizes, weights @ cases])
        binomials = binomials_of(moments.reshape(3, -1, slice_count), counts, sums.workers)
        radius, central = sums.radius / NARROWING**depth, fullest_first[first]
        lattices.append(WindowLattice(radius, merge, bin_slices, weights, binomials, central))
    return lattices


def greatest_deviances(lattices: list[WindowLattice], cases: np.ndarray) -> np.ndarray:
    """Returns the greatest deviance of an excess and of a deficit, of shape (2, labellings).

    The maximum is over all windows and all runs of time slices. `cases` has a row for each bin of
    the narrowest lattice, and a column for each labelling.
    """
    greatest = np.zeros((2, cases.shape[1]))
    for depth, lattice in enumerate(lattices):
        if depth:
            cases = lattice.merge @ cases
        greatest = lattice.binomials.extremes(lattice.weights, cases, greatest)
    return greatest


def permuted_deviances(
    lattices: list[WindowLattice], counts: CaseCounts, permutations: int, seed: int
) -> np.ndarray:
    """Returns `greatest_deviances` for random labellings that keep each stratum's cases."""
    rng = np.random.default_rng(seed)
    sizes = (lattices[0].merge @ counts.sizes).astype(np.int64)
    stratum, totals = counts.strata[lattices[0].time_slice], counts.by_stratum[0]
    strata = [(np.flatnonzero(stratum == i), int(totals[i])) for i in np.unique(stratum)]

    def draw(labellings: int) -> np.ndarray:
        cases = np.empty((len(sizes), labellings))
        for bins, total in strata:
            cases[bins] = relabel_counts(sizes[bins], total, labellings, rng).T
        return cases

    # Chunks of a sixteenth of the usual size stay in the cache. Tiny ones are scanned together.
    chunks = list(draws_per_pass(permutations, 16 * len(sizes)))
    together = math.ceil(_FEWEST_DRAWS / chunks[0])
    deviances = []
    for start in range(0, len(chunks), together):
        cases = np.hstack([draw(chunk) for chunk in chunks[start : start + together]])
        deviances.append(greatest_deviances(lattices, cases))
    return np.hstack(deviances)


def _nodes_by_level(counts: CaseCounts, radius: float, is_radius_given: bool) -> list[_Nodes]:
    """Returns the nodes of each lattice, from the widest down."""
    most_nodes = _MOST_NODES / counts.slice_count**0.5
    by_place, place = counts.over_all_times()
    steps = (by_place.places - by_place.places.min(1, keepdims=True)) * (_NODES_A_RADIUS / radius)
    expected = widest_share(counts) * min(counts.totals)
    levels = [distinct_places(np.floor(steps))]
    while not is_radius_given and (len(levels) < 2 or expected > _FEWEST_EXPECTED):
        coordinates, node = distinct_places(np.floor(steps * NARROWING ** len(levels)))
        if len(levels) >= 2 and coordinates.shape[1] > most_nodes:
            break
        wider_nodes = levels[-1][0].shape[1]
        levels.append((coordinates, node))
        expected /= NARROWING**2
        if wider_nodes == len(node):  # Each place had a node to itself already.
            break
    return [_Nodes(coordinates, node[place]) for coordinates, node in levels]


def _weights(
    centres: np.ndarray, bin_nodes: np.ndarray, bin_slices: np.ndarray, sums: WindowSums
) -> Any:
    """Returns each bin's weight in each window, as a sparse (windows * time slices, bins)."""
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    power, is_cone = KERNELS[sums.kernel]
    slice_count = sums.counts.slice_count
    # A reach of 0.99 leaves out the nodes on a window's rim, whichever way they round.
    pairs = KDTree(centres.T / _NODES_A_RADIUS).sparse_distance_matrix(
        KDTree(bin_nodes.T / _NODES_A_RADIUS), 0.99, output_type="ndarray"
    )
    windows, bins, distances = pairs["i"], pairs["j"], pairs["v"]
    weights = (1 - distances ** (1 if is_cone else 2)) ** power
    rows = windows * slice_count + bin_slices[bins]
    return csr_array(
        (weights, (rows, bins)), shape=(centres.shape[1] * slice_count, len(bin_slices))
    )
