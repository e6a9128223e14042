"""The one view of the results from which every format is drawn."""

from collections.abc import Iterable
from typing import cast

from prespec_compiler.diagnostics import counted
from prespec_compiler.plan import Declared
from prespec_compiler.statements import FORMS
from prespec_reports import numbers, opening, registration, unestimated, wording
from prespec_reports.document import (
    Block,
    Bullets,
    Document,
    Listed,
    Listing,
    Paragraph,
    Section,
    numbered,
    table,
    without_controls,
)
from prespec_reports.glossary import glossary
from prespec_reports.kinds import kind_of
from prespec_reports.labels import Labels
from prespec_runtime.results.finding import Finding, Scope
from prespec_runtime.results.study import AnyFinding, ClaimResult, CohortSummary, NotEstimable, Results

_MOST_KEYS = 200


def view(results: Results, listing: Listed) -> Document:
    """`listing` is the spec's text, highlighted."""
    labels, study = Labels(results), results.study
    shown = labels.applied(results)
    analyses = [_analysis(name, shown, finding.statements, labels) for name, finding in results.analyses.items()]
    sections = [
        *analyses,
        *(Section(heading, [Paragraph(text)]) for heading, text in study.notes),
        *registration.section(results),
        _data(results),
        *_plan(results, listing),
        Section("Terms", [glossary(analyses)]),
        _provenance(results),
    ]
    document = Document(
        study.title,
        wording.names(study.authors, 100),
        study.question,
        opening.cards(shown, labels),
        opening.facts(shown, labels),
        numbered(sections),
    )
    return cast(Document, without_controls(document))


def _analysis(name: str, results: Results, planned: Iterable[Declared], labels: Labels) -> Section:
    finding = results.analyses[name]
    claims = [result for result in results.claims.values() if result.analysis == name]
    blocks: list[Block] = [
        Paragraph(opening.summary_line(finding), "lead"),
        *(Paragraph(caution, "warning") for caution in opening.cautions(finding)),
    ]

    if isinstance(finding, NotEstimable):
        blocks.append(Paragraph(_rows_used(finding)))
        blocks += unestimated.estimable_subgroups(finding)
        blocks += unestimated.missing_subgroups(finding)
        if finding.groups:
            blocks.append(_assumed(next(iter(finding.groups.values()))))
    else:
        blocks += _found(finding, claims, results, labels)

    if finding.dropped_rows:
        blocks.append(Section("The dropped rows", [Paragraph(_keys(finding.dropped_rows.keys, finding.dropped))], True))
    statements = _statements("Statements", (*planned, *(result.claim.statement for result in claims)))
    blocks.append(Section("The analysis as planned", statements, True))
    exploratory = name in results.registration.exploratory
    return Section(f"{'Exploratory analysis' if exploratory else 'Analysis'}: {labels.of(name)}", blocks)


def _found(finding: AnyFinding, claims: list[ClaimResult], results: Results, labels: Labels) -> list[Block]:
    """The exhibits, method, assumptions and checks of an analysis that has an overall result."""
    kind = kind_of(finding)
    subgroups = len(finding.groups) + len(finding.not_estimable)
    method = wording.sentences(
        kind.method(finding),
        _weights(results.cohorts[finding.cohort], labels),
        f"The plan specified subgroups by {finding.by}, of which there are {subgroups:,}." if subgroups > 1 else "",
        wording.subgroups(finding.groups),
        f"The analysis was run with prespec {results.provenance.prespec}.",
    )
    return [
        *kind.blocks(finding, [result for result in claims if result.verdict != "not estimable"]),
        *unestimated.missing_subgroups(finding),
        Section("Method", [Paragraph(method)]),
        _assumed(finding),
        Section("What was checked", [Bullets([*kind.checks(finding), _rows_used(finding)])]),
    ]


def _weights(cohort: CohortSummary, labels: Labels) -> str:
    by = [labels.in_prose(one).text.removeprefix("weights ") for one in cohort.statements if one.form == "weights"]
    return f"Rows were weighted by {by[0]}." if by else ""


