"""Read a git repository, with plumbing commands that run nothing that it configures and fetch nothing."""

import io
import os
import subprocess
from collections.abc import Iterable, Iterator, Sequence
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
_REGULAR_FILE, _LINK = "100", "120"
_OBJECTS_AT_ONCE = 100


class GitError(Exception):
    """Git could not answer. The message is the cause."""


def git(folder: Path, *arguments: str, given: bytes = b"", is_root: bool = False) -> bytes:
    """The output of a command. Of git's variables only its configuration is inherited, so `folder` picks the repository."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
    }
    settings = _SETTINGS | ({"GIT_CEILING_DIRECTORIES": str(folder.parent)} if is_root else {})
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=inherited | settings, input=given, capture_output=True, check=False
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
    """When it was committed, or last rebased."""
    written: int
    parents: list[str]


class FileVersion(NamedTuple):
    """A file's content, from the commit that gave it that content."""

    commit: str
    path: Path
    blob: str
    is_link: bool


class Repository:
    """Every commit that any branch, tag or stash reaches. `gaps` gains the cause of whatever cannot be read."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.gaps: list[str] = []

    @staticmethod
    def around(*paths: Path) -> list["Repository"]:
        """All that enclose any of these, by way of a link or not.

        Git is not asked, since it fails alike where there is none and where it refuses to read one.
        """
        ways = (way for path in paths for way in (path.resolve(), Path(os.path.abspath(path))))  # noqa: PTH100
        folders = dict.fromkeys(folder.resolve() for way in ways for folder in (way, *way.parents))
        return [Repository(folder) for folder in folders if os.path.lexists(folder / ".git")]

    def _ask(self, *arguments: str, given: bytes = b"") -> bytes:
        try:
            return git(self.root, *arguments, given=given, is_root=True)
        except GitError as error:
            self.gaps.append(str(error))
            return b""

    @cached_property
    def commits(self) -> dict[str, Commit]:
        """Each before its parents."""
        if self._ask("rev-parse", "--is-shallow-repository").strip() == b"true":
            self.gaps.append("this clone is shallow (run `git fetch --unshallow`)")

        # `--all` has the latest stash alone.
        stashes = self._ask("rev-list", "--walk-reflogs", "--ignore-missing", "refs/stash", "--")
        options = "--all", "--stdin", "--topo-order", "--format=%ct %at %P"
        lines = self._ask("rev-list", *options, given=stashes).decode().splitlines()

        commits = {}
        for heading, line in zip(lines[::2], lines[1::2], strict=True):
            time, written, *parents = line.split(" ")
            commits[heading.split()[1]] = Commit(int(time or 0), int(written or 0), list(filter(None, parents)))
        return commits

    @cached_property
    def files(self) -> list[FileVersion]:
        """Each file that a commit added or changed, the latest first. A merge has those that no parent had."""
        names = "".join(f"{name}\n" for name in self.commits).encode()
        options = "--stdin", "-r", "--root", "-c", "--raw", "-z", "--no-renames", "--no-abbrev"
        fields = iter(self._ask("diff-tree", *options, given=names).split(b"\0"))

        versions, commit = [], ""
        paths: dict[bytes, Path] = {}
        for field in fields:
            if not field.startswith(b":"):
                commit = field.decode()
                continue
            # The modes of the parents and of the commit, their blobs, and a status.
            parts, name = field.decode().split(), next(fields)
            mode, blob = parts[len(parts) // 2 - 1], parts[-2]
            if name not in paths:
                paths[name] = self.root / os.fsdecode(name)
            if mode.startswith((_REGULAR_FILE, _LINK)):
                versions.append(FileVersion(commit, paths[name], blob, mode.startswith(_LINK)))
        return versions

    @cached_property
    def versions(self) -> dict[Path, list[FileVersion]]:
        """The same, by path."""
        by_path: dict[Path, list[FileVersion]] = {}
        for version in self.files:
            by_path.setdefault(version.path, []).append(version)
        return by_path

    def contents(self, versions: Sequence[FileVersion]) -> Iterator[tuple[FileVersion, bytes]]:
        """Of those that this clone has."""
        for start in range(0, len(versions), _OBJECTS_AT_ONCE):
            some = versions[start : start + _OBJECTS_AT_ONCE]
            try:
                names = "".join(f"{version.blob}\n" for version in some).encode()
                stream = io.BytesIO(git(self.root, "cat-file", "--batch", given=names, is_root=True))
            except GitError:  # Some releases of git give up at an object that a partial clone lacks.
                stream = io.BytesIO()

            for version in some:
                match stream.readline().split():
                    case [_, b"blob", size]:
                        yield version, stream.read(int(size))
                        stream.readline()
                    case _:
                        self.gaps.append("this clone lacks earlier versions of files (clone it without `--filter`)")

    def blobs_of(self, file: Path) -> set[str]:
        """The names under which git would store this file: as it is, and with its line ends converted."""
        content = file.read_bytes()
        plain = content.replace(b"\r\n", b"\n")
        return {self._ask("hash-object", "--stdin", given=form).decode().strip() for form in {content, plain}}

    def has(self, commit: str, path: Path) -> bool:
        return bool(self._ask("ls-tree", commit, "--", str(path.relative_to(self.root))))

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
