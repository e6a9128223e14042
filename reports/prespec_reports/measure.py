"""What the report says about a `measure` analysis."""

import re
from decimal import ROUND_FLOOR

from prespec_compiler.diagnostics import counted
from prespec_reports import estimates, numbers, wording
from prespec_reports.document import Block, Paragraph, Section, table
from prespec_reports.figures import Bar, Curve, Forest, forest, plot
from prespec_runtime.results.measure import Ageing, Agreement, AuditPlan, DriftBound, MeasureFinding, Monitor, Schedule
from prespec_runtime.results.study import ClaimResult

_RATERS = {
    "adjudicate_majority": "Each human label is the raters' most common rating.",
    "adjudicate_mean": "Each human label is the mean of independent ratings.",
}


def _subject(finding: MeasureFinding) -> str:
    return re.sub(r"(?<= o[fn] )label(?= on |$)", "the true label", finding.estimand)


def headline(finding: MeasureFinding) -> str:
    return estimates.headline(_subject(finding), finding)


def claim_words(result: ClaimResult, finding: MeasureFinding) -> tuple[str, str]:
    says, evidence = estimates.claim_words(_subject(finding), result, finding)
    return says, evidence + " The interval allows for the declared drift." * (finding.drift is not None)


def blocks(finding: MeasureFinding, claims: list[ClaimResult]) -> list[Block]:
    axis = wording.axis("T" + _subject(finding)[1:], finding)
    reference = 0.0 if "slope" in finding.estimand.split()[1:3] else None
    out: list[Block] = [
        Paragraph(
            f"A model labelled all {wording.rows(finding.rows, finding)}, and people labelled "
            f"{f'{finding.labels:,}' if finding.labels else 'none'} of them. "
            "The true label is the one that people would give, and the result concerns it.",
            "aside",
        )
    ]
    out += [_intervals(finding, axis, reference), *estimates.subgroups(finding.by, finding.groups, axis, reference)]
    if finding.agreement:
        out.append(_agreement(finding, finding.agreement))
    if finding.drift:
        out.append(
            Section("Drift", [*_drift(finding.drift), *(_ageing(finding, finding.ageing) if finding.ageing else [])])
        )
    if finding.audit_plan:
        out.append(Section("The refresh plan", plan_blocks(finding.audit_plan, finding.target)))
    if finding.monitor:
        out.append(Section("The drift alarm", [Paragraph(_monitor(finding.monitor))]))
    return out


def method(finding: MeasureFinding) -> str:
    controls, cluster = wording.declared(finding, "controls"), wording.declared(finding, "cluster")
    estimand = f"The estimand is {_subject(finding)}" + (f", controlling for {controls}." if controls else ".")
    level = numbers.confidence(finding.error_rate or 0)
    if estimates.point(finding) is None:
        return (
            f"{estimand} With no fresh labels, the {level} interval holds every slope that a label with a variance of at "
            f"least {wording.declared(finding, 'drift_unrestricted')} could give, and is widened for the sampling error of "
            f"its ends, which come from {wording.rows(finding.rows, finding)}. The model's labels cannot narrow it."
        )
    simple = wording.declared(finding, "audit_random") is not None
    return wording.sentences(
        estimand,
        f"Model labels on {wording.rows(finding.rows, finding)} were corrected with {counted(finding.labels, 'human label')} "
        f"from what the plan declares a {'simple random sample' if simple else 'sample with known probabilities'}, "
        "each weighted by the inverse of its probability (prediction-powered inference).",
        *(text for form, text in _RATERS.items() if wording.declared(finding, form) is not None),
        "The model's labels were first given the mean and the spread of the human ones." * bool(finding.calibration),
        f"The model got the weight {numbers.plain(finding.tuning, 2)}, chosen between 0 and 1 to make the estimated "
        "variance small; any weight is valid, whatever the model's errors. The variance leaves out one audited "
        f"{f'cluster of {cluster}' if cluster else 'row'} at a time. "
        f"The {level} interval uses Student's t with {finding.df:,} degrees of freedom.",
        "It is widened for skewness, and for errors of the model that are too rare for the audit to show."
        * bool(finding.calibration),
        f"Each end was then moved by a bound on what {_drift_class(finding)} could do, and by any sampling error of it."
        * (finding.drift is not None),
    )


