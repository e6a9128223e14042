"""The role of each part of a spec's text. Keywords depend on their place, so the parser decides."""

import re
from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import astuple

from prespec_grammar.lines import logical_lines
from prespec_grammar.parser import parse, token_spans
from prespec_grammar.syntax import Broken, Call, Name, Node, Span, Spec, Statement, Type

_COMMENT = re.compile(r"(#.*)")
_NUMBER = re.compile(r"[0-9.%]")


def pieces(text: str) -> list[tuple[str, str]]:
    """The normalised text, cut into (role, text). A line that does not parse is plain.

    A role is "keyword", "string", "number" (dates too), "comment", "type", or "" for all else.
    """
    spec = parse(text)
    source, end = spec.source, 0
    parts = []
    for span, role in (*_roles(spec), ((len(source), len(source)), "")):
        gap = _COMMENT.split(source[end : span[0]])
        parts += [("comment" if index % 2 else "", part) for index, part in enumerate(gap)]
        parts.append((role, source[slice(*span)]))
        end = span[1]
    runs = groupby((part for part in parts if part[1]), key=lambda part: part[0])
    return [(role, "".join(part for _, part in run)) for role, run in runs]


def _roles(spec: Spec) -> Iterator[tuple[Span, str]]:
    """Each token of the lines that parse, and each other line whole, in order."""
    parsed: dict[int, tuple[Statement, Statement | Broken | None]] = {
        line.span[0]: (line, None if line is block.header else block.header)
        for block in spec.blocks
        for line in (block.header, *block.body)
        if isinstance(line, Statement)
    }
    for line in logical_lines(spec.source):
        if line.span[0] not in parsed:
            yield line.span, ""
            continue
        statement, header = parsed[line.span[0]]
        spans = token_spans(spec.source, line.span, header)
        names = _names(statement, spec.source, spans)
        for span in spans:
            yield span, names[span] if span in names else _role(spec.source[slice(*span)])


def _role(token: str) -> str:
    """Of a token that is not a name."""
    if token[0] == '"':
        return "string"
    return "number" if _NUMBER.match(token) else "keyword" if token[0].isalpha() else ""


def _names(statement: Statement, source: str, spans: list[Span]) -> dict[Span, str]:
    """The tokens that the parser read as names, with their roles."""
    starts: dict[int, str] = {}
    pending: list[object] = [statement]
    while pending:
        match node := pending.pop():
            case Name():
                starts[node.span[0]] = ""
            case Type():
                starts[node.name.span[0]] = "type"
                pending.append(node.within)
            case Call():
                starts[node.op_span[0]] = ""
                pending += node.operands
            case Node():
                pending += astuple(node)
            case tuple():
                pending += node
    names, role = {}, None
    for span in spans:
        # A name in brackets has the span of its outermost brackets.
        role = starts.get(span[0], role)
        if role is not None and source[span[0]] != "(":
            names[span], role = role, None
    return names
