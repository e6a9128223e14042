"""What a repository held before a study's plan was fixed: its outcomes, a report on them, or another lock.

The whole repository is searched, so that a rename, a move or a link hides nothing. Files are matched by what they
hold, so that another study does not count against this one.
"""

import datetime
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import polars as pl
from msgspec.structs import replace

from prespec.lock import chain
from prespec.lock.chain import Entry, Lock, Trace
from prespec.lock.git import FileVersion, Repository
from prespec.lock.history import known_digests
from prespec.lock.outcomes import answer_tables, filled_answers
from prespec.lock.traces import is_report_on, outcome_places, undeclared_columns
from prespec.output import RESULTS
from prespec_compiler.diagnostics import Code, PrespecError, VerificationError
from prespec_compiler.plan import ColumnSpec, Plan, ReadTable
from prespec_runtime.tables.partitions import is_in_table
from prespec_runtime.tables.shelf import read_early
from prespec_runtime.tables.table import Table

if TYPE_CHECKING:
    from prespec.lock.inputs import Inputs


class StoredLock(NamedTuple):
    version: FileVersion
    lock: Lock


class Precedents:
    """`lock` is the study's lock so far, which is None while the first entry is being made."""

    def __init__(self, repository: Repository, inputs: "Inputs", lock_file: Path, lock: Lock | None) -> None:
        self.repository, self.inputs, self.plan, self.lock = repository, inputs, inputs.plan, lock
        self.lock_file = lock_file.parent.resolve() / lock_file.name

    def before_now(self) -> list[Trace]:
        """For an entry that is about to be made."""
        earlier = set(self.repository.commits)
        return [*self._outcomes(earlier), *self._other_locks(earlier)]

    def before_the_plan(self) -> list[Trace]:
        """For the last version of the plan that the lock says was made without outcomes, or else for the first."""
        assert self.lock
        blind = [entry for entry in self.lock.versions if not entry.outcomes_present]
        earlier = self._commits_before(blind[-1] if blind else self.lock.entries[0])
        return [*(self._outcomes(earlier) if blind else ()), *self._other_locks(earlier)]

    @property
    def has_this_lock(self) -> bool:
        return any(stored.lock.head.digest in known_digests(self.lock) for stored in self._locks)

    def _outcomes(self, earlier: set[str]) -> Iterator[Trace]:
        versions = [version for version in self.repository.files if version.commit in earlier]
        distinct = list({(version.path, version.blob): version for version in versions}.values())

        for call, answers in answer_tables(self.plan).items():
            if found := next(self._with_outcomes(distinct, call, answers), None):
                yield Trace("outcomes_in_history", self.repository.name(found))
        yield from self._reports(distinct)

    def _commits_before(self, entry: Entry) -> set[str]:
        """Those that the entry names, those that lead to its first commit, and those that are dated before it."""
        repository = self.repository
        holding = {one.version.commit for one in self._locks if entry.digest in known_digests(one.lock)}
        after = repository.descendants(holding)
        first = [name for name in holding if after.isdisjoint(repository.commits[name].parents)]

        earlier = [parent for name in first for parent in repository.commits[name].parents]
        earlier += filter(None, [entry.commit])
        with suppress(ValueError):
            made = datetime.datetime.fromisoformat(entry.clock).timestamp()
            earlier += [name for name, commit in repository.commits.items() if commit.time < made and name not in after]
        return repository.ancestors(earlier) - after

    # Outcomes.

    def _with_outcomes(
        self, versions: list[FileVersion], call: ReadTable, answers: list[ColumnSpec]
    ) -> Iterator[FileVersion]:
        """Of the versions at the table's own place, and of those elsewhere that have its file's name or bytes."""
        planned, given = self.inputs.context.folder / call.path, self.inputs.context.source(call)
        sources = {planned, given} if isinstance(given, Path) else {planned}
        places = {place for path in sources for place in (path.resolve(), path.parent.resolve() / path.name)}
        same_bytes = self.repository.blob_of(given) if versions and isinstance(given, Path) and given.is_file() else ""

        for version in versions:
            is_in_place = any(is_in_table(version.path, place) for place in places)
            is_copy = version.blob == same_bytes
            if not (is_in_place or is_copy or version.path.name == planned.name):
                continue
            suffixes = "".join((given if is_copy and isinstance(given, Path) else version.path).suffixes)
            if self._holds_outcomes(version, suffixes, call, answers, is_in_place=is_in_place):
                yield version

    def _holds_outcomes(
        self, version: FileVersion, suffixes: str, call: ReadTable, answers: list[ColumnSpec], *, is_in_place: bool
    ) -> bool:
        if (content := self.repository.content(version)) is None:
            return False
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch) / f"earlier{suffixes}").write_bytes(content)
            try:
                then = self._read(file, call, answers)
            except PrespecError as error:
                if is_in_place and error.diagnostics[0].code != Code.HEADER:
                    self.repository.gaps.append(f"an earlier version of {self.repository.name(version)} is unreadable")
                return False

            if then is None:
                return False
            if not (filled := filled_answers(then, answers)):
                trace = undeclared_columns(self.plan, then, answers) if is_in_place and not call.has_frozen else None
                return trace is not None and trace.code == "other_headers" and self._has_our_units(then, [])
        return self._has_our_units(then, filled) if is_in_place else self._has_our_values(then, filled)

    def _read(self, file: Path, call: ReadTable, answers: list[ColumnSpec]) -> Table | None:
        """The keys and the outcomes alone, since the other columns may have been different then."""
        keys = [spec for spec in call.columns if spec.name in call.key]
        spread = [spec for spec in call.columns if call.spread and spec not in (*keys, *answers)]
        columns = tuple(dict.fromkeys(replace(spec, range=None) for spec in (*keys, *answers, *spread)))
        call = replace(call, columns=columns, declared_conventions=replace(call.conventions, keep_all_rows=True))
        context = self.inputs.context.with_files({call.name: file})
        try:
            table = read_early(call, context)
        except PrespecError:
            # A folder's key may be in the names of its files, and an earlier file may repeat a key.
            table = read_early(replace(call, key=(), spread=None, columns=tuple(answers)), context)
        return table if isinstance(table, Table) else None

    def _has_our_units(self, then: Table, filled: list[str]) -> bool:
        """Whether an outcome is that of a unit in this study, as far as keys can tell. A pilot's are not."""
        key = list(then.call.key)
        tables = [table for table in self.inputs.tables.values() if isinstance(table, Table)]
        ours = [_frame(table, key) for table in tables if key and set(key) <= table.values.keys()]
        if not ours:
            return True
        theirs = _with_any(then, filled) if filled else _frame(then, key)
        return any(not theirs.join(units, on=key, how="semi").is_empty() for units in ours)

    def _has_our_values(self, then: Table, filled: list[str]) -> bool:
        """Whether every outcome in a file elsewhere is this study's own, for the same unit."""
        now = self.inputs.tables.get(then.call.name)
        if not isinstance(now, Table) or not set(filled) <= now.values.keys():
            return False
        theirs, columns = _with_any(then, filled), [*then.call.key, *filled]
        if not then.call.key:
            return theirs.equals(_with_any(now, filled).select(filled))
        shared = theirs.join(_frame(now, columns), on=then.call.key, how="semi")
        same = shared.join(_frame(now, columns), on=columns, how="semi", nulls_equal=True)
        return 0 < same.height == shared.height

    # Reports and locks.

    def _reports(self, versions: list[FileVersion]) -> Iterator[Trace]:
        for version in versions:
            beside = version.path.parent.parent
            if version.path.name != RESULTS or beside != self.lock_file.parent:
                continue
            if is_report_on(self.repository.content(version) or b"", beside, self.plan, self.lock_file):
                yield Trace("earlier_report", version.path.parent.name)

    @cached_property
    def _locks(self) -> list[StoredLock]:
        """Other programs have `.lock` files too, so only those that a spec ever stood beside are read."""
        files = self.repository.files
        places = {chain.lock_path(version.path) for version in files if version.path.suffix == ".prespec"}
        places |= {self.lock_file, self.lock_file.resolve()}

        parsed: dict[str, Lock | None] = {}
        versions = [version for version in files if version.path in places]
        for version in versions:
            if version.blob not in parsed:
                parsed[version.blob] = _parsed(self.repository.content(version), version.path)
        return [StoredLock(version, lock) for version in versions if (lock := parsed[version.blob])]

    def _other_locks(self, earlier: set[str]) -> Iterator[Trace]:
        known = known_digests(self.lock)
        others = [stored for stored in self._locks if stored.lock.head.digest not in known]
        owned_up_to = {one.lock.entries[0].digest for one in self._locks if one.lock.head.digest in known}
        ours = self.lock.entries[0].digest if self.lock else None

        for version, other in others:
            first = other.entries[0].digest
            if first in owned_up_to - {ours}:
                continue
            if first == ours:
                # Another branch may be ahead of this one. A lock that was cut short at another place is not.
                if version.commit in self.repository.current_branch and not version.path.exists():
                    yield Trace("earlier_lock", self.repository.name(version))
                continue

            same_outcomes = self._has_same_outcomes(other, version.path.parent)
            was_withdrawn = first not in self._standing and (same_outcomes or self._has_same_design(other))
            had_outcomes = same_outcomes and other.head.outcomes_present
            if version.commit in earlier and (was_withdrawn or had_outcomes):
                yield Trace("earlier_lock", self.repository.name(version))
            elif same_outcomes:
                yield Trace("other_registration", self.repository.name(version))

    @cached_property
    def _standing(self) -> set[str]:
        """The first digests of the locks that the working tree still has."""
        paths = {stored.version.path for stored in self._locks}
        locks = (_parsed(path.read_bytes(), path) for path in paths if path.is_file())
        return {lock.entries[0].digest for lock in locks if lock}

    def _has_same_outcomes(self, other: Lock, folder: Path) -> bool:
        """Whether it reads an outcome from where this study does, or recorded the same values of one."""
        if outcome_places(other.plan(), folder) & outcome_places(self.plan, self.lock_file.parent):
            return True
        return self.lock is not None and bool(_outcome_digests(other) & _outcome_digests(self.lock))

    def _has_same_design(self, other: Lock) -> bool:
        """Whether it has this study's title, or froze the same values of the same units."""
        if other.plan().study.title == self.plan.study.title:
            return True
        ours = _digests(self.plan, self.inputs.snapshots(frozen_only=True))
        return bool(ours & _digests(other.plan(0), other.entries[0].tables))


