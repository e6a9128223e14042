"""The files that prespec keeps: written so that a failure loses nothing, and read so that they mean one thing."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from prespec_compiler.diagnostics import Code, refusal

OUTPUTS = "certificate.json", "results.json", "report.html"


def write_together(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Put every file on disk under a temporary name, and only then move them all into place."""
    drafts = {folder / name: folder / f".{name}.{os.urandom(6).hex()}.tmp" for name in contents}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for (target, draft), data in zip(drafts.items(), contents.values(), strict=True):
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
