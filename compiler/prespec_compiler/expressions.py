"""Resolve the names in an expression, check its types, and lower it to a term."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from prespec_compiler import literals
from prespec_compiler.diagnostics import Code, Label, did_you_mean, listing
from prespec_compiler.findings import Findings
from prespec_compiler.scope import Scope
from prespec_compiler.terms import TAU, Apply, Column, Constant, Term, ValueType, number, show
from prespec_grammar import syntax

FUNCTIONS = {"log": 1, "exp": 1, "sqrt": 1, "abs": 1, "known": 1, "mod": 2, "min": 2, "max": 2}
"""Each function's number of arguments. `min` and `max` also take more."""

NOUNS = {"number": "a number", "flag": "a condition", "category": "text", "date": "a date"}
_REMEDIES = {
    ("number", "category"): 'Declare the column as `number`, or make a condition of it, as in `x == "a"`.',
    ("number", "date"): "Dates and numbers do not mix. Compare it with a date, as in `x >= 2020-01-31`.",
    ("flag", "number"): "Compare it with something, as in `x > 0`, or declare the column as `flag`.",
    ("category", "number"): 'Write the value in double quotes, as in "3", or declare the column as `number`.',
    ("date", "number"): "Dates and numbers do not mix. Write a date in full, as in 2020-01-31.",
    ("date", "category"): "Write the date without quotes, as in 2020-01-31.",
}


class Typed(NamedTuple):
    term: Term
    type: ValueType
    span: syntax.Span


def names_in(node: syntax.Node | None) -> Iterator[syntax.Name]:
    match node:
        case syntax.Name():
            yield node
        case syntax.Operation(operands=parts) | syntax.Items(items=parts):
            for part in parts:
                yield from names_in(part)
        case syntax.Range():
            yield from names_in(node.low)
            yield from names_in(node.high)


