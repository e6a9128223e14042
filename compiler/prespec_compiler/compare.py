"""A `compare` block."""

from typing import Any

from prespec_compiler import discipline, literals
from prespec_compiler.analysis import ANY_SIGN, NOT_NEGATIVE, claims_of, selection, shared_fields
from prespec_compiler.clauses import Body, Clause
from prespec_compiler.cohorts import Cohort
from prespec_compiler.diagnostics import Code, Label
from prespec_compiler.expressions import Typer, names_in
from prespec_compiler.plan import Compare, Dependence, Let, Noise, Pair
from prespec_compiler.restrictions import lower_restrictions, restrictions_of
from prespec_compiler.scope import Scope
from prespec_compiler.terms import IRRATIONAL, Apply, Column, Constant, Term, columns_of, exact_text, show, subterms
from prespec_grammar.syntax import Name, Range

PLANNED = {
    "truth": ANY_SIGN._replace(by_row=True),
    "spread": NOT_NEGATIVE,
    "se": NOT_NEGATIVE._replace(by_row=True),
    "width": NOT_NEGATIVE._replace(by_row=True),
}


def lower_compare(name: str, body: Body, cohort: Cohort) -> Compare:
    body.read(cohort.scope)
    body.require("forecast")
    answer = body.require("answer", "The forecasts need something to be scored against.")
    benchmark = answer if answer and answer.form == "benchmark" else None
    noise, dependence, bias, missing, variance = map(body.one, ("noise", "dependence", "bias", "missing", "variance"))
    if benchmark:
        body.require("noise", "A benchmark is an estimate, and the intervals rest on the size of its error.")
    if benchmark or noise:
        body.require("dependence", "There is no default, because a wrong guess here ruins coverage.")
    if answer:
        _check_answer(body, answer, cohort)
        _check_planning(body, answer)
    if noise:
        _check_noise(body, noise)
    if dependence and answer:
        _check_dependence(body, dependence, answer, cohort)
    body.limit(bias, "expr", lambda size: size >= 0, "a number of 0 or more")

    sizes = [noise, variance, bias, missing]
    unprotected = discipline.enforce(
        cohort.scope,
        answer,
        body.findings,
        frozen=[*body.all("forecasts", "forecast", "planning"), *selection(body, cohort)],
        design=[*body.all("dependence_clusters"), *(sizes if benchmark else [])],
    )
    if not benchmark:
        unprotected |= discipline.enforce(cohort.scope, None, body.findings, design=[*sizes, *restrictions_of(body)])
    return Compare(
        **shared_fields(name, body, cohort, unprotected, PLANNED),
        forecasts=_forecasts(body, cohort.scope),
        benchmark=benchmark["expr"] if benchmark else None,
        box=answer["ends"] if answer else None,
        noise=_noise(noise, variance) if noise else None,
        dependence=_dependence(dependence) if dependence else None,
        bias=_bias(bias) if bias else None,
        missing_benchmark=missing["ends"] if missing else None,
        restrictions=lower_restrictions(body, cohort),
    )


def _scale(noise: Clause) -> str:
    return next(iter(noise.nodes))


def _noise(clause: Clause, variance: Clause | None) -> Noise:
    kind: Any = clause.form.removeprefix("noise_")
    return Noise(kind, clause[_scale(clause)], clause["df"], variance["expr"] if variance else None)


def _bias(clause: Clause) -> Pair:
    ends: Pair = clause["ends"] or (Apply("negate", (clause["expr"],)), clause["expr"])
    return ends


def _dependence(clause: Clause) -> Dependence:
    kind: Any = clause.form.removeprefix("dependence_")
    rho = None if clause["rho"] is None else exact_text(clause["rho"])
    return Dependence(kind, clause["column"].name if clause["column"] else clause["file"] if rho is None else rho)


def _forecasts(body: Body, scope: Scope) -> tuple[Let, ...]:
    models: dict[str, Name] = {}
    forecasts, groups = [], []
    for clause in body.all("forecasts", "forecast"):
        for model in names_in(clause.statement.args[0]):
            if (first := models.setdefault(model.name, model)) is not model:
                body.findings.duplicate("models", model, first.span)
            symbol = scope.symbols.get(model.name) if clause.form == "forecasts" else None
            if symbol and symbol.spec and symbol.is_group and symbol.type in ("number", "flag"):
                symbol.used = True
                groups.append(symbol.spec)
                del models[model.name]
            elif clause.form == "forecasts":
                Typer(scope, body.findings).expect(model, "number")
            forecasts.append(Let(model.name, clause["expr"] or Column(model.name)))
    for claim in claims_of(body):
        for model in filter(None, (claim.nodes["a"], claim.nodes.get("b"))):
            known = model.name in models or any(group.matches(model.name) for group in groups)
            if forecasts and not known and not body.attempted("forecast"):
                body.findings.unknown("model", model, models, "Name it in a `forecast` statement.")
        if (len(forecasts) == 1 and not groups and not body.attempted("forecast")) or claim["a"] == claim["b"]:
            message, remedy = "a claim compares two different models", "Name another model, or remove the claim."
            body.findings.add(Code.NO_VALID_METHOD, message, claim.label(), remedy=remedy)
    return tuple(forecasts)


