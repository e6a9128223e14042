"""Fit a forest or boosted trees on some rows, and predict others. Each fit has one thread, so no result depends on the cores."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from prespec_runtime.arrays import Array, Floats, Indices
from prespec_runtime.effect.design import demeaned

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
_FOREST_TREES, _MOST_DRAWN = 100, 20_000


class Fold(NamedTuple):
    training: Indices
    labels: Array
    """On the training rows, for each target."""
    inner: Indices
    """The inner fold of each training row."""
    test: Indices


@dataclass(frozen=True)
class Ensemble:
    """What the folds share. No fit changes it."""

    learner: str
    seed: int
    features: Array
    weights: Array
    """As the libraries take them: single floats, with a mean of 1."""
    exact_weights: Floats
    groups: Indices | None
    """Within which errors are demeaned."""

    def predict(self, fold: Fold) -> Floats:
        """Each target, on the test rows."""
        if self.learner == "forest":
            return self._forest(fold.training, fold.labels, fold.test)
        return self._boost(fold.training, fold.labels, fold.test, fold.inner)

    def _forest(self, training: Indices, labels: Array, test: Indices) -> Floats:
        """The trees of scikit-learn's `RandomForestRegressor`, which spends longer making a small tree than growing it."""
        from sklearn import config_context
        from sklearn.tree import DecisionTreeRegressor

        features, unseen, width = self.features[training], self.features[test], self.features.shape[1]
        chances, random = self.weights[training] / self.weights[training].sum(), np.random.RandomState()
        tree = DecisionTreeRegressor(
            min_samples_leaf=10, max_features=max(min(width, 8), width // 2), random_state=random
        )
        totals = np.zeros((len(labels), len(test)))
        with config_context(skip_parameter_validation=True):
            for seed in np.random.RandomState(self.seed).randint(2**31 - 1, size=_FOREST_TREES):
                random.seed(seed)
                drawn = random.choice(len(training), min(len(training), _MOST_DRAWN), p=chances)
                counts = np.bincount(drawn, minlength=len(training)).astype(np.float64)
                for own, total in zip(labels, totals, strict=True):
                    random.seed(seed)
                    total += tree.fit(features, own, counts, check_input=False).predict(unseen, check_input=False)
        return totals / _FOREST_TREES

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
        weights = self.exact_weights[rows]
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
