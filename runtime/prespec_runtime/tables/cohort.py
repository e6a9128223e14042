"""A cohort as the analyses meet it: one frame in memory, or a frame for each piece of a partitioned table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import BuildCohort, ColumnSpec, Plan, ReadTable
from prespec_compiler.terms import Column, Term
from prespec_runtime.arrays import Indices, Mask
from prespec_runtime.context import Context
from prespec_runtime.results.study import CohortSummary, Unmatched
from prespec_runtime.tables.frame import MOST_NAMES, Frame
from prespec_runtime.tables.partitioned import Partitioned
from prespec_runtime.tables.shelf import AnyTable, in_memory, open_table
from prespec_runtime.tables.table import Table
from prespec_runtime.tables.typed import Held
from prespec_runtime.workers import Result, Shared, no_task


class _Count(NamedTuple):
    filtered: int
    looked_up: dict[str, Mask]

    @staticmethod
    def of(frame: Frame) -> "_Count":
        return _Count(int((~frame.passes_filters).sum()), {name: frame.looked_up(name) for name in frame.lookups})

    def plus(self, other: "_Count") -> "_Count":
        found = {name: own | other.looked_up[name] for name, own in self.looked_up.items()}
        return _Count(self.filtered + other.filtered, found)


@dataclass
class _Joined:
    """A table that every piece is joined to. Another process gets only its source, and reads it for itself."""

    call: ReadTable
    source: Path | Held
    early: bool
    own: Table | None = field(repr=False)
    digest: str = ""

    def __getstate__(self) -> dict[str, Any]:
        self.digest = self.digest or self.table().digest()
        source = self.source.absolute() if isinstance(self.source, Path) else self.source
        return vars(self) | {"own": None, "source": source}

    def table(self) -> Table:
        if self.own is None:
            table = in_memory(open_table(self.call, Context(Path(), {self.call.name: self.source}), early=self.early))
            if table.digest() != self.digest:
                message, remedy = "a worker reads other values from this file", "Give every worker the same files."
                raise refusal(Code.FILE, message, remedy, place=table.sheet.file)
            self.own = table
        return self.own


class _Pass(NamedTuple):
    call: BuildCohort
    joined: list[_Joined]
    expected: Sequence[ColumnSpec]
    counting: bool
    task: Callable[[Any, Frame], Any]
    shared: Any


def _visit(of: _Pass, piece: Table) -> tuple[_Count | None, Any]:
    frame = Frame(of.call, {of.call.table: piece} | {one.call.name: one.table() for one in of.joined}, of.expected)
    return _Count.of(frame) if of.counting else None, of.task(of.shared, frame)


class Cohort:
    """Those of the `expected` columns that no table has yet are blank."""

    def __init__(
        self, call: BuildCohort, tables: Mapping[str, AnyTable], context: Context, expected: Sequence[ColumnSpec] = ()
    ) -> None:
        self.call, self.base, self._context, self._expected = call, tables[call.table], context, expected
        self.joined = {name: in_memory(tables[name]) for name in call.joins if name in tables}
        self.place = self.base.name if isinstance(self.base, Partitioned) else self.base.sheet.file
        self._count: _Count | None = None

    @classmethod
    def of(cls, frame: Frame, context: Context) -> Self:
        tables = {name: table for name, (table, _) in frame.lookups.items()}
        cohort = cls(frame.call, tables | {frame.call.table: frame.base}, context)
        cohort.whole = frame
        return cohort

    @property
    def in_pieces(self) -> bool:
        return isinstance(self.base, Partitioned)

    @cached_property
    def whole(self) -> Frame:
        """All the rows, in memory."""
        return self._frame(in_memory(self.base))

    @cached_property
    def outline(self) -> Frame:
        """A frame from which to learn the columns, their types and their groups. It need not have every row."""
        return self._frame(self.base.first_piece) if isinstance(self.base, Partitioned) else self.whole

    def _frame(self, base: Table) -> Frame:
        return Frame(self.call, self.joined | {self.call.table: base}, self._expected)

    def map(
        self, task: Callable[[Shared, Frame], Result], shared: Shared, only: Sequence[Term] | None = None
    ) -> Iterator[Result]:
        """The task's result for each piece. A task that needs `only` some terms may get a frame with no other column."""
        if not isinstance(self.base, Partitioned):
            yield task(shared, self.whole)
            return
        counting, count = self._count is None and only is None, None
        call, columns = (self.call, None) if only is None else self._narrowed(only)
        joined = [
            _Joined(table.call, self._context.source(table.call), self.base.early, table)
            for name, table in self.joined.items()
            if name in call.joins
        ]
        for own, result in self.base.map(_visit, _Pass(call, joined, self._expected, counting, task, shared), columns):
            count = own.plus(count) if own and count else own
            yield result
        self._count = self._count or count

    def _narrowed(self, terms: Sequence[Term]) -> tuple[BuildCohort, set[str]]:
        names, joins = set(self.outline.ancestors(*self.call.filters, self.call.weights, *terms)), list[str]()
        for name, table in reversed(self.joined.items()):
            # A key such as NA changes how the column that joins to it is read.
            changes_levels = any(map(table.blank_like_keys, table.call.key))
            if changes_levels or names & (table.values.keys() - set(table.call.key)):
                joins.insert(0, name)
                names |= set(self.outline.ancestors(*map(Column, table.call.key)))
        return replace(self.call, joins=tuple(joins)), names

    def _counted(self) -> _Count:
        if self._count is None and self.in_pieces:
            list(self.map(no_task, None))
        self._count = self._count or _Count.of(self.whole)
        return self._count

    def unmatched(self, name: str) -> Indices:
        """The rows of a joined table that no row of the cohort looks up."""
        return np.flatnonzero(~self._counted().looked_up[name])

    def summary(self) -> CohortSummary:
        call, filtered = self.call, self._counted().filtered
        unmatched = tuple(
            Unmatched(name, len(rows), table.row_names(rows[:MOST_NAMES]))
            for name, table in self.joined.items()
            if len(rows := self.unmatched(name))
        )
        return CohortSummary(call.table, call.joins, call.statements, self.base.height, filtered, unmatched)


def early_cohorts(plan: Plan, tables: Mapping[str, AnyTable], context: Context) -> dict[str, Cohort]:
    """The cohorts whose first table exists. What is absent is blank."""
    calls = {call.name: call for call in plan.tables}
    return {
        call.name: Cohort(
            call, tables, context, [spec for name in (call.table, *call.joins) for spec in calls[name].columns]
        )
        for call in plan.cohorts
        if call.table in tables
    }
