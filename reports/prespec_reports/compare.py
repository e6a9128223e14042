"""What the report says about a `compare` analysis."""

import math

from prespec_compiler.diagnostics import counted, listing
from prespec_reports import compare_exhibits as exhibits
from prespec_reports import numbers, wording
from prespec_reports.document import Block, Paragraph, Section, table
from prespec_reports.figures import forest
from prespec_runtime.claims import decide
from prespec_runtime.results.compare import CompareFinding
from prespec_runtime.results.study import ClaimResult

MOST_PAIRS_DRAWN = 28
_MOST_SUBGROUP_ROWS = 400

_METHODS = {
    "union": "a sub-Gaussian tail bound and a union bound over the pairs",
    "simulated": "the largest standardised error among the pairs, whose quantile was simulated from the study's seed",
    "bonferroni": "the normal distribution, with Bonferroni's correction over the pairs",
    "banerjee": "Banerjee's bound, which scales each standard error by its own t quantile, corrected over the pairs",
}
_NOISE = {
    "noise_gaussian": "Gaussian with known standard deviations",
    "noise_estimated": "Gaussian with estimated standard errors",
    "noise_subgaussian": "sub-Gaussian with known proxies",
}
_DEPENDENCE = {
    "dependence_independent": "independent",
    "dependence_clusters": "independent between clusters of {}",
    "dependence_shock": "equally correlated, by at most {}",
    "dependence_correlation": "correlated as in {}",
    "dependence_arbitrary": "dependent in any way",
}
_BOXED = (
    "Each true effect is known only to lie in a range. The least and greatest risks were computed in exact rational "
    "arithmetic."
)
_NOISELESS = (
    "The declared noise is zero on every row, so the results are arithmetic on these rows. They have no confidence "
    "level, and say nothing of other rows that the same process might give."
)
_PAIRED = (
    "A difference is bounded directly, with the same effects under both models, so one model can win although the two "
    "ranges of risk overlap."
)
_RESTRICTED = (
    "Each true effect lies in a range, and the effects together meet the declared restrictions. Each bound is "
    "bracketed: from inside by effects that meet every restriction exactly, and from outside by Lagrange multipliers, "
    "with a branch tree where the problem is not convex. Solvers only proposed these. A separate checker evaluated "
    "them in exact arithmetic, and the verdicts use its outer values alone."
)


def headline(finding: CompareFinding) -> str:
    if not finding.pairs:
        ((name, model),), units = finding.models.items(), wording.units(finding, squared=True)
        return f"The mean squared error of {name} lies between {' and '.join(numbers.ends(model))}{units}."
    decided = sum(pair.better is not None for *_, pair in exhibits.pairs_of(finding))
    total = sum(map(len, finding.pairs.values()))
    tally = f" The evidence ranks {decided:,} of the {total:,} pairs of models." * (total > 1)
    if len(finding.best_set) == 1:
        wins = sum(pair.better == finding.best_set[0] for *_, pair in exhibits.pairs_of(finding))
        separate = finding.error_rate is not None and wins < len(finding.models) - 1
        how = ", by a one-sided test that is separate from the pairs" * separate
        return f"Only {finding.best_set[0]} could be the most accurate model{how}.{tally}"
    return f"The most accurate model could be {listing(finding.best_set, '', 'or')}.{tally}"


def claim_words(result: ClaimResult, finding: CompareFinding) -> tuple[str, str]:
    claim = result.claim
    first, second = claim.subjects[0], claim.subjects[-1]
    margin, units = claim.numbers[0] if claim.numbers else "0", wording.units(finding, squared=True)
    says = {
        "beats": f"{first} has a lower mean squared error than {second}" + f", by more than {margin}" * (margin != "0"),
        "matches": f"the mean squared errors of {first} and {second} are within {margin} of each other",
        "best": f"{first} has the lowest mean squared error of the models, alone or tied",
    }[claim.relation]
    rival = "its best rival" if claim.relation == "best" else second
    low, high = numbers.ends(result)
    size = f"is {low}" if low == high else f"lies between {low} and {high}"
    evidence = [f"The difference, {first} minus {rival}, {size}{units}, {wording.sureness(finding)}."]
    if result.breakdown is not None and 0 < result.breakdown < math.inf:
        bias = numbers.at_least(result.breakdown) + wording.units(finding)
        evidence.append(f"The verdict survives any bias of less than {bias} in each unit.")
    if finding.restrictions and result.rests_on is not None:
        evidence.append(f"The verdict rests on {exhibits.support(result.rests_on)}.")
    if finding.restrictions and result.verdict == "undecided":
        evidence.append(_slack(result, finding))
    return says, wording.sentences(*evidence)


