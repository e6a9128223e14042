"""Find a study's other locks in a repository, and tell them from the locks of other studies."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from prespec.lock import chain, keys
from prespec.lock.chain import Entry, Lock, Snapshot, Trace
from prespec.lock.git import FileVersion, Repository
from prespec.lock.history import accounts_for, known_digests
from prespec.lock.inputs import Inputs
from prespec.lock.outcomes import answer_tables, outcome_places
from prespec_compiler.plan import Plan
from prespec_runtime.results.cautions import CautionCode
from prespec_runtime.tables.table import Table


class StoredLock(NamedTuple):
    version: FileVersion
    lock: Lock


class EarlierLocks:
    def __init__(self, repository: Repository, inputs: Inputs, lock_file: Path, lock: Lock | None) -> None:
        self.repository, self.inputs, self.plan = repository, inputs, inputs.plan
        self.lock_file, self.lock = lock_file, lock

    @cached_property
    def _stored(self) -> list[StoredLock]:
        """Other programs have `.lock` files too, so only those that a spec ever stood beside are read."""
        repository = self.repository
        places = {chain.lock_path(path) for path in repository.versions if path.suffix == ".prespec"}
        places |= {self.lock_file, self.lock_file.resolve()}

        links = [one for place in places for one in repository.versions.get(place, ()) if one.is_link]
        for link, target in repository.contents(links):
            places.add(Path(os.path.normpath(link.path.parent / os.fsdecode(target))))

        versions = [one for place in sorted(places) for one in repository.versions.get(place, ()) if not one.is_link]
        distinct = list({version.blob: version for version in versions}.values())
        locks = {
            version.blob: chain.parse_if_sound(content, version.path)
            for version, content in repository.contents(distinct)
        }
        return [StoredLock(version, lock) for version in versions if (lock := locks.get(version.blob))]

    def holding(self, entry: Entry) -> set[str]:
        """The commits that added a lock with this entry."""
        return {stored.version.commit for stored in self._stored if entry.digest in known_digests(stored.lock)}

    @cached_property
    def pilots(self) -> set[str]:
        """The digests of the locks on other units."""
        locks = (stored.lock for stored in self._stored if not self._is_ours(stored.lock))
        return {entry.digest for lock in locks if is_pilot(lock, self.inputs) for entry in lock.entries}

    def others(self, earlier: set[str], first: set[str]) -> Iterator[Trace]:
        """The locks that weaken an entry. `earlier` are the commits before it, and `first` the first to have it."""
        owned_up_to = {one.lock.entries[0].digest for one in self._stored if accounts_for(self.lock, one.lock)}

        for stored in self._stored:
            start, is_earlier = stored.lock.entries[0].digest, stored.version.commit in earlier
            if accounts_for(self.lock, stored.lock) or start in self.pilots:
                continue
            if self._is_ours(stored.lock):
                code = self._of_a_fork(stored, is_earlier=is_earlier)
            else:
                code = None if start in owned_up_to else self._of_another(stored, first, is_earlier=is_earlier)
            if code:
                yield Trace(code, self.repository.name(stored.version))

    def _is_ours(self, other: Lock) -> bool:
        return self.lock is not None and other.entries[0].digest == self.lock.entries[0].digest

    def _of_a_fork(self, stored: StoredLock, *, is_earlier: bool) -> CautionCode | None:
        """Another branch may be ahead of this one, but not have run before this one's plan was fixed."""
        was_cut_short = stored.version.commit in self.repository.current_branch and not stored.version.path.exists()
        return "earlier_lock" if was_cut_short or (is_earlier and stored.lock.head.outcomes_present) else None

    def _of_another(self, stored: StoredLock, first: set[str], *, is_earlier: bool) -> CautionCode | None:
        other = stored.lock
        same_outcomes = self._has_same_outcomes(other, stored.version.path.parent)
        if is_earlier and same_outcomes and other.head.outcomes_present:
            return "earlier_lock"

        theirs, ours = ({place.column for place in outcome_places(plan, Path())} for plan in (other.plan(), self.plan))
        same_title, same_names = other.plan().study.title == self.plan.study.title, bool(theirs & ours)
        same_design = self._has_same_frozen_values(other)
        has_run = self._has_run(other)
        could_be_ours = same_outcomes or same_title or (same_design and (same_names or not has_run))
        if is_earlier and could_be_ours and self._was_withdrawn(stored, first):
            return "earlier_lock"
        return "other_registration" if same_outcomes or (same_design and same_names and not has_run) else None

    def _versions_of(self, other: Lock) -> list[StoredLock]:
        return [stored for stored in self._stored if stored.lock.entries[0].digest == other.entries[0].digest]

    def _has_run(self, other: Lock) -> bool:
        """In any commit, or in the working tree."""
        versions = self._versions_of(other)
        locks = [*(stored.lock for stored in versions), *self._in_working_tree(other)]
        return any(entry.kind == "run" for lock in locks for entry in lock.entries)

    def _in_working_tree(self, other: Lock) -> list[Lock]:
        locks = map(chain.read_if_sound, {stored.version.path for stored in self._versions_of(other)})
        return [lock for lock in locks if lock and lock.entries[0].digest == other.entries[0].digest]

    def _was_withdrawn(self, stored: StoredLock, first: set[str]) -> bool:
        """Whether this branch had it, and had lost it by the time of our entry."""
        if stored.version.commit not in self.repository.current_branch or self._in_working_tree(stored.lock):
            return False
        # A place that our own lock has had does not show that the other still stood.
        places = {one.version.path for one in self._versions_of(stored.lock)} - {self.lock_file}
        places -= {one.version.path for one in self._stored if self._is_ours(one.lock)}
        return not any(self.repository.has(commit, place) for commit in first for place in places)

    def _has_same_outcomes(self, other: Lock, folder: Path) -> bool:
        """Whether it reads an outcome from where this study does, or recorded the same values of one."""
        if outcome_places(other.plan(), folder) & outcome_places(self.plan, self.lock_file.parent):
            return True
        return self.lock is not None and bool(_outcome_digests(other) & _outcome_digests(self.lock))

    def _has_same_frozen_values(self, other: Lock) -> bool:
        return bool(self._frozen & _digests(other.plan(0), other.entries[0].tables))

    @cached_property
    def _frozen(self) -> set[str]:
        return _digests(self.plan, self.inputs.snapshots(frozen_only=True))


