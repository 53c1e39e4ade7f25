"""Checks that the loops that take most of the time are right, and stay vectorised."""

import platform
import re

import llvmlite.binding
import numba
import numpy as np
import pytest
from cases import run_python, wave
from numpy.testing import assert_allclose, assert_array_equal

import lpdr_fast as lp
from lpdr_fast.engine.moments.sums import BLOCK_SIZE
from lpdr_fast.engine.moments.trees import build_tree, is_leaf, row_counts
from lpdr_fast.kernels.lanes import LANES, load
from lpdr_fast.kernels.picks import TESTED_TOGETHER, combine_picked, pick_rows
from lpdr_fast.kernels.products import GROUP, add_picked_products, add_products


@pytest.fixture(scope="module")
def products():
    """Cached dispatchers cannot be inspected, so this one is compiled afresh."""

    @numba.njit("void(f8[:, ::1], f8[:, ::1], i8, f8[:, ::1])")
    def wrapper(weights, rows, count, sums):
        add_products(weights, rows, count, sums, 0)

    return wrapper


@pytest.fixture(scope="module")
def picked_products():
    @numba.njit("void(f8[:, ::1], f8[:, ::1], i8, f8[:, ::1], u4[::1])")
    def wrapper(weights, rows, count, sums, picks):
        add_picked_products(weights, rows, count, sums, 0, picks)

    return wrapper


@numba.njit
def combine(factors, rows, picks, count, limits, out):
    combine_picked(factors, 0, rows, picks, count, (load(limits, 0, 0), load(limits, 1, 0)), out)


@numba.njit
def pick(kernel, rows, count, picks):
    return pick_rows(kernel, 0, rows, count, picks)


@pytest.mark.parametrize("terms", [1, 2, 3, 5, 6, 7, 13])
def test_it_adds_the_matrix_product(products, terms):
    rng = np.random.default_rng(terms)
    weights, rows, sums = (
        rng.random(shape) for shape in [(GROUP, 80), (terms, 80), (terms, GROUP)]
    )
    expected = sums + rows[:, :64] @ weights[:, :64].T
    products(weights, rows, 64, sums)
    assert_allclose(sums, expected, rtol=1e-13)


@pytest.mark.parametrize("terms", [*range(1, 9), 21])
def test_it_reads_only_the_picked_rows(picked_products, terms):
    rng = np.random.default_rng(terms)
    weights, rows, sums = (rng.random(shape) for shape in [(6, LANES), (terms, 80), (terms, LANES)])
    picks = np.uint32([0, 3, 4, 17, 63, 79])
    expected = sums + rows[:, picks] @ weights
    picked_products(weights.reshape(1, -1), rows, len(picks), sums, picks)
    assert_allclose(sums, expected, rtol=1e-13)


@pytest.mark.parametrize("terms", [*range(1, 9), 21])
def test_it_combines_the_picked_rows(terms):
    rng = np.random.default_rng(terms)
    factors, rows, limits = (
        rng.normal(size=size) for size in [(terms, LANES), (22, 80), (2, LANES)]
    )
    picks, out = rng.integers(80, size=24, dtype=np.uint32), np.empty((24, LANES))
    combine(factors, rows, picks, 11, limits, out.reshape(1, -1))
    expected = np.maximum(limits[0] + rows[:terms, picks[:11]].T @ factors, limits[1])
    assert_allclose(out[:11], expected, atol=1e-13)


@pytest.mark.parametrize("axes", [0, 1, 2, 5])
def test_it_picks_the_rows_in_some_window(axes):
    rng = np.random.default_rng(axes)
    count = 5 * TESTED_TOGETHER
    kernel, rows = (np.float32(rng.integers(-4, 5, (axes + 1, size))) for size in (LANES, count))
    kernel[-1] -= 6 if axes else 1
    picks = np.empty(count + 8, dtype=np.uint32)
    picked = pick(kernel.view(float), rows.view(float), count, picks)
    expected = (rows[:-1].T @ kernel[:-1] + kernel[-1] > rows[-1, :, None]).any(1).nonzero()[0]
    assert 0 < picked < count
    assert_array_equal(picks[: picked + 8], np.r_[expected, np.zeros(8)])


@pytest.mark.parametrize("bandwidth", [1e-25, 1.0, 1e25])
@pytest.mark.parametrize("axes", [1, 2, 5])
def test_single_precision_loses_no_row_just_inside_the_rim(axes, bandwidth):
    """Each window has a row of the numerator a billionth of a radius from its rim."""
    rng = np.random.default_rng(axes)
    directions = rng.normal(size=(40, axes))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = 0.2 * rng.random((40, axes))
    x, y = points + (1 - 1e-9) * directions, rng.normal(size=(200, axes))
    model = lp.fit(x * bandwidth, y * bandwidth, degree=0, bandwidth=bandwidth)
    expected = (np.linalg.norm(x - points[:, None], axis=2) < 1).sum(1)
    assert_array_equal(model.estimate(points * bandwidth).n_numerator, expected)


def test_leaves_of_queries_hold_whole_vectors():
    tree, _ = build_tree(np.random.default_rng(0).random((3, 20_000)), np.ones(3), BLOCK_SIZE, 1)
    assert (row_counts(tree)[is_leaf(tree)] % LANES == 0).mean() > 0.95


@pytest.mark.parametrize("loop", ["products", "picked_products"])
def test_its_assembly_has_vector_fused_multiply_adds(loop, request):
    if platform.machine().lower() in ("arm64", "aarch64"):
        instruction = r"fmla(\.2d|\s+v\d+\.2d)"
    elif llvmlite.binding.get_host_cpu_features().get("fma"):
        instruction = r"vfmadd\d+pd\s.*%[yz]mm"
    else:
        pytest.skip("this processor has no fused multiply-add")
    [assembly] = request.getfixturevalue(loop).inspect_asm().values()
    assert len(re.findall(instruction, assembly)) >= 3 * GROUP


@pytest.mark.skipif(
    not llvmlite.binding.get_host_cpu_features().get("avx512f"),
    reason="the other tests already run on vectors of four",
)
def test_vectors_of_four_give_the_same_fit():
    code = """
        from cases import wave
        import lpdr_fast as lp
        from lpdr_fast.kernels.lanes import LANES

        model = lp.fit(*wave(3000), method="blended", workers=1)
        print(LANES, *model.predict([0.0, 0.3, 0.7]))
    """
    features = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+popcnt"}
    lanes, *values = map(float, run_python(code, **features).stdout.split())
    assert lanes == 4
    assert_allclose(values, lp.fit(*wave(3000), method="blended").predict([0.0, 0.3, 0.7]), 1e-6)
