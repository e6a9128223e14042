"""Parse a spec. Faults become `Broken` nodes; nothing is raised, and lark's trees go no further."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex
from lark.lexer import PatternStr
from msgspec.structs import replace

from prespec_grammar import syntax
from prespec_grammar.lines import MAX_DEPTH, Line, logical_lines
from prespec_grammar.syntax import Block, Broken, Node, Problem, Span, Spec, Statement

# Building the tables is half of a check. They are kept beside the bytecode, which is trusted as much.
_TABLES = Path(__file__).with_name("__pycache__") / "prespec.lalr"
RESERVED = ("if", "not")
_WORD = re.compile(r"`([^`\n]+)`|([^\W0-9]\w*)")


class _WholeWords(PostLex):
    """Keep NAME in every lexer state. Without it, `seeds` would be read as `seed s`."""

    always_accept = ("NAME",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        return stream


@cache
def line_parser(strict: bool = False) -> Lark:
    with suppress(OSError):
        _TABLES.parent.mkdir(exist_ok=True)
    return Lark(
        Path(__file__).with_name("prespec.lark").read_text(encoding="utf-8"),
        parser="lalr",
        start=["top", "table_line", "line"],
        postlex=_WholeWords(),
        propagate_positions=True,
        strict=strict,
        cache=not strict and str(_TABLES),
    )


def normalised(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text))


class ParsedLines:
    """The lines of the last text that was parsed. After an edit, those that are unchanged need only be moved."""

    def __init__(self) -> None:
        self._last: dict[tuple[str, str], tuple[int, Statement | Broken]] = {}
        self._current = self._last

    def start_text(self) -> None:
        self._last, self._current = self._current, {}

    def parse(self, source: str, line: Line, start: str) -> Statement | Broken:
        if line.kind != "line":
            return _parse_line(source, line, start)
        offset, key = line.span[0], (source[slice(*line.span)], start)
        if known := self._current.get(key) or self._last.get(key):
            node = known[1] if known[0] == offset else syntax.moved(known[1], offset - known[0])
        else:
            node = _parse_line(source, line, start)
        self._current[key] = offset, node
        return node


def parse(text: str, parsed: ParsedLines | None = None) -> Spec:
    source, parsed = normalised(text), parsed or ParsedLines()
    parsed.start_text()
    blocks: list[tuple[Statement | Broken, list[Statement | Broken]]] = []
    insides: dict[int, Span] = {}
    faults: list[Broken] = []
    brace: Span | None = None
    lines = list(logical_lines(source))
    for before, line, after in zip([None, *lines], lines, [*lines[1:], None], strict=False):
        if brace is not None:
            insides[len(blocks) - 1] = brace[1], line.span[0]
        if line.kind == "{":
            if before is None or before.kind in ("{", "}"):
                blocks.append((Broken(line.span, "no header"), []))
            brace = line.span
        elif line.kind == "}":
            if brace is None:
                faults.append(Broken(line.span, "stray brace"))
            brace = None
        elif brace is None or (after is not None and after.kind == "{"):
            if brace is not None:
                faults.append(Broken(brace, "unclosed block"))
            brace = None
            blocks.append((parsed.parse(source, line, "top"), []))
        else:
            header, body = blocks[-1]
            body.append(parsed.parse(source, line, _start_rule(header)))
    if brace is not None:
        faults.append(Broken(brace, "unclosed block"))
        insides[len(blocks) - 1] = brace[1], len(source)
    built = (Block(header, tuple(body), insides.get(at)) for at, (header, body) in enumerate(blocks))
    return Spec(source, tuple(built), tuple(faults))


def token_spans(source: str, line: Span, header: Statement | Broken | None) -> list[Span]:
    """The tokens of a line that parses. `header` opens the block that holds it, if one does."""
    tokens = line_parser().parse_interactive(source[slice(*line)], start=_start_rule(header)).exhaust_lexer()
    return [_span(token, line[0]) for token in tokens]


class Opening(NamedTuple):
    """The start of a line. A keyword or sign is spelt as it is typed, and any other token by its kind, in capitals."""

    tokens: tuple[str, ...]
    following: frozenset[str]
    """The tokens that may come next."""


def opening(text: str, header: Statement | Broken | None) -> Opening | None:
    """Read the start of a line under this header. None if no statement starts so."""
    parser = line_parser().parse_interactive(text, start=_start_rule(header))
    try:
        tokens = parser.exhaust_lexer()
    except (UnexpectedCharacters, UnexpectedToken):
        return None
    following = parser.accepts()  # type: ignore[no-untyped-call]
    return Opening(tuple(_spelling(token.type) for token in tokens), frozenset(map(_spelling, following)))


def _start_rule(header: Statement | Broken | None) -> str:
    """The grammar's rule for the lines under this header, or outside the blocks."""
    if header is None:
        return "top"
    table = header.form == "data" if isinstance(header, Statement) else header.words[:1] == ("data",)
    return "table_line" if table else "line"


