"""Hold a study to the digests of `prespec-lock/1`, which are of doubles and not of digits."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from prespec.lock.chain import Snapshot
from prespec_compiler.plan import Compare, Plan
from prespec_compiler.terms import CONDITIONS
from prespec_runtime.amendments import MOST_KEYS, Change
from prespec_runtime.arrays import Array, Indices
from prespec_runtime.lots import fingerprints
from prespec_runtime.tables.digits import NO_LONG_CELLS
from prespec_runtime.tables.shelf import AnyTable
from prespec_runtime.tables.table import Table, canonical
from prespec_runtime.tables.typed import Held

_WORKED_OUT_EXACTLY = {*CONDITIONS, "mod"} - {"known", "and", "or", "not"}


class DigitsUse(NamedTuple):
    """Where a result can differ between two cells that have the same double."""

    everywhere: bool
    ties: list[float]
    """Otherwise only at the numbers that the column is compared with, which are here without their signs."""

    @property
    def is_any(self) -> bool:
        return self.everywhere or bool(self.ties)


def unrecorded_digits(
    plan: Plan, table: AnyTable, source: Path | Held, snapshots: Sequence[Snapshot]
) -> Iterator[Change]:
    """The columns with digits that a result can depend on, and that the first snapshot to hold them cannot vouch for.

    It vouches for the shortest decimal of each double, and for the file that it was made from.
    """
    first = {name: snapshot for snapshot in reversed(snapshots) for name in snapshot.columns}
    for name, snapshot in first.items():
        if snapshot.columns[name].has_digits or name not in table.specs or not table.digits_digest(name):
            continue
        use = use_of_digits(plan, name, table.groups)
        if not use.is_any:
            continue

        if not isinstance(table, Table):
            if count := sum(map(len, table.map(_rows_in_doubt, (name, use)))):
                yield Change("digits_unrecorded", table.call.name, name, count=count)
        elif len(rows := _rows_in_doubt((name, use), table)) and not _is_same_file(table, source, snapshot):
            keys = tuple(table.row_names(rows[:MOST_KEYS]))
            yield Change("digits_unrecorded", table.call.name, name, count=len(rows), items=keys)


def _rows_in_doubt(column: tuple[str, DigitsUse], table: Table) -> Indices:
    name, use = column
    if name not in table.values:
        return NO_LONG_CELLS.rows
    rows = table.long_cells[name].rows
    return rows if use.everywhere else rows[np.isin(table.values[name].gather(rows).abs().to_numpy(), use.ties)]


def _is_same_file(table: Table, source: Path | Held, then: Snapshot) -> bool:
    if table.sha256 == then.file_sha256:
        return True
    return isinstance(source, Path) and has_digest(source.read_bytes(), then.file_sha256)


def has_digest(content: bytes, sha256: str) -> bool:
    """Whether these are the file's bytes, but for the line ends, which git changes."""
    unix = content.replace(b"\r\n", b"\n")
    return any(hashlib.sha256(one).hexdigest() == sha256 for one in (content, unix, unix.replace(b"\n", b"\r\n")))


def use_of_digits(plan: Plan, column: str, groups: dict[str, list[str]]) -> DigitsUse:
    names = {column, *(group for group, members in groups.items() if column in members)}

    def has_column(tree: Any) -> bool:
        return any(node.get("term") == "column" and node["name"] in names for node in _nodes(tree))

    bounded = [call for call in plan.analyses if isinstance(call, Compare) and (call.restrictions or not call.noise)]
    cohorts = [cohort for cohort in plan.cohorts if any(call.cohort == cohort.name for call in bounded)]
    lets = [let for cohort in plan.cohorts for let in cohort.lets]
    if has_column(msgspec.to_builtins([*bounded, *cohorts, *lets])):
        return DigitsUse(everywhere=True, ties=[])

    ties = []
    for node in _nodes(msgspec.to_builtins(plan.calls)):
        if node.get("op") not in _WORKED_OUT_EXACTLY or not has_column(node):
            continue
        sides = [arg["args"][0] if arg.get("op") == "negate" else arg for arg in node["args"]]
        numbers = [abs(float(side["value"])) for side in sides if side.get("type") == "number"]
        is_against_numbers = len(numbers) == len(sides) - 1 and any(side["term"] == "column" for side in sides)
        if node["op"] == "mod" or not is_against_numbers:
            return DigitsUse(everywhere=True, ties=[])
        ties += numbers
    return DigitsUse(everywhere=False, ties=ties)


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        yield from _nodes(list(tree.values()))
    elif isinstance(tree, list | tuple):
        for branch in tree:
            yield from _nodes(branch)


def earlier_cell_words(values: pl.Series) -> Array:
    """The 64 bits that stand for each cell in the sketches of that version."""
    if values.dtype != pl.String:
        return np.frombuffer(canonical(values), "<u8")
    text = values.fill_null("")
    levels = text.unique()
    return fingerprints(levels).take(text.cast(pl.Enum(levels)).to_physical().to_numpy())
