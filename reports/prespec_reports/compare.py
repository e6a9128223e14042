"""What the report says about a `compare` analysis."""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING

from prespec_compiler.diagnostics import counted, listing
from prespec_reports import numbers, wording
from prespec_reports.document import Block, Paragraph, Section, Table, table
from prespec_reports.figures import Bar, Forest, forest
from prespec_runtime.results import Bounded, ClaimResult, CompareFinding, Pair

MOST_PAIRS_DRAWN = 28

_METHODS = {
    "union": "a sub-Gaussian tail bound and a union bound over the pairs",
    "simulated": "the largest standardised error among the pairs, whose quantile was simulated from the study's seed",
    "bonferroni": "the normal distribution, with Bonferroni's correction over the pairs",
    "banerjee": "Banerjee's bound, which scales each standard error by its own t quantile, corrected over the pairs",
}
_PALE = " The pale band is what the box allows without the restrictions."
_AXIS = "Risk of the first model less that of the second"


def headline(finding: CompareFinding) -> str:
    if not finding.pairs:
        ((name, model),) = finding.models.items()
        return f"The risk of {name} lies between {' and '.join(numbers.ends(model))}."
    decided = sum(pair.better is not None for *_, pair in _pairs(finding))
    total = sum(map(len, finding.pairs.values()))
    tally = f"Pairs with a winner: {decided:,} of {total:,}."
    if len(finding.best_set) == 1:
        wins = sum(pair.better == finding.best_set[0] for *_, pair in _pairs(finding))
        how = "" if wins == len(finding.models) - 1 else ", by a one-sided test that is separate from the pairs"
        return f"Only {finding.best_set[0]} could have the lowest risk{how}. {tally}"
    return f"The lowest risk could be that of {listing(finding.best_set, '', 'or')}. {tally}"


def claim_words(result: ClaimResult, finding: CompareFinding) -> tuple[str, str]:
    """What the claim says, and the evidence on it."""
    claim = result.claim
    first, second = claim.subjects[0], claim.subjects[-1]
    margin = claim.numbers[0] if claim.numbers else "0"
    says = {
        "beats": f"{first} has a lower risk than {second}" + (f", by more than {margin}" if margin != "0" else ""),
        "matches": f"the risks of {first} and {second} are within {margin} of each other",
        "best": f"no model has a lower risk than {first}",
    }[claim.relation]
    rival = "its best rival" if claim.relation == "best" else second
    low, high = numbers.ends(result)
    evidence = f"The risk of {first} less that of {rival} lies between {low} and {high}, {wording.sureness(finding)}."
    if result.breakdown is not None and 0 < result.breakdown < math.inf:
        evidence += f" The verdict survives any bias of less than {numbers.at_least(result.breakdown)} in each unit."
    if finding.restrictions and result.rests_on is not None:
        evidence += f" The verdict rests on {_support(result.rests_on)}."
    return says, evidence


def blocks(finding: CompareFinding, claims: list[ClaimResult]) -> list[Block]:
    shown = _pairs_to_show(finding, claims)
    out: list[Block] = [
        Paragraph(
            "A model's risk is its weighted mean squared error against the true effects; lower is better. "
            "Every interval concerns the units in this cohort, and says nothing of future units.",
            "aside",
        )
    ]
    if finding.without_benchmark:
        units = counted(finding.without_benchmark, "unit")
        out.append(
            Paragraph(f"The intervals allow any effect in the declared range for the {units} without a benchmark.")
        )
    if shown:
        out.append(_pairs_figure(finding, shown))
    out.append(_risks_figure(finding))
    if robust := [entry for entry in shown if entry[2].breakdown]:
        out.append(_bias_figure(finding, robust))
    out.append(_models_table(finding))
    if finding.pairs:
        pairs = _pairs_table(finding, list(_pairs(finding)))
        out.append(
            pairs if len(pairs.rows) <= MOST_PAIRS_DRAWN else Section(f"All {len(pairs.rows):,} pairs", [pairs], True)
        )
        out.append(Paragraph(_choice(finding)))
    if open_pairs := [entry for entry in shown if entry[2].witnesses and entry[2].lower < entry[2].upper]:
        out.append(_witness_table(open_pairs))
    if finding.groups:
        out.append(_subgroups(finding, claims))
    return out


def method(finding: CompareFinding) -> str:
    if finding.restrictions:
        return (
            "Each unit's true effect lies in an interval, and the effects together meet the restrictions. Each bound "
            "is bracketed: from inside by effects that meet every restriction exactly, and from outside by Lagrange "
            "multipliers, with a branch tree where the problem is not convex. Solvers only proposed these. A separate "
            "checker evaluated them in exact arithmetic, and the verdicts use its outer values alone."
        )
    if finding.error_rate is None:
        return (
            "Each unit's true effect is known only to lie in an interval. The least and greatest risks, and both ends "
            "of every difference, were computed in exact rational arithmetic. A difference is bounded directly, with "
            "the same effects under both models, so one model can win although the two ranges of risk overlap."
        )
    level = numbers.confidence(finding.error_rate)
    risks = f"The intervals for the risks invert chi-square tail bounds, and hold for all models together at {level}."
    if not finding.pairs:
        return risks
    critical = f" The critical value is {numbers.plain(finding.critical_value, 4)}." if finding.critical_value else ""
    return (
        "The models were scored by weighted squared error against one benchmark, so that its squared noise cancels in "
        f"each paired difference. The intervals for all pairs hold together at {level}; they come from "
        f"{_METHODS[finding.method]}.{critical} The claims are read from those intervals, and so hold together too. "
        f"The set of possible best models, with the regret bounds, is a second statement at {level}. {risks}"
    )


