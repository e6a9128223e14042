"""Read a git repository, with plumbing commands that run nothing that it configures and fetch nothing."""

import os
import subprocess
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

_SETTINGS = {
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": os.devnull,
    "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
}
_REGULAR_FILE = "100"


class GitError(Exception):
    """Git could not answer. The message is the cause."""


def git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    """The output of a command. Of git's variables only its configuration is inherited, so `folder` picks the repository."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
    }
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=inherited | _SETTINGS, input=given, capture_output=True, check=False
        )
    except OSError as error:
        raise GitError(f"git cannot be run ({error.strerror})") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        cause = next((line for line in lines if line.startswith("fatal")), f"exit code {done.returncode}")
        raise GitError(f"git failed ({cause})")
    return done.stdout


class Commit(NamedTuple):
    time: int
    parents: list[str]


class FileVersion(NamedTuple):
    """A file's content, from the commit that gave it that content."""

    commit: str
    path: Path
    blob: str


class Repository:
    """Every commit that any branch, tag or stash reaches. `gaps` gains the cause of whatever cannot be read."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.gaps: list[str] = []

    @staticmethod
    def around(folder: Path) -> "Repository | None":
        """The nearest one. Git is not asked, since it fails alike where there is none and where it refuses to read one."""
        real = folder.resolve()
        return next((Repository(root) for root in (real, *real.parents) if os.path.lexists(root / ".git")), None)

    def _ask(self, *arguments: str, given: bytes = b"") -> bytes:
        try:
            return git(self.root, *arguments, given=given)
        except GitError as error:
            self.gaps.append(str(error))
            return b""

    @cached_property
    def commits(self) -> dict[str, Commit]:
        """Each before its parents."""
        if self._ask("rev-parse", "--is-shallow-repository").strip() == b"true":
            self.gaps.append("this clone is shallow (run `git fetch --unshallow`)")

        commits = {}
        for line in self._ask("rev-list", "--all", "--topo-order", "--parents", "--timestamp").decode().splitlines():
            time, name, *parents = line.split()
            commits[name] = Commit(int(time), parents)
        return commits

    @cached_property
    def files(self) -> list[FileVersion]:
        """Each file that a commit added or changed."""
        names = "".join(f"{name}\n" for name in self.commits).encode()
        options = "--stdin", "-r", "--root", "-m", "-z", "--no-renames", "--no-abbrev"
        fields = iter(self._ask("diff-tree", *options, given=names).split(b"\0"))

        versions, commit = [], ""
        for field in fields:
            if not field.startswith(b":"):
                commit = field.decode()
                continue
            _, mode, _, blob, _ = field.decode().split()
            path = self.root / os.fsdecode(next(fields))
            if mode.startswith(_REGULAR_FILE):
                versions.append(FileVersion(commit, path, blob))
        return versions

    def content(self, version: FileVersion) -> bytes | None:
        try:
            return git(self.root, "cat-file", "blob", version.blob)
        except GitError:
            self.gaps.append(f"this clone lacks a version of {self.name(version)} (clone it without `--filter`)")
            return None

    def blob_of(self, file: Path) -> str:
        """The name under which git would store these very bytes."""
        return self._ask("hash-object", "--no-filters", "--", str(file.resolve())).decode().strip()

    def name(self, version: FileVersion) -> str:
        return version.path.relative_to(self.root).as_posix()

    def ancestors(self, commits: Iterable[str]) -> set[str]:
        """These commits, as far as they are here, and all that came before them."""
        found, waiting = set(), list(commits)
        while waiting:
            if (name := waiting.pop()) in self.commits and name not in found:
                found.add(name)
                waiting += self.commits[name].parents
        return found

    def descendants(self, commits: Iterable[str]) -> set[str]:
        """These commits, and all that came after them."""
        found = set(commits)
        for name, commit in reversed(self.commits.items()):
            if not found.isdisjoint(commit.parents):
                found.add(name)
        return found

    @cached_property
    def current_branch(self) -> set[str]:
        return self.ancestors(self._ask("rev-list", "--max-count=1", "--ignore-missing", "HEAD").decode().split())
