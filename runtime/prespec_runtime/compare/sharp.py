"""The finding of a comparison over an exact box, with or without restrictions. Verdicts rest on outer values alone."""

from itertools import combinations
from typing import TypedDict

import numpy as np
from gmpy2 import mpq
from msgspec.structs import replace

from prespec_compiler.plan import Claim, Compare
from prespec_runtime.checker.integers import Ints
from prespec_runtime.compare.certified import Certified
from prespec_runtime.compare.verdicts import Standings
from prespec_runtime.exact import quotients, rounded_down, rounded_up
from prespec_runtime.job import Answer
from prespec_runtime.results.compare import CompareFinding, Model, Pair, Scenario
from prespec_runtime.results.study import ClaimResult


class _Ends(TypedDict):
    lower: float
    upper: float
    attained_lower: float
    attained_upper: float
    exact_lower: str | None
    exact_upper: str | None
    box_lower: float | None
    box_upper: float | None


class SharpComparison:
    """`plain` is the box alone, and `stated` is the box before a bias allowance widened it."""

    def __init__(self, call: Compare, names: list[str], sharp: Certified, plain: Certified, stated: Certified) -> None:
        self.call, self.names, self.sharp, self.plain, self.stated = call, names, sharp, plain, stated
        unbiased = None if call.restrictions else stated.outer.difference
        self.standings = Standings(call.name, names, sharp.outer.difference, unbiased, plain.exposure)
        box = sharp.box
        self._weights = quotients(box.weights, Ints.of(box.weights.total()))
        self._forecasts = [quotients(forecast, Ints.of(box.denominator)) for forecast in box.forecasts]

    def answer(self) -> Answer:
        names, inner, outer, plain = self.names, self.sharp.inner, self.sharp.outer, self.plain.outer
        regret, attained_regret = outer.difference.max(axis=1), inner.difference.max(axis=1)
        models = {
            name: Model(
                **self._ends(*((side.least[k], side.greatest[k]) for side in (outer, inner, plain))),
                regret=rounded_up(regret[k]),
                attained_regret=rounded_down(attained_regret[k]),
            )
            for k, name in enumerate(names)
        }
        pairs: dict[str, dict[str, Pair]] = {}
        for k, rival in combinations(range(len(names)), 2):
            pairs.setdefault(names[k], {})[names[rival]] = self._pair(k, rival)
        widths = outer.difference + outer.difference.T if pairs else outer.greatest - outer.least
        finding = CompareFinding(
            grade="exact",
            half_width=float(widths.max() / 2),
            models=models,
            pairs=pairs,
            best_set=[name for k, name in enumerate(names) if outer.difference[:, k].min() >= 0],
            minimax=[name for k, name in enumerate(names) if attained_regret[k] <= regret.min()],
            method="exact",
            largest_bias=self._largest_bias() if self.call.bias else None,
            restrictions=[restriction.name for restriction in self.call.restrictions],
        )
        return Answer(finding, self._judge)

    def _ends(self, outer: tuple[mpq, mpq], inner: tuple[mpq, mpq], box: tuple[mpq, mpq]) -> _Ends:
        return _Ends(
            lower=rounded_down(outer[0]),
            upper=rounded_up(outer[1]),
            attained_lower=rounded_up(inner[0]),
            attained_upper=rounded_down(inner[1]),
            exact_lower=str(outer[0]) if outer[0] == inner[0] else None,
            exact_upper=str(outer[1]) if outer[1] == inner[1] else None,
            box_lower=rounded_down(box[0]) if self.call.restrictions else None,
            box_upper=rounded_up(box[1]) if self.call.restrictions else None,
        )

    def _pair(self, k: int, rival: int) -> Pair:
        tables = self.sharp.outer.difference, self.sharp.inner.difference, self.plain.outer.difference
        better = self.standings.better(k, rival)
        lead = (k, rival) if better == self.names[k] else (rival, k)
        return Pair(
            **self._ends(*((-table[rival, k], table[k, rival]) for table in tables)),
            better=better,
            breakdown=self.standings.breakdown(k, rival),
            rests_on=None if better is None else self._rests_on([lead], tables[2][lead] < 0),
            witnesses=None if better else {self.names[a]: self._scenario(a, b) for a, b in ((k, rival), (rival, k))},
        )

    def _scenario(self, favoured: int, other: int) -> Scenario:
        mean, risks = 0.0, dict.fromkeys(sorted((favoured, other)), 0.0)
        for units, effects in self.sharp.witness(other, favoured):
            weights = self._weights[units]
            mean += float(np.einsum("i,i", weights, effects))
            for k in risks:
                risks[k] += float(np.einsum("i,i", weights, np.square(self._forecasts[k][units] - effects)))
        wins = bool(self.sharp.inner.difference[other, favoured] > 0)
        return Scenario(wins, mean, {self.names[k]: risk for k, risk in risks.items()})

    def _rests_on(self, ends: list[tuple[int, int]], box_is_enough: bool) -> list[str]:
        used = set() if box_is_enough else {statement for end in ends for statement in self.sharp.statements(*end)}
        return [self.call.restrictions[statement].name for statement in sorted(used)]

    def _judge(self, claim: Claim) -> ClaimResult:
        result, ends = self.standings.judge(claim), self.standings.deciding_ends(claim)
        attained = Standings("", self.names, self.sharp.inner.difference, None, self.plain.exposure).judge(claim)
        on_box = Standings("", self.names, self.plain.outer.difference, None, self.plain.exposure).judge(claim)
        return replace(
            result,
            exact_lower=result.exact_lower if result.exact_lower == attained.exact_lower else None,
            exact_upper=result.exact_upper if result.exact_upper == attained.exact_upper else None,
            rests_on=None if result.verdict == "undecided" else self._rests_on(ends, on_box.verdict == result.verdict),
        )

    def _largest_bias(self) -> float:
        wide, own = self.plain.box, self.stated.box
        moves = (a * own.denominator - b * wide.denominator for a, b in ((wide.low, own.low), (wide.high, own.high)))
        return max(float(np.abs(quotients(move, Ints.of(wide.denominator * own.denominator))).max()) for move in moves)
