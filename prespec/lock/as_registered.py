"""The verdicts that a study would have had without its amendments."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from prespec.files import write_together
from prespec.lock import history
from prespec.lock.chain import Entry, Lock, Snapshot, broken
from prespec.lock.inputs import Inputs, is_at_hand
from prespec.lock.registry import Registry
from prespec_compiler.diagnostics import PrespecError
from prespec_compiler.plan import Call, Plan, ReadTable
from prespec_runtime.context import Context
from prespec_runtime.executor import execute
from prespec_runtime.results.study import ClaimResult, Provenance, Results
from prespec_runtime.tables.partitions import is_partitioned
from prespec_runtime.tables.shelf import open_table, used_tables
from prespec_runtime.tables.typed import Held


class AsRegistered(NamedTuple):
    """Each is None if it cannot be had."""

    recorded: dict[str, ClaimResult] | None
    computed: dict[str, ClaimResult] | None

    @property
    def disagree(self) -> bool:
        if self.recorded is None or self.computed is None:
            return False
        return _verdicts(self.recorded) != _verdicts(self.computed)

    @property
    def shown(self) -> dict[str, ClaimResult] | None:
        """The lock's, which an auditor has with or without the first data, unless those data contradict them."""
        return self.computed if self.recorded is None or self.disagree else self.recorded


def _verdicts(claims: dict[str, ClaimResult]) -> dict[str, str]:
    return {name: result.verdict for name, result in claims.items()}


def as_registered(registry: Registry, lock: Lock, results: Results) -> AsRegistered:
    recorded = _recorded(lock, registry.path)
    if len(lock.versions) == 1:
        return AsRegistered(recorded, results.claims)
    if any(entry.discarded for entry in lock.entries):
        return AsRegistered(None, None)
    return AsRegistered(recorded, computed_verdicts(registry, lock, results.provenance))


def _recorded(lock: Lock, lock_file: Path) -> dict[str, ClaimResult] | None:
    """What each claim says is taken from the first plan, whose digest was published."""
    if lock.with_verdicts is None or (recorded := lock.with_verdicts.claims) is None:
        return None
    planned = {claim.name: (call.name, claim) for call in lock.plan(0).analyses for claim in call.claims}
    if recorded.keys() != planned.keys():
        raise broken(lock_file, "the verdicts that the lock records are not those of its first plan's claims")
    return {name: replace(one, analysis=planned[name][0], claim=planned[name][1]) for name, one in recorded.items()}


def computed_verdicts(registry: Registry, lock: Lock, provenance: Provenance) -> dict[str, ClaimResult] | None:
    """The first plan, on files whose values are the first that the lock recorded. None if they cannot be had."""
    plan, context = _with_rows_kept(lock.plan(0), registry.plan), registry.context
    with tempfile.TemporaryDirectory() as scratch, suppress(PrespecError):
        files: dict[str, Path | Held] = {}
        for number, call in enumerate(used_tables(plan)):
            if not (found := _first_source(registry, lock, call, Path(scratch) / str(number))):
                return None
            files[call.name] = found
        if not Inputs(plan, context, {}).matrix_changes(lock.entries[0]):
            return execute(plan, context.with_files(files), provenance).claims
    return None


def _with_rows_kept(first: Plan, present: Plan) -> Plan:
    """The first plan, with each `keep all rows` of the present one. That changes no value, and only lifts a refusal."""
    kept = {table.name for table in present.tables if table.conventions.keep_all_rows}

    def lifted(call: Call) -> Call:
        if isinstance(call, ReadTable) and call.name in kept:
            return replace(call, declared_conventions=replace(call.conventions, keep_all_rows=True))
        return call

    return replace(first, calls=tuple(map(lifted, first.calls)))


def _first_source(registry: Registry, lock: Lock, call: ReadTable, scratch: Path) -> Path | Held | None:
    """Of the table as it is now, the registered file and that file's versions in git, one that has the first values."""
    plan, context = lock.plan(0), registry.context
    own = context.folder / call.path
    sources: list[Path | Held] = [own]
    if _was_replaced(call, lock) and is_at_hand(own):
        snapshots = _first_snapshots(call, lock.entries[:1])
    else:
        now = (context.source(table) for table in registry.plan.tables if table.name == call.name)
        sources = [*(source for source in now if source != own), own]
        snapshots = _first_snapshots(call, lock.entries)
    for source in chain(sources, _earlier(own, scratch / own.name)):
        if _is_first(plan, call, context.with_files({call.name: source}), snapshots):
            return source
    return None


def _earlier(path: Path, scratch: Path) -> Iterator[Path]:
    for _, data in () if is_partitioned(path) else history.versions(path):
        write_together(scratch.parent, {scratch.name: data})
        yield scratch


def _was_replaced(call: ReadTable, lock: Lock) -> bool:
    """Whether the first run read the table from another file than the registered one."""
    versions = sum(entry.plan is not None for entry in takewhile(lambda entry: entry.kind != "run", lock.entries))
    return any(other.name == call.name and other.path != call.path for other in lock.plan(versions - 1).tables)


def _first_snapshots(call: ReadTable, entries: tuple[Entry, ...]) -> list[Snapshot]:
    """The frozen columns as they were registered, and the others as the first run found them."""
    locked = entries[0].tables.get(call.name)
    run = next((entry.tables.get(call.name) for entry in entries if entry.kind == "run"), None)
    if locked and run:
        unfrozen = [spec for spec in call.columns if not spec.frozen]
        columns = {
            name: column
            for name, column in run.columns.items()
            if name not in locked.columns and any(spec.name == name or spec.matches(name) for spec in unfrozen)
        }
        groups = {name: members for name, members in run.groups.items() if name not in locked.groups}
        run = replace(run, columns=columns, groups=groups) if columns else None
    return [snapshot for snapshot in (locked, run) if snapshot]


def _is_first(plan: Plan, call: ReadTable, context: Context, snapshots: list[Snapshot]) -> bool:
    try:
        table = open_table(call, context)
        inputs = Inputs(plan, context, {call.name: table})
        has_changed = any(inputs.table_changes(table, snapshot) for snapshot in snapshots)
        return not has_changed and not inputs.unrecorded_digits(table, snapshots)
    except PrespecError:
        return False
