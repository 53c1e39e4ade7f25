"""Small p-values of a permutation test, by multilevel splitting.

The chance that a random labelling reaches the observed statistic is a product of larger chances:
that of passing a first level, that of then passing a second, and so on. Labellings that pass a
level are copied, and each copy wanders among those above it, by swapping the labels of two units.

The p-value is exact, however little the copies wander. The levels are set without the labels, and
one line of descent is drawn backwards from the observed labelling. If the labels are random, the
observed one is then a draw from all the weighted copies, so its weighted rank among them is valid.

A labelling is an order of the units, whose first `chosen` are one sample. To flip signs instead,
each unit is listed twice, the second time negated, and swaps only with its twin.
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

_DRAWS = 1024  # independent labellings, before the first level
_ENOUGH = 64  # of them that reach the statistic, after which a p-value is large and known well
_FEWEST_COPIES = 48
_MORE_COPIES = 640  # at a level, divided by its number: a tiny p-value need not be precise
_PILOT = 16  # the moves that set a level, over those of one copy
_FEWEST_MOVES = 10
_GRID = 2.0**24  # scores are multiples of its inverse, so their sums do not depend on the order


class SplitJob(NamedTuple):
    """A task is one pair. Its statistic is the sum over features of max(slope z², z² - price)."""

    sums: np.ndarray  # (units, features), centred; a pair's chosen units come first
    offsets: np.ndarray  # where each pair's units begin, and then their number
    chosen: np.ndarray  # of each pair; or 0, to flip the signs of all its units
    doubts: np.ndarray  # (pairs, features): variance that the observed z has, and flips lack
    slopes: np.ndarray
    prices: np.ndarray
    seeds: np.ndarray  # uint64
    depth: int  # the most levels; about a third of the copies pass each
    pvalues: np.ndarray


class _Test(NamedTuple):
    scores: np.ndarray  # (units, features padded to whole vectors): what each unit adds to z
    shape: np.ndarray  # the slopes, and the prices
    chosen: int
    flips: bool
    random: np.ndarray  # the state of the generator


@routine
def _next(state: Any) -> tuple[Any, Any]:
    """SplitMix64: the next state, and 64 random bits."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))


@routine
def _below(bits: Any, count: int) -> Any:
    """A whole number below `count`, from the low 32 bits."""
    return ((bits & np.uint64(0xFFFFFFFF)) * np.uint64(count)) >> np.uint64(32)


@routine
def _gain(z: Any, shape: Any, k: int) -> Any:
    return larger(load(shape, 0, k) * (z * z), z * z - load(shape, 1, k))


@routine
def _statistic(test: Any, z: Any, line: int) -> float:
    found = splat(0.0)
    for k in range(0, z.shape[1], LANES):
        found = found + _gain(load(z, line, k), test.shape, k)
    return total(found)


