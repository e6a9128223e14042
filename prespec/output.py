"""The folder that a run writes: its formats, and which of its files are prespec's."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from prespec.extras import require
from prespec.files import write_together
from prespec_compiler.diagnostics import Code, PrespecError, did_you_mean, listing, refusal
from prespec_runtime.results.study import Results

if TYPE_CHECKING:
    from prespec_reports.document import Document, Table


class Format(NamedTuple):
    title: str
    place: str
    """A file's name, or a pattern for a file for each table."""


CERTIFICATE, RESULTS = "certificate.json", "results.json"
FORMATS = {
    "html": Format("Report", "report.html"),
    "md": Format("Markdown", "report.md"),
    "pdf": Format("PDF", "report.pdf"),
    "csv": Format("CSV", "tables/table-*.csv"),
    "latex": Format("LaTeX", "tables/table-*.tex"),
}
OPTIONAL = tuple(FORMATS)[1:]

_TABLE_NAME = re.compile(r"table-[0-9]{2,}(-[a-z0-9]+)*\.(csv|tex)")
_LEDGER = "tables/.written"
"""The digest and the name of each table's file. Only a file that still matches its line is ever removed."""
_LONGEST_SLUG = 48
_MARK = re.compile(rb'"prespec-(?:results|certificate)/|Made by prespec')
"""Found in every record and every report."""


def files_of(name: str, folder: Path) -> list[str]:
    """The files in the folder that are named as this format's are."""
    place = FORMATS[name].place
    paths = (path for path in folder.glob(place) if path.name == place or _TABLE_NAME.fullmatch(path.name))
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def formats_held(folder: Path) -> list[str]:
    return [name for name in FORMATS if name == "html" or files_of(name, folder)]


def own_files(folder: Path) -> list[str]:
    drawn = [file for name in FORMATS for file in files_of(name, folder)]
    return [CERTIFICATE, RESULTS, *drawn, *[_LEDGER] * (folder / _LEDGER).is_file()]


def formats_due(folder: Path, asked: Iterable[str]) -> list[str]:
    """The formats that were asked for and those that the folder holds, once it is clear that they can be written."""
    asked = [asked] if isinstance(asked, str) else list(asked)
    for name in (str(name) for name in asked if name not in FORMATS):
        remedy = did_you_mean(name, OPTIONAL) or f"The formats are {listing(OPTIONAL)}."
        raise refusal(Code.UNKNOWN_NAME, f"there is no format `{name}`", remedy, place=str(folder))
    unasked = [name for name in formats_held(folder) if name not in ("html", *asked)]
    _spare_foreign_files(folder, unasked)
    due = [name for name in FORMATS if name in ("html", *asked, *unasked)]
    if "pdf" in due:
        try:
            require("typst", "pdf")
        except PrespecError as error:
            if "pdf" in asked:
                raise
            fault = error.diagnostics[0]
            message = f"report.pdf must be drawn again, and {fault.message}"
            raise refusal(fault.code, message, f"{fault.remedy} Or delete report.pdf.", place=str(folder)) from None
    return due


def _spare_foreign_files(folder: Path, unasked: list[str]) -> None:
    """A run replaces its own three files however damaged they are, as long as one of the two records is prespec's."""
    is_own = any(_is_marked(folder / file) for file in (RESULTS, CERTIFICATE))
    always = () if is_own else (RESULTS, CERTIFICATE, FORMATS["html"].place)
    foreign = {file: "" for file in always if (folder / file).is_file() and not _is_marked(folder / file)}
    for name in unasked:
        file = files_of(name, folder)[0]
        if not is_own or (file == FORMATS[name].place and not _is_marked(folder / file)):
            foreign[file] = f" To replace it, give `--format {name}`."
    if foreign:
        file, otherwise = next(iter(foreign.items()))
        message = f"`{file}` is named as prespec's output is, and does not look like it"
        raise refusal(Code.FILE, message, f"Move it or choose another folder.{otherwise}", place=str(folder))


def _is_marked(path: Path) -> bool:
    with suppress(OSError):
        return bool(_MARK.search(path.read_bytes()))
    return False


def draw(name: str, document: "Document") -> dict[str, bytes]:
    """One format's files. Each renderer is imported only if it is needed."""
    place = FORMATS[name].place
    match name:
        case "html":
            from prespec_reports.html import render_html

            return {place: render_html(document).encode()}
        case "md":
            from prespec_reports.markdown import render_markdown

            return {place: render_markdown(document).encode()}
        case "pdf":
            from prespec_reports.pdf import render_pdf

            return {place: render_pdf(document).data}
        case "csv":
            from prespec_reports.spreadsheet import render_csv

            return {file: render_csv(table) for file, table in _tables(place, document).items()}
        case _:
            from prespec_reports.latex import render_latex

            return {file: render_latex(table).encode() for file, table in _tables(place, document).items()}


def _tables(place: str, document: "Document") -> "dict[str, Table]":
    from prespec_reports.document import Table, walk

    def stem(table: Table) -> str:
        letters = unicodedata.normalize("NFKD", table.title).encode("ascii", "ignore").decode().lower()
        return "-".join([f"{table.number:02}", *re.findall("[a-z0-9]+", letters[:_LONGEST_SLUG])])

    return {place.replace("*", stem(block)): block for block in walk(document.sections) if isinstance(block, Table)}


def write(folder: Path, results: Results, asked: Iterable[str], records: Mapping[str, bytes]) -> list[str]:
    """Write the records and every format that is due, or nothing. Gives those formats."""
    from prespec.reporting import document

    due, shown = formats_due(folder, asked), document(results)
    contents = {**records, **{file: data for name in due for file, data in draw(name, shown).items()}}
    obsolete = [file for file in _tables_written(folder) if file not in contents]
    if ledger := "".join(_entry(file, data) for file, data in contents.items() if file.startswith("tables/")):
        contents[_LEDGER] = ledger.encode()
    write_together(folder, contents, obsolete)
    return due


def nonsense() -> tuple[type[Exception], ...]:
    """What reading or drawing may raise if results were edited, since they then need not make sense."""
    from jinja2 import UndefinedError

    builtin = ArithmeticError, LookupError, ValueError, TypeError, AttributeError, RecursionError
    return *builtin, msgspec.DecodeError, UndefinedError


def redraw(folder: Path, asked: Iterable[str]) -> list[str]:
    """Draw the folder's formats from its results.json, which is taken on trust."""
    path, remedy = folder / RESULTS, "Give a folder that `prespec run` wrote."
    try:
        return write(folder, Results.from_json(path.read_bytes()), asked, {})
    except OSError as error:
        raise refusal(Code.FILE, f"cannot read {RESULTS}: {error.strerror}", remedy, place=str(path)) from None
    except nonsense() as error:
        message = f"{RESULTS} is not a file of results that this version can draw ({error})"
        raise refusal(Code.FILE, message, remedy, place=str(path)) from None


def with_unix_lines(data: bytes) -> bytes:
    """Git may change a text file's line ends, which is no change to what it says."""
    return data.replace(b"\r\n", b"\n")


def _entry(file: str, data: bytes) -> str:
    return f"{hashlib.sha256(with_unix_lines(data)).hexdigest()} {file}\n"


def _tables_written(folder: Path) -> list[str]:
    """The tables that prespec wrote here, and that nobody has edited."""
    found = []
    for file in (*files_of("csv", folder), *files_of("latex", folder)):
        with suppress(OSError):
            if _entry(file, (folder / file).read_bytes()).encode() in with_unix_lines((folder / _LEDGER).read_bytes()):
                found.append(file)
    return found
