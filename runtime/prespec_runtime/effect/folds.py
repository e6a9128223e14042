"""Folds of whole blocks. They depend on the seed and the blocks' ids, and never on the order of the rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from prespec_compiler.diagnostics import PrespecError, counted
from prespec_runtime.arrays import Array, Indices
from prespec_runtime.effect.design import Design
from prespec_runtime.effect.sample import Sample, crossed
from prespec_runtime.estimability import not_estimable
from prespec_runtime.lots import fingerprints, lots
from prespec_runtime.tables.selection import Factor

INNER_FOLDS = 5
FEWEST_BLOCKS = 4
RARE_WEIGHT = 0.05
"""Rows that cannot be learnt out of fold may have up to this share of the weight."""
_MOST_DEALS = 50


class Folds(NamedTuple):
    """For each block, its fold, and its fold for tuning when it is a training block."""

    outer: Indices
    inner: Indices
    number: int


def require_enough_blocks(sample: Sample, folds: int) -> None:
    blocks = len(sample.block.levels)
    if blocks < max(FEWEST_BLOCKS, folds):
        needed = f"{folds} folds need as many" if blocks >= FEWEST_BLOCKS else f"at least {FEWEST_BLOCKS} are needed"
        raise not_estimable(
            f"too few blocks: `{sample.block.name}` has {counted(blocks, 'level')} of positive weight, and {needed}",
            "Use more blocks, or fewer folds.",
            "Only independent blocks show how uncertain the slope is, however many rows each has.",
        )


class Dealer:
    def __init__(self, design: Design, folds: int, seed: int) -> None:
        sample = self.sample = design.sample
        self.design, self.seed, self.number = design, seed, len(sample.fold.levels) if sample.fold else folds
        if sample.fold and not sample.fold.constant_within(sample.block):
            split = sample.block.codes[
                (sample.fold.of_each(sample.block)[sample.block.codes] != sample.fold.codes).argmax()
            ]
            message = f"`folds by {sample.fold.name}` splits the block `{sample.block.levels[split]}`"
            raise not_estimable(message, "Use a column that is constant within each block.")
        if self.number < 2:
            raise not_estimable("`folds by` makes only one fold", "Use a column with two levels or more.")

    @cached_property
    def strata(self) -> Factor | None:
        """The environments or, without them, the finest learnt fixed effect or category that is constant within blocks."""
        coarse = (
            factor for factor in (*self.design.learnt, *self._categories) if factor.constant_within(self.sample.block)
        )
        return self.sample.environment or max(coarse, key=lambda factor: len(factor.levels), default=None)

    @cached_property
    def _categories(self) -> list[Factor]:
        return [factor for factor in self.sample.categories if not self.design.is_demeaned(factor)]

    def deal(self, repeat: int) -> Folds:
        """Shuffle the blocks within each stratum and deal them round the folds; again, if a level falls in one fold."""
        block, fold = self.sample.block, self.sample.fold
        stratum = self.strata.of_each(block) if self.strata else np.zeros(len(block.levels), np.intp)
        for attempt in range(1 if fold else _MOST_DEALS):
            luck = lots(self._ids, self.seed, repeat + (attempt << 32))
            outer = fold.of_each(block) if fold else _ranks(luck, stratum) % self.number
            if (fault := self._unlearnable(outer)) is None:
                return Folds(outer, _ranks(luck, outer, stratum) % INNER_FOLDS, self.number)
        assert fault
        raise fault

    def can_spare(self, folds: Folds, block: int) -> bool:
        """Whether everything can still be learnt out of fold without this block."""
        several_folds = np.ptp(np.delete(folds.outer, block)) > 0
        return bool(several_folds) and self._unlearnable(folds.outer, without=block) is None

    @cached_property
    def _ids(self) -> Array:
        return fingerprints(self.sample.block.levels)

    @cached_property
    def _presence(self) -> list[tuple[str, Factor, Indices, Indices]]:
        """For each factor that has to be learnt: what it is, and every pair of a level and a block that has it."""
        design, block, apart = self.design, self.sample.block, self.sample.drift == "arbitrary"
        factors = [
            ("environment" if own is self.sample.environment else "absorbed level", own) for own in design.learnt
        ]
        factors += [("level", own) for own in self._categories]
        if apart:
            factors = [("environment", design.apart), *((noun, crossed(own, design.apart)) for noun, own in factors)]
        blocks = len(block.levels)
        return [(noun, own, *np.divmod(np.unique(own.codes * blocks + block.codes), blocks)) for noun, own in factors]

    def _unlearnable(self, outer: Indices, without: int = -1) -> PrespecError | None:
        for noun, factor, level, block in self._presence:
            in_folds = np.unique((level * self.number + outer[block])[block != without])
            lone = np.bincount(in_folds // self.number, minlength=len(factor.levels)) == 1
            # A few rare levels of a control cost little. Many would leave their effects in both residuals.
            if lone.any() and (noun != "level" or self.sample.weights[lone[factor.codes]].sum() > RARE_WEIGHT):
                blocks = int((level == lone.argmax()).sum())
                remedy = (
                    "Merge it with another, or leave it out with `where`."
                    if blocks == 1
                    else "Use more folds, or other ones."
                )
                return not_estimable(
                    f"the {noun} `{factor.levels[lone.argmax()]}` of `{factor.name}` cannot be learnt out of fold",
                    f"If its levels lie inside blocks, write `absorb {factor.name}`. {remedy}"
                    if noun == "level"
                    else remedy,
                    f"It has {counted(blocks, 'block')}, in a single fold, so no training set for that fold has seen it.",
                )
        return None


def _ranks(*keys: Array) -> Indices:
    """The last key sorts first."""
    return np.argsort(np.lexsort(keys))
