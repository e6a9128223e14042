"""A `cohort` block, and the cohort that a bare `data` block stands for."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from prespec_compiler.clauses import Body, Clause
from prespec_compiler.diagnostics import Code, Label
from prespec_compiler.expressions import names_in
from prespec_compiler.findings import Findings
from prespec_compiler.plan import BuildCohort, Let
from prespec_compiler.scope import Scope, Symbol
from prespec_compiler.tables import Table
from prespec_compiler.terms import columns_of, number
from prespec_grammar.syntax import Name, Statement


class Cohort(NamedTuple):
    call: BuildCohort
    scope: Scope
    clauses: list[Clause]
    key: tuple[str, ...]


def whole_table(table: Table) -> Cohort:
    name = table.call.name
    return Cohort(BuildCohort(name, (), name, (), (), (), number(1), False), table.scope, [], table.call.key)


def lower_cohort(name: str, body: Body, tables: Mapping[str, Table], doubtful: set[str]) -> Cohort:
    first, *joins = [source for arg in body.header.args[1:] for source in names_in(arg)]
    scope = Scope(doubtful={word for line in body.broken for word in line.words})
    for source in (first, *joins):
        if table := tables.get(source.name):
            _add_table(scope, table, source, source is not first, body.findings)
        else:
            scope.complete = False
            if source.name not in doubtful:
                body.findings.unknown("`data` block", source, tables, "Name a `data` block, or add one.")
    lets = _lets(scope, body)
    body.read(scope, [statement for statement in body.statements if statement.form != "let"])
    weights = body.one("weights")
    body.limit(weights, "expr", lambda weight: weight > 0, "a positive number")
    filters = sorted(body.all("where"), key=lambda clause: clause.declared.text)
    call = BuildCohort(
        name=name,
        statements=body.declared(
            clause
            for clause in body.clauses
            if clause.form not in ("weights_equal", "missing_stop") or clause.declared.because
        ),
        table=first.name,
        joins=tuple(source.name for source in joins),
        lets=lets,
        filters=tuple(clause["condition"] for clause in filters),
        weights=(weights and weights["expr"]) or number(1),
        drop_missing=bool(body.all("missing_drop")),
    )
    base = tables.get(first.name)
    if base and not base.call.has_frozen and any(tables[j.name].call.has_frozen for j in joins if j.name in tables):
        body.findings.add(
            Code.OPEN_COHORT,
            f"the cohort's rows come from `{first.name}`, which has no frozen column",
            Label(first.span),
            reason="Which units are in the study could then be chosen after the outcomes are known.",
            remedy="Start the cohort from the frozen table, and join the outcomes to it.",
        )
    return Cohort(call, scope, body.clauses, base.call.key if base else ())


def _add_table(scope: Scope, table: Table, source: Name, joined: bool, findings: Findings) -> None:
    def fault(message: str, *labels: Label, remedy: str) -> None:
        findings.add(Code.JOIN, message, Label(source.span), *labels, remedy=remedy)

    key = table.call.key if joined else ()
    scope.doubtful |= table.scope.doubtful
    if any(symbol.table == source.name for symbol in scope.symbols.values()):
        return fault(f"`{source.name}` is in this cohort twice", remedy="Remove one of them.")
    if joined and not key and not table.key_in_doubt:
        fault(f"`{source.name}` has no key to look its rows up by", remedy="Add `key COLUMN` to its `data` block.")
    for symbol in table.scope.symbols.values():
        other = scope.symbols.get(symbol.name)
        if symbol.name in key and other:
            other.used = True
            if symbol.type and other.type and (symbol.type != other.type or other.is_group):
                fault(
                    f"the join column `{symbol.name}` has two types",
                    Label(other.span, str(other.type)),
                    Label(symbol.span, str(symbol.type)),
                    remedy="Declare it alike in both tables. A key is text unless it is declared.",
                )
        elif other and (key or not joined):
            fault(
                f"two tables in this cohort have a column `{symbol.name}`",
                Label(other.span, f"in `{other.table}`"),
                Label(symbol.span, f"in `{symbol.table}`"),
                remedy="Declare it in only one of them.",
            )
        elif not other:
            if symbol.name in key and scope.complete and symbol.name not in scope.doubtful:
                fault(
                    f"there is no column `{symbol.name}` to look up `{source.name}` by",
                    Label(symbol.span, "its key"),
                    remedy=f"Declare `{symbol.name}` in the table that the cohort starts from.",
                )
            scope.symbols[symbol.name] = symbol
    scope.looked_up_by[source.name] = key
    return None


def _lets(scope: Scope, body: Body) -> tuple[Let, ...]:
    definitions: dict[str, Statement] = {}
    for statement in body.statements:
        if statement.form == "let" and isinstance(name := statement.args[0], Name):
            if first := scope.symbols.get(name.name):
                body.findings.duplicate("columns", name, first.span)
            else:
                definitions[name.name] = statement
                scope.symbols[name.name] = Symbol(name.name, name.span, None)
    lets = []
    for column in _dependency_order(definitions, scope, body.findings):
        (clause,) = body.read(scope, [definitions[column]])
        if typed := clause["expr"]:
            symbol = scope.symbols[column]
            symbol.type, symbol.value, symbol.inputs = typed.type, typed.term, tuple(columns_of(typed.term))
            lets.append(Let(column, typed.term))
    return tuple(lets)


def _dependency_order(definitions: Mapping[str, Statement], scope: Scope, findings: Findings) -> list[str]:
    needs = {
        name: sorted({used.name for used in names_in(definitions[name].args[1])} & definitions.keys())
        for name in sorted(definitions)
    }
    while True:
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            cycle: list[str] = error.args[1][::-1]
            findings.add(
                Code.CYCLE,
                f"`{cycle[0]}` is defined by itself: {' -> '.join(cycle if len(cycle) < 12 else [*cycle[:10], '...'])}",
                *(Label(scope.symbols[name].span) for name in cycle[:-1]),
                remedy="Define one of these from declared columns.",
            )
            needs |= {name: [] for name in cycle}
