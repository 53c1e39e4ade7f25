"""Wraps this package's estimator in a form that a study can run in batches."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from ..api import fit
from ..engine.options import check_choice, is_auto, listed_options
from ..fits import Fits
from ..inference.overlap import OverlapWarning
from ..many import fit_many
from .checkpoint import Name
from .checks import Array


@dataclass(frozen=True)
class LocalPolynomial:
    """This package's estimator, for `run`, which fits many of its replicates in one call.

    Attributes
    ----------
    degree : int or "auto", default "auto"
        The degree of the local polynomial, as for `fit`.
    bandwidth : as for `fit`, or callable, default "auto"
        The window's radius. A callable takes the sizes n and m, so that it can shrink as they grow.
    derivative : sequence of d ints, optional
        Estimate this partial derivative of r. Give `run` the matching `truth`.
    interval : {"robust", "conventional", None}, default "robust"
        The interval whose coverage and width are measured. None skips standard errors too.
    kernel, trim, start, method, workers : optional
        These are passed on to `fit`.

    Examples
    --------
    >>> from lpdr_fast import study
    >>> linear = study.LocalPolynomial(degree=1, bandwidth=lambda n, m: n**-0.2)
    >>> result = study.run(linear, "wave1", sizes=[500, 2000], replicates=200, points=[0.5])
    >>> result.summary(size=2000).risk < result.summary(size=500).risk
    True
    """

    _: KW_ONLY
    degree: int | str = "auto"
    bandwidth: Any = "auto"
    derivative: Any = None
    interval: str | None = "robust"
    kernel: str = "epanechnikov"
    trim: float = 0.0
    start: Any = "auto"
    method: str = "auto"
    workers: int = -1

    def __post_init__(self) -> None:
        check_choice("interval", self.interval, ("robust", "conventional", None))

    def __call__(self, numerator: Array, denominator: Array) -> Callable[[Array], Any]:
        bandwidth = _at_sizes(self.bandwidth, len(numerator), len(denominator))
        model = fit(
            numerator, denominator, degree=self.degree, bandwidth=bandwidth, **_options(self)
        )
        return partial(estimate_at, self, model)


def _at_sizes(bandwidth: Any, n: int, m: int) -> Any:
    return bandwidth(n, m) if callable(bandwidth) else bandwidth


def _options(estimator: LocalPolynomial) -> dict[str, Any]:
    return {
        name: getattr(estimator, name) for name in ("kernel", "trim", "start", "method", "workers")
    }


def estimate_at(estimator: LocalPolynomial, model: Any, points: Array, errors: bool = True) -> Any:
    """Returns the answer of one model, or of `Fits`, at the points, in a form that `run` takes."""
    if not (errors and estimator.interval):
        if estimator.derivative is None:
            return model.predict(points)
        return model.estimate(points, derivative=estimator.derivative).value
    estimate = model.estimate(points, derivative=estimator.derivative)
    return SimpleNamespace(
        value=estimate.value,
        standard_error=estimate.standard_error,
        confidence_interval=partial(estimate.confidence_interval, method=estimator.interval),
    )


def as_local_polynomial(estimator: Any) -> Any:
    """Returns a `LocalPolynomial` for `fit` or a partial call of it. Others are unchanged."""
    if estimator is fit:
        return LocalPolynomial()
    if isinstance(estimator, partial) and estimator.func is fit and not estimator.args:
        return LocalPolynomial(**estimator.keywords)
    return estimator


class Family(NamedTuple):
    """Estimators that differ only in bandwidth and degree, so that one pass fits them all."""

    members: dict[Name, LocalPolynomial]  # They are ordered by bandwidth, and then by degree.
    bandwidths: list[Any]
    degrees: list[Any]

    @property
    def first(self) -> LocalPolynomial:
        return next(iter(self.members.values()))

    @property
    def is_tuned(self) -> bool:
        return any(map(is_auto, [*self.bandwidths, *self.degrees]))

    def fit(self, numerators: list[Array], denominators: list[Array]) -> Fits:
        sizes = len(numerators[0]), len(denominators[0])
        grid: dict[str, Any] = {
            "bandwidths": [_at_sizes(bandwidth, *sizes) for bandwidth in self.bandwidths],
            "degrees": self.degrees,
        }
        # The study reports failures itself, and a pair's place in this batch means nothing there.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", OverlapWarning)
            warnings.filterwarnings("ignore", ".* could not be fitted", RuntimeWarning)
            return fit_many(numerators, denominators, **grid, **_options(self.first))


def families_of(estimators: Mapping[Name, Any]) -> list[Family]:
    """Returns a family of one for each estimator that is a `LocalPolynomial`."""
    return [
        Family({name: estimator}, [estimator.bandwidth], [estimator.degree])
        for name, estimator in estimators.items()
        if isinstance(estimator, LocalPolynomial)
    ]


def _label(value: Any, place: int) -> Any:
    """Returns what a table shows for an option. A function is shown by its place in the list."""
    return f"rule {place}" if callable(value) else value


def grid_family(
    estimator: Any, bandwidths: Iterable[Any] | None, degrees: Iterable[int] | None
) -> tuple[Family, dict[str, dict[str, Any]]]:
    """Returns the family of every combination, and the settings that the table shows for each."""
    if not isinstance(estimator, LocalPolynomial):
        raise TypeError(
            "bandwidths and degrees need one estimator, lpdr_fast.fit or a LocalPolynomial, not "
            f"{type(estimator).__name__}"
        )
    axes = listed_options(estimator.bandwidth, estimator.degree, bandwidths, degrees)
    members: dict[Name, LocalPolynomial] = {}
    settings = {}
    for chosen in itertools.product(*map(enumerate, axes.values())):
        shown = {axis: _label(value, i) for axis, (i, value) in zip(axes, chosen, strict=True)}
        name = ", ".join(
            f"{axis}={value:g}" if isinstance(value, float) else f"{axis}={value}"
            for axis, value in shown.items()
        )
        if name in members:
            raise ValueError(f"bandwidths and degrees must be distinct, but {name} comes twice")
        options = {axis: value for axis, (_, value) in zip(axes, chosen, strict=True)}
        members[name] = replace(estimator, **options)
        settings[name] = shown
    all_bandwidths = axes.get("bandwidth", [estimator.bandwidth])
    all_degrees = axes.get("degree", [estimator.degree])
    return Family(members, all_bandwidths, all_degrees), settings
