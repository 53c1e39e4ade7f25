"""Tests compiled kernels under threads, forks, pickling, interrupts and exceptions."""

import os
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import joblib
import numpy as np
import pytest
from cases import base, run_python, wave
from numpy.testing import assert_array_equal

import lpdr_fast as lp
from lpdr_fast.kernels.launch import Kernel

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

MODES = {
    "given": {"degree": 2, "bandwidth": 0.3},
    "tuned": {"method": "exact"},
    "blended": {"start": "quadratic", "method": "blended"},
}


def answers(model, points):
    estimate = model.estimate(points)
    return np.array([estimate.value, estimate.standard_error, *estimate.confidence_interval()])


@pytest.mark.parametrize("mode", MODES)
def test_identical_bits_for_any_workers(mode):
    x, y = wave(20_000, axes=2)
    results = []
    for workers in 1, 2, 5:
        model = lp.fit(x, y, workers=workers, **MODES[mode])
        band = model.estimate(y[:30]).confidence_interval(simultaneous=True)
        results.append(np.concatenate([model.predict(y[:6000]), *answers(model, y[:300]), *band]))
    assert_array_equal(results[1], results[0])
    assert_array_equal(results[2], results[0])


def test_the_global_random_state_is_untouched():
    def states():
        return pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002

    before, (x, y) = states(), wave(1000)
    lp.fit(x, y, method="blended").estimate(y[:9]).confidence_interval(simultaneous=True)
    lp.kl_divergence(x, y)
    lp.equality_test(x, y, permutations=9)
    assert states() == before


@pytest.mark.parametrize("mode", MODES)
def test_threads_can_share_a_model_from_its_first_use(mode):
    x, y = wave(5000, axes=2)
    shared, chunks = lp.fit(x, y, **MODES[mode]), np.split(y[:2400], 8)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda chunk: answers(shared, chunk), chunks))
    alone = lp.fit(x, y, **MODES[mode])
    assert_array_equal(found, [answers(alone, chunk) for chunk in chunks])


BUSY_PARENT = """
    import multiprocessing, sys
    from concurrent.futures import ThreadPoolExecutor
    import numba, numpy as np
    import lpdr_fast as lp
    from cases import wave

    try:
        numba.get_num_threads()
    except ValueError:
        print("unavailable")
        sys.exit()
    x, y = wave(4000, axes=2)
    model = lp.fit(x, y, degree=2, bandwidth=0.3, workers=2)
    expected = model.predict(y)

    def agrees(_):
        refit = lp.fit(x, y, degree=2, bandwidth=0.3, workers=2)
        return all(np.array_equal(each.predict(y), expected) for each in (model, refit))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, range(8)))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert all(pool.map_async(agrees, range(4)).get(300))
    assert agrees(0)
    print(numba.threading_layer())
"""


