"""What every kind of analysis shares: its cohort, subgroups, target and claims."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple, TypedDict

from prespec_compiler import literals
from prespec_compiler.clauses import Body, Clause
from prespec_compiler.cohorts import Cohort
from prespec_compiler.diagnostics import Code, did_you_mean, listing
from prespec_compiler.labels import phrase
from prespec_compiler.plan import Claim, Declared, Let
from prespec_compiler.terms import Term, exact_text, show
from prespec_grammar.syntax import Name


class Shared(TypedDict):
    name: str
    statements: tuple[Declared, ...]
    cohort: str
    by: str | None
    target: str | None
    claims: tuple[Claim, ...]
    unprotected: tuple[str, ...]
    planning: tuple[Let, ...]
    units: str | None
    rows_are: str | None


class Guess(NamedTuple):
    """What a `planning` name may be given."""

    least: Fraction | float
    most: Fraction | float
    rule: str
    by_row: bool = False

    def allows(self, value: Fraction) -> bool:
        return self.least <= value <= self.most


ANY_SIGN = Guess(-1e50, 1e50, "a number from -1e50 to 1e50")
NOT_NEGATIVE = Guess(0, 1e50, "a number from 0 to 1e50")
POSITIVE = Guess(1e-50, 1e50, "a positive number")
SHARE = Guess(0, 1, "a number from 0 to 1")
AUTOCORRELATION = Guess(Fraction("-0.99"), Fraction("0.99"), "a number from -0.99 to 0.99")


def claims_of(body: Body) -> list[Clause]:
    return [clause for clause in body.clauses if clause.keyword == "claim"]


def selection(body: Body, cohort: Cohort) -> list[Clause | None]:
    """The statements that choose and weigh the rows."""
    return [*(clause for clause in cohort.clauses if clause.form in ("where", "weights")), body.one("by")]


def controls_of(body: Body) -> tuple[Term, ...]:
    return tuple(sorted({term for clause in body.all("controls") for term in clause["expr"] or ()}, key=show))


def shared_fields(
    name: str, body: Body, cohort: Cohort, unprotected: Iterable[str], planned: Mapping[str, Guess]
) -> Shared:
    """`planned` has the names that `planning` may give."""
    by, target = body.one("by"), body.one("target")
    body.limit(target, "h", lambda h: h > 0, "a positive number")
    return Shared(
        name=name,
        statements=body.declared(filter(_is_worth_stating, body.clauses)),
        cohort=cohort.call.name,
        by=column_of(by),
        target=exact_text(target["h"]) if target and target["h"] else None,
        claims=tuple(
            sorted((_claim(clause, body, cohort) for clause in claims_of(body)), key=lambda claim: claim.name)
        ),
        unprotected=tuple(sorted(unprotected)),
        planning=_planning(body, planned),
        units=phrase(body, body.one("units"), "text"),
        rows_are=phrase(body, body.one("rows"), "plural"),
    )


def argument(clause: Clause | None, name: str) -> Any:
    return clause[name] if clause else None


def column_of(clause: Clause | None) -> str | None:
    return clause.nodes["column"].name if clause and "column" in clause.nodes else None


def _planning(body: Body, planned: Mapping[str, Guess]) -> tuple[Let, ...]:
    seen: dict[str, Name] = {}
    for clause in body.all("planning"):
        name = clause.nodes["name"]
        if (first := seen.setdefault(name.name, name)) is not name:
            body.findings.duplicate("planning values", name, first.span)
        if (guess := planned.get(name.name)) is None:
            body.findings.unknown("planning value", name, planned)
        elif clause["expr"] and not guess.by_row and literals.constant_value(clause["expr"]) is None:
            body.findings.add(
                Code.TYPE, "a fixed number is needed here", clause.label(argument="expr"), remedy="Write a number."
            )
        else:
            body.limit(clause, "expr", guess.allows, guess.rule)
    return tuple(
        sorted((Let(clause["name"], clause["expr"]) for clause in body.all("planning")), key=lambda let: let.name)
    )


def _is_worth_stating(clause: Clause) -> bool:
    """Claims stand by themselves. Spelling out a default, or splitting a list of models, does not change the plan."""
    plain = clause.form == "forecasts" or clause.declared.text in ("folds 5", "repeats 10")
    return clause.keyword != "claim" and (not plain or clause.declared.because is not None)


def _claim(clause: Clause, body: Body, cohort: Cohort) -> Claim:
    body.limit(clause, "margin", lambda margin: margin >= 0, "a margin of 0 or more")
    if (group := clause["subgroup"]) is not None:
        by = body.one("by")
        symbol = cohort.scope.symbols.get(by.nodes["column"].name) if by else None
        levels = symbol.spec.levels if symbol and symbol.spec else None
        label = clause.label(argument="subgroup")
        if by is None and not body.attempted("by"):
            message = "this claim is about a subgroup, but there are none"
            body.findings.add(Code.MISSING_STATEMENT, message, label, remedy="Add `by COLUMN` to the analysis.")
        elif levels and group not in levels:
            remedy = did_you_mean(group, levels, '"') or "Use " + listing(levels, '"', "or") + "."
            body.findings.add(Code.UNKNOWN_NAME, f'there is no subgroup "{group}"', label, remedy=remedy)
    relation: Any = clause.form.removeprefix("claim_")
    numbers = clause["ends"] or [clause["margin"] or clause["x"] or 0] * (relation != "best")
    subjects = tuple(filter(None, (clause["a"], clause["b"])))
    return Claim(clause["name"], relation, subjects, tuple(map(exact_text, numbers)), group, clause.declared)
