"""A `data` block."""

import codecs
from typing import NamedTuple

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from prespec_compiler import literals
from prespec_compiler.clauses import Body, Clause
from prespec_compiler.diagnostics import Code, Label
from prespec_compiler.expressions import names_in
from prespec_compiler.plan import MAX_SKIPPED, NO_CONVENTIONS, ColumnSpec, Conventions, ReadTable, Spread
from prespec_compiler.scope import Scope, Symbol
from prespec_grammar.syntax import Name, Text


class Table(NamedTuple):
    call: ReadTable
    scope: Scope
    key_in_doubt: bool


def lower_table(name: str, body: Body) -> Table:
    body.read(Scope())
    scope = Scope(doubtful={word for line in body.broken for word in line.words})
    for clause in body.all("columns", "frozen_columns", "group", "frozen_group"):
        for column in names_in(clause.nodes.get("column") or clause.nodes["name"]):
            frozen = clause.form.startswith("frozen")
            spec = clause["type"] and replace(
                clause["type"], name=column.name, frozen=frozen, pattern=clause["pattern"]
            )
            _declare(scope, name, column, spec, body)
    key = _key(scope, name, body)
    _find_members(scope, body)
    path, decimal = body.header.args[1], body.one("decimal")
    assert isinstance(path, Text)
    if decimal and decimal["mark"] not in (".", ","):
        remedy = 'Write `decimal "."` or `decimal ","`.'
        body.findings.add(Code.RANGE, "this is not a decimal mark", decimal.label(argument="mark"), remedy=remedy)
    sheet, dates = body.one("sheet"), body.one("dates")
    if dates and dates["order"] not in ("day first", "month first"):
        remedy = 'Write `dates "day first"` or `dates "month first"`.'
        body.findings.add(Code.RANGE, "this is not an order for dates", dates.label(argument="order"), remedy=remedy)
    file = literals.read_text(path, body.findings)
    if sheet and not file.lower().endswith((".xlsx", ".xlsm")):
        remedy = "Remove `sheet`, or name an .xlsx file."
        body.refuse_pair("only a workbook has sheets", sheet.label(), Label(path.span), "", remedy)
    call = ReadTable(
        name=name,
        statements=body.declared(clause for clause in body.clauses if clause.declared.because),
        path=file,
        key=key,
        columns=tuple(spec for column in sorted(scope.symbols) if (spec := scope.symbols[column].spec)),
        spread=_spread(scope, body),
        decimal=decimal["mark"] if decimal else None,
        encoding=_encoding(body.one("encoding"), body),
        sheet=sheet["name"] if sheet else None,
        dates=dates["order"] if dates else None,
        declared_conventions=_conventions(body),
    )
    if not scope.symbols and not body.broken:
        remedy = "Declare the columns that the study uses, as in `effect, se: number`."
        body.findings.add(Code.MISSING_STATEMENT, "this table has no columns", Label(body.header.span), remedy=remedy)
    return Table(call, scope, body.attempted("key"))


def _declare(scope: Scope, table: str, column: Name, spec: ColumnSpec | None, body: Body) -> None:
    if first := scope.symbols.get(column.name):
        body.findings.duplicate("columns", column, first.span)
    else:
        kind = None if spec is None else "number" if spec.type == "percent" else spec.type
        scope.symbols[column.name] = Symbol(column.name, column.span, kind, table, spec)


def _key(scope: Scope, table: str, body: Body) -> tuple[str, ...]:
    """Keys are frozen with the frozen columns, and are text unless they are declared."""
    clause = body.one("key")
    seen: dict[str, Name] = {}
    for column in names_in(clause.nodes["column"]) if clause else ():
        if (first := seen.setdefault(column.name, column)) is not column:
            body.findings.duplicate("key columns", column, first.span)
        if column.name not in scope.symbols:
            _declare(scope, table, column, ColumnSpec(column.name, "category", True), body)
        symbol = scope.symbols[column.name]
        symbol.used = True
        symbol.spec = symbol.spec and replace(symbol.spec, frozen=True)
        if symbol.is_group:
            body.findings.add(Code.TYPE, "a group cannot be a key", Label(column.span), remedy="Name single columns.")
    return tuple(seen)


def _find_members(scope: Scope, body: Body) -> None:
    """A pattern may take a column that is also declared by name, but only if the two declarations agree."""
    named = [symbol for symbol in scope.symbols.values() if symbol.spec and not symbol.is_group]
    for group in (symbol for symbol in scope.symbols.values() if symbol.is_group):
        assert group.spec
        members = [symbol for symbol in named if group.spec.matches(symbol.name)]
        for member in members:
            if member.spec != replace(group.spec, name=member.name, pattern=None):
                body.findings.add(
                    Code.DUPLICATE_NAME,
                    f"the pattern of `{group.name}` also matches `{member.name}`",
                    Label(group.span),
                    Label(member.span, "declared differently here"),
                    reason="A column has one type, and is either frozen or not.",
                    remedy="Narrow the pattern, or declare both alike.",
                )
            else:
                group.inputs += (member.name,)


def _spread(scope: Scope, body: Body) -> Spread | None:
    if (clause := body.one("spread")) is None:
        return None
    body.require("key", "`spread` gathers the rows that share a key into one.")
    for argument in ("value", "column"):
        if symbol := scope.symbols.get(clause[argument]):
            body.findings.add(
                Code.DUPLICATE_NAME,
                f"`{symbol.name}` no longer exists once the table is spread",
                Label(symbol.span),
                clause.label("spread here", argument),
                remedy=f"Declare the levels of `{clause['column']}` as columns instead.",
            )
    if clause["value"] == clause["column"]:
        remedy = "Name the column of values first, then the column of names."
        body.findings.add(Code.DUPLICATE_NAME, "a column cannot be spread by itself", clause.label(), remedy=remedy)
    return Spread(clause["value"], clause["column"])


def _conventions(body: Body) -> Conventions | UnsetType:
    blank = body.one("blank")
    marks = blank["mark"] if blank and blank.is_sound else ()

    skip = body.one("skip")
    body.limit(skip, "n", lambda n: n.denominator == 1 and 0 <= n <= MAX_SKIPPED, f"a whole number up to {MAX_SKIPPED}")

    conventions = Conventions(
        blanks=tuple(sorted(set(marks))),
        skip=int(skip["n"]) if skip and skip.is_sound else 0,
        ends_at_gap=body.one("ends") is not None,
        keep_all_rows=body.one("keep") is not None,
    )
    return UNSET if conventions == NO_CONVENTIONS else conventions


def _encoding(clause: Clause | None, body: Body) -> str:
    if clause is None:
        return "utf-8"
    if (name := encoding_named(clause["name"])) is None:
        remedy = 'Use a name such as "utf-8", "utf-16", "cp1252" or "latin-1".'
        body.findings.add(Code.UNKNOWN_NAME, "there is no such encoding", clause.label(argument="name"), remedy=remedy)
    return name or "utf-8"


def encoding_named(name: str) -> str | None:
    """Its standard name, or None if it is not an encoding of text."""
    try:
        b"\xff   ".decode(name, errors="replace")
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        return None