def _drift_class(finding: MeasureFinding) -> str:
    if finding.drift and finding.drift.epsilon is not None:
        return f"a drift of {numbers.in_full(finding.drift.epsilon)} in total variation"
    return f"a covariate shift with a density ratio of at most {wording.declared(finding, 'drift_ratio')}"


def checks(finding: MeasureFinding) -> list[str]:
    out = ["No filter, weight, regressor, model label or audit probability uses the human labels."]
    if finding.at_audit is not None:
        out.append(
            "Every audit probability is positive, the number of labels fits them, in all and in each category, "
            "and every level of a control has an audited row."
        )
    if finding.leakage and not finding.leakage.audited_before:
        out.append(f"Every audited document is later than the model's cutoff, {finding.leakage.cutoff}.")
    return out


def _intervals(finding: MeasureFinding, axis: str, reference: float | None) -> Forest:
    point = estimates.point(finding)
    name = "Without fresh labels" if point is None else "Model and audit" + ", with drift" * (finding.drift is not None)
    bars = [estimates.bar(name, finding, point, "decides the claims", strong=True)]
    if finding.drift and finding.at_audit:
        bars.append(estimates.bar("At the time of the audit", finding.at_audit, finding.estimate))
    others = (
        ("Human labels alone", finding.labels_only, ""),
        ("Model and audit, untuned", finding.untuned, ""),
        ("Model's labels alone", finding.machine_only, "not corrected for its errors"),
    )
    bars += [estimates.bar(label, one, one.estimate, note) for label, one, note in others if one]
    return forest(
        "The estimate",
        f"The first interval holds {wording.sureness(finding)}."
        + " The others are for comparison, and carry no guarantee." * (len(bars) > 1),
        axis,
        bars,
        reference,
    )


def _agreement(finding: MeasureFinding, agreement: Agreement) -> Section:
    share = numbers.percent(agreement.share, ROUND_FLOOR)
    text = f"The model and the people agree on {share} of the audited rows." * bool(agreement.counts)
    if agreement.correlation is not None:
        text += f" The correlation of their labels is {numbers.plain(agreement.correlation, 2)}."
    if finding.labels_worth is not None:
        worth = f"about {counted(int(finding.labels_worth), 'more human label')}"
        text += f" The model was worth {worth if finding.labels_worth >= 1 else 'less than one more human label'}."
    out: list[Block] = [Paragraph(text.strip())]
    if counts := {(machine, human): rows for machine, human, rows in agreement.counts}:
        said, true = (sorted({pair[at] for pair in counts}) for at in (0, 1))
        rows = [
            [f"Model: {numbers.in_full(machine)}", *(numbers.count(counts.get((machine, human), 0)) for human in true)]
            for machine in said
        ]
        out.append(
            table("Audited rows", "", [("Label", "t"), *((f"People: {human:.3g}", "n") for human in true)], rows)
        )
    return Section("What the model adds", out)


def _drift(drift: DriftBound) -> list[Block]:
    if drift.attained_lower is None or drift.attained_upper is None:
        bounds = numbers.interval(drift.lower, drift.upper)
        return [Paragraph(f"Before their sampling error, the bounds that the declared drift leaves are {bounds}.")]
    attained = drift.attained_lower, drift.attained_upper
    bars = [
        estimates.bar("The bound that is used", drift, None, strong=True),
        Bar("Reached by an allowed drift", *attained, None, numbers.inward(*attained), strong=False),
    ]
    if drift.norm_bound is not None:
        ends = -drift.norm_bound, drift.norm_bound
        bars.append(Bar("The bound from matrix norms", *ends, None, numbers.interval(*ends), strong=False))
    caption = "The sharpest bound lies between the first two. All come from the audited rows, and so are estimates."
    share = f" Up to {numbers.percent(drift.epsilon)} of the distribution may have moved." if drift.epsilon else ""
    if drift.mean_age:
        share += f" That includes the labels' own age, which is {numbers.plain(drift.mean_age)} periods on average."
    return [forest("What drift can do", caption + share, "Change in the true value", bars)]


