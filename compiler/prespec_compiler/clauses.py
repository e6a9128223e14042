"""Read a block's statements against the statement table: their place, their number and their arguments."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, get_args

from prespec_compiler import literals, syntax_faults
from prespec_compiler.diagnostics import Code, Label, listing
from prespec_compiler.expressions import FUNCTIONS, Typed, Typer, names_in
from prespec_compiler.findings import Findings
from prespec_compiler.plan import ColumnSpec, Declared, Learner, Pair
from prespec_compiler.scope import Scope, Symbol
from prespec_compiler.statements import FORMS, forms_in, slot_of
from prespec_compiler.terms import AGGREGATES, LABEL, TAU, Column, Term, exact_text, show, show_name, show_text
from prespec_grammar import syntax
from prespec_grammar.syntax import Block, Broken, Node, Statement

TYPES = ("number", "percent", "flag", "category", "date")


@dataclass
class Clause:
    """A statement with its arguments read. One that was left out, or is at fault, is None."""

    block: str
    statement: Statement
    nodes: dict[str, Any]
    values: dict[str, Any]
    declared: Declared

    def __getitem__(self, argument: str) -> Any:
        return self.values.get(argument)

    @property
    def form(self) -> str:
        return self.statement.form

    @property
    def is_sound(self) -> bool:
        return None not in self.values.values()

    @property
    def keyword(self) -> str:
        return FORMS[self.form].keyword

    def label(self, text: str = "", argument: str | None = None) -> Label:
        return Label((self.nodes[argument] if argument else self.statement).span, text)


class ArgumentReader:
    """One method for each kind of argument in the table. It gives the value and its spelling, or None after a fault."""

    def __init__(self, scope: Scope, findings: Findings, block: str) -> None:
        self.findings, self.block = findings, block
        self.typer = Typer(scope, findings)

    def name(self, node: syntax.Name) -> tuple[str, str]:
        return node.name, show_name(node.name)

    def text(self, node: syntax.Text) -> tuple[str, str]:
        text = literals.read_text(node, self.findings)
        return text, show_text(text)

    def names(self, node: syntax.Items) -> tuple[tuple[str, ...], str] | None:
        return _each(self.name, node.items)

    def texts(self, node: syntax.Items) -> tuple[tuple[str, ...], str] | None:
        return _each(self.text, node.items)

    def marks(self, node: syntax.Items) -> tuple[tuple[str, ...], str] | None:
        """Texts and numbers, each as a cell would spell it."""
        return _each(self._mark, node.items)

    def _mark(self, node: Node) -> tuple[str, str] | None:
        if isinstance(node, syntax.Text):
            text, spelling = self.text(node)
            return text.strip(), spelling
        if isinstance(node, syntax.Date):
            return self.date(node)
        if any(names_in(node)):
            remedy = 'Put a mark in quotes, as in `blank "missing", -99`.'
            self.findings.add(Code.TYPE, "a text or a number is needed here", Label(node.span), remedy=remedy)
            return None
        code = self.constant(node)
        return (code[1], code[1]) if code else None

    def value(self, node: Node) -> tuple[Typed, str] | None:
        typed = self.typer.infer(node)
        return (typed, show(typed.term)) if typed else None

    def column(self, node: syntax.Name) -> tuple[Column, str] | None:
        return (Column(node.name), show_name(node.name)) if self.typer.infer(node) else None

    def number(self, node: Node) -> tuple[Term, str] | None:
        term = self.typer.expect(node, "number")
        return (term, show(term)) if term else None

    def condition(self, node: Node) -> tuple[Term, str] | None:
        term = self.typer.expect(node, "flag")
        return (term, show(term)) if term else None

    def order(self, node: Node) -> tuple[Term, str] | None:
        typed = self.typer.infer(node)
        return (typed.term, show(typed.term)) if typed and typed.type == "date" else self.number(node)

    def tau(self, node: syntax.Name) -> tuple[str, str]:
        if node.name != TAU.name:
            self.findings.add(Code.RESTRICTION, "a restriction is about `tau`", Label(node.span), remedy="Write `tau`.")
        return self.name(node)

    def estimate(self, node: syntax.Name) -> tuple[str, str]:
        if node.name != "estimate":
            self.findings.add(
                Code.UNKNOWN_NAME, "this claim is about `estimate`", Label(node.span), remedy="Write `estimate`."
            )
        return self.name(node)

    def learner(self, node: syntax.Name) -> tuple[str, str]:
        if node.name not in get_args(Learner):
            self.findings.unknown("learner", node, get_args(Learner))
        return self.name(node)

    def columns(self, node: syntax.Items) -> tuple[tuple[Column, ...], str] | None:
        return _as_set(_each(self.column, node.items))

    def controls(self, node: syntax.Items) -> tuple[tuple[Term, ...], str] | None:
        return _as_set(_each(self._control, node.items))

    def numbers(self, node: syntax.Items) -> tuple[tuple[Term, ...], str] | None:
        return _each(self.number, node.items)

    def date(self, node: Node) -> tuple[str, str] | None:
        if isinstance(node, syntax.Date):
            iso = literals.read_date(node, self.findings)
            return (iso, iso) if iso else None
        self.findings.add(Code.TYPE, "a date is needed here", Label(node.span), remedy="Write it as in 2024-06-30.")
        return None

    def measured(self, node: Node) -> tuple[Term, str] | None:
        """A number, or `label`, which here means the true measure even if a column has that name."""
        if not (uses := [name for name in names_in(node) if name.name == LABEL.op]):
            return self.number(node)
        if uses[0] is node:
            return LABEL, LABEL.op
        remedy = "To transform the label, put the same expression in `machine` and in `human`."
        self.findings.add(Code.NO_VALID_METHOD, "`label` must stand alone", Label(uses[0].span), remedy=remedy)
        return None

    def _control(self, node: Node) -> tuple[Term, str] | None:
        if self.block == "measure" and any(name.name == LABEL.op for name in names_in(node)):
            return self.measured(node)
        symbol = self.typer.scope.symbols.get(node.name) if isinstance(node, syntax.Name) else None
        if symbol and symbol.is_group and symbol.type != "date":
            symbol.used = True
            return Column(symbol.name), show_name(symbol.name)
        typed = self.typer.infer(node)
        return (typed.term, show(typed.term)) if typed and typed.type == "category" else self.number(node)

    def relation(self, node: Node) -> tuple[Term, str] | None:
        """A condition on `tau`, which may add over rows."""
        scope = self.typer.scope
        if clash := scope.symbols.get(TAU.name):
            labels = Label(node.span), Label(clash.span, "a column of the same name")
            remedy = "Rename the column."
            self.findings.add(Code.DUPLICATE_NAME, "in a restriction, `tau` is the true effect", *labels, remedy=remedy)
        wider = replace(scope, symbols=scope.symbols | {TAU.name: Symbol(TAU.name, node.span, "number")})
        term = Typer(wider, self.findings, FUNCTIONS | dict.fromkeys(AGGREGATES, 1)).expect(node, "flag")
        return (term, show(term)) if term else None

    def scale(self, node: Node) -> tuple[tuple[Term, ...], str] | None:
        if not isinstance(node, syntax.Range):
            return _each(self.number, [node])
        ends = _each(self.number, [node.low, node.high])
        return ends and (ends[0], f"[{ends[1]}]")

    def range(self, node: syntax.Range) -> tuple[Pair, str] | None:
        ends = self.scale(node)
        if ends is None or not self.typer.ordered(ends[0][0], ends[0][1], node.span):
            return None
        return (ends[0][0], ends[0][1]), ends[1]

    def constant(self, node: Node) -> tuple[Fraction, str] | None:
        if not any(names_in(node)):
            if (read := self.number(node)) is None:
                return None
            if (value := literals.constant_value(read[0])) is not None:
                return value, exact_text(value)
        self.findings.add(
            Code.TYPE,
            "a fixed number is needed here",
            Label(node.span),
            remedy="Write a number, or plain arithmetic on numbers such as `1 / 3`, between 1e-300 and 1e300 in size.",
        )
        return None

    def limits(self, node: syntax.Range) -> tuple[tuple[Fraction, ...], str] | None:
        ends = _each(self.constant, [node.low, node.high])
        return (ends[0], f"[{ends[1]}]") if ends and self.range(node) else None

    def level(self, node: Node) -> tuple[Fraction, str] | None:
        if isinstance(node, syntax.Number) and node.percent:
            percent = literals.read_number(node, self.findings)
        else:
            read = self.constant(node)
            percent = read and 100 * read[0]
        if percent is None:
            return None
        if not 50 <= percent <= Fraction("99.9999"):
            message = "the confidence level must be between 50% and 99.9999%"
            self.findings.add(Code.RANGE, message, Label(node.span), remedy="Write it as in `confidence 95%`.")
            return None
        return percent / 100, f"{exact_text(percent)}%"

    def type(self, node: syntax.Type) -> tuple[ColumnSpec, str] | None:
        """A column's type, as a spec that still needs its name."""
        name: Any = node.name.name
        if name not in TYPES:
            self.findings.unknown("type", node.name, TYPES)
        elif node.within is None:
            return ColumnSpec("", name, False), name
        elif name in ("number", "percent") and isinstance(node.within, syntax.Range):
            if ends := self.limits(node.within):
                low, high = map(exact_text, ends[0])
                return ColumnSpec("", name, False, range=(low, high)), f"{name} in {ends[1]}"
        elif name == "category" and isinstance(node.within, syntax.Items) and _all_text(node.within):
            if read := self.texts(node.within):
                levels = tuple(sorted(set(read[0])))
                return ColumnSpec("", name, False, levels=levels), f"{name} in {{{', '.join(map(show_text, levels))}}}"
        else:
            remedy = 'Write `number in [0, 1]`, `percent in [0, 100]` or `category in {"a", "b"}`.'
            self.findings.add(Code.TYPE, f"`{name}` cannot be limited like this", Label(node.span), remedy=remedy)
        return None