def _slack(result: ClaimResult, finding: CompareFinding) -> str:
    """Whether it is the assumptions, or the slack in the proofs, that leaves a claim open under restrictions."""
    first, *named = result.claim.subjects
    rivals = [rival for rival in named or finding.models if rival != first]
    attained = [_attained(finding, first, rival) for rival in rivals]

    # A claim about several rivals is read from their greatest ends.
    lower = max(low for low, _ in attained)
    upper = max(high for _, high in attained)
    verdict, _ = decide(result.claim, lower, upper)

    if verdict != "undecided":
        return "These bounds may not be the narrowest that the assumptions allow, and those might decide it."
    if len(rivals) > 1:
        return "Against each rival by itself, the assumptions leave it open."
    return "The assumptions leave it open. Only narrower ranges or a further restriction could decide it."


def _attained(finding: CompareFinding, first: str, second: str) -> tuple[float, float]:
    """The least and the greatest difference in risk that effects which meet the restrictions were found to give."""
    pair = finding.pairs.get(first, {}).get(second)
    if pair is None:
        low, high = _attained(finding, second, first)
        return -high, -low

    assert pair.attained_lower is not None and pair.attained_upper is not None
    return pair.attained_lower, pair.attained_upper


def blocks(finding: CompareFinding, claims: list[ClaimResult]) -> list[Block]:
    shown = _pairs_to_show(finding, claims)
    out: list[Block] = [
        Paragraph(
            "A model's risk is its weighted mean squared error against the true effects; lower is better. "
            f"Every interval concerns the {finding.rows_are or 'units'} in this cohort, and says nothing of future ones.",
            "aside",
        )
    ]
    if finding.without_benchmark:
        out.append(Paragraph(_without_benchmark(finding)))
    if shown:
        out.append(exhibits.pairs_figure(finding, shown))
    out.append(exhibits.risks_figure(finding))
    if robust := [entry for entry in shown if entry[2].breakdown]:
        out.append(exhibits.bias_figure(finding, robust))
    out.append(exhibits.models_table(finding))
    if finding.pairs:
        pairs = exhibits.pairs_table(finding, list(exhibits.pairs_of(finding)))
        out.append(
            pairs if len(pairs.rows) <= MOST_PAIRS_DRAWN else Section(f"All {len(pairs.rows):,} pairs", [pairs], True)
        )
        out.append(Paragraph(_choice(finding)))
    if open_pairs := [entry for entry in shown if entry[2].witnesses and entry[2].lower < entry[2].upper]:
        out.append(exhibits.witness_table(open_pairs))
    if finding.groups:
        out.append(_subgroups(finding, claims))
    return out


def method(finding: CompareFinding) -> str:
    scored = (
        f"The forecasts of {counted(len(finding.models), 'model')} for {wording.rows(finding.rows, finding)} were scored "
        "by their risk, the weighted mean squared error against the true effects."
    )
    bias = wording.declared(finding, "bias", "bias_range")
    allowed = bias and f"Each benchmark was allowed a bias {'in' if bias.startswith('[') else 'of up to'} {bias}."
    if finding.noiseless:
        return wording.sentences(scored, _NOISELESS, _without_benchmark(finding), allowed)
    if finding.error_rate is None:
        bounded = _RESTRICTED if finding.restrictions else _BOXED
        return wording.sentences(scored, bounded, _PAIRED * bool(finding.pairs), allowed)
    noise = next(text for form, text in _NOISE.items() if wording.declared(finding, form) is not None)
    dependence = next(
        text.format(said) for form, text in _DEPENDENCE.items() if (said := wording.declared(finding, form)) is not None
    )
    benchmark, level = wording.declared(finding, "benchmark"), numbers.confidence(finding.error_rate)
    cancels = ", whose squared noise cancels in a paired difference" * bool(finding.pairs)
    return wording.sentences(
        scored,
        f"The true effects were estimated by a benchmark, {benchmark}{cancels}."
        if benchmark
        else "Each true effect lies in a range whose ends were estimated.",
        _without_benchmark(finding),
        f"The errors were taken to be {noise}, and {dependence}.",
        allowed,
        f"The intervals for all pairs hold together at {level}; they come from {_METHODS.get(finding.method)}."
        * bool(finding.pairs),
        f"The critical value is {numbers.plain(finding.critical_value, 4)}." * bool(finding.critical_value),
        (
            "The claims are read from those intervals, and so hold together too. "
            f"The set of possible best models, with the regret bounds, is a second statement at {level}."
        )
        * bool(finding.pairs),
        f"The intervals for the risks invert chi-square tail bounds, and hold for all models together at {level}.",
    )