def checks(finding: CompareFinding) -> list[str]:
    return [
        "Forecasts, weights, filters and subgroups come only from columns declared frozen, and none uses the answer.",
        "Every model was scored on the same units, with the same weights and the same benchmark.",
        *(
            ["Some effects meet all the restrictions at once, and every bound passed the exact checker."]
            * bool(finding.restrictions)
        ),
    ]


def _pairs(finding: CompareFinding) -> Iterator[tuple[str, str, Pair]]:
    return ((first, second, pair) for first, rivals in finding.pairs.items() for second, pair in rivals.items())


def _pairs_to_show(finding: CompareFinding, claims: list[ClaimResult]) -> list[tuple[str, str, Pair]]:
    """Every pair or, if they are many, those in a claim and those of the leading model."""
    pairs = list(_pairs(finding))
    if len(pairs) <= MOST_PAIRS_DRAWN:
        return pairs
    leader, claimed = finding.selected or finding.minimax[0], [set(result.claim.subjects) for result in claims]
    return [entry for entry in pairs if leader in entry[:2] or set(entry[:2]) in claimed]


def _no_winner(pair: Pair) -> str:
    return "a tie" if pair.lower == pair.upper else "undecided"


def _pair_bar(label: str, pair: Pair) -> Bar:
    note = f"{pair.better} is better" if pair.better else _no_winner(pair)
    return Bar(
        label, pair.lower, pair.upper, pair.estimate, numbers.bounds(pair), note, pair.better is not None, _box(pair)
    )


def _box(of: Bounded) -> tuple[float, float] | None:
    return None if of.box_lower is None or of.box_upper is None else (of.box_lower, of.box_upper)


def _box_text(of: Bounded) -> str:
    return numbers.interval(*ends) if (ends := _box(of)) else ""


def _sharpness(of: Bounded, finding: CompareFinding) -> str:
    """How far the printed bounds could be from the best possible ones."""
    if not finding.restrictions or of.attained_lower is None or of.attained_upper is None:
        return ""
    slack = max(of.attained_lower - of.lower, of.upper - of.attained_upper)
    return "exact" if of.exact_lower and of.exact_upper else f"within {numbers.plain(slack, 1, ROUND_CEILING)}"


def _support(restrictions: list[str]) -> str:
    return f"the box and {wording.names(restrictions)}" if restrictions else "the box alone"


def _witness_table(pairs: list[tuple[str, str, Pair]]) -> Table:
    rows = [
        [
            f"{first} − {second}",
            favoured,
            f"{favoured} wins" if scenario.wins else "no win found",
            numbers.plain(scenario.risks[first], 4),
            numbers.plain(scenario.risks[second], 4),
            numbers.plain(scenario.mean_effect),
        ]
        for first, second, pair in pairs
        for favoured, scenario in (pair.witnesses or {}).items()
    ]
    columns = [
        ("Pair", "t"),
        ("Effects that favour", "t"),
        ("Outcome", "t"),
        ("First's risk", "n"),
        ("Second's risk", "n"),
    ]
    caption = (
        "Why a pair is undecided: two sets of effects that the assumptions both allow. "
        "certificate.json has the effects of the units under a restriction; every other unit is at an end of its box."
    )
    return table("Undecided pairs", caption, [*columns, ("Mean effect", "n")], rows)


def _pairs_figure(finding: CompareFinding, shown: list[tuple[str, str, Pair]]) -> Forest:
    caption = (
        f"The intervals hold together, {wording.sureness(finding)}. One that lies left of zero favours the first model."
    )
    caption += _PALE * bool(finding.restrictions)
    if len(shown) < sum(map(len, finding.pairs.values())):
        caption += " Only the leading model's pairs and those in a claim are drawn."
    return forest("Differences in risk", caption, _AXIS, [_pair_bar(f"{a} − {b}", pair) for a, b, pair in shown])


def _risks_figure(finding: CompareFinding) -> Forest:
    bars = [
        Bar(
            name,
            model.lower,
            model.upper,
            model.risk,
            numbers.bounds(model),
            "could be best" * (name in finding.best_set and bool(finding.pairs)),
            name in finding.best_set,
            _box(model),
        )
        for name, model in finding.models.items()
    ]
    caption = (
        "Do not rank the models by these intervals: they share one benchmark, so their differences are known better."
    )
    if any(model.risk is not None for model in finding.models.values()):
        caption = "A dot is the loss less the noise variance: unbiased, and so sometimes negative. " + caption
    return forest(
        "Risk of each model", caption + _PALE * bool(finding.restrictions), "Weighted mean squared error", bars
    )