def is_pilot(other: Lock, inputs: Inputs) -> bool:
    """Whether the lock shows that it has none of this study's units. The same values under new keys are the same units."""
    unit_keys = {call.key for call in answer_tables(inputs.plan)}
    ours = [table for table in inputs.tables.values() if isinstance(table, Table) and table.call.key in unit_keys]
    verdicts = [
        _has_other_rows(then, table)
        for then in other.head.tables.values()
        for table in ours
        if then.keys and then.keys.columns == table.call.key
    ]
    return bool(verdicts) and all(verdicts)


def _has_other_rows(then: Snapshot, now: Table) -> bool:
    assert then.keys
    differing = keys.differing(then.keys, keys.key_marks(now))
    if differing is None or len(differing) < then.rows + now.height:
        return False
    return not any(
        column.sha256 == now.column_digest(name) for name, column in then.columns.items() if name in now.specs
    )


def _outcome_digests(lock: Lock) -> set[str]:
    answers = {call.name: specs for call, specs in answer_tables(lock.plan()).items()}
    return {
        column.sha256
        for name, table in lock.head.tables.items()
        for title, column in table.columns.items()
        if any(spec.name == title or spec.matches(title) for spec in answers.get(name, ()))
    }


def _digests(plan: Plan, tables: dict[str, Snapshot]) -> set[str]:
    """Of the columns that are not keys."""
    key_columns = {call.name: call.key for call in plan.tables}
    return {
        column.sha256
        for name, table in tables.items()
        for title, column in table.columns.items()
        if title not in key_columns.get(name, ())
    }
