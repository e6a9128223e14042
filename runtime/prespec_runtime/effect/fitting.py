"""Cross-fit a sample, once for each repeat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.effect import linear, saturation, trees
from prespec_runtime.effect.design import Design
from prespec_runtime.effect.folds import Dealer, Folds, require_enough_blocks
from prespec_runtime.effect.inference import Slope, jackknife
from prespec_runtime.effect.sample import Sample
from prespec_runtime.estimability import not_estimable
from prespec_runtime.workers import Workers

_TREATMENT, _OUTCOME, _ECHO, _TREATMENT_TO_MEAN_FIT, _OUTCOME_TO_MEAN_FIT = np.eye(5)
"""Each picks one of the things that `linear.Fitted` gives for a row."""
TREES = ("forest", "boosting")


class Repeat(NamedTuple):
    """Each block's Σωv̂ŷ and Σωv̂², and the total Σωŷ²."""

    a: Floats
    b: Floats
    outcome_loss: float
    slope: Slope
    folds: Folds
    tuning: linear.Tuning


class CrossFit:
    """`residuals` are those of the first repeat, and `fitted` has its linear learner's codes and coefficients."""

    def __init__(
        self,
        sample: Sample,
        learner: str,
        folds: int,
        repeats: int,
        seed: int,
        workers: Workers,
        advance: Callable[[float], None] = lambda _: None,
    ) -> None:
        flexible = learner in TREES
        self.sample = trees.with_squares(trees.canonical(sample)) if flexible else sample
        require_enough_blocks(self.sample, folds)
        self.design = design = Design(self.sample, written_out=flexible)
        self.learner = learner
        self.dealer = Dealer(design, folds, seed)
        flexible_part = trees.Trees(design, learner, seed, workers) if flexible else None
        self.redundant = [name for name in design.redundant if not (flexible_part and name in flexible_part.names)]
        self.repeats: list[Repeat] = []
        for repeat in range(repeats):
            dealt = self.dealer.deal(repeat)
            fitted, tuning = linear.cross_fit(design, dealt, "ridge" if flexible else learner)
            saturation.require_suitable_learner(learner, tuning)
            residuals = flexible_part.residuals(dealt, *fitted, advance) if flexible_part else design.combine(*fitted)
            self.repeats.append(self._scored(residuals, fitted, dealt, tuning))
            if repeat == 0:
                self.residuals, self.fitted = residuals[:2], fitted
            advance(not flexible)
        saturation.require_sparsity([own.tuning for own in self.repeats], len(self.sample.block.levels))

    def slopes_without(self, repeat: Repeat, blocks: Indices) -> dict[int, float]:
        """The slope without each of these blocks, where there is one. Trees are too slow to be fitted again."""
        if self.learner in TREES:
            return {}
        spared = np.array([block for block in blocks if self.dealer.can_spare(repeat.folds, block)], np.intp)
        return linear.slopes_without(self.design, repeat.folds, self.learner, repeat.tuning.steps, spared)

    def _block_sums(self, residuals: Floats, fitted: linear.Fitted, left: Floats, right: list[Floats]) -> Floats:
        """Each block's weighted sum of one combination of the residuals' rows times each of some others."""
        block = self.sample.block.codes
        weighted = self.sample.weights * (left @ residuals)
        sums = np.array([sums_by(block, weighted * (own @ residuals)) for own in right])

        within = self.design.within
        if within:
            on_left = fitted.coefficients @ np.transpose([left for _ in right])
            on_right = fitted.coefficients @ np.transpose(right)
            forms = within.forms(fitted.codes, on_left, on_right)
            sums += [sums_by(block[within.rows], own, sums.shape[1]) for own in forms]
        return sums

    def _scored(self, residuals: Floats, fitted: linear.Fitted, folds: Folds, tuning: linear.Tuning) -> Repeat:
        a, b = self._block_sums(residuals, fitted, _TREATMENT, [_OUTCOME, _TREATMENT])
        losses = self._block_sums(residuals, fitted, _OUTCOME, [_OUTCOME])
        # Rounding can take a sum of squares that comes from covariances just below zero.
        b = np.maximum(b, 0)
        loss = max(float(losses.sum()), 0.0)
        self._require_variation(b)

        estimate = a.sum() / b.sum()
        out_of_fold = _OUTCOME - estimate * _TREATMENT
        in_sample = out_of_fold + _OUTCOME_TO_MEAN_FIT - estimate * _TREATMENT_TO_MEAN_FIT
        if saturation.is_saturated(tuning):
            # Such a fit passes through its own rows, so their residuals in sample say nothing of the error.
            in_sample = out_of_fold
        scores = self._block_sums(residuals, fitted, _TREATMENT - _ECHO, [out_of_fold, in_sample])
        return Repeat(a.copy(), b, loss, jackknife(a, b, *scores), folds, tuning)

    def _require_variation(self, b: Floats) -> None:
        if b.sum() <= 1e-8 * self.design.variances[0]:
            raise not_estimable(
                "the learner predicts the treatment exactly from the controls", "Remove the controls that fix it."
            )
        if b.max() / b.sum() > 1 - 1e-9:
            name = self.sample.block.levels[b.argmax()]
            message = f"all the variation that is left in the treatment is in the block `{name}`"
            raise not_estimable(
                message, "Use data in which it varies in several blocks.", "One block cannot show its own error."
            )
