"""A `measure` block."""

import math
from fractions import Fraction
from typing import Any

from prespec_compiler import discipline
from prespec_compiler.analysis import POSITIVE, SHARE, argument, column_of, controls_of, selection, shared_fields
from prespec_compiler.clauses import Body, Clause
from prespec_compiler.cohorts import Cohort
from prespec_compiler.diagnostics import Code, Label
from prespec_compiler.plan import Drift, Measure, Support
from prespec_compiler.supports import Supports
from prespec_compiler.terms import LABEL, Term, exact_text, show

_BASELINE = 100
PLANNED = {"sd": POSITIVE, "sensitivity": POSITIVE, "error": SHARE}


def lower_measure(name: str, body: Body, cohort: Cohort) -> Measure:
    body.read(cohort.scope)
    machine, human, estimate = body.require("machine"), body.require("human"), body.require("estimate")
    audit = body.require("audit", "The human labels correct the model's only if it is known how their rows were drawn.")
    drift = body.require("drift", "An audit describes the documents of its own time.")
    adjudicate, cutoff, monitor = map(body.one, ("adjudicate", "cutoff", "monitor"))
    _check_numbers(body, audit, drift, monitor)
    _check_raters(body, human, adjudicate, estimate)
    if estimate and estimate.is_sound and all(clause.is_sound for clause in body.all("controls")):
        _check_estimate(body, estimate, drift, adjudicate)
    for clause, kinds in ((cutoff, ("date",)), (monitor, ("date", "number"))):
        if clause and clause["column"] and cohort.scope.symbols[clause["column"].name].type not in kinds:
            message = f"`{clause.keyword}` needs a column of {' or '.join(f'{kind}s' for kind in kinds)}"
            body.findings.add(
                Code.TYPE, message, clause.label(argument="column"), remedy="Declare the column as `date`."
            )
    design = [
        *selection(body, cohort),
        machine,
        audit,
        estimate,
        cutoff,
        monitor,
        body.one("cluster"),
        *body.all("controls"),
    ]
    unprotected = discipline.enforce(cohort.scope, human, body.findings, design=design)
    how: Any = adjudicate and adjudicate.form.removeprefix("adjudicate_")
    return Measure(
        **shared_fields(name, body, cohort, unprotected, PLANNED),
        machine=argument(machine, "expr"),
        raters=argument(human, "expr"),
        adjudicate=how,
        probability=argument(audit, "expr"),
        sample_size=int(argument(audit, "n") or 0) or None,
        audited=argument(body.one("audited"), "condition"),
        outcome=argument(estimate, "y"),
        regressor=argument(estimate, "x"),
        controls=controls_of(body),
        logistic=bool(body.all("estimate_logistic")),
        cluster=column_of(body.one("cluster")),
        cutoff=(cutoff["date"], column_of(cutoff) or "") if cutoff else None,
        drift=_drift(drift),
        supports=_supports(body, cohort, human, drift, monitor),
        costs=_costs(body, drift),
        monitor=(column_of(monitor) or "", int(monitor["n"] or _BASELINE)) if monitor else None,
    )


def _check_numbers(body: Body, audit: Clause | None, drift: Clause | None, monitor: Clause | None) -> None:
    body.limit(audit, "expr", lambda chance: 0 < chance <= 1, "a probability above 0 and at most 1")
    for clause in (audit, monitor):
        body.limit(clause, "n", lambda n: n.denominator == 1 and 1 <= n <= 10**12, "a whole number of 1 or more")
    body.limit(drift, "epsilon", lambda share: 0 <= share <= 1, "a share from 0 to 1")
    body.limit(drift, "rate", lambda share: 1e-12 <= share <= 1, "a rate above 0 and at most 1")
    body.limit(drift, "n", lambda periods: periods >= 0, "0 periods or more")
    body.limit(drift, "gamma", lambda factor: 1 <= factor <= 1e6, "a factor from 1 to a million")
    body.limit(drift, "kappa", lambda variance: 1e-50 <= variance <= 1e50, "a positive variance")
    body.limit(body.one("cost per label"), "c", lambda cost: 1e-50 <= cost <= 1e50, "a positive cost")
    body.limit(body.one("cost per audit"), "f", lambda cost: 0 <= cost <= 1e50, "a cost of 0 or more")


def _check_raters(body: Body, human: Clause | None, adjudicate: Clause | None, estimate: Clause | None) -> None:
    raters = human.nodes["expr"].items if human else ()
    if len(raters) > 1:
        body.require("adjudicate", "Several raters leave open what the true label is.")
    if human and human["expr"] and len(set(human["expr"])) < len(raters):
        body.findings.add(Code.DUPLICATE_NAME, "a rater is named twice", human.label(), remedy="Name each rater once.")
    if human and adjudicate and len(raters) == 1:
        body.refuse_pair(
            "one rater needs no adjudication", adjudicate.label(), human.label(), "", "Remove `adjudicate`."
        )
    if (
        body.all("adjudicate_mean")
        and adjudicate
        and estimate
        and body.all("estimate_logistic")
        and estimate["y"] != LABEL
    ):
        reason = "The raters' noise can be taken out of a square, but not out of a logistic curve."
        body.refuse_pair(
            "a mean rating cannot be a logistic regressor",
            adjudicate.label(),
            estimate.label(),
            reason,
            "Use `adjudicate majority`.",
        )


