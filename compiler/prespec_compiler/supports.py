"""The values that an expression can take, from the declared types alone, by interval arithmetic."""

import math
from collections.abc import Callable
from itertools import product

from prespec_compiler.scope import Scope
from prespec_compiler.terms import CONDITIONS, Apply, Column, Constant, Term

Ends = tuple[float, float]
ANYTHING = (-math.inf, math.inf)
_AT_CORNERS: dict[str, Callable[..., float]] = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: a / b,
    "^": math.pow,
    "negate": lambda a: -a,
    "abs": abs,
    "log": math.log,
    "exp": math.exp,
    "sqrt": math.sqrt,
}
"""Operations whose extremes are where each operand is at an end or at 0."""


class Supports:
    def __init__(self, scope: Scope, lets: list[str]) -> None:
        self.scope = scope
        self._of_let: dict[str, Ends] = {}
        for name in lets:
            value = scope.symbols[name].value
            self._of_let[name] = self.ends(value) if value else ANYTHING

    def is_flag(self, term: Term) -> bool:
        if isinstance(term, Column):
            return self.scope.symbols[term.name].type == "flag"
        return isinstance(term, Apply) and (
            term.op in CONDITIONS or (term.op == "if" and all(map(self.is_flag, term.args[1:])))
        )

    def levels(self, term: Term) -> tuple[str, ...] | None:
        """Those of a category, if they are declared."""
        while isinstance(term, Column) and (value := self.scope.symbols[term.name].value):
            term = value
        if isinstance(term, Apply) and term.op == "if":
            first, second = map(self.levels, term.args[1:])
            return tuple(sorted({*first, *second})) if first and second else None
        if isinstance(term, Constant):
            return (term.value,) if term.type == "category" else None
        spec = self.scope.symbols[term.name].spec if isinstance(term, Column) else None
        return spec.levels if spec else None

    def ends(self, term: Term) -> Ends:
        if self.is_flag(term):
            return 0, 1
        if isinstance(term, Constant):
            return (float(term.value),) * 2 if term.type == "number" else ANYTHING
        if isinstance(term, Column):
            spec = self.scope.symbols[term.name].spec
            return (
                (float(spec.range[0]), float(spec.range[1]))
                if spec and spec.range
                else self._of_let.get(term.name, ANYTHING)
            )
        parts = [self.ends(arg) for arg in term.args[term.op == "if" :]]
        lows, highs = zip(*parts, strict=True)
        if term.op in ("if", "min", "max"):
            return (max if term.op == "max" else min)(lows), (min if term.op == "min" else max)(highs)
        if term.op == "mod":
            return min(0, lows[1]), max(0, highs[1])
        if not all(map(math.isfinite, lows + highs)) or (term.op == "^" and lows[0] < 0 and lows[1] != highs[1]):
            return ANYTHING
        try:
            values = [
                _AT_CORNERS[term.op](*point)
                for point in product(*({low, high, min(max(0, low), high)} for low, high in parts))
            ]
        except (ArithmeticError, ValueError):
            return ANYTHING
        return min(values), max(values)
