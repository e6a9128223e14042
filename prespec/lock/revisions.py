"""The change in meaning since the lock, or since a revision. Files whose bytes are the same are not read as tables."""

import hashlib
import tempfile
from pathlib import Path

from prespec.lock import history
from prespec.lock.plan_changes import plan_changes
from prespec.lock.registry import Registry, discards
from prespec_compiler.compiler import compile_spec
from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import ReadTable
from prespec_runtime.amendments import Change
from prespec_runtime.tables.partitions import is_partitioned


def since_lock(registry: Registry) -> list[str]:
    lock = registry.required()
    then = {call.name: call for call in lock.plan().tables}
    same = all(
        then.get(call.name) == call and _sha256(registry, call) == lock.head.tables[call.name].file_sha256
        for call in registry.plan.tables
        if call.name in lock.head.tables
    )
    unread = same and lock.head.version > 1 and not lock.head.matrices and not lock.samples
    out = discards(history.other_locks(registry.path, lock)) + plan_changes(lock.plan(), registry.plan)
    out += [] if unread else registry.data_changes(registry.so_far())
    return [str(change) for change in out]


def since_revision(registry: Registry, spec: Path, revision: str) -> list[str]:
    folder = spec.parent
    if not (at := history.commit(folder, revision)) or (source := history.content(spec, at)) is None:
        message = f"git has no `{spec.name}` at the revision `{revision}`"
        raise refusal(Code.FILE, message, "Name a commit, branch or tag that has it.", place=str(spec))
    if (plan := compile_spec(source.decode("utf-8-sig", errors="replace"))[1]) is None:
        message = f"the spec at the revision `{revision}` has errors"
        raise refusal(Code.FILE, message, "Name another revision.", place=str(spec))
    out = [str(change) for change in plan_changes(plan, registry.plan)]
    now = {call.name: call for call in registry.plan.tables}
    for call in (call for call in plan.tables if call.name in now):
        was_in_files = is_partitioned(folder / call.path) or history.is_folder(folder / call.path, at)
        if was_in_files or is_partitioned(registry.context.source(now[call.name])):
            out.append(f"data {call.name} is in several files, and was not compared")
            continue
        data, digest = history.content(folder / call.path, at), _sha256(registry, now[call.name])
        if data is None or digest is None:
            out += [str(Change("table_absent", call.name))] * (data is not None)
            out += [f"data {call.name} is not in that revision, and was not compared"] * (digest is not None)
        elif hashlib.sha256(data).hexdigest() != digest:
            out += _table_changes(registry, call, now[call.name], data)
    for file in (file for file in plan.matrices if file in registry.plan.matrices):
        if not (folder / file).is_file() or history.content(folder / file, at) != (folder / file).read_bytes():
            out.append(f"the bytes of {file} differ")
    return out


def _sha256(registry: Registry, call: ReadTable) -> str | None:
    """None for an absent file. A frame has no bytes, and so matches no digest."""
    if not isinstance(path := registry.context.source(call), Path):
        return "a frame"
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _table_changes(registry: Registry, then: ReadTable, now: ReadTable, data: bytes) -> list[str]:
    from prespec.lock.inputs import Inputs
    from prespec_runtime.tables.shelf import read_early

    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch) / Path(then.path).name).write_bytes(data)
        old, new = read_early(then, registry.context.with_files({then.name: path})), read_early(now, registry.context)
        if old is None or new is None:
            return [] if old is new else [f"data {now.name}: it {'had' if old is None else 'has'} no rows"]
        snapshot = Inputs(registry.plan, registry.context, {then.name: old}).snapshots(frozen_only=False)[then.name]
        changes = Inputs(registry.plan, registry.context, {}).table_changes(new, snapshot, old)
    arrived = [f"data {now.name}: column {name} arrived" for name in sorted(new.specs.keys() - old.specs.keys())]
    return [*map(str, changes), *arrived]
