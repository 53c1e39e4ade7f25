"""Checks asymptotic normality and the variance formula."""

from functools import partial

import numpy as np
from scipy import stats

from lpdr_fast import study

from .estimator import Estimator
from .page import Section, panels, paragraph, plus_minus, table
from .plan import Plan
from .population import limit_variance

B = 1.5
REPLICATES = 1000
LEVEL = 0.95
UNDERSMOOTHED = Estimator(degree=1, smoothness=1)
# The problem, the multi-index, and n / m.
CASES = {
    "interior": (study.cusp(B), (0,), 1),
    "boundary": (study.cusp(B, at="boundary"), (0,), 1),
    "on a jump": (study.cusp(B, design="steps"), (0,), 1),
    "m = n/4": (study.cusp(B), (0,), 4),
    "d = 2": (study.cusp(B, d=2), (0, 0), 1),
    "first derivative": (study.cusp(B), (1,), 1),
}


def _wald(problem: study.Problem, x: np.ndarray, y: np.ndarray) -> float:
    joint = UNDERSMOOTHED.fit(x, y).derivatives([problem.point], 1)
    truth = [problem.derivative(index)([problem.point])[0] for index in joint.multi_indices]
    error = joint.value[0] - truth
    return float(error @ np.linalg.solve(joint.covariance[0], error))


def _joint_coverage(plan: Plan, n: int) -> str:
    problem = CASES["on a jump"][0]
    wald = partial(_wald, problem)
    result = plan.run("joint", wald, problem, replicates=REPLICATES, sizes=[n], truth=0.0)
    outside, error = result.tail(stats.chi2.ppf(LEVEL, df=problem.d + 1))
    return plus_minus(1 - outside, error, 3)


def section(plan: Plan) -> Section:
    n, rows = plan.sizes[1], []
    figure, axes = panels(3, 2)
    for ax, (name, (problem, index, imbalance)) in zip(axes, CASES.items(), strict=True):
        size = (n, n // imbalance)
        result = plan.run(
            f"normality, {name}",
            UNDERSMOOTHED.for_study(problem.d, derivative=index, interval="conventional"),
            problem,
            replicates=REPLICATES,
            sizes=[size],
            truth=problem.derivative(index),
            points={name: problem.point},
            confidence_level=LEVEL,
        )
        found, h = result.summary(), UNDERSMOOTHED.bandwidth(min(size), problem.d)
        formula = limit_variance(problem, index, UNDERSMOOTHED.degree, h, size)
        kurtosis = stats.kurtosis(result.errors(), fisher=False)
        spread_error = found.spread * ((kurtosis - 1) / (4 * found.replicates)) ** 0.5
        rows.append(
            [
                name,
                f"{formula**0.5:.3f}",
                plus_minus(found.spread, spread_error, 3),
                f"{found.standard_error:.3f}",
                plus_minus(found.bias, found.bias_error, 3),
                f"{stats.skew(result.errors(studentize=True)):z.2f}",
                plus_minus(found.coverage, found.coverage_error, 3),
            ]
        )
        study.plot_qq(result, ax=ax)
    blocks = [
        paragraph(f"""
            Theory: once the bias is negligible, the studentised error is standard normal. So these
            fits to `study.cusp({B})` are undersmoothed, with h = min(n, m)^(-1/(2 + d)), at
            n = {n:,} ({plan.replicates(REPLICATES):,} replicates). In the interior the variance
            tends to (r/g)(1/n + r/m) R / h^d, where R is the integral of the squared equivalent
            kernel. The formula column uses the equivalent kernel of each design and target, and
            keeps the next term, -(1/n + 1/m) times the squared target. Coverage is that of the
            paper's {LEVEL:.0%} interval, with no bias correction. The skewness is that of the
            studentised errors, good to about {(6 / plan.replicates(REPLICATES)) ** 0.5:.2f}. It is
            zero only in the limit: a low estimate of r comes with a low standard error, which
            stretches the lower tail."""),
        table(
            [
                "case",
                "formula's spread",
                "measured spread",
                "`standard_error`",
                "bias",
                "skewness",
                "coverage",
            ],
            rows,
        ),
        paragraph(f"""
            Jointly, the {LEVEL:.0%} ellipse for r and its derivative on the jump, from the
            covariance of `derivatives`, covers {_joint_coverage(plan, n)}."""),
    ]
    return Section("Normality and the variance formula", blocks, figure)
