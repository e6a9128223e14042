"""What is bounded. Each goal is the greatest value of an objective, plus a constant."""

from functools import cached_property

import numpy as np

from prespec_runtime.arrays import Indices
from prespec_runtime.checker.box import Box
from prespec_runtime.checker.certificate import GoalKind
from prespec_runtime.checker.integers import Ints
from prespec_runtime.checker.problem import Objective, Problem, starts


class Goals:
    """With S_k = Σ weight × (f_k − x)², the greatest S_k − S_l, the greatest −S_k and the greatest S_k.

    `box` has the weights of the cohort or of one subgroup, and an entry for every `source` of the problem.
    """

    def __init__(self, problem: Problem[Ints], box: Box) -> None:
        self.problem, self.box, self.models = problem, box, len(box.forecasts)

    @cached_property
    def components(self) -> Indices:
        """Those with any weight. The others only have to be feasible."""
        weighted = self.box.weights[self.problem.source] > 0
        return np.flatnonzero(np.logical_or.reduceat(weighted, starts(self.problem.sizes)))

    def every(self, kind: GoalKind) -> list[list[int]]:
        models = range(self.models)
        return (
            [[k, rival] for k in models for rival in models if rival != k]
            if kind == "difference"
            else [[k] for k in models]
        )

    def objective(self, kind: GoalKind, goals: list[list[int]], source: Indices) -> Objective:
        """The goals one after another, each on these units."""
        forecasts = self.box.forecasts
        weights = self.box.weights[np.tile(source, len(goals))]
        own = Ints.joined([forecasts[goal[0]][source] for goal in goals])
        if kind == "difference":
            return Objective(None, weights * ((Ints.joined([forecasts[goal[1]][source] for goal in goals]) - own) * 2))
        sign = 1 if kind == "greatest" else -1
        return Objective(weights * sign, weights * (own * (-2 * sign)))

    def constant(self, kind: GoalKind, goal: list[int]) -> int:
        """What the objectives leave out, over all of the problem's units."""
        squares = [self._squares[k] for k in goal]
        return squares[0] - squares[1] if kind == "difference" else squares[0] if kind == "greatest" else -squares[0]

    @cached_property
    def _squares(self) -> list[int]:
        tied = self.box.among(self.problem.source)
        return [(tied.weights * forecast * forecast).total() for forecast in tied.forecasts]
