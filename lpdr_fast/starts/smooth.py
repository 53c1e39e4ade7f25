"""The smooth terms of a few continuous columns, fitted for many pairs of samples at once.

With so few columns no search is needed: the linear and quadratic terms, each column's curve and
each pair's surface are all offered to the evidence together.
"""

import itertools
import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..data.pooled import PooledPairs
from ..engine.evidence import INTERCEPT, LEFT_OUT, Block, barred, block_table
from ..engine.formula import Builder
from ..engine.logistic import Design, Regression
from ..engine.start import ManyStarts, Part, Start
from ..engine.trees import padded
from .features import waves
from .forms import AXIS, SCORE, VALUE, Forms
from .term import wave_profiles

_NAMES = None, "linear", "quadratic", "terms"
_LINEAR, _QUADRATIC, _CURVE, _PAIR = range(4)
_CURVE_WAVES, _PAIR_WAVES = 10, 5
_LINES = 2 + _CURVE_WAVES  # for each column: its value, its score, and the waves of its score
_POLYNOMIALS = [(kind, form) for kind in (_LINEAR, _QUADRATIC) for form in (VALUE, SCORE)]

Feature = tuple[tuple[int, int], ...]  # the product of these, each a column and one of its lines
Prices = tuple[float, float, float, float]  # of each kind of term


class _Term(NamedTuple):
    kind: int
    features: list[Feature]
    profiles: np.ndarray


@cache
def _terms(columns: tuple[int, ...]) -> list[_Term]:
    found = []
    for kind, form in _POLYNOMIALS:
        products = itertools.combinations_with_replacement(columns, kind + 1)
        features = [tuple((i, form) for i in own) for own in products]
        found.append(_Term(kind, features, np.ones((1, len(features)))))
    for i in columns:
        features = [((i, 2 + k),) for k in range(_CURVE_WAVES)]
        found.append(_Term(_CURVE, features, wave_profiles(_CURVE_WAVES)))
    for i, j in itertools.combinations(columns, 2):
        features = [((i, 2 + k), (j, 2 + m)) for k, m in np.ndindex(_PAIR_WAVES, _PAIR_WAVES)]
        side = wave_profiles(_PAIR_WAVES)
        found.append(
            _Term(_PAIR, features, (side[..., None] * side[:, None]).reshape(len(side), -1))
        )
    return found


@cache
def _features(width: int) -> dict[Feature, int]:
    """The place of each, among those of all the columns. The constant is first."""
    listed = [(), *(own for term in _terms(tuple(range(width))) for own in term.features)]
    return {own: i for i, own in enumerate(listed)}


@cache
def _factors(width: int) -> np.ndarray:
    """As `LogisticJob.factors`."""
    return np.array([[*(i * _LINES + k for i, k in own), -1, -1][:2] for own in _features(width)])


@cache
def _layout(
    width: int, columns: tuple[int, ...], count: int, prices: Prices, is_forced: bool
) -> tuple[np.ndarray, list[Block]]:
    """The features' places and the blocks, for the first `count` terms of some columns."""
    terms = _terms(columns)[:count]
    places = [0, *(_features(width)[own] for term in terms for own in term.features)]
    blocks = [INTERCEPT]
    for term in terms:
        rivals = sum(own.kind == term.kind for own in terms) if term.kind >= _CURVE else 1
        stays = is_forced and term.features[0][0][1] == VALUE
        price = -np.inf if stays else prices[term.kind] + math.log(rivals)
        blocks.append(Block(term.profiles, LEFT_OUT, 0, price, 1.0))
    return np.array(places), blocks


def _write(b: Builder, forms: Forms, feature: Feature) -> int:
    if len(feature) != 1:
        return b.product(*(_write(b, forms, (own,)) for own in feature)) if feature else b.one
    [(column, line)] = feature
    form = SCORE if line and forms.is_bent[:, SCORE, column].any() else VALUE
    value = b.once_as((column, form), lambda: forms.write(b, form, column))
    return value if line < 2 else waves(b, value, line - 1)[-1]


