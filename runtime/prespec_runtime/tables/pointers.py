"""The small files and links that Git LFS and git-annex leave in place of data that have not been fetched."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from prespec_compiler.diagnostics import Code, refusal

_LONGEST = 1024


class Store(NamedTuple):
    name: str
    fetch: str
    pointer: re.Pattern[bytes]


_STORES = (
    Store("Git LFS", "git lfs pull", re.compile(rb"version https://(git-lfs|hawser)\.github\.com/spec/")),
    Store("git-annex", "git annex get", re.compile(rb"(/|(\.\./)*\.git/(modules/\S+/)?)annex/objects/")),
)


def store_of(path: Path) -> Store | None:
    """The store that holds the file's data, if the file only points to them."""
    content = b""
    with suppress(OSError, ValueError):
        if path.is_symlink() and not path.exists():
            content = bytes(path.readlink())
        elif path.is_file() and path.stat().st_size < _LONGEST:
            content = path.read_bytes()
    return next((store for store in _STORES if store.pointer.match(content)), None)


def refuse_pointer(path: Path, name: str) -> None:
    if store := store_of(path):
        message = f"`{name}` is a {store.name} pointer, and not the data"
        remedy = f"Install {store.name}, and run `{store.fetch}` in the repository."
        raise refusal(Code.FILE, message, remedy, place=str(path))
