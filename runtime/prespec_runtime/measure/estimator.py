"""The power-tuned estimator, with its corrections for few labels, and the three simpler ones beside it."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from prespec_runtime.arrays import Floats
from prespec_runtime.distributions import normal_above, student_above
from prespec_runtime.measure.corpus import Corpus
from prespec_runtime.measure.equation import Equation, Solution, Unsolvable
from prespec_runtime.results import Estimate

_RARE, _FADES_FROM = 12, 100


@dataclass(frozen=True)
class Measured:
    equation: Equation
    solution: Solution
    tuning: float
    interval: Estimate
    df: int

    def beside(self, solve: Callable[[], Solution], alpha: float) -> Estimate | None:
        """Another estimator with its plain sandwich, if it has a solution."""
        with suppress(Unsolvable):
            solution = solve()
            return Estimate.around(
                self.equation.estimate(solution), math.sqrt(self.equation.sandwich(solution)), normal_above(alpha / 2)
            )
        return None

    def label_variances(self) -> tuple[float, float]:
        """σ0² and σ1²: with n labels drawn evenly from N rows, the variance is (σ0² − σ1²)/N + σ1²/n."""
        corpus = self.equation.corpus
        human, machine = _on_audit(self.equation, self.solution)
        scale = len(corpus.weights) * corpus.probability[corpus.audited]
        clustered, alone = (self.equation.sandwich(self.solution, clustered=choice) for choice in (True, False))
        effect = max(1.0, clustered / alone) if alone else 1.0
        return float(effect * scale @ human**2), float(effect * scale @ (human - self.tuning * machine) ** 2)


def degrees_of_freedom(corpus: Corpus) -> int:
    rows = len(corpus.audited) - len(corpus.columns)
    return rows if corpus.cluster is None else min(rows, len(np.unique(corpus.cluster[corpus.audited])) - 1)


def measure(corpus: Corpus, alpha: float) -> Measured:
    """Raises `Unsolvable` if neither the tuned equation nor that of the human labels alone can be used."""
    equation, df = Equation(corpus), degrees_of_freedom(corpus)

    def at(tuning: float) -> Measured:
        solution = equation.tuned(tuning)
        errors, largest = equation.jackknife(solution)
        variance = errors + _unseen_disagreement(equation, solution, tuning) + _unseen_extreme(corpus) * largest
        interval = Estimate.around(equation.estimate(solution), math.sqrt(variance), student_above(alpha / 2, df))
        return Measured(equation, solution, tuning, interval, df)

    with suppress(Unsolvable):
        return at(best_tuning(equation))
    return at(0.0)


def best_tuning(equation: Equation) -> float:
    """The λ in [0, 1] with the least estimated variance, from a pilot on the human labels alone or, failing that, on both."""
    try:
        pilot = equation.tuned(0.0)
    except Unsolvable:
        pilot = equation.tuned(1.0)
    human, machine = _on_audit(equation, pilot)
    weighted = (1 - equation.corpus.probability[equation.corpus.audited]) * machine
    return float(np.clip(weighted @ human / total, 0, 1)) if (total := weighted @ machine) > 0 else 0.0


def _on_audit(equation: Equation, solution: Solution) -> tuple[Floats, Floats]:
    """φ/π and φ̂/π: each audited row's influence with its human label and with the model's."""
    at = solution.theta, solution.direction
    return np.sum([piece.influence(*at) for piece in equation.human], axis=0), equation.on_audit.influence(*at)


def _unseen_extreme(corpus: Corpus) -> float:
    """How many more rows like the most influential one to allow for.

    Where labels are scores, or one class is rare, an audit that missed the extreme rows has both too small an estimate
    of the variance and too large an error. The allowance fades as the labels grow.
    """
    if corpus.is_binary and min(corpus.human.sum(), (1 - corpus.human).sum()) >= _RARE:
        return 0.0
    return min(1.0, _FADES_FROM / len(corpus.human)) ** 2


def _unseen_disagreement(equation: Equation, solution: Solution, tuning: float) -> float:
    """For a label of 0 or 1, the variance of one more audited row in each predicted class on which the model is wrong.

    Without it, a few labels that all agree with the model would make it look perfect.
    """
    corpus, everywhere = equation.corpus, equation.everywhere
    if not corpus.is_binary:
        return 0.0
    machine, chance = corpus.columns[corpus.label], corpus.probability
    says_yes, at = machine > 0.5, (solution.theta, solution.direction)
    gaps = everywhere.influence(*at, corpus.label + 1, ~says_yes - machine)
    gaps -= tuning * everywhere.influence(*at)
    terms = gaps * gaps * (1 - chance) / chance
    return sum(float(terms @ members / (chance @ members)) for members in (says_yes, ~says_yes) if members.any())
