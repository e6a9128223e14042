"""The lock file: entries that each hold the digest of the one before. See docs/lock.md."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import rfc8785
from msgspec import Meta, Struct

from prespec.files import without_repeats, write_together
from prespec_compiler.diagnostics import Code, Diagnostic, VerificationError, refusal
from prespec_compiler.plan import Plan
from prespec_runtime.results.cautions import CautionCode

_OUTSIDE_THE_DIGEST = "digest", "signature", "timestamp"
_PATIENCE = 30


class Print(Struct, frozen=True, forbid_unknown_fields=True):
    """Of one column's values, in key order."""

    sha256: str
    sketch: Annotated[str, Meta(pattern="^([0-9a-f]{16}){0,5}$")] = ""


class Snapshot(Struct, frozen=True, forbid_unknown_fields=True):
    file_sha256: str
    rows: int
    columns: dict[str, Print]
    groups: dict[str, list[str]]


class Trace(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Something in the folder or in git's history that weakens the registration. `place` is a file or a table."""

    code: CautionCode
    place: str
    columns: tuple[str, ...] = ()


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """`tables` and `matrices` are all that is locked from this entry on. `samples` adds to the earlier ones."""

    kind: Literal["lock", "amend", "sample", "run"]
    digest: str
    previous: str | None
    clock: str
    prespec: str
    commit: str | None
    outcomes_present: bool
    traces: tuple[Trace, ...] = ()
    reason: str = ""
    changes: tuple[str, ...] = ()
    discarded: tuple[str, ...] = ()
    """The last digests of other locks that git's history holds."""
    signature: str | None = None
    timestamp: str | None = None
    plan: dict[str, Any] | None = None
    tables: dict[str, Snapshot]
    matrices: dict[str, str]
    samples: dict[str, list[str]] = {}

    def computed_digest(self) -> str:
        record = {key: value for key, value in msgspec.to_builtins(self).items() if key not in _OUTSIDE_THE_DIGEST}
        return hashlib.sha256(rfc8785.dumps(record)).hexdigest()


class Lock(Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal["prespec-lock/1"]
    entries: Annotated[tuple[Entry, ...], Meta(min_length=1)]

    @property
    def head(self) -> Entry:
        return self.entries[-1]

    @property
    def versions(self) -> list[Entry]:
        """The registration, and then each amendment."""
        return [entry for entry in self.entries if entry.plan is not None]

    @property
    def samples(self) -> dict[str, list[str]]:
        return {name: keys for entry in self.entries for name, keys in entry.samples.items()}

    def plan(self, version: int = -1) -> Plan:
        return msgspec.convert(self.versions[version].plan, Plan)


def lock_path(spec: Path) -> Path:
    return spec.with_suffix(".lock")


def broken(path: Path, message: str, remedy: str = "Restore the lock from git, or from a copy.") -> VerificationError:
    return VerificationError(Diagnostic(Code.LOCK, message, remedy=remedy, place=str(path)))


def parse(data: bytes, path: Path) -> Lock:
    try:
        lock = msgspec.convert(json.loads(data, object_pairs_hook=without_repeats), Lock)
        previous = None
        for number, entry in enumerate(lock.entries, 1):
            in_order = entry.previous == previous and (entry.kind == "lock") == (number == 1)
            whole = (entry.plan is not None) == (entry.kind in ("lock", "amend"))
            if not (in_order and whole and entry.digest == entry.computed_digest()):
                raise broken(path, f"entry {number} of the lock was altered, or one before it was removed")
            if number > 1 and not _may_follow(lock.entries[: number - 1], entry):
                raise broken(path, f"entry {number} of the lock contradicts the ones before it")
            previous = entry.digest
        for version in range(len(lock.versions)):
            lock.plan(version)
    except (msgspec.ValidationError, ValueError, RecursionError) as error:
        raise broken(path, f"the lock is damaged, or from a later release: {error}") from None
    return lock


def _may_follow(earlier: tuple[Entry, ...], entry: Entry) -> bool:
    """Anyone can add an entry with a right digest. So only an amendment, which the report shows, may change anything."""
    last = earlier[-1]
    if last.outcomes_present and not entry.outcomes_present:
        return False
    if entry.kind == "amend":
        return True
    return (
        entry.matrices == last.matrices
        and not entry.discarded
        and not entry.samples.keys() & drawn_since_amended(earlier)
        and not any(altered(then, entry.tables.get(name)) for name, then in last.tables.items())
    )


def drawn_since_amended(entries: tuple[Entry, ...]) -> set[str]:
    start = max(at for at, entry in enumerate(entries) if entry.plan is not None)
    return {name for entry in entries[start:] for name in entry.samples}


def altered(then: Snapshot, now: Snapshot | None) -> list[str]:
    """The columns and groups that are no longer held as they were."""
    if now is None or now.rows != then.rows:
        return [*then.columns, *then.groups]
    digests = {name: column.sha256 for name, column in now.columns.items()}
    return [name for name, column in then.columns.items() if digests.get(name) != column.sha256] + [
        name for name, columns in then.groups.items() if now.groups.get(name) != columns
    ]


def read(path: Path) -> Lock | None:
    try:
        return parse(path.read_bytes(), path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise broken(path, f"cannot read the lock: {error.strerror}") from None


def append(path: Path, known: Lock | None, entry: Entry, beside: Mapping[str, bytes] | None = None) -> Lock:
    """Add the entry, provided that the lock is still the one on which it was built.

    The files `beside` it go first, since a command that was killed can be repeated only until the lock has changed.
    """
    from filelock import FileLock

    lock = Lock("prespec-lock/1", (*(known.entries if known else ()), entry))
    text = msgspec.json.format(msgspec.json.encode(lock), indent=1) + b"\n"
    name = hashlib.sha256(os.fsencode(path.resolve()) + os.fsencode(Path.home())).hexdigest()[:24]
    try:
        with FileLock(Path(tempfile.gettempdir()) / f"prespec-{name}.busy", timeout=_PATIENCE):
            if read(path) != known:
                raise broken(path, "another command changed the lock meanwhile", "Run this one again.")
            write_together(path.parent, {**(beside or {}), path.name: text})
    except OSError as error:
        message = f"cannot write the lock: {error.strerror or 'another command holds it'}"
        raise refusal(Code.FILE, message, "Make its folder writable, and try again.", place=str(path)) from None
    return lock
