"""Samples with a known ratio, and small tools that several test files share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
BASE_KL = 0.125


def base(n=500, m=None, *, axes=2, seed=0):
    """Returns standard normal samples, with the numerator moved by 0.5 along the first axis."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n, axes)), rng.normal(size=(m or n, axes))
    x[:, 0] += 0.5
    return x, y


def base_ratio(points):
    return np.exp(0.5 * points[:, 0] - 0.125)


def wave(n, m=None, *, axes=1, seed=0):
    """Returns samples in the unit cube, where r is `wave_ratio` and g is uniform."""
    rng = np.random.default_rng(seed)
    proposals = rng.random((3 * n + 100, axes))
    kept = proposals[1.6 * rng.random(len(proposals)) < wave_ratio(proposals)]
    return kept[:n], rng.random((m or n, axes))


def wave_ratio(points):
    """Returns a ratio that averages to one on the unit cube, and uses at most two axes."""
    return 1 + 0.6 * np.sin(2 * np.pi * points[:, :2]).prod(1)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def python_command(code, *arguments):
    return [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]


def child_environment(**changes):
    """Returns an environment in which a child process imports the same modules as this one."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))} | changes


def run_python(code, *arguments, **environment):
    """Runs code in a new process, which must succeed. The time limit only ends a hang."""
    done = subprocess.run(
        python_command(code, *arguments),
        env=child_environment(**environment),
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done
