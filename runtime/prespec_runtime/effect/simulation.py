"""Simulate the outcome of an `effect` analysis, and its treatment if that is not known.

`plan` and `rehearse` both read the spec and draw their data here, so they ask for the same values and agree.
"""

from typing import NamedTuple

import numpy as np
from msgspec import structs

from prespec_compiler.diagnostics import Code, PrespecError, listing
from prespec_compiler.plan import Effect
from prespec_compiler.terms import Column, Term, number, show
from prespec_runtime.arrays import Floats
from prespec_runtime.effect.analysis import needs
from prespec_runtime.effect.noise import GaussianNoise, PilotNoise
from prespec_runtime.effect.panel import Panel, tells_apart
from prespec_runtime.effect.pilot import has_pilot, pilot_noise
from prespec_runtime.effect.points import Points
from prespec_runtime.estimability import is_not_estimable, reason_of
from prespec_runtime.planning import Outlook, Unplannable, is_shared, outcome_joins
from prespec_runtime.tables.selection import Need, Selection

_OF_THE_ERRORS = ("sd", "correlation", "autocorrelation")


class Simulated(NamedTuple):
    treatment: Floats
    outcome: Floats


class _Dependence(NamedTuple):
    correlation: float
    autocorrelation: float


class Simulation:
    """The design of one analysis, and the law of what is not known yet. `notes` says that law in words."""

    def __init__(self, call: Effect, outlook: Outlook) -> None:
        self._outlook = outlook
        self.notes: list[str] = []
        self.draws_treatment = bool(outlook.unknown(call.treatment))
        self.slope = outlook.number("slope") or 0.0

        self.call = structs.replace(
            call,
            outcome=number(0),
            treatment=number(0) if self.draws_treatment else call.treatment,
            controls=self._known_controls(call),
        )
        """The study's call, with 0 in the place of what is drawn."""
        by_row = [Need(f"planning {name}", outlook.given[name]) for name in ("sd", "period") if name in outlook.given]
        outlook.require_known(*(need.term for need in by_row))
        self.job = outlook.job(needs(self.call, outlook.frame))
        selection = self.job.selection
        for need in by_row:
            _require_present(need, selection)
        self.points = Points.of(structs.replace(self.call, by=None), selection, watching=False)

        panel = Panel.of(call, selection, outlook.given.get("period"))
        self._require_own_values("outcome", call.outcome)
        if self.draws_treatment:
            self._require_own_values("treatment", call.treatment)

        self._treatment = selection.numbers(self.call.treatment)
        self._index = _index(self.call, selection)
        self._describe_means(call)
        pilot = self._pilot(call, panel)
        self._noise = pilot or self._gaussian(panel)
        self._treatment_noise = self._gaussian_treatment(panel) if self.draws_treatment else None
        self._sd = np.ones(len(selection.rows)) if pilot else self._planned_sd()
        size = np.nanstd(pilot.residuals) if pilot else self._sd.mean()
        self._trend = float(size) * self._index

    def draw(self, random: np.random.Generator) -> Simulated:
        """The treatment and the outcome on the selected rows."""
        treatment = self._treatment
        if self._treatment_noise:
            sd = self._outlook.number("treatment_sd") or 0.0
            treatment = sd * (self._index + self._treatment_noise.draw(random))
        outcome = self.slope * treatment + self._trend + self._sd * self._noise.draw(random)
        return Simulated(treatment, outcome)

    def _known_controls(self, call: Effect) -> tuple[Term, ...]:
        """A control that is not known can be left out only if `planning treatment_sd` allows for it."""
        if not self.draws_treatment:
            self._outlook.require_known(*call.controls)

        late = [term for term in call.controls if self._outlook.unknown(term)]
        if late:
            self.notes.append(f"The controls {listing(list(map(show, late)))} are not frozen, and are left out.")
        return tuple(term for term in call.controls if term not in late)

    def _require_own_values(self, role: str, term: Term) -> None:
        """Rows that will look up one value cannot be given different ones."""
        outlook = self._outlook
        rows = self.job.selection.rows
        for table in outcome_joins(outlook.plan, outlook.frame, [term]):
            outlook.require_known(*map(Column, table.key))
            if is_shared(table, outlook.frame, rows, rows):
                raise Unplannable(
                    f"Several rows share one `{role}` from `{table.name}`, which cannot be simulated. "
                    f"Use a cohort that has one row for each {listing(table.key)}.",
                    Code.NO_VALID_METHOD,
                )

    def _describe_means(self, call: Effect) -> None:
        trend = ", plus a linear function of the numeric controls" if self._index.any() else ""
        self.notes.append(f"The outcome is {self.slope:g} times the treatment{trend}, plus noise.")

        if not self.draws_treatment:
            self.notes.append(f"The treatment is `{show(call.treatment)}`, as it stands.")
            self._note_unused([f"treatment_{name}" for name in _OF_THE_ERRORS], "the treatment is known")

    def _pilot(self, call: Effect, panel: Panel) -> PilotNoise | None:
        if self.draws_treatment or not has_pilot(call, self._outlook):
            return None

        try:
            noise = pilot_noise(call, panel, self.points, self.job)
        except PrespecError as error:
            if not is_not_estimable(error):
                raise
            self._outlook.notes.append(f"The pilot's outcomes are not used. {reason_of(error)}")
            return None

        self.notes.append(
            f"The noise is the pilot's residuals in {len(noise.starts):,} of the {len(noise.choices):,} blocks, "
            "resampled by block with random signs."
        )
        self._note_unused(list(_OF_THE_ERRORS), "there is a pilot")
        return noise

    def _gaussian(self, panel: Panel) -> GaussianNoise:
        outlook = self._outlook
        outlook.require(self._wanted(panel))
        block = panel.block.name

        correlation, autocorrelation = self._dependence(panel)
        if autocorrelation and panel.times is None:
            raise Unplannable(_why_no_order(panel))
        if autocorrelation and not correlation and not panel.follows_units:
            raise Unplannable(
                f"Several rows of one `{block}` share a period, and nothing says which row follows which. Put the unit "
                "in the table's `key`. If each period is a new sample, give a `planning correlation` above 0."
            )

        self.notes.append(f"The noise is Gaussian, with sd {show(outlook.given['sd'])}.")
        if panel.shares_shocks:
            where = f" and one `{panel.period.name}`" if panel.within and panel.period else ""
            self.notes.append(
                f"A share of {correlation:g} of its variance is common to the rows of one `{block}`{where}."
            )
        elif panel.within:
            self._note_unused(["correlation"], f"`absorb` removes what the rows of one `{block}` share")
        if autocorrelation and panel.period:
            whose = "Its" if panel.follows_units else "That share's"
            self.notes.append(
                f"{whose} autocorrelation is {autocorrelation:g} from one `{panel.period.name}` to the next."
            )
        return GaussianNoise(panel, correlation, autocorrelation)

    def _gaussian_treatment(self, panel: Panel) -> GaussianNoise:
        """The more a treatment is correlated in the same way as the errors are, the wider the interval is."""
        outlook = self._outlook
        errors = self._dependence(panel)
        correlation = outlook.number("treatment_correlation") if panel.shares_shocks else None
        autocorrelation = outlook.number("treatment_autocorrelation") if errors.autocorrelation else None
        own = _Dependence(correlation or 0.0, autocorrelation or 0.0)

        self.notes.append(
            f"The treatment is continuous, with a residual sd of {outlook.number('treatment_sd'):g}, "
            f"a correlation of {own.correlation:g} and an autocorrelation of {own.autocorrelation:g}."
        )
        return GaussianNoise(panel, own.correlation, own.autocorrelation)

    def _dependence(self, panel: Panel) -> _Dependence:
        """Of the errors, as far as this design leaves room for it."""
        correlation = self._outlook.number("correlation") if panel.shares_shocks else None
        autocorrelation = None if tells_apart(panel.block) else self._outlook.number("autocorrelation")
        return _Dependence(correlation or 0.0, autocorrelation or 0.0)

    def _wanted(self, panel: Panel) -> dict[str, str]:
        """The `planning` values that this design needs, with what each stands for."""
        wanted = {"sd": "the standard deviation of the outcome that the treatment, controls and fixed effects leave"}
        if self.draws_treatment:
            wanted["treatment_sd"] = "that of the treatment, which is not frozen, after the controls"
        if panel.shares_shocks:
            when = " and period" if panel.within and panel.period else ""
            wanted["correlation"] = f"the correlation of two errors in one block{when}"
        if panel.is_panel:
            wanted["autocorrelation"] = (
                "the correlation of an error with the next period's, or 0 if a block's rows are not spread over time "
                "(a pilot with outcomes, as `--data NAME=PATH`, does instead)"
            )

        errors = self._dependence(panel)
        if self.draws_treatment and errors.correlation:
            wanted["treatment_correlation"] = (
                "the treatment's correlation in a block, which is 1 if blocks are assigned"
            )
        if self.draws_treatment and errors.autocorrelation:
            wanted["treatment_autocorrelation"] = "the treatment's correlation from one period to the next"
        return wanted

    def _planned_sd(self) -> Floats:
        term = self._outlook.given["sd"]
        sd = self.job.selection.numbers(term)
        self.job.selection.require(sd > 0, [term], "`planning sd` is not positive", "It must be above 0 on every row.")
        return sd

    def _note_unused(self, names: list[str], reason: str) -> None:
        given = [f"planning {name}" for name in names if name in self._outlook.given]
        if given:
            verb = "is" if len(given) == 1 else "are"
            self._outlook.notes.append(f"{listing(given)} {verb} not used, because {reason}.")


def _require_present(need: Need, selection: Selection) -> None:
    state = selection.frame.state(need.term)
    selection.frame.require_present(None if state is None else state[selection.rows], selection.rows, need.role)


def _why_no_order(panel: Panel) -> str:
    if panel.period:
        cause = f"the values of `{panel.period.name}` have no evident order"
    elif panel.candidates:
        cause = f"the period may be {listing(panel.candidates, '`', 'or')}"
    else:
        cause = "no frozen column looks like the period"
    return f"Add `planning period`, a frozen number that puts a block's rows in order of time: {cause}."


def _index(call: Effect, selection: Selection) -> Floats:
    """The sum of the standardised numeric controls, over the root of their number."""
    frame = selection.frame
    numbers = [selection.numbers(term) for term in frame.spelt_out(call.controls) if frame.type_of(term) != "category"]
    scores = [(values - values.mean()) / values.std() for values in numbers if np.ptp(values)]
    index: Floats = sum(scores, np.zeros(len(selection.rows))) / np.sqrt(len(scores) or 1)
    return index
