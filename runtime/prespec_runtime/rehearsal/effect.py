"""Simulate the outcome of an `effect` call, and its treatment if that is not known."""

import numpy as np
from msgspec.structs import replace

from prespec_compiler.plan import Effect
from prespec_compiler.terms import Column, show
from prespec_runtime.arrays import Floats
from prespec_runtime.effect.analysis import needs
from prespec_runtime.planning import equicorrelated
from prespec_runtime.rehearsal.design import Design
from prespec_runtime.rehearsal.world import Draw, Estimand


class EffectWorld:
    covers = "the true slope"

    def __init__(self, call: Effect, design: Design) -> None:
        design.guess("slope", "the true slope")
        design.guess("sd", "the residual standard deviation of the outcome")
        self.outcome = design.new_column("outcome")
        self.drawn_treatment = design.new_column("treatment") if design.unknown(call.treatment) else None
        if self.drawn_treatment:
            design.guess("treatment_sd", "the residual standard deviation of the treatment, which is not frozen")
        self.call = replace(call, outcome=self.outcome, treatment=self.drawn_treatment or call.treatment)
        design.choose_rows(self.call, needs, design.planning)
        design.require_own_values("outcome", [call.outcome])
        self.slope, self.sd = design.constant("slope"), design.constant("sd")
        self.treatment_sd, self.correlation = design.constant("treatment_sd"), design.constant("correlation")
        self.treatment = design.selection.numbers(self.call.treatment)
        self.blocks, self.levels = design.selection.factor(Column(call.block)).codes, list(design.parts())
        self.index = _index(call, design)
        trend = ", plus a linear function of the numeric controls" * bool(self.index.any())
        design.notes.append(f"The outcome is {self.slope:g} times the treatment{trend}, plus noise of sd {self.sd:g}.")
        if self.drawn_treatment:
            design.require_own_values("treatment", [call.treatment])
            design.notes.append(f"The treatment is continuous: noise of sd {self.treatment_sd:g}{trend}.")
        else:
            design.notes.append(f"The treatment is `{show(call.treatment)}`, as it stands.")
            design.note_unused("treatment_sd", call.treatment)
        design.notes.append(
            f"The noise is Gaussian, with a correlation of {self.correlation:g} between any two rows of one `{call.block}`."
        )

    def draw(self, random: np.random.Generator) -> Draw:
        def varying(sd: float) -> Floats:
            return sd * (self.index + equicorrelated(random, self.blocks, self.correlation))

        treatment = varying(self.treatment_sd) if self.drawn_treatment else self.treatment
        columns = {self.outcome: self.slope * treatment + varying(self.sd)}
        if self.drawn_treatment:
            columns[self.drawn_treatment] = treatment
        return Draw(columns, dict.fromkeys(self.levels, Estimand(self.slope)))


def _index(call: Effect, design: Design) -> Floats:
    """The sum of the standardised numeric controls, over the root of their number."""
    frame = design.frame
    numbers = [
        design.selection.numbers(term) for term in frame.spelt_out(call.controls) if frame.type_of(term) != "category"
    ]
    scores = [(values - values.mean()) / values.std() for values in numbers if np.ptp(values)]
    index: Floats = sum(scores, np.zeros(len(design.selection.rows))) / np.sqrt(len(scores) or 1)
    return index
