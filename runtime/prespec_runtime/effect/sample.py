"""The rows of an `effect` analysis, with their final weights."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.effect.grouping import numbered, sorting
from prespec_runtime.effect.scatter import Scatter
from prespec_runtime.estimability import not_estimable
from prespec_runtime.tables.selection import Factor


@dataclass(frozen=True)
class Sample:
    """The numeric columns are shared, not copied: `rows` says which of their entries count. The rest is by row."""

    outcome: Floats
    treatment: Floats
    numbers: dict[str, Floats]
    rows: Indices
    weights: Floats
    block: Factor
    categories: tuple[Factor, ...] = ()
    absorbed: tuple[Factor, ...] = ()
    drift: Literal["none", "additive", "arbitrary"] = "none"
    environment: Factor | None = None
    fold: Factor | None = None
    scatter: Scatter | None = None
    """If some rows are the means of many. Only for the linear learners."""

    def among(self, rows: Indices | slice, weights: Floats | None = None) -> "Sample":
        weights = self.weights[rows] if weights is None else weights
        return replace(
            self,
            rows=self.rows[rows],
            weights=weights / weights.sum(),
            block=self.block.among(rows),
            categories=tuple(factor.among(rows) for factor in self.categories),
            absorbed=tuple(factor.among(rows) for factor in self.absorbed),
            environment=self.environment and self.environment.among(rows),
            fold=self.fold and self.fold.among(rows),
            scatter=self.scatter and self.scatter._replace(slots=self.scatter.slots[rows]),
        )

    def weighted(self, members: Indices | slice, block_weights: Floats | None) -> "Sample":
        """These rows, less those that weigh nothing, sorted by block. Cohort weights act inside a block."""
        rows = np.arange(len(self.rows))[members]
        weights, block = self.weights[rows], self.block.codes[rows]
        if block_weights is not None:
            totals = sums_by(block, weights)[block]
            weights = weights / np.where(totals > 0, totals, 1) * block_weights[rows]
        if not len(kept := np.flatnonzero(weights)):
            raise not_estimable("every block has a weight of zero", "Give some blocks a positive weight.")
        order = (
            block[kept]
            if self.environment is None
            else block[kept] * len(self.environment.levels) + self.environment.codes[rows[kept]]
        )
        kept = kept[sorting(order)]
        return self.among(rows[kept], weights[kept])


def crossed(first: Factor, second: Factor) -> Factor:
    pairs, codes = numbered(first.codes * len(second.levels) + second.codes, len(first.levels) * len(second.levels))
    return Factor(first.name, codes, first.levels[pairs // len(second.levels)])
