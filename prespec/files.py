"""Write files so that a failure loses nothing."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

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
