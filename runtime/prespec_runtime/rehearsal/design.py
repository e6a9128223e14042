"""What is known of an analysis before its outcomes: the rows, the design columns and the `planning` values."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from prespec_compiler.diagnostics import Code, PrespecError, listing, refusal
from prespec_compiler.plan import Analysis, Plan
from prespec_compiler.terms import Column, Term, show
from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.planning import NO_ROW_IS_LOST, constant, is_shared, outcome_joins, unknown_columns, why_unknown
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need, Selection, select


class Design:
    selection: Selection
    """Set by `choose_rows`."""

    def __init__(self, call: Analysis, plan: Plan, frame: Frame) -> None:
        self.name, self.by, self.frame, self.plan = call.name, call.by, frame, plan
        self.planning = {let.name: let.value for let in call.planning}
        self.notes: list[str] = []
        """How the outcomes are drawn, in words."""
        self._simulated: list[str] = []

    def refusal(self, code: Code, message: str, remedy: str) -> PrespecError:
        return refusal(code, message, remedy, place=f"the analysis `{self.name}`")

    def new_column(self, role: str) -> Column:
        """A column for simulated values, whose name the cohort does not use."""
        name, frame = f"simulated_{role}", self.frame
        while any(name in taken for taken in (frame.homes, frame.lets, frame.absent, frame.groups)):
            name += "_"
        self._simulated.append(name)
        return Column(name)

    def guess(self, name: str, meaning: str) -> Term:
        if name not in self.planning:
            message = f"a rehearsal needs `planning {name}`"
            raise self.refusal(Code.MISSING_STATEMENT, message, f"Add `planning {name} VALUE`, with {meaning}.")
        return self.planning[name]

    def unknown(self, *terms: Term) -> list[str]:
        return unknown_columns(self.frame, terms)

    def known_or_guessed(self, term: Term, name: str, meaning: str) -> Term:
        if self.unknown(term):
            return self.guess(name, meaning)
        self.note_unused(name, term)
        return term

    def note_unused(self, name: str, known: Term) -> None:
        note = f"`planning {name}` is not used, because `{show(known)}` is known."
        if name in self.planning and note not in self.notes:
            self.notes.append(note)

    def require_known(self, role: str, *terms: Term) -> None:
        if names := self.unknown(*terms):
            message = f"`{role}` needs {listing(names)}, which a rehearsal neither reads nor simulates"
            raise self.refusal(Code.NOT_FROZEN, message, why_unknown(self.plan, self.frame, names))

    def choose_rows(
        self, call: Analysis, needs: Callable[[Any, Frame], list[Need]], guesses: Iterable[str] = ()
    ) -> None:
        """The rows that the call, which names the simulated columns, would use if none of those were blank."""
        frame = self.frame.with_numbers(dict.fromkeys(self._simulated, np.zeros(self.frame.height)))
        wanted = needs(call, frame)
        if self.by:
            self.require_known("by", Column(self.by))
        self.require_known("where", *frame.call.filters)
        self.require_known("weights", frame.call.weights)
        for need in wanted:
            self.require_known(need.role, need.term)
        self.selection = selection = select(frame, wanted)
        if frame.call.drop_missing and NO_ROW_IS_LOST not in self.notes:
            self.notes.append(NO_ROW_IS_LOST)
        for name in self.planning.keys() & set(guesses):
            state = frame.state(self.planning[name])
            frame.require_present(None if state is None else state[selection.rows], selection.rows, f"planning {name}")

    def require_own_values(self, role: str, terms: Sequence[Term]) -> None:
        """Rows that will look up one value cannot be given independent ones."""
        rows = self.selection.rows
        for table in outcome_joins(self.plan, self.frame, terms):
            self.require_known("join", *map(Column, table.key))
            if is_shared(table, self.frame, rows, rows):
                message = f"several rows share one `{role}` from `{table.name}`, which a rehearsal cannot simulate"
                remedy = f"Rehearse a cohort that has one row for each {listing(table.key)}."
                raise self.refusal(Code.NO_VALID_METHOD, message, remedy)

    def scale(self, term: Term) -> Floats:
        values = self.selection.numbers(term)
        self.selection.require(values >= 0, [term], f"`{show(term)}` is negative", "It must be 0 or more.")
        return values

    def constant(self, name: str) -> float:
        """A `planning` value that is the same on every row, or 0."""
        return constant(self.planning[name]) if name in self.planning else 0.0

    def parts(self) -> dict[str | None, Indices]:
        """The positions in the selection of the whole cohort, and of each subgroup that has a result."""
        parts: dict[str | None, Indices] = {None: np.arange(len(self.selection.rows))}
        if self.by:
            factor = self.selection.factor(Column(self.by))
            parts |= {level: np.flatnonzero(factor.codes == code) for code, level in enumerate(factor.levels)}
        return {level: members for level, members in parts.items() if self.selection.weights[members].any()}

    def filled(self, columns: dict[Column, Floats]) -> Frame:
        """The cohort with these values on the chosen rows, and blanks on the others."""
        whole = np.full((len(columns), self.frame.height), np.nan)
        whole[:, self.selection.rows] = list(columns.values())
        return self.frame.with_numbers({column.name: row for column, row in zip(columns, whole, strict=True)})
