"""If Numba drops an undocumented name, kernels either do without it or say what is wrong."""

import runpy
from types import SimpleNamespace

import numba
import pytest
from numba.core import callconv, compiler, serialize
from numba.misc import appdirs

from lpdr_fast.kernels import cache, compiling, internals

ADVICE = "install an earlier Numba"


def double(number):
    return 2 * number


double.__module__ = compiling.__name__  # Only the package's own functions are cached.


def compiled():
    return compiling.compile_cached(double, "", numba.int64(numba.int64))


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    cache._warn_once.cache_clear()


def test_this_numba_has_all_that_the_cache_needs(caplog):
    first, second = compiled(), compiled()
    assert first(21) == second(21) == 42
    assert (len(first.stats.cache_misses), len(second.stats.cache_misses)) == (1, 0)
    assert ADVICE not in caplog.text


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (compiler.CompileResult, "_reduce"),
        (compiler.CompileResult, "_rebuild"),
        (serialize, "dumps"),
        (appdirs, "user_cache_dir"),
    ],
)
def test_a_name_that_the_cache_needs_costs_only_the_cache(owner, name, monkeypatch, caplog):
    monkeypatch.delattr(owner, name)
    assert [compiled()(21) for _ in range(2)] == [42, 42]
    assert caplog.text.count(ADVICE) == 1


def test_an_essential_name_stops_the_import(monkeypatch):
    monkeypatch.delattr(callconv, "excinfo_ptr_t")
    with pytest.raises(ImportError, match=f"excinfo_ptr_t.*{ADVICE}"):
        runpy.run_path(internals.__file__)


def test_an_option_that_numba_no_longer_knows_is_refused(monkeypatch):
    monkeypatch.setattr(compiling, "NO_C_WRAPPER", {"renamed_option": True})
    with pytest.raises(KeyError, match=f"(?s)renamed_option.*{ADVICE}"):
        compiled()


def test_machine_code_that_cannot_be_found_is_never_called():
    [result] = compiled().overloads.values()
    for description in SimpleNamespace(), SimpleNamespace(llvm_func_name="another_name"):
        changed = SimpleNamespace(overloads={(): result._replace(fndesc=description)})
        with pytest.raises(RuntimeError, match=ADVICE):
            internals.native_address(changed)
