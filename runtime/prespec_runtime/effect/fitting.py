"""Cross-fit a sample, once for each repeat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.effect import linear, trees
from prespec_runtime.effect.design import Design
from prespec_runtime.effect.folds import Dealer, require_enough_blocks
from prespec_runtime.effect.inference import Slope, jackknife
from prespec_runtime.effect.sample import Sample
from prespec_runtime.estimability import not_estimable
from prespec_runtime.workers import Workers

_ENOUGH_BLOCKS, _ENOUGH_WITH_FIXED_FOLDS, _LARGE_INFLATION = 40, 10, 1.5
"""With enough blocks in every stratum the default is the textbook CR3, unless the inflation is large all the same."""
_PRODUCTS = ((0, 1), (0, 0), (1, 1), (0, 2), (1, 2))
"""Pairs of the treatment's residual, the outcome's and the echo."""
TREES = ("forest", "boosting")


class Repeat(NamedTuple):
    """Each block's Σωv̂ŷ and Σωv̂², and the total Σωŷ²."""

    a: Floats
    b: Floats
    outcome_loss: float
    slope: Slope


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
        if design.saturated and learner == "ols":
            raise not_estimable(
                "there are as many controls and fixed effects as rows", "Use `ridge` or `lasso`, or fewer controls."
            )
        self.dealer = Dealer(design, folds, seed)
        block, strata = self.sample.block, self.dealer.strata
        fewest = (
            np.bincount(strata.of_each(block)).min() if strata and strata.constant_within(block) else len(block.levels)
        )
        enough = _ENOUGH_WITH_FIXED_FOLDS if sample.fold else _ENOUGH_BLOCKS
        self._least_inflation = _LARGE_INFLATION if fewest >= enough else 1
        flexible_part = trees.Trees(design, learner, seed, workers) if flexible else None
        self.redundant = [name for name in design.redundant if not (flexible_part and name in flexible_part.names)]
        self.repeats: list[Repeat] = []
        for repeat in range(repeats):
            dealt = self.dealer.deal(repeat)
            fitted = linear.cross_fit(design, dealt, "ridge" if flexible else learner)
            residuals = flexible_part.residuals(dealt, *fitted, advance) if flexible_part else design.combine(*fitted)
            self.repeats.append(self._scored(self._block_sums(residuals, *fitted)))
            if repeat == 0:
                self.residuals, self.fitted = residuals[:2], fitted
            advance(not flexible)

    def _block_sums(self, residuals: Floats, codes: Indices, coefficients: Floats) -> Floats:
        """Each block's weighted sum of each of the `_PRODUCTS`."""
        block, weighted = self.sample.block.codes, self.sample.weights * residuals[:2]
        sums = np.array([sums_by(block, weighted[left] * residuals[right]) for left, right in _PRODUCTS])
        if within := self.design.within:
            forms = within.forms(codes, *(coefficients[..., side] for side in np.transpose(_PRODUCTS)))
            sums += [sums_by(block[within.rows], own, sums.shape[1]) for own in forms]
        return sums

    def _scored(self, sums: Floats) -> Repeat:
        block, (a, b, losses, treatment_echoes, outcome_echoes) = self.sample.block, sums
        # Rounding can take a sum of squares that comes from covariances just below zero.
        a, b, loss = a.copy(), np.maximum(b, 0), max(float(losses.sum()), 0.0)
        if b.sum() <= 1e-8 * self.design.variances[0]:
            raise not_estimable(
                "the learner predicts the treatment exactly from the controls", "Remove the controls that fix it."
            )
        if (leverage := b / b.sum()).max() > 1 - 1e-9:
            name = block.levels[leverage.argmax()]
            message = f"all the variation that is left in the treatment is in the block `{name}`"
            raise not_estimable(
                message, "Use data in which it varies in several blocks.", "One block cannot show its own error."
            )
        echoes = outcome_echoes - a.sum() / b.sum() * treatment_echoes
        return Repeat(a, b, loss, jackknife(a, b, echoes, self._least_inflation))
