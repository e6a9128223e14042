"""A study's data as the lock records them, and how they differ from a record."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from prespec.lock import sketch
from prespec.lock.chain import Entry, Print, Snapshot
from prespec_compiler.diagnostics import counted, listing
from prespec_compiler.plan import Compare, Measure, Plan
from prespec_compiler.terms import columns_of
from prespec_runtime import amendments as said
from prespec_runtime.arrays import Array
from prespec_runtime.context import Context
from prespec_runtime.lots import fingerprints
from prespec_runtime.tables.cohort import early_cohorts
from prespec_runtime.tables.formats import read_sheet
from prespec_runtime.tables.ids import plain_id
from prespec_runtime.tables.partitions import is_partitioned, partitions
from prespec_runtime.tables.pointers import store_of
from prespec_runtime.tables.shelf import AnyTable, read_tables, used_tables
from prespec_runtime.tables.table import Table, canonical
from prespec_runtime.tables.typed import Held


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

            written = filter(None, read_sheet(self.context.folder / file, []).header[1:])
            keys = sorted(written if self.context.keeps_points else map(plain_id, written))
            matrix = read_correlation(self.context.folder / file, keys)[0]
            out[file] = hashlib.sha256(msgspec.json.encode(keys) + (matrix + 0.0).astype("<f8").tobytes()).hexdigest()
        return out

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
        out = [said.TABLE_ABSENT(table=name) for name in tables if name in declared and name not in self.tables]
        for name in (name for name in tables if name in self.tables):
            out += self.table_changes(self.tables[name], tables[name])
        out += [
            said.CORRELATIONS_CHANGED(file=file)
            for file, now in self.matrices.items()
            if matrices.get(file, now) != now
        ]
        for name, keys in self.audits(samples).items():
            drawn, audited = set(samples[name]), set(keys)
            for odd, what in ((audited - drawn, "labelled but not drawn"), (drawn - audited, "drawn but not labelled")):
                out += [said.AUDIT_CHANGED(analysis=name, how=f"{_rows(sorted(odd))} {what}")] if odd else []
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
        title = table.call.name
        for group in (group for group in then.groups if group in table.groups):
            old, new = set(then.groups[group]), set(table.groups[group])
            for odd, sentence in ((new - old, said.GROUP_GAINED), (old - new, said.GROUP_LOST)):
                yield from [sentence(table=title, group=group, columns=listing(sorted(odd), ""))] if odd else []
        declared = {spec.name for spec in table.call.columns}
        absent = (name for name in then.columns if name in declared and name not in table.specs)
        yield from (said.COLUMN_ABSENT(table=title, column=name) for name in absent)
        if table.height != then.rows:
            yield said.ROWS_CHANGED(table=title, before=counted(then.rows, "row"), after=f"{table.height:,}")
            return
        now = self._printed(table, [name for name in then.columns if name in table.specs])
        changed = [name for name in now if now[name].sha256 != then.columns[name].sha256]
        if keys := [name for name in changed if name in table.call.key]:
            moved = "" if isinstance(table, Table) else ", or rows were moved"
            yield said.KEY_CHANGED(table=title, key=listing(keys, ""), how=moved)
            return
        models = (let.value for call in self.plan.analyses if isinstance(call, Compare) for let in call.forecasts)
        forecasts = {column for name in columns_of(*models) for column in table.groups.get(name, [name])}
        for name in changed:
            sentence = said.FORECAST_CHANGED if name in forecasts else said.COLUMN_CHANGED
            yield sentence(table=title, column=name, how=_where(table, then.columns[name], now[name]))


def _where(table: AnyTable, then: Print, now: Print) -> str:
    if not isinstance(table, Table):
        return ", or rows were moved"
    if rows := sketch.changed_rows(then.sketch, now.sketch, table.height):
        return f" for {_rows(table.row_names(np.array(rows)))}"
    return "" if table.call.key else ", or rows without a key were moved"


def is_at_hand(source: Path | Held) -> bool:
    """Whether there is something to read, and all of it can be opened. Refuses a folder whose files are in doubt."""
    if isinstance(source, Held):
        return True
    files = [file.path for file in partitions(source)] if is_partitioned(source) else [source]
    return bool(files) and all(file.is_file() and os.access(file, os.R_OK) and not store_of(file) for file in files)


def _rows(keys: list[str]) -> str:
    return f"{counted(len(keys), 'row')} ({listing(keys, '', most=sketch.MOST_CELLS)})"


def _marks(values: pl.Series) -> Array:
    if values.dtype != pl.String:
        return sketch.marks(np.frombuffer(canonical(values), "<u8"))
    text = values.fill_null("")
    levels = text.unique()
    return sketch.marks(fingerprints(levels).take(text.cast(pl.Enum(levels)).to_physical().to_numpy()))
