"""Holds every replicate of a study, and summarises them with their Monte Carlo errors."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .checks import Array
from .display import as_html, as_text
from .rates import Rate, fit_rate
from .records import FIELDS, Failure, Summary, mean_with_error

if TYPE_CHECKING:
    import pandas as pd

Size = int | tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The results of `run` for one estimator.

    Attributes
    ----------
    sizes : tuple of (int, int)
        The rows (n, m) of the two samples, at each size.
    targets : tuple of str
        The names of the points, then of the losses.
    values : ndarray of shape (sizes, replicates, targets, 6)
        Loss, estimate, truth, standard error, and the interval's two ends.
    failures : tuple of Failure
        The replicates that raised an exception. Their values are NaN.
    """

    sizes: tuple[tuple[int, int], ...]
    targets: tuple[str, ...]
    values: Array
    failures: tuple[Failure, ...] = ()

    def draws(self, target: str | None = None, *, size: Size | None = None) -> dict[str, Array]:
        """Returns what each replicate recorded for one target and size.

        Parameters
        ----------
        target : str, optional
            The name of a point or a loss. It may be left out if there is only one.
        size : int or (int, int), optional
            One of the sample sizes, by default the last.

        Returns
        -------
        dict of str to ndarray of shape (replicates,)
            `loss`, `estimate`, `truth`, `standard_error`, `low` and `high`.
        """
        block = self.values[self._size_index(size), :, self._target_index(target)]
        return dict(zip(FIELDS, block.T, strict=True))

    def summary(self, target: str | None = None, *, size: Size | None = None) -> Summary:
        """Returns the risk, bias, coverage and width at one target and size.

        Parameters
        ----------
        target : str, optional
            The name of a point or a loss. It may be left out if there is only one.
        size : int or (int, int), optional
            One of the sample sizes, by default the last.

        Returns
        -------
        Summary
            Those figures, with their Monte Carlo errors.
        """
        draws = self.draws(target, size=size)
        worked = ~np.isnan(draws["loss"])
        with np.errstate(invalid="ignore"):
            errors = (draws["estimate"] - draws["truth"])[worked]
            widths = draws["high"] - draws["low"]
        bias, bias_error = mean_with_error(errors)
        coverage = coverage_error = np.nan
        if not np.isnan(draws["low"]).all():
            covered = (draws["low"] <= draws["truth"]) & (draws["truth"] <= draws["high"])
            coverage, coverage_error = map(float, _proportion(covered))
        n, m = self.sizes[self._size_index(size)]
        risk, risk_error = mean_with_error(draws["loss"][worked])
        reported_variance, _ = mean_with_error(draws["standard_error"][worked] ** 2)
        width, _ = mean_with_error(widths[~np.isnan(widths)])
        return Summary(
            target=self.targets[self._target_index(target)],
            n=n,
            m=m,
            replicates=len(worked),
            failures=int((~worked).sum()),
            risk=risk,
            risk_error=risk_error,
            bias=bias,
            bias_error=bias_error,
            spread=bias_error * len(errors) ** 0.5,
            standard_error=reported_variance**0.5,
            coverage=coverage,
            coverage_error=coverage_error,
            width=width,
        )

    def risks(
        self, target: str | None = None, *, against: str = "smaller"
    ) -> tuple[Array, Array, Array]:
        """Returns the risk at each sample size.

        Parameters
        ----------
        target : str, optional
            The name of a point or a loss. It may be left out if there is only one.
        against : {"smaller", "n", "m"}, default "smaller"
            Which sample's size to use.

        Returns
        -------
        sizes, risks, errors : ndarray of shape (sizes,)
            The errors are the risks' Monte Carlo standard errors.
        """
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
        """Returns the exponent with which the risk falls as the samples grow.

        Parameters
        ----------
        target : str, optional
            The name of a point or a loss. It may be left out if there is only one.
        against : {"smaller", "n", "m"}, default "smaller"
            Which sample's size to use.
        log_factor : bool, default False
            Use n / log n in place of n.

        Returns
        -------
        Rate
            The power law that `fit_rate` finds.
        """
        sizes, risks, errors = self.risks(target, against=against)
        return fit_rate(sizes, risks, errors=errors, log_factor=log_factor)

    def errors(
        self, target: str | None = None, *, size: Size | None = None, studentize: bool = False
    ) -> Array:
        """Returns the signed errors, estimate minus truth.

        Parameters
        ----------
        target : str, optional
            The name of a point or a loss. It may be left out if there is only one.
        size : int or (int, int), optional
            One of the sample sizes, by default the last.
        studentize : bool, default False
            Divide by the reported standard errors.

        Returns
        -------
        ndarray
            One error for each replicate that did not fail.
        """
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
        """Returns P(|estimate - truth| > t) for each threshold t, and its Monte Carlo error.

        Parameters
        ----------
        thresholds : array-like
            Values of t.
        target : str, optional
            The name of a point or a loss. It may be left out if there is only one.
        size : int or (int, int), optional
            One of the sample sizes, by default the last.

        Returns
        -------
        chance, error : ndarray
            Each has the shape of `thresholds`.
        """
        distances = np.abs(self.errors(target, size=size))
        return _proportion(np.greater.outer(distances, np.asarray(thresholds, dtype=float)))

    def table(self) -> list[dict[str, Any]]:
        """Returns the summaries as a tidy table.

        Returns
        -------
        list of dict
            The fields of a `Summary`, for each target and size.
        """
        return [asdict(self.summary(t, size=size)) for t in self.targets for size in self.sizes]

    def to_frame(self, *, replicates: bool = False) -> "pd.DataFrame":
        """Returns the results as a data frame.

        Parameters
        ----------
        replicates : bool, default False
            Give a row for each replicate and target, and not their summaries.

        Returns
        -------
        pandas.DataFrame
            Its columns are the fields of `table`, or of `draws`.
        """
        import pandas as pd

        if not replicates:
            return pd.DataFrame(self.table())
        size, replicate, target = np.indices(self.values.shape[:3]).reshape(3, -1)
        n, m = np.array(self.sizes)[size].T
        keys = {"target": np.array(self.targets)[target], "n": n, "m": m, "replicate": replicate}
        fields = dict(zip(FIELDS, self.values.reshape(-1, len(FIELDS)).T, strict=True))
        return pd.DataFrame(keys | fields)

    def __repr__(self) -> str:
        return as_text(self.table())

    def _repr_html_(self) -> str:
        return as_html(self.table())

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


def _proportion(hits: np.ndarray) -> tuple[Array, Array]:
    """Returns the share of hits along the first axis, and its standard error."""
    # Half a hit and half a miss are added, so that a run with no misses still has an error.
    shrunk = (hits.sum(axis=0) + 0.5) / (len(hits) + 1)
    return hits.mean(axis=0), np.sqrt(shrunk * (1 - shrunk) / len(hits))
