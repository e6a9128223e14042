"""What the report says about an `effect` analysis."""

from prespec_reports import estimates, numbers, wording
from prespec_reports.document import Block, Paragraph, Section, Table, table
from prespec_reports.figures import Bar, Curve, Forest, Plot, forest, plot
from prespec_runtime.results.effect import EffectFinding, Influence
from prespec_runtime.results.study import ClaimResult

_MOST_REPEATS = 20
_LEARNERS = {
    "ols": "least squares",
    "ridge": "ridge regression",
    "lasso": "the lasso",
    "forest": "a ridge on the controls and their squares, and a random forest on its residuals",
    "boosting": "a ridge on the controls and their squares, and boosted trees on its residuals",
}


def _subject(finding: EffectFinding) -> str:
    return f"the slope of {finding.outcome} on {finding.treatment}"


def headline(finding: EffectFinding) -> str:
    return estimates.headline(_subject(finding), finding)


def claim_words(result: ClaimResult, finding: EffectFinding) -> tuple[str, str]:
    says, evidence = estimates.claim_words(_subject(finding), result, finding)
    if result.with_nuisance_error and result.verdict != "undecided":
        survives = result.with_nuisance_error == result.verdict
        evidence += f" The verdict {'survives' if survives else 'does not survive'} the declared errors of the learner."
    return says, evidence


def blocks(finding: EffectFinding, claims: list[ClaimResult]) -> list[Block]:
    axis = wording.axis(f"Change in {finding.outcome} for each unit of {finding.treatment}", finding)
    figures: list[Block] = [_conditions(finding), _residuals(finding), _influence(finding)]
    if len(finding.repeats) > 1:
        bars = [
            estimates.bar(f"Repeat {at}", one, one.estimate)
            for at, one in enumerate(finding.repeats[:_MOST_REPEATS], 1)
        ]
        caption = (
            f"Each draws the folds anew. The estimates have a standard deviation of {numbers.plain(finding.spread, 2)}."
        )
        figures.append(
            forest("Across repeats", caption + " The dashed line is their median.", axis, bars, finding.estimate)
        )
    return [
        _intervals(finding, axis),
        *estimates.subgroups(finding.by, finding.groups, axis, 0.0),
        Section("Diagnostics", [*figures, Paragraph(_floor(finding))]),
    ]


def method(finding: EffectFinding) -> str:
    drift = {
        "none": "",
        "additive": f", with a shift for each level of {finding.environment}",
        "arbitrary": f", apart in each level of {finding.environment}",
    }[finding.drift]
    controls, absorbed = wording.declared(finding, "controls"), wording.declared(finding, "absorb")
    by_block, folds_by = wording.declared(finding, "block_weights"), wording.declared(finding, "folds_by")
    folds = f"{finding.folds} folds" + f", one for each level of {folds_by}" * bool(folds_by)
    return wording.sentences(
        f"The slope of {finding.outcome} on {finding.treatment} was estimated from {wording.rows(finding.rows, finding)} "
        "by double machine learning in a partially linear model.",
        controls and f"The controls were {controls}.",
        absorbed and f"Fixed effects were absorbed for {absorbed}.",
        "Every block counted the same." * (wording.declared(finding, "block_weights_equal") is not None),
        by_block and f"Blocks were weighted by {by_block}.",
        f"The {finding.blocks:,} blocks, by {wording.declared(finding, 'block')}, were taken as independent and split whole "
        f"into {folds}. The treatment and the outcome in each fold were predicted from the other "
        f"folds by {_LEARNERS[finding.learner]}{drift}; all scaling and tuning used the training blocks alone. The estimate "
        "is the weighted slope of one residual on the other. Its standard error is the delete-one-block jackknife (CR3), "
        f"and the {numbers.confidence(finding.error_rate or 0)} interval uses Student's t with {numbers.plain(finding.df)} "
        "Bell-McCaffrey degrees of freedom.",
        (
            "Each block also helps to predict the others, which ties their scores; for that, the variance was multiplied "
            f"and the degrees of freedom were divided by {numbers.plain(finding.inflation)}."
        )
        * (finding.inflation > 1),
        # Results without `cr3` are from the first release, which used the tuned penalty as it was.
        "The learner's penalised part was undersmoothed, to keep its shrinkage from biasing the slope."
        * (finding.learner != "ols" and finding.cr3 is not None),
        f"The estimate is the median over {len(finding.repeats)} draws of the folds, and the variance allows for their spread."
        * (len(finding.repeats) > 1),
    )


def checks(finding: EffectFinding) -> list[str]:
    return [
        "No filter, weight, treatment, control, block, environment or fold uses the outcome.",
        "No block is split between folds, and every environment and fixed effect could be learnt out of fold.",
        "The treatment has variation that the controls do not explain, in more than one block.",
    ]


