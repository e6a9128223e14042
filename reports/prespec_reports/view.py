"""The one view of the results from which every format is drawn."""

from collections.abc import Iterable
from decimal import ROUND_CEILING
from importlib import import_module
from typing import Any, Protocol, cast

from prespec_compiler.diagnostics import counted
from prespec_compiler.plan import Declared
from prespec_compiler.statements import FORMS
from prespec_reports import numbers, registration, wording
from prespec_reports.document import (
    Block,
    Bullets,
    Card,
    Document,
    Fact,
    Facts,
    Listed,
    Paragraph,
    Section,
    numbered,
    table,
)
from prespec_runtime.results import AnyFinding, ClaimResult, CohortSummary, Finding, Results

_MOST_KEYS = 200


class Kind(Protocol):
    """The module `prespec_reports.KIND`, where KIND is the tag of the finding."""

    def headline(self, finding: Any) -> str: ...

    def claim_words(self, result: ClaimResult, finding: Any) -> tuple[str, str]: ...

    def blocks(self, finding: Any, claims: list[ClaimResult]) -> list[Block]: ...

    def method(self, finding: Any) -> str: ...

    def checks(self, finding: Any) -> list[str]: ...


def _kind(finding: Finding) -> Kind:
    return cast(Kind, import_module(f"prespec_reports.{finding.__struct_config__.tag}"))


def view(results: Results, listing: Listed) -> Document:
    study = results.study
    sections = [_analysis(name, finding, results) for name, finding in results.analyses.items()]
    sections += [Section(heading, [Paragraph(text)]) for heading, text in study.notes]
    sections += [*registration.section(results), _data(results), _provenance(results)]
    return Document(
        study.title,
        wording.names(study.authors, 100),
        study.question,
        cards(results),
        Facts([Fact("Registered?", registration.standing(results.registration))]),
        numbered(sections),
    )


def cards(results: Results) -> list[Card]:
    """Each claim's verdict, then the headline of each analysis that has no claim."""
    out = []
    for name, result in results.claims.items():
        whole, group = results.analyses[result.analysis], result.claim.group
        says, evidence = _kind(whole).claim_words(result, whole if group is None else whole.groups[group])
        says += "" if group is None else f" where {whole.by} is “{group}”"
        sentence = {
            "supported": f"The evidence shows that {says}.",
            "refuted": f"The evidence rules out that {says}.",
            "undecided": f"The evidence does not settle whether {says}.",
        }[result.verdict]
        sentence += registration.claim_note(results.registration, name, result.verdict)
        out.append(Card(name, result.verdict, sentence, evidence))
    claimed = {result.analysis for result in results.claims.values()}
    return out + [
        Card(
            name,
            None,
            _kind(finding).headline(finding),
            f"This holds {wording.sureness(finding)}."
            + f" {registration.EXPLORATORY}" * (name in results.registration.exploratory),
        )
        for name, finding in results.analyses.items()
        if name not in claimed
    ]


def summary_line(finding: AnyFinding) -> str:
    return f"{_kind(finding).headline(finding)} {wording.target(finding)}".strip()


def cautions(finding: AnyFinding) -> list[str]:
    out = list(finding.warnings)
    if dropped := finding.dropped_rows:
        unknown = f", besides {dropped.unknown_weights:,} whose weight is unknown" * bool(dropped.unknown_weights)
        out.append(
            f"Blanks removed {counted(finding.dropped, 'row')}, with {numbers.percent(dropped.weight_share, ROUND_CEILING)} "
            f"of the weight{unknown}. Every result and claim holds for the remaining rows only."
        )
    for level, group in finding.groups.items():
        out += [f"Where {finding.by} is “{level}”: {warning}" for warning in group.warnings if warning not in out]
    return out


