"""The files that prespec keeps: written so that a failure loses nothing, and read so that they mean one thing."""

import os
import shutil
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from prespec_compiler.diagnostics import Code, PrespecError, listing, refusal

WRITING = threading.Lock()
"""Whoever ends the process early takes this first."""
_AS_THEY_WERE = "The folder's files are as they were."


def write_together(folder: Path, contents: Mapping[str, bytes], obsolete: Iterable[str] = ()) -> None:
    """Ctrl-C takes effect before or after: Python interrupts only the main thread, which waits for the one that writes."""

    def write() -> None:
        with WRITING:
            _write(folder, contents, obsolete)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(write).result()


def _write(folder: Path, contents: Mapping[str, bytes], obsolete: Iterable[str]) -> None:
    """Put every file on disk under a temporary name. Only then remove the obsolete, and move the new into place."""
    drafts = {path: _temporary(path) for path in map(folder.joinpath, contents)}
    targets = [*map(folder.joinpath, obsolete), *drafts]
    # The last change is never undone.
    copies = {path: _temporary(path) for path in targets[:-1] if os.path.lexists(path)}
    try:
        for (target, draft), data in zip(drafts.items(), contents.values(), strict=True):
            _write_draft(target, draft, data)
        for target, copy in copies.items():
            try:
                shutil.copy2(target, copy, follow_symlinks=False)
            except PermissionError as error:
                raise _irreplaceable(target, error, _AS_THEY_WERE) from None
        _change_all(targets, drafts, copies)
    except OSError as error:
        remedy = "Choose another folder, or make room in this one."
        raise refusal(Code.FILE, f"cannot write to `{folder}`: {error.strerror}", remedy, place=str(folder)) from None
    finally:
        for temporary in (*drafts.values(), *copies.values()):
            with suppress(OSError):
                temporary.unlink()


def _temporary(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")


def _write_draft(target: Path, draft: Path, data: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir():
        raise IsADirectoryError(0, f"{target.name} is a folder")

    with draft.open("xb") as file:
        if target.exists():
            shutil.copymode(target, draft)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _change_all(targets: list[Path], drafts: Mapping[Path, Path], copies: Mapping[Path, Path]) -> None:
    """Or none: Windows will not replace or remove a file that is open in Excel, and says so only when that is tried."""
    for done, target in enumerate(targets):
        try:
            _put(drafts.get(target), target)
        except OSError as error:
            state = _undo(targets[:done], copies)
            raise _irreplaceable(target, error, state) from None


def _irreplaceable(target: Path, error: OSError, state: str) -> PrespecError:
    message = f"cannot replace `{target.name}`: {error.strerror}"
    remedy = "If the file is open in another program, such as Excel, close it. Then repeat the command."
    return refusal(Code.FILE, message, remedy, place=str(target), reason=state)


def _undo(changed: list[Path], copies: Mapping[Path, Path]) -> str:
    """Put the earlier files back, and say whether that worked."""
    stuck = []
    for target in changed:
        try:
            _put(copies.get(target), target)
        except OSError:
            stuck.append(target.name)
    return f"{listing(stuck)} could not be put back." if stuck else _AS_THEY_WERE


def _put(source: Path | None, target: Path) -> None:
    """Without a source, the target is removed."""
    if source is None:
        target.unlink(missing_ok=True)
    else:
        source.replace(target)


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For json's `object_pairs_hook`: two readers of a repeated key could see two values."""
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return record
