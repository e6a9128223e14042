"""What the estimator asks about all the rows. Each answer is a sum, or another merger, of answers for some rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices, sums_by
from prespec_runtime.measure.asking import Asking, T, answered
from prespec_runtime.measure.calibration import Calibration
from prespec_runtime.measure.corpus import CHUNK, Audit, Corpus
from prespec_runtime.measure.scores import Scores


class Chunk(NamedTuple):
    """Some rows, with the model's labels. `machine` is those labels before centring. `counts` are 1, but for stand-ins."""

    scores: Scores
    machine: Floats
    chance: Floats
    cluster: Indices | None
    clusters: int
    counts: Floats

    def by_cluster(self, values: Floats) -> Floats:
        return np.zeros(0) if self.cluster is None else sums_by(self.cluster, values, self.clusters)


class Question(ABC):
    @abstractmethod
    def on(self, chunk: Chunk) -> Any: ...

    def merged(self, first: Any, second: Any) -> Any:
        return [one + other for one, other in zip(first, second, strict=True)]


def answers(questions: Sequence[Question], corpus: Corpus, centres: Floats, clusters: int) -> list[Any]:
    """For these rows, which may be some of a corpus with so many clusters."""
    totals: list[Any] = []
    for scores, rows in corpus.chunks(centres, max(CHUNK, min(clusters, 2**22 // len(centres)))):
        cluster = None if corpus.cluster is None else corpus.cluster[rows]
        chunk = Chunk(
            scores,
            corpus.columns[corpus.label][rows],
            np.ascontiguousarray(corpus.probability[rows]),
            cluster,
            clusters,
            np.ones(len(scores.weights)) if corpus.counts is None else corpus.counts[rows],
        )
        totals = merged(questions, totals, [question.on(chunk) for question in questions])
    return totals


def merged(questions: Sequence[Question], totals: list[Any], more: list[Any]) -> list[Any]:
    return [one.merged(*pair) for one, *pair in zip(questions, totals, more, strict=True)] if totals else more


def on_arrays(corpus: Corpus, work: Callable[[Audit], Asking[T]]) -> T:
    """Do the work on a corpus that is in memory."""
    audit = Audit.of(corpus)
    return answered(work(audit), lambda questions: answers(questions, corpus, audit.centres, audit.clusters))


@dataclass(frozen=True)
class Sums(Question):
    """The total score, and minus its derivative."""

    theta: Floats

    def on(self, chunk: Chunk) -> tuple[Floats, Floats]:
        return chunk.scores.sums(self.theta)


@dataclass(frozen=True)
class Spread(Question):
    """Of the rows' influences: the sum of their squares, and their sum in each cluster."""

    theta: Floats
    direction: Floats

    def on(self, chunk: Chunk) -> tuple[float, Floats]:
        influence = chunk.scores.influence(self.theta, self.direction)
        return float((chunk.counts * influence) @ influence), chunk.by_cluster(influence)


@dataclass(frozen=True)
class ClusterSums(Question):
    """`Scores.by_group` for some clusters, which are in order."""

    theta: Floats
    whiten: Floats
    chosen: Indices

    def on(self, chunk: Chunk) -> tuple[Floats, Floats]:
        assert chunk.cluster is not None
        group = np.full(chunk.clusters, -1)
        group[self.chosen] = np.arange(len(self.chosen))
        rows = np.flatnonzero((group := group[chunk.cluster]) >= 0)
        return chunk.scores.among(rows).by_group(self.theta, self.whiten, group[rows], len(self.chosen))


@dataclass(frozen=True)
class Rescaled(Question):
    """Another question, asked of rows whose model label m, in this `row` of the matrix, is `line.of(m)` less `centre`."""

    question: Question
    row: int
    line: Calibration
    centre: float

    def on(self, chunk: Chunk) -> Any:
        machine = self.line.of(chunk.machine)
        label = chunk.scores.matrix[self.row]
        original = label.copy()
        np.subtract(machine, self.centre, out=label)
        # The other questions share the matrix, which is too large to copy for each.
        try:
            return self.question.on(chunk._replace(scores=replace(chunk.scores), machine=machine))
        finally:
            label[:] = original

    def merged(self, first: Any, second: Any) -> Any:
        return self.question.merged(first, second)


class OutcomeRanges(Question):
    """The least and the greatest outcome in each cluster."""

    def on(self, chunk: Chunk) -> tuple[Floats, Floats]:
        assert chunk.cluster is not None
        least, greatest = np.full(chunk.clusters, np.inf), np.full(chunk.clusters, -np.inf)
        np.minimum.at(least, chunk.cluster, chunk.scores.matrix[-1])
        np.maximum.at(greatest, chunk.cluster, chunk.scores.matrix[-1])
        return least, greatest

    def merged(self, first: Any, second: Any) -> tuple[Floats, Floats]:
        return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])
