"""How a table differs from the lock's record of it, or from an earlier version of itself."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from prespec.lock import keys, prints, sketch
from prespec.lock.chain import Print, Snapshot
from prespec.lock.earlier_digests import earlier_cell_words
from prespec.lock.sketch import Places
from prespec_compiler.diagnostics import counted
from prespec_runtime.amendments import MOST_KEYS, Change, ChangeKind
from prespec_runtime.arrays import Array, Indices
from prespec_runtime.tables.ordering import matching_rows
from prespec_runtime.tables.partitioned import Partitioned
from prespec_runtime.tables.shelf import AnyTable
from prespec_runtime.tables.table import Table

_NO_MARKS = np.zeros(0, np.uint64)


class _Match(NamedTuple):
    """Where the locked rows are in the table as it is now."""

    digests: dict[str, Print]
    """Of those rows alone."""
    rows: Indices | None = None
    """None for all the rows, and in a folder."""
    removed: Array = _NO_MARKS
    """The marks of the keys that are gone."""


def since_snapshot(table: AnyTable, then: Snapshot, others: Iterable[AnyTable] = ()) -> Iterator[Change]:
    """Nothing, only if the table has the locked values. The `others` may know the keys of rows that were removed."""
    title = table.call.name
    yield from _layout_changes(table, then)

    names = [name for name in then.columns if name in table.specs]
    if (match := _locked_rows(table, then, names)) is None:
        yield Change("rows_unmatched", title, before=counted(then.rows, "row"), after=f"{table.height:,}")
        return

    kept = then.rows - len(match.removed)
    if table.height > kept and isinstance(table, Table) and match.rows is not None:
        yield _of_rows("rows_added", table, np.setdiff1d(np.arange(table.height), match.rows))
    elif table.height > kept:
        yield Change("rows_added", title, count=table.height - kept)
    if len(match.removed):
        known = _keys_with_marks(match.removed, table, others)
        yield Change("rows_removed", title, count=len(match.removed), items=known)

    changed = [change for name in names if (change := _column_change(table, name, then, match))]
    yield from changed
    if len(match.removed):
        # A digest that could check any subset of the rows could also check a guess at a single one.
        yield from [Change("rows_unchecked", title)] if set(names) - set(table.call.key) else []
    elif table.height > kept and not changed:
        yield Change("rows_unchanged", title, count=kept)


def _layout_changes(table: AnyTable, then: Snapshot) -> Iterator[Change]:
    title = table.call.name
    for group in (group for group in then.groups if group in table.groups):
        old, new = set(then.groups[group]), set(table.groups[group])
        if new - old:
            yield Change("group_gained", title, group, items=tuple(sorted(new - old)))
        if old - new:
            yield Change("group_lost", title, group, items=tuple(sorted(old - new)))

    declared = {spec.name for spec in table.call.columns}
    for name in (name for name in then.columns if name in declared and name not in table.specs):
        yield Change("column_absent", title, name)


def _locked_rows(table: AnyTable, then: Snapshot, names: list[str]) -> _Match | None:
    key = [name for name in names if name in table.call.key]

    def agreeing(match: _Match, columns: list[str]) -> int:
        return sum(then.columns[name].is_kept_in(match.digests[name]) for name in columns)

    if table.height == then.rows:
        whole = _Match({name: prints.digests(table, name) for name in names})
        if agreeing(whole, key) == len(key):
            return whole

    match = _by_marks(table, then, names) if isinstance(table, Table) else None
    if match and (len(match.removed) or agreeing(match, key) == len(key)):
        return match

    if table.height <= then.rows:
        return None
    ends = _table_ends(table, then.rows, names) if isinstance(table, Table) else _folder_ends(table, then.rows, names)
    possible = [match for match in ends if agreeing(match, key) == len(key) and agreeing(match, names)]
    return max(possible, key=lambda match: agreeing(match, names), default=None)


def _by_marks(table: Table, then: Snapshot, names: list[str]) -> _Match | None:
    if then.keys is None or then.keys.columns != table.call.key:
        return None
    marks = keys.key_marks(table)
    if (differing := keys.differing(then.keys, marks)) is None:
        return None

    rows, removed = np.flatnonzero(~np.isin(marks, differing)), differing[~np.isin(differing, marks)]
    if not len(rows) or len(rows) + len(removed) != then.rows:
        return None
    return _Match({name: prints.digests_of_rows(table, name, rows) for name in names}, rows, removed)


def _table_ends(table: Table, count: int, names: list[str]) -> Iterator[_Match]:
    """The first rows and the last, in the order of the file and in that of the keys."""
    by_key = np.arange(table.height)
    by_file = table.records(table.call.key[0], by_key).argsort() if table.call.key else by_key
    for order in [by_key] if np.array_equal(by_file, by_key) else [by_file, by_key]:
        for rows in np.sort(order[:count]), np.sort(order[-count:]):
            yield _Match({name: prints.digests_of_rows(table, name, rows) for name in names}, rows)


def _folder_ends(table: Partitioned, count: int, names: list[str]) -> Iterator[_Match]:
    for start in 0, table.height - count:
        census = table.census_of_rows(start, start + count)
        yield _Match({name: prints.digests(census, name) for name in names})


def _column_change(table: AnyTable, name: str, then: Snapshot, match: _Match) -> Change | None:
    locked, has_every_row = then.columns[name], not len(match.removed)
    if name in table.call.key or (has_every_row and locked.is_kept_in(match.digests[name])):
        return None
    if not isinstance(table, Table):
        return Change("column_changed", table.call.name, name, or_moved=True)
    if not (has_every_row or locked.has_digits):
        return None

    rows = np.arange(table.height) if match.rows is None else match.rows
    is_by_key = locked.has_digits and table.call.key
    places = Places.by_key(keys.key_marks(table)[rows]) if is_by_key else Places.by_position(len(rows))
    words = prints.cell_words(table, name) if locked.has_digits else earlier_cell_words(table.values[name])
    (now,) = sketch.sketches([places.marks(words[rows])], places, sketch.capacity(then.rows))
    found = sketch.changed_rows(locked.sketch, now, places, Places.by_key(match.removed))

    if found.rows:
        return _of_rows("column_changed", table, rows[found.rows], name)
    if not (has_every_row or found.differs):
        return None
    has_same_key = not locked.has_digits or (then.keys is not None and then.keys.columns == table.call.key)
    more_than = found.more_than if has_same_key else 0
    return Change("column_changed", table.call.name, name, more_than=more_than, or_moved=not table.call.key)


def _keys_with_marks(marks: Array, table: AnyTable, others: Iterable[AnyTable]) -> tuple[str, ...]:
    found: dict[str, None] = {}
    for other in others:
        if isinstance(other, Table) and other.call.key == table.call.key:
            rows = np.flatnonzero(np.isin(keys.key_marks(other), marks))
            found |= dict.fromkeys(other.row_names(rows[:MOST_KEYS]))
    return tuple(found)[:MOST_KEYS]


def _of_rows(kind: ChangeKind, table: Table, rows: Indices, column: str = "") -> Change:
    return Change(kind, table.call.name, column, count=len(rows), items=tuple(table.row_names(rows[:MOST_KEYS])))


def between_tables(old: Table, new: Table, then: Snapshot) -> list[Change] | None:
    """The same with the earlier cells at hand, so that every row can be named. None unless the tables have one key."""
    key = new.call.key
    if not key or old.call.key != key or any(old.specs[name].type != new.specs[name].type for name in key):
        return None

    earlier = matching_rows([new.values[name] for name in key], [old.values[name] for name in key])
    kept, added = np.flatnonzero(earlier >= 0), np.flatnonzero(earlier < 0)
    removed = np.setdiff1d(np.arange(old.height), earlier)
    of_rows = [_of_rows("rows_added", new, added)] if len(added) else []
    of_rows += [_of_rows("rows_removed", old, removed)] if len(removed) else []

    of_columns = []
    for name in (name for name in then.columns if name in old.values and name in new.values):
        if len(rows := kept[_differ(_cells(old, name)[earlier[kept]], _cells(new, name)[kept])]):
            of_columns.append(_of_rows("column_changed", new, rows, name))
    if of_rows and len(kept) and not of_columns:
        of_columns.append(Change("rows_unchanged", new.call.name, count=len(kept)))
    return [*_layout_changes(new, then), *of_rows, *of_columns]


def _cells(table: Table, name: str) -> pl.DataFrame:
    long_cells = table.long_cells[name]
    digits = pl.Series(dtype=pl.String).clear(table.height).scatter(long_cells.rows, long_cells.digits)
    return pl.DataFrame({"value": table.values[name], "digits": digits})


def _differ(old: pl.DataFrame, new: pl.DataFrame) -> Array:
    if old.schema != new.schema:
        return np.ones(new.height, bool)
    return (old["value"].ne_missing(new["value"]) | old["digits"].ne_missing(new["digits"])).to_numpy()
