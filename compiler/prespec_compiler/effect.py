"""An `effect` block."""

from typing import Any

from prespec_compiler import discipline
from prespec_compiler.analysis import (
    ANY_SIGN,
    AUTOCORRELATION,
    POSITIVE,
    SHARE,
    argument,
    column_of,
    controls_of,
    selection,
    shared_fields,
)
from prespec_compiler.clauses import Body, Clause
from prespec_compiler.cohorts import Cohort
from prespec_compiler.diagnostics import Code, Label
from prespec_compiler.plan import MAX_FOLDS, Effect
from prespec_compiler.terms import columns_of, exact_text, number
from prespec_grammar.syntax import Name

MAX_REPEATS = 1000
PLANNED = {
    "slope": ANY_SIGN,
    "sd": POSITIVE._replace(by_row=True),
    "treatment_sd": POSITIVE,
    "correlation": SHARE,
    "autocorrelation": AUTOCORRELATION,
    "treatment_correlation": SHARE,
    "treatment_autocorrelation": AUTOCORRELATION,
    "period": ANY_SIGN._replace(by_row=True),
}


def lower_effect(name: str, body: Body, cohort: Cohort) -> Effect:
    body.read(cohort.scope)
    outcome, treatment = body.require("outcome"), body.require("treatment")
    block = body.require(
        "block", "The interval counts independent blocks, not rows. If rows are independent, name the key."
    )
    drift = body.require("drift", "Pooling environments that differ can give a slope where there is none.")
    learner = body.require("learner", "It is one of `ols`, `ridge`, `lasso`, `forest` and `boosting`.")
    weights, folds, repeats, errors = map(body.one, ("block_weights", "folds", "repeats", "nuisance_error"))
    body.limit(
        folds, "n", lambda n: n.denominator == 1 and 2 <= n <= MAX_FOLDS, f"a whole number from 2 to {MAX_FOLDS}"
    )
    body.limit(
        repeats, "n", lambda n: n.denominator == 1 and 1 <= n <= MAX_REPEATS, f"a whole number from 1 to {MAX_REPEATS}"
    )
    body.limit(weights, "expr", lambda weight: weight > 0, "a positive number")
    for which in ("treatment", "outcome"):
        body.limit(errors, which, lambda size: 0 <= size <= 1e50, "a number from 0 to 1e50")
    _check_pairs(body, treatment, drift, folds, repeats)
    design = [*selection(body, cohort), treatment, block, weights, drift, folds, *body.all("controls", "absorb")]
    unprotected = discipline.enforce(cohort.scope, outcome, body.findings, design=design, frozen=body.all("planning"))
    by_column = column_of(folds)
    kind: Any = drift and drift.form.removeprefix("drift_")
    return Effect(
        **shared_fields(name, body, cohort, unprotected, PLANNED),
        outcome=argument(outcome, "expr"),
        treatment=argument(treatment, "expr"),
        controls=controls_of(body),
        block=column_of(block) or "",
        block_weights=(weights["expr"] or number(1)) if weights else None,
        absorb=tuple(sorted({column.name for clause in body.all("absorb") for column in clause["column"] or ()})),
        drift=kind,
        environment=column_of(drift),
        learner=argument(learner, "name"),
        folds=by_column or int(argument(folds, "n") or 5),
        repeats=int(argument(repeats, "n") or (1 if by_column else 10)),
        nuisance_error=(exact_text(errors["treatment"]), exact_text(errors["outcome"]))
        if errors and errors.is_sound
        else None,
        trends=_trends(body, cohort),
    )


def _check_pairs(
    body: Body, treatment: Clause | None, drift: Clause | None, folds: Clause | None, repeats: Clause | None
) -> None:
    if treatment and treatment["expr"]:
        if not columns_of(treatment["expr"]):
            remedy = "Use a column that varies."
            body.findings.add(Code.NO_VALID_METHOD, "the treatment is a constant", treatment.label(), remedy=remedy)
        for clause in (clause for clause in body.all("controls") if treatment["expr"] in (clause["expr"] or ())):
            reason = "The controls would explain it completely, and leave nothing to estimate the slope from."
            body.refuse_pair(
                "the treatment is also a control", clause.label(), treatment.label(), reason, "Remove the control."
            )
    if folds and column_of(folds):
        if repeats and repeats["n"] not in (None, 1):
            reason = "Every repeat would use the same folds."
            body.refuse_pair(
                "fixed folds cannot be repeated", repeats.label(), folds.label(), reason, "Remove `repeats`."
            )
        if drift and column_of(drift) == column_of(folds):
            reason = "An environment is learnt from its own blocks in the other folds."
            remedy = "Remove `folds by`: the default folds are stratified by environment."
            body.refuse_pair(
                "each fold would hold out a whole environment", folds.label(), drift.label(), reason, remedy
            )


def _trends(body: Body, cohort: Cohort) -> tuple[str, ...]:
    keys = {*cohort.key, *(column for key in cohort.scope.looked_up_by.values() for column in key)}
    trends = set()
    for node in (node for clause in body.all("controls") for node in clause.nodes["expr"].items):
        symbol = cohort.scope.symbols.get(node.name) if isinstance(node, Name) else None
        if symbol and symbol.name in keys and symbol.type == "number":
            trends.add(symbol.name)
            body.findings.add(
                Code.TREND,
                f"the control `{symbol.name}` is a key, and is fitted as a trend",
                Label(node.span),
                remedy=f"For an effect of each of its values, write `absorb {symbol.name}`.",
            )
    return tuple(sorted(trends))
