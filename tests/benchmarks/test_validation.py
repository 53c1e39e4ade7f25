"""The command that writes docs/validation.md, and the references that it measures against."""

import re
import subprocess
import sys

import numpy as np
import pytest
from cases import ROOT

from lpdr_fast import study

sys.path.insert(0, str(ROOT))

from asv_bench.validation.estimator import Estimator
from asv_bench.validation.population import Population, limit_variance
from asv_bench.validation.regression import partition_regression

HEADING = re.compile(r"^#+ .*", re.MULTILINE)
PICTURE = re.compile(r"!\[.*\]\((.*)\)")


def test_the_quick_pass_writes_the_whole_page_and_leaves_the_manual_alone(tmp_path, monkeypatch):
    manual = ROOT / "docs" / "validation.md"
    before = manual.read_text(encoding="utf-8")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    subprocess.run([sys.executable, "-m", "asv_bench.validation", "--quick"], cwd=ROOT, check=True)
    [page] = tmp_path.glob("*/validation.md")
    text = page.read_text(encoding="utf-8")
    assert manual.read_text(encoding="utf-8") == before
    assert HEADING.findall(text) == HEADING.findall(before)
    assert not re.search(r"\b(nan|inf)\b", text)
    pictures = PICTURE.findall(text)
    assert pictures
    for picture in pictures:
        assert (page.parent / picture).read_bytes().startswith(b"\x89PNG")
        assert (manual.parent / picture).exists()


def test_the_variance_formula_has_the_epanechnikov_constant():
    problem, h, (n, m) = study.cusp(1.5), 0.01, (1000, 250)
    [r] = problem.ratio(problem.point)
    expected = r * (1 / n + r / m) * 3 / 5 / h - r**2 * (1 / n + 1 / m)
    assert limit_variance(problem, (0,), 1, h, (n, m)) == pytest.approx(expected)


def test_the_noise_free_bias_is_the_kernel_mean_of_the_cusp():
    problem, estimator = study.cusp(1.5), Estimator.for_smoothness(1.5)
    sizes = [(1000, 1000), (64_000, 16_000)]
    h = np.array([1000, 16_000]) ** -0.25
    mass = 1 + 2 * 0.5**1.5 / 2.5
    bias = 2 * h**1.5 * 1.5 * (1 / 2.5 - 1 / 4.5) / mass
    population = Population(estimator, problem, np.array([problem.point]), (0,), 20_000)
    np.testing.assert_allclose(population.squared_biases(sizes), bias**2, rtol=1e-3)


def test_the_first_order_variance_tends_to_the_limit_formula():
    problem, estimator = study.cusp(2.5, at="boundary"), Estimator.for_smoothness(2.5)
    size = (4 * 10**18, 10**18)
    population = Population(estimator, problem, np.array([problem.point]), (1,), 10)
    limit = limit_variance(problem, (1,), 2, estimator.bandwidth(size[1], 1), size)
    assert population.variances([size])[0] / limit == pytest.approx(1, rel=0.01)


def test_partition_regression_recovers_a_piecewise_polynomial():
    def truth(z):
        return np.where(z[:, 0] < 1 / 3, z[:, 0] * z[:, 1], 2 - z[:, 1] ** 2)

    rows, points = np.split(np.random.default_rng(0).random((3**7 + 50, 2)), [3**7])
    predict = partition_regression(2.5, rows, truth(rows))
    np.testing.assert_allclose(predict(points), truth(points), atol=1e-9)