@routine
def _sum_chosen(test: Any, order: Any, z: Any, line: int) -> None:
    for k in range(0, z.shape[1], LANES):
        found = splat(0.0)
        for unit in order[: test.chosen]:
            found = found + load(test.scores, int64(unit), k)
        store(z, line, k, found)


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
def _wander(test: Any, order: Any, z: Any, line: int, level: float, moves: int) -> float:
    """Makes those of some random swaps that stay above the level. From below it, it climbs.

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
    """The higher the level, the thinner the shell above it, and the sooner a copy crosses that."""
    memory = test.chosen * (1 - test.chosen / len(test.scores))  # in swaps, of a free labelling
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
    """Each level is the mean statistic above the last. Returns how many lie below `reach`."""
    _shuffle(test, order, z, line)
    level = 0.0
    for stage in range(-1, len(levels) - 1):  # the overall mean is skipped, as too easy to pass
        excess = _wander(test, order, z, line, level, _PILOT * _moves(test, max(stage, 0)))
        if excess <= 0:  # among ties, only a few rare units may lead higher, so all are tried
            excess = _wander(test, order, z, line, level, _PILOT * len(order))
        level += excess
        if excess <= 0 or level >= reach:
            return max(stage, 0)
        levels[max(stage, 0)] = level
    return len(levels) - 1


@routine
def _pvalue(test: Any, orders: Any, z: Any, levels: Any, reach: float) -> float:
    """The share of labellings whose statistic is above `reach`. The observed one is line 0.

    The lines hold its ancestors, then a spare labelling, then those that pass a level in turn.
    """
    spare = len(levels)
    old, new = spare + 1, spare + 1 + _DRAWS
    _copy(orders, z, int64(0), spare)
    count = _set_levels(test, orders[spare], z, spare, reach, levels)
    levels[count] = reach
    for back in range(count):
        stage = count - back
        _copy(orders, z, back, back + 1)
        _wander(test, orders[back + 1], z, back + 1, levels[stage - 1], _moves(test, stage))

    passed, reached, heir = 1, 0, 0  # `heir` is the place of the observed line among the passed
    _copy(orders, z, count, old)
    for draw in range(1, _DRAWS):
        _shuffle(test, orders[spare], z, spare)
        statistic = _statistic(test, z, spare)
        reached += statistic > reach
        if reached == _ENOUGH:  # the sequential p-value of Besag and Clifford
            return _ENOUGH / draw
        if statistic > levels[0]:
            if count:
                _copy(orders, z, spare, old + passed)
            passed += 1

    chance = passed / _DRAWS
    for stage in range(1, count + 1):
        test.random[0], bits = _next(test.random[0])
        copies, parents, parent = _FEWEST_COPIES + _MORE_COPIES // (stage + 2), passed, heir
        own, passed = int64(_below(bits, copies)), 0
        for copy in range(copies):
            line = new + passed
            if copy == own:
                _copy(orders, z, count - stage, line)
                heir = passed
            else:
                _copy(orders, z, old + (parent + copy - own) % parents, line)
                _wander(test, orders[line], z, line, levels[stage - 1], _moves(test, stage))
            passed += _statistic(test, z, line) > levels[stage]
        chance, old, new = chance * passed / copies, new, old
    return min(chance, _ENOUGH / _DRAWS)


@routine
def _score(test: Any, sums: Any, doubts: Any, z: Any) -> None:
    """Scales the sums so that z has a variance of at most one. Line 1 of `z` is the observed z."""
    cluster_ids, chosen = len(sums), test.chosen
    factor = (
        1.0 if test.flips else chosen * (cluster_ids - chosen) / (cluster_ids * (cluster_ids - 1))
    )
    for k in range(sums.shape[1]):
        squares = heaviest = observed = 0.0
        for unit in range(cluster_ids):
            squares, heaviest = squares + sums[unit, k] ** 2, max(heaviest, sums[unit, k] ** 2)
        # Without the heaviest unit's square, features that a few rows hold would fill the tail.
        variance = factor * squares + heaviest + 1e-18
        scale = _GRID / math.sqrt(variance)
        for unit in range(cluster_ids):
            test.scores[unit, k] = score = np.rint(sums[unit, k] * scale) / _GRID
            observed += score * (unit < chosen)
            if test.flips:
                test.scores[cluster_ids + unit, k] = -score
        z[1, k] = observed * math.sqrt(variance / (variance + doubts[k]))


@numba.njit(**NO_WRAPPERS)
def _test_pair(job: Any, task: int) -> float:
    sums, flips = job.sums[job.offsets[task] : job.offsets[task + 1]], job.chosen[task] == 0
    cluster_ids, width = len(sums) * (1 + flips), -(-sums.shape[1] // LANES) * LANES
    shape, random = scratch(int64(2), width), np.empty(1, np.uint64)
    for k in range(sums.shape[1]):
        shape[0, k], shape[1, k] = job.slopes[k], job.prices[k]
    random[0] = job.seeds[task]
    test = _Test(
        scratch(cluster_ids, width), shape, job.chosen[task] + flips * len(sums), flips, random
    )
    lines = job.depth + 2 + _DRAWS + _FEWEST_COPIES + _MORE_COPIES
    orders, z = np.empty((lines, cluster_ids), np.uint16), scratch(lines, width)
    for unit in range(cluster_ids):
        orders[0, unit] = unit
    _score(test, sums, job.doubts[task], z)
    _sum_chosen(test, orders[0], z, int64(0))
    reach = _statistic(test, z, int64(1)) * (1 - 1e-5) - 1e-9  # ties reach it, despite rounding
    return _pvalue(test, orders, z, np.empty(job.depth + 1), reach)


@Kernel
def split_tails(job: SplitJob, first: int, last: int) -> None:
    for task in range(first, last):
        job.pvalues[task] = _test_pair(job, task)
