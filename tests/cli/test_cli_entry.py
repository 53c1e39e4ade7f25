"""Tests exit statuses, help, error messages and missing extras."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lpdr_fast as lp

COMMAND = [sys.executable, "-m", "lpdr_fast.cli"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(lp.__file__).parents[1])}


def test_demo_needs_no_extras():
    extras = ["pandas", "matplotlib", "tqdm", "joblib", "dask", "distributed", "pyarrow"]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({extras}))\n"
        "from lpdr_fast.cli import main; sys.exit(main(['demo']))"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, env=ENVIRONMENT
    )
    rows = [line.replace("to", "").split() for line in run.stdout.splitlines()[4:13]]
    x, truth, value, low, high, slope = np.array(rows, dtype=float).T
    np.testing.assert_allclose(truth, 0.4 + 1.2 * x, atol=1e-3)
    np.testing.assert_allclose(value, truth, rtol=0.2)
    assert (low < high).all()
    assert slope[4] == pytest.approx(1.2, abs=0.3)


@pytest.mark.parametrize(
    ("package", "line", "extra"),
    [
        ("pyarrow", "weights x.csv y.csv", "[cli]"),
        ("pyarrow", "study", "[cli]"),
        ("matplotlib", "map x.csv y.csv -o m.png", "[cli]"),
        ("distributed", "study --scheduler local", "[cli,dask]"),
    ],
)
def test_a_missing_extra_is_named(lpdr, samples, monkeypatch, package, line, extra):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, "lpdr_fast.cli.scheduler", raising=False)
    lpdr(line).refused(package, f"lpdr-fast{extra}")


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("", "COMMAND"),
        ("estimate x.csv", "two files"),
        ("estimate x.csv absent.csv", "absent.csv"),
        ("estimate both.csv --group arm", "--numerator"),
        ("estimate both.csv --group arm --numerator 1", "'new' and 'old'"),
        ("estimate both.csv --group arm --numerator new --columns a,arm", "--group"),
        ("estimate x.csv y.csv --columns a,c", "no column 'c'"),
        ("estimate x.csv y.csv --columns a,A", "twice"),
        ("estimate x.csv y.csv --bandwidth -1", "positive"),
        ("estimate x.csv y.csv --bandwidth 1,2,3", "2 columns"),
        ("estimate x.csv y.csv --degree 1.5", "whole number"),
        ("estimate x.csv y.csv --level 95", "between 0 and 1"),
        ("estimate x.csv y.csv --at 1", "'a' and 'b'"),
        ("estimate x.csv y.csv --at 1,one", "'one'"),
        ("estimate x.csv y.csv --grid 1", "--grid"),
        ("estimate x.csv y.csv -o absent/out.csv", "no folder"),
        ("estimate x.csv y.csv -o out.png", "a table is"),
        ("estimate x.csv y.csv -o y.csv", "also reads"),
        ("estimate --model x.csv", "not an lpdr_fast model"),
        ("estimate --model absent.npz", "absent.npz"),
        ("study nothing", "wave1"),
        ("study shift2 --at 1", "2 values"),
        ("demo --rows 1", "at least 2"),
    ],
)
def test_bad_arguments(lpdr, samples, line, word):
    lpdr(line).refused(word)


@pytest.mark.parametrize(
    "name",
    [
        "demo",
        "estimate",
        "weights",
        "mean",
        "effect",
        "divergence",
        "compare",
        "monitor",
        "map",
        "study",
    ],
)
def test_help(lpdr, name):
    run = lpdr(f"{name} --help")
    assert run.status == 0
    assert run.out.startswith(f"usage: lpdr {name}")


def test_options_may_stand_between_the_files(lpdr, samples):
    assert lpdr("divergence x.csv --degree 1 y.csv") == lpdr("divergence x.csv y.csv --degree 1")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_quietly_and_leaves_no_draft(lpdr, samples, monkeypatch, request, name):
    def interrupted(*_):
        yield b"a,b"
        assert list(Path().glob(".lpdr-*"))
        signal.raise_signal(signal.Signals[name])

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    monkeypatch.setattr("lpdr_fast.cli.tables.writing.encoded_lines", interrupted)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run = lpdr("weights x.csv y.csv --bandwidth 2 --degree 1 --quiet -o y.csv")
    assert run == (128 + signal.Signals[name], "", "")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


@pytest.mark.skipif(os.name != "posix", reason="needs a broken pipe")
def test_reads_a_pipe_and_ends_quietly_at_a_closed_one(samples, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        run = subprocess.run(
            [*COMMAND, "weights", tmp_path / "x.csv", "-", "--quiet"],
            input=(tmp_path / "y.csv").read_bytes(),
            stdout=closed,
            stderr=subprocess.PIPE,
            env=ENVIRONMENT,
        )
    assert run.returncode == 141
    assert [line for line in run.stderr.splitlines() if b"compiling" not in line] == []


def test_progress_shows_only_on_a_terminal(lpdr, samples, monkeypatch):
    assert "fitting" not in lpdr("divergence x.csv y.csv").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "fitting" in lpdr("divergence x.csv y.csv").err
    assert lpdr("divergence x.csv y.csv --quiet").err == ""
