"""A forest or boosted trees, fitted to what a tuned ridge on the controls and their squares leaves.

Trees are flat beyond the data and coarse in the tails. A smooth part first takes most of that error out of the slope.

Where the block is absorbed, demeaned controls could not predict a demeaned curve. So the trees see raw rows, with the
block means of the controls, and their residuals are demeaned afterwards.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from prespec_runtime.arrays import Array, Floats, Indices, sums_by
from prespec_runtime.effect.design import SQUARED, Design, demeaned
from prespec_runtime.effect.folds import Folds
from prespec_runtime.effect.sample import Sample
from prespec_runtime.estimability import not_estimable
from prespec_runtime.lots import scrambled
from prespec_runtime.workers import Workers

_BOOSTING = {
    "learning_rate": 0.15,
    "feature_fraction_bynode": 0.5,
    "max_bin": 63,
    "lambda_l2": 1.0,
    "objective": "l2",
    "metric": "None",
    "bin_construct_sample_cnt": 20_000,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}
_MOST_TREES, _PATIENCE, _LEAST_GAIN = 500, 25, 1e-3
_REFIT_BELOW = 50_000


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


class Trees:
    def __init__(self, design: Design, learner: str, seed: int, workers: Workers) -> None:
        self.design, self.learner, self.seed, self.workers = design, learner, seed % 2**31, workers
        if design.also_demeaned:
            message = f"`{learner}` cannot absorb two crossed effects inside a block"
            raise not_estimable(message, "Absorb one of them, or use a linear learner.")
        self.groups = design.demeaned.codes if design.demeaned else None
        sample = design.sample
        codes = [factor.codes for factor in design.learnt]
        plain = (at for at, name in enumerate(design.names, design.fixed) if not name.endswith(SQUARED))
        varying = [at for at in plain if design.matrix[at].any() or design.means[at].any()]
        self.names = {design.names[at - design.fixed] for at in varying}
        self.features = np.empty(
            (len(sample.rows), len(varying) * (1 if self.groups is None else 2) + len(codes)), np.float32
        )
        columns = iter(self.features.T)
        for at in varying:
            means = design.means[at, 0 if self.groups is None else self.groups]
            raw = design.matrix[at] + means
            for values in (raw,) if self.groups is None else (raw, means):
                next(columns)[:] = values / np.abs(raw).max()
        for values in codes:
            next(columns)[:] = values
        self.weights = (design.weights / design.weights.mean()).astype(np.float32)

    def residuals(self, folds: Folds, code: Indices, coefficients: Floats, advance: Callable[[float], None]) -> Floats:
        design, block = self.design, self.design.sample.block.codes
        result = design.combine(code, coefficients)
        tasks = [
            (own, fold)
            for own, fold in product(range(len(design.apart.levels)), range(folds.number))
            if (code == own * folds.number + fold).any()
        ]
        if not self.features.size:
            return result

        def fit(task: tuple[int, int]) -> tuple[Indices, Floats]:
            own, held_out = design.apart.codes == task[0], folds.outer[block] == task[1]
            training, test = np.flatnonzero(own & ~held_out), np.flatnonzero(own & held_out)
            linear = coefficients[task[0] * folds.number + task[1]].T[:2]
            left = (linear @ design.matrix).take(training, axis=1)
            if self.groups is not None:
                left += (linear @ design.means)[:, self.groups[training]]
            scale = np.maximum(left.std(axis=1, keepdims=True), 1e-200)
            labels = (left / scale).astype(np.float32)
            if self.learner == "forest":
                return test, scale * self._forest(training, labels, test)
            return test, scale * self._boost(training, labels, test, folds.inner[block[training]])

        # Each fit has one thread, so that no result depends on the number of cores.
        pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
        try:
            for test, predicted in pool.map(fit, tasks):
                result[:2, test] -= predicted
                advance(1 / len(tasks))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return (
            result if self.groups is None else np.array([demeaned(row, self.groups, design.weights) for row in result])
        )

    def _forest(self, training: Indices, labels: Array, test: Indices) -> Floats:
        from sklearn.ensemble import RandomForestRegressor

        settings = {
            "min_samples_leaf": 10,
            "max_features": max(min(self.features.shape[1], 8), self.features.shape[1] // 2),
            "random_state": self.seed,
        }
        forest = RandomForestRegressor(100, max_samples=min(len(training), 20_000), **settings)
        features, weights = self.features[training], self.weights[training]
        return np.array([forest.fit(features, own, weights).predict(self.features[test]) for own in labels])

    def _boost(self, training: Indices, labels: Array, test: Indices, inner: Indices) -> Floats:
        """The number of trees is chosen on one fifth of the training blocks."""
        import lightgbm

        large = len(training) >= _REFIT_BELOW
        settings = _BOOSTING | {
            "seed": self.seed,
            "num_leaves": 31 if large else 8,
            "min_data_in_leaf": min(1000, max(10, len(training) // 400)),
        }

        def dataset(rows: Indices, reference: Any = None) -> Any:
            return lightgbm.Dataset(
                self.features[rows],
                np.zeros(len(rows)),
                weight=self.weights[rows],
                params=settings,
                reference=reference,
            ).construct()

        checking = inner == inner.min() if inner.min() < inner.max() else np.zeros(len(inner), bool)
        fitting = dataset(training[~checking])
        held_out = dataset(training[checking], fitting) if checking.any() else None
        everything = fitting if large or held_out is None else dataset(training)
        predictions = []
        for own in labels:
            model, trees = None, 30
            if held_out is not None:
                model = lightgbm.Booster(settings, fitting.set_label(own[~checking]))
                trees = self._grow(model.add_valid(held_out, "held out"), own[checking], training[checking])
            if trees and (model is None or not large):
                model = lightgbm.train(settings, everything.set_label(own), trees, keep_training_booster=True)
            predictions.append(
                model.predict(self.features[test], num_iteration=trees, num_threads=1)
                if model and trees
                else 0.0 * test
            )
        return np.array(predictions)

    def _grow(self, model: Any, labels: Array, rows: Indices) -> int:
        """Add trees until 25 in a row gain less than 0.1% in all, and give the best number."""
        weights = self.design.weights[rows]
        groups = None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]

        def loss(predicted: Floats | float, _: object = None) -> tuple[str, float, bool]:
            errors = labels - predicted
            return (
                "loss",
                float((weights * (errors if groups is None else demeaned(errors, groups, weights)) ** 2).sum()),
                False,
            )

        losses = [loss(0.0)[1]]
        while len(losses) <= _MOST_TREES and not model.update():
            losses.append(model.eval_valid(loss)[0][2])
            if len(losses) > _PATIENCE and min(losses[-_PATIENCE:]) > (1 - _LEAST_GAIN) * min(losses[:-_PATIENCE]):
                break
        return int(np.argmin(losses))
