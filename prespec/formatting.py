"""Put a spec's file in the one layout."""

import re
from pathlib import Path

from prespec.api import SpecError, read_spec
from prespec.files import write_together
from prespec_compiler.compiler import MAX_SPEC_SIZE, compile_spec
from prespec_compiler.diagnostics import Code, refusal
from prespec_grammar.layout import Unparsable, formatted
from prespec_grammar.lines import comments

_NOT_TEXT = re.compile("[\ud800-\udfff]")
_LINE_END = re.compile(rb"\r\n?|\n")


def format_file(path: Path, *, write: bool) -> bool:
    """Whether the file was out of the layout. Raises `SpecError` on a syntax error; other faults are left to `check`."""
    old = read_spec(path)
    if len(_text(old)) > MAX_SPEC_SIZE:
        raise _faults(path, old)
    try:
        # Bytes that are not UTF-8 pass through as they are.
        laid_out = safely_formatted(old.decode("utf-8-sig", "surrogateescape"), str(path))
    except Unparsable:
        raise _faults(path, old) from None

    # Git chooses the line ends of a checkout, so they are kept: the first line's stands for all.
    first_end = _LINE_END.search(old)
    new = laid_out.encode("utf-8", "surrogateescape").replace(b"\n", first_end[0] if first_end else b"\n")
    if new == old:
        return False
    if write:
        write_together(path.resolve().parent, {path.resolve().name: new})
    return True


def safely_formatted(old: str, place: str) -> str:
    """Raises `Unparsable` on a syntax error, and `PrespecError` if the layout would be too long or mean something else."""
    if (new := formatted(old)) == old:
        return new
    if len(new) > MAX_SPEC_SIZE:
        message = f"in the layout, the spec would have more than {MAX_SPEC_SIZE:,} characters"
        raise refusal(Code.LIMIT, message, "Shorten it. The file was left as it is.", place=place)
    if _meaning(new) != _meaning(old):
        message = "formatting would change the plan or a comment, so the file was left as it is"
        raise refusal(Code.FILE, message, "This is a fault in prespec. Please report it.", place=place)
    return new


def _text(raw: bytes) -> str:
    return raw.decode("utf-8-sig", errors="replace")


def _faults(path: Path, raw: bytes) -> SpecError:
    source, _, diagnostics = compile_spec(_text(raw))
    return SpecError(path, source, diagnostics)


def _meaning(text: str) -> tuple[str | list[Code], list[str]]:
    """The plan's digest or, without a plan, the faults; and the comments."""
    source, plan, diagnostics = compile_spec(_NOT_TEXT.sub("\ufffd", text))
    return plan.digest() if plan else sorted(diagnostic.code for diagnostic in diagnostics), comments(source)
