"""The files that prespec keeps: written so that a failure loses nothing, and read so that they mean one thing."""

import os
import shutil
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from prespec_compiler.diagnostics import Code, refusal

WRITING = threading.Lock()
"""Whoever ends the process early takes this first."""


def write_together(folder: Path, contents: Mapping[str, bytes], obsolete: Iterable[str] = ()) -> None:
    """Ctrl-C takes effect before or after: Python interrupts only the main thread, which waits for the one that writes."""

    def write() -> None:
        with WRITING:
            _write(folder, contents, obsolete)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(write).result()


def _write(folder: Path, contents: Mapping[str, bytes], obsolete: Iterable[str]) -> None:
    """Put every file on disk under a temporary name. Only then move them all into place, and remove the obsolete."""
    drafts = {
        path: path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp") for path in map(folder.joinpath, contents)
    }
    try:
        for (target, draft), data in zip(drafts.items(), contents.values(), strict=True):
            target.parent.mkdir(parents=True, exist_ok=True)
            if target.is_dir():
                raise IsADirectoryError(0, f"{target.name} is a folder")
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        for target, draft in drafts.items():
            draft.replace(target)
        for name in obsolete:
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        remedy = "Choose another folder, or make room in this one."
        raise refusal(Code.FILE, f"cannot write to `{folder}`: {error.strerror}", remedy, place=str(folder)) from None
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For json's `object_pairs_hook`: two readers of a repeated key could see two values."""
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return record
