"""The automatic fit's error beside the best of five peers, and its intervals beside locfit's.

python -m asv_bench.compare.accuracy FOLDER [--replicates 100]
"""

import numpy as np

import lpdr_fast as lp

from .locfit import run_locfit
from .reference import parser_for

_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_CIRCLE = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]
BOUNDARIES = {"wave1": np.array([[0.0], [1.0]]), "ring2": np.r_[_CIRCLE, 0.4 * _CIRCLE]}


def relative_error(reference, name: str, rows: int) -> float:
    problem, errors = reference.PROBLEMS[name], []
    for seed in range(reference.seeds[rows]):
        x, y, points = reference.draw(problem, rows, seed)
        errors.append(reference.error(lp.fit(x, y).predict(points), problem.ratio(points)))
    return np.mean(errors) / reference.best[name, rows]


def intervals(reference, name: str, replicates: int) -> list[str]:
    problem, ours, theirs = reference.PROBLEMS[name], [], []
    for seed in range(replicates):
        x, y, points = reference.draw(problem, 2000, seed)
        points = np.vstack([points[:200], BOUNDARIES.get(name, points[:0])])
        truth = problem.ratio(points)
        low, high = lp.fit(x, y).estimate(points).confidence_interval()
        ours.append(((low <= truth) & (truth <= high), high - low))
        if seed < 5 and problem.d <= 3:
            _, centre, error = run_locfit(x, y, points, tuned=True, errors=True)
            low, high = np.exp(centre - 1.96 * error), np.exp(centre + 1.96 * error)
            theirs.append(((low <= truth) & (truth <= high), high - low))
    covered, widths = np.array(ours).swapaxes(0, 1)
    cells = [
        f"{covered[:, :200].mean():.3f}",
        f"{covered[:, 200:].mean():.3f}" if name in BOUNDARIES else "",
    ]
    cells.append(f"{np.median(widths[:, :200]):.2f}")
    if not theirs:
        return [*cells, "", ""]
    covered, widths = np.array(theirs).swapaxes(0, 1)[..., :200]
    return [*cells, f"{covered.mean():.2f}", f"{np.median(widths):.2f}"]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    arguments = parser.parse_args()
    reference, scores = arguments.reference, []
    print("| problem | error, 2,000 | error, 100,000 | coverage | at boundary | width ", end="")
    print("| locfit coverage | locfit width |\n" + "|---" * 8 + "|")
    for name in reference.PROBLEMS:
        scores.append([relative_error(reference, name, rows) for rows in (2000, 100_000)])
        cells = [f"{s:.2f}" for s in scores[-1]] + intervals(reference, name, arguments.replicates)
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
    # An error near zero, as at f = g, would otherwise decide a geometric mean.
    is_null = np.array([name.startswith("null") for name in reference.PROBLEMS])
    for label, table in (
        ("at least 0.25 each", np.maximum(scores, 0.25)),
        ("without f = g", np.array(scores)[~is_null]),
    ):
        print(f"Score, {label}:", np.exp(np.log(table).mean(0)).round(3))


if __name__ == "__main__":
    main()
