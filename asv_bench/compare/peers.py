"""Times the automatic fit beside boosting, locfit and densratio, in one run.

python -m asv_bench.compare.peers
"""

from functools import partial

import numpy as np
from densratio import densratio
from sklearn.ensemble import HistGradientBoostingClassifier

import lpdr_fast as lp

from ..benchmarks.cases import PROBLEMS, hellinger_error, wide_pairs
from .locfit import run_locfit
from .reference import draw
from .timing import best_seconds

_NAMES = "annulus2", "bump2", "saddle3"


def weights(x, y):
    model = lp.fit(x, y)
    model.weights()
    return model


def boosting(x, y):
    model = HistGradientBoostingClassifier(random_state=0)
    model.fit(np.vstack([x, y]), np.repeat([1, 0], [len(x), len(y)])).predict_proba(y)
    return model


def beside_boosting(name: str) -> None:
    if name in PROBLEMS:
        x, y, points, truth = PROBLEMS[name].draw(10**6, 0)
    else:
        x, y, points, truth = wide_pairs(10**6, 0) if name == "pairs20" else draw(name, 10**6, 0)
    estimates = (
        weights(x, y).predict(points),
        np.exp(boosting(x, y).decision_function(points)) * len(y) / len(x),
    )
    ours, theirs = (hellinger_error(estimate, truth) for estimate in estimates)
    calls = [partial(call, x, y) for call in (weights, boosting)]
    seconds = best_seconds(*calls, repeats=1)
    print(
        f"{name}, 1e6: {seconds[0]:.2f} s, boosting {seconds[1]:.2f} s; error {ours:.4f}, "
        f"boosting {theirs:.4f}",
        flush=True,
    )


def beside_locfit(name: str) -> None:
    x, y, *_ = draw(name, 10**5, 0)
    [ours], theirs = best_seconds(partial(weights, x, y)), run_locfit(x, y, y)[0]
    print(
        f"{name}, 1e5: {ours:.3f} s, locfit {theirs:.2f} s ({theirs / ours:.1f} times)", flush=True
    )


def at_small_sizes() -> None:
    at = np.array([[0.2], [0.5], [0.8]])
    draws = [draw("sine1", 500, seed)[:2] for seed in range(20)]

    def automatic(x, y):
        return lp.fit(x, y).estimate(at).confidence_interval()

    def given(x, y):
        return lp.fit(x, y, degree=2, bandwidth=0.3).estimate(at)

    for call in automatic, given:
        seconds = np.median(best_seconds(*(partial(call, *d) for d in draws), repeats=5))
        print(f"sine1, 500, {call.__name__}: {seconds * 1e3:.2f} ms")
    theirs = run_locfit(*draws[0], at, errors=True, repeats=100)[0]
    print(f"sine1, 500, locfit: {theirs * 1e3:.2f} ms")
    x, y, *_ = draw("bump2", 2000, 0)
    grid = {"sigma_range": [0.1, 0.3, 1, 3, 10], "lambda_range": [0.001, 0.01, 0.1, 1]}
    ours, theirs = best_seconds(
        partial(weights, x, y),
        lambda: densratio(x, y, verbose=False, **grid).compute_density_ratio(y),
    )
    print(f"bump2, 2,000: {ours:.3f} s, densratio {theirs:.2f} s")


def main() -> None:
    for name in *_NAMES, "ball3", "fine3", "pairs20":
        beside_boosting(name)
    for name in _NAMES:
        beside_locfit(name)
    at_small_sizes()


if __name__ == "__main__":
    main()
