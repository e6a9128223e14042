"""Faults and advice as data, and how they print."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from enum import StrEnum

from msgspec import Struct

_EXCERPT_WIDTH = 110
_MOST_LABELS = 8


class Code(StrEnum):
    """Stable codes, described in docs/diagnostics.md. E is an error and A is advice; a code is never reused."""

    SYNTAX = "E101"
    UNKNOWN_STATEMENT = "E102"
    UNBALANCED = "E103"
    LITERAL = "E104"
    LIMIT = "E105"
    VERSION = "E106"
    UNKNOWN_NAME = "E201"
    DUPLICATE_NAME = "E202"
    CYCLE = "E203"
    TYPE = "E204"
    RANGE = "E205"
    JOIN = "E206"
    MISSING_STATEMENT = "E301"
    REPEATED_STATEMENT = "E302"
    MISPLACED_STATEMENT = "E303"
    NO_VALID_METHOD = "E304"
    RESTRICTION = "E305"
    UNBOUNDED = "E306"
    NOT_FROZEN = "E401"
    LEAK = "E402"
    FILE = "E501"
    HEADER = "E502"
    ROW = "E503"
    CELL = "E504"
    KEY = "E505"
    BLANK = "E506"
    ARITHMETIC = "E507"
    VALUE = "E508"
    NO_ROWS = "E509"
    CONFLICT = "E510"
    NOT_ESTIMABLE = "E511"
    WORKERS = "E512"
    CHANGED_SPEC = "E601"
    CHANGED_DATA = "E602"
    OTHER_VERSION = "E603"
    ALTERED_OUTPUT = "E604"
    LOCK = "E605"
    CHANGED_SINCE_LOCK = "E606"
    EVIDENCE = "E607"
    NO_REASON = "A101"
    UNUSED = "A102"
    OPEN_COHORT = "A103"
    TREND = "A104"


class Label(Struct, frozen=True):
    span: tuple[int, int]
    text: str = ""


class Shown(Struct, frozen=True):
    """The columns whose values a diagnostic shows, and its words without those values."""

    columns: tuple[str, ...]
    message: str
    reason: str
    remedy: str


class Diagnostic(Struct, frozen=True):
    """A fault in a spec has labels, of which the first is the place. A fault in a data file has a `place`."""

    code: Code
    message: str
    labels: tuple[Label, ...] = ()
    reason: str = ""
    remedy: str = ""
    place: str = ""
    shows: Shown | None = None

    @property
    def is_error(self) -> bool:
        return self.code.startswith("E")


class PrespecError(Exception):
    """A fault in a spec or in its data."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(render(diagnostic) for diagnostic in self.diagnostics)


class VerificationError(PrespecError):
    """Output that does not follow from the spec and the data. The diagnostic's code tells the causes apart."""


def refusal(
    code: Code, message: str, remedy: str, *, place: str = "", reason: str = "", shows: Shown | None = None
) -> PrespecError:
    return PrespecError(Diagnostic(code, message, (), reason, remedy, place, shows))


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate of which the word may be a misspelling."""
    folded = {candidate.casefold(): candidate for candidate in sorted(candidates)}
    close = difflib.get_close_matches(word.casefold()[:100], folded, n=1, cutoff=0.65)
    return folded[close[0]] if close else None


def did_you_mean(word: str, candidates: Iterable[str], quote: str = "`") -> str:
    """A spelling suggestion, or nothing."""
    close = nearest(word, candidates)
    return "" if close is None else f"Did you mean {quote}{close}{quote}?"


def listing(words: Sequence[object], quote: str = "`", last: str = "and", most: int = 8) -> str:
    """`a`, `b` and `c`; a long list is cut, with a count of the rest."""
    shown = [f"{quote}{word}{quote}" for word in words[:most]]
    if len(words) > most:
        shown.append(f"{len(words) - most:,} more")
    return f"{', '.join(shown[:-1])} {last} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Users' text for a terminal: no character of it can move the cursor or reorder the line."""
    return "".join(c if c.isprintable() or c == "\n" else " " if c.isspace() else "\ufffd" for c in text)


def position(source: str, offset: int) -> tuple[int, int]:
    """Line and column, from 1."""
    return source.count("\n", 0, offset) + 1, offset - source.rfind("\n", 0, offset)


def render(diagnostic: Diagnostic, source: str = "", file: str = "spec") -> str:
    labels = diagnostic.labels[:_MOST_LABELS] if source else ()
    gutter = " " * max((len(str(position(source, label.span[0])[0])) for label in labels), default=1)
    out = [f"{'error' if diagnostic.is_error else 'advice'}[{diagnostic.code}]: {diagnostic.message}"]
    if labels:
        out += ["{}--> {}:{}:{}".format(gutter, file, *position(source, labels[0].span[0])), f"{gutter} |"]
    elif diagnostic.place:
        out.append(f"{gutter}--> {diagnostic.place}")
    shown = None
    for label in sorted(labels, key=lambda label: label.span):
        number, text, marks = _excerpt(source, label.span, "^" if label is labels[0] else "-")
        if (number, text) != shown:
            out.append(f"{number:>{len(gutter)}} | {text}".rstrip())
        out.append(f"{gutter} | {marks} {label.text}".rstrip())
        shown = number, text
    out += [
        f"{gutter} = {head}: {text}" for head, text in (("why", diagnostic.reason), ("fix", diagnostic.remedy)) if text
    ]
    return printable("\n".join(out)) + "\n"


def _excerpt(source: str, span: tuple[int, int], mark: str) -> tuple[int, str, str]:
    number, column = position(source, span[0])
    start = column - 1
    line = source[span[0] - start :].partition("\n")[0]
    if len(line) > _EXCERPT_WIDTH and start > _EXCERPT_WIDTH // 2:
        line, start = "..." + line[start - _EXCERPT_WIDTH // 2 :], _EXCERPT_WIDTH // 2 + 3
    if len(line) > _EXCERPT_WIDTH:
        line = line[:_EXCERPT_WIDTH] + "..."
    return number, line, " " * _width(line[:start]) + mark * max(1, _width(line[start : start + span[1] - span[0]]))


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