class Regressions:
    """Of each row's sample, in some pairs. Coefficients are those of log r, for all features."""

    def __init__(self, rows: PooledPairs, forms: Forms, workers: int) -> None:
        self.rows, self.forms, self.workers, self.width = rows, forms, workers, len(rows.columns)
        b, owners = Builder(), np.arange(rows.pair_count).repeat(rows.rows)
        lines = [_write(b, forms, (own,)) for own in np.ndindex(self.width, _LINES)]
        for i, is_bent in enumerate(forms.is_bent[:, AXIS].sum(0)):
            lines.append(forms.write(b, AXIS, i) if is_bent else lines[i * _LINES])
        self._lines = b.formula(lines)
        values = self._lines.values(padded(np.vstack([rows.columns, owners])), workers)
        self.values = values[: -self.width : _LINES, : len(owners)]
        self.axes = values[-self.width :, : len(owners)]
        self.sizes = rows.sizes
        self.log_odds = np.log(self.sizes[0] / self.sizes[1])
        self._design = Design(values, padded(rows.weights[None]), _factors(self.width), rows.spans)

    def log_ratio(self, coefficients: np.ndarray) -> np.ndarray:
        """At each row, from a row of coefficients for each pair."""
        return self._design.log_odds(coefficients, self.workers)

    def take(self, pairs: np.ndarray) -> "Regressions":
        forms = Forms._make(own[pairs] for own in self.forms)
        return Regressions(self.rows.take(pairs), forms, self.workers)

    def slope_scatter(self, coefficients: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The scatter matrix of log r's gradient, per deviation, over the centres of some cells.

        `cells` holds each row's. They are numbered pair by pair.
        """
        rows, width, sizes = self.rows, self.width, np.bincount(cells, self.rows.weights)
        centres = np.array([np.bincount(cells, own * rows.weights) for own in rows.columns]) / sizes
        starts = np.append(np.minimum.reduceat(cells, rows.offsets[:-1:2]), len(sizes))
        owners = np.arange(rows.pair_count).repeat(np.diff(starts))
        # Each centre is followed by a short step from it along each column.
        moves = (
            0.1
            * self.forms.column_scale[owners, VALUE].T[..., None]
            * np.eye(width, width + 1, 1)[:, None]
        )
        points = np.vstack(
            [(centres[..., None] + moves).reshape(width, -1), owners.repeat(width + 1)]
        )
        spans = (width + 1) * np.column_stack([starts[:-1], starts[1:], starts[1:]])
        design = self._design._replace(values=self._lines.values(padded(points)), spans=spans)
        logs = design.log_odds(coefficients, self.workers).reshape(-1, width + 1)
        # The constant is the first of these, so that their sums give the slopes' means too.
        slopes = np.column_stack([np.ones(len(logs)), logs[:, 1:] - logs[:, :1]])
        sums = np.add.reduceat(np.einsum("c,ca,cb->cab", sizes, slopes, slopes), starts[:-1])
        return sums[:, 1:, 1:] - sums[:, 1:, :1] * sums[:, :1, 1:] / sums[:, :1, :1]

    @staticmethod
    def has_curves(found: Regression) -> np.ndarray:
        """Or surfaces: any term beyond the polynomials."""
        return np.logical_or.reduce(found.has_blocks[:, 1 + len(_POLYNOMIALS) :], axis=1)

    @staticmethod
    def has_surfaces(found: Regression, columns: tuple[int, ...]) -> np.ndarray:
        return np.logical_or.reduce(
            found.has_blocks[:, 1 + len(_POLYNOMIALS) + len(columns) :], axis=1
        )

    def least_variances(self) -> np.ndarray:
        """Of any direction through the standardised columns, for each pair."""
        if self.width == 1:
            return np.ones(self.rows.pair_count)
        products = self.rows.totals(self.values * self.values[:, None]).sum(2) / self.sizes.sum(0)
        return np.linalg.eigvalsh(products.T)[:, 0]

    def use_of(self, found: Regression, column: int) -> np.ndarray:
        """The greatest size, in standard errors, of a coefficient that acts through a column."""
        variances = found.covariance.diagonal(0, 1, 2)
        is_own = [any(i == column for i, _ in own) for own in _features(self.width)]
        [own] = np.nonzero(np.array(is_own[: variances.shape[1]]))
        return (np.abs(found.coefficients[:, own]) / np.sqrt(variances[:, own] + 1e-300)).max(1)

    def features_beyond(self, columns: tuple[int, ...]) -> np.ndarray:
        return np.array(
            [bool(own) and not any(i in columns for i, _ in own) for own in _features(self.width)]
        )

    def polynomial(
        self, columns: tuple[int, ...], start: Any, prices: Prices
    ) -> tuple[Regression, np.ndarray]:
        """The one that `start` names, or else the one that the evidence picks; and its degree."""
        count = 2 * (2 if start == "auto" else _NAMES.index(start))
        places, blocks = _layout(self.width, columns, count, prices, start != "auto")
        first = np.zeros((self.rows.pair_count, len(self._design.factors)))
        tables = np.tile(block_table(blocks), (len(first), 1, 1))
        # Where no column is bent, the scores are the values again.
        is_straight = ~self.forms.is_bent[:, SCORE, columns].any(1)
        tables[is_straight, 2::2] = barred(tables[is_straight, 2::2])
        found = self._fitted(first, places, blocks, tables)
        return found, (found.has_blocks * ((np.arange(len(blocks)) + 1) // 2)).max(1)

    def with_curves(
        self, polynomial: Regression, columns: tuple[int, ...], prices: Prices
    ) -> Regression:
        """With all the terms that the evidence admits."""
        places, blocks = _layout(self.width, columns, len(_terms(columns)), prices, False)
        tables = np.tile(block_table(blocks), (self.rows.pair_count, 1, 1))
        tables[:, : polynomial.tables.shape[1]] = polynomial.tables
        return self._fitted(polynomial.coefficients, places, blocks, tables)

    def _fitted(
        self, first: np.ndarray, places: np.ndarray, blocks: list[Block], tables: np.ndarray
    ) -> Regression:
        design, own = self._design._replace(factors=self._design.factors[places]), first[:, places]
        own[:, 0] += self.log_odds
        found = design.fitted(own, blocks, tables, self.workers)
        # With no term r is exactly 1. The samples' sizes are fixed, so the intercept is surer than
        # in a regression (Prentice and Pyke), and it is not counted as a degree of freedom.
        has_terms = np.logical_or.reduce(found.has_blocks[:, 1:], axis=1)
        found.coefficients[:, 0] -= self.log_odds
        found.covariance[:, 0, 0] -= (1 / self.sizes).sum(0)
        coefficients, covariance = (
            np.zeros_like(first),
            np.zeros((len(first), *[places[-1] + 1] * 2)),
        )
        coefficients[:, places] = found.coefficients * has_terms[:, None]
        covariance[:, places[:, None], places] = found.covariance * has_terms[:, None, None]
        null_loss = -(self.sizes * np.log(self.sizes / self.sizes.sum(0))).sum(0)
        return Regression(
            coefficients,
            covariance,
            found.tables,
            found.loss - null_loss,
            np.maximum(found.edf - 1, 0) * has_terms,
            found.price,
        )


class SmoothStarts(NamedTuple):
    """A start for each pair."""

    coefficients: np.ndarray
    covariance: np.ndarray  # of the leading coefficients
    bounds: np.ndarray  # (pairs, 2), on log r0

    def start(
        self, forms: Forms, places: Sequence[int], labels: Sequence[str], asked: Any
    ) -> Start:
        """The columns have these `places` among the `labels`. `asked` is the option `start`."""
        features, [used] = list(_features(len(places))), np.nonzero(self.coefficients.any(0))
        parts: dict[Part, list[int]] = {}
        for i in used[used > 0].tolist():
            own = tuple(dict.fromkeys(places[column] for column, _ in features[i]))
            words = " and ".join(labels[column] for column in own)
            parts.setdefault(Part(("column", "pair")[len(own) - 1], own, words), []).append(i)
        b = Builder(places)
        sums = [
            b.combination(
                [_write(b, forms, features[i]) for i in own], self.coefficients[:, own], len(places)
            )
            for own in ([0], *parts.values())
        ]
        logarithm = b.formula([b.sum(sums, np.ones(len(sums)))])
        shares = logarithm._replace(outputs=np.array(sums[1:], dtype=np.int64))
        unsure, b = np.union1d(0, np.nonzero(self.covariance.any((0, 1)))[0]), Builder(places)
        noise = b.formula([*(_write(b, forms, features[i]) for i in unsure), b.sum([], [])])
        covariance = self.covariance[:, unsure[:, None], unsure]
        covariance = (covariance + covariance.swapaxes(1, 2)) / 2  # a file keeps one half
        name = _name(features[used.max(initial=0)]) if asked == "auto" else asked
        kind, bounds = (
            (ManyStarts, list(self.bounds.T))
            if len(covariance) > 1
            else (Start, self.bounds[0].tolist())
        )
        covariance = covariance if len(covariance) > 1 else covariance[0]
        return kind(
            name, logarithm, noise, covariance, shares, tuple(parts), (bounds[0], bounds[1])
        )


def _name(last: Feature) -> str | None:
    """Of a start, from the last feature that it uses."""
    is_wave = any(line > SCORE for _, line in last)
    return _NAMES[-1 if is_wave else len(last)]
