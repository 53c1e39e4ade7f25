"""Finds small p-values of a permutation test, by multilevel splitting.

The chance that a random labelling reaches the observed statistic is a product of larger chances:
that of passing a first level, that of then passing a second, and so on. Each labelling that passes
a level is split into particles. Each particle takes a random walk among the labellings above that
level, by swapping the labels of two clusters.

The p-value is exact, however little the particles move. The levels are set without the labels, and
one line of descent is drawn backwards from the observed labelling. If the labels are random, the
observed one is then a draw from all the weighted particles, so its weighted rank among them is
valid.

A labelling is an order of the clusters, whose first `chosen` are one sample. To flip signs instead,
each cluster is listed twice, the second time negated, and swaps only with its twin. In the routines
below, a labelling occupies one line of `orders`, and the same line of `z` holds its features' sums.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from .compiling import int64, routine
from .internals import NO_WRAPPERS
from .lanes import LANES, larger, load, splat, store, total
from .launch import Kernel
from .scratch import scratch

_DRAWS = 1024  # So many independent labellings are drawn before the first level.
_ENOUGH = 64  # Once so many of them reach the statistic, the p-value is large and known well.
_FEWEST_PARTICLES = 48
# Later levels get a smaller share of these, as a tiny p-value need not be precise.
_MORE_PARTICLES = 640
_LEVEL_MOVES = 16  # Setting a level takes this many times the moves of one particle.
_FEWEST_MOVES = 10
_GRID = 2.0**24  # Scores are multiples of 1 / _GRID, so that their sums do not depend on the order.


class TailJob(NamedTuple):
    """Pairs of samples to test, one to a task.

    The statistic is the sum over features of max(slope z², z² - price), for standardised sums z.
    """

    # (clusters, features): they are centred, and a pair's chosen clusters come first.
    sums: np.ndarray
    offsets: np.ndarray  # Each pair's clusters begin here. The last entry is their number.
    chosen: np.ndarray  # Each pair has so many clusters in one sample, or 0 to flip their signs.
    # (pairs, features): the observed z has this variance beyond that of flipped signs.
    extra_variances: np.ndarray
    slopes: np.ndarray
    penalties: np.ndarray
    seeds: np.ndarray  # Each pair has one, of type uint64.
    depth: int  # This is the most levels. About a third of the particles pass each.
    pvalues: np.ndarray


class _PermutationTest(NamedTuple):
    scores: np.ndarray  # (clusters, features + padding): each cluster adds this to z.
    shape: np.ndarray  # The two rows are the slopes and the prices.
    chosen: int
    flips: bool
    random: np.ndarray  # This holds the state of the generator.


@routine
def _next(state: Any) -> tuple[Any, Any]:
    """Returns the next state of the SplitMix64 generator, and 64 random bits."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))


@routine
def _below(bits: Any, count: int) -> Any:
    """Returns a whole number below `count`, from the low 32 bits."""
    return ((bits & np.uint64(0xFFFFFFFF)) * np.uint64(count)) >> np.uint64(32)


@routine
def _gain(z: Any, shape: Any, k: int) -> Any:
    return larger(load(shape, 0, k) * (z * z), z * z - load(shape, 1, k))


@routine
def _statistic(test: Any, z: Any, line: int) -> float:
    running = splat(0.0)
    for k in range(0, z.shape[1], LANES):
        running = running + _gain(load(z, line, k), test.shape, k)
    return total(running)


@routine
def _sum_chosen(test: Any, order: Any, z: Any, line: int) -> None:
    for k in range(0, z.shape[1], LANES):
        running = splat(0.0)
        for cluster in order[: test.chosen]:
            running = running + load(test.scores, int64(cluster), k)
        store(z, line, k, running)


