"""A forest or boosted trees, fitted to what a tuned ridge on the controls and their squares leaves.

Trees are flat beyond the data and coarse in the tails. A smooth part first takes most of that error out of the slope.

Trees also add noise. If they learnt the outcome Y itself, their noise in the treatment's residual would not be matched in
the outcome's, and would pull the slope towards zero. So they learn D and Y − θD, with the linear fit's θ.

Where the block is absorbed, demeaned controls could not predict a demeaned curve. So the trees see raw rows, with the
block means of the controls, and their residuals are demeaned afterwards.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.effect.design import SQUARED, Design, demeaned
from prespec_runtime.effect.ensembles import Ensemble, Fold
from prespec_runtime.effect.folds import Folds
from prespec_runtime.effect.sample import Sample
from prespec_runtime.estimability import REDUNDANT, not_estimable
from prespec_runtime.lots import scrambled
from prespec_runtime.workers import Workers


def canonical(sample: Sample) -> Sample:
    """Equal rows merged, in an order set by their values: trees, unlike sums, would notice copies and order."""
    mixed = np.zeros(len(sample.rows), np.uint64)
    factors = (sample.block, *sample.categories, *sample.absorbed, *filter(None, [sample.environment]))
    for values in sample.numbers.values():
        mixed = scrambled(mixed ^ (values[sample.rows] + 0.0).view(np.uint64))
    for factor in factors:
        mixed = scrambled(mixed + factor.codes.astype(np.uint64))
    # The outcome only breaks ties, so that its units and its origin do not steer a forest's draws.
    order = np.lexsort(keys := (sample.outcome[sample.rows], sample.treatment[sample.rows], mixed))
    is_new = np.append(True, np.logical_or.reduce([np.diff(key[order]) != 0 for key in keys]))
    first, weights = order[is_new], sums_by(is_new.cumsum() - 1, sample.weights[order])
    rounded = (weights / weights.max()).astype(np.float32).astype(np.float64)
    return sample.among(first, rounded).weighted(slice(None), None)


def with_squares(sample: Sample) -> Sample:
    squares = {}
    for name, values in sample.numbers.items():
        own = values[sample.rows]
        if ((own > own.min()) & (own < own.max())).any():
            squares[name + SQUARED] = ((values - sample.weights @ own) / (own.max() - own.min())) ** 2
    return replace(sample, numbers=sample.numbers | squares)


class _Pending(NamedTuple):
    """What turns a fold's predictions back into the units of the treatment and the outcome."""

    test: Indices
    scale: Floats
    slope: float


class Trees:
    def __init__(self, design: Design, learner: str, seed: int, workers: Workers) -> None:
        self.design, self.workers = design, workers
        if design.also_demeaned:
            message = f"`{learner}` cannot absorb two crossed effects inside a block"
            raise not_estimable(message, "Absorb one of them, or use a linear learner.")
        self.groups = design.demeaned.codes if design.demeaned else None
        sample = design.sample
        codes = [factor.codes for factor in design.learnt]
        plain = (at for at, name in enumerate(design.names, design.fixed) if not name.endswith(SQUARED))
        varying = [at for at in plain if design.matrix[at].any() or design.means[at].any()]
        self.names = {design.names[at - design.fixed] for at in varying}
        features = np.empty(
            (len(sample.rows), len(varying) * (1 if self.groups is None else 2) + len(codes)), np.float32
        )
        columns = iter(features.T)
        for at in varying:
            means = design.means[at, 0 if self.groups is None else self.groups]
            raw = design.matrix[at] + means
            for values in (raw,) if self.groups is None else (raw, means):
                next(columns)[:] = values / np.abs(raw).max()
        for values in codes:
            next(columns)[:] = values
        weights = (design.weights / design.weights.mean()).astype(np.float32)
        self.ensemble = Ensemble(learner, seed % 2**31, features, weights, design.weights, self.groups)

    def residuals(self, folds: Folds, code: Indices, coefficients: Floats, advance: Callable[[float], None]) -> Floats:
        design, block = self.design, self.design.sample.block.codes
        result = design.combine(code, coefficients)
        tasks = [
            (own, fold)
            for own, fold in product(range(len(design.apart.levels)), range(folds.number))
            if (code == own * folds.number + fold).any()
        ]
        if not self.ensemble.features.size:
            return result

        pending = deque[_Pending]()

        def fold_of(task: tuple[int, int]) -> Fold:
            own, held_out = design.apart.codes == task[0], folds.outer[block] == task[1]
            training, test = np.flatnonzero(own & ~held_out), np.flatnonzero(own & held_out)
            linear = coefficients[task[0] * folds.number + task[1]].T[:2]
            left = (linear @ design.matrix).take(training, axis=1)
            weighted = design.weights[training] * left[0]
            information = weighted @ left[0]
            slope = float(weighted @ left[1] / information) if information > REDUNDANT * design.variances[0] else 0.0
            if self.groups is not None:
                left += (linear @ design.means)[:, self.groups[training]]
            left[1] -= slope * left[0]
            scale = np.maximum(left.std(axis=1, keepdims=True), 1e-200)
            pending.append(_Pending(test, scale, slope))
            return Fold(training, (left / scale).astype(np.float32), folds.inner[block[training]], test)

        for predicted in self.workers.map(Ensemble.predict, self.ensemble, map(fold_of, tasks)):
            test, scale, slope = pending.popleft()
            treatment, rest = scale * predicted
            result[0, test] -= treatment
            result[1, test] -= rest + slope * treatment
            advance(1 / len(tasks))
        return (
            result if self.groups is None else np.array([demeaned(row, self.groups, design.weights) for row in result])
        )
