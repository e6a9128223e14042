"""The first screen: what was found, how sure it is, whether it was registered, and how to verify it."""

import shlex
from collections import Counter
from decimal import ROUND_CEILING
from fractions import Fraction

from prespec_compiler.diagnostics import counted
from prespec_reports import numbers, registration, unestimated, wording
from prespec_reports.document import Card, Fact, Facts
from prespec_reports.kinds import kind_of
from prespec_reports.labels import Labels
from prespec_runtime.results.compare import CompareFinding
from prespec_runtime.results.study import AnyFinding, ClaimResult, NotEstimable, Results, Verdict

_SENTENCES: dict[Verdict, str] = {
    "supported": "The evidence shows that {}.",
    "refuted": "The evidence rules out that {}.",
    "undecided": "The evidence does not settle whether {}.",
    "not estimable": "The data give no estimate with which to judge the claim “{}”.",
}
_UNDECIDED = (
    "The interval holds values for which the claim is true and values for which it is false. So the claim is "
    "neither shown nor ruled out. Data added after seeing this result need a plan of their own."
)
_NOT_ESTIMABLE = (
    "The planned method gives no interval on these data. That is evidence neither for a claim nor against it."
)


def cards(results: Results, labels: Labels) -> list[Card]:
    """Each claim's verdict, then the headline of each analysis that has no claim."""
    out = [_claim(name, result, results, labels) for name, result in results.claims.items()]
    claimed = {result.analysis for result in results.claims.values()}
    for name, finding in results.analyses.items():
        if name in claimed:
            continue
        exploratory = registration.EXPLORATORY if name in results.registration.exploratory else ""
        if isinstance(finding, NotEstimable):
            out.append(Card(labels.of(name), "not estimable", unestimated.headline(finding), exploratory))
        else:
            detail = wording.sentences(f"This holds {wording.sureness(finding)}.", exploratory)
            out.append(Card(labels.of(name), None, kind_of(finding).headline(finding), detail))
    return out


def _claim(name: str, result: ClaimResult, results: Results, labels: Labels) -> Card:
    group = result.claim.group
    if result.reason:
        _, _, says = result.claim.statement.text.partition(": ")
        evidence = result.reason
    else:
        finding = results.findings(result.analysis)[group]
        says, evidence = kind_of(finding).claim_words(result, finding)
        if group is not None:
            says += f" where {results.analyses[result.analysis].by} is “{group}”"

    source = f"From the analysis “{labels.of(result.analysis)}”." if len(results.analyses) > 1 else ""
    return Card(
        labels.of(name),
        result.verdict,
        _SENTENCES[result.verdict].format(says) + registration.claim_note(results.registration, name, result.verdict),
        wording.sentences(source, evidence),
    )


def facts(results: Results, labels: Labels) -> Facts:
    spec = results.provenance.spec_file
    verdicts = {result.verdict for result in results.claims.values()}
    registered, briefly = registration.answer(results.registration)
    items = [
        Fact("Findings", _tally(results)),
        Fact("How sure?", _sureness(results)),
        Fact("Registered before the outcomes?", registered, brief=briefly),
        Fact("What weakens the registration", " ".join(registration.cautions(results.registration))),
        Fact("Cautions", _cautions(results, labels), brief="Has cautions"),
        Fact(
            "How to verify",
            "With the plan, its data and this report's folder, run:",
            f"prespec verify {shlex.quote('./' * spec.startswith('-') + spec)} FOLDER",
            "How to verify",
        ),
        Fact("What “undecided” means", _UNDECIDED if "undecided" in verdicts else ""),
        Fact("What “not estimable” means", _NOT_ESTIMABLE if "not estimable" in verdicts else ""),
    ]
    return Facts([fact for fact in items if fact.text])


