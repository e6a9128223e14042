"""Checked expressions as the plan holds them, and their one spelling."""

import re
from collections.abc import Iterator
from decimal import Context
from fractions import Fraction
from typing import Literal

from msgspec import Struct

ValueType = Literal["number", "flag", "category", "date"]


class Column(Struct, frozen=True, tag="column", tag_field="term"):
    name: str


class Constant(Struct, frozen=True, tag="constant", tag_field="term"):
    """A number as an exact decimal, a date in ISO form, or text."""

    type: ValueType
    value: str


class Apply(Struct, frozen=True, tag="apply", tag_field="term"):
    """An operator or function. `between` takes (x, low, high), `among` (x, member...), and `negate` is unary minus."""

    op: str
    args: tuple["Term", ...]


Term = Column | Constant | Apply

TAU = Column("tau")
LABEL = Apply("label", ())
MAX_DIGITS = 100
MAX_EXPONENT = 300
AGGREGATES = ("sum", "mean", "count")
CONDITIONS = ("==", "!=", "<", "<=", ">", ">=", "between", "among", "and", "or", "not", "known")
IRRATIONAL = ("log", "exp", "sqrt")
_BINDING = {"if": 0, "or": 1, "and": 2, "not": 3, "+": 5, "-": 5, "*": 6, "/": 6, "negate": 7, "^": 8} | dict.fromkeys(
    ("==", "!=", "<", "<=", ">", ">=", "between", "among"), 4
)


def number(value: Fraction | int) -> Term:
    numerator, slash, denominator = exact_text(Fraction(value)).partition("/")
    top = Constant("number", numerator)
    return Apply("/", (top, Constant("number", denominator))) if slash else top


def exact_text(value: Fraction) -> str:
    """A decimal where one is exact, else a fraction. `Fraction` reads both."""
    places = value.denominator.bit_length()
    if pow(10, places, value.denominator):
        return str(value)
    context = Context(prec=places + value.numerator.bit_length() + 1)
    return f"{context.divide(value.numerator, value.denominator).normalize(context):f}"


def subterms(term: Term) -> Iterator[Term]:
    yield term
    if isinstance(term, Apply):
        for arg in term.args:
            yield from subterms(arg)


def columns_of(*terms: Term) -> list[str]:
    return list(dict.fromkeys(part.name for term in terms for part in subterms(term) if isinstance(part, Column)))


def show_name(name: str) -> str:
    return name if re.fullmatch(r"[^\W0-9]\w*", name) and name not in ("if", "not") else f"`{name}`"


def show_text(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def show(term: Term, binding: int = 0) -> str:
    """The term in the language's own syntax, with only the brackets it needs."""
    if isinstance(term, Column):
        return show_name(term.name)
    if isinstance(term, Constant):
        return show_text(term.value) if term.type == "category" else term.value
    op, args = term.op, term.args
    if not args:
        return op
    if op == "[]":
        return f"{show(args[0])}[{show(args[1])}]"
    if op not in _BINDING:
        return f"{op}({', '.join(map(show, args))})"
    own = _BINDING[op]
    match op:
        case "if":
            text = "if {} then {} else {}".format(*map(show, args))
        case "not" | "negate":
            text = ("not " if op == "not" else "-") + show(args[0], own)
        case "between":
            text = f"{show(args[0], own + 1)} in [{show(args[1])}, {show(args[2])}]"
        case "among":
            text = f"{show(args[0], own + 1)} in {{{', '.join(map(show, args[1:]))}}}"
        case "^":
            text = f"{show(args[0], own + 1)}^{show(args[1], own - 1)}"
        case _:
            text = f"{show(args[0], own + (own == 4))} {op} {show(args[1], own + 1)}"
    return f"({text})" if own < binding else text