def _all_text(node: syntax.Items) -> bool:
    return all(isinstance(item, syntax.Text) for item in node.items)


def _each(read: Callable[[Any], tuple[Any, str] | None], nodes: Iterable[Node]) -> tuple[tuple[Any, ...], str] | None:
    results = [read(node) for node in nodes]
    good = [result for result in results if result]
    return (tuple(value for value, _ in good), ", ".join(text for _, text in good)) if good == results else None


def _as_set(read: tuple[tuple[Any, ...], str] | None) -> tuple[tuple[Any, ...], str] | None:
    terms = sorted(set(read[0]), key=show) if read else []
    return (tuple(terms), ", ".join(map(show, terms))) if read else None


class Body:
    """The statements of one block. `read` turns them into clauses once their scope is known."""

    def __init__(self, block: Block, source: str, findings: Findings) -> None:
        assert isinstance(block.header, Statement)
        self.header, self.kind, self.findings = block.header, block.header.form, findings
        self.statements: list[Statement] = []
        self.clauses: list[Clause] = []
        self._by_slot: dict[str, Clause] = {}
        self.broken = [line for line in block.body if isinstance(line, Broken)]
        self._attempted = {syntax_faults.intended_keyword(line, self.kind) for line in self.broken}
        for line in self.broken:
            syntax_faults.explain(line, self.kind, source, findings)
        first_in_slot: dict[str, Statement] = {}
        for statement in block.body:
            if isinstance(statement, Statement) and self._belongs(statement):
                first = first_in_slot.setdefault(slot_of(FORMS[statement.form]), statement)
                if first is statement or FORMS[statement.form].repeats:
                    self.statements.append(statement)
                else:
                    self._repeated(statement, first)

    def read(self, scope: Scope, statements: Iterable[Statement] | None = None) -> list[Clause]:
        reader = ArgumentReader(scope, self.findings, self.kind)
        clauses = [
            self._clause(statement, reader) for statement in (self.statements if statements is None else statements)
        ]
        self.clauses += clauses
        for clause in clauses:
            self._by_slot.setdefault(slot_of(FORMS[clause.form]), clause)
        return clauses

    def header_name(self, position: int) -> syntax.Name:
        name = self.header.args[position]
        assert isinstance(name, syntax.Name)
        return name

    def all(self, *forms: str) -> list[Clause]:
        return [clause for clause in self.clauses if clause.form in forms]

    def one(self, slot: str) -> Clause | None:
        return self._by_slot.get(slot)

    def attempted(self, keyword: str) -> bool:
        """Whether a line that could not be parsed was probably this statement."""
        return keyword in self._attempted

    def require(self, slot: str, reason: str = "") -> Clause | None:
        forms = [form for form in forms_in(self.kind) if slot_of(form) == slot]
        if (clause := self.one(slot)) is None and not any(self.attempted(form.keyword) for form in forms):
            self.findings.add(
                Code.MISSING_STATEMENT,
                f"this block has no {listing(list(dict.fromkeys(form.keyword for form in forms)), last='or')}",
                Label(self.header.span),
                reason=reason,
                remedy=f"Add {listing([form.usage for form in forms], last='or')}.",
            )
        return clause

    def limit(self, clause: Clause | None, argument: str, holds: Callable[[Fraction], bool], rule: str) -> None:
        """Refuse a constant that breaks the rule. A value that varies by row is checked when the data are read."""
        given = clause[argument] if clause else None
        for value in given if isinstance(given, tuple) else [given]:
            fixed = value if value is None or isinstance(value, Fraction) else literals.constant_value(value)
            if clause and fixed is not None and not holds(fixed):
                label = clause.label(f"this is {exact_text(fixed)}", argument)
                self.findings.add(Code.RANGE, f"`{clause.keyword}` needs {rule}", label, remedy=f"Write {rule}.")

    def refuse_pair(self, message: str, first: Label, second: Label, reason: str, remedy: str) -> None:
        self.findings.add(Code.NO_VALID_METHOD, message, first, second, reason=reason, remedy=remedy)

    def declared(self, clauses: Iterable[Clause] | None = None) -> tuple[Declared, ...]:
        """The statements in the table's order, which no reordering of the spec changes."""
        order = list(FORMS)
        found = [clause.declared for clause in (self.clauses if clauses is None else clauses)]
        found.sort(key=lambda declared: (order.index(declared.form), declared.text, declared.because or ""))
        if self.header.because:
            found.insert(0, Declared(self.kind, self.kind, literals.read_text(self.header.because, self.findings)))
        return tuple(found)

    def _belongs(self, statement: Statement) -> bool:
        form = FORMS[statement.form]
        if self.kind not in form.blocks:
            here = [other.usage for other in forms_in(self.kind) if other.keyword == form.keyword]
            self.findings.add(
                Code.MISPLACED_STATEMENT,
                f"`{form.usage if here else form.keyword}` does not belong in this `{self.kind}` block",
                Label(statement.span),
                remedy=f"Move it into the {listing(form.blocks, last='or')} block."
                + (f" Here, write {listing(here, last='or')}." if here else ""),
            )
        return self.kind in form.blocks

    def _repeated(self, statement: Statement, first: Statement) -> None:
        word, other = FORMS[statement.form].keyword, FORMS[first.form].keyword
        self.findings.add(
            Code.REPEATED_STATEMENT,
            f"`{word}` is given twice" if word == other else f"`{word}` and `{other}` exclude each other",
            Label(statement.span, "the second"),
            Label(first.span, "the first"),
            remedy="Keep one of them.",
        )

    def _clause(self, statement: Statement, reader: ArgumentReader) -> Clause:
        form = FORMS[statement.form]
        nodes, values, shown = {}, {}, {}
        for (argument, kind), node in zip(form.arguments, statement.args, strict=True):
            if node is not None:
                nodes[argument] = node
                values[argument], shown[argument] = getattr(reader, kind)(node) or (None, "?")
        because = literals.read_text(statement.because, self.findings) if statement.because else None
        if form.assumption and not (because or "").strip():
            self.findings.add(
                Code.NO_REASON,
                f"the assumption `{form.keyword}` has no reason",
                Label(statement.span),
                reason="The data cannot confirm it, so the report prints your reason beside it.",
                remedy='Add `because "..."`.',
            )
        return Clause(self.kind, statement, nodes, values, Declared(statement.form, form.spell(shown), because))
