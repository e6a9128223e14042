"""The words that a study gives its report: labels for names, and phrases for units and rows."""

import unicodedata
from collections.abc import Iterable, Sequence

from prespec_compiler.clauses import Body, Clause
from prespec_compiler.diagnostics import Code
from prespec_compiler.plan import AnyAnalysis, Compare, Measure
from prespec_compiler.scope import Scope
from prespec_compiler.terms import LABEL

MAX_PHRASE = 200


def phrase(body: Body, clause: Clause | None, argument: str) -> str | None:
    if clause is None:
        return None
    text: str = clause[argument]
    if not text.strip() or len(text) > MAX_PHRASE or "\n" in text:
        message = f"`{clause.keyword}` needs one line of 1 to {MAX_PHRASE} characters"
        body.findings.add(Code.RANGE, message, clause.label(argument=argument), remedy="Write a few words.")
    return text


def labels_of(body: Body) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((clause["name"], phrase(body, clause, "text") or "") for clause in body.all("label")))


def check_labels(body: Body, scopes: Sequence[Scope], analyses: Sequence[AnyAnalysis]) -> None:
    """A label names one thing, and cannot be mistaken for another. Unknown names wait until all else is sound."""
    if not (clauses := body.all("label")):
        return
    sound = not body.findings.errors
    known = {name for scope in scopes for name in scope.symbols} | set(_names(analyses))
    groups = [one.spec for scope in scopes for one in scope.symbols.values() if one.spec and one.is_group]
    by_name: dict[str, Clause] = {}
    by_text: dict[str, Clause] = {}
    unlabelled = {_folded(name): name for name in sorted(known - {clause["name"] for clause in clauses})}
    for clause in clauses:
        name, text = clause["name"], _folded(clause["text"])
        if (first := by_name.setdefault(name, clause)) is not clause:
            body.findings.duplicate("labels for what is", clause.nodes["name"], first.nodes["name"].span)
        elif (first := by_text.setdefault(text, clause)) is not clause or text in unlabelled:
            other = unlabelled.get(text, first["name"])
            body.findings.add(
                Code.DUPLICATE_NAME,
                f"the report would call `{name}` and `{other}` the same",
                clause.label(argument="text"),
                remedy="Choose a label that tells them apart.",
            )
        if sound and name not in known and not any(group.matches(name) for group in groups):
            otherwise = "Remove this label."
            body.findings.unknown("column, model, analysis or claim", clause.nodes["name"], known, otherwise)


def _names(analyses: Sequence[AnyAnalysis]) -> Iterable[str]:
    for call in analyses:
        yield from (call.name, *(claim.name for claim in call.claims))
        if isinstance(call, Compare):
            yield from (forecast.name for forecast in call.forecasts)
        if isinstance(call, Measure):
            yield LABEL.op


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
