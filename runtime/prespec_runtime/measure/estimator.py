"""The power-tuned prediction-powered estimator (PPI++: Angelopoulos, Duchi and Zrnic, 2023), and its interval.

Each end of the interval is the farthest of three: Student's t with the jackknife variance, the score limit that allows
for skewness, and the limit for errors that the audit missed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from prespec_runtime.arrays import Floats, sums_by
from prespec_runtime.distributions import normal_above, student_above
from prespec_runtime.measure.asking import Asking, attempted, together
from prespec_runtime.measure.calibration import linear_equating
from prespec_runtime.measure.corpus import Audit, Corpus
from prespec_runtime.measure.equation import Equation, Shares, Solution, Unsolvable, Variance
from prespec_runtime.measure.questions import on_arrays
from prespec_runtime.measure.unseen import PseudoErrors, Sides, Unseen, pseudo_errors, unseen_errors
from prespec_runtime.results.finding import Estimate

_FADES_FROM = 100


@dataclass(frozen=True)
class Measured:
    equation: Equation
    solution: Solution
    tuning: float
    interval: Estimate
    df: int
    critical: float
    largest: float
    """The greatest squared influence of an audited row or cluster."""
    variance: Variance
    pseudo_errors: PseudoErrors
    skew: float
    """The third cumulant of the estimate over its variance."""
    unseen: Unseen

    def label_variances(self) -> tuple[float, float]:
        """σ0² and σ1²: with n labels drawn evenly from N rows, the variance is (σ0² − σ1²)/N + σ1²/n."""
        human, machine = _on_audit(self.equation, self.solution)
        scale = self.equation.audit.size * self.equation.corpus.probability
        effect = max(1.0, self.variance.sandwich / self.variance.by_rows) if self.variance.by_rows else 1.0
        return float(effect * scale @ human**2), float(effect * scale @ (human - self.tuning * machine) ** 2)

    def expected_half_width(self, alpha: float) -> Callable[[int], float]:
        """The half-width that so many labels, drawn evenly, would give."""
        corpus = self.equation.corpus
        rows = self.equation.audit.size
        whole, each = self.label_variances()
        most_df = math.inf if corpus.cluster is None else self.df

        @cache
        def half_width(labels: int) -> float:
            # One row's influence, and all that is in its units, falls as 1/n.
            shrink = len(corpus.human) / labels
            variance = max(0, (whole - each) / rows + each / labels)
            variance += self.pseudo_errors.at_half * rows * (rows - labels) / (2 * labels**2)
            variance += _extra_rows(corpus, labels) * self.largest * shrink**2

            critical = student_above(alpha / 2, max(1, min(most_df, labels - len(corpus.columns))))
            reach = margins(variance, self.skew * shrink, critical, self.unseen.times(shrink))
            interval = _interval(corpus, self.interval.estimate, variance, reach)
            return (interval.upper - interval.lower) / 2

        return half_width


def degrees_of_freedom(corpus: Corpus) -> int:
    """The labels less the coefficients or, if fewer, Satterthwaite's number for the audited rows or clusters, less 1.

    With equal weights that number is their count. It is small when a few of them hold much of the weight.
    """
    residual = len(corpus.audited) - len(corpus.columns)
    if residual < 1:
        return residual

    variances = (corpus.audit_weights / corpus.audit_weights.max()) ** 2
    if corpus.cluster is not None:
        cluster = corpus.cluster[corpus.audited]
        if not np.ptp(cluster):
            return 0
        variances = sums_by(cluster, variances)
    effective = variances.sum() ** 2 / (variances @ variances)
    return min(residual, max(1, math.floor(effective + 1e-6) - 1))


def measure(corpus: Corpus, alpha: float) -> Measured:
    return on_arrays(corpus, lambda audit: measuring(on_human_scale(audit), alpha))


def on_human_scale(audit: Audit) -> Equation:
    return Equation(audit, linear_equating(audit))


def measuring(equation: Equation, alpha: float) -> Asking[Measured]:
    """Raises `Unsolvable` if neither the tuned equation nor that of the human labels alone can be used."""
    try:
        tuning = yield from best_tuning(equation)
        return (yield from _with_tuning(equation, tuning, alpha))
    except Unsolvable:
        return (yield from _with_tuning(equation, 0.0, alpha))


def _with_tuning(equation: Equation, tuning: float, alpha: float) -> Asking[Measured]:
    corpus = equation.corpus
    solution = yield from equation.solved(Shares.tuned(tuning))
    sandwich, steps, pseudo, unseen = yield from together(
        [
            equation.variance(solution),
            equation.jackknife(solution),
            pseudo_errors(equation, solution),
            unseen_errors(equation, solution, alpha),
        ]
    )

    largest = float((steps**2).max())
    variance = sandwich.unaudited + float(steps @ steps) + pseudo.declared
    variance += _extra_rows(corpus, len(corpus.human)) * largest
    skew = float(steps**2 @ (steps / variance)) if variance else 0.0

    df = degrees_of_freedom(corpus)
    critical = student_above(alpha / 2, df)
    interval = _interval(corpus, equation.estimate(solution), variance, margins(variance, skew, critical, unseen))
    return Measured(equation, solution, tuning, interval, df, critical, largest, sandwich, pseudo, skew, unseen)


def margins(variance: float, skew: float, critical: float, unseen: Unseen) -> Sides:
    """How far the interval reaches from the estimate.

    If the true value were δ away, the variance would be `variance` + `skew` × δ, to first order. Solving
    δ² = t² (variance + skew × δ) gives a score limit, as Wilson's (1927) does for a proportion. It is used only on the
    side where it is the wider.
    """

    def score_limit(growth: float) -> float:
        shift = critical**2 * max(growth, 0) / 2
        return shift + math.sqrt(shift**2 + critical**2 * variance)

    below = score_limit(-skew) + unseen.extrapolation.below
    above = score_limit(skew) + unseen.extrapolation.above
    return Sides(max(below, unseen.misses.below), max(above, unseen.misses.above))


def _interval(corpus: Corpus, estimate: float, variance: float, reach: Sides) -> Estimate:
    """The interval, within the values that the estimand can have."""
    low, high = corpus.possible_values
    estimate = min(max(estimate, low), high)
    return Estimate(estimate, math.sqrt(variance), max(low, estimate - reach.below), min(high, estimate + reach.above))


def simpler(equation: Equation, shares: Shares, alpha: float) -> Asking[Estimate | None]:
    """Another estimator with its plain sandwich, if it has a solution."""
    solution = yield from attempted(equation.solved(shares), Unsolvable)
    if not isinstance(solution, Solution):
        return None
    variance = yield from equation.variance(solution)
    plain = Estimate.around(equation.estimate(solution), math.sqrt(variance.sandwich), normal_above(alpha / 2))
    low, high = equation.corpus.possible_values
    if not low <= plain.estimate <= high:  # The model's labels are on another scale.
        return plain
    return Estimate(plain.estimate, plain.se, max(low, plain.lower), min(high, plain.upper))


def best_tuning(equation: Equation) -> Asking[float]:
    """The λ in [0, 1] with the least estimated variance, from a pilot on the human labels alone or, failing that, on both."""
    try:
        pilot = yield from equation.solved(Shares.tuned(0.0))
    except Unsolvable:
        pilot = yield from equation.solved(Shares.tuned(1.0))
    human, machine = _on_audit(equation, pilot)
    weighted = (1 - equation.corpus.probability) * machine
    return float(np.clip(weighted @ human / total, 0, 1)) if (total := weighted @ machine) > 0 else 0.0


def _on_audit(equation: Equation, solution: Solution) -> tuple[Floats, Floats]:
    """φ/π and φ̂/π: each audited row's influence with its human label and with the model's."""
    at = solution.theta, solution.direction
    return np.sum([own.influence(*at) for own in equation.human], axis=0), equation.on_audit.influence(*at)


def _extra_rows(corpus: Corpus, labels: int) -> float:
    """How many more rows like the most influential one to allow for.

    Where the label is a regressor, an audit that missed the extreme rows has both too small an estimate of the variance
    and too large an error. The allowance fades as the labels grow.
    """
    return 0.0 if corpus.label_is_outcome else min(1.0, _FADES_FROM / labels) ** 2
