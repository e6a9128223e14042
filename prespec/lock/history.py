"""One file's versions on the current branch.

Where git cannot answer, there are none. `precedents` reads the whole repository, and reports what it could not read.
"""

from collections.abc import Iterator
from pathlib import Path

from prespec.lock.chain import Entry, Lock, parse_if_sound
from prespec.lock.git import GitError, git


def _git(folder: Path, *arguments: str) -> bytes | None:
    try:
        return git(folder, *arguments)
    except GitError:
        return None


def commit(folder: Path, revision: str = "HEAD") -> str | None:
    found = _git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return found.decode().strip() if found else None


def _located(path: Path) -> tuple[Path, str]:
    """The nearest folder that still exists, and the way from there."""
    folder = next((parent for parent in path.parents if parent.is_dir()), path.parent)
    return folder, path.relative_to(folder).as_posix()


def content(path: Path, at: str) -> bytes | None:
    folder, name = _located(path)
    return _git(folder, "cat-file", "blob", f"{at}:./{name}")


def is_folder(path: Path, at: str) -> bool:
    folder, name = _located(path)
    return _git(folder, "cat-file", "-t", f"{at}:./{name}") == b"tree\n"


def versions(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each commit that changed the file, with its content, the latest first. A link's target follows the link."""
    for file in [path, path.resolve()] if path.is_symlink() else [path]:
        folder, name = _located(file)
        for at in (_git(folder, "rev-list", "--full-history", "HEAD", "--", name) or b"").decode().split():
            if (data := content(file, at)) is not None:
                yield at, data


def known_digests(lock: Lock | None) -> set[str]:
    """Those of the lock's entries, and of the locks that it says were discarded."""
    return {digest for entry in (lock.entries if lock else ()) for digest in (entry.digest, *entry.discarded)}


def accounts_for(lock: Lock | None, other: Lock) -> bool:
    """Whether the lock continues the other, or owns up to it. Two authors may each have recorded the same run or draw."""
    if other.head.digest in known_digests(lock):
        return True
    if lock is None or len(other.entries) > len(lock.entries):
        return False
    return all(map(_records_the_same, lock.entries, other.entries))


def _records_the_same(one: Entry, other: Entry) -> bool:
    return one.digest == other.digest or (one.plan is None and _record(one) == _record(other))


def _record(entry: Entry) -> object:
    """Without when, where and from which bytes it was made."""
    tables = {name: (table.columns, table.groups) for name, table in entry.tables.items()}
    verdicts = {name: claim.verdict for name, claim in (entry.claims or {}).items()}
    return entry.kind, entry.outcomes_present, entry.traces, entry.samples, tables, verdicts


def other_locks(path: Path, lock: Lock | None) -> dict[str, str]:
    """Locks in the history that this one neither continues nor owns up to: each one's last digest, and its commit."""
    found = {}
    for at, data in versions(path):
        other = parse_if_sound(data, path)
        if other and not accounts_for(lock, other):
            found[other.head.digest] = at
    return found
