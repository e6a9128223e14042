"""The one layout of a spec. Only the space between tokens changes.

The author chooses where a long statement breaks, and where a blank line divides a block.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from prespec_grammar.lines import comments, logical_lines
from prespec_grammar.parser import parse, token_spans
from prespec_grammar.syntax import Broken, Call, Items, Node, Operation, Range, Span, Spec, Statement, Type

_INDENT = "  "
_OPENERS = ("(", "[", "{")
_CLOSERS = (")", "]", "}")
# Between tokens: a line that holds only a comment, or a comment that ends a line.
_COMMENT = re.compile(r"\n[^\n#]*+#.*|#.*")

_Lead = Literal["", " ", "break", "statement", "block"]


class Unparsable(ValueError):
    """A text with syntax errors has no layout."""


class _Token(NamedTuple):
    span: Span
    lead: _Lead
    """What comes before it: nothing, a space, a new line, one that may follow a blank line, or one that must."""
    depth: int
    """Its indentation, if it starts a line."""
    closes: bool = False
    """Comments above a closing bracket are indented with the contents."""


def formatted(source: str) -> str:
    """The text in the layout, in Unicode NFC and with LF line ends. Raises `Unparsable` on a syntax error."""
    return _laid_out(source, keep_comments=True)


def without_comments(text: str) -> str:
    """The same as `formatted`, with every comment left out."""
    return _laid_out(text, keep_comments=False)


def _laid_out(source: str, keep_comments: bool) -> str:
    spec = parse(source)
    if spec.faults or any(isinstance(line, Broken) for block in spec.blocks for line in (block.header, *block.body)):
        raise Unparsable("the spec has syntax errors")
    text, end = spec.source, 0
    rows: list[list[str]] = []
    opening = True
    for token in (*_tokens(spec, keep_comments), _Token((len(text), len(text)), "block", 0)):
        gap, word = text[end : token.span[0]], text[slice(*token.span)]
        if not keep_comments:
            gap = _COMMENT.sub("", gap)
        if token.lead in ("", " ") and "#" not in gap:
            rows[-1] += token.lead, word
        else:
            _start_row(rows, gap, token, opening)
            rows[-1].append(word)
        end, opening = token.span[1], word == "{"
    out = "\n".join(map("".join, rows)).rstrip("\n")
    return out and out + "\n"


def _start_row(rows: list[list[str]], gap: str, token: _Token, opening: bool) -> None:
    """Write the comments and blank lines in the gap before a token, and then the token's indentation."""
    lines = [comments(line) for line in gap.split("\n")]
    if rows:
        rows[-1] += [f"  {comment}" for comment in lines.pop(0)]
    if lines and not lines[-1]:
        lines.pop()
    blank = token.lead == "block"
    for line in lines:
        if line:
            rows += [[]] * (blank and not opening) + [[_INDENT * (token.depth + token.closes), *line]]
            opening = False
        blank = not line and token.lead in ("statement", "block")
    rows += [[]] * (blank and not opening and not token.closes) + [[_INDENT * token.depth]]


def _tokens(spec: Spec, keep_comments: bool) -> Iterator[_Token]:
    source = spec.source
    statements = (line for block in spec.blocks for line in (block.header, *block.body))
    header: Statement | None = None
    statement: Statement | None = None
    last = ""
    for line in logical_lines(source):
        if line.kind == "{":
            # Beside a name `in`, the brace would open a set.
            tokens = [_Token(line.span, "break" if last == "in" else " ", 0)]
            header = statement
        elif line.kind == "}":
            tokens = [_Token(line.span, " " if last == "{" else "statement", 0, closes=True)]
            header = None
        else:
            parsed = next(statements)
            assert isinstance(parsed, Statement)
            statement = parsed
            spans = token_spans(source, line.span, header)
            tokens = list(_statement(source, statement, spans, header is not None, keep_comments))
        last = source[slice(*tokens[-1].span)]
        yield from tokens


def _statement(
    source: str, statement: Statement, spans: list[Span], in_block: bool, keep_comments: bool
) -> Iterator[_Token]:
    base = row = int(in_block)
    yield _Token(spans[0], "statement" if in_block else "block", base)
    tight = _tight_after(statement)
    because = spans[-2] if statement.because else None
    opened: list[int] = []
    for before, span in pairwise(spans):
        previous, word, gap = source[slice(*before)], source[slice(*span)], source[before[1] : span[0]]
        closes = word in _CLOSERS
        depth = opened.pop() if closes else (opened[-1] if opened else base) + 1
        lead: _Lead = " "
        if span == because or ("\n" in gap and (word != "," or (keep_comments and "#" in gap))):
            lead, row = "break", depth
        elif closes or word in (",", ":", "%", "^") or previous in (*_OPENERS, "^") or before[1] in tight:
            lead = ""
        if word in _OPENERS:
            opened.append(row)
        yield _Token(span, lead, depth, closes)


def _tight_after(statement: Statement) -> set[int]:
    """Where each minus sign, function name and indexed name ends. Tokens alone do not tell `f(x)` from `bias (x)`."""
    ends = set()
    pending: list[Node | None] = [statement]
    while pending:
        match node := pending.pop():
            case Operation(op=op, operands=operands):
                if isinstance(node, Call) or op == "[]" or (op == "-" and len(operands) == 1):
                    ends.add(node.op_span[1])
                pending += operands
            case Statement(args=children) | Items(items=children):
                pending += children
            case Range():
                pending += node.low, node.high
            case Type():
                pending.append(node.within)
    return ends
