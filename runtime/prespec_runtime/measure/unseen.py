"""What an audit can miss: errors of the model that are so rare that no audited row has one.

A variance that is estimated from the audit knows nothing of them, so a few labels that all agree with the model would
make it look perfect. Two allowances answer that. Each is a sum over all the rows, audited or not.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats
from prespec_runtime.measure.asking import Asking
from prespec_runtime.measure.corpus import Corpus
from prespec_runtime.measure.equation import Equation, Solution, Unsolvable, whitener
from prespec_runtime.measure.questions import Chunk, Question
from prespec_runtime.measure.scores import Scores


class Sides(NamedTuple):
    """A distance below the estimate, and one above it."""

    below: float
    above: float


class Unseen(NamedTuple):
    """How far the true value could be from the estimate, because of rows that the audit missed."""

    misses: Sides
    """If the model errs widely on as many rows as an audit could plausibly miss."""
    extrapolation: Sides
    """For a regressor: if the model is wrong wherever it gives a row more influence than any audited row has."""

    def times(self, factor: float) -> "Unseen":
        return Unseen(*(Sides(factor * below, factor * above) for below, above in self))


def unseen_errors(equation: Equation, solution: Solution, alpha: float) -> Asking[Unseen]:
    """The two limits on errors that no audited row shows.

    Rows whose audit probabilities add up to c are all missed with a chance of at most exp(−c). For a flag c is
    log(2/α), which gives the exact Poisson limit after no events. Otherwise it is log(1/α), the mid-p limit that is
    known as the rule of three (Hanley and Lippman-Hand, 1983). The worst such rows are those with the greatest
    influence g, and for any threshold τ their total is at most c τ + Σ π max(g − τ, 0). τ is read from the audit.
    """
    corpus = equation.corpus
    expected = math.log((2 if corpus.is_binary else 1) / alpha)
    misses = _Misses.of(equation, solution)

    if_typical, at_worst = misses.influences(equation.listed, corpus.probability)
    rank = math.ceil(expected)
    thresholds = np.sort(at_worst, axis=1)[:, -rank] if len(corpus.human) >= rank else np.zeros(2)
    question = _Excess(misses, np.array([if_typical.max(axis=1), thresholds]))
    (((extrapolation, excess),),) = yield [equation.rescaled(question)]

    together = _audited_together(corpus) if corpus.is_discrete else 1.0
    reach = together * (expected * thresholds + excess)
    if corpus.is_binary and len(corpus.columns) == 1:
        reach = np.maximum(reach, _heaviest_reversed(corpus, expected))
    if corpus.label_is_outcome:
        extrapolation = np.zeros(2)
    return Unseen(Sides(*reach.tolist()), Sides(*extrapolation.tolist()))


def _heaviest_reversed(corpus: Corpus, count: float) -> Sides:
    """How far a share moves if so many of the heaviest labels are reversed: 20 of 20 do not show a rate of 100%."""
    shares = corpus.audit_weights / corpus.audit_weights.sum()

    def heaviest(label: int) -> float:
        totals = np.append(0, np.sort(shares[corpus.human == label])[::-1].cumsum())
        return float(np.interp(count, np.arange(len(totals)), totals))

    return Sides(below=heaviest(1), above=heaviest(0))


@dataclass(frozen=True)
class _Misses:
    """The two ways in which the model can miss a row widely.

    A row that it makes influential may in truth be typical. And where the label is the outcome, the true label may be
    at one of its `ends`. That is counted from the row's own prediction for a label with few values, and from the
    `mean_label` for a score. In a regression these misses do not single out the rows of high leverage, unless
    those are one of two groups that are compared: a small group's rate needs the same allowance as a share of its own.
    """

    theta: Floats
    direction: Floats
    tuning: float
    ends: Floats | None
    mean_label: float | None
    typical_contrast: float

    @staticmethod
    def of(equation: Equation, solution: Solution) -> "_Misses":
        corpus = equation.corpus
        direction = solution.direction
        if not corpus.label_is_outcome:
            # The model's wild labels would otherwise be in the matrix that their own influence is divided by.
            with suppress(Unsolvable):
                whiten = whitener(np.sum([own.sums(solution.theta)[1] for own in equation.human], axis=0))
                direction = whiten.T @ whiten[:, -1]

        centre = equation.centres[-1]
        contrast = direction @ equation.listed.matrix[:-1]
        typical_contrast = math.sqrt(np.average(contrast**2, weights=corpus.audit_weights))
        mean_label = float(np.average(corpus.human, weights=corpus.audit_weights) - centre)
        return _Misses(
            solution.theta,
            direction,
            tuning=solution.shares.everywhere,
            ends=np.array(corpus.label_ends) - centre if corpus.label_is_outcome else None,
            mean_label=None if corpus.is_discrete else mean_label,
            typical_contrast=math.inf if _compares_two_groups(corpus) else typical_contrast,
        )

    def influences(self, scores: Scores, chance: Floats) -> Floats:
        """How far each row would move the estimate, down and up, if it were audited: were it typical, and at worst."""
        index, contrast = scores.projected(self.theta, self.direction)
        fitted = scores.fitted(index)[0]
        predicted_residual = self.tuning * (scores.matrix[-1] - fitted)

        moves = np.empty((2, 2, len(chance)))
        if_typical, at_worst = moves
        np.multiply(contrast, predicted_residual, out=if_typical[0])
        np.negative(if_typical[0], out=if_typical[1])
        np.maximum(if_typical, 0, out=if_typical)
        at_worst[:] = if_typical

        if self.ends is not None:
            start = fitted + predicted_residual if self.mean_label is None else self.mean_label
            contrast = np.clip(contrast, -self.typical_contrast, self.typical_contrast)
            for end in self.ends:
                if_extreme = contrast * (end - start)
                np.maximum(at_worst[0], -if_extreme, out=at_worst[0])
                np.maximum(at_worst[1], if_extreme, out=at_worst[1])
        moves *= scores.weights / chance
        return moves


@dataclass(frozen=True)
class _Excess(Question):
    """Σ π max(g − τ, 0), for each of `_Misses.influences` and its threshold τ."""

    misses: _Misses
    thresholds: Floats

    def on(self, chunk: Chunk) -> tuple[Floats]:
        beyond = self.misses.influences(chunk.scores, chunk.chance)
        beyond -= self.thresholds[..., None]
        return (np.maximum(beyond, 0, out=beyond) @ (chunk.chance * chunk.counts),)


def _compares_two_groups(corpus: Corpus) -> bool:
    return corpus.is_discrete and len(corpus.columns) > 1 and len(np.unique(corpus.columns[-2])) == 2


def _audited_together(corpus: Corpus) -> float:
    """The audited rows of an audited cluster, on average. The model may err on a whole cluster at once."""
    return 1.0 if corpus.cluster is None else len(corpus.human) / len(np.unique(corpus.cluster))


class PseudoErrors(NamedTuple):
    """A variance, with the declared probabilities and with a probability of one half for every row."""

    declared: float
    at_half: float


def pseudo_errors(equation: Equation, solution: Solution) -> Asking[PseudoErrors]:
    """The variance of one more audited row, or cluster, in each predicted class, whose label is at the other end.

    It is for a slope and a label with few values, and follows Bonett and Price's (2012) adjustment for paired proportions.
    """
    corpus = equation.corpus
    if len(corpus.columns) == 1 or not corpus.is_discrete:
        return PseudoErrors(0.0, 0.0)

    middle = sum(equation.audit.machine_range) / 2
    low, high = (0.0, 1.0) if corpus.is_binary else (float(corpus.human.min()), float(corpus.human.max()))
    (classes,) = yield [equation.rescaled(_Flips(solution, corpus.label + 1, middle, low, high))]

    says_yes = corpus.columns[corpus.label] > middle
    totals = np.zeros(2)
    for members, (weighted, chance, squares, rows) in zip((says_yes, ~says_yes), classes, strict=True):
        if not rows:
            continue
        size = 1.0
        if corpus.cluster is not None and members.any():
            size = members.sum() / len(np.unique(corpus.cluster[members]))
        totals += size**2 * np.array([weighted / chance, 2 * squares / rows])
    return PseudoErrors(*np.maximum(totals, 0).tolist())


@dataclass(frozen=True)
class _Flips(Question):
    """Let g be a row's influence with its label at the other end, less λ times that with the model's label.

    For the rows whose model label is above `middle`, and for the others: Σ g² (1 − π)/π, Σ π, Σ g² and their number.
    """

    solution: Solution
    row: int
    middle: float
    low: float
    high: float

    def on(self, chunk: Chunk) -> tuple[Floats, Floats]:
        says_yes = (chunk.machine > self.middle).astype(np.float64)
        change = self.high - (self.high - self.low) * says_yes - chunk.machine
        before, gaps = chunk.scores.influences(self.solution.theta, self.solution.direction, self.row, change)
        gaps -= self.solution.shares.everywhere * before
        gaps *= gaps

        terms = gaps * (1 - chunk.chance) / chunk.chance, chunk.chance, gaps
        sides = (chunk.counts * side for side in (says_yes, 1 - says_yes))
        yes, no = (np.array([*(term @ side for term in terms), side.sum()]) for side in sides)
        return yes, no