@routine
def _shuffle(test: Any, order: Any, z: Any, line: int) -> None:
    """Draws a labelling that does not depend on the one before."""
    state = test.random[0]
    for i in range(np.uint64(test.chosen)):
        state, bits = _next(state)
        if test.flips:
            j = i + _below(bits, int64(2)) * np.uint64(test.chosen)
        else:
            j = i + _below(bits, len(order) - int64(i))
        order[i], order[j] = order[j], order[i]
    test.random[0] = state
    _sum_chosen(test, order, z, line)


@routine
def _walk(test: Any, order: Any, z: Any, line: int, level: float, moves: int) -> float:
    """Proposes random swaps, and accepts those that end above the level or that climb.

    Returns the mean excess of the statistic over the level, while it was above.
    """
    state, now, excess, visits = test.random[0], _statistic(test, z, line), 0.0, 0
    scores, chosen = test.scores, np.uint64(test.chosen)
    for _ in range(moves):
        state, bits = _next(state)
        i = _below(bits, test.chosen)
        j = chosen + (i if test.flips else _below(bits >> np.uint64(32), len(order) - test.chosen))
        leaving, joining, gains = int64(order[i]), int64(order[j]), splat(0.0)
        for k in range(0, z.shape[1], LANES):
            moved = load(z, line, k) + (load(scores, joining, k) - load(scores, leaving, k))
            gains = gains + _gain(moved, test.shape, k)
        proposed = total(gains)
        if proposed > level or proposed >= now:
            order[i], order[j], now = joining, leaving, proposed
            for k in range(0, z.shape[1], LANES):
                change = load(scores, joining, k) - load(scores, leaving, k)
                store(z, line, k, load(z, line, k) + change)
        if now > level:
            excess, visits = excess + (now - level), visits + 1
    test.random[0] = state
    return excess / max(visits, 1)


@routine
def _moves(test: Any, stage: int) -> int:
    """Returns how many swaps a particle tries at a stage.

    The higher the level, the thinner the shell above it, and the sooner a particle crosses that.
    """
    # A labelling under no constraint forgets its start in about this many swaps.
    memory = test.chosen * (1 - test.chosen / len(test.scores))
    return _FEWEST_MOVES + int64(2 * memory / (stage + 2))


@routine
def _copy(orders: Any, z: Any, source: int, target: int) -> None:
    old, new = orders[source], orders[target]
    for i in range(len(old)):
        new[i] = old[i]
    for k in range(0, z.shape[1], LANES):
        store(z, target, k, load(z, source, k))


@routine
def _set_levels(test: Any, order: Any, z: Any, line: int, reach: float, levels: Any) -> int:
    """Sets each level to the mean statistic above the last. Returns how many lie below `reach`."""
    _shuffle(test, order, z, line)
    level = 0.0
    # The overall mean is skipped, as it is too easy to pass.
    for stage in range(-1, len(levels) - 1):
        excess = _walk(test, order, z, line, level, _LEVEL_MOVES * _moves(test, max(stage, 0)))
        if excess <= 0:  # Among ties only a few rare clusters may lead higher, so all are tried.
            excess = _walk(test, order, z, line, level, _LEVEL_MOVES * len(order))
        level += excess
        if excess <= 0 or level >= reach:
            return max(stage, 0)
        levels[max(stage, 0)] = level
    return len(levels) - 1


