"""The last part of `verify`: once the results hold, each format in the folder must be what they draw as."""

import re
import shlex
from pathlib import Path

from prespec.extras import require
from prespec.output import FORMATS, draw, files_of, formats_held, nonsense, own_files, with_unix_lines
from prespec.reporting import document
from prespec.version import VERSION
from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, VerificationError, counted, listing
from prespec_reports.document import Document
from prespec_runtime.results.study import Results

_HOLD = "the results hold, but"
_VERSION, _DIGEST = re.compile(r"[0-9][0-9a-z.+]{0,39}"), re.compile("[0-9a-f]{64}")
_WORD = re.compile(r"[\w.+!-]{1,80}")
_TYPST = re.compile(rb"/Creator ?\((Typst [\w.-]{1,20})\)")


class _Differs(Exception):
    """A file is not what the results draw as."""

    def __init__(self, file: str, fault: str = "", remedy: str = "") -> None:
        self.file = file
        self.fault = fault or f"{file} does not say what results.json says"
        self.remedy = remedy


def checked_formats(folder: Path, results: Results) -> list[str]:
    """Says which files were checked and which were not, or raises `VerificationError`."""
    shown, checked = document(results), []
    try:
        for name in formats_held(folder):
            if name == "pdf":
                _check_pdf(folder, shown)
            else:
                _check_text(name, folder, shown)
            place, title = FORMATS[name].place, FORMATS[name].title
            checked.append(counted(len(files_of(name, folder)), f"{title} table") if "*" in place else place)
    except _Differs as difference:
        raise _explained(difference, folder, results.provenance.prespec) from None
    said = [f"The report says what the results say, in {listing(checked, '')}."]
    if others := _other_files(folder):
        said.append(f"NOT CHECKED: {listing(others)}, which prespec did not write.")
    return said


def html_agrees(folder: Path, results: Results) -> bool:
    try:
        _check_text("html", folder, document(results))
    except _Differs:
        return False
    except nonsense():
        return False
    return True


def check_stamps(folder: Path, results: Results) -> None:
    """A new run cannot confirm these, and the report or a message prints them. So they must not be able to hold a sentence."""
    made = results.provenance
    digests = made.spec_sha256, *(file.sha256 for file in results.inputs)
    words = *made.environment, *made.environment.values()
    if not (
        _VERSION.fullmatch(made.prespec) and all(map(_DIGEST.fullmatch, digests)) and all(map(_WORD.fullmatch, words))
    ):
        message = "the output was altered: in results.json, a version or a file's digest is some other text"
        raise _failure(Code.ALTERED_OUTPUT, message, "Do not rely on this folder. Run the study again.", folder)


def _failure(code: Code, message: str, remedy: str, folder: Path) -> VerificationError:
    return VerificationError(Diagnostic(code, message, remedy=remedy, place=str(folder)))


def _redraw(folder: Path) -> str:
    return f"`prespec report {shlex.quote(str(folder))}`"


def _explained(difference: _Differs, folder: Path, made_by: str) -> VerificationError:
    """Another version may also have drawn other tables, or named them otherwise."""
    remedy = difference.remedy or f"Do not rely on it. Draw it again with {_redraw(folder)}, and verify again."
    if made_by == VERSION:
        message = f"the output was altered: {_HOLD} {difference.fault}"
        return _failure(Code.ALTERED_OUTPUT, message, remedy, folder)
    versions = f"the results are from prespec {made_by}, and this is prespec {VERSION}"
    message = f"{_HOLD} {difference.file} was drawn by another version, or has been edited: {versions}"
    return _failure(Code.OTHER_VERSION, message, remedy, folder)


def _read(folder: Path, file: str) -> bytes:
    try:
        return (folder / file).read_bytes()
    except OSError as error:
        fault = f"{file} cannot be read ({error.strerror})"
        raise _Differs(file, fault, f"Draw it again with {_redraw(folder)}.") from None


def _check_text(name: str, folder: Path, shown: Document) -> None:
    drawn = draw(name, shown)
    for file, data in drawn.items():
        if with_unix_lines(_read(folder, file)) != with_unix_lines(data):
            raise _Differs(file)
    if strays := [file for file in files_of(name, folder) if file not in drawn]:
        fault = f"the report has no such table as {listing(strays)}"
        raise _Differs(strays[0], fault, "Delete or rename what is not the report's.")


def _check_pdf(folder: Path, shown: Document) -> None:
    from prespec_reports.pdf import render_pdf

    def unchecked(why: str, remedy: str) -> VerificationError:
        return _failure(Code.OTHER_VERSION, f"{_HOLD} {file} cannot be checked here: {why}", remedy, folder)

    stored = _read(folder, file := FORMATS["pdf"].place)
    try:
        require("typst", "pdf")
        fresh = render_pdf(shown)
    except PrespecError as error:
        fault = error.diagnostics[0]
        raise unchecked(fault.message, f"{fault.remedy} To verify the rest, move {file} out of the folder.") from None
    if stored == fresh.data:
        return
    remedy = f"Do not rely on it. Draw it again with {_redraw(folder)}, or verify on the computer that drew it."
    then, now = _TYPST.search(stored), _TYPST.search(fresh.data)
    if then and now and then[1] != now[1]:
        raise unchecked(f"it says that {then[1].decode()} drew it, and this is {now[1].decode()}", remedy)
    if fresh.system_fonts:
        raise unchecked("it needs system fonts, and does not come out the same with this computer's", remedy)
    raise _Differs(file)


def _other_files(folder: Path) -> list[str]:
    paths = (path for pattern in ("[!.]*", "tables/[!.]*") for path in folder.glob(pattern))
    return sorted({path.relative_to(folder).as_posix() for path in paths} - {"tables", *own_files(folder)})
