"""The figures and tables of a `compare` analysis."""

from collections.abc import Iterator
from decimal import ROUND_CEILING

from prespec_reports import numbers, wording
from prespec_reports.document import Table, table
from prespec_reports.figures import Bar, Forest, forest
from prespec_runtime.results.compare import Bounded, CompareFinding, Pair

Entry = tuple[str, str, Pair]
_PALE = " The pale band is what the box allows without the restrictions."


def pairs_of(finding: CompareFinding) -> Iterator[Entry]:
    return ((first, second, pair) for first, rivals in finding.pairs.items() for second, pair in rivals.items())


def difference_axis(finding: CompareFinding) -> str:
    return wording.axis("Risk of the first model minus that of the second", finding, squared=True)


def _no_winner(pair: Pair) -> str:
    return "a tie" if pair.lower == pair.upper else "undecided"


def pair_bar(label: str, pair: Pair) -> Bar:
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
    return "sharp" if of.exact_lower and of.exact_upper else f"within {numbers.plain(slack, 1, ROUND_CEILING)}"


def support(restrictions: list[str]) -> str:
    return (
        f"the ranges and the restriction{'s' * (len(restrictions) > 1)} {wording.quoted(restrictions)}"
        if restrictions
        else "the ranges alone"
    )


def witness_table(pairs: list[Entry]) -> Table:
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


def pairs_figure(finding: CompareFinding, shown: list[Entry]) -> Forest:
    caption = (
        f"The intervals hold together, {wording.sureness(finding)}. One that lies left of zero favours the first model."
    )
    caption += _PALE * bool(finding.restrictions)
    if len(shown) < sum(map(len, finding.pairs.values())):
        caption += " Only the leading model's pairs and those in a claim are drawn."
    return forest(
        "Differences in risk", caption, difference_axis(finding), [pair_bar(f"{a} − {b}", pair) for a, b, pair in shown]
    )


def risks_figure(finding: CompareFinding) -> Forest:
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
    unbiased = "It ignores the declared bias." if finding.largest_bias else "It is unbiased."
    corrected = not finding.noiseless and any(model.risk is not None for model in finding.models.values())
    caption = wording.sentences(
        f"A dot is the loss minus the noise variance, which can be negative. {unbiased}" if corrected else "",
        "Do not rank the models by these intervals: all face the same effects, so their differences are known better."
        if finding.pairs and not wording.is_plain_arithmetic(finding)
        else "",
    )
    return forest(
        "Risk of each model",
        (caption + _PALE * bool(finding.restrictions)).strip(),
        wording.axis("Weighted mean squared error", finding, squared=True),
        bars,
    )


def bias_figure(finding: CompareFinding, pairs: list[Entry]) -> Forest:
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
        "How much bias each win survives",
        caption,
        wording.axis("Bias of each benchmark", finding),
        bars,
        finding.largest_bias,
    )


def models_table(finding: CompareFinding) -> Table:
    regret = "Worst regret" if finding.error_rate is None else "Regret at most"
    rows = [
        [
            name,
            numbers.beside(model.loss, model.lower, model.upper),
            numbers.beside(model.risk, model.lower, model.upper),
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
        ("Estimated risk", "n"),
        ("Range of risk", "n"),
        ("Box alone", "n"),
        ("Sharpness", "t"),
        (regret, "n"),
        ("Could be best", "t"),
    ]
    return table(
        "Models", "Regret is a model's risk minus the lowest risk of all." * bool(finding.pairs), columns, rows
    )


def pairs_table(finding: CompareFinding, pairs: list[Entry]) -> Table:
    sharpened = any(pair.radius != pair.paper_radius for *_, pair in pairs)
    rows = [
        [
            f"{first} − {second}",
            numbers.beside(pair.estimate, pair.lower, pair.upper),
            numbers.bounds(pair),
            _box_text(pair),
            _sharpness(pair, finding),
            pair.better or _no_winner(pair),
            support(pair.rests_on) if finding.restrictions and pair.rests_on is not None else "",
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
    return table("Pairs", "The risk of the first model minus that of the second.", columns, rows)
