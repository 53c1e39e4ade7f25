"""What a study measured: every replicate, and summaries with their Monte Carlo errors."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ._checks import Array
from .rates import Rate, fit_rate

if TYPE_CHECKING:
    import pandas as pd

Size = int | tuple[int, int]

# What a replicate records for each target. An integrated loss fills only the first.
FIELDS = ("loss", "estimate", "truth", "standard_error", "low", "high")


@dataclass(frozen=True)
class Summary:
    """One target at one sample size. Each `*_error` is a Monte Carlo standard error.

    `risk` is the mean loss, which at a point is the mean squared error. `spread` is the
    standard deviation of the estimates, and `standard_error` the root mean square of those
    that the estimator reported. `failures` counts replicates whose loss was NaN: they are left
    out of the means, and count as misses in `coverage`. What does not apply is NaN.
    """

    target: str
    n: int
    m: int
    replicates: int
    failures: int
    risk: float
    risk_error: float
    bias: float
    bias_error: float
    spread: float
    standard_error: float
    coverage: float
    coverage_error: float


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The outcome of `run`. `values` has the axes (sizes, replicates, targets, FIELDS).

    In every method, `target` may be left out if there is only one, and `size` is n or (n, m),
    by default the last.
    """

    sizes: tuple[tuple[int, int], ...]
    targets: tuple[str, ...]
    values: Array

    def draws(self, target: str | None = None, *, size: Size | None = None) -> dict[str, Array]:
        """Each of FIELDS, with one entry for each replicate."""
        block = self.values[self._size_index(size), :, self._target_index(target)]
        return dict(zip(FIELDS, block.T, strict=True))

    def summary(self, target: str | None = None, *, size: Size | None = None) -> Summary:
        draws = self.draws(target, size=size)
        worked = ~np.isnan(draws["loss"])
        with np.errstate(invalid="ignore"):
            errors = (draws["estimate"] - draws["truth"])[worked]
        bias, bias_error = _mean(errors)
        coverage = coverage_error = np.nan
        if not np.isnan(draws["low"]).all():
            covered = (draws["low"] <= draws["truth"]) & (draws["truth"] <= draws["high"])
            coverage, coverage_error = map(float, _proportion(covered))
        return Summary(
            self.targets[self._target_index(target)],
            *self.sizes[self._size_index(size)],
            len(worked),
            int((~worked).sum()),
            *_mean(draws["loss"][worked]),
            bias,
            bias_error,
            bias_error * len(errors) ** 0.5,
            _mean(draws["standard_error"][worked] ** 2)[0] ** 0.5,
            coverage,
            coverage_error,
        )

    def risks(
        self, target: str | None = None, *, against: str = "smaller"
    ) -> tuple[Array, Array, Array]:
        """Sample sizes ("n", "m" or the "smaller"), risks and their errors."""
        n, m = np.array(self.sizes, dtype=float).T
        axes = {"n": n, "m": m, "smaller": np.minimum(n, m)}
        if against not in axes:
            raise ValueError(f"against must be 'n', 'm' or 'smaller', not {against!r}")
        rows = [self.summary(target, size=size) for size in self.sizes]
        risk, error = np.array([(row.risk, row.risk_error) for row in rows]).T
        return axes[against], risk, error

    def rate(
        self, target: str | None = None, *, against: str = "smaller", log_factor: bool = False
    ) -> Rate:
        """The exponent with which the risk falls."""
        sizes, risks, errors = self.risks(target, against=against)
        return fit_rate(sizes, risks, errors=errors, log_factor=log_factor)

    def errors(
        self, target: str | None = None, *, size: Size | None = None, studentize: bool = False
    ) -> Array:
        """Estimate minus truth, in reported standard errors if asked, without the failures."""
        draws = self.draws(target, size=size)
        name = self.targets[self._target_index(target)]
        errors = draws["estimate"] - draws["truth"]
        if np.isnan(errors).all():
            raise ValueError(f"target {name!r} has no signed errors: choose a point or a number")
        if studentize:
            if np.isnan(draws["standard_error"]).all():
                raise ValueError(f"the estimator reported no standard_error for {name!r}")
            with np.errstate(divide="ignore", invalid="ignore"):
                errors = errors / draws["standard_error"]
        return errors[~np.isnan(errors)]

    def tail(
        self, thresholds: ArrayLike, target: str | None = None, *, size: Size | None = None
    ) -> tuple[Array, Array]:
        """P(|estimate - truth| > t) for each threshold t, and its Monte Carlo error."""
        distances = np.abs(self.errors(target, size=size))
        return _proportion(np.greater.outer(distances, np.asarray(thresholds, dtype=float)))

    def table(self) -> list[dict[str, Any]]:
        """The tidy table: the fields of a `Summary` for each target and size."""
        return [asdict(self.summary(t, size=size)) for t in self.targets for size in self.sizes]

    def to_frame(self, *, replicates: bool = False) -> "pd.DataFrame":
        """The tidy table as a pandas frame, or one row for each replicate and target."""
        import pandas as pd

        if not replicates:
            return pd.DataFrame(self.table())
        size, replicate, target = np.indices(self.values.shape[:3]).reshape(3, -1)
        n, m = np.array(self.sizes)[size].T
        keys = {"target": np.array(self.targets)[target], "n": n, "m": m, "replicate": replicate}
        fields = dict(zip(FIELDS, self.values.reshape(-1, len(FIELDS)).T, strict=True))
        return pd.DataFrame(keys | fields)

    def __repr__(self) -> str:
        rows = self.table()
        columns = [[name, *(_cell(row[name]) for row in rows)] for name in rows[0]]
        columns = [cells for cells in columns if set(cells[1:]) != {"-"}]
        padded = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in columns]
        return "\n".join(map("  ".join, zip(*padded, strict=True)))

    def _target_index(self, target: str | None) -> int:
        if target is None and len(self.targets) == 1:
            return 0
        if target not in self.targets:
            raise ValueError(f"target must be one of {self.targets}, not {target!r}")
        return self.targets.index(target)

    def _size_index(self, size: Size | None) -> int:
        if size is None:
            return -1
        pair = tuple(np.broadcast_to(size, 2).tolist())
        if pair not in self.sizes:
            raise ValueError(f"size must be one of {self.sizes}, not {size!r}")
        return self.sizes.index(pair)


def _mean(values: Array) -> tuple[float, float]:
    if not len(values):
        return np.nan, np.nan
    with np.errstate(invalid="ignore"):
        error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
        return float(values.mean()), float(error)


def _proportion(hits: np.ndarray) -> tuple[Array, Array]:
    # Half a hit and half a miss are added, so that a run with no misses still has an error.
    shrunk = (hits.sum(axis=0) + 0.5) / (len(hits) + 1)
    return hits.mean(axis=0), np.sqrt(shrunk * (1 - shrunk) / len(hits))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "-" if np.isnan(value) else f"{value:.3g}"
    return str(value)
