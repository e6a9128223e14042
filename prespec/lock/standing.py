"""What the results say of the lock, with the verdicts that the study would have had without its amendments."""

import tempfile
from collections.abc import Iterator
from itertools import chain, takewhile
from pathlib import Path

from msgspec.structs import replace

from prespec.files import write_together
from prespec.lock import history
from prespec.lock.chain import Entry, Lock, Snapshot, altered
from prespec.lock.inputs import Inputs
from prespec.lock.plan_changes import heading, plan_changes
from prespec.lock.registry import Registry
from prespec_compiler.diagnostics import PrespecError
from prespec_compiler.plan import Plan, ReadTable
from prespec_runtime.context import Context
from prespec_runtime.executor import execute
from prespec_runtime.results import ClaimResult, Provenance, Registration, Version
from prespec_runtime.tables.partitions import is_partitioned
from prespec_runtime.tables.shelf import open_table, used_tables
from prespec_runtime.tables.typed import Held


def standing(registry: Registry, provenance: Provenance) -> Registration:
    if (lock := registry.lock) is None:
        return Registration("unregistered", blind=False)
    first, amended = lock.plan(0), len(lock.versions) > 1
    discarded = any(entry.discarded for entry in lock.entries)
    analyses = {heading(call) for call in first.analyses}
    claims = {claim.name: (heading(call), claim.statement.text) for call in first.analyses for claim in call.claims}
    return Registration(
        "amended" if amended else "locked",
        blind=not discarded and not any(entry.outcomes_present for entry in lock.versions),
        digest=lock.head.digest,
        versions=[
            Version(
                e.digest,
                e.clock,
                e.commit,
                e.outcomes_present,
                e.reason,
                (*e.changes, *_unlisted(lock, number)),
                bool(e.signature),
                bool(e.timestamp),
            )
            for number, e in enumerate(lock.versions)
        ],
        exploratory=[call.name for call in registry.plan.analyses if heading(call) not in analyses],
        later_claims=[
            claim.name
            for call in registry.plan.analyses
            for claim in call.claims
            if claims.get(claim.name) != (heading(call), claim.statement.text)
        ],
        as_registered=_as_registered(registry, lock, provenance) if amended and not discarded else None,
    )


def _unlisted(lock: Lock, number: int) -> list[str]:
    """What an amendment changed and does not say. Its own list is only its authors' word."""
    if not number:
        return []
    entry = lock.versions[number]
    at = lock.entries.index(entry)
    before, drawn = lock.entries[at - 1], Lock(lock.format, lock.entries[:at]).samples
    of_the_plan = plan_changes(lock.plan(number - 1), lock.plan(number))
    out = [change for change in of_the_plan if change not in entry.changes]

    def is_said(start: str, *phrases: str) -> bool:
        return any(one.startswith(start) and any(part in one for part in phrases) for one in (*entry.changes, *out))

    for name, then in before.tables.items():
        if (now := entry.tables.get(name)) is None and name not in (t.name for t in used_tables(lock.plan(number))):
            continue
        lost = [
            column
            for group, columns in then.groups.items()
            if is_said(f"data {name}", f"group {group} lost")
            for column in columns
            if not now or column not in now.columns
        ]
        out += [
            f"data {name}: {column} is no longer locked as it was"
            for column in altered(then, now)
            if column not in lost
            and not is_said(
                f"data {name}", f" {column} ", f" {column}:", "no value can be compared", f"data {name} is absent"
            )
        ]
    for file, digest in before.matrices.items():
        if entry.matrices.get(file, digest) != digest and not is_said("the correlations", file):
            out.append(f"the correlations in {file} changed")
    for name, keys in entry.samples.items():
        if drawn.get(name, keys) != keys and not is_said("audit of", f" {name}:"):
            out.append(f"audit of {name}: the sample changed")
    if entry.discarded and not is_said("another lock", "discarded"):
        out.append("another lock was discarded")
    return out


def _as_registered(registry: Registry, lock: Lock, provenance: Provenance) -> dict[str, ClaimResult] | None:
    """The first plan, on files whose values are the first that the lock recorded. None if they cannot be had."""
    plan, context = lock.plan(0), registry.context
    now = {call.name: context.source(call) for call in registry.plan.tables}
    with tempfile.TemporaryDirectory() as scratch:
        files: dict[str, Path | Held] = {}
        for call in used_tables(plan):
            paths: list[Path | Held] = [own := context.folder / call.path]
            if _was_replaced(call, lock) and (own.is_file() or is_partitioned(own)):
                snapshots = _first_snapshots(call, lock.entries[:1])
            else:
                if isinstance(given := now.get(call.name, own), Held) or given != own:
                    paths.insert(0, given)
                snapshots = _first_snapshots(call, lock.entries)
            candidates = chain(paths, _earlier(own, Path(scratch) / str(len(files)) / own.name))
            fitting = (
                path for path in candidates if _is_first(plan, call, context.with_files({call.name: path}), snapshots)
            )
            if not (found := next(fitting, None)):
                return None
            files[call.name] = found
        try:
            if Inputs(plan, context, {}).matrices != lock.entries[0].matrices:
                return None
            return execute(plan, context.with_files(files), provenance).claims
        except PrespecError:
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
        return not any(next(inputs.table_changes(table, snapshot), None) for snapshot in snapshots)
    except PrespecError:
        return False
