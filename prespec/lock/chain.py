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
from msgspec import UNSET, Meta, Struct, UnsetType

from prespec.files import without_repeats, write_together
from prespec_compiler.diagnostics import Code, Diagnostic, VerificationError, refusal
from prespec_compiler.plan import Plan
from prespec_runtime.amendments import Change
from prespec_runtime.results.cautions import CautionCode
from prespec_runtime.results.study import ClaimResult

_OUTSIDE_THE_DIGEST = "digest", "signature", "timestamp"
_PATIENCE = 30
FOLDED_BYTES = 8160
Verdicts = dict[str, dict[str, Any]]
"""By the name of each claim, its result as `results.json` has it."""


class Print(Struct, frozen=True, forbid_unknown_fields=True):
    """Of one column's values, in key order."""

    sha256: str
    sketch: Annotated[str, Meta(pattern="^([0-9a-f]{16}){0,5}$")] = ""
    digits: str | UnsetType = UNSET
    """The digest of what the doubles leave out of the cells, and empty if that is nothing. Version 1 lacks it."""

    @property
    def has_digits(self) -> bool:
        return self.digits is not UNSET

    def is_kept_in(self, now: "Print") -> bool:
        """Whether the column has the same values, as far as this print knows them."""
        return self.sha256 == now.sha256 and self.digits in (UNSET, now.digits)


