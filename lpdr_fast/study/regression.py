"""Defines regression problems whose mean function is known."""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from .checks import Array, Function, Seed, evaluate
from .designs import Design


@dataclass(frozen=True)
class Regression:
    """A regression with rows x from `design`, and responses truth(x) plus normal errors.

    Parameters
    ----------
    design : Design
        The law of the rows.
    truth : callable
        The mean response at points of shape (rows, d).
    noise : float, default 1.0
        The standard deviation of the errors.
    """

    design: Design
    truth: Function = field(repr=False)
    _: KW_ONLY
    noise: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.noise < np.inf:
            raise ValueError(f"noise must be finite and non-negative, not {self.noise!r}")

    def sample(self, n: int, m: int | None = None, *, rng: Seed = None) -> tuple[Array, Array]:
        """Draws one sample.

        Parameters
        ----------
        n : int
            The number of rows.
        m : int, optional
            If given, it must equal `n`.
        rng : int or numpy.random.Generator, optional
            A seed or generator.

        Returns
        -------
        rows : ndarray of shape (n, d)
            Independent rows from the design.
        responses : ndarray of shape (n,)
            The mean at each row, plus noise.
        """
        if m not in (None, n):
            raise ValueError(f"a regression has one sample size, not n = {n} and m = {m}")
        rng = np.random.default_rng(rng)
        rows = self.design.sample(n, rng=rng)
        return rows, evaluate(self.truth, rows, "truth") + self.noise * rng.standard_normal(n)