def _ageing(finding: MeasureFinding, ageing: Ageing) -> list[Block]:
    curves, period = [Curve("Half-width", ageing.half_widths)], ageing.period
    caption = "It uses the quick bound, and so may be a little above the interval's."
    if finding.target is not None:
        curves.append(Curve("Target", [(periods, finding.target) for periods in (0.0, ageing.half_widths[-1][0])]))
    if ageing.lapses_after == 0:
        caption += " The audit misses the target even when it is new."
    elif ageing.lapses_after is not None:
        caption += f" The target lapses {numbers.at_least(ageing.lapses_after)} {period}s after the latest document"
        caption += f": on {ageing.lapses_on}." if ageing.lapses_on else "."
    return [plot("As the audit ages", caption, f"Time since the latest document, in {period}s", "Half-width", curves)]


def plan_sentence(plan: AuditPlan) -> str:
    if plan.every is None or plan.labels is None:
        return f"The refresh plan is infeasible. {plan.reason}"
    cost = f"{numbers.plain(plan.cost_rate)} a {plan.period}"
    return f"Audit {counted(plan.labels, 'row')} every {counted(plan.every, plan.period)}, at a cost of {cost}."


def plan_blocks(plan: AuditPlan, target: float | None) -> list[Block]:
    best = Schedule(plan.every, plan.labels, plan.cost_rate) if plan.every and plan.labels and plan.cost_rate else None
    rows = [
        [
            name,
            *(
                numbers.count(value) if isinstance(value, int) else numbers.plain(value)
                for value in (one.every, one.labels, one.cost_rate)
            ),
        ]
        if one
        else [name, "infeasible", "", ""]
        for name, one in (
            ("The cheapest plan", best),
            ("The cheapest with the bound from matrix norms", plan.with_norm_bound),
            ("Its closed form, for an endless corpus and no fixed cost", plan.closed_form),
        )
    ]
    columns = [("Plan", "t"), (f"Every ({plan.period}s)", "n"), ("Labels", "n"), (f"Cost a {plan.period}", "n")]
    out: list[Block] = [
        Paragraph(plan_sentence(plan)),
        table(
            "Refresh plans",
            "The expected half-width meets the target at the end of each cycle. Each date's interval holds by itself.",
            columns,
            rows,
        ),
    ]
    if len(plan.cost_by_target) > 1:
        curves = [Curve("The cheapest plan", plan.cost_by_target)]
        curves += [Curve("This study's target", [(target, best.cost_rate)], dots=True)] if best and target else []
        out.append(
            plot(
                "What precision costs",
                "The cheapest plan at other targets.",
                "Target half-width",
                columns[-1][0],
                curves,
            )
        )
    return out


def _monitor(monitor: Monitor) -> str:
    if monitor.limit is None:
        return (
            f"It has not started: its baseline needs {counted(monitor.baseline, 'label')}, at most one from a cluster."
        )
    outcome = (
        f"The alarm went off at {monitor.alarm_at}."
        if monitor.alarm
        else "There was no alarm, which does not show that there was no drift."
    )
    return (
        f"{outcome} From the first {monitor.baseline:,} labels and the declared drift, the mean disagreement should stay below "
        f"{numbers.at_most(monitor.limit)}. Over the next {monitor.monitored:,}, the evidence against that reached "
        f"{numbers.plain(monitor.evidence)}; the alarm is at {numbers.plain(monitor.threshold)}."
    )
