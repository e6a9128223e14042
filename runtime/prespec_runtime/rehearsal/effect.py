"""Simulate the outcome of an `effect` call, and its treatment if that is not known."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from prespec_compiler.plan import Effect
from prespec_runtime.context import Context
from prespec_runtime.effect.analysis import needs
from prespec_runtime.effect.simulation import Simulation
from prespec_runtime.planning import Outlook, Unplannable
from prespec_runtime.rehearsal.design import Design
from prespec_runtime.rehearsal.world import Draw, Estimand


class EffectWorld:
    covers = "the true slope"

    def __init__(self, call: Effect, design: Design, folder: Path) -> None:
        design.guess("slope", "the true slope")
        outlook = Outlook(call, design.plan, design.frame, Context(folder, {}))
        try:
            self.simulation = Simulation(call, outlook)
        except Unplannable as lack:
            remedy = " ".join([str(lack), *outlook.notes])
            raise design.refusal(lack.code, "its outcomes cannot be simulated", remedy) from None
        design.notes += [*self.simulation.notes, *outlook.notes]

        self.outcome = design.new_column("outcome")
        self.drawn_treatment = design.new_column("treatment") if self.simulation.draws_treatment else None
        treatment = self.drawn_treatment or call.treatment
        self.call = replace(self.simulation.call, outcome=self.outcome, treatment=treatment)
        design.choose_rows(self.call, needs)
        self.levels = list(design.parts())

    def draw(self, random: np.random.Generator) -> Draw:
        drawn = self.simulation.draw(random)
        columns = {self.outcome: drawn.outcome}
        if self.drawn_treatment:
            columns[self.drawn_treatment] = drawn.treatment
        return Draw(columns, dict.fromkeys(self.levels, Estimand(self.simulation.slope)))
