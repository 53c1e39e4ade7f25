"""Draws the results of a study, or of a mapping from labels to several studies."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from .rates import Rate
from .results import Size, Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Studies = Study | Mapping[str, Study]


def plot_rate(
    studies: Studies,
    target: str | None = None,
    *,
    theory: float | None = None,
    against: str = "smaller",
    log_factor: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws risk against sample size on log axes, with the fitted rate.

    Each bar reaches two Monte Carlo standard errors to either side.

    Parameters
    ----------
    studies : Study, PairedStudy or mapping of str to Study
        What to draw. A mapping's names label the legend.
    target : str, optional
        The name of a point or a loss. It may be left out if there is only one.
    theory : float, optional
        Adds a line with this exponent, just below the first study.
    against : {"smaller", "n", "m"}, default "smaller"
        Which sample's size to use.
    log_factor : bool, default False
        Use n / log n in place of n.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    labelled = _labelled(studies, target)
    rates = [s.rate(target, against=against, log_factor=log_factor) for s in labelled.values()]
    ax = _axes(ax)
    for index, ((label, study), rate) in enumerate(zip(labelled.items(), rates, strict=True)):
        sizes, risks, errors = study.risks(target, against=against)
        ordered = np.sort(sizes)
        fitted = rate.predict(ordered)
        text = f"{label}: exponent {rate.exponent:.2f} ± {rate.standard_error:.2f}"
        (line,) = ax.plot(ordered, fitted, label=text)
        ax.errorbar(sizes, risks, 2 * errors, fmt="o", markersize=4, color=line.get_color())
        if index == 0 and theory is not None:
            guide = Rate(theory, 0, 1, log_factor).predict(ordered)
            guide *= 0.7 * (fitted / guide).min()  # This keeps it just below the fitted line.
            ax.plot(ordered, guide, "--", color="0.4", label=f"theory: exponent {theory:.2f}")
    name = against
    if against == "smaller":
        are_equal = all(n == m for study in labelled.values() for n, m in study.sizes)
        name = "n" if are_equal else "min(n, m)"
    ax.set(xscale="log", yscale="log", xlabel=f"sample size {name}", ylabel="risk")
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    ax.set_xticks(sizes, [f"{size:,.0f}" for size in sizes])
    ax.legend()
    return ax


def plot_qq(
    studies: Studies,
    target: str | None = None,
    *,
    size: Size | None = None,
    studentize: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws the errors' quantiles against normal quantiles, with a pointwise 95% band.

    Parameters
    ----------
    studies : Study, PairedStudy or mapping of str to Study
        What to draw. A mapping's names label the legend.
    target : str, optional
        The name of a point or a loss. It may be left out if there is only one.
    size : int or (int, int), optional
        One of the sample sizes, by default the last.
    studentize : bool, default True
        Divide the errors by the reported standard errors, which tests those and the bias too.
        Otherwise they are centred and scaled by their own spread, which tests shape alone.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    errors = {
        label: np.sort(study.errors(target, size=size, studentize=studentize))
        for label, study in _labelled(studies, target).items()
    }
    ax = _axes(ax)
    for label, values in errors.items():
        scores = values if studentize else stats.zscore(values, ddof=1)
        ax.plot(_order_statistics(len(values), 0.5), scores, ".", markersize=4, label=label)
    count = min(map(len, errors.values()))
    low, middle, high = (_order_statistics(count, p) for p in (0.025, 0.5, 0.975))
    ax.fill_between(middle, low, high, color="0.9", zorder=0)
    ax.plot(middle, middle, "--", color="0.4", linewidth=1)
    scale = "studentised" if studentize else "standardised"
    ax.set(xlabel="normal quantile", ylabel=f"{scale} error")
    ax.legend()
    return ax


def plot_tail(
    studies: Studies,
    target: str | None = None,
    *,
    size: Size | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draws the chance that the error reaches t times its root mean square, and a normal tail.

    Parameters
    ----------
    studies : Study, PairedStudy or mapping of str to Study
        What to draw. A mapping's names label the legend.
    target : str, optional
        The name of a point or a loss. It may be left out if there is only one.
    size : int or (int, int), optional
        One of the sample sizes, by default the last.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    distances = {
        label: np.sort(np.abs(study.errors(target, size=size)))
        for label, study in _labelled(studies, target).items()
    }
    ax = _axes(ax)
    for label, values in distances.items():
        chance = 1 - np.arange(len(values)) / len(values)
        ax.step(values / np.sqrt(np.mean(values**2)), chance, label=label)
    # The normal curve runs down to half the smallest chance that the replicates can show.
    t = np.linspace(0, stats.norm.isf(0.25 / max(map(len, distances.values()))))
    ax.plot(t, 2 * stats.norm.sf(t), "--", color="0.4", label="normal")
    ax.set(yscale="log", xlabel="t, in root mean squared errors", ylabel="P(|error| ≥ t)")
    ax.legend()
    return ax


def _order_statistics(count: int, probability: float) -> np.ndarray:
    """Returns this quantile of each order statistic of `count` standard normal draws."""
    ranks = np.arange(1, count + 1)
    return stats.norm.ppf(stats.beta.ppf(probability, ranks, ranks[::-1]))


def _labelled(studies: Studies, target: str | None) -> Mapping[str, Study]:
    if isinstance(studies, Study):
        return {target or studies.targets[0]: studies}
    if not studies:
        raise ValueError("there are no studies to plot")
    return studies


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]