def _bias_figure(finding: CompareFinding, pairs: list[tuple[str, str, Pair]]) -> Forest:
    bars = []
    for first, second, pair in pairs:
        label = (
            f"{first} − {second}"
            if not pair.better
            else f"{pair.better} beats {second if pair.better == first else first}"
        )
        text, note = f"up to {numbers.at_least(pair.breakdown)}", "" if pair.better else "lost to the declared bias"
        bars.append(Bar(label, 0.0, pair.breakdown or 0.0, None, text, note, pair.better is not None))
    caption = "A pair keeps its winner while the bias of every benchmark is less than the length of its bar."
    if finding.largest_bias:
        caption += f" The dashed line is the largest declared allowance, {numbers.plain(finding.largest_bias, 2)}."
    return forest(
        "How much bias each win survives", caption, "Bias, in the benchmark's units", bars, finding.largest_bias
    )


def _models_table(finding: CompareFinding) -> Table:
    regret = "Worst regret" if finding.error_rate is None else "Regret at most"
    rows = [
        [
            name,
            numbers.plain(model.loss, 4),
            numbers.plain(model.risk, 4),
            numbers.bounds(model),
            _box_text(model),
            _sharpness(model, finding),
            numbers.at_most(model.regret) if finding.pairs else "",
            ("yes" if name in finding.best_set else "no") if finding.pairs else "",
        ]
        for name, model in finding.models.items()
    ]
    columns = [
        ("Model", "t"),
        ("Loss", "n"),
        ("Corrected risk", "n"),
        ("Risk", "n"),
        ("Box alone", "n"),
        ("Sharpness", "t"),
        (regret, "n"),
        ("Could be best", "t"),
    ]
    return table("Models", "Regret is a model's risk less the lowest risk of all.", columns, rows)


def _pairs_table(finding: CompareFinding, pairs: list[tuple[str, str, Pair]]) -> Table:
    sharpened = any(pair.radius != pair.paper_radius for *_, pair in pairs)
    rows = [
        [
            f"{first} − {second}",
            numbers.plain(pair.estimate, 4),
            numbers.bounds(pair),
            _box_text(pair),
            _sharpness(pair, finding),
            pair.better or _no_winner(pair),
            _support(pair.rests_on) if finding.restrictions and pair.rests_on is not None else "",
            numbers.at_least(pair.breakdown) if pair.breakdown else "",
            numbers.at_most(pair.radius),
            numbers.at_most(pair.paper_radius) if sharpened else "",
        ]
        for first, second, pair in pairs
    ]
    columns = [("Pair", "t"), ("Estimate", "n"), ("Difference in risk", "n"), ("Box alone", "n"), ("Sharpness", "t")]
    columns += [
        ("Better", "t"),
        ("Rests on", "t"),
        ("Breakdown bias", "n"),
        ("Noise radius", "n"),
        ("Union-bound radius", "n"),
    ]
    return table("Pairs", "", columns, rows)


def _choice(finding: CompareFinding) -> str:
    least = numbers.at_most(max(finding.models[name].regret for name in finding.minimax))
    if finding.selected is None:
        return f"To keep the worst regret least, choose {' or '.join(finding.minimax)}: it is then at most {least}."
    return (
        f"The lowest loss is that of {finding.selected}. Choosing it costs at most "
        f"{numbers.at_most(finding.models[finding.selected].regret)} in risk, against the best model. The union bound, "
        f"which does not look at the losses, gives {numbers.at_most(finding.paper_regret)}."
    ) + " That bound and its radii treat the standard errors as known, and so guarantee nothing here." * (
        finding.method == "banerjee"
    )


def _subgroups(finding: CompareFinding, claims: list[ClaimResult]) -> Section:
    groups = finding.groups
    claimed = [set(result.claim.subjects) for result in claims]
    pairs = [entry[:2] for entry in _pairs(finding) if set(entry[:2]) in claimed or len(finding.models) == 2]
    caption = wording.SUBGROUPS
    out: list[Block] = [
        forest(
            f"{a} − {b}, by {finding.by}",
            caption,
            _AXIS,
            [_pair_bar(level, groups[level].pairs[a][b]) for level in groups],
        )
        for a, b in pairs[:4]
    ]
    rows = [
        [level, f"{group.rows:,}", headline(group), numbers.at_most(group.half_width), wording.met(group)]
        for level, group in groups.items()
    ]
    columns = [(str(finding.by), "t"), ("Rows", "n"), ("Finding", "t"), ("Half-width", "n"), ("Target", "t")]
    out.append(table("Subgroups", "results.json has every pair of each.", columns, rows))
    for level, group in groups.items():
        shown = _pairs_to_show(group, claims)
        out.append(
            Section(
                f"{finding.by}: {level}", [_models_table(group), *([_pairs_table(group, shown)] if shown else [])], True
            )
        )
    return Section(f"Subgroups by {finding.by}", out)