def cautions(finding: AnyFinding | NotEstimable) -> list[str]:
    out = list(finding.warnings)
    if dropped := finding.dropped_rows:
        unknown = f", besides {dropped.unknown_weights:,} whose weight is unknown" * bool(dropped.unknown_weights)
        out.append(
            f"Blanks removed {wording.rows(finding.dropped, finding)}, with "
            f"{numbers.percent(dropped.weight_share, ROUND_CEILING)} of the weight{unknown}. "
            "Every result and claim holds for the remaining rows only."
        )
    for level, group in finding.groups.items():
        out += [f"Where {finding.by} is “{level}”: {warning}" for warning in group.warnings if warning not in out]
    return out


def summary_line(finding: AnyFinding | NotEstimable) -> str:
    if isinstance(finding, NotEstimable):
        return unestimated.headline(finding)
    return wording.sentences(kind_of(finding).headline(finding), wording.target(finding))


def _tally(results: Results) -> str:
    verdicts = Counter(result.verdict for result in results.claims.values())
    if len(results.claims) < 3:
        return ""
    parts = [f"{verdicts[verdict]:,} {verdict}" for verdict in _SENTENCES if verdicts[verdict]]
    return f"Of {len(results.claims):,} claims: {wording.names(parts)}."


def _sureness(results: Results) -> str:
    found = [list(results.findings(name).values()) for name in results.analyses]
    grades = {part.grade for parts in found for part in parts}
    sampled = [
        analysis
        for analysis, parts in zip(results.analyses.values(), found, strict=True)
        if any(part.error_rate is not None for part in parts)
    ]
    level = numbers.confidence(float(1 - Fraction(results.study.confidence)))
    split = any(analysis.groups for analysis in sampled)
    several = len(sampled) > 1

    scope = ""
    if results.study.jointly and (several or split):
        scope = " together"
    elif several:
        scope = " in each analysis"
    size = ""
    if "asymptotic" in grades:
        size = ", some of them only in large samples" if "finite-sample" in grades else ", in large samples"

    said = []
    if sampled:
        said.append(f"The main intervals hold with {level} confidence{scope}{size}.")
    if split and not results.study.jointly:
        said.append(f"An analysis's subgroups hold together at {level}, apart from its overall result.")
    if any(isinstance(analysis, CompareFinding) and analysis.pairs for analysis in sampled):
        said.append(f"The models' own risks, and the set that could be best, each hold at {level} by themselves.")
    if "exact" in grades:
        said.append(f"The {'other bounds' if sampled else 'bounds'} are exact: they involve no chance.")

    assumed = {one.statement for parts in found for part in parts for one in part.assumptions}
    assumptions = counted(len(assumed), "stated assumption")
    return wording.sentences(*said, f"All rests on {assumptions}, which the data cannot confirm.")


def _cautions(results: Results, labels: Labels) -> str:
    def of(names: list[str]) -> str:
        return f" in {wording.quoted([labels.of(name) for name in names])}" * (len(results.analyses) > 1)

    warned = {name: len(found) for name, finding in results.analyses.items() if (found := cautions(finding))}
    short = {
        name: [level for level, part in results.findings(name).items() if part.target_met is False]
        for name in results.analyses
    }
    missed = [name for name, levels in short.items() if None in levels]
    in_part = [name for name, levels in short.items() if levels and None not in levels]
    no_result = [name for name, finding in results.analyses.items() if isinstance(finding, NotEstimable)]
    with_gaps = [name for name, finding in results.analyses.items() if finding.not_estimable]
    unmatched = sum(spare.count for cohort in results.cohorts.values() for spare in cohort.unmatched)
    return wording.sentences(
        f"The overall result is not estimable{of(no_result)}." if no_result else "",
        f"Not every subgroup is estimable{of(with_gaps)}." if with_gaps else "",
        f"See the {'warning' if sum(warned.values()) == 1 else 'warnings'}{of(list(warned))} below." * bool(warned),
        f"The target for precision was missed{of(missed)}." * bool(missed),
        f"A subgroup missed the target for precision{of(in_part)}." * bool(in_part),
        registration.withdrawn(results),
        f"Joins left {counted(unmatched, 'row')} unused." * bool(unmatched),
    )
