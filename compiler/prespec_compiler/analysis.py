"""What every kind of analysis shares: its cohort, subgroups, target and claims."""

from collections.abc import Iterable
from typing import Any, TypedDict

from prespec_compiler.clauses import Body, Clause
from prespec_compiler.cohorts import Cohort
from prespec_compiler.diagnostics import Code, did_you_mean, listing
from prespec_compiler.plan import Claim, Declared
from prespec_compiler.terms import Term, exact_text, show


class Shared(TypedDict):
    name: str
    statements: tuple[Declared, ...]
    cohort: str
    by: str | None
    target: str | None
    claims: tuple[Claim, ...]
    unprotected: tuple[str, ...]


def claims_of(body: Body) -> list[Clause]:
    return [clause for clause in body.clauses if clause.keyword == "claim"]


def selection(body: Body, cohort: Cohort) -> list[Clause | None]:
    """The statements that choose and weigh the rows."""
    return [*(clause for clause in cohort.clauses if clause.form in ("where", "weights")), body.one("by")]


def controls_of(body: Body) -> tuple[Term, ...]:
    return tuple(sorted({term for clause in body.all("controls") for term in clause["expr"] or ()}, key=show))


def shared_fields(name: str, body: Body, cohort: Cohort, unprotected: Iterable[str]) -> Shared:
    by, target = body.one("by"), body.one("target")
    body.limit(target, "h", lambda h: h > 0, "a positive number")
    return Shared(
        name=name,
        statements=body.declared(filter(_is_worth_stating, body.clauses)),
        cohort=cohort.call.name,
        by=by.nodes["column"].name if by else None,
        target=exact_text(target["h"]) if target and target["h"] else None,
        claims=tuple(
            sorted((_claim(clause, body, cohort) for clause in claims_of(body)), key=lambda claim: claim.name)
        ),
        unprotected=tuple(sorted(unprotected)),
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
