"""Factories for known-ratio problems, and a registry of named ones.

`design` chooses g apart from r: "uniform" on the unit cube, "steps" for densities that jump,
and, when d = 2, "disc" or "ring" for a curved boundary.
"""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from ._checks import as_points
from .designs import Design, Disc, Gaussian, Ring, Steps, Uniform
from .problems import Problem, ShiftProblem
from .reference import REFERENCE
from .shapes import Bump, Cusp, Exponential, Waves

_DESIGNS: dict[str, type[Design]] = {"uniform": Uniform, "steps": Steps, "disc": Disc, "ring": Ring}


def gaussian_shift(*, d: int = 1, shift: float = 0.5) -> Problem:
    """N(mu, I) against N(0, I), where mu has length `shift` and lies along the diagonal."""
    design = Gaussian(d)
    if not np.isfinite(shift):
        raise ValueError(f"shift must be finite, not {shift!r}")
    shape = Exponential((shift / d**0.5,) * d)
    return ShiftProblem(f"Gaussian shift of {shift:g}", design, shape, point=design.interior_point)


def null(*, d: int = 1) -> Problem:
    """f = g, both standard normal."""
    return replace(gaussian_shift(d=d, shift=0.0), name="f = g")


def wave(*, d: int = 1, design: str = "uniform") -> Problem:
    """r proportional to 1 + 0.7 sin(2 pi x), averaged over the axes."""
    law = _design(design, d)
    return Problem("wave", law, Waves((1.0,), (0.7,)), point=law.interior_point)


def hot_spot(*, height: float = 3.0, width: float = 0.5) -> Problem:
    """A standard normal population in the plane, with a bump in risk at (0.8, -0.4)."""
    shape = Bump((0.8, -0.4), _positive(width, "width"), _positive(height, "height"))
    return Problem("hot spot", Gaussian(2), shape, point=shape.centre)


def cusp(
    smoothness: float,
    *,
    d: int = 1,
    design: str = "uniform",
    at: str | ArrayLike = "interior",
    height: float = 2.0,
) -> Problem:
    """r proportional to 1/2 + x_1 + height |x - x0|^smoothness: the hard case at a point.

    `at` is x0: "interior" (on a jump, if the design has any), "boundary", or a point.
    """
    law = _design(design, d)
    if _positive(smoothness, "smoothness") % 2 == 0:
        raise ValueError(f"smoothness {smoothness} is even, which gives a polynomial, not a cusp")
    if isinstance(at, str):
        if at not in ("interior", "boundary"):
            raise ValueError(f"at must be 'interior', 'boundary' or a point, not {at!r}")
        at = law.interior_point if at == "interior" else law.boundary_point
    centre = as_points(at, d)
    if len(centre) != 1 or not law.density(centre)[0] > 0:
        raise ValueError(f"at must be one point of the design's support, not {at!r}")
    shape = Cusp(tuple(centre[0].tolist()), smoothness, _positive(height, "height"))
    return Problem("cusp", law, shape, point=shape.centre, smoothness=smoothness)


def rough(smoothness: float, *, d: int = 1, design: str = "uniform") -> Problem:
    """A Weierstrass series, equally rough everywhere: the hard case for integrated risk.

    Its Hölder exponent is exactly `smoothness` at all scales down to 1e-6, where it is cut off.
    """
    law = _design(design, d)
    if _positive(smoothness, "smoothness") % 1 == 0:
        raise ValueError(
            f"smoothness must not be an integer, where the series misses its Hölder class by a "
            f"logarithm; got {smoothness}"
        )
    # Powers of two would resonate with every dyadic grid that an estimator or a rule might use.
    frequencies = 2.0 ** np.arange(1, 21) - 1
    amplitudes = frequencies**-smoothness
    amplitudes *= 0.8 / amplitudes.sum()
    shape = Waves(tuple(frequencies.tolist()), tuple(amplitudes.tolist()), smoothness)
    return Problem("rough", law, shape, point=law.interior_point, smoothness=smoothness)


def _design(name: str, d: int) -> Design:
    if name not in _DESIGNS:
        raise ValueError(f"design must be one of {', '.join(_DESIGNS)}, not {name!r}")
    return _DESIGNS[name](d)


def _positive(value: float, name: str) -> float:
    if not 0 < value < np.inf:
        raise ValueError(f"{name} must be positive and finite, not {value!r}")
    return value


PROBLEMS: Mapping[str, Problem] = MappingProxyType(
    {
        name: replace(problem, name=name)
        for name, problem in {
            **{f"shift{d}": gaussian_shift(d=d) for d in (1, 2, 3, 5)},
            **{f"null{d}": null(d=d) for d in (1, 2)},
            "wave1": wave(),
            "hotspot2": hot_spot(),
            **{f"steps{d}": wave(d=d, design="steps") for d in (1, 2)},
            "ring2": wave(d=2, design="ring"),
            **{f"cusp{d}": cusp(1.5, d=d) for d in (1, 2)},
            **{f"rough{d}": rough(1.5, d=d) for d in (1, 2)},
            **{problem.name: problem for problem in REFERENCE},
        }.items()
    }
)


def get_problem(name: str) -> Problem:
    """A problem from `PROBLEMS`. The digit that ends a name is its dimension."""
    if name not in PROBLEMS:
        raise ValueError(f"problem must be one of {', '.join(PROBLEMS)}, not {name!r}")
    return PROBLEMS[name]
