"""The rows of one analysis: visited a piece at a time, or held whole. A table in memory is a single piece."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from prespec_compiler.diagnostics import PrespecError, counted
from prespec_compiler.plan import Analysis, Plan
from prespec_compiler.terms import Column, Term
from prespec_runtime.context import Context
from prespec_runtime.job import Job, Part
from prespec_runtime.tables.cohort import Cohort
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need, Selection, nothing_left, select_any
from prespec_runtime.tally import Members, Tally, declared_levels, divided, recognised_subgroups
from prespec_runtime.workers import Result, Shared, no_task

Needs = Callable[[Any, Frame], Sequence[Need]]
"""What a call needs of each row. For a cohort in pieces, a module's function."""


class Rows(NamedTuple):
    """One piece's selection, which has at least one row, though perhaps no weight."""

    selection: Selection
    members: Members


class NoRows(PrespecError):
    """Nothing is left to analyse, and there is no sign that the spec or a file is at fault."""

    tally: Tally


class _Pass(NamedTuple):
    call: Analysis
    needs: Needs
    exact: bool
    task: Callable[[Any, Rows], Any]
    shared: Any


def _all_needs(call: Analysis, needs: Needs, frame: Frame) -> list[Need]:
    by = [Need("by", Column(call.by), drops=False)] if call.by else []
    return [*needs(call, frame), *by]


def _chosen(call: Analysis, needs: Needs, frame: Frame, exact: bool) -> tuple[Rows, Tally]:
    wanted = _all_needs(call, needs, frame)
    selection = select_any(frame, wanted, exact=exact)
    members, shares = divided(call, selection)
    absent = frame.absent_levels(*frame.call.filters, frame.call.weights, *(need.term for need in wanted))
    return Rows(selection, members), Tally(shares, absent, recognised_subgroups(call, frame, shares))


def _visit(of: _Pass, frame: Frame) -> tuple[Tally, list[Any]]:
    rows, tally = _chosen(of.call, of.needs, frame, of.exact)
    return tally, [of.task(of.shared, rows)] if len(rows.selection.rows) else []


class Stream:
    def __init__(
        self, call: Analysis, plan: Plan, cohort: Cohort, context: Context, needs: Needs, *, exact: bool = False
    ) -> None:
        self.call, self.plan, self.cohort, self.context = call, plan, cohort, context
        self.seed, self.labels = plan.study.seed, dict(plan.study.labels)
        self.place = cohort.place
        self._needs, self._exact = needs, exact
        self._tally: Tally | None = None
        self._whole: Rows | None = None

    def map(self, task: Callable[[Shared, Rows], Result], shared: Shared) -> Iterator[Result]:
        """The task's result for each piece, in order. After the first pass, frames may have only the needed columns."""
        if not self.cohort.in_pieces:
            yield task(shared, self.whole)
            return
        terms = (
            None
            if self._tally is None
            else [need.term for need in _all_needs(self.call, self._needs, self.cohort.outline)]
        )
        total = None
        for tally, results in self.cohort.map(_visit, _Pass(self.call, self._needs, self._exact, task, shared), terms):
            total = total.plus(tally, self.call, self.place) if total else tally
            yield from results
        assert total
        self._tally = self._tally or self._checked(total)

    def anew(self) -> "Stream":
        """The same rows, for another pass that has every column."""
        return Stream(self.call, self.plan, self.cohort, self.context, self._needs, exact=self._exact)

    @property
    def whole(self) -> Rows:
        """All the rows, in memory."""
        if self._whole is None:
            rows, tally = _chosen(self.call, self._needs, self.cohort.whole, self._exact)
            self._whole, self._tally = rows, self._checked(tally)
        return self._whole

    @property
    def job(self) -> Job:
        """For an analysis that needs all the rows in memory."""
        selection, members = self.whole
        parts = [part._replace(members=members[part.level]) for part in self.parts]
        return Job(selection, parts, self.seed, self.context)

    @property
    def tally(self) -> Tally:
        if self._tally is None:
            list(self.map(no_task, None))
        assert self._tally
        return self._tally

    @cached_property
    def parts(self) -> list[Part]:
        """The whole cohort, and then each subgroup that has weight."""
        levels, _ = self.tally.subgroups(self.call, self.place)
        overall, each = error_rates(self.plan, self.tally.planned)
        nowhere = np.empty(0, np.intp)
        return [Part(None, nowhere, overall), *(Part(level, nowhere, each) for level in levels)]

    @property
    def warnings(self) -> list[str]:
        warnings = list(self.tally.absent.values())
        if self.call.by and self.tally.without_subgroup:
            rows = counted(self.tally.without_subgroup, "row")
            warnings.append(
                f"The overall result includes {rows} with a blank `{self.call.by}`, which no subgroup does."
            )
        return warnings

    def _checked(self, tally: Tally) -> Tally:
        whole = tally.shares[None]
        if whole.mass:
            tally.subgroups(self.call, self.place)
            return tally

        error = nothing_left(self.cohort.call, whole.rows, whole.dropped, tally.absent, self.place)
        if self._suggests_a_fault(tally):
            raise error
        no_rows = NoRows(*error.diagnostics)
        no_rows.tally = tally
        raise no_rows

    def _suggests_a_fault(self, tally: Tally) -> bool:
        """Whether an empty cohort may be due to a misspelt text, or to a column that has not been filled in yet."""
        frame = self.cohort.outline
        if any(text not in declared_levels(frame, Column(column)) for column, text in tally.absent):
            return True

        terms = [*frame.call.filters, frame.call.weights, *(need.term for need in self._needs(self.call, frame))]
        return not all(self._filled(terms))

    @property
    def awaits_its_answer(self) -> bool:
        """Whether every column of the outcome, the benchmark or the human labels is still blank throughout."""
        filled = self._filled(self.call.answer)
        return bool(filled) and not any(filled)

    def _filled(self, terms: Sequence[Term]) -> list[bool]:
        """For each stored column behind these terms, whether any row of its table has a value."""
        frame = self.cohort.outline
        tables = self.cohort.joined | {self.cohort.call.table: self.cohort.base}
        stored = [name for name in frame.ancestors(*terms) if name in frame.homes]
        return [bool(tables[frame.homes[name][0].call.name].filled(name)) for name in stored]


def error_rates(plan: Plan, subgroups: int) -> tuple[float, float]:
    """The error rate of an analysis's overall result, and that of each of its subgroups."""
    alpha = 1 - Fraction(plan.study.confidence)
    if plan.study.jointly:
        alpha /= max(1, sum(call.uses_error_rate for call in plan.analyses)) * (subgroups + 1)
        return float(alpha), float(alpha)
    return float(alpha), float(alpha / max(1, subgroups))
