"""The three methods on arrays. Each writes a spec and runs it; docs/python.md describes the arguments."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, TypeAlias

from prespec.api import Frame
from prespec.outcome import Outcome

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Values: TypeAlias = "ArrayLike"
Columns: TypeAlias = "Frame | ArrayLike"


def compare(
    forecasts: Columns,
    *,
    noise: "tuple[Literal['gaussian', 'estimated', 'subgaussian'], Values] | None",
    dependence: "Literal['independent', 'arbitrary'] | tuple[Literal['clusters', 'shock'], Values] | None",
    benchmark: "Values | None" = None,
    box: "tuple[Values, Values] | None" = None,
    df: "Values | None" = None,
    variance: "Values | None" = None,
    bias: "Values | None" = None,
    weights: "Values | None" = None,
    by: "Values | None" = None,
    claims: Mapping[str, str] | None = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> Outcome:
    """Compare forecasts against a noisy `benchmark`, or over a `box`. An exact box has None for both assumptions."""
    from prespec.draft import Draft

    draft = Draft("compare")
    draft.say("forecast", draft.columns("model", forecasts, frozen=True))
    draft.say("benchmark", draft.column("benchmark", benchmark))
    draft.say("box", draft.pair("box", box))
    if noise is not None:
        law, scale = draft.choice("noise", noise, (), ("gaussian", "estimated", "subgaussian"))
        scale = draft.value("noise", scale) if box is None else draft.pair("noise", scale)
        draft.say("noise", law, scale, "" if df is None else f"df {draft.value('df', df)}")
    elif df is not None:
        raise draft.refusal("`df` is given without `noise`", 'Give `noise=("estimated", se)`, or leave `df` out.')
    if dependence is not None:
        word, given = draft.choice("dependence", dependence, ("independent", "arbitrary"), ("clusters", "shock"))
        rest = draft.column("cluster", given, "category") if word == "clusters" else draft.number("shock", given)
        draft.say("dependence", word, rest or "")
    draft.say("variance", draft.value("variance", variance))
    draft.say("bias", draft.value("bias", bias))
    return draft.run(weights, by, claims, confidence, seed)


def effect(
    outcome: Values,
    treatment: Values,
    controls: "Columns | None" = None,
    *,
    block: Values,
    drift: "Literal['none'] | tuple[Literal['additive', 'arbitrary'], Values]",
    learner: Literal["ols", "ridge", "lasso", "forest", "boosting"],
    absorb: "Columns | None" = None,
    folds: int | None = None,
    repeats: int | None = None,
    weights: "Values | None" = None,
    by: "Values | None" = None,
    claims: Mapping[str, str] | None = None,
    types: Mapping[str, str] | None = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> Outcome:
    """Estimate the treatment's slope by double machine learning on independent blocks."""
    from prespec.draft import Draft

    draft = Draft("effect", types)
    draft.say("controls", draft.columns("control", controls, None))
    draft.say("outcome", draft.column("outcome", outcome))
    draft.say("treatment", draft.column("treatment", treatment))
    draft.say("block", draft.column("block", block, "category"))
    draft.say("absorb", draft.columns("absorbed", absorb, "category"))
    word, environment = draft.choice("drift", drift, ("none",), ("additive", "arbitrary"))
    draft.say("drift", word, "" if word == "none" else f"across {draft.column('environment', environment, 'category')}")
    draft.say("learner", draft.line(learner))
    draft.say("folds", draft.number("folds", folds))
    draft.say("repeats", draft.number("repeats", repeats))
    return draft.run(weights, by, claims, confidence, seed)


def measure(
    machine: Values,
    human: Columns,
    *,
    audit: "Literal['random'] | tuple[Literal['probability'], Values]",
    drift: Literal["none"] | tuple[Literal["tv", "ratio"], float],
    estimate: Literal["mean", "slope", "logistic slope"] = "mean",
    outcome: "Values | None" = None,
    regressor: "Values | None" = None,
    controls: "Columns | None" = None,
    adjudicate: Literal["majority", "mean"] | None = None,
    cluster: "Values | None" = None,
    weights: "Values | None" = None,
    by: "Values | None" = None,
    claims: Mapping[str, str] | None = None,
    types: Mapping[str, str] | None = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> Outcome:
    """Estimate the label's mean, or its slope on a `regressor`, or an `outcome`'s slope on it.

    `human` is blank on the rows that were not audited.
    """
    from prespec.draft import Draft

    draft = Draft("measure", types)
    draft.choice("estimate", estimate, ("mean", "slope", "logistic slope"))
    if (outcome is not None) + (regressor is not None) != (estimate != "mean"):
        remedy = 'Give `estimate="slope"` with one of them; the label is the other.'
        raise draft.refusal("a slope needs either `outcome` or `regressor`, and a mean takes neither", remedy)
    draft.say("controls", draft.columns("control", controls, None))
    draft.say("machine", draft.column("machine", machine))
    draft.say("human", draft.columns("human", human))
    draft.say("adjudicate", adjudicate and draft.line(adjudicate))
    word, probability = draft.choice("audit", audit, ("random",), ("probability",))
    draft.say("audit", word, draft.value("probability", probability) or "")
    left, right = draft.column("outcome", outcome) or "label", draft.column("regressor", regressor) or "label"
    draft.say("estimate", estimate, "of", left, "" if estimate == "mean" else f"on {right}")
    draft.say("cluster", draft.column("cluster", cluster, "category"))
    word, size = draft.choice("drift", drift, ("none",), ("tv", "ratio"))
    draft.say("drift", word, draft.number("drift", size) or "")
    return draft.run(weights, by, claims, confidence, seed)