def _without_benchmark(finding: CompareFinding) -> str:
    units, allowed = wording.rows(finding.without_benchmark, finding), wording.declared(finding, "missing_benchmark")
    text = f"The intervals allow any effect in {allowed} for the {units} without a benchmark."
    return text * bool(finding.without_benchmark)


def checks(finding: CompareFinding) -> list[str]:
    return [
        "Forecasts, weights, filters and subgroups come only from columns declared frozen, and none uses the answer.",
        "Every model was scored on the same units, with the same weights and the same benchmark.",
        *(
            ["Some effects meet all the restrictions at once, and every bound passed the exact checker."]
            * bool(finding.restrictions)
        ),
    ]


def _pairs_to_show(finding: CompareFinding, claims: list[ClaimResult]) -> list[exhibits.Entry]:
    """Every pair or, if they are many, those in a claim and those of the leading model."""
    pairs = list(exhibits.pairs_of(finding))
    if len(pairs) <= MOST_PAIRS_DRAWN:
        return pairs
    leader, claimed = finding.selected or finding.minimax[0], [set(result.claim.subjects) for result in claims]
    return [entry for entry in pairs if leader in entry[:2] or set(entry[:2]) in claimed]


def _choice(finding: CompareFinding) -> str:
    least = numbers.at_most(max(finding.models[name].regret for name in finding.minimax))
    units, sure = wording.units(finding, squared=True), wording.sureness(finding)
    if finding.selected is None or finding.noiseless:
        return f"The least bound on regret is that of {' or '.join(finding.minimax)}: at most {least}{units}, {sure}."
    regret = finding.models[finding.selected].regret
    return wording.sentences(
        f"The lowest loss is that of {finding.selected}.",
        f"Choosing it costs at most {numbers.at_most(regret)}{units} in risk against the best model, {sure}."
        * (regret > 0),
        f"The union bound, which does not look at the losses, limits its regret to {numbers.at_most(finding.paper_regret)}.",
        "That bound and its radii treat the standard errors as known, and so guarantee nothing here."
        * (finding.method == "banerjee"),
    )


def _subgroups(finding: CompareFinding, claims: list[ClaimResult]) -> Section:
    groups = finding.groups
    claimed = [set(result.claim.subjects) for result in claims]
    pairs = [entry[:2] for entry in exhibits.pairs_of(finding) if set(entry[:2]) in claimed or len(finding.models) == 2]
    caption = wording.subgroups(groups)
    out: list[Block] = [
        forest(
            f"{a} − {b}, by {finding.by}",
            caption,
            exhibits.difference_axis(finding),
            [exhibits.pair_bar(level, groups[level].pairs[a][b]) for level in groups],
        )
        for a, b in pairs[:4]
    ]
    rows = [
        [level, numbers.count(group.rows), headline(group), numbers.at_most(group.half_width), wording.met(group)]
        for level, group in groups.items()
    ]
    columns = [(str(finding.by), "t"), ("Rows", "n"), ("Finding", "t"), ("Half-width", "n"), ("Target", "t")]
    out.append(table("Subgroups", "results.json has every pair of each." * bool(finding.pairs), columns, rows))
    for level, group in groups.items():
        shown = _pairs_to_show(group, claims) if len(groups) * len(group.models) <= _MOST_SUBGROUP_ROWS else []
        out.append(
            Section(
                f"{finding.by}: {level}",
                [exhibits.models_table(group), *([exhibits.pairs_table(group, shown)] if shown else [])],
                True,
            )
        )
    return Section(f"Subgroups by {finding.by}", out)