def _check_answer(body: Body, answer: Clause, cohort: Cohort) -> None:
    noise, on_box = body.one("noise"), answer.form == "box"
    if noise and isinstance(noise.nodes[_scale(noise)], Range) != on_box:
        body.refuse_pair(
            "a box has two ends, and each needs its noise" if on_box else "a benchmark has one noise, not two",
            noise.label(argument=_scale(noise)),
            answer.label(),
            reason="",
            remedy="Write a pair, as in `[se_low, se_high]`." if on_box else "Write one expression, as in `se`.",
        )
    if not on_box:
        return
    exact = noise is None and not body.attempted("noise")
    for clause in filter(None, [body.one("missing"), body.one("variance"), body.one("dependence") if exact else None]):
        body.refuse_pair(
            f"`{clause.keyword}` has no meaning for this box",
            clause.label(),
            answer.label(),
            reason="A box without `noise` has no errors."
            if clause.keyword == "dependence"
            else "It needs a `benchmark`.",
            remedy="Remove it. For a blank end, write `if known(low) then low else ...` in the box."
            if clause.keyword == "missing"
            else "Remove it.",
        )
    if exact:
        weights = [clause for clause in cohort.clauses if clause.form == "weights"]
        for clause in [
            answer,
            *body.all("forecasts", "forecast", "bias", "bias_range"),
            *weights,
            *restrictions_of(body),
        ]:
            _require_rational(body, clause, answer, cohort.scope)


def _check_planning(body: Body, answer: Clause) -> None:
    has_noise = answer.form == "benchmark" or body.one("noise") or body.attempted("noise")
    lacking = {"width": "box" * (answer.form != "box"), "se": "noise" * (not has_noise)}
    for clause in body.all("planning"):
        if statement := lacking.get(clause["name"]):
            message = f"`planning {clause['name']}` describes `{statement}`, and this comparison has none"
            body.refuse_pair(message, clause.label(), answer.label(), "", "Remove it.")


def _require_rational(body: Body, clause: Clause, box: Clause, scope: Scope) -> None:
    values = [part for value in clause.values.values() for part in (value if isinstance(value, tuple) else [value])]
    terms: list[Term] = [value for value in values if isinstance(value, Column | Constant | Apply)]
    reached = scope.ancestry([name.name for name in discipline.columns_named(clause)], through_joins=False)
    terms += [value for name in reached if (value := scope.symbols[name].value)]
    for part in (part for term in terms for part in subterms(term) if isinstance(part, Apply)):
        power = literals.constant_value(part.args[1]) if part.op == "^" else 1
        if part.op in IRRATIONAL or power is None or power.denominator != 1:
            body.findings.add(
                Code.NO_VALID_METHOD,
                f"exact bounds cannot be computed from `{show(part)}`",
                clause.label(),
                *([box.label("this box asks for exact bounds")] if clause is not box else []),
                reason="Its value need not be a fraction, and a rounded value could turn a tie into a win.",
                remedy="Put the rounded values that you mean in a column of the data file, and use that column.",
            )
            return


def _check_noise(body: Body, noise: Clause) -> None:
    variance, dependence = body.one("variance"), body.one("dependence")
    body.limit(noise, _scale(noise), lambda scale: scale >= 0, "a number of 0 or more")
    body.limit(noise, "df", lambda df: df >= 1, "at least 1 degree of freedom")
    body.limit(variance, "expr", lambda size: size >= 0, "a number of 0 or more")
    if variance and noise.form != "noise_subgaussian":
        body.refuse_pair(
            "`variance` goes only with `noise subgaussian`",
            variance.label(),
            noise.label("this already gives the variance"),
            reason="",
            remedy="Remove `variance`.",
        )
    if "df" in noise.nodes and dependence and dependence.form != "dependence_independent":
        body.refuse_pair(
            "`df` needs independent errors",
            noise.label(argument="df"),
            dependence.label(),
            reason="The radius for few degrees of freedom is proved only under independence.",
            remedy="Use `noise subgaussian` with a proxy that you can defend as an upper limit.",
        )


def _check_dependence(body: Body, dependence: Clause, answer: Clause, cohort: Cohort) -> None:
    body.limit(dependence, "rho", lambda rho: 0 <= rho <= 1, "a correlation from 0 to 1")
    if dependence.form == "dependence_correlation":
        if answer.form == "box" and body.one("noise"):
            reason = "The errors of the lower and the upper ends need not share one matrix."
            remedy = "Use `dependence clusters` or `dependence arbitrary`."
            body.refuse_pair("a matrix cannot describe a noisy box", dependence.label(), answer.label(), reason, remedy)
        elif len(cohort.key) != 1 and cohort.scope.complete:
            message = "a correlation matrix is matched by a key of one column"
            remedy = f"Give `{cohort.call.table}` such a key."
            body.findings.add(Code.NO_VALID_METHOD, message, dependence.label(), remedy=remedy)
    if dependence.form not in ("dependence_independent", "dependence_shock") or dependence["rho"] == 1:
        return
    fixed = {column for term in filter(None, cohort.call.filters) for column in _fixed_by(term)}
    for column in sorted(discipline.answer_columns(cohort.scope, answer)):
        symbol = cohort.scope.symbols[column]
        lookup = cohort.scope.looked_up_by.get(symbol.table)
        if lookup and set(lookup) <= set(cohort.key) and not set(cohort.key) <= set(lookup) | fixed:
            body.refuse_pair(
                f"rows that share `{lookup[0]}` share one `{column}`, and so one error",
                dependence.label(),
                Label(symbol.span, f"joined by `{', '.join(lookup)}`, but a row is one `{', '.join(cohort.key)}`"),
                reason="Counting one error several times as if it were several makes the intervals too narrow.",
                remedy=f"Write `dependence clusters {lookup[0]}`.",
            )
            return


def _fixed_by(condition: Term) -> list[str]:
    """The columns that a filter holds at one value."""
    match condition:
        case Apply("and", parts):
            return [column for part in parts for column in _fixed_by(part)]
        case Apply("==", (Column(name), other) | (other, Column(name))) if not columns_of(other):
            return [name]
    return []