def _intervals(finding: EffectFinding, axis: str) -> Forest:
    inverted = finding.inverted
    shape: str = "" if inverted.shape == "interval" else inverted.shape
    if inverted.gap:
        shape = f"all but the open range {numbers.inward(*inverted.gap)}"
    bars = [
        estimates.bar("Jackknife", finding, finding.estimate, "decides the claims", strong=True),
        estimates.bar("Normal approximation", finding.normal, finding.estimate, "too narrow with few blocks"),
        estimates.bar("Anderson-Rubin", inverted, None, shape),
    ]
    if finding.cr3:
        plain = estimates.bar("Plain jackknife (CR3)", finding.cr3, finding.estimate, "not corrected for cross-fitting")
        bars.insert(1, plain)
    caption = f"The first interval holds {wording.sureness(finding)}; the others are for comparison. "
    caption += "The Anderson-Rubin set allows for variation that is in few blocks, but not for errors of the learner."
    if finding.sensitivity:
        bars.append(estimates.bar("With the declared errors of the learner", finding.sensitivity, None))
    if finding.pooled:
        bars.append(
            estimates.bar(
                f"Ignoring {finding.environment}", finding.pooled, finding.pooled.estimate, "the pooled slope"
            )
        )
        caption += " The pooled slope can be biased if the environments differ."
    return forest("The slope", caption, axis, bars)


def _conditions(finding: EffectFinding) -> Table:
    rows = [
        ["Blocks", numbers.count(finding.blocks), "The independent pieces of evidence, however many rows there are."],
        [
            "Effective blocks, by weight",
            numbers.plain(finding.effective_blocks),
            "Fewer where the weights are unequal.",
        ],
        [
            "Effective blocks, by leverage",
            numbers.plain(finding.leverage_blocks),
            "Fewer where the treatment varies in few blocks.",
        ],
        ["Largest block's weight", numbers.percent(finding.largest_weight), "No block should dominate."],
        [
            "Largest block's leverage",
            numbers.percent(finding.largest_leverage),
            "Its share of the treatment's residual variation.",
        ],
        [
            "Residual variance of the treatment",
            numbers.plain(finding.residual_variance),
            "What is left to estimate the slope from.",
        ],
        [
            "Out-of-fold R², treatment",
            numbers.plain(finding.treatment_r2, 2),
            "Negative if the learner does worse than the mean.",
        ],
        [
            "Out-of-fold R², outcome",
            numbers.plain(finding.outcome_r2, 2),
            "Both are after the block's own effects, if absorbed.",
        ],
    ]
    return table(
        "The conditions behind the interval", "", [("Diagnostic", "t"), ("Value", "n"), ("Reading", "t")], rows
    )


def _residuals(finding: EffectFinding) -> Plot:
    points, slope = finding.binned_residuals, finding.repeats[0].estimate
    ends = [(x, slope * x) for x in (points[0][0], points[-1][0])]
    curves = [Curve("Mean in each bin", points, dots=True), Curve("The fitted slope", ends)]
    caption = "What the controls leave of each, in the first repeat. A bend or a lone point speaks against one slope."
    if finding.plotted_rows:
        caption += (
            f" The means are of {finding.plotted_rows:,} rows drawn at random; the slope is that of all the rows."
        )
    return plot(
        "Residual against residual",
        caption,
        f"Residual of {finding.treatment}",
        f"Residual of {finding.outcome}",
        curves,
    )


def _influence(finding: EffectFinding) -> Forest:
    bars = [_influence_bar(one) for one in finding.influence]
    by = wording.declared(finding, "block")
    repeat = " in the repeat with the median estimate" if len(finding.repeats) > 1 else ""
    caption = (
        f"The {len(bars)} blocks, by {by}, whose residuals move the slope most{repeat}. "
        "A bar marked “residuals only” leaves the block out of the last regression, but it still helps to predict the "
        "others, so its full influence can be greater."
    )
    if any(one.refitted is not None for one in finding.influence):
        caption += " A bar marked “refitted” leaves it out of everything, on the same folds."
    return forest("Influence", caption, "Change in the estimate", bars)


def _influence_bar(one: Influence) -> Bar:
    change, kind = (one.shift, "residuals only") if one.refitted is None else (one.refitted, "refitted")
    note = f"{kind}, leverage {numbers.percent(one.leverage)}"
    return Bar(one.block, min(change, 0), max(change, 0), change, numbers.plain(change, 2), note)


def _floor(finding: EffectFinding) -> str:
    text = (
        f"If each block's rows were copies of one another, no method could keep its root mean squared error below "
        f"{numbers.at_least(finding.error_floor)} for every slope; a simpler two-point argument gives "
        f"{numbers.at_least(finding.paper_error_floor)}."
    )
    if finding.target is None:
        return text
    if finding.target < finding.error_floor:
        return (
            text
            + " The target is below that floor, so only independent variation inside the blocks, or more blocks, can meet it."
        )
    return text + " The target is above that floor."
