"""Checks that a fit can give the derivatives that are asked of it."""

from typing import Any

import numpy as np

from ..engine.formulas.jets import MultiIndex
from ..engine.moments.basis import MAX_DEGREE
from ..engine.options import check_terms, whole_number
from .fitted import Fitted


def check_order(fitted: Fitted, order: int) -> None:
    whole_number("the order of a derivative", order, 0, MAX_DEGREE)
    if (local := fitted.ratio.local) is None:
        return
    if order > fitted.degree and fitted.options.degree is not None:
        raise ValueError(
            f"a derivative of order {order} needs at least that degree, not {fitted.degree}"
        )
    check_terms(len(local.bandwidth), order, "order")


def multi_index(fitted: Fitted, derivative: Any) -> MultiIndex:
    """Checks the user's `derivative`, and returns it as a tuple. None stands for r itself."""
    levels = fitted.schema.levels
    if derivative is None:
        return (0,) * len(levels)
    index = np.atleast_1d(derivative)
    if index.shape != (len(levels),) or index.dtype.kind not in "iu" or (index < 0).any():
        raise ValueError(
            f"derivative must give a whole number, at least 0, for each of the {len(levels)} "
            f"columns, got {derivative!r}"
        )
    if any(power and column is not None for power, column in zip(index, levels, strict=True)):
        raise ValueError("r has no derivative along a categorical column")
    check_order(fitted, int(index.sum()))
    return tuple(index.tolist())