@routine
def _pvalue(test: Any, orders: Any, z: Any, levels: Any, reach: float) -> float:
    """Returns the chance that a labelling's statistic is above `reach`.

    Line 0 holds the observed labelling. Its ancestors follow, then a spare labelling, and then the
    labellings that pass the last level and the current one.
    """
    spare = len(levels)
    old, new = spare + 1, spare + 1 + _DRAWS
    _copy(orders, z, int64(0), spare)
    count = _set_levels(test, orders[spare], z, spare, reach, levels)
    levels[count] = reach
    for back in range(count):
        stage = count - back
        _copy(orders, z, back, back + 1)
        _walk(test, orders[back + 1], z, back + 1, levels[stage - 1], _moves(test, stage))

    # `heir` is the position of the observed labelling's ancestor among those that passed.
    passed, reached, heir = 1, 0, 0
    _copy(orders, z, count, old)
    for draw in range(1, _DRAWS):
        _shuffle(test, orders[spare], z, spare)
        statistic = _statistic(test, z, spare)
        reached += statistic > reach
        if reached == _ENOUGH:  # This is the sequential p-value of Besag and Clifford.
            return _ENOUGH / draw
        if statistic > levels[0]:
            if count:
                _copy(orders, z, spare, old + passed)
            passed += 1

    chance = passed / _DRAWS
    for stage in range(1, count + 1):
        test.random[0], bits = _next(test.random[0])
        particles = _FEWEST_PARTICLES + _MORE_PARTICLES // (stage + 2)
        parents, parent = passed, heir
        observed_at, passed = int64(_below(bits, particles)), 0
        for particle in range(particles):
            line = new + passed
            if particle == observed_at:
                _copy(orders, z, count - stage, line)
                heir = passed
            else:
                _copy(orders, z, old + (parent + particle - observed_at) % parents, line)
                _walk(test, orders[line], z, line, levels[stage - 1], _moves(test, stage))
            passed += _statistic(test, z, line) > levels[stage]
        chance, old, new = chance * passed / particles, new, old
    return min(chance, _ENOUGH / _DRAWS)


@routine
def _score(test: Any, sums: Any, extra_variances: Any, z: Any) -> None:
    """Scales the sums so that z has a variance of at most one. Line 1 gets the observed z."""
    clusters, chosen = len(sums), test.chosen
    factor = 1.0 if test.flips else chosen * (clusters - chosen) / (clusters * (clusters - 1))
    for k in range(sums.shape[1]):
        squares = heaviest = observed = 0.0
        for cluster in range(clusters):
            squares += sums[cluster, k] ** 2
            heaviest = max(heaviest, sums[cluster, k] ** 2)
        # Without the heaviest cluster's square, features that a few rows hold would fill the tail.
        variance = factor * squares + heaviest + 1e-18
        scale = _GRID / math.sqrt(variance)
        for cluster in range(clusters):
            test.scores[cluster, k] = score = np.rint(sums[cluster, k] * scale) / _GRID
            observed += score if cluster < chosen else 0.0
            if test.flips:
                test.scores[clusters + cluster, k] = -score
        z[1, k] = observed * math.sqrt(variance / (variance + extra_variances[k]))


@numba.njit(**NO_WRAPPERS)
def _test_pair(job: Any, task: int) -> float:
    sums = job.sums[job.offsets[task] : job.offsets[task + 1]]
    flips = job.chosen[task] == 0
    clusters = 2 * len(sums) if flips else len(sums)
    chosen = len(sums) if flips else job.chosen[task]
    width = sums.shape[1] + -sums.shape[1] % LANES
    shape, random = scratch(int64(2), width), np.empty(1, np.uint64)
    for k in range(sums.shape[1]):
        shape[0, k], shape[1, k] = job.slopes[k], job.penalties[k]
    random[0] = job.seeds[task]
    test = _PermutationTest(scratch(clusters, width), shape, chosen, flips, random)
    lines = job.depth + 2 + _DRAWS + _FEWEST_PARTICLES + _MORE_PARTICLES
    orders, z = np.empty((lines, clusters), np.uint16), scratch(lines, width)
    for cluster in range(clusters):
        orders[0, cluster] = cluster
    _score(test, sums, job.extra_variances[task], z)
    _sum_chosen(test, orders[0], z, int64(0))
    # The margin lets ties reach the statistic despite rounding.
    reach = _statistic(test, z, int64(1)) * (1 - 1e-5) - 1e-9
    return _pvalue(test, orders, z, np.empty(job.depth + 1), reach)


@Kernel
def split_tails(job: TailJob, first: int, last: int) -> None:
    for task in range(first, last):
        job.pvalues[task] = _test_pair(job, task)
