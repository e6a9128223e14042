"""The power-tuned estimator, with its corrections for few labels, and the three simpler ones beside it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats
from prespec_runtime.distributions import normal_above, student_above
from prespec_runtime.measure.asking import Asking, attempted, together
from prespec_runtime.measure.corpus import Corpus
from prespec_runtime.measure.equation import Equation, Shares, Solution, Unsolvable, Variance
from prespec_runtime.measure.questions import Flips, on_arrays
from prespec_runtime.results.finding import Estimate

_RARE, _FADES_FROM, _FEW_VALUES = 12, 100, 8


class _Unseen(NamedTuple):
    """With the declared probabilities, and with a probability of one half for every row."""

    declared: float
    at_half: float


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
    unseen: _Unseen

    def label_variances(self) -> tuple[float, float]:
        """σ0² and σ1²: with n labels drawn evenly from N rows, the variance is (σ0² − σ1²)/N + σ1²/n."""
        human, machine = _on_audit(self.equation, self.solution)
        scale = self.equation.audit.size * self.equation.corpus.probability
        effect = max(1.0, self.variance.sandwich / self.variance.by_rows) if self.variance.by_rows else 1.0
        return float(effect * scale @ human**2), float(effect * scale @ (human - self.tuning * machine) ** 2)

    def expected_half_width(self, alpha: float) -> Callable[[int], float]:
        """With so many labels drawn evenly, and all three parts of the variance."""
        corpus = self.equation.corpus
        rows, now, share = self.equation.audit.size, len(corpus.human), _rarer_share(corpus)
        whole, each = self.label_variances()
        unseen = self.unseen.at_half * rows**2 / 2
        most_df = math.inf if corpus.cluster is None else self.df

        @cache
        def half_width(labels: int) -> float:
            small = unseen * (1 - labels / rows) + _unseen_extreme(share, labels) * self.largest * now**2
            critical = student_above(alpha / 2, max(1, min(most_df, labels - len(corpus.columns))))
            return critical * math.sqrt(max(0, (whole - each) / rows + each / labels) + small / labels**2)

        return half_width


def degrees_of_freedom(corpus: Corpus) -> int:
    rows = len(corpus.audited) - len(corpus.columns)
    return rows if corpus.cluster is None else min(rows, len(np.unique(corpus.cluster[corpus.audited])) - 1)


def measure(corpus: Corpus, alpha: float) -> Measured:
    return on_arrays(corpus, lambda audit: measuring(Equation(audit), alpha))


def measuring(equation: Equation, alpha: float) -> Asking[Measured]:
    """Raises `Unsolvable` if neither the tuned equation nor that of the human labels alone can be used."""
    corpus, df = equation.corpus, degrees_of_freedom(equation.corpus)
    critical = student_above(alpha / 2, df)

    def at(tuning: float) -> Asking[Measured]:
        solution = yield from equation.solved(Shares.tuned(tuning))
        variance, steps, unseen = yield from together(
            [equation.variance(solution), equation.jackknife(solution), _unseen_disagreement(equation, solution)]
        )
        largest = float((steps**2).max())
        total = variance.unaudited + steps @ steps + unseen.declared
        total += _unseen_extreme(_rarer_share(corpus), len(corpus.human)) * largest
        interval = Estimate.around(equation.estimate(solution), math.sqrt(total), critical)
        return Measured(equation, solution, tuning, interval, df, critical, largest, variance, unseen)

    try:
        return (yield from at((yield from best_tuning(equation))))
    except Unsolvable:
        return (yield from at(0.0))


def simpler(equation: Equation, shares: Shares, alpha: float) -> Asking[Estimate | None]:
    """Another estimator with its plain sandwich, if it has a solution."""
    solution = yield from attempted(equation.solved(shares), Unsolvable)
    if not isinstance(solution, Solution):
        return None
    variance = yield from equation.variance(solution)
    return Estimate.around(equation.estimate(solution), math.sqrt(variance.sandwich), normal_above(alpha / 2))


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


def _rarer_share(corpus: Corpus) -> float:
    """Of the human labels; 0 unless they are the outcome, and all 0 or 1."""
    is_simple = corpus.is_binary and corpus.label == len(corpus.columns) - 1
    return float(min(corpus.human.mean(), 1 - corpus.human.mean())) if is_simple else 0.0


def _unseen_extreme(rarer_share: float, labels: int) -> float:
    """How many more rows like the most influential one to allow for.

    Where labels are scores or regressors, or one class is rare, an audit that missed the extreme rows has both too small
    an estimate of the variance and too large an error. The allowance fades as the labels grow.
    """
    return 0.0 if round(rarer_share * labels) >= _RARE else min(1.0, _FADES_FROM / labels) ** 2


def _unseen_disagreement(equation: Equation, solution: Solution) -> Asking[_Unseen]:
    """The variance of one more audited row, or cluster, in each predicted class, whose label is at the other end.

    Without it, a few labels that all agree with the model would make it look perfect. Scores that the model never
    hits exactly show its error in every row, and need none.
    """
    corpus = equation.corpus
    machine, values = corpus.columns[corpus.label], np.unique(corpus.human)
    if len(values) > _FEW_VALUES and (corpus.human == machine).mean() < 0.5:
        return _Unseen(0.0, 0.0)
    if corpus.is_binary or len(values) == 1:
        values = np.array([0.0, 1.0]) if corpus.is_binary else np.append(equation.audit.machine_range, values)
    low, high = float(values.min()), float(values.max())
    says_yes, totals = machine > (low + high) / 2, np.zeros(2)
    (classes,) = yield [
        Flips(solution.theta, solution.direction, solution.shares.everywhere, corpus.label + 1, low, high)
    ]
    for members, (weighted, chance, squares, rows) in zip((says_yes, ~says_yes), classes, strict=True):
        if rows:
            size = 1.0
            if corpus.cluster is not None and members.any():
                size = members.sum() / len(np.unique(corpus.cluster[members]))
            totals += size**2 * np.array([weighted / chance, 2 * squares / rows])
    return _Unseen(*np.maximum(totals, 0).tolist())
