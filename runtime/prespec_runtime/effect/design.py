"""The matrix that the learners see, and its sums of squares and products.

Its rows, in order, are the intercept, the indicators that are never penalised, the controls, the treatment and the
outcome. All are centred first: a large offset would otherwise ruin the sums. Where those indicators are many, they
keep their places in the sums and the coefficients, but the matrix leaves them out.
"""

from collections.abc import Iterator

import numpy as np

from prespec_compiler.diagnostics import Code, refusal
from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.effect.grouping import chunks, member_of_each
from prespec_runtime.effect.indicators import Indicators
from prespec_runtime.effect.sample import Sample, crossed
from prespec_runtime.effect.scatter import Within
from prespec_runtime.estimability import not_estimable, sweep
from prespec_runtime.tables.selection import Factor

MAX_COLUMNS = 2000
MAX_ENTRIES = 500_000_000
SQUARED = "\n²"
"""Ends the name of a square that a learner has added. No expression ends like this."""
SPARSE_FROM = 100
_EXPLAINED, _NOISE, _LAST_DIGITS = 1e-8, 1e-26, 1e-14
_MOST_SWEEPS = 2000


class Design:
    def __init__(self, sample: Sample, *, written_out: bool = False) -> None:
        """If `written_out`, the matrix has every indicator."""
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
        self.numeric = self.fixed + np.append(np.arange(len(sample.numbers)), len(self.names) + np.arange(2))
        """The places that are not indicators."""
        self.within = Within(sample.scatter, self.weights, self.numeric) if sample.scatter else None
        self.height, self._indicators = self.fixed + len(self.names) + 2, None
        groups = self.demeaned.codes if self.demeaned else 0 * sample.block.codes
        if self.fixed > SPARSE_FROM and not (written_out or self.also_demeaned):
            self._indicators = Indicators(self.learnt, groups, self.weights)
        self._places = np.append(0, np.arange(self.fixed if self._indicators else 1, self.height))
        """Of the matrix's rows."""
        self._fill(groups)
        self._atoms = crossed(sample.block, apart) if apart else sample.block
        self._by_atom: Floats | None = None
        if len(self._atoms.levels) <= min(5000, 2e7 / self.height**2):
            self._by_atom = self._products(self._atoms.codes, len(self._atoms.levels))
        self.saturated, products = False, self.products(0 * self.apart.codes, 1)[0]
        self.noise = _NOISE * products.diagonal()
        """For each place, a variance that rounding alone may leave in some of the blocks."""
        self.noise[self._places] += _NOISE * (self.means**2 @ sums_by(groups, self.weights))
        self.noise[self._places] += (_LAST_DIGITS * self._centres) ** 2
        self.variances = products.diagonal()[-2:]
        """Of the treatment and the outcome."""
        self.controls = self._useful_controls(products)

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

    def _fill(self, groups: Indices) -> None:
        sample, height = self.sample, len(self._places)
        if self.height > MAX_COLUMNS or height * len(sample.rows) > MAX_ENTRIES:
            message = f"the controls and fixed effects make {self.height:,} columns of {len(sample.rows):,} rows"
            raise refusal(Code.LIMIT, message, f"The limits are {MAX_COLUMNS:,} columns and {MAX_ENTRIES:,} entries.")
        self.matrix = np.empty((height, len(sample.rows)))
        self.matrix[0] = 1
        totals = sums_by(groups, self.weights)
        self.means = np.zeros((height, len(totals)))
        """What demeaning took from each row of the matrix, less the overall mean."""
        self._centres = np.zeros(height)
        """The overall mean of each row, as it was read."""
        for at, (place, values) in enumerate(zip(self._places[1:], self._columns(), strict=True), start=1):
            row, origin = self.matrix[at], self.within.origin(place) if self.within else 0
            size = max(values.max() + origin, -values.min() - origin)
            np.subtract(values, mean := self.weights @ values, out=row)
            self._centres[at] = mean + origin
            if self.demeaned:
                self.means[at] = sums_by(groups, self.weights * row) / totals
                row -= self.means[at][groups]
            if self.also_demeaned:
                self._demean_in_turn(row)
            if max(row.max(), -row.min()) <= 1e-12 * size and self._deviations(place).max(initial=0) <= 1e-12 * size:
                row[:] = 0
                if self.within:
                    self.within.forget(place)

    def _deviations(self, place: int) -> Floats:
        return self.within.deviations(place) if self.within else np.zeros(0)

    def _columns(self) -> Iterator[Floats]:
        sample = self.sample
        yield from _written_out([] if self._indicators else self.learnt)
        yield from (values[sample.rows] for values in sample.numbers.values())
        yield from _written_out(sample.categories)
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
        sums = np.zeros((count, self.height, self.height))
        for code, atoms in chunks(of_atom):
            sums[code] = self._by_atom[atoms].sum(axis=0)
        return sums

    def _products(self, codes: Indices, count: int) -> Floats:
        sums = np.zeros((count, self.height, self.height))
        for code, rows in chunks(codes, len(self.matrix)):
            self._add_products(sums[code], rows)
        if self.within:
            self.within.add_products(sums, codes)
        return sums

    def _add_products(self, sums: Floats, rows: Indices | slice) -> None:
        scaled = self.matrix[:, rows] * np.sqrt(self.weights[rows])
        if not self._indicators:
            sums += scaled @ scaled.T
            return
        effects, (square, shared) = slice(1, self.fixed), self._indicators.products(rows, self.matrix[:, rows])
        sums[np.ix_(self._places, self._places)] += scaled @ scaled.T
        sums[effects, effects] += square
        sums[effects, self._places] += shared
        sums[self._places, effects] += shared.T

    def combine(self, codes: Indices, coefficients: Floats) -> Floats:
        """For each row, its code's coefficients times its column of the matrix."""
        result, written = np.empty((coefficients.shape[-1], len(codes))), coefficients[:, self._places]
        # Long runs of rows are quicker to slice than to gather.
        in_runs = self._by_atom is not None and len(codes) > 100 * len(self._by_atom)
        for _, rows in chunks(self._atoms.codes if in_runs else codes, len(self.matrix)):
            result[:, rows] = written[code := codes[rows][0]].T @ self.matrix[:, rows]
            if self._indicators:
                result[:, rows] += self._indicators.times(rows, coefficients[code, 1 : self.fixed])
        return result

    def _useful_controls(self, products: Floats) -> Indices:
        """The places of the controls, less the redundant ones. Refuses a treatment that they explain."""
        for at, noun in ((-2, "treatment"), (-1, "outcome")):
            if products[at, at] == 0:
                within = f" within each level of `{self.demeaned.name}`, which is absorbed" if self.demeaned else ""
                raise not_estimable(f"the {noun} is constant{within}", f"Check the {noun}, the filters and `absorb`.")
        if len(blocks := self._unusual_blocks()) == 1:
            message = f"all the variation in the treatment is in the block `{self.sample.block.levels[blocks[0]]}`"
            raise not_estimable(
                message, "Use data in which it varies in several blocks.", "One block cannot show its own error."
            )
        candidates, (independent, left) = np.arange(self.fixed, len(products) - 2), sweep(products)
        # With as many columns as distinct rows, anything is explained, and only a learner that tunes can tell what matters.
        if self.within and len(self.within.rows):
            self.saturated = left <= _EXPLAINED and self._spans_every_block(int(independent[:-2].sum()))
        else:
            self.saturated = independent[:-2].sum() + (len(self.means.T) - 1) >= self._distinct_rows()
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

    def _unusual_blocks(self) -> Indices:
        """Those in which the treatment is not always what it is in most blocks."""
        treatment, block, deviations = self.targets[0], self.sample.block, self._deviations(self.height - 2)
        usual = 0 if self.demeaned else np.median(treatment[member_of_each(block.codes, len(block.levels))])
        noise = 1e-12 * max(np.abs(treatment).max(), deviations.max(initial=0))
        unusual = np.abs(treatment - usual) > noise
        if self.within:
            unusual[self.within.rows[deviations > noise]] = True
        return np.flatnonzero(np.bincount(block.codes[unusual]))

    def _spans_every_block(self, rank: int) -> bool:
        """Means do not tell how many rows were distinct. If the columns can fit any, each adds one to its block's rank."""
        assert self.within
        block, intercept = self.sample.block.codes, int(self.demeaned is not None)
        for code, rows in chunks(block):
            self._add_products((products := np.zeros((1, self.height, self.height)))[0], rows)
            self.within.add_products(products, (block == code) - 1)
            products[0] *= np.outer(*[products[0].diagonal() > products[0, 0, 0] * self.noise] * 2)
            if (rank := rank - int(sweep(products[0])[0].sum()) + intercept) < intercept:
                return False
        return True

    def _distinct_rows(self) -> int:
        """Counted only as far as the number of columns and demeaned levels. Rows of different levels are distinct."""
        enough, groups = self.height + len(self.means.T), (self.demeaned or self.sample.block).codes
        for rows in (slice(0, 4 * enough), slice(None)):
            mixed = sum(
                np.sqrt(at + 2.5) * row[rows] / (np.abs(row[rows]).max() or 1) for at, row in enumerate(self.matrix)
            )
            if self._indicators:
                mixed += self._indicators.times(rows, np.log(np.arange(2.5, self.fixed + 1))[:, None])[0]
            if (count := len(np.unique(mixed + 1j * groups[rows]))) >= enough:
                break
        return count

    @property
    def redundant(self) -> list[str]:
        kept = {self.names[at - self.fixed] for at in self.controls}
        return [name for name in dict.fromkeys(self.names) if name not in kept and not name.endswith(SQUARED)]


def demeaned(values: Floats, groups: Indices, weights: Floats) -> Floats:
    return values - (sums_by(groups, weights * values) / sums_by(groups, weights))[groups]


def _written_out(factors: list[Factor] | tuple[Factor, ...]) -> Iterator[Floats]:
    return ((factor.codes == level).astype(np.float64) for factor in factors for level in range(len(factor.levels)))