def _analysis(name: str, finding: AnyFinding, results: Results) -> Section:
    kind = _kind(finding)
    claims = [result for result in results.claims.values() if result.analysis == name]
    blocks: list[Block] = [
        Paragraph(summary_line(finding), "lead"),
        *(Paragraph(caution, "warning") for caution in cautions(finding)),
        *kind.blocks(finding, claims),
        _assumed(finding),
        Section("What was checked", [Bullets([*kind.checks(finding), _rows_used(finding)])]),
    ]
    if finding.dropped_rows:
        blocks.append(Section("The dropped rows", [Paragraph(_keys(finding.dropped_rows.keys, finding.dropped))], True))
    statements = (*finding.statements, *(result.claim.statement for result in claims))
    blocks.append(
        Section("Method", [Paragraph(kind.method(finding)), *_statements("The analysis as planned", statements)])
    )
    exploratory = name in results.registration.exploratory
    return Section(f"{'Exploratory analysis' if exploratory else 'Analysis'}: {name}", blocks)


def _assumed(finding: Finding) -> Section:
    rows = [[one.statement, one.meaning, one.because or "No reason was given."] for one in finding.assumptions]
    columns = [("Statement", "c"), ("Meaning", "t"), ("The authors' reason", "t")]
    blocks: list[Block] = [
        Paragraph(wording.GRADES[finding.grade]),
        table("Assumptions", "The data cannot confirm these. If one is wrong, the guarantee is void.", columns, rows),
    ]
    if finding.unprotected:
        columns_named = wording.names(finding.unprotected, 30)
        blocks.append(Paragraph(f"Unprotected, because the design uses them but they are not frozen: {columns_named}."))
    return Section("What was assumed", blocks)


def _rows_used(finding: Finding) -> str:
    return (
        f"Every declared cell fits its type, keys are unique and no weight is negative. "
        f"{counted(finding.rows, 'row')} of {finding.cohort} went in, and {finding.dropped or 'none'} dropped out for a blank."
    )


def _statements(title: str, statements: Iterable[Declared]) -> list[Block]:
    """An assumption's reason is left to the table of assumptions."""
    rows = [[one.text, "" if FORMS[one.form].assumption else one.because or ""] for one in statements]
    return [table(title, "", [("Statement", "c"), ("Reason", "t")], rows)] if rows else []


def _keys(keys: list[str], count: int) -> str:
    shown = keys[:_MOST_KEYS]
    return "; ".join(shown) + (f"; and {count - len(shown):,} more." if count > len(shown) else ".")


def _cohort(name: str, cohort: CohortSummary) -> list[Block]:
    joined = f", joined to {wording.names(cohort.joins)}" * bool(cohort.joins)
    filtered = f" Its filters remove {cohort.filtered:,}." * bool(cohort.filtered)
    blocks: list[Block] = [
        Paragraph(f"{name} starts from the {counted(cohort.rows, 'row')} of {cohort.table}{joined}.{filtered}")
    ]
    for spare in cohort.unmatched:
        rows = counted(spare.count, "row")
        blocks.append(
            Paragraph(f"Nothing in it matches {rows} of {spare.table}: {_keys(spare.keys, spare.count)}", "warning")
        )
    return blocks + _statements(f"The cohort {name} as planned", cohort.statements)


def _data(results: Results) -> Section:
    rows = [[file.name, file.file, f"{file.rows:,}", file.reading] for file in results.inputs]
    blocks: list[Block] = [table("Files", "", [("Table", "t"), ("File", "t"), ("Rows", "n"), ("Read as", "t")], rows)]
    for name, cohort in results.cohorts.items():
        blocks += _cohort(name, cohort)
    reasons = (*results.study.statements, *(statement for file in results.inputs for statement in file.statements))
    return Section("Data", blocks + _statements("Other reasons that the authors gave", reasons))


def _provenance(results: Results) -> Section:
    made = results.provenance
    rows = [[made.spec_file, made.spec_sha256], ["The compiled plan", made.plan_sha256]]
    rows += [[file.file, file.sha256] for file in results.inputs]
    text = (
        f"Made by prespec {made.prespec}, with the seed {results.study.seed}. To check it, get the spec and its files, "
        f"and run prespec verify on {made.spec_file} and this report's folder. "
        "The plan's digest ignores comments, layout and order."
    )
    return Section("Provenance", [Paragraph(text), table("Digests", "", [("Of", "t"), ("SHA-256", "c")], rows)])
