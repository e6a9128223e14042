"""Simulate the true labels of a `measure` call, and its audit."""

import numpy as np
from msgspec.structs import replace

from prespec_compiler.diagnostics import Code
from prespec_compiler.plan import Measure
from prespec_compiler.terms import LABEL, Column, show
from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.measure.ages import time_columns
from prespec_runtime.measure.audit import declared_probabilities
from prespec_runtime.measure.inputs import needs
from prespec_runtime.rehearsal.design import Design
from prespec_runtime.rehearsal.world import Draw, Estimand, Truth

_MOST_STEPS = 100


class MeasureWorld:
    def __init__(self, call: Measure, design: Design) -> None:
        _require_supported(call, design)
        design.guess("error", "the share of rows on which the model's label is wrong")
        self.human = design.new_column("label")
        self.call = replace(call, raters=(self.human,), adjudicate=None, audited=None)
        if not call.drift.rate or design.unknown(*map(Column, time_columns(call))):
            # Unless their dates give the labels' ages, the cutoff and the alarm only warn.
            self.call = replace(self.call, cutoff=None, monitor=None)
            design.notes += ["All the documents are taken to be of one period."] * bool(call.drift.rate)
        design.choose_rows(self.call, needs, ["error"])
        design.require_own_values("human", call.raters)
        selection = design.selection
        self.machine, self.error = selection.numbers(call.machine), design.constant("error")
        label_ends = next((support.ends for support in call.supports if support.of == LABEL), None)
        if not np.isin(self.machine, (0, 1)).all() or (label_ends and [*map(float, label_ends)] != [0, 1]):
            message = f"a rehearsal simulates only labels of 0 and 1, and `{show(call.machine)}` or `human` has others"
            raise design.refusal(Code.NO_VALID_METHOD, message, "Rehearse a yes-or-no version of the label.")
        self.chance = declared_probabilities(call, selection) if call.probability else None
        if self.chance is None and not 0 < (call.sample_size or 0) <= len(self.machine):
            message = (
                f"`audit random` needs the size of the sample, at most the {len(self.machine):,} rows of the cohort"
            )
            raise design.refusal(Code.VALUE, message, "Write `audit random N`.")
        values = {level: self._estimand(design, members) for level, members in design.parts().items()}
        self.truths: dict[str | None, Truth] = {level: Estimand(value) for level, value in values.items()}
        self.covers = f"the true {'slope' if call.regressor else 'mean'}, {values[None]:.4g}"
        design.notes += [
            f"The true label is `{show(call.machine)}`, flipped with probability {self.error:g} on each row "
            "independently. Each run draws the labels and the audit anew, and the raters make no mistakes.",
            "The documents stay as they are, while the interval also allows for their having been sampled. "
            "So coverage can be above the nominal level.",
        ]
        if call.regressor:
            design.notes.append("Such flips weaken the label's tie to the other columns, and so the true slope.")
        if call.drift.kind != "none":
            design.notes.append("Nothing drifts, but the interval keeps its allowance for drift.")

    def _estimand(self, design: Design, rows: Indices) -> float:
        """The coefficient when each row counts once with each label, in proportion to that label's chance."""
        call, selection, frame = self.call, design.selection, design.frame
        twice, columns = np.tile(rows, 2), [np.ones(2 * len(rows))]
        for term in (*frame.spelt_out(call.controls), *filter(None, [call.regressor]), call.outcome):
            if term == LABEL:
                columns.append(np.concatenate([self.machine[rows], 1 - self.machine[rows]]))
            elif frame.type_of(term) == "category":
                codes = selection.factor(term).codes[twice]
                columns += [(codes == code).astype(np.float64) for code in np.unique(codes)[1:]]
            else:
                columns.append(selection.numbers(term)[twice])
        weights = selection.weights[twice] * np.repeat([1 - self.error, self.error], len(rows))
        return _last_coefficient(np.array(columns[:-1]), columns[-1], weights / weights.sum(), call.logistic)

    def draw(self, random: np.random.Generator) -> Draw:
        count = len(self.machine)
        labels, luck = np.abs(self.machine - (random.random(count) < self.error)), random.random(count)
        drawn = (
            luck < self.chance if self.chance is not None else luck.argsort().argsort() < (self.call.sample_size or 0)
        )
        return Draw({self.human: np.where(drawn, labels, np.nan)}, self.truths)


def _require_supported(call: Measure, design: Design) -> None:
    if call.adjudicate == "mean":
        message = "a rehearsal cannot simulate the raters' noise, which `adjudicate mean` corrects for"
        raise design.refusal(Code.NO_VALID_METHOD, message, "Rehearse the study with one rater.")
    if call.drift.kind == "unrestricted":
        message = (
            "under `drift unrestricted` the interval is about labels that no audit sees, so no truth can be simulated"
        )
        raise design.refusal(Code.NO_VALID_METHOD, message, "Rehearse the study with `drift none`, `tv` or `ratio`.")


def _last_coefficient(regressors: Floats, outcome: Floats, weights: Floats, logistic: bool) -> float:
    """By Newton's method, which needs one step unless the fit is logistic."""
    regressors[1:] -= (regressors[1:] @ weights)[:, None]
    scales = np.sqrt(regressors**2 @ weights)
    scales[scales == 0] = 1
    regressors /= scales[:, None]
    theta = np.zeros(len(regressors))
    for _ in range(_MOST_STEPS):
        fitted = 0.5 + 0.5 * np.tanh(theta @ regressors / 2) if logistic else theta @ regressors
        curvature = weights * fitted * (1 - fitted) if logistic else weights
        step = np.linalg.lstsq((regressors * curvature) @ regressors.T, regressors @ (weights * (outcome - fitted)))[0]
        theta += step
        if not logistic or np.abs(step).max() < 1e-10:
            break
    return float(theta[-1] / scales[-1])
