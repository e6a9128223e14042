"""Folds of whole blocks. They depend on the seed and the blocks' ids, and never on the order of the rows."""

import hashlib
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prespec_compiler.diagnostics import counted
from prespec_runtime.arrays import Array, Indices
from prespec_runtime.effect.design import Design
from prespec_runtime.effect.sample import crossed, not_estimable
from prespec_runtime.tables.selection import Factor

INNER_FOLDS = 5
FEWEST_BLOCKS = 4


class Folds(NamedTuple):
    """For each block, its fold, and its fold for tuning when it is a training block."""

    outer: Indices
    inner: Indices
    number: int


def scrambled(values: Array) -> Array:
    """The SplitMix64 finaliser."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    result: Array = values ^ (values >> 31)
    return result


class Dealer:
    def __init__(self, design: Design, folds: int, seed: int) -> None:
        sample = self.sample = design.sample
        self.design, self.seed, self.number = design, seed, len(sample.fold.levels) if sample.fold else folds
        blocks = len(sample.block.levels)
        if blocks < max(FEWEST_BLOCKS, self.number):
            needed = (
                f"{self.number} folds need as many"
                if blocks >= FEWEST_BLOCKS
                else f"at least {FEWEST_BLOCKS} are needed"
            )
            raise not_estimable(
                f"too few blocks: `{sample.block.name}` has {counted(blocks, 'level')} of positive weight, and {needed}",
                "Use more blocks, or fewer folds.",
                "Only independent blocks show how uncertain the slope is, however many rows each has.",
            )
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
        """The environments or, without them, the finest learnt fixed effect that is constant within blocks."""
        coarse = (factor for factor in self.design.learnt if factor.constant_within(self.sample.block))
        return self.sample.environment or max(coarse, key=lambda factor: len(factor.levels), default=None)

    def deal(self, repeat: int) -> Folds:
        """Shuffle the blocks within each stratum, and deal them round the folds."""
        block, fold = self.sample.block, self.sample.fold
        salt = scrambled(scrambled(np.array([self.seed], np.uint64)) + np.uint64(repeat + 1))
        luck = scrambled(self._ids ^ salt)
        stratum = self.strata.of_each(block) if self.strata else np.zeros(len(luck), np.intp)
        outer = fold.of_each(block) if fold else _ranks(luck, stratum) % self.number
        folds = Folds(outer, _ranks(luck, outer, stratum) % INNER_FOLDS, self.number)
        self._require_learnable(folds)
        return folds

    @cached_property
    def _ids(self) -> Array:
        digests = (hashlib.blake2b(level.encode(), digest_size=8).digest() for level in self.sample.block.levels)
        return np.frombuffer(b"".join(digests), "<u8")

    @cached_property
    def _presence(self) -> list[tuple[Factor, Indices, Indices]]:
        """For each factor that has to be learnt: every pair of a level and a block that has it."""
        design, block = self.design, self.sample.block
        factors = design.learnt
        if self.sample.drift == "arbitrary":
            factors = [design.apart, *(crossed(factor, design.apart) for factor in factors)]
        pairs = [np.unique(factor.codes * len(block.levels) + block.codes) for factor in factors]
        return [(factor, *np.divmod(own, len(block.levels))) for factor, own in zip(factors, pairs, strict=True)]

    def _require_learnable(self, folds: Folds) -> None:
        for factor, level, block in self._presence:
            spread = np.bincount(np.unique(level * folds.number + folds.outer[block]) // folds.number)
            if (spread < 2).any():
                lone = int(spread.argmin())
                is_environment = self.sample.environment is not None and factor.name == self.sample.environment.name
                noun, blocks = "environment" if is_environment else "absorbed level", int((level == lone).sum())
                raise not_estimable(
                    f"the {noun} `{factor.levels[lone]}` of `{factor.name}` cannot be learnt out of fold",
                    "Merge it with another, or leave it out with `where`."
                    if blocks == 1
                    else "Use more folds, or other ones.",
                    f"It has {counted(blocks, 'block')}, in a single fold, so no training set for that fold has seen it.",
                )


def _ranks(*keys: Array) -> Indices:
    """The last key sorts first."""
    return np.argsort(np.lexsort(keys))
