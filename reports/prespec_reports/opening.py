"""The first screen: what was found, how sure it is, whether it was registered, and how to verify it."""

import shlex
from collections import Counter
from decimal import ROUND_CEILING
from fractions import Fraction

from prespec_compiler.diagnostics import counted
from prespec_reports import numbers, registration, wording
from prespec_reports.document import Card, Fact, Facts
from prespec_reports.kinds import kind_of
from prespec_reports.labels import Labels
from prespec_runtime.results.compare import CompareFinding
from prespec_runtime.results.study import AnyFinding, ClaimResult, Results, Verdict

_SENTENCES: dict[Verdict, str] = {
    "supported": "The evidence shows that {}.",
    "refuted": "The evidence rules out that {}.",
    "undecided": "The evidence does not settle whether {}.",
}
_UNDECIDED = (
    "The interval holds values for which the claim is true and values for which it is false. So the claim is "
    "neither shown nor ruled out. Data added after seeing this result need a plan of their own."
)


def cards(results: Results, labels: Labels) -> list[Card]:
    """Each claim's verdict, then the headline of each analysis that has no claim."""
    out = [_claim(name, result, results, labels) for name, result in results.claims.items()]
    claimed = {result.analysis for result in results.claims.values()}
    for name, finding in results.analyses.items():
        if name not in claimed:
            exploratory = registration.EXPLORATORY * (name in results.registration.exploratory)
            detail = wording.sentences(f"This holds {wording.sureness(finding)}.", exploratory)
            out.append(Card(labels.of(name), None, kind_of(finding).headline(finding), detail))
    return out


def _claim(name: str, result: ClaimResult, results: Results, labels: Labels) -> Card:
    whole, group = results.analyses[result.analysis], result.claim.group
    kind, finding = kind_of(whole), whole if group is None else whole.groups[group]
    says, evidence = kind.claim_words(result, finding)
    says += "" if group is None else f" where {whole.by} is “{group}”"
    source = f"From the analysis “{labels.of(result.analysis)}”." * (len(results.analyses) > 1)
    return Card(
        labels.of(name),
        result.verdict,
        _SENTENCES[result.verdict].format(says) + registration.claim_note(results.registration, name, result.verdict),
        wording.sentences(source, evidence),
    )


def facts(results: Results, labels: Labels) -> Facts:
    spec = results.provenance.spec_file
    undecided = any(result.verdict == "undecided" for result in results.claims.values())
    registered, briefly = registration.answer(results.registration)
    items = [
        Fact("Findings", _tally(results)),
        Fact("How sure?", _sureness(results)),
        Fact("Registered before the outcomes?", registered, brief=briefly),
        Fact("Cautions", _cautions(results, labels), brief="Has cautions"),
        Fact(
            "How to verify",
            "With the plan, its data and this report's folder, run:",
            f"prespec verify {shlex.quote('./' * spec.startswith('-') + spec)} FOLDER",
            "How to verify",
        ),
        Fact("What “undecided” means", _UNDECIDED * undecided),
    ]
    return Facts([fact for fact in items if fact.text])


def cautions(finding: AnyFinding) -> list[str]:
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


def summary_line(finding: AnyFinding) -> str:
    return wording.sentences(kind_of(finding).headline(finding), wording.target(finding))


def _tally(results: Results) -> str:
    verdicts = Counter(result.verdict for result in results.claims.values())
    if len(results.claims) < 3:
        return ""
    parts = [f"{verdicts[verdict]:,} {verdict}" for verdict in _SENTENCES if verdicts[verdict]]
    return f"Of {len(results.claims):,} claims: {wording.names(parts)}."


def _sureness(results: Results) -> str:
    findings = results.analyses.values()
    grades, sampled = {one.grade for one in findings}, [one for one in findings if one.error_rate is not None]
    level = numbers.confidence(float(1 - Fraction(results.study.confidence)))
    split = any(one.groups for one in sampled)
    several = len(sampled) > 1
    scope = " together" * (several or split) if results.study.jointly else " in each analysis" * several
    size = ""
    if "asymptotic" in grades:
        size = ", some of them only in large samples" if "finite-sample" in grades else ", in large samples"
    assumed = len({one.statement for finding in findings for one in finding.assumptions})
    return wording.sentences(
        f"The main intervals hold with {level} confidence{scope}{size}." * bool(sampled),
        f"An analysis's subgroups hold together at {level}, apart from its overall result."
        * (split and not results.study.jointly),
        f"The models' own risks, and the set that could be best, each hold at {level} by themselves."
        * any(isinstance(one, CompareFinding) and bool(one.pairs) for one in sampled),
        f"The {'other ' * bool(sampled)}bounds are exact: they involve no chance." * ("exact" in grades),
        f"All rests on {counted(assumed, 'stated assumption')}, which the data cannot confirm.",
    )


def _cautions(results: Results, labels: Labels) -> str:
    def of(names: list[str]) -> str:
        return f" in {wording.quoted([labels.of(name) for name in names])}" * (len(results.analyses) > 1)

    warned = {name: len(found) for name, finding in results.analyses.items() if (found := cautions(finding))}
    missed = [name for name, finding in results.analyses.items() if finding.target_met is False]
    in_part = [
        name
        for name, finding in results.analyses.items()
        if finding.target_met and any(group.target_met is False for group in finding.groups.values())
    ]
    unmatched = sum(spare.count for cohort in results.cohorts.values() for spare in cohort.unmatched)
    return wording.sentences(
        f"See the {'warning' if sum(warned.values()) == 1 else 'warnings'}{of(list(warned))} below." * bool(warned),
        f"The target for precision was missed{of(missed)}." * bool(missed),
        f"A subgroup missed the target for precision{of(in_part)}." * bool(in_part),
        registration.withdrawn(results),
        f"Joins left {counted(unmatched, 'row')} unused." * bool(unmatched),
    )
