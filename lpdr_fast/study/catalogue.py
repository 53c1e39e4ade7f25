"""Makes problems whose ratio is known, and lists the named ones.

A factory's `design` chooses g independently of r. It is "uniform" on the unit cube, "steps" for
densities that jump, or, when d = 2, "disc" or "ring" for a curved boundary.
"""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from .checks import Function, as_points
from .designs import Design, Disc, Gaussian, Ring, Steps, Uniform
from .problems import Problem, ShiftProblem
from .reference import REFERENCE
from .shapes import Bump, Cusp, CustomShape, Exponential, Waves

_DESIGNS: dict[str, type[Design]] = {"uniform": Uniform, "steps": Steps, "disc": Disc, "ring": Ring}


def gaussian_shift(*, d: int = 1, shift: float = 0.5) -> Problem:
    """Returns the problem of N(mu, I) against N(0, I), where mu lies along the diagonal.

    Parameters
    ----------
    d : int, default 1
        The dimension.
    shift : float, default 0.5
        The length of mu, in standard deviations.

    Returns
    -------
    Problem
        Its samplers and derivatives are exact.
    """
    design = Gaussian(d)
    if not np.isfinite(shift):
        raise ValueError(f"shift must be finite, not {shift!r}")
    shape = Exponential((shift / d**0.5,) * d)
    return ShiftProblem(f"Gaussian shift of {shift:g}", design, shape, point=design.interior_point)


def null(*, d: int = 1) -> Problem:
    """Returns the problem in which f and g are both standard normal, so that r = 1.

    Parameters
    ----------
    d : int, default 1
        The dimension.

    Returns
    -------
    Problem
        Its samplers and derivatives are exact.
    """
    return replace(gaussian_shift(d=d, shift=0.0), name="f = g")


def wave(*, d: int = 1, design: str = "uniform") -> Problem:
    """Returns a problem with r proportional to the mean of 1 + 0.7 sin(2 pi x) over the axes.

    Parameters
    ----------
    d : int, default 1
        The dimension.
    design : {"uniform", "steps", "disc", "ring"}, default "uniform"
        The denominator's law. The last two need d = 2.

    Returns
    -------
    Problem
        Its samplers and derivatives are exact.
    """
    law = _design(design, d)
    return Problem("wave", law, Waves((1.0,), (0.7,)), point=law.interior_point)


def hot_spot(*, height: float = 3.0, width: float = 0.5) -> Problem:
    """Returns a standard normal population in the plane, with a bump in risk at (0.8, -0.4).

    Parameters
    ----------
    height : float, default 3.0
        The height of the bump, over a background risk of 1.
    width : float, default 0.5
        The bump's standard deviation.

    Returns
    -------
    Problem
        Its samplers and derivatives are exact.
    """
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
    """Returns a problem with a cusp at x0, which is the hard case for estimation at a point.

    The ratio is proportional to 1/2 + x_1 + height |x - x0|^smoothness.

    Parameters
    ----------
    smoothness : float
        The Hölder exponent: positive, and not an even integer.
    d : int, default 1
        The dimension.
    design : {"uniform", "steps", "disc", "ring"}, default "uniform"
        The denominator's law. The last two need d = 2.
    at : {"interior", "boundary"} or array-like of shape (d,), default "interior"
        The place x0 of the cusp. The interior point is on a jump, if the design has any.
    height : float, default 2.0
        The size of the cusp.

    Returns
    -------
    Problem
        Its samplers and derivatives are exact.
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
    """Returns a problem that is equally rough everywhere, the hard case for integrated risk.

    The ratio is a Weierstrass series. Its Hölder exponent is exactly `smoothness` at all scales
    down to 1e-6, where the series is cut off.

    Parameters
    ----------
    smoothness : float
        The Hölder exponent: positive, and not an integer.
    d : int, default 1
        The dimension.
    design : {"uniform", "steps", "disc", "ring"}, default "uniform"
        The denominator's law. The last two need d = 2.

    Returns
    -------
    Problem
        Its samplers and derivatives are exact.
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
    amplitudes *= 0.8 / amplitudes.sum()  # The shape then stays above 0.2.
    shape = Waves(tuple(frequencies.tolist()), tuple(amplitudes.tolist()), smoothness)
    return Problem("rough", law, shape, point=law.interior_point, smoothness=smoothness)


def tilted(
    shape: Function,
    design: Design,
    *,
    top: float,
    name: str = "tilted",
    point: ArrayLike | None = None,
    smoothness: float = np.inf,
) -> Problem:
    """Returns a problem of your own, in which g is `design` and r is proportional to `shape`.

    Parameters
    ----------
    shape : callable
        Takes points of shape (rows, d), and gives a non-negative number for each. It is
        normalised here, by quadrature.
    design : Design
        The denominator's law.
    top : float
        A bound on `shape`, for rejection sampling. A draw above it raises `ValueError`.
    name : str, default "tilted"
        What messages call the problem.
    point : array-like of shape (d,), optional
        Where the pointwise risk is of most interest. By default the design's interior point.
    smoothness : float, default inf
        The Hölder exponent of `shape`, which sets `Problem.rate`.

    Returns
    -------
    Problem
        It has everything but `derivative`.

    Examples
    --------
    >>> problem = tilted(lambda z: z[:, 0], Uniform(1), top=1)
    >>> problem.ratio([0.25, 1]).round(6).tolist()
    [0.5, 2.0]
    """
    if not isinstance(design, Design):
        raise TypeError(f"design must be a Design, such as Uniform(2), not {design!r}")
    if not smoothness > 0:
        raise ValueError(f"smoothness must be positive, not {smoothness!r}")
    at = as_points(design.interior_point if point is None else point, design.d)
    if len(at) != 1:
        raise ValueError(f"point must be one point, not {point!r}")
    custom = CustomShape(shape, _positive(top, "top"))
    return Problem(name, design, custom, point=tuple(at[0].tolist()), smoothness=smoothness)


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
    """Returns the problem of this name in `PROBLEMS`.

    Parameters
    ----------
    name : str
        A name such as "wave1". Its last digit is the dimension.

    Returns
    -------
    Problem
        The named problem.
    """
    if name not in PROBLEMS:
        raise ValueError(f"problem must be one of {', '.join(PROBLEMS)}, not {name!r}")
    return PROBLEMS[name]