@posix_only
@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_threads_and_a_forked_pool_after_a_parallel_call(layer):
    used = run_python(BUSY_PARENT, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2").stdout
    if used.strip() == "unavailable":
        pytest.skip(f"Numba's {layer} layer cannot be loaded here")
    assert used.strip() == layer


def test_one_worker_never_starts_numbas_pool():
    code = """
        import multiprocessing, numba
        import lpdr_fast as lp
        from cases import wave

        def is_started():
            try:
                return bool(numba.threading_layer())
            except ValueError:
                return False

        x, y = wave(15_000, axes=2)
        model = lp.fit(x, y, workers=1)
        model.summary()
        model.estimate(y[:300]).confidence_interval(simultaneous=True)
        lp.kl_divergence(x, y, workers=1)
        lp.equality_test(x, y, workers=1, permutations=99)
        print(is_started())
        multiprocessing.set_start_method("spawn")
        lp.fit(x, y, degree=2, bandwidth=0.3, workers=2).weights()
        print(is_started())
    """
    assert run_python(code).stdout.split() == ["False", "True"]


def test_joblib_with_read_only_memory_mapped_arguments():
    def work(model, points):
        assert not points.flags.writeable
        return answers(model, points), lp.fit(points[:100], points[100:]).weights()

    x, y = wave(3000, axes=2)
    models, points = [lp.fit(x, y, **options) for options in MODES.values()], y[:200].copy()
    models.append(lp.fit(x, y, numerator_weights=1 + x[:, 0], denominator_weights=1 + y[:, 0]))
    expected = [answers(model, points) for model in models]
    with joblib.Parallel(2, max_nbytes=0, mmap_mode="r") as parallel:
        found = parallel(joblib.delayed(work)(model, points) for model in models)
    assert_array_equal([pair[0] for pair in found], expected)
    assert_array_equal(found[0][1], lp.fit(points[:100], points[100:]).weights())


def test_a_new_process_gives_identical_bits_and_compiles_nothing(tmp_path):
    x, y = wave(3000, axes=2)
    models = [lp.fit(x, y, workers=1, **options) for options in MODES.values()]
    (tmp_path / "models").write_bytes(pickle.dumps(models))
    expected = [answers(model, y[:99]) for model in models]
    code = """
        import pathlib, pickle, sys
        import numpy as np, lpdr_fast as lp
        from cases import wave

        folder, (x, y) = pathlib.Path(sys.argv[1]), wave(3000, axes=2)
        models = pickle.loads((folder / "models").read_bytes())
        models.append(lp.fit(x, y, method="exact", workers=1))
        estimates = [model.estimate(y[:99]) for model in models]
        fields = [[e.value, e.standard_error, *e.confidence_interval()] for e in estimates]
        np.save(folder / "answers.npy", fields)
    """
    assert "compiling" not in run_python(code, tmp_path).stderr
    assert_array_equal(np.load(tmp_path / "answers.npy"), [*expected, expected[1]])


def test_a_used_model_pickles_to_about_the_size_of_its_rows():
    x, y = base(20_000)
    model = lp.fit(x, y, degree=2, bandwidth=1.0)
    model.estimate(y[:50]).confidence_interval()
    assert len(pickle.dumps(model)) < 2 * (x.nbytes + y.nbytes)


class Squares(NamedTuple):
    values: np.ndarray
    bad: int


@Kernel
def square(job, first, last):
    for task in range(first, last):
        if task == job.bad:
            raise IndexError("task", task)
        job.values[task] = np.ones(1 if job.bad > -2 else 2**56).sum() * task**2


@pytest.mark.parametrize("workers", [1, 2, 5])
def test_an_exception_in_any_thread_is_raised(workers):
    values = np.zeros(40)
    for bad in range(40):
        with pytest.raises(IndexError) as raised:
            square(Squares(values, bad), 40, workers)
        assert raised.value.args == ("task", bad)
    with pytest.raises(MemoryError):
        square(Squares(values, -2), 40, workers)
    square(Squares(values, -1), 40, workers)
    assert_array_equal(values, np.arange(40) ** 2)


def test_disabling_the_compiler_is_refused_by_name():
    code = """
        import lpdr_fast as lp
        from cases import wave

        try:
            lp.fit(*wave(100))
        except ValueError as error:
            print(error)
    """
    assert "NUMBA_DISABLE_JIT" in run_python(code, NUMBA_DISABLE_JIT="1").stdout


@posix_only
@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_stops_a_long_call_and_leaves_the_model_usable(workers):
    """Uninterrupted, the call would take many minutes."""
    code = """
        import os, signal, sys, threading
        import numpy as np, lpdr_fast as lp
        from cases import wave

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, y = wave(300_000, axes=4)
        options = {"degree": 3, "bandwidth": 2.0, "kernel": "triangular"}
        model = lp.fit(x, y, workers=int(sys.argv[1]), **options)
        before = model.predict(y[:8])
        threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            model.predict(y)
        except KeyboardInterrupt:
            print("interrupted", np.array_equal(model.predict(y[:8]), before))
    """
    assert run_python(code, workers).stdout.split() == ["interrupted", "True"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's record of peak memory")
def test_memory_is_linear_when_half_the_rows_are_in_each_window():
    code = """
        import resource
        import lpdr_fast as lp
        from cases import wave

        def peak_megabytes():
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

        lp.fit(*wave(5000), degree=2, bandwidth=0.25).weights()
        before = peak_megabytes()
        mean = lp.fit(*wave(200_000), degree=2, bandwidth=0.25).weights().mean()
        print(mean, peak_megabytes() - before)
    """
    mean, growth = map(float, run_python(code).stdout.split())
    assert mean == pytest.approx(1, abs=0.01)
    assert growth < 200


@posix_only
def test_ctrl_c_stops_a_long_batch():
    """Uninterrupted, the call would take many minutes."""
    code = """
        import os, signal, threading
        import numpy as np, lpdr_fast as lp

        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, y = np.random.default_rng(0).random((2, 3000, 3))
        xs = np.broadcast_to(x, (5000, *x.shape))
        fits = lp.fit_many(xs, xs[:, ::-1], degree=4, bandwidth=2.0, kernel="triangular")
        fits[0].estimate(y)
        threading.Timer(3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            fits.estimate(y)
        except KeyboardInterrupt:
            print("interrupted", np.isfinite(fits[1].predict(y[:8])).all())
    """
    assert run_python(code).stdout.split() == ["interrupted", "True"]
