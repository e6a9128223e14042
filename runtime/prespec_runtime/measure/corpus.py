"""The documents of a `measure` analysis, as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.measure.scores import Scores, gram

CHUNK = 2**14
FEW_VALUES = 8
"""A label with more values than this is a score."""


@dataclass(frozen=True)
class Corpus:
    """`columns` are the regressors, with the one of interest last, and then the outcome. A mean has only an outcome.

    The column at `label` holds the model's labels. `human` and `rater_noise` have an entry for each of the `audited` rows.
    """

    columns: list[Floats]
    names: list[str]
    label: int
    audited: Indices
    human: Floats
    probability: Floats
    weights: Floats
    logistic: bool = False
    cluster: Indices | None = None
    rater_noise: Floats | None = None
    """The variance of each mean rating, which its square overstates the square of the true label by."""
    counts: Floats | None = None
    """For stand-ins: how many rows each counts as."""
    declared_range: tuple[float, float] | None = None
    """Of the human label."""

    def chunks(self, centres: Floats, size: int) -> Iterator[tuple[Scores, slice]]:
        """The rows, centred and with the intercept first. Each chunk overwrites the last, and fits in the cache."""
        buffer = np.ones((len(centres), min(size, len(self.weights))))
        for at in range(0, len(self.weights), size):
            weights = self.weights[rows := slice(at, at + size)]
            matrix = buffer[:, : len(weights)]
            for row, column, centre in zip(matrix[1:], self.columns, centres[1:], strict=True):
                np.subtract(column[rows], centre, out=row)
            yield Scores(matrix, weights, self.logistic), rows

    def moments(self) -> tuple[Floats, Floats]:
        """The weighted means, nearly, and the weighted sums of products around them. Both start with the intercept's."""
        means = np.array([0, *(self.weights @ column for column in self.columns)])
        means /= self.weights.sum()
        # A constant has to be its own mean, or the rounding of each piece's would pass for variation.
        first = np.array([0, *(column[0] for column in self.columns)])
        means = np.where(np.abs(means - first) <= 1e-11 * np.abs(first), first, means)
        return means, np.sum([gram(chunk.matrix, chunk.weights) for chunk, _ in self.chunks(means, CHUNK)], axis=0)

    def audited_rows(self) -> Floats:
        """With the intercept first, and the human labels in place of the model's."""
        rows = np.array([np.ones(len(self.audited)), *(column[self.audited] for column in self.columns)])
        rows[self.label + 1] = self.human
        return rows

    @property
    def is_binary(self) -> bool:
        return self.rater_noise is None and bool(np.isin(self.human, (0, 1)).all())

    @property
    def is_discrete(self) -> bool:
        return len(np.unique(self.human)) <= FEW_VALUES

    @property
    def label_is_outcome(self) -> bool:
        return self.label == len(self.columns) - 1

    @property
    def label_ends(self) -> tuple[float, float]:
        """The declared range of the human label or, without one, the range that the audit shows."""
        if self.declared_range:
            return self.declared_range
        return (0.0, 1.0) if self.is_binary else (float(self.human.min()), float(self.human.max()))

    @property
    def possible_values(self) -> tuple[float, float]:
        """The range of the estimand, which only a mean has."""
        is_bounded = len(self.columns) == 1 and (self.declared_range or self.is_binary)
        return self.label_ends if is_bounded else (-np.inf, np.inf)

    @property
    def audit_weights(self) -> Floats:
        return self.weights[self.audited] / self.probability[self.audited]


class Audit(NamedTuple):
    """All that is held of a corpus: its audited rows, which keep their weights in the whole, and a few totals."""

    rows: Corpus
    size: int
    clusters: int
    means: Floats
    products: Floats
    machine_range: tuple[float, float]

    @staticmethod
    def of(corpus: Corpus) -> "Audit":
        at, cluster, machine = corpus.audited, corpus.cluster, corpus.columns[corpus.label]
        rows = replace(
            corpus,
            columns=[column[at] for column in corpus.columns],
            audited=np.arange(len(at)),
            probability=corpus.probability[at],
            weights=corpus.weights[at],
            cluster=None if cluster is None else cluster[at],
        )
        clusters = 0 if cluster is None else int(cluster.max()) + 1
        return Audit(rows, len(corpus.weights), clusters, *corpus.moments(), (machine.min(), machine.max()))

    @property
    def centres(self) -> Floats:
        """Centring keeps the sums accurate, and changes no slope. A logistic outcome has to stay as it is."""
        return np.append(self.means[:-1], self.means[-1] * (not self.rows.logistic))
