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
from prespec_runtime.executor import attempt
from prespec_runtime.lots import fingerprints
from prespec_runtime.rehearsal.design import Design
from prespec_runtime.rehearsal.world import Truth, World
from prespec_runtime.results.finding import Finding
from prespec_runtime.results.study import NotEstimable, Verdict
from prespec_runtime.tables.cohort import Cohort
from prespec_runtime.workers import Workers


class Score(NamedTuple):
    rows: int
    error_rate: float | None
    covered: bool
    half_width: float
    target_met: bool | None


class Run(NamedTuple):
    """What is not estimable has no score. A run with a `refusal` has no overall score; if it was a fault, no verdicts."""

    scores: dict[str | None, Score]
    verdicts: dict[str, Verdict]
    true: dict[str, bool]
    refusal: tuple[Diagnostic, ...]
    gaps: dict[str, str]
    """Why each subgroup without a score is not estimable."""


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

        context = Context(self.folder, {}, workers=workers)
        try:
            analysed = attempt(call, self.plan, Cohort.of(self.design.filled(columns), context), context)
        except PrespecError as error:
            return Run(scores={}, verdicts={}, true=true, refusal=error.diagnostics, gaps={})

        whole = analysed.finding
        findings: dict[str | None, Finding] = {} if isinstance(whole, NotEstimable) else {None: whole}
        findings.update(whole.groups.items())
        scores = {
            level: Score(one.rows, one.error_rate, truths[level].is_covered(one), one.half_width, one.target_met)
            for level, one in findings.items()
        }
        verdicts = {name: result.verdict for name, result in analysed.claims.items()}
        gaps = {level: gap.reason for level, gap in whole.not_estimable.items()}
        return Run(scores, verdicts, true, analysed.refusal, gaps)


def _holds(claim: Claim, truth: Truth) -> bool:
    # Through its decimal, so that a true slope of 0.1 is not above 0.1.
    value = Fraction(f"{truth.value(claim):.14g}")
    return decide(claim, value, value)[0] == "supported"