class Keys(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Which rows a table had: the marks of their keys, `listed` or `folded`."""

    columns: tuple[str, ...]
    listed: bytes = b""
    folded: bytes = b""


class Wave(Struct, frozen=True, forbid_unknown_fields=True):
    """Reserved. The cells that one entry sealed: some columns, on some of a growing table's rows."""

    through: str
    """The latest value of the growing column among those rows."""
    rows: int
    keys: Keys | None
    columns: dict[str, Print]


class Snapshot(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    file_sha256: str
    rows: int
    columns: dict[str, Print]
    groups: dict[str, list[str]]
    keys: Keys | None = None
    waves: tuple[Wave, ...] = ()


class Trace(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Something in the folder or in git's history that weakens the registration. `place` is a file or a table."""

    code: CautionCode
    place: str
    columns: tuple[str, ...] = ()


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """`tables` and `matrices` are all that is locked from this entry on. `samples` adds to the earlier ones."""

    kind: Literal["lock", "amend", "sample", "run", "seal"]
    version: Literal[1, 2] = 1
    """Of the format. An entry keeps the form that it was written in, and so its digest."""
    digest: str
    previous: str | None
    clock: str
    prespec: str
    commit: str | None
    outcomes_present: bool
    traces: tuple[Trace, ...] = ()
    reason: str = ""
    changes: tuple[Change | str, ...] = ()
    """Records, or the sentences of version 1."""
    discarded: tuple[str, ...] = ()
    """The last digests of other locks that git's history holds."""
    signature: str | None = None
    timestamp: str | None = None
    plan: dict[str, Any] | None = None
    tables: dict[str, Snapshot]
    matrices: dict[str, Print | str]
    samples: dict[str, list[str]] = {}
    verdicts: Verdicts | None = None
    """Those of the first plan on the first values."""
    looks: tuple[str, ...] = ()
    """Reserved. The analyses that this run judged on new data."""
    sampled_after: str | None = None
    """Reserved. The digest of an entry whose rows the samples leave out. They then add to the earlier draws."""
    attachments: dict[str, str] = {}
    """Reserved. The digests of other files."""

    def matrix(self, file: str) -> Print:
        held = self.matrices[file]
        return Print(held) if isinstance(held, str) else held

    @property
    def claims(self) -> dict[str, ClaimResult] | None:
        claims: dict[str, ClaimResult] | None = msgspec.convert(
            self.verdicts, dict[str, ClaimResult] | None, strict=False
        )
        return claims

    @property
    def uses_reserved(self) -> bool:
        """Whether it records data that arrive over time, to which this release cannot hold a study."""
        has_waves = any(table.waves for table in self.tables.values())
        return self.kind == "seal" or has_waves or bool(self.looks or self.sampled_after or self.attachments)

    def computed_digest(self) -> str:
        record = {key: value for key, value in msgspec.to_builtins(self).items() if key not in _OUTSIDE_THE_DIGEST}
        return hashlib.sha256(rfc8785.dumps(record)).hexdigest()


class Lock(Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal["prespec-lock/1", "prespec-lock/2"]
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

    @property
    def since_amended(self) -> tuple[Entry, ...]:
        """The last version of the plan, and the entries after it."""
        return self.entries[self.entries.index(self.versions[-1]) :]

    @property
    def with_verdicts(self) -> Entry | None:
        """The entry that records the verdicts as registered."""
        return next((entry for entry in self.entries if entry.verdicts is not None), None)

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
            if entry.uses_reserved:
                raise broken(path, f"entry {number} of the lock is from a later release", "Upgrade prespec.")
            if not _is_of_its_version(entry, lock):
                raise ValueError(f"entry {number} does not have the form of its version")
            previous = entry.digest
        for version in range(len(lock.versions)):
            lock.plan(version)
    except (msgspec.ValidationError, ValueError, RecursionError) as error:
        raise broken(path, f"the lock is damaged, or from a later release: {error}") from None
    return lock


def _is_of_its_version(entry: Entry, lock: Lock) -> bool:
    if entry.version == 1:
        return entry.verdicts is None
    if lock.format == "prespec-lock/1" or (entry.claims is not None and entry.kind != "run"):
        return False

    prints = [
        *map(entry.matrix, entry.matrices),
        *(one for table in entry.tables.values() for one in table.columns.values()),
    ]
    has_digits = entry.plan is None or all(one.has_digits for one in prints)
    return has_digits and all(isinstance(change, Change) for change in entry.changes)


def _may_follow(earlier: tuple[Entry, ...], entry: Entry) -> bool:
    """Anyone can add an entry with a right digest. So only an amendment, which the report shows, may change anything."""
    last = earlier[-1]
    if (last.outcomes_present and not entry.outcomes_present) or entry.version < last.version:
        return False
    if entry.verdicts is not None and any(other.verdicts is not None for other in earlier):
        return False
    if entry.kind == "amend":
        return True
    return (
        entry.matrices == last.matrices
        and not entry.discarded
        and not entry.samples.keys() & drawn_since_amended(earlier)
        and all(_extends(entry, name, then) for name, then in last.tables.items())
        and (entry.version == 1 or all(column.has_digits for column in _new_prints(entry, last)))
    )


def _new_prints(entry: Entry, last: Entry) -> list[Print]:
    held = {(name, column) for name, table in last.tables.items() for column in table.columns}
    return [
        one
        for name, table in entry.tables.items()
        for column, one in table.columns.items()
        if (name, column) not in held
    ]


def _extends(entry: Entry, table: str, then: Snapshot) -> bool:
    now = entry.tables.get(table)
    if now is None or altered(then, now) or then.keys not in (None, now.keys):
        return False
    return entry.version == 1 or all(now.columns[name] == column for name, column in then.columns.items())


def drawn_since_amended(entries: tuple[Entry, ...]) -> set[str]:
    start = max(at for at, entry in enumerate(entries) if entry.plan is not None)
    return {name for entry in entries[start:] for name in entry.samples}


def altered(then: Snapshot, now: Snapshot | None) -> list[str]:
    """The columns and groups that are no longer held as they were."""
    if now is None or now.rows != then.rows:
        return [*then.columns, *then.groups]
    columns = [
        name for name, one in then.columns.items() if name not in now.columns or not one.is_kept_in(now.columns[name])
    ]
    return columns + [name for name, members in then.groups.items() if now.groups.get(name) != members]


def read(path: Path) -> Lock | None:
    try:
        return parse(path.read_bytes(), path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise broken(path, f"cannot read the lock: {error.strerror}") from None


def parse_if_sound(data: bytes, path: Path) -> Lock | None:
    """None for a damaged file, which was never a lock on which a run could rest."""
    try:
        return parse(data, path)
    except VerificationError:
        return None


def read_if_sound(path: Path) -> Lock | None:
    """None for a lock that is absent, unreadable or damaged. The commands that need it report its fault."""
    try:
        return read(path)
    except VerificationError:
        return None


def append(path: Path, known: Lock | None, entry: Entry, beside: Mapping[str, bytes] | None = None) -> Lock:
    """Add the entry, provided that the lock is still the one on which it was built.

    The files `beside` it go first, since a command that was killed can be repeated only until the lock has changed.
    """
    from filelock import FileLock

    lock = Lock("prespec-lock/2", (*(known.entries if known else ()), entry))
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
