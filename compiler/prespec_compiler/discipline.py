"""Information discipline: the design of an analysis may not be steered by its answer, through any chain of `let`."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from prespec_compiler.clauses import Clause
from prespec_compiler.diagnostics import Code, Label
from prespec_compiler.expressions import names_in
from prespec_compiler.findings import Findings
from prespec_compiler.scope import Scope
from prespec_compiler.terms import LABEL
from prespec_grammar.syntax import Name

_LEADING_NAMES = {
    "forecast": 1,
    "planning": 1,
    "restrict": 1,
    "restrict_increasing": 2,
    "restrict_decreasing": 2,
    "restrict_smooth": 2,
}
"""How many of a form's first arguments are not columns."""


def columns_named(clause: Clause) -> list[Name]:
    args = clause.statement.args
    names = [name for arg in args[_LEADING_NAMES.get(clause.form, 0) :] for name in names_in(arg)]
    has_label = clause.block == "measure" and clause.keyword in ("estimate", "controls")
    return [name for name in names if not (has_label and name.name == LABEL.op)]


def answer_columns(scope: Scope, answer: Clause) -> set[str]:
    """The columns that carry the answer. A frozen baseline is not one of them if an unfrozen column is."""
    sources = scope.sources(name.name for name in columns_named(answer))
    return {symbol.name for symbol in sources if symbol.unfrozen} or {symbol.name for symbol in sources}


def enforce(
    scope: Scope,
    answer: Clause | None,
    findings: Findings,
    *,
    frozen: Iterable[Clause | None] = (),
    design: Iterable[Clause | None] = (),
) -> set[str]:
    """Keep `frozen` and `design` statements from the answer, and `frozen` ones from every unfrozen column.

    Returns the unfrozen columns that `design` statements rest on.
    """
    answers = answer_columns(scope, answer) if answer else set()
    unprotected: set[str] = set()
    for clauses, must_be_frozen in ((frozen, True), (design, False)):
        for clause in filter(None, clauses):
            for name in {name.name: name for name in reversed(columns_named(clause))}.values():
                reached = scope.ancestry([name.name])
                leak = next((column for column in reached if column in answers), None)
                unfrozen = [column for column in reached if scope.symbols[column].unfrozen]
                if answer and leak:
                    _leak(clause, name, _path(reached, leak), answer, scope, findings)
                elif must_be_frozen and unfrozen:
                    _not_frozen(clause, name, _path(reached, unfrozen[0]), scope, findings)
                else:
                    unprotected.update(unfrozen)
    return unprotected


def _path(reached: dict[str, str | None], end: str) -> list[str]:
    path = [end]
    while (previous := reached[path[-1]]) is not None:
        path.append(previous)
    return path[::-1]


def _arrows(clause: Clause, path: Sequence[str]) -> str:
    return " -> ".join([clause.keyword, *(path if len(path) < 12 else [*path[:5], "...", *path[-5:]])])


def _steps(path: Sequence[str], scope: Scope) -> list[Label]:
    return [
        Label(scope.symbols[column].span, f"{'looked up by' if scope.symbols[column].spec else 'uses'} `{source}`")
        for column, source in pairwise(path)
        if not scope.symbols[column].is_group
    ][:5]


def _leak(clause: Clause, name: Name, path: list[str], answer: Clause, scope: Scope, findings: Findings) -> None:
    findings.add(
        Code.LEAK,
        f"`{clause.keyword}` depends on the answer: {_arrows(clause, path)}",
        Label(name.span),
        *_steps(path, scope),
        answer.label(f"`{path[-1]}` is the answer"),
        reason="Every guarantee assumes that the design is fixed before the answer is seen.",
        remedy=f"Build `{clause.keyword}` from columns that do not involve `{path[-1]}`.",
    )


def _not_frozen(clause: Clause, name: Name, path: list[str], scope: Scope, findings: Findings) -> None:
    findings.add(
        Code.NOT_FROZEN,
        f"`{clause.keyword}` uses a column that is not frozen: {_arrows(clause, path)}",
        Label(name.span),
        *_steps(path, scope),
        Label(scope.symbols[path[-1]].span, "not frozen"),
        reason="Planning happens before the outcomes exist, when only frozen columns do."
        if clause.keyword == "planning"
        else "A comparison is fair only if forecasts, weights, filters and subgroups exist before the outcomes.",
        remedy=f"If `{path[-1]}` is known before the outcomes, declare it `frozen`. Otherwise leave it out.",
    )