def _parsed(content: bytes | None, path: Path) -> Lock | None:
    try:
        return chain.parse(content, path) if content else None
    except VerificationError:  # A damaged file was never a lock on which a run could rest.
        return None


def _outcome_digests(lock: Lock) -> set[str]:
    answers = {call.name: specs for call, specs in answer_tables(lock.plan()).items()}
    return {
        column.sha256
        for name, table in lock.head.tables.items()
        for title, column in table.columns.items()
        if any(spec.name == title or spec.matches(title) for spec in answers.get(name, ()))
    }


def _digests(plan: Plan, tables: dict[str, chain.Snapshot]) -> set[str]:
    """Of the columns that are not keys."""
    keys = {call.name: call.key for call in plan.tables}
    return {
        column.sha256
        for name, table in tables.items()
        for title, column in table.columns.items()
        if title not in keys.get(name, ())
    }


def _frame(table: Table, columns: list[str]) -> pl.DataFrame:
    return pl.DataFrame({name: table.values[name] for name in columns})


def _with_any(table: Table, filled: list[str]) -> pl.DataFrame:
    """The keys and these columns, on the rows that have a value in any of them."""
    rows = _frame(table, [*table.call.key, *filled])
    return rows.filter(pl.any_horizontal(pl.col(name).is_not_null() for name in filled))
