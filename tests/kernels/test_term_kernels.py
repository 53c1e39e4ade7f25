"""Checks the kernels that fit a start against dense NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from lpdr_fast.engine.formulas.formula import Builder
from lpdr_fast.engine.formulas.jets import jets_for
from lpdr_fast.engine.terms.evidence import LEFT_OUT, VARIANCES, RidgeBlock, choose_blocks
from lpdr_fast.engine.terms.score_variance import ClusteredRows


def formula_and_oracle():
    b = Builder()
    first, code = b.ramp(b.column(0), (-1, 2), (3, 9), if_missing=-4), b.column(1)
    cubic = b.cubics(b.column(0), np.array([[-9, 1 / 18, 1, 2, 3]]), 0.5)
    mixed = b.product(
        b.per_root(first, 2.0), b.lookup(code, np.array([5.0, 6]), 7, 8), 2, cubic, -1
    )
    formula = b.formula([first, b.within(code, 1, 2), mixed, b.sum([first, mixed], [0.5, 3])])

    def oracle(z, code):
        first, u = np.nan_to_num(np.interp(z, (-1, 2), (3, 9)), nan=-4), (z + 9) / 18
        level = np.select([code == 0, code == 1, np.isnan(code)], [5, 6, 8], 7)
        mixed = 2 * level / np.sqrt(first**2 + 2) - np.nan_to_num(0.5 + u + 2 * u**2 + 3 * u**3)
        return np.array([first, (code >= 1) & (code <= 2), mixed, first / 2 + 3 * mixed])

    return formula, oracle


@pytest.mark.parametrize("rows", [1, 7, 128, 1001, 70_000])
def test_a_formula_s_values_and_sums(rows):
    rng, (formula, oracle) = np.random.default_rng(rows), formula_and_oracle()
    columns = np.array([rng.normal(size=rows), rng.integers(0, 4, rows)])
    columns[rng.random(columns.shape) < 0.1] = np.nan
    values, weights = oracle(*columns), rng.normal(size=(2, rows))
    assert_allclose(formula.values(columns, 2), values, atol=1e-12)
    sums = formula.sums(columns, weights, True, 2)
    assert_allclose([sums.curvature_sums, sums.score_sums], weights @ values.T, atol=1e-8)
    assert_allclose(sums.products, values * weights[0] @ values.T, atol=1e-8)


def test_a_formula_s_series_holds_its_derivatives():
    (formula, oracle), jets, step = formula_and_oracle(), jets_for((2, 0)), 1e-4
    z, code = np.array([-1.5, 0.3, 1.2]), np.array([0.0, 1, 3])
    below, at, above = (oracle(z + k * step, code) for k in (-1, 0, 1))
    expected = at, (above - below) / (2 * step), (above - 2 * at + below) / (2 * step**2)
    assert_allclose(formula.series(jets.of_columns(np.array([z, code])), jets), expected, atol=1e-6)


def evidence(gram, score, variances):
    kept = variances > 0
    precision, score = gram[np.ix_(kept, kept)] + np.diag(1 / variances[kept]), score[kept]
    spread = np.linalg.slogdet(precision)[1] + np.log(variances[kept]).sum()
    return (score @ np.linalg.solve(precision, score) - spread) / 2


def test_the_chosen_blocks_are_solved_exactly_and_no_single_move_beats_them():
    rng, sizes, penalty = np.random.default_rng(0), [1, 20, 3, 37, 5], 2.0
    design = rng.normal(size=(400, sum(sizes))) + rng.normal(size=(400, 1))
    truth = rng.choice([-1, 1], sum(sizes)) * np.repeat([1, 0.3, 0, 0.2, 0], sizes)
    gram, score = design.T @ design, design.T @ (design @ truth + rng.normal(size=400))
    profiles = [rng.uniform(0.3, 1, (2, size)) for size in sizes]
    choice = choose_blocks(
        gram, score, [[RidgeBlock(p, LEFT_OUT, 0, penalty, 1.0) for p in profiles]], 20
    )
    assert [scale != LEFT_OUT for scale in choice.scales] == [True, True, False, True, False]
    covariance = np.linalg.inv((gram + np.diag(choice.precision))[np.ix_(choice.kept, choice.kept)])
    assert_allclose(choice.covariance, covariance, atol=1e-10)
    assert_allclose(choice.coefficients[choice.kept], covariance @ score[choice.kept], atol=1e-8)

    chosen = [
        VARIANCES[s] * p[k] * (s != LEFT_OUT)
        for p, s, k in zip(profiles, choice.scales, choice.shapes, strict=True)
    ]

    def total(blocks):
        return evidence(gram, score, np.concatenate(blocks)) - penalty * sum(
            b.any() for b in blocks
        )

    assert choice.evidence == pytest.approx(total(chosen))
    for i, profile in enumerate(profiles):
        for moved in (variance * shape for variance in (0, *VARIANCES[::3]) for shape in profile):
            assert total([*chosen[:i], moved, *chosen[i + 1 :]]) < choice.evidence + 1e-5


@pytest.mark.parametrize(("rows", "clusters"), [(1, None), (1001, None), (1001, 1), (5000, 300)])
def test_the_variances_of_scores(rows, clusters):
    rng, (formula, oracle) = np.random.default_rng(rows), formula_and_oracle()
    columns = np.array([rng.normal(size=rows), rng.integers(0, 4, rows)])
    ids = None if clusters is None else rng.integers(clusters, size=rows)
    means, scores, variances = rng.normal(size=4), rng.normal(size=rows), rng.random(rows)
    centred = oracle(*columns) - means[:, None]
    by_cluster = [np.bincount(range(rows) if ids is None else ids, c * scores) for c in centred]
    found = ClusteredRows(columns, ids, 2).score_variances(formula, means, scores, variances)
    assert_allclose(found, [np.square(by_cluster).sum(1), centred**2 @ variances])
