"""One run: draw the outcomes, make the real analysis, and hold what it finds against the truth."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from prespec_compiler.diagnostics import Diagnostic, PrespecError
from prespec_compiler.plan import Claim, Plan
from prespec_runtime.claims import decide
from prespec_runtime.context import Context
from prespec_runtime.executor import analyse
from prespec_runtime.lots import fingerprints
from prespec_runtime.rehearsal.design import Design
from prespec_runtime.rehearsal.world import Truth, World
from prespec_runtime.results.study import ClaimResult, Verdict
from prespec_runtime.tables.cohort import Cohort
from prespec_runtime.workers import Workers


class Score(NamedTuple):
    rows: int
    error_rate: float | None
    covered: bool
    half_width: float
    target_met: bool | None


class Run(NamedTuple):
    """A refused run has no scores and no verdicts."""

    scores: dict[str | None, Score]
    verdicts: dict[str, Verdict]
    true: dict[str, bool]
    refusal: tuple[Diagnostic, ...] = ()


@dataclass(frozen=True)
class Trial:
    plan: Plan
    design: Design
    world: World
    folder: Path

    def run(self, number: int, workers: Workers) -> Run:
        """The draw depends only on the study's seed, the analysis's name and this number."""
        call = self.world.call
        random = np.random.default_rng([self.plan.study.seed, int(fingerprints([call.name])[0]), number])
        columns, truths = self.world.draw(random)
        true = {claim.name: _holds(claim, truths[claim.group]) for claim in call.claims if claim.group in truths}
        claims: dict[str, ClaimResult] = {}
        try:
            context = Context(self.folder, {}, workers=workers)
            whole = analyse(call, self.plan, Cohort.of(self.design.filled(columns), context), context, claims)
        except PrespecError as error:
            return Run({}, {}, true, error.diagnostics)
        scores = {
            level: Score(one.rows, one.error_rate, truths[level].is_covered(one), one.half_width, one.target_met)
            for level, one in ((None, whole), *whole.groups.items())
        }
        return Run(scores, {name: result.verdict for name, result in claims.items()}, true)


def _holds(claim: Claim, truth: Truth) -> bool:
    # Through its decimal, so that a true slope of 0.1 is not above 0.1.
    value = Fraction(f"{truth.value(claim):.14g}")
    return decide(claim, value, value)[0] == "supported"
