"""Tests the cache of compiled kernels, on a copy of their package with a small kernel added."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from cases import run_python

import lpdr_fast.kernels

FILES = {
    "answer": "ANSWER = 42",
    "callee": "from . import answer, lanes\nANSWER = answer.ANSWER",
    "small": """
from .callee import ANSWER
from .launch import Kernel

@Kernel
def fill(job, first, last):
    job[0] = ANSWER
""",
}
CALL = """
import sys, numpy as np
sys.dont_write_bytecode = True
sys.path.insert(0, sys.argv[1])
from copied.small import fill

fill(out := np.zeros(1))
print(int(out[0]))
"""


@pytest.fixture
def home(tmp_path):
    source = Path(lpdr_fast.kernels.__file__).parent
    shutil.copytree(source, tmp_path / "copied", ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in FILES.items():
        (tmp_path / "copied" / f"{name}.py").write_text(text)
    return tmp_path


def call(home, before="", **environment):
    """Returns the kernel's answer in a new process, and how often that said it was compiling."""
    done = run_python(before + CALL, home, **{"NUMBA_CACHE_DIR": str(home / "cache")} | environment)
    return int(done.stdout), done.stderr.count("compiling")


def test_only_an_imported_file_outdates_a_kernel(home):
    assert call(home) == (42, 1)
    (home / "copied" / "tree.py").write_text("EDITED = True")
    assert call(home) == (42, 0)
    (home / "copied" / "answer.py").write_text("ANSWER = 43")
    assert call(home) == (43, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache as on Linux")
def test_it_is_in_the_users_cache_and_apart_for_each_processor(home):
    before = set((home / "copied").rglob("*"))
    unset = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(home / "user")}
    assert call(home, **unset) == (42, 1)
    assert call(home, **unset, NUMBA_CPU_NAME="generic") == (42, 1)
    assert len({file.parent for file in (home / "user").rglob("*.kernel")}) == 2
    assert set((home / "copied").rglob("*")) == before


def test_a_damaged_cache_is_mended(home):
    call(home)
    [entry] = (home / "cache").rglob("*.kernel")
    # This changes one byte of the machine code, so the file would still unpickle.
    data = bytearray(entry.read_bytes())
    data[max(data.find(b"\x7fELF"), 200) + 40] ^= 0xFF
    entry.write_bytes(data)
    assert call(home) == (42, 1)
    entry.write_bytes(b"")
    assert call(home) == (42, 1)
    assert call(home) == (42, 0)


def test_with_no_writable_cache_it_compiles_in_memory_and_says_so_once(home):
    (home / "cache").write_text("a file, so not even an administrator can make a folder here")
    assert call(home) == (42, 1)


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_full_disk_costs_only_compile_time(home):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert call(home, full) == (42, 1)
    assert not any(path.is_file() for path in (home / "cache").rglob("*"))
    assert call(home) == (42, 1)
