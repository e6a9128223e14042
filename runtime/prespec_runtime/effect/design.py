"""The matrix that the learners see, and its sums of squares and products.

Its rows, in order, are the intercept, the indicators that are never penalised, the controls, the treatment and the
outcome. All are centred first: a large offset would otherwise ruin the sums.
"""

from collections.abc import Iterator

import numpy as np

from prespec_compiler.diagnostics import Code, refusal
from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.effect.sample import Sample, crossed
from prespec_runtime.estimability import not_estimable, sweep
from prespec_runtime.tables.selection import Factor

MAX_COLUMNS = 2000
MAX_ENTRIES = 500_000_000
SQUARED = "\n²"
"""Ends the name of a square that a learner has added. No expression ends like this."""
_EXPLAINED = 1e-8
_MOST_SWEEPS = 2000
_ROWS_AT_ONCE = 16_384


class Design:
    def __init__(self, sample: Sample) -> None:
        self.sample, self.weights = sample, sample.weights
        apart = sample.environment if sample.drift == "arbitrary" else None
        self.apart = apart or Factor("", np.zeros(len(sample.rows), np.intp), np.array([""], dtype=object))
        """Each level is fitted by itself."""
        shifts = [*sample.absorbed, *([sample.environment] if sample.environment and not apart else [])]
        # Effects whose levels lie inside one block cannot be learnt from the others. The finest are removed by demeaning.
        inside = [factor for factor in sample.absorbed if sample.block.constant_within(factor)]
        self.demeaned = max(inside, key=lambda factor: len(factor.levels), default=None)
        if self.demeaned and apart:
            self.demeaned = crossed(self.demeaned, apart)
        left = [factor for factor in shifts if not self.is_demeaned(factor)]
        self.also_demeaned = [
            crossed(factor, apart) if apart else factor for factor in left if any(factor is own for own in inside)
        ]
        self.learnt = [factor for factor in left if not any(factor is own for own in inside)]
        self.fixed = 1 + sum(len(factor.levels) for factor in self.learnt)
        self.names = [*sample.numbers, *(factor.name for factor in sample.categories for _ in factor.levels)]
        self._fill()
        self._atoms = crossed(sample.block, apart) if apart else sample.block
        self._by_atom: Floats | None = None
        if len(self._atoms.levels) <= min(5000, 2e7 / len(self.matrix) ** 2):
            self._by_atom = self._products(self._atoms.codes, len(self._atoms.levels))
        self.saturated = False
        self.controls = self._useful_controls()

    def is_demeaned(self, factor: Factor) -> bool:
        return self.demeaned is not None and factor.constant_within(self.demeaned)

    def _demean_in_turn(self, row: Floats) -> None:
        """By alternating projections."""
        assert self.demeaned
        size = np.abs(row).max()
        for _ in range(_MOST_SWEEPS):
            before = row.copy()
            for factor in (*self.also_demeaned, self.demeaned):
                row[:] = demeaned(row, factor.codes, self.weights)
            if np.abs(row - before).max() <= 1e-14 * size:
                return
        raise not_estimable(
            "the fixed effects inside a block are too weakly connected to be removed", "Absorb only one of them."
        )

    def _fill(self) -> None:
        sample, height = self.sample, self.fixed + len(self.names) + 2
        if height > MAX_COLUMNS or height * len(sample.rows) > MAX_ENTRIES:
            message = f"the controls and fixed effects make {height:,} columns of {len(sample.rows):,} rows"
            raise refusal(Code.LIMIT, message, f"The limits are {MAX_COLUMNS:,} columns and {MAX_ENTRIES:,} entries.")
        self.matrix = np.empty((height, len(sample.rows)))
        self.matrix[0] = 1
        groups = self.demeaned.codes if self.demeaned else 0 * sample.block.codes
        totals = sums_by(groups, self.weights)
        self.means = np.zeros((height, len(totals)))
        """What demeaning took from each row of the matrix, less the overall mean."""
        for at, values in enumerate(self._columns(), start=1):
            row, size = self.matrix[at], max(values.max(), -values.min())
            np.subtract(values, self.weights @ values, out=row)
            if self.demeaned:
                self.means[at] = sums_by(groups, self.weights * row) / totals
                row -= self.means[at][groups]
            if self.also_demeaned:
                self._demean_in_turn(row)
            if max(row.max(), -row.min()) <= 1e-12 * size:
                row[:] = 0

    def _columns(self) -> Iterator[Floats]:
        sample = self.sample
        yield from _indicators(self.learnt)
        yield from (values[sample.rows] for values in sample.numbers.values())
        yield from _indicators(sample.categories)
        yield from (values[sample.rows] for values in (sample.treatment, sample.outcome))

    @property
    def targets(self) -> Floats:
        """The treatment and the outcome."""
        return self.matrix[-2:]

    def products(self, codes: Indices, count: int) -> Floats:
        """Σ weight × row × rowᵀ for each code, which is constant within a block and an environment."""
        if self._by_atom is None:
            return self._products(codes, count)
        of_atom = np.empty(len(self._by_atom), np.intp)
        of_atom[self._atoms.codes] = codes
        return np.array([self._by_atom[of_atom == code].sum(axis=0) for code in range(count)])

    def _products(self, codes: Indices, count: int) -> Floats:
        sums = np.zeros((count, len(self.matrix), len(self.matrix)))
        for code, rows in chunks(codes):
            scaled = self.matrix[:, rows] * np.sqrt(self.weights[rows])
            sums[code] += scaled @ scaled.T
        return sums

    def combine(self, codes: Indices, coefficients: Floats) -> Floats:
        """For each row, its code's coefficients times its column of the matrix."""
        result = np.empty((coefficients.shape[-1], len(codes)))
        for code, rows in chunks(codes if self._by_atom is None else self._atoms.codes):
            result[:, rows] = coefficients[code if self._by_atom is None else codes[rows][0]].T @ self.matrix[:, rows]
        return result

    def _useful_controls(self) -> Indices:
        """The rows of the matrix that are controls, less the redundant ones. Refuses a treatment that they explain."""
        products = self.products(0 * self.apart.codes, 1)[0]
        for at, noun in ((-2, "treatment"), (-1, "outcome")):
            if products[at, at] == 0:
                within = f" within each level of `{self.demeaned.name}`, which is absorbed" if self.demeaned else ""
                raise not_estimable(f"the {noun} is constant{within}", f"Check the {noun}, the filters and `absorb`.")
        treatment = self.targets[0]
        unusual = np.abs(treatment - (0 if self.demeaned else np.median(treatment))) > 1e-12 * np.abs(treatment).max()
        if len(blocks := np.flatnonzero(np.bincount(self.sample.block.codes[unusual]))) == 1:
            message = f"all the variation in the treatment is in the block `{self.sample.block.levels[blocks[0]]}`"
            raise not_estimable(
                message, "Use data in which it varies in several blocks.", "One block cannot show its own error."
            )
        candidates, (independent, left) = np.arange(self.fixed, len(products) - 2), sweep(products)
        # With as many columns as distinct rows, anything is explained, and only a learner that tunes can tell what matters.
        self.saturated = independent[:-2].sum() + (len(self.means.T) - 1) >= self.distinct_rows()
        varying = self.fixed + np.flatnonzero(products.diagonal()[candidates])
        if self.saturated:
            left = 1 - (products[varying, -2] ** 2 / products.diagonal()[varying] / products[-2, -2]).max(initial=0)
        if left <= _EXPLAINED:
            remedy = "Remove the control or the fixed effect that it is made from."
            raise not_estimable(
                "the controls and fixed effects explain the treatment", remedy, "No variation is left for a slope."
            )
        if self.saturated:
            return varying
        # A category keeps all of its indicators or none, so that a penalty treats its levels alike.
        useful = {self.names[at - self.fixed] for at in candidates[independent[candidates]]}
        return np.array(
            [at for at in candidates if self.names[at - self.fixed] in useful and products[at, at] > 0], np.intp
        )

    def distinct_rows(self) -> int:
        """Counted only as far as the number of columns and demeaned levels."""
        enough = len(self.matrix) + len(self.means.T)
        for rows in (slice(0, 4 * enough), slice(None)):
            mixed = sum(
                np.sqrt(at + 2.5) * row[rows] / (np.abs(row[rows]).max() or 1) for at, row in enumerate(self.matrix)
            )
            if (count := len(np.unique(mixed + 1j * self.sample.block.codes[rows]))) >= enough:
                break
        return count

    @property
    def redundant(self) -> list[str]:
        kept = {self.names[at - self.fixed] for at in self.controls}
        return [name for name in dict.fromkeys(self.names) if name not in kept and not name.endswith(SQUARED)]


def demeaned(values: Floats, groups: Indices, weights: Floats) -> Floats:
    return values - (sums_by(groups, weights * values) / sums_by(groups, weights))[groups]


def chunks(codes: Indices) -> Iterator[tuple[int, Indices | slice]]:
    """Each code with its rows, a limited number at a time."""
    order = None if (codes[1:] >= codes[:-1]).all() else np.argsort(codes, kind="stable")
    counts = np.bincount(codes)
    for code, (end, count) in enumerate(zip(counts.cumsum().tolist(), counts.tolist(), strict=True)):
        for start in range(end - count, end, _ROWS_AT_ONCE):
            span = slice(start, min(end, start + _ROWS_AT_ONCE))
            yield code, span if order is None else order[span]


def _indicators(factors: list[Factor] | tuple[Factor, ...]) -> Iterator[Floats]:
    return ((factor.codes == level).astype(np.float64) for factor in factors for level in range(len(factor.levels)))
