"""Read numbers, text and dates, and work out expressions that hold no column."""

import datetime
import operator
import re
from decimal import Decimal
from fractions import Fraction

from prespec_compiler.diagnostics import Code, Label
from prespec_compiler.findings import Findings
from prespec_compiler.terms import MAX_DIGITS, MAX_EXPONENT, Apply, Constant, Term, exact_text
from prespec_grammar import syntax

_MAX_BITS = 4000
_ESCAPES = {'"': '"', "\\": "\\", "n": "\n"}
_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "mod": operator.mod,
    "negate": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
}


def read_number(node: syntax.Number, findings: Findings) -> Fraction | None:
    mantissa, _, exponent = node.digits.lower().partition("e")
    if len(mantissa) > MAX_DIGITS or len(exponent) > 5 or abs(Decimal(node.digits).adjusted()) > MAX_EXPONENT:
        findings.add(
            Code.LIMIT,
            "this number is too long, too large or too small",
            Label(node.span),
            remedy=f"Use at most {MAX_DIGITS} digits, and a size between 1e-{MAX_EXPONENT} and 1e{MAX_EXPONENT}.",
        )
        return None
    value = Fraction(node.digits)
    if re.match(r"0[0-9]", node.digits):
        findings.add(
            Code.LITERAL,
            f"`{node.digits}` has a leading zero",
            Label(node.span),
            reason="It may be the end of a number with a thousands separator, or an id.",
            remedy='Write numbers without separators or leading zeros, as in 1000, and ids as text, as in "007".',
        )
        return None
    if node.digits.startswith("."):
        findings.add(Code.LITERAL, "a number starts with a digit", Label(node.span), remedy=f"Write 0{node.digits}.")
        return None
    return value


def refuse_percent(node: syntax.Number, value: Fraction, findings: Findings) -> None:
    whole, share = exact_text(value), exact_text(value / 100)
    findings.add(
        Code.LITERAL,
        "`%` is for `confidence` alone",
        Label(node.span),
        reason=f"Nobody can tell whether {node.digits}% means {whole} or {share} here.",
        remedy=f"Write {whole} if the data are in percentage points, or {share} if they are proportions.",
    )


def read_text(node: syntax.Text, findings: Findings) -> str:
    def unescape(escape: re.Match[str]) -> str:
        if escape[1] not in _ESCAPES:
            at = node.span[0] + 1 + escape.start()
            findings.add(
                Code.LITERAL,
                f"`{escape[0]}` is not an escape",
                Label((at, at + 2)),
                remedy='The escapes are `\\"`, `\\\\` and `\\n`. In a path, write `/` between folders.',
            )
        return _ESCAPES.get(escape[1], "")

    if (at := node.raw.find("\ufffd") + 1) > 0:
        span = (node.span[0] + at, node.span[0] + at + 1)
        findings.add(Code.LITERAL, "this character is not UTF-8", Label(span), remedy="Save the spec as UTF-8.")
    return re.sub(r"\\(.)", unescape, node.raw)


def read_date(node: syntax.Date, findings: Findings) -> str | None:
    try:
        return datetime.date.fromisoformat(node.iso).isoformat()
    except ValueError:
        findings.add(Code.LITERAL, f"there is no date {node.iso}", Label(node.span), remedy="Write year-month-day.")
        return None


def constant_value(term: Term) -> Fraction | None:
    """The exact value of plain arithmetic on numbers. None if it is anything else, or out of range."""
    if isinstance(term, Constant):
        return Fraction(term.value) if term.type == "number" else None
    if not isinstance(term, Apply) or (term.op not in _ARITHMETIC and term.op != "^"):
        return None
    values = []
    for arg in term.args:
        if (value := constant_value(arg)) is None:
            return None
        values.append(value)
    try:
        if term.op != "^":
            result: Fraction = _ARITHMETIC[term.op](*values)  # type: ignore[operator]
        elif values[1].denominator == 1 and _bits(values[0]) * abs(values[1]) <= _MAX_BITS:
            result = values[0] ** values[1].numerator
        else:
            return None
    except ZeroDivisionError:
        return None
    in_range = result == 0 or Fraction(1, 10**MAX_EXPONENT) <= abs(result) < 10 ** (MAX_EXPONENT + 1)
    return result if in_range and _bits(result) <= _MAX_BITS else None


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())
