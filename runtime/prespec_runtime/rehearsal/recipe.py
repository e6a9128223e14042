"""How to set up an analysis's trial, in this process or in another: open files cannot be sent between them."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import AnyAnalysis, Compare, Effect, Plan
from prespec_runtime.planning import why_no_rows
from prespec_runtime.rehearsal.compare import CompareWorld
from prespec_runtime.rehearsal.design import Design
from prespec_runtime.rehearsal.effect import EffectWorld
from prespec_runtime.rehearsal.measure import MeasureWorld
from prespec_runtime.rehearsal.trial import Trial
from prespec_runtime.rehearsal.world import World
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.typed import Held


@dataclass(frozen=True)
class Recipe:
    """Only its own copies are equal to it, so that a worker reads the files once for each rehearsal."""

    plan: Plan = field(compare=False)
    call: AnyAnalysis = field(compare=False)
    folder: Path = field(compare=False)
    pilots: dict[str, Path | Held] = field(compare=False)
    identity: uuid.UUID = field(default_factory=uuid.uuid4)

    def trial(self, frames: Mapping[str, Frame]) -> Trial:
        call = self.call
        if call.cohort not in frames:
            message = f"the cohort `{call.cohort}` has no rows to rehearse on"
            raise refusal(Code.NO_ROWS, message, why_no_rows(self.plan, call), place=f"the analysis `{call.name}`")
        design = Design(call, self.plan, frames[call.cohort])
        world: World
        if isinstance(call, Compare):
            world = CompareWorld(call, design, self.folder)
        else:
            world = EffectWorld(call, design) if isinstance(call, Effect) else MeasureWorld(call, design)
        return Trial(self.plan, design, world, self.folder)
