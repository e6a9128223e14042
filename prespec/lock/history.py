"""What git knows. Outside a repository, or without git, it knows nothing."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from prespec.lock.chain import Lock, parse
from prespec_compiler.diagnostics import VerificationError


def _git(folder: Path, *arguments: str) -> bytes | None:
    """Plumbing commands alone, which run nothing that a repository configures and fetch nothing."""
    environment = os.environ | {"GIT_NO_LAZY_FETCH": "1", "GIT_LITERAL_PATHSPECS": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True, check=False)
    except OSError:
        return None
    return None if done.returncode else done.stdout


def commit(folder: Path, revision: str = "HEAD") -> str | None:
    found = _git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return found.decode().strip() if found else None


def is_shallow(folder: Path) -> bool:
    return (_git(folder, "rev-parse", "--is-shallow-repository") or b"").strip() == b"true"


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
    """Each commit of the current branch that changed the file, with its content, the latest first."""
    folder, name = _located(path)
    for at in (_git(folder, "rev-list", "--full-history", "HEAD", "--", name) or b"").decode().split():
        if (data := content(path, at)) is not None:
            yield at, data


def other_locks(path: Path, lock: Lock | None) -> dict[str, str]:
    """Locks in the history that this one neither continues nor owns up to: each one's last digest, and its commit."""
    known = {digest for entry in (lock.entries if lock else ()) for digest in (entry.digest, *entry.discarded)}
    found = {}
    for at, data in versions(path):
        try:
            found[parse(data, path).head.digest] = at
        except VerificationError:  # A damaged file was never a lock on which a run could rest.
            continue
    return {digest: at for digest, at in found.items() if digest not in known}