class _Refused(Exception):
    def __init__(self, span: Span, problem: Problem) -> None:
        self.span, self.problem = span, problem


def _parse_line(source: str, line: Line, start: str) -> Statement | Broken:
    offset, end = line.span
    text = source[offset:end]

    def broken(span: Span, problem: Problem, expected: tuple[str, ...] = ()) -> Broken:
        words = tuple(quoted or bare for quoted, bare in _WORD.findall(text))
        return Broken(span, problem, words, expected, at_start=span[0] == offset)

    if line.kind in ("bracket", "depth"):
        return broken(line.culprit, "depth" if line.kind == "depth" else "bracket")
    try:
        return _statement(line_parser().parse(text, start=start), offset)
    except _Refused as refusal:
        return broken(refusal.span, refusal.problem)
    except UnexpectedCharacters as error:
        at = offset + (error.pos_in_stream or 0)
        return broken((at, at + 1), "string" if error.char in '"`' else "character")
    except UnexpectedToken as error:
        token, before = error.token, (error.token_history or [None])[-1]
        if before in RESERVED and before.type == "NAME":
            return broken(_span(before, offset), "reserved")
        span = (end, end) if token.type == "$END" else _span(token, offset)
        return broken(span, "token", tuple(sorted(_spelling(name) for name in error.accepts or error.expected)))


def _spelling(terminal: str) -> str:
    """A keyword or sign as it is typed, or the terminal's name in capitals."""
    if terminal == "$END":
        return "END"
    pattern = line_parser().get_terminal(terminal).pattern
    return pattern.value if isinstance(pattern, PatternStr) else terminal


def _span(token: Token, offset: int) -> Span:
    return offset + (token.start_pos or 0), offset + (token.end_pos or 0)


def _statement(tree: Tree[Token], offset: int) -> Statement:
    """Build the nodes from the leaves up, without recursion, and refuse what later passes could not recurse into."""
    built: dict[int, tuple[Node, int]] = {}
    for branch in tree.iter_subtrees():
        children = [built[id(child)] if isinstance(child, Tree) else (child, 0) for child in branch.children]
        depth = 1 + max((below for _, below in children), default=0)
        meta = branch.meta
        span = (offset, offset) if meta.empty else (offset + meta.start_pos, offset + meta.end_pos)
        if depth > MAX_DEPTH:
            raise _Refused((span[1] - 1, span[1]), "depth")
        built[id(branch)] = _node(branch.data, span, [child for child, _ in children], offset), depth
    statement = built[id(tree)][0]
    assert isinstance(statement, Statement)
    return statement


def _node(rule: str, span: Span, children: list[Any], offset: int) -> Node:
    match rule, children:
        case "name", [word]:
            if word in RESERVED:
                raise _Refused(span, "reserved")
            return syntax.Name(span, word.strip("`"))
        case "number", [digits, percent]:
            return syntax.Number(span, str(digits), percent is not None)
        case "text", [quoted]:
            return syntax.Text(span, quoted[1:-1])
        case "date", [iso]:
            return syntax.Date(span, str(iso))
        case "unary", [op, operand]:
            return syntax.Operation(span, str(op), _span(op, offset), (operand,))
        case "binary", [left, op, right]:
            return syntax.Operation(span, str(op), _span(op, offset), (left, right))
        case "choice", _:
            return syntax.Operation(span, "if", (span[0], span[0] + 2), tuple(children))
        case "call", [function, arguments]:
            return syntax.Call(span, function.name, function.span, arguments.items)
        case "index", [name, key]:
            return syntax.Operation(span, "[]", name.span, (name, key))
        case "bracketed", [Node() as inner]:
            return replace(inner, span=span)
        case "range", [low, high]:
            return syntax.Range(span, low, high)
        case "items", _:
            return syntax.Items(span, tuple(children))
        case "type", [name, within]:
            return syntax.Type(span, name, within)
        case "top" | "table_line" | "line", [Statement() as statement, because]:
            return replace(statement, because=because)
    return Statement(span, str(rule), tuple(children))
