"""The estimating equation, for a mean and for both kinds of slope.

    Σ ν [ (V/π) × score(human labels)  +  λ (1 − V/π) × score(model's labels) ] = 0,    score = W (Y − link(Wᵀθ)).

V marks an audited row and π is its probability. The second term has mean 0 whatever the model's errors are, so every λ
estimates the same θ. The equation is a sum over weighted sets of rows: all of them, and the audited ones with each kind of
label. The estimators differ only in how much of each they take. Only the first is not at hand, and has to be asked about.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, sums_by
from prespec_runtime.measure.asking import Asking
from prespec_runtime.measure.calibration import Calibration, calibrated
from prespec_runtime.measure.corpus import Audit
from prespec_runtime.measure.questions import ClusterSums, Question, Rescaled, Spread, Sums
from prespec_runtime.measure.scores import Scores, linear_sums

_POSITIVE = 1e-10
_MOST_STEPS = 60
_ENTRIES_AT_ONCE = 2**22


class Unsolvable(Exception):
    """The matrix is not positive definite or, if a `cluster` is given, is not without that one."""

    def __init__(self, cluster: int | None = None) -> None:
        self.cluster = cluster


class Shares(NamedTuple):
    """Of all rows and of the audited ones, with the model's labels, and of the audited ones with people's."""

    everywhere: float
    on_audit: float
    human: float

    @staticmethod
    def tuned(tuning: float) -> "Shares":
        return Shares(tuning, -tuning, 1.0)


MACHINE_ONLY = Shares(1.0, 0.0, 0.0)


class Solution(NamedTuple):
    theta: Floats
    derivative: Floats
    direction: Floats
    """The row of the derivative's inverse that belongs to the coefficient of interest."""
    shares: Shares


class Variance(NamedTuple):
    """The sandwich by rows and by clusters, and the second's part from the clusters without an audited row."""

    by_rows: float
    sandwich: float
    unaudited: float


