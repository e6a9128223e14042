"""A study's data as the lock records them, and how they differ from a record."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from prespec.lock import sketch
from prespec.lock.chain import Entry, Print, Snapshot
from prespec_compiler.diagnostics import PrespecError, counted, listing
from prespec_compiler.plan import Measure, Plan
from prespec_compiler.terms import Column, Term, subterms
from prespec_runtime.arrays import Array
from prespec_runtime.context import Context
from prespec_runtime.lots import fingerprints
from prespec_runtime.tables.cohort import early_cohorts
from prespec_runtime.tables.formats import read_sheet
from prespec_runtime.tables.shelf import AnyTable, read_early, read_tables, used_tables
from prespec_runtime.tables.table import Table, canonical


class Inputs:
    def __init__(self, plan: Plan, context: Context, tables: Mapping[str, AnyTable]) -> None:
        self.plan, self.context, self.tables = plan, context, tables
        self._prints: dict[tuple[str, str], Print] = {}

    @staticmethod
    def read(plan: Plan, context: Context, *, early: bool = False) -> "Inputs":
        return Inputs(plan, context, read_tables(plan, context, early=early))

    @property
    def in_pieces(self) -> bool:
        return not all(isinstance(table, Table) for table in self.tables.values())

    def snapshots(self, *, frozen_only: bool, blanks: Mapping[str, Snapshot] | None = None) -> dict[str, Snapshot]:
        """With `blanks`, an unfrozen column that is still empty is left out, unless they hold it already."""
        out = {}
        for name, table in self.tables.items():
            kept = table.specs if blanks is None else blanks[name].columns if name in blanks else {}
            names = [
                column
                for column, spec in sorted(table.specs.items())
                if spec.frozen or (not frozen_only and (column in kept or table.filled(column)))
            ]
            if set(names) - set(table.call.key) or (kept and not frozen_only):
                frozen = {spec.name for spec in table.call.columns if spec.frozen}
                groups = {
                    group: columns
                    for group, columns in table.groups.items()
                    if group in frozen or (not frozen_only and columns and set(columns) <= set(names))
                }
                out[name] = Snapshot(table.sha256, table.height, self._printed(table, names), groups)
        return out

    def _printed(self, table: AnyTable, names: list[str]) -> dict[str, Print]:
        new = [name for name in names if (table.call.name, name) not in self._prints]
        sketches = {}
        if isinstance(table, Table):
            located = [name for name in new if name not in table.call.key]
            marks = [_marks(table.values[name]) for name in located]
            sketches = dict(zip(located, sketch.sketches(marks, table.height), strict=True))
        for name in new:
            self._prints[table.call.name, name] = Print(table.column_digest(name), sketches.get(name, ""))
        return {name: self._prints[table.call.name, name] for name in names}

    @cached_property
    def matrices(self) -> dict[str, str]:
        """The digest of each correlation file, whatever the order of its rows and columns."""
        out = {}
        for file in self.plan.matrices:
            from prespec_runtime.compare.correlation import read_correlation

            keys = sorted(filter(None, read_sheet(self.context.folder / file, []).header[1:]))
            matrix = read_correlation(self.context.folder / file, keys)[0]
            out[file] = hashlib.sha256(msgspec.json.encode(keys) + (matrix + 0.0).astype("<f8").tobytes()).hexdigest()
        return out

    @property
    def outcomes_present(self) -> bool:
        """Whether any analysis's answer has a value. Its frozen columns count only if it has no other."""
        cohorts, declared = {call.name: call for call in self.plan.cohorts}, {t.name: t for t in self.plan.tables}
        for call in self.plan.analyses:
            cohort = cohorts[call.cohort]
            names, homes = _columns_in(*call.answer), (cohort.table, *cohort.joins)
            for let in reversed(cohort.lets):
                names |= _columns_in(let.value) if let.name in names else set()
            unfrozen = [
                (home, spec, name)
                for home in homes
                for spec in declared[home].columns
                for name in names
                if not spec.frozen and (spec.name == name or spec.matches(name))
            ]
            if not unfrozen:
                return True
            for home, spec, name in unfrozen:
                if table := self.tables.get(home):
                    columns = table.groups.get(spec.name, [name])
                    if any(table.filled(own) for own in columns if own in table.specs):
                        return True
        return False

    def audits(self, names: Mapping[str, object]) -> dict[str, list[str]]:
        """The keys of the rows with a human label, for those of these analyses that have any."""
        calls = [call for call in self.plan.analyses if isinstance(call, Measure) and call.name in names]
        cohorts, out = early_cohorts(self.plan, self.tables, self.context) if calls else {}, {}
        for call in (call for call in calls if call.cohort in cohorts):
            from prespec_runtime.measure.sampling import labelled

            if keys := labelled(call, cohorts[call.cohort]):
                out[call.name] = sorted(keys)
        return out

    def changes(
        self, tables: Mapping[str, Snapshot], matrices: Mapping[str, str], samples: Mapping[str, list[str]]
    ) -> list[str]:
        """In words. What the plan no longer declares is left to the changes of the plan."""
        declared = {call.name for call in used_tables(self.plan)}
        out = [f"data {name} is absent" for name in tables if name in declared and name not in self.tables]
        for name in (name for name in tables if name in self.tables):
            out += [f"data {name}: {change}" for change in self.table_changes(self.tables[name], tables[name])]
        out += [
            f"the correlations in {file} changed"
            for file, now in self.matrices.items()
            if matrices.get(file, now) != now
        ]
        for name, keys in self.audits(samples).items():
            drawn, audited = set(samples[name]), set(keys)
            for odd, what in ((audited - drawn, "labelled but not drawn"), (drawn - audited, "drawn but not labelled")):
                out += [f"audit of {name}: {_rows(sorted(odd))} {what}"] if odd else []
        return out

    def never_locked(self, version: Entry) -> list[str]:
        """What the entry should hold for this plan, and lacks."""
        out = [file for file in self.plan.matrices if file not in version.matrices]
        for name, table in self.tables.items():
            held = {*then.columns, *then.groups} if (then := version.tables.get(name)) else set()
            frozen = [spec.name for spec in table.call.columns if spec.frozen and table.call.has_frozen]
            frozen += [column for group in frozen for column in table.groups.get(group, ())]
            out += [f"data {name}: {column}" for column in frozen if column not in held]
        return [f"{what} was never locked" for what in out]

    def table_changes(self, table: AnyTable, then: Snapshot) -> Iterator[str]:
        for group in (group for group in then.groups if group in table.groups):
            old, new = set(then.groups[group]), set(table.groups[group])
            for odd, verb in ((new - old, "gained"), (old - new, "lost")):
                yield from [f"the group {group} {verb} {listing(sorted(odd), '')}"] if odd else []
        declared = {spec.name for spec in table.call.columns}
        yield from (f"{name} is absent" for name in then.columns if name in declared and name not in table.specs)
        if table.height != then.rows:
            yield f"{counted(then.rows, 'row')} -> {table.height:,}, so no value can be compared"
            return
        now = self._printed(table, [name for name in then.columns if name in table.specs])
        changed = [name for name in now if now[name].sha256 != then.columns[name].sha256]
        if keys := [name for name in changed if name in table.call.key]:
            moved = "" if isinstance(table, Table) else ", or rows were moved"
            yield f"the key {listing(keys, '')} changed{moved}, so no value can be compared"
            return
        forecasts = _columns_in(*(let.value for call in self.plan.analyses for let in getattr(call, "forecasts", ())))
        forecasts |= {column for group in forecasts for column in table.groups.get(group, ())}
        for name in changed:
            role = "forecast" if name in forecasts else "column"
            yield f"{role} {name} changed{_where(table, then.columns[name], now[name])}"