class Typer:
    """Each method gives None where it, or a part below it, has reported a fault."""

    def __init__(self, scope: Scope, findings: Findings, functions: Mapping[str, int] = FUNCTIONS) -> None:
        self.scope, self.findings, self.functions = scope, findings, functions

    def expect(self, node: syntax.Node, wanted: ValueType) -> Term | None:
        typed = self.infer(node)
        return typed.term if typed and self._all_are([typed], wanted) else None

    def infer(self, node: syntax.Node) -> Typed | None:
        match node:
            case syntax.Name():
                return self._column(node)
            case syntax.Number():
                value = literals.read_number(node, self.findings)
                if value is not None and node.percent:
                    literals.refuse_percent(node, value, self.findings)
                return None if value is None or node.percent else Typed(number(value), "number", node.span)
            case syntax.Text():
                return Typed(Constant("category", literals.read_text(node, self.findings)), "category", node.span)
            case syntax.Date():
                iso = literals.read_date(node, self.findings)
                return Typed(Constant("date", iso), "date", node.span) if iso else None
        assert isinstance(node, syntax.Operation)
        op, operands = _flattened(node)
        inferred = [self.infer(operand) for operand in operands]
        parts = [part for part in inferred if part]
        if (isinstance(node, syntax.Call) and not self._is_function(node)) or len(parts) < len(inferred):
            return None
        result = self._result_type(op, parts)
        return Typed(Apply(op, tuple(part.term for part in parts)), result, node.span) if result else None

    def ordered(self, low: Term, high: Term, span: syntax.Span) -> bool:
        """False, with an error, for a constant range whose ends are the wrong way round."""
        first, second = literals.constant_value(low), literals.constant_value(high)
        reversed_dates = isinstance(low, Constant) and isinstance(high, Constant) and low.value > high.value
        if (first is not None and second is not None and first > second) or (first is None and reversed_dates):
            remedy = f"Put the lower end first: [{show(high)}, {show(low)}]."
            self.findings.add(Code.RANGE, "this range is reversed", Label(span), remedy=remedy)
            return False
        return True

    def _column(self, node: syntax.Name) -> Typed | None:
        symbol = self.scope.resolve(node, self.findings)
        if symbol is None or symbol.type is None:
            return None
        if symbol.is_group:
            self.findings.add(
                Code.TYPE,
                f"`{node.name}` is a group of columns, but one value is needed here",
                Label(node.span),
                Label(symbol.span, "declared as a group"),
                remedy="Declare the column that you mean by its own name, and use that.",
            )
            return None
        return Typed(Column(node.name), symbol.type, node.span)

    def _is_function(self, node: syntax.Call) -> bool:
        if node.op not in self.functions:
            self.findings.unknown("function", syntax.Name(node.op_span, node.op), self.functions)
            return False
        wanted, variadic = self.functions[node.op], node.op in ("min", "max")
        if len(node.operands) == wanted or (variadic and len(node.operands) > wanted):
            return True
        self.findings.add(
            Code.TYPE,
            f"`{node.op}` takes {'one argument' if wanted == 1 else 'two arguments'}{' or more' * variadic}",
            Label(node.span, f"{len(node.operands)} given"),
            reason="A function works on one row at a time." if variadic else "",
            remedy=f"Write `{node.op}({'x' if wanted == 1 else 'x, y'})`.",
        )
        return False

    def _result_type(self, op: str, parts: list[Typed]) -> ValueType | None:
        match op:
            case "known":
                return "flag"
            case "[]":
                if parts[0].term == TAU and "sum" in self.functions:
                    return "number"
                message, remedy = "only `tau` takes a key, in a restriction", 'Write `tau["id"]` there.'
                self.findings.add(Code.TYPE, message, Label(parts[0].span), remedy=remedy)
                return None
            case "count":
                return "number" if self._all_are(parts, "flag") else None
            case "and" | "or" | "not":
                return "flag" if self._all_are(parts, "flag") else None
            case "if":
                condition, common = self._all_are(parts[:1], "flag"), self._common_type(parts[1:])
                return common if condition else None
            case "==" | "!=" | "among":
                return "flag" if self._common_type(parts) and self._levels_exist(parts) else None
            case "<" | "<=" | ">" | ">=" | "between" | "min" | "max":
                kind: ValueType = "date" if parts[0].type == "date" else "number"
                if not self._all_are(parts, kind):
                    return None
                if op == "between":
                    self.ordered(parts[1].term, parts[2].term, (parts[1].span[0], parts[2].span[1]))
                return kind if op in ("min", "max") else "flag"
        if op in ("/", "mod") and literals.constant_value(parts[1].term) == 0:
            self.findings.add(Code.RANGE, "division by zero", Label(parts[1].span), remedy="Change the divisor.")
            return None
        return "number" if self._all_are(parts, "number") else None

    def _common_type(self, parts: Sequence[Typed]) -> ValueType | None:
        if all(part.type == "flag" for part in parts):
            return "flag"
        common = "number" if parts[0].type == "flag" else parts[0].type
        return common if self._all_are(parts, common) else None

    def _all_are(self, parts: Sequence[Typed], wanted: ValueType) -> bool:
        for part in parts:
            if part.type != wanted and (part.type, wanted) != ("flag", "number"):
                self.findings.add(
                    Code.TYPE,
                    f"{NOUNS[wanted]} is needed here, but `{show(part.term)}` is {NOUNS[part.type]}",
                    Label(part.span),
                    remedy=_REMEDIES.get((wanted, part.type), f"Use {NOUNS[wanted]}, or change the column's type."),
                )
                return False
        return True

    def _levels_exist(self, parts: Sequence[Typed]) -> bool:
        specs = [self.scope.symbols[part.term.name].spec for part in parts if isinstance(part.term, Column)]
        if len(specs) != 1 or specs[0] is None or not (levels := specs[0].levels):
            return True
        for part in parts:
            if isinstance(part.term, Constant) and part.term.value not in levels:
                self.findings.add(
                    Code.UNKNOWN_NAME,
                    f"{show(part.term)} is not a level of `{specs[0].name}`",
                    Label(part.span),
                    remedy=did_you_mean(part.term.value, levels, '"') or "Use " + listing(levels, '"', "or") + ".",
                )
                return False
        return True


def _flattened(node: syntax.Operation) -> tuple[str, tuple[syntax.Node, ...]]:
    match node.op, node.operands:
        case "-", [_]:
            return "negate", node.operands
        case "in", [value, syntax.Range() as ends]:
            return "between", (value, ends.low, ends.high)
        case "in", [value, syntax.Items() as members]:
            return "among", (value, *members.items)
    return node.op, node.operands
