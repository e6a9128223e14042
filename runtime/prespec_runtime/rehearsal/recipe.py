"""How to set up an analysis's trial, in this process or in another: open files cannot be sent between them."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import AnyAnalysis, Compare, Effect, Plan
from prespec_runtime.planning import blind_frames, why_no_rows
from prespec_runtime.rehearsal.compare import CompareWorld
from prespec_runtime.rehearsal.design import Design
from prespec_runtime.rehearsal.effect import EffectWorld
from prespec_runtime.rehearsal.measure import MeasureWorld
from prespec_runtime.rehearsal.trial import Trial
from prespec_runtime.rehearsal.world import World
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.typed import Held


def digests(frames: Mapping[str, Frame]) -> dict[str, str]:
    """Of the values that were read from each table."""
    tables = {frame.call.table: frame.base for frame in frames.values()}
    tables |= {name: table for frame in frames.values() for name, (table, _) in frame.lookups.items()}
    return {name: table.digest() for name, table in tables.items()}


@dataclass(frozen=True)
class Recipe:
    plan: Plan
    call: AnyAnalysis
    folder: Path
    pilots: dict[str, Path | Held]
    digests: dict[str, str]
    _trials: dict[int, Trial] = field(default_factory=dict)
    """A worker's, by thread: a trial remembers what it has worked out, and is not to be shared."""

    def own_trial(self) -> Trial:
        """A worker reads the files for itself, as blindly as the first process did, and must find the same values."""
        if (thread := threading.get_ident()) not in self._trials:
            frames = blind_frames(self.plan, self.folder, self.pilots)
            if digests(frames) != self.digests:
                message = "a worker cannot see the study's files, or reads other values from them"
                remedy = "Give every worker the same files at the same paths, and leave them as they are meanwhile."
                raise refusal(Code.WORKERS, message, remedy, place=str(self.folder))
            self._trials[thread] = self.trial(frames)
        return self._trials[thread]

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
            world = EffectWorld(call, design, self.folder) if isinstance(call, Effect) else MeasureWorld(call, design)
        return Trial(self.plan, design, world, self.folder)