def _check_estimate(body: Body, estimate: Clause, drift: Clause | None, adjudicate: Clause | None) -> None:
    controls = controls_of(body)
    variables = [term for term in (estimate["y"], estimate["x"], *controls) if term]
    if variables.count(LABEL) != 1 or len(set(variables)) < len(variables):
        message = (
            "this estimate does not use `label`"
            if LABEL not in variables
            else "a variable stands twice in this estimate"
        )
        remedy = "Use `label` once, as the outcome, the regressor or a control, and every other variable once."
        body.findings.add(Code.NO_VALID_METHOD, message, estimate.label(), remedy=remedy)
    if estimate.form == "estimate_mean":
        for clause in body.all("controls"):
            body.refuse_pair(
                "a mean has no controls", clause.label(), estimate.label(), "", "Remove them, or estimate a slope."
            )
    if drift is None or drift.form == "drift_none":
        return

    def refuse(message: str, other: Clause, reason: str) -> None:
        body.refuse_pair(message, drift.label(), other.label(), reason, "Change one of the two.")

    if estimate.form == "estimate_logistic":
        refuse("there is no drift bound for a logistic slope", estimate, "The bounds are proved for least squares.")
    elif adjudicate and adjudicate.form == "adjudicate_mean":
        refuse(
            "there is no drift bound for a mean rating", adjudicate, "The bounds need each audited row's true label."
        )
    elif drift.form == "drift_ratio" and not [term for term in (estimate["x"], *controls) if term and term != LABEL]:
        refuse(
            "`drift ratio` needs covariates", estimate, "It limits how the other regressors shift, and there are none."
        )
    elif drift.form == "drift_unrestricted" and estimate["x"] != LABEL:
        refuse(
            "`drift unrestricted` needs `label` as the regressor",
            estimate,
            "The identified set is known only for that case.",
        )


def _drift(clause: Clause | None) -> Drift:
    if clause is None or not clause.is_sound or clause.form == "drift_none":
        return Drift("none")
    if clause.form == "drift_rate":
        return Drift(
            "tv",
            exact_text(min(clause["rate"] * clause["n"], Fraction(1))),
            exact_text(clause["rate"]),
            clause["period"],
        )
    kind: Any = clause.form.removeprefix("drift_")
    return Drift(kind, exact_text(next(iter(clause.values.values()))))


def _costs(body: Body, drift: Clause | None) -> tuple[str, str] | None:
    if not (clauses := body.all("cost_label", "cost_audit")):
        return None
    per_label = body.require("cost per label", "A refresh plan weighs labels against audits.")
    body.require("target", "A refresh plan is the cheapest one that meets the target.")
    if drift and drift.form != "drift_rate":
        reason, remedy = (
            "It says how long an audit lasts.",
            "Write `drift tv RATE per PERIOD after N`, or remove `cost`.",
        )
        body.refuse_pair("a refresh plan needs a rate of drift", clauses[0].label(), drift.label(), reason, remedy)
    return exact_text(Fraction(argument(per_label, "c") or 0)), exact_text(
        Fraction(argument(body.one("cost per audit"), "f") or 0)
    )


def _supports(
    body: Body, cohort: Cohort, human: Clause | None, drift: Clause | None, monitor: Clause | None
) -> tuple[Support, ...]:
    """The label's, if it is bounded; and under a drift that can reach new values, those of every variable."""
    if human is None or not human.is_sound:
        return ()
    known = Supports(cohort.scope, [let.name for let in cohort.call.lets])
    needed = drift if drift and drift.form in ("drift_tv", "drift_rate", "drift_ratio") else None

    def support(of: Term, terms: tuple[Term, ...], clause: Clause, user: Clause | None) -> Support | None:
        if levels := known.levels(terms[0]):
            return Support(of, None, levels=levels)
        lows, highs = zip(*map(known.ends, terms), strict=True)
        if math.isfinite(min(lows)) and math.isfinite(max(highs)):
            return Support(of, (repr(float(min(lows))), repr(float(max(highs)))), all(map(known.is_flag, terms)))
        if user:
            body.findings.add(
                Code.UNBOUNDED,
                f"`{user.keyword}` needs a bound on the values of `{show(terms[0])}`",
                Label(clause.statement.span),
                user.label(),
                reason="Drift can bring values that the data do not have, and one could move the result anywhere.",
                remedy='Declare its columns as `flag`, `number in [LOW, HIGH]` or `category in {"a", "b"}`.',
            )
        return None

    found = [support(LABEL, human["expr"], human, needed or monitor)]
    if (
        found[0]
        and found[0].ends
        and drift
        and drift["kappa"]
        and drift["kappa"] > (float(found[0].ends[1]) - float(found[0].ends[0])) ** 2 / 4
    ):
        remedy = "Use at most a quarter of the square of its range."
        body.findings.add(
            Code.RANGE, "the label cannot have so great a variance", drift.label(argument="kappa"), remedy=remedy
        )
    for clause in body.all("estimate_slope", "controls") if needed else ():
        terms = clause["expr"] or (clause["y"], clause["x"])
        found += [support(term, (term,), clause, needed) for term in terms if term and term != LABEL]
    return tuple(sorted(set(filter(None, found)), key=lambda one: show(one.of)))