def _assumed(finding: Finding) -> Section:
    rows = [[one.statement, one.meaning, one.because or "No reason was given."] for one in finding.assumptions]
    columns = [("Statement", "c"), ("Meaning", "t"), ("The authors' reason", "t")]
    blocks: list[Block] = [
        Paragraph(f"The guarantee is {finding.grade}: if the assumptions hold, {wording.GRADES[finding.grade]}."),
        table("Assumptions", "The data cannot confirm these. If one is wrong, the guarantee is void.", columns, rows),
    ]
    if finding.unprotected:
        columns_named = wording.names(finding.unprotected, 30)
        blocks.append(Paragraph(f"Unprotected, because the design uses them but they are not frozen: {columns_named}."))
    return Section("What was assumed", blocks)


def _rows_used(finding: Scope) -> str:
    return (
        "Every declared cell fits its type, keys are unique and no weight is negative. "
        f"The analysis used {wording.rows(finding.rows, finding)} of the cohort “{finding.cohort}”, "
        f"and {f'{finding.dropped:,}' if finding.dropped else 'none'} dropped out for a blank."
    )


def _statements(title: str, statements: Iterable[Declared]) -> list[Block]:
    """An assumption's reason is left to the table of assumptions."""
    rows = [[one.text, "" if FORMS[one.form].assumption else one.because or ""] for one in statements]
    return [table(title, "", [("Statement", "c"), ("Reason", "t")], rows)] if rows else []


def _keys(keys: list[str], count: int) -> str:
    shown = keys[:_MOST_KEYS]
    return "; ".join(shown) + (f"; and {count - len(shown):,} more." if count > len(shown) else ".")


def _cohort(name: str, cohort: CohortSummary) -> list[Block]:
    joined = f", joined to {wording.quoted(cohort.joins)}" * bool(cohort.joins)
    filtered = f" Its filters remove {cohort.filtered:,}." * bool(cohort.filtered)
    start = f"The cohort “{name}” starts from the {counted(cohort.rows, 'row')} of “{cohort.table}”{joined}."
    blocks: list[Block] = [Paragraph(start + filtered)]
    for spare in cohort.unmatched:
        rows = counted(spare.count, "row")
        blocks.append(
            Paragraph(f"Nothing in it matches {rows} of {spare.table}: {_keys(spare.keys, spare.count)}", "warning")
        )
    return blocks + _statements(f"The cohort “{name}” as planned", cohort.statements)


def _data(results: Results) -> Section:
    rows = [[file.name, file.file, numbers.count(file.rows), file.reading] for file in results.inputs]
    blocks: list[Block] = [table("Files", "", [("Table", "t"), ("File", "t"), ("Rows", "n"), ("Read as", "t")], rows)]
    for name, cohort in results.cohorts.items():
        blocks += _cohort(name, cohort)
    reasons = (*results.study.statements, *(statement for file in results.inputs for statement in file.statements))
    return Section("Data", blocks + _statements("Other reasons that the authors gave", reasons))


def _plan(results: Results, listing: Listed) -> list[Section]:
    text = f"This is {results.provenance.spec_file} as it was run, without its comments."
    return [Section("The plan", [Paragraph(text, "aside"), Listing(listing)])] if listing else []


def _provenance(results: Results) -> Section:
    made = results.provenance
    rows = [[made.spec_file, made.spec_sha256], ["The compiled plan", made.plan_sha256]]
    rows += [[file.file, file.sha256] for file in results.inputs]
    text = (
        f"Made by prespec {made.prespec}, with the seed {results.study.seed}. Verification computes every result again "
        "from the plan and the data, checks any lock and certificate, and compares this report with the results. "
        "The plan's digest ignores comments, layout and order."
    )
    return Section("Provenance", [Paragraph(text), table("Digests", "", [("Of", "t"), ("SHA-256", "c")], rows)])
