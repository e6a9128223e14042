"""Cross-fit a sample, once for each repeat."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, sums_by
from prespec_runtime.effect import linear, trees
from prespec_runtime.effect.design import Design
from prespec_runtime.effect.folds import Dealer
from prespec_runtime.effect.inference import Pooling, Slope, jackknife, pooling
from prespec_runtime.effect.sample import Sample, not_estimable


class Repeat(NamedTuple):
    """Each block's Σωv̂ŷ and Σωv̂², and the total Σωŷ²."""

    a: Floats
    b: Floats
    outcome_loss: float
    slope: Slope


class CrossFit:
    """`residuals` are those of the first repeat."""

    def __init__(
        self,
        sample: Sample,
        learner: str,
        folds: int,
        repeats: int,
        seed: int,
        advance: Callable[[float], None] = lambda _: None,
    ) -> None:
        flexible = learner in ("forest", "boosting")
        self.sample = trees.canonical(sample) if flexible else sample
        self.design = design = Design(self.sample)
        self.dealer = Dealer(design, folds, seed)
        self.pooling = self._pooling()
        flexible_part = trees.Trees(design, learner, seed) if flexible else None
        self.repeats: list[Repeat] = []
        for repeat in range(repeats):
            dealt = self.dealer.deal(repeat)
            fitted = linear.cross_fit(design, dealt, "ridge" if flexible else learner)
            residuals = flexible_part.residuals(dealt, *fitted, advance) if flexible_part else design.combine(*fitted)
            self.repeats.append(self._scored(residuals))
            if repeat == 0:
                self.residuals = residuals
            advance(not flexible)

    def _pooling(self) -> Pooling:
        block, strata = self.sample.block, self.dealer.strata
        learnt = strata is not None and (
            any(factor.name == strata.name for factor in self.design.learnt)
            or (self.sample.drift == "arbitrary" and len(self.design.controls) + self.design.fixed > 1)
        )
        return pooling(
            len(block.levels), strata.of_each(block) if strata and learnt and strata.constant_within(block) else None
        )

    def _scored(self, residuals: Floats) -> Repeat:
        block, weights = self.sample.block, self.sample.weights
        weighted = weights * residuals[0]
        a, b = (sums_by(block.codes, weighted * row) for row in residuals[::-1])
        if b.sum() <= 1e-8 * (weights @ self.design.targets[0] ** 2):
            raise not_estimable(
                "the learner predicts the treatment exactly from the controls", "Remove the controls that fix it."
            )
        if (leverage := sums_by(self.pooling.cluster, b) / b.sum()).max() > 1 - 1e-9:
            name = block.levels[np.flatnonzero(self.pooling.cluster == leverage.argmax())[0]]
            message = f"all the variation that is left in the treatment is in the block `{name}`"
            raise not_estimable(
                message, "Use data in which it varies in several blocks.", "One block cannot show its own error."
            )
        return Repeat(a, b, float(weights @ residuals[1] ** 2), jackknife(a, b, self.pooling))
