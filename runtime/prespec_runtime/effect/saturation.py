"""What can still be estimated when a training set has no residual degrees of freedom.

Its rows then say nothing of some directions of the controls. Any confounding in those directions stays in both residuals,
however light the penalty. Only the lasso escapes that, and only if few of the controls matter.
"""

import numpy as np

from prespec_runtime.effect.folds import RARE_WEIGHT
from prespec_runtime.effect.linear import Tuning
from prespec_runtime.estimability import not_estimable

_AKAIKE_DIFFERENCE = 2
"""Two models within this of each other are about equally supported (Burnham and Anderson, 2002)."""
_SATURATED = "there are as many controls and fixed effects as rows in a training set"


def is_saturated(tuning: Tuning) -> bool:
    """Whether more than a few of the rows are predicted from a training set without residual degrees of freedom."""
    return tuning.saturated_weight > RARE_WEIGHT


def require_suitable_learner(learner: str, tuning: Tuning) -> None:
    if is_saturated(tuning) and learner != "lasso":
        raise not_estimable(
            _SATURATED,
            "Use fewer controls, more folds or larger environments. If few of the controls matter, use `learner lasso`.",
            f"They fit the treatment exactly there, so `{learner}` would leave confounding in the slope.",
        )


def require_sparsity(tunings: list[Tuning], blocks: int) -> None:
    """Refuse a saturated lasso if ridge predicts both the treatment and the outcome better than it does.

    If either were sparse, the lasso would do better on it. The scale is Akaike's, blocks × log(loss), which a
    cross-validated loss estimates (Stone, 1977).
    """
    saturated = [tuning for tuning in tunings if is_saturated(tuning)]
    lasso_losses = sum(tuning.lasso_losses for tuning in saturated)
    ridge_losses = sum(tuning.ridge_losses for tuning in saturated)
    if np.all(lasso_losses > ridge_losses * np.exp(_AKAIKE_DIFFERENCE / blocks)):
        raise not_estimable(
            f"{_SATURATED}, and many of the controls matter",
            "Use fewer controls, such as summaries of them, or more rows or folds.",
            "Ridge predicts both the treatment and the outcome better than the lasso, so the lasso would leave "
            "confounding in the slope.",
        )
