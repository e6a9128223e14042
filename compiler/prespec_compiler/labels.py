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
    sound, labels = not body.findings.errors, dict[str, Clause]()
    for clause in clauses:
        if (first := labels.setdefault(clause["name"], clause)) is not clause:
            second = clause.label("the second", "name"), first.label("the first", "name")
            body.findings.add(Code.DUPLICATE_NAME, f"`{clause['name']}` has two labels", *second, remedy="Keep one.")
    groups = [one.spec for scope in scopes for one in scope.symbols.values() if one.spec and one.is_group]
    variables = {name for scope in scopes for name in scope.symbols} | set(_models(analyses))
    variables |= {name for name in labels if any(group.matches(name) for group in groups)}
    kinds = variables, {call.name for call in analyses}, {claim.name for call in analyses for claim in call.claims}
    for names in kinds:
        _keep_apart(body, names, labels)
    known = set().union(*kinds)
    for name in labels.keys() - known if sound else ():
        body.findings.unknown(
            "column, model, analysis or claim", labels[name].nodes["name"], known, "Remove the label."
        )


def _keep_apart(body: Body, names: set[str], labels: dict[str, Clause]) -> None:
    called = {_folded(name): name for name in sorted(names - labels.keys())}
    for name, clause in labels.items():
        if name in names and (other := called.setdefault(_folded(clause["text"]), name)) != name:
            body.findings.add(
                Code.DUPLICATE_NAME,
                f"the report would call `{name}` and `{other}` the same",
                clause.label(argument="text"),
                remedy="Choose a label that tells them apart.",
            )


def _models(analyses: Sequence[AnyAnalysis]) -> Iterable[str]:
    for call in analyses:
        if isinstance(call, Compare):
            yield from (forecast.name for forecast in call.forecasts)
        if isinstance(call, Measure):
            yield LABEL.op


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
