"""The files that a folder or a pattern names."""

import fnmatch
import glob
import os
from pathlib import Path
from typing import NamedTuple

from prespec_compiler.diagnostics import Code, refusal

MAX_FILES = 100_000
_DATA = (".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson", ".dta", ".xlsx", ".xlsm")
_NOT_DATA = (".md", ".json", ".yaml", ".yml", ".log", ".crc", ".pdf", ".prespec", ".lock", ".py")
_NOTES = ("readme", "license", "licence")


class Partition(NamedTuple):
    path: Path
    name: str
    """From the folder on, with forward slashes."""
    real_path: Path


def is_partitioned(path: object) -> bool:
    """A file whose own name has a `*` is still a file."""
    return isinstance(path, Path) and (path.is_dir() or (not path.exists() and bool({"*", "?"} & set(_split(path)[1]))))


def is_in_table(file: Path, source: Path) -> bool:
    """Whether a file of this name would be read from a table's source: a file, a folder or a pattern. Both are absolute."""
    if file == source:
        return True
    if _is_aside(file.name) or not file.name.lower().removesuffix(".gz").endswith(_DATA):
        return False
    pattern = source.as_posix().replace("[", "[[]").replace("**/", "*")
    return any(fnmatch.fnmatchcase(path.as_posix(), pattern) for path in (file, *file.parents))


def title(path: Path) -> str:
    """What messages and reports call the table."""
    root, pattern = _split(path)
    return f"{root.resolve().name}/{pattern}"


def below_the_folder(name: str) -> str:
    """Of a partition's name. Results name rows by this, so that a copy of the folder gives the same ones."""
    return name.partition("/")[2]


def partitions(path: Path) -> list[Partition]:
    """In the order of their names. Hidden files, and those that start with `_` as Spark's markers do, are left out."""
    root, pattern = _split(path)
    names = _matching(root, pattern) if pattern else []
    found = {name for name in names if not (root / name).is_dir()}
    for folder in [name for name in names if name not in found] if pattern else [""]:
        found |= {name for name in _below(root, folder) if _is_data(root / name)}
    if len(found) > MAX_FILES:
        message = f"`{title(path)}` has more than {MAX_FILES:,} files"
        raise refusal(Code.LIMIT, message, "Merge them into larger ones.", place=str(path))
    top = root.resolve().name
    files = [Partition(root / name, f"{top}/{name}", (root / name).resolve()) for name in sorted(found)]
    _require_distinct(files)
    return files


def _split(path: Path) -> tuple[Path, str]:
    """The last folder that exists, and the rest."""
    root = next(folder for folder in (path, *path.parents) if folder.is_dir() or folder == folder.parent)
    return root, "/".join(path.relative_to(root).parts)


def _matching(root: Path, pattern: str) -> list[str]:
    names = glob.glob(pattern.replace("[", "[[]"), root_dir=root, recursive=True)  # noqa: PTH207
    marked = (
        name for name in map(Path, names) if pattern.startswith("_") or "/_" in pattern or not _is_aside(*name.parts)
    )
    return [name.as_posix() for name in marked]


def _below(root: Path, folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        message = f"cannot read the folder `{Path(error.filename).name}`: {error.strerror}"
        raise refusal(Code.FILE, message, "Make it readable, or move it out.", place=error.filename)

    found = []
    for place, folders, files in os.walk(root / folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not _is_aside(name)]
        found += [Path(place, name).relative_to(root).as_posix() for name in files if not _is_aside(name)]
        if len(found) > MAX_FILES:
            break
    return found


def _is_data(path: Path) -> bool:
    """Of a file in a folder. A backup, say, must be neither counted twice nor passed over in silence."""
    name = Path(path.name.lower().removesuffix(".gz"))
    if name.suffix not in (*_DATA, *_NOT_DATA) and name.stem not in _NOTES:
        message, remedy = (
            f"cannot tell whether `{path.name}` is part of the table",
            "Move it out, or use a pattern such as `*.csv`.",
        )
        raise refusal(Code.FILE, message, remedy, place=str(path))
    return name.suffix in _DATA


def _is_aside(*names: str) -> bool:
    return any(name.startswith((".", "_", "~$")) and name != ".." for name in names)


def _require_distinct(files: list[Partition]) -> None:
    """Two names for one file, or one name in two formats."""
    seen: dict[object, str] = {}
    for file in files:
        stem = file.name.removesuffix(".gz")
        stem = stem.rpartition(".")[0] if stem.lower().endswith(_DATA) else stem
        for mark in (file.real_path, stem):
            if (first := seen.setdefault(mark, file.name)) != file.name:
                message = f"`{file.name}` and `{first}` look like the same rows, which would count twice"
                raise refusal(Code.FILE, message, "Remove one, or name the files with a pattern.", place=file.name)
