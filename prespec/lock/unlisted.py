"""What an amendment changed and does not say. Its own list is only its authors' word."""

from collections.abc import Iterable, Iterator

from msgspec import UNSET
from msgspec.structs import replace

from prespec.lock.chain import Entry, Lock, Snapshot, altered
from prespec.lock.earlier_digests import use_of_digits
from prespec.lock.inputs import Inputs
from prespec.lock.old_sentences import as_record
from prespec.lock.plan_changes import every_difference, heading
from prespec_compiler.meaning import same_meaning
from prespec_compiler.plan import Plan
from prespec_runtime.amendments import Change, ChangeKind
from prespec_runtime.tables.shelf import used_tables

_OF_A_COLUMN: tuple[ChangeKind, ...] = "column_changed", "forecast_changed", "column_absent"


def _records(entries: Iterable[Entry]) -> Iterator[Change]:
    changes = (change for entry in entries for change in entry.changes)
    return filter(None, (as_record(change) if isinstance(change, str) else change for change in changes))


class _Listed:
    """The changes that some amendments own up to."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._said = {(record.kind, record.place, name) for record in _records(entries) for name in (record.name, None)}

    def has(self, *kinds: ChangeKind, place: str, name: str | None = None) -> bool:
        return any((kind, place, name) in self._said for kind in kinds)


def all_changes(lock: Lock, number: int, inputs: Inputs) -> tuple[str, ...]:
    """The sentences of a version's own list, and then of what the lock and the data show that it leaves out."""
    own = [str(change) for change in lock.versions[number].changes]
    return (*own, *(one for one in dict.fromkeys(_unlisted(lock, number, inputs) if number else ()) if one not in own))


def _unlisted(lock: Lock, number: int, inputs: Inputs) -> Iterator[str]:
    entry = lock.versions[number]
    earlier = Lock(lock.format, lock.entries[: lock.entries.index(entry)])
    before, listed = earlier.head, _Listed([entry])
    old, new = lock.plan(number - 1), lock.plan(number)
    yield from map(str, every_difference(old, new))
    if number == len(lock.versions) - 1:
        yield from _in_other_words(lock, inputs.plan)

    for name, then in before.tables.items():
        if name in entry.tables or name in (table.name for table in used_tables(new)):
            now = entry.tables.get(name)
            for column in _unlisted_columns(name, then, now, listed, _redeclared(name, old, new)):
                yield f"data {name}: {column} is no longer locked as it was"
            if now:
                yield from map(str, _unlisted_digits(name, then, now, listed, new, inputs))
            if now and _has_other_rows(name, listed):
                yield from _behind_other_rows(name, then, lock.versions[number:], inputs)
            if now and name in inputs.tables and altered(then, now):
                found = inputs.table_changes(inputs.tables[name], then)
                if altered(now, lock.head.tables.get(name)):
                    yield from (
                        f"{one}, by this amendment or later ones" for one in _understated(found, lock.versions[number:])
                    )
                else:
                    yield from map(str, _misstated(found, entry))

    last_held = {file: one.matrix(file) for one in earlier.entries for file in one.matrices}
    for file in sorted(last_held.keys() & entry.matrices.keys()):
        if not last_held[file].is_kept_in(entry.matrix(file)):
            yield str(Change("correlations_changed", file))
    for name, keys in entry.samples.items():
        is_listed = listed.has("labelled_not_drawn", "drawn_not_labelled", place=name)
        if earlier.samples.get(name, keys) != keys and not is_listed:
            yield f"audit of {name}: the sample changed"
    if entry.discarded and not any(record.kind == "lock_discarded" for record in _records([entry])):
        yield "another lock was discarded"


def _in_other_words(lock: Lock, spec: Plan) -> Iterator[str]:
    """How the spec's statements differ from the lock's, in the blocks that were amended.

    The changes of a plan are read off its statements, and a lock can keep the old words for a new meaning.
    """
    registered = {heading(call): call for call in lock.plan(0).calls}
    amended = {
        heading(call)
        for call in spec.calls
        if heading(call) not in registered or not same_meaning(registered[heading(call)], call)
    }
    recorded, written = (
        replace(spec, calls=tuple(call for call in plan.calls if heading(call) in amended))
        for plan in (lock.plan(), spec)
    )
    yield from (f"{change}, as the spec has it" for change in every_difference(recorded, written))


def _has_other_rows(table: str, listed: _Listed) -> bool:
    return listed.has("rows_added", "rows_removed", place=table)