class Equation:
    def __init__(self, audit: Audit, calibration: Calibration | None = None) -> None:
        """With a `calibration`, the model's labels are put on the people's scale."""
        self.calibration = calibration
        if calibration:
            audit = calibrated(audit, calibration)
        self.audit, self.corpus, self.centres = audit, (corpus := audit.rows), audit.centres
        logistic, human = corpus.logistic, corpus.audited_rows() - self.centres[:, None]
        machine = np.array([np.ones(len(corpus.human)), *corpus.columns]) - self.centres[:, None]
        self.listed = Scores(machine, corpus.weights, logistic)
        """The audited rows, as they count among all rows."""
        self.on_audit = Scores(machine, corpus.audit_weights, logistic)
        self.human = [Scores(human, corpus.audit_weights, logistic)]
        if corpus.rater_noise is not None and corpus.label < len(corpus.columns) - 1:
            # Taking the raters' noise off the label's square is one more row, of negative weight, with only that entry.
            only_label = np.zeros_like(human)
            only_label[corpus.label + 1] = 1
            self.human.append(Scores(only_label, -corpus.audit_weights * corpus.rater_noise, logistic))

    def rescaled(self, question: Question) -> Question:
        """The question as it must be put to the rows, which have the model's labels on its own scale."""
        if self.calibration is None:
            return question
        row = self.corpus.label + 1
        return Rescaled(question, row, self.calibration, float(self.centres[row]))

    def estimate(self, solution: Solution) -> float:
        return float(solution.theta[-1] + (self.centres[-1] if len(solution.theta) == 1 else 0))

    def _at_hand(self, shares: Shares, *, listed: bool) -> Iterator[tuple[float, Scores]]:
        sets = [(shares.everywhere * listed, self.listed), (shares.on_audit, self.on_audit)]
        return ((share, own) for share, own in (*sets, *((shares.human, own) for own in self.human)) if share)

    def solved(self, shares: Shares) -> Asking[Solution]:
        """Newton's method, which for least squares is done after one step."""
        theta, logistic = np.zeros(len(self.centres) - 1), self.corpus.logistic
        for _ in range(_MOST_STEPS):
            parts = [(share, own.sums(theta)) for share, own in self._at_hand(shares, listed=False)]
            if shares.everywhere:
                (sums,) = (
                    (yield [self.rescaled(Sums(theta))]) if logistic else [linear_sums(self.audit.products, theta)]
                )
                parts.append((shares.everywhere, sums))
            score, derivative = (np.sum([share * own[at] for share, own in parts], axis=0) for at in (0, 1))
            whiten = whitener(derivative)
            step = whiten.T @ (whiten @ score)
            if not logistic:
                return Solution(step, derivative, whiten.T @ whiten[:, -1], shares)
            # Under separation the score vanishes too, but the steps stay long.
            if (stride := np.abs(step @ self.human[0].matrix[:-1]).max()) < 1e-10:
                return Solution(theta, derivative, whiten.T @ whiten[:, -1], shares)
            theta = theta + step / max(1, stride / 4)
        raise Unsolvable

    def influences(self, solution: Solution) -> Floats:
        """Each audited row's share of the estimate's error."""
        sets = self._at_hand(solution.shares, listed=True)
        total: Floats = np.sum(
            [share * own.influence(solution.theta, solution.direction) for share, own in sets], axis=0
        )
        return total

    def variance(self, solution: Solution) -> Asking[Variance]:
        at, share, cluster = (solution.theta, solution.direction), solution.shares.everywhere, self.corpus.cluster
        ((squares, sums),) = (yield [self.rescaled(Spread(*at))]) if share else [(0.0, np.zeros(self.audit.clusters))]
        own, listed = self.influences(solution), share * self.listed.influence(*at)
        unaudited = max(0.0, float(share**2 * squares - listed @ listed)) * (self.audit.size > len(own))
        by_rows = unaudited + float(own @ own)
        if cluster is None:
            return Variance(by_rows, by_rows, unaudited)
        sums = share * sums + sums_by(cluster, own - listed, len(sums))
        others = np.delete(sums, cluster)
        return Variance(by_rows, float(sums @ sums), float(others @ others))

    def jackknife(self, solution: Solution) -> Asking[Floats]:
        """The influence of each audited row or cluster, when it is left out of the matrix that its score is divided by."""
        cluster, whiten, steps = self.corpus.cluster, whitener(solution.derivative), []
        names, group = np.unique(self.corpus.audited if cluster is None else cluster, return_inverse=True)
        size = max(1, _ENTRIES_AT_ONCE // len(whiten) ** 2)
        for first in range(0, len(names), size):
            chosen, rows = names[first : first + size], np.flatnonzero((first <= group) & (group < first + size))
            parts = [
                (share, own.among(rows).by_group(solution.theta, whiten, group[rows] - first, len(chosen)))
                for share, own in self._at_hand(solution.shares, listed=cluster is None)
            ]
            if cluster is not None and solution.shares.everywhere:
                questions = [self.rescaled(ClusterSums(solution.theta, whiten, chosen))]
                parts.append((solution.shares.everywhere, (yield questions)[0]))
            scores, derivatives = (sum(share * own[at] for share, own in parts) for at in (0, 1))
            left = np.eye(len(whiten)) - derivatives
            if (least := np.linalg.eigvalsh(left)[:, 0]).min() <= _POSITIVE:
                raise Unsolvable(int(chosen[least.argmin()]))
            steps.append(np.linalg.solve(left, np.asarray(scores)[..., None])[..., 0] @ whiten[:, -1])
        return np.concatenate(steps)


def whitener(matrix: Floats) -> Floats:
    """The inverse of the Cholesky factor. There is never a pseudo-inverse, or a ridge, in its place."""
    if not (matrix.diagonal() > 0).all():
        raise Unsolvable
    scale = np.sqrt(matrix.diagonal())
    if np.linalg.eigvalsh(unit := matrix / np.outer(scale, scale))[0] <= _POSITIVE:
        raise Unsolvable
    result: Floats = np.linalg.inv(np.linalg.cholesky(unit)) / scale
    return result
