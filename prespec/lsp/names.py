"""The names that may stand at the cursor, each with its description and the place where it is declared."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from lsprotocol.types import CompletionItemKind as Kind

from prespec.lsp.cursor import Cursor
from prespec.lsp.document import Document
from prespec.lsp.helptext import Help
from prespec.lsp.templates import Part
from prespec_compiler import compare, effect, measure
from prespec_compiler.clauses import TYPES, Body
from prespec_compiler.expressions import FUNCTIONS, NOUNS, names_in
from prespec_compiler.plan import Learner
from prespec_compiler.scope import Scope, Symbol
from prespec_compiler.statements import ANALYSES, FORMS
from prespec_compiler.terms import AGGREGATES, LABEL, TAU, show_name
from prespec_grammar.parser import opening
from prespec_grammar.syntax import Span

_PLANNED = {"compare": compare.PLANNED, "effect": effect.PLANNED, "measure": measure.PLANNED}
_EXPRESSIONS = (
    "value",
    "number",
    "numbers",
    "condition",
    "order",
    "scale",
    "range",
    "controls",
    "measured",
    "relation",
)


class Named(NamedTuple):
    name: str
    kind: Kind
    help: Help
    span: Span | None = None
    """Where it is declared, unless it is part of the language."""


_TAU = Named(TAU.name, Kind.Constant, Help(TAU.name, "Each unit's true effect."))
_LABEL = Named(LABEL.op, Kind.Constant, Help(LABEL.op, "The true measure, which people's labels define."))
_ESTIMATE = Named("estimate", Kind.Constant, Help("estimate", "The true value of what this analysis estimates."))


def names_for(document: Document, cursor: Cursor) -> list[Named]:
    """Of two values with one name, the first hides the second."""
    found: dict[tuple[str, bool], Named] = {}
    names = _Names(document, cursor)
    for part in {(part.form.keyword, part.name, part.kind): part for part in cursor.expected}.values():
        for named in names.taken_by(part):
            found.setdefault((named.name, named.kind == Kind.Function), named)
    return list(found.values())


def named_at(document: Document, cursor: Cursor) -> Named | None:
    """What the word at the cursor declares or names."""
    if declared := next((one for one in _Names(document, cursor).declared() if one.span == cursor.word), None):
        return declared
    line = opening(document.excerpt((cursor.line_start, cursor.word[1])), cursor.block.header if cursor.block else None)
    if line is None or line.tokens[-1:] not in (("NAME",), ("QUOTED",)):
        return None
    name = document.excerpt(cursor.word).strip("`")
    called = document.survey.spec.source[cursor.word[1] :].lstrip(" \t").startswith("(")
    matches = [named for named in names_for(document, cursor) if named.name == name]
    return next((named for named in matches if (named.kind == Kind.Function) == called), None)


class _Names:
    def __init__(self, document: Document, cursor: Cursor) -> None:
        self.document, self.cursor, self.declarations = document, cursor, document.survey.declarations
        self.body = self.declarations.body_of(cursor.block) if cursor.block else None
        self.scope = self.declarations.scope_of(self.body) if self.body else Scope()

    def declared(self) -> Iterator[Named]:
        """By the cursor's own block."""
        if self.cursor.kind in ("data", "cohort"):
            yield from self._columns(self.scope.symbols.values())
        elif self.body:
            yield from self._derived_models(self.body)
        else:
            yield from self._rows("data", "cohort")

    def taken_by(self, part: Part) -> Iterable[Named]:
        symbols = self.scope.symbols.values()
        single = (symbol for symbol in symbols if not symbol.is_group)
        match part.form.keyword, part.name, part.kind:
            case _, _, kind if kind in _EXPRESSIONS:
                return self._operands(kind, symbols if kind == "controls" else single)
            case (_, _, "column" | "columns") | ("key", _, "names"):
                return self._columns(single)
            case "forecast", _, "names":
                return self._columns(symbols)
            case "cohort", "data", "name":
                return self._rows("data")
            case _, "cohort", "name":
                return self._rows("cohort", "data")
            case "claim", "a" | "b", "name" if self.body:
                return self._models(self.body)
            case "label", _, "name":
                return self._everything()
            case "planning", _, "name":
                guesses = _PLANNED[self.cursor.kind].items()
                return [Named(name, Kind.EnumMember, Help(name, f"A guess: {guess.rule}.")) for name, guess in guesses]
            case _, _, "tau":
                return [_TAU]
            case _, _, "estimate":
                return [_ESTIMATE]
            case _, _, "learner":
                return [Named(name, Kind.EnumMember, Help(name, part.form.meaning)) for name in get_args(Learner)]
            case _, _, "type" if self.cursor.before.tokens[-1] == ":":
                return [Named(name, Kind.TypeParameter, Help(name, "A column's type.")) for name in TYPES]
        return ()

    def _operands(self, kind: str, symbols: Iterable[Symbol]) -> Iterator[Named]:
        if kind == "relation":
            yield _TAU
            yield from (Named(name, Kind.Function, Help(f"{name}(X)", "Taken over the rows.")) for name in AGGREGATES)
        if self.cursor.kind == "measure" and kind in ("measured", "controls"):
            yield _LABEL
        yield from self._columns(symbols)
        for name, count in FUNCTIONS.items():
            yield Named(name, Kind.Function, Help(f"{name}({', '.join('XY'[:count])})", "Works on one row at a time."))

    def _columns(self, symbols: Iterable[Symbol]) -> Iterator[Named]:
        for symbol in symbols:
            statement = self.document.statement_at(symbol.span[0])
            assert statement
            code, kind = self.document.excerpt(statement.span), Kind.Field
            if not symbol.table:
                prose, kind = f"A derived column{f': {NOUNS[symbol.type]}' if symbol.type else ''}.", Kind.Variable
            else:
                state = "" if symbol.spec is None else " It is not frozen." if symbol.unfrozen else " It is frozen."
                prose = f"A {'group of columns' if symbol.is_group else 'column'} of `{symbol.table}`.{state}"
                if len(statement.args) < 3:
                    written = statement.args[1] if statement.form != "key" else None
                    code = (
                        f"{show_name(symbol.name)}: {self.document.excerpt(written.span) if written else symbol.type}"
                    )
            yield Named(symbol.name, kind, Help(code, prose), symbol.span)

    def _rows(self, *kinds: str) -> Iterator[Named]:
        return (self._block(body) for body in self.declarations.rows.values() if body.kind in kinds)

    def _block(self, body: Body) -> Named:
        name, about = body.header_name(0), Help(self.document.excerpt(body.header.span), FORMS[body.kind].meaning)
        return Named(name.name, Kind.Module, about, name.span)

    def _models(self, body: Body) -> Iterator[Named]:
        """The derived ones, the columns that are named, and those members of a group that are declared by name."""
        yield from self._derived_models(body)
        symbols = self.scope.symbols
        for statement in (line for line in body.statements if line.form == "forecasts"):
            for symbol in (symbols[name.name] for name in names_in(statement.args[0]) if name.name in symbols):
                yield from self._columns([symbols[name] for name in symbol.inputs] if symbol.is_group else [symbol])

    def _derived_models(self, body: Body) -> Iterator[Named]:
        return self._defined(body, "forecast", "A derived model.")

    def _defined(self, body: Body, forms: str, prose: str) -> Iterator[Named]:
        """What the statements of this form, and of its variants, give a name to."""
        for statement in (line for line in body.statements if line.form.partition("_")[0] == forms):
            for name in names_in(statement.args[0]):
                yield Named(name.name, Kind.Variable, Help(self.document.excerpt(statement.span), prose), name.span)

    def _everything(self) -> Iterator[Named]:
        for cohort in self.declarations.cohorts.values():
            yield from self._columns(cohort.scope.symbols.values())
        for body in (body for kind in ANALYSES for body in self.declarations.bodies[kind]):
            yield self._block(body)
            yield from self._derived_models(body)
            yield from self._defined(body, "claim", "A claim.")
            if body.kind == "measure":
                yield _LABEL
