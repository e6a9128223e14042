"""The syntax tree. Every node knows where it stands in the source."""

from typing import Any, Literal, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

Span = tuple[int, int]
"""Start and end, as offsets into `Spec.source`."""


class Node(Struct, frozen=True):
    span: Span


class Name(Node, frozen=True):
    name: str


class Number(Node, frozen=True):
    digits: str
    percent: bool


class Text(Node, frozen=True):
    """A string, with its escapes still in place."""

    raw: str


class Date(Node, frozen=True):
    iso: str


class Operation(Node, frozen=True):
    """An operator, `if`, or a function, applied to its operands."""

    op: str
    op_span: Span
    operands: tuple[Node, ...]


class Call(Operation, frozen=True):
    """An operation written as `name(...)`."""


class Range(Node, frozen=True):
    low: Node
    high: Node


class Items(Node, frozen=True):
    """A list with commas, or a set in braces."""

    items: tuple[Node, ...]


class Type(Node, frozen=True):
    name: Name
    within: Range | Items | None


class Statement(Node, frozen=True):
    """One logical line. `form` is the grammar's name for it; an argument that was left out is None."""

    form: str
    args: tuple[Node | None, ...]
    because: Text | None = None


Problem = Literal[
    "token", "character", "string", "bracket", "depth", "reserved", "unclosed block", "stray brace", "no header"
]


class Broken(Node, frozen=True):
    """A line that could not be parsed. Its words let later passes keep quiet about what it may have declared."""

    problem: Problem
    words: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()
    at_start: bool = False


class Block(Struct, frozen=True):
    header: Statement | Broken
    body: tuple[Statement | Broken, ...]
    inside: Span | None
    """What stands between the braces, if there are any. An unclosed block reaches the next one, or the end."""


class Spec(Struct, frozen=True):
    source: str
    blocks: tuple[Block, ...]
    faults: tuple[Broken, ...]
    """Faults in the braces, which belong to no line."""


_Node = TypeVar("_Node", bound=Node)


def moved(node: _Node, by: int) -> _Node:
    """The node as it would be parsed this much further into the source."""
    fields: list[Any] = list(astuple(node))
    for at, field in enumerate(fields):
        if type(field) is tuple:
            if field and type(field[0]) is int:
                fields[at] = field[0] + by, field[1] + by
            elif field and type(field[0]) is not str:
                fields[at] = tuple([child and moved(child, by) for child in field])
        elif isinstance(field, Node):
            fields[at] = moved(field, by)
    return type(node)(*fields)