def _unlisted_columns(
    table: str, then: Snapshot, now: Snapshot | None, listed: _Listed, redeclared: set[str]
) -> list[str]:
    """A new declaration accounts for a column or a group that the lock has let go, and never for other values."""
    if listed.has("table_absent", "rows_unmatched", place=table):
        return []

    lost = {
        column
        for group, columns in then.groups.items()
        if listed.has("group_lost", place=table, name=group)
        for column in columns
    }
    held = {*now.columns, *now.groups} if now else set()
    accounted_for = (redeclared | lost) - held
    if now and _has_other_rows(table, listed):
        # These columns are checked on the data instead.
        accounted_for |= {*now.columns, *(name for name, own in then.groups.items() if now.groups.get(name) == own)}
    return [
        name
        for name in altered(then, now)
        if name not in accounted_for
        and not listed.has(*_OF_A_COLUMN, "group_gained", "group_lost", place=table, name=name)
    ]


def _behind_other_rows(table: str, then: Snapshot, since: list[Entry], inputs: Inputs) -> Iterator[str]:
    """New rows change every digest, so the rows from before the amendment are looked for in the data themselves."""
    if table not in inputs.tables:
        yield f"data {table}: its list of changes was not checked, since the study no longer has the table"
        return

    listed = _Listed(since)
    for change in inputs.table_changes(inputs.tables[table], then):
        if change.kind in _OF_A_COLUMN and not listed.has(*_OF_A_COLUMN, place=table, name=change.name):
            yield str(change)
        elif change.kind in ("rows_unchecked", "rows_unmatched") and change not in since[0].changes:
            yield f"data {table}: with these rows added or removed, the lock cannot confirm that this list is complete"
        elif change.kind in ("rows_added", "rows_removed") and not listed.has(change.kind, place=table):
            yield f"data {table}: rows were {change.kind.removeprefix('rows_')}"


def _misstated(found: list[Change], entry: Entry) -> Iterator[Change]:
    """Those of the changes found for which the amendment names other rows, or too few."""
    records = [change for change in entry.changes if isinstance(change, Change)]
    for change in found:
        for own in (record for record in records if _is_same_matter(record, change)):
            has_other_keys = change.kind != "rows_removed" and change.items != own.items
            if (change.count and (own.count != change.count or has_other_keys)) or 0 < own.count <= change.more_than:
                yield change


def _understated(found: list[Change], since: list[Entry]) -> Iterator[Change]:
    """Those of the changes found that have more rows than these amendments own up to together.

    The values between two amendments are gone, so only their sum can be checked.
    """
    records = list(_records(since))
    for change in found:
        own = [record for record in records if _is_same_matter(record, change)]
        is_counted = bool(own) and all(record.count for record in own)
        if is_counted and sum(record.count for record in own) < max(change.count, change.more_than + 1):
            yield change


def _is_same_matter(one: Change, other: Change) -> bool:
    is_same_kind = one.kind == other.kind or (one.kind in _OF_A_COLUMN and other.kind in _OF_A_COLUMN)
    return is_same_kind and (one.place, one.name) == (other.place, other.name)


def _unlisted_digits(
    table: str, then: Snapshot, now: Snapshot, listed: _Listed, plan: Plan, inputs: Inputs
) -> Iterator[Change]:
    """The columns in which an amendment vouches for digits that the lock could not vouch for before it.

    One of version 2 records the digits. One of version 1 records a file, so only the data can show them.
    """
    present = inputs.tables.get(table)
    for name, column in now.columns.items():
        is_new = name in then.columns and not then.columns[name].has_digits and column.digits != ""
        if not is_new or listed.has("digits_unrecorded", *_OF_A_COLUMN, place=table, name=name):
            continue
        if now.file_sha256 == then.file_sha256 or not use_of_digits(plan, name, now.groups).is_any:
            continue

        if present and name in present.specs and column.digits in (UNSET, present.digits_digest(name)):
            is_in_doubt = any(one.name == name for one in inputs.unrecorded_digits(present, [then]))
        else:
            is_in_doubt = column.has_digits
        if is_in_doubt:
            yield Change("digits_unrecorded", table, name)


def _redeclared(table: str, old: Plan, new: Plan) -> set[str]:
    before, after = (
        {spec for call in plan.tables if call.name == table for spec in call.columns} for plan in (old, new)
    )
    return {spec.name for spec in before ^ after}
