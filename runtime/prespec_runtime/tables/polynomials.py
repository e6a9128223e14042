"""Sums and products of short decimals, exactly, in machine integers. Anything else takes rationals, one by one."""

from collections.abc import Mapping
from fractions import Fraction

from prespec_compiler.terms import Apply, Column, Constant, Term
from prespec_runtime.checker.integers import Ints
from prespec_runtime.exact import Scaled, on_one_scale

_LARGEST_DENOMINATOR = 2**62


def polynomial(term: Term, columns: Mapping[str, Scaled | None]) -> Scaled | None:
    """None if the term has another operation, or outgrows machine integers. A constant gives a single entry."""
    match term:
        case Column(name):
            return columns[name]
        case Constant("number", digits):
            return _constant(Fraction(digits))
        case Apply("/", (top, Constant("number", digits))) if divisor := Fraction(digits):
            op, args = "*", [polynomial(top, columns), _constant(1 / divisor)]
        case Apply("+" | "-" | "*" | "negate" as op, terms):
            args = [polynomial(arg, columns) for arg in terms]
        case _:
            return None
    if len(known := [arg for arg in args if arg]) < len(args):
        return None
    if op == "negate":
        found = Scaled(-known[0].integers, known[0].denominator)
    elif op == "*":
        found = Scaled(known[0].integers * known[1].integers, known[0].denominator * known[1].denominator)
    else:
        (left, right), denominator = on_one_scale(known)
        found = Scaled(left + right if op == "+" else left - right, denominator)
    return found if found.integers.array.dtype != object and found.denominator < _LARGEST_DENOMINATOR else None


def _constant(value: Fraction) -> Scaled:
    return Scaled(Ints.of(value.numerator), value.denominator)
