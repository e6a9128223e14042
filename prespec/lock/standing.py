"""What the results say of the lock, with the verdicts that the study would have had without its amendments."""

import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from prespec.lock import history
from prespec.lock.chain import Lock
from prespec.lock.inputs import Inputs
from prespec.lock.registry import Registry
from prespec_compiler.diagnostics import PrespecError
from prespec_compiler.plan import Plan, ReadTable
from prespec_runtime.executor import execute
from prespec_runtime.job import Context
from prespec_runtime.results import ClaimResult, Provenance, Registration, Version
from prespec_runtime.tables.shelf import used_tables
from prespec_runtime.tables.table import read_table


def standing(registry: Registry, provenance: Provenance) -> Registration:
    if (lock := registry.lock) is None:
        return Registration("unregistered", blind=False)
    first, amended = lock.plan(0), len(lock.versions) > 1
    analyses = {call.name for call in first.analyses}
    claims = {claim.name: (call.name, claim.statement.text) for call in first.analyses for claim in call.claims}
    return Registration(
        "amended" if amended else "locked",
        blind=not any(entry.outcomes_present or entry.discarded for entry in lock.versions),
        digest=lock.head.digest,
        versions=[
            Version(
                e.digest,
                e.clock,
                e.commit,
                e.outcomes_present,
                e.reason,
                e.changes,
                bool(e.signature),
                bool(e.timestamp),
            )
            for e in lock.versions
        ],
        exploratory=[call.name for call in registry.plan.analyses if call.name not in analyses],
        later_claims=[
            claim.name
            for call in registry.plan.analyses
            for claim in call.claims
            if claims.get(claim.name) != (call.name, claim.statement.text)
        ],
        as_registered=_as_registered(registry, lock, provenance) if amended else None,
    )


def _as_registered(registry: Registry, lock: Lock, provenance: Provenance) -> dict[str, ClaimResult] | None:
    """The first plan, on files whose values are the first that the lock recorded. None if they cannot be had."""
    plan, folder = lock.plan(0), registry.path.parent
    now = {call.name: registry.files.get(call.name, folder / call.path) for call in registry.plan.tables}
    with tempfile.TemporaryDirectory() as scratch:
        files: dict[str, Path] = {}
        for call in used_tables(plan):
            paths = dict.fromkeys(filter(None, [now.get(call.name), folder / call.path]))
            candidates = chain(paths, _earlier(folder / call.path, Path(scratch) / str(len(files))))
            if not (found := next((path for path in candidates if _is_first(plan, call, path, lock)), None)):
                return None
            files[call.name] = found
        try:
            if Inputs(plan, folder, {}).matrices != lock.entries[0].matrices:
                return None
            return execute(plan, Context(folder, files), provenance).claims
        except PrespecError:
            return None


def _earlier(path: Path, scratch: Path) -> Iterator[Path]:
    for _, data in history.versions(path):
        scratch.write_bytes(data)
        yield scratch


def _is_first(plan: Plan, call: ReadTable, path: Path, lock: Lock) -> bool:
    first_run = [entry for entry in lock.entries if entry.kind == "run"][:1]
    snapshots = [entry.tables[call.name] for entry in (lock.entries[0], *first_run) if call.name in entry.tables]
    try:
        table = read_table(call, path)
    except PrespecError:
        return False
    inputs = Inputs(plan, path.parent, {call.name: table})
    if call.has_frozen and all(source.spec.frozen for source in table.sources.values()):
        snapshots = snapshots[:1]
    return not any(next(inputs.table_changes(table, snapshot), None) for snapshot in snapshots)
