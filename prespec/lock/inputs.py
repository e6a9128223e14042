"""A study's data as the lock records them, and how they differ from a record."""

import hashlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from prespec.lock import history
from prespec.lock.chain import Entry, Lock, Print, Snapshot
from prespec.lock.earlier_digests import has_digest, unrecorded_digits
from prespec.lock.prints import printed
from prespec.lock.table_changes import between_tables, since_snapshot
from prespec_compiler.diagnostics import PrespecError
from prespec_compiler.plan import Compare, Measure, Plan, ReadTable
from prespec_compiler.terms import columns_of
from prespec_runtime.amendments import MOST_KEYS, Change, ChangeKind
from prespec_runtime.context import Context
from prespec_runtime.tables.cohort import early_cohorts
from prespec_runtime.tables.formats import read_sheet
from prespec_runtime.tables.ids import plain_id
from prespec_runtime.tables.partitions import is_partitioned, partitions
from prespec_runtime.tables.pointers import store_of
from prespec_runtime.tables.shelf import AnyTable, read_early, read_tables, used_tables
from prespec_runtime.tables.table import Table
from prespec_runtime.tables.typed import Held


class Inputs:
    def __init__(self, plan: Plan, context: Context, tables: Mapping[str, AnyTable]) -> None:
        self.plan, self.context, self.tables = plan, context, tables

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
            has_values = set(names) - set(table.call.key)
            if has_values or (names and self._lists_units(table.call)) or (kept and not frozen_only):
                frozen = {spec.name for spec in table.call.columns if spec.frozen}
                groups = {
                    group: columns
                    for group, columns in table.groups.items()
                    if group in frozen or (not frozen_only and columns and set(columns) <= set(names))
                }
                prints, keys = printed(table, names)
                out[name] = Snapshot(table.sha256, table.height, prints, groups, keys)
        return out

    def _lists_units(self, call: ReadTable) -> bool:
        """Whether the table's keys say something by themselves. Those of joined outcomes come with the outcomes."""
        is_first = any(cohort.table == call.name for cohort in self.plan.cohorts)
        return is_first or all(spec.name in call.key for spec in call.columns)

    def extended(self, held: Mapping[str, Snapshot]) -> dict[str, Snapshot]:
        """Every column, with the prints that the lock already has left as they are."""
        out = {}
        for name, table in self.tables.items():
            then = held.get(name) or Snapshot("", table.height, {}, {})
            new = sorted(table.specs.keys() - then.columns.keys())
            prints, keys = printed(table, new) if new else ({}, None)
            columns = dict(sorted((then.columns | prints).items()))
            out[name] = Snapshot(table.sha256, table.height, columns, then.groups | table.groups, then.keys or keys)
        return {**held, **out}

    @cached_property
    def matrices(self) -> dict[str, Print]:
        """The digest of each correlation file, whatever the order of its rows and columns."""
        out = {}
        for file in self.plan.matrices:
            from prespec_runtime.compare.correlation import correlation_table

            written = filter(None, read_sheet(self.context.folder / file, []).header[1:])
            keys = sorted(written if self.context.keeps_points else map(plain_id, written))
            matrix, table = correlation_table(self.context.folder / file, keys)
            sha256 = hashlib.sha256(msgspec.json.encode(keys) + (matrix + 0.0).astype("<f8").tobytes()).hexdigest()
            digits = [table.digits_digest(key) for key in keys]
            out[file] = Print(sha256, digits=hashlib.sha256(",".join(digits).encode()).hexdigest() * any(digits))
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

    def changes(self, lock: Lock) -> list[Change]:
        """Of the tables and the correlations. What the plan no longer declares is left to the changes of the plan."""
        head, declared = lock.head, {call.name for call in used_tables(self.plan)}
        out = [Change("table_absent", name) for name in head.tables if name in declared and name not in self.tables]

        for name in (name for name in head.tables if name in self.tables):
            table, then = self.tables[name], head.tables[name]
            found = self.table_changes(table, then)
            if not all(change.count == len(change.items) > 0 or change.kind == "rows_unchanged" for change in found):
                found = self._changes_by_git(table, then) or found
            snapshots = [entry.tables[name] for entry in lock.since_amended if name in entry.tables]
            changed = {change.name for change in found}
            in_doubt = [one for one in self.unrecorded_digits(table, snapshots) if one.name not in changed]
            out += found + self._not_settled_by_git(in_doubt, table, snapshots)
        return out + self.matrix_changes(head)

    def matrix_changes(self, entry: Entry) -> list[Change]:
        held = [file for file in self.matrices if file in entry.matrices]
        return [
            Change("correlations_changed", file)
            for file in held
            if not entry.matrix(file).is_kept_in(self.matrices[file])
        ]

    def audit_changes(self, samples: Mapping[str, list[str]]) -> list[Change]:
        out = []
        for name, keys in self.audits(samples).items():
            drawn, audited = set(samples[name]), set(keys)
            odd: dict[ChangeKind, set[str]] = {
                "labelled_not_drawn": audited - drawn,
                "drawn_not_labelled": drawn - audited,
            }
            out += [
                Change(kind, name, count=len(own), items=tuple(sorted(own)[:MOST_KEYS]))
                for kind, own in odd.items()
                if own
            ]
        return out

    def unrecorded_digits(self, table: AnyTable, snapshots: Sequence[Snapshot]) -> list[Change]:
        return list(unrecorded_digits(self.plan, table, self.context.source(table.call), snapshots))

    def never_locked(self, version: Entry) -> list[str]:
        """What the entry should hold for this plan, and lacks."""
        out = [file for file in self.plan.matrices if file not in version.matrices]
        for name, table in self.tables.items():
            held = {*then.columns, *then.groups} if (then := version.tables.get(name)) else set()
            frozen = [spec.name for spec in table.call.columns if spec.frozen and table.call.has_frozen]
            frozen += [column for group in frozen for column in table.groups.get(group, ())]
            out += [f"data {name}: {column}" for column in frozen if column not in held]
        return [f"{what} was never locked" for what in out]

    def table_changes(self, table: AnyTable, then: Snapshot, earlier: AnyTable | None = None) -> list[Change]:
        """`earlier` is the table that the snapshot was made from, if it is at hand."""
        found = None
        if isinstance(earlier, Table) and isinstance(table, Table):
            found = between_tables(earlier, table, then)
        if found is None:
            found = list(since_snapshot(table, then, self.tables.values()))

        models = (let.value for call in self.plan.analyses if isinstance(call, Compare) for let in call.forecasts)
        forecasts = {column for name in columns_of(*models) for column in table.groups.get(name, [name])}
        return [
            replace(one, kind="forecast_changed") if one.kind == "column_changed" and one.name in forecasts else one
            for one in found
        ]

    def _changes_by_git(self, table: AnyTable, then: Snapshot) -> list[Change]:
        """With every row named, if git has the very file that was locked. Otherwise none."""
        versions = self._as_locked_in_git(table, then)
        return [change for earlier in versions for change in self.table_changes(table, then, earlier)]

    def _not_settled_by_git(
        self, in_doubt: list[Change], table: AnyTable, snapshots: Sequence[Snapshot]
    ) -> list[Change]:
        """Leaves out each column that has the digits of the file that first locked it, if git has that file."""
        unseen, settled = {change.name for change in in_doubt}, set[str]()
        for then in snapshots:
            names = [name for name in then.columns if name in unseen]
            unseen -= set(names)
            for earlier in self._as_locked_in_git(table, then) if names else ():
                shared = (name for name in names if name in earlier.specs)
                settled |= {name for name in shared if earlier.digits_digest(name) == table.digits_digest(name)}
        return [change for change in in_doubt if change.name not in settled]

    def _as_locked_in_git(self, table: AnyTable, then: Snapshot) -> Iterator[AnyTable]:
        """The table that the snapshot was made from, if git has its file. It can be read until the iteration ends."""
        if not isinstance(table, Table) or not isinstance(path := self.context.source(table.call), Path):
            return
        versions = (content for _, content in history.versions(path))
        if (content := next((one for one in versions if has_digest(one, then.file_sha256)), None)) is None:
            return

        with tempfile.TemporaryDirectory() as scratch, suppress(PrespecError):
            (file := Path(scratch) / path.name).write_bytes(content)
            earlier = read_early(table.call, self.context.with_files({table.call.name: file}))
            if earlier and not self.table_changes(earlier, then):
                yield earlier


def is_at_hand(source: Path | Held) -> bool:
    """Whether there is something to read, and all of it can be opened. Refuses a folder whose files are in doubt."""
    if isinstance(source, Held):
        return True
    files = [file.path for file in partitions(source)] if is_partitioned(source) else [source]
    return bool(files) and all(file.is_file() and os.access(file, os.R_OK) and not store_of(file) for file in files)
