"""The registration document: plain text, under the headings that a registry's form asks about."""

from prespec.lock.chain import Entry
from prespec.lock.plan_changes import confidence, heading, parts
from prespec_compiler.diagnostics import counted
from prespec_compiler.plan import Call, Plan
from prespec_compiler.statements import FORMS
from prespec_reports.document import without_controls


def registration_document(plan: Plan, entry: Entry) -> str:
    study = plan.study
    held = [
        f"{name}: {counted(table.rows, 'row')}, with the values of {', '.join(table.columns)} locked."
        for name, table in entry.tables.items()
    ]
    presence = (
        "The study's files already held outcomes when it was locked."
        if entry.outcomes_present
        else "The study's files held no outcome when it was locked."
    )
    if entry.outcomes_present and entry.traces:
        presence = "The study's folder or history showed signs of its outcomes when it was locked."
    claims = [f"{claim.statement.text} (in {call.name})" for call in plan.analyses for claim in call.claims]
    joint = "for all analyses together" if study.jointly else "for each analysis"
    rule = (
        f"The confidence is {confidence(study).split()[0]}, {joint}. A claim is supported if it holds throughout its interval "
        f"or bounds, refuted if it fails throughout, and otherwise undecided. The seed is {study.seed}."
    )
    sections = [
        ("Title", [study.title]),
        ("Authors", list(study.authors)),
        ("Research question", [study.question] if study.question else []),
        ("Hypotheses", claims),
        ("Existing data", [presence, *held]),
        ("Data sources and variables", [line for call in plan.tables for line in _described(call)]),
        ("Labels", [f"{name}: {text}" for name, text in study.labels]),
        ("Sample, exclusions and weights", [line for call in plan.cohorts for line in _described(call)]),
        ("Analyses and assumptions", [line for call in plan.analyses for line in _described(call)]),
        ("Inference criteria", [rule]),
        *((title, [text]) for title, text in study.notes),
        ("Digests (SHA-256)", [f"Lock: {entry.digest}", f"Plan: {plan.digest()}", f"Made by prespec {entry.prespec}."]),
    ]
    text = "\n".join("\n".join([title, "-" * len(title), *lines, ""]) for title, lines in sections if lines)
    return str(without_controls(text))


def _described(call: Call) -> list[str]:
    lines = [heading(call), *(f"  {name} {value}" for name, value in parts(call).items() if value)]
    for one in call.statements:
        lines.append(f"  {one.text}")
        lines += [f"    Meaning: {FORMS[one.form].meaning}"] * FORMS[one.form].assumption
        lines += [f"    Reason: {one.because}"] if one.because else []
    return lines