def _where(table: AnyTable, then: Print, now: Print) -> str:
    if not isinstance(table, Table):
        return ", or rows were moved"
    if rows := sketch.changed_rows(then.sketch, now.sketch, table.height):
        return f" for {_rows(table.row_names(np.array(rows)))}"
    return "" if table.call.key else ", or rows without a key were moved"


def holds_outcomes(plan: Plan, context: Context) -> bool:
    """Reads the unfrozen columns alone, since the others may no longer be as this plan declares them."""
    tables = {}
    for call in (call for call in used_tables(plan) if not all(spec.frozen for spec in call.columns)):
        columns = tuple(spec for spec in call.columns if not spec.frozen or spec.name in call.key)
        with suppress(PrespecError):
            if table := read_early(replace(call, columns=columns), context):
                tables[call.name] = table
    return Inputs(plan, context, tables).outcomes_present


def _rows(keys: list[str]) -> str:
    return f"{counted(len(keys), 'row')} ({listing(keys, '', most=sketch.MOST_CELLS)})"


def _columns_in(*terms: Term) -> set[str]:
    return {part.name for term in terms for part in subterms(term) if isinstance(part, Column)}


def _marks(values: pl.Series) -> Array:
    if values.dtype != pl.String:
        return sketch.marks(np.frombuffer(canonical(values), "<u8"))
    text = values.fill_null("")
    levels = text.unique()
    return sketch.marks(fingerprints(levels).take(text.cast(pl.Enum(levels)).to_physical().to_numpy()))
