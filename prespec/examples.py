"""What `prespec init` starts from: an example study, or a data file."""

from importlib.resources import files
from pathlib import Path

from prespec.files import write_together
from prespec_compiler.diagnostics import Code, listing, refusal
from prespec_compiler.tables import encoding_named


def templates() -> list[str]:
    return sorted(
        entry.name for entry in files("prespec_specs").iterdir() if (entry / f"{entry.name}.prespec").is_file()
    )


def copy_template(name: str, folder: Path) -> Path:
    """Write the example into the folder, and give the path of its spec. Nothing is ever overwritten."""
    entries = (files("prespec_specs") / name).iterdir()
    contents = {entry.name: entry.read_bytes() for entry in entries if entry.is_file()}
    if taken := sorted(file for file in contents if (folder / file).exists()):
        message = f"`{folder}` already has {listing(taken)}"
        raise refusal(Code.FILE, message, f"Name another folder: `prespec init {name} FOLDER`.", place=str(folder))
    write_together(folder, contents)
    return folder / f"{name}.prespec"


def draft_data(path: Path, *, sheet: str | None = None, encoding: str = "utf-8") -> str:
    """A `data` block for the file. Neither it nor an error shows a cell."""
    from prespec_runtime.concealment import concealing
    from prespec_runtime.tables.drafting import draft

    if (known := encoding_named(encoding)) is None:
        remedy = "Use a name such as utf-8, utf-16, cp1252 or latin-1."
        raise refusal(Code.FILE, f"there is no encoding `{encoding}`", remedy, place=path.name)
    return concealing((), lambda: draft(path, sheet, known))
