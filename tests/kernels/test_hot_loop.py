"""The loop that takes most of the time must stay vectorised."""

import platform
import re

import llvmlite.binding
import numba
import numpy as np
import pytest
from cases import run_python, wave
from numpy.testing import assert_allclose

import lpdr_fast as lp
from lpdr_fast.kernels.lanes import LANES
from lpdr_fast.kernels.products import GROUP, MOST_PICKED, add_picked_products, add_products


@pytest.fixture(scope="module")
def products():
    """Cached dispatchers cannot be inspected, so this one is compiled afresh."""

    @numba.njit("void(f8[:, ::1], f8[:, ::1], i8, f8[:, ::1])")
    def wrapper(weights, rows, count, sums):
        add_products(weights, rows, count, sums, 0)

    return wrapper


@pytest.mark.parametrize("terms", [1, 2, 3, 5, 6, 7, 13])
def test_it_adds_the_matrix_product(products, terms):
    rng = np.random.default_rng(terms)
    weights, rows, sums = (
        rng.random(shape) for shape in [(GROUP, 80), (terms, 80), (terms, GROUP)]
    )
    expected = sums + rows[:, :64] @ weights[:, :64].T
    products(weights, rows, 64, sums)
    assert_allclose(sums, expected, rtol=1e-13)


def test_it_reads_only_the_picked_vectors():
    rng = np.random.default_rng(0)
    weights, rows = rng.random((GROUP, MOST_PICKED)), rng.random((7, MOST_PICKED))
    sums, picked = np.zeros((7, GROUP)), np.array([0, 3, 4, 63])
    add = numba.njit(lambda *arguments: add_picked_products(*arguments))
    add(weights, rows, (1 << picked).sum(), sums, 0)
    columns = (LANES * picked[:, None] + np.arange(LANES)).ravel()
    assert_allclose(sums, rows[:, columns] @ weights[:, columns].T, rtol=1e-13)


def test_its_assembly_has_vector_fused_multiply_adds(products):
    if platform.machine().lower() in ("arm64", "aarch64"):
        instruction = r"fmla(\.2d|\s+v\d+\.2d)"
    elif llvmlite.binding.get_host_cpu_features().get("fma"):
        instruction = r"vfmadd\d+pd\s.*%[yz]mm"
    else:
        pytest.skip("this processor has no fused multiply-add")
    [assembly] = products.inspect_asm().values()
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
