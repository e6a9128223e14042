"""The model's labels, put on the people's scale.

Any fixed function of the model's label may stand in its place in the estimating equation. The one used is the line
that gives it the mean and the standard deviation of the human labels on the audit (linear equating), turned over if
the two are negatively correlated. So no result depends on the offset, the scale or the direction of the model's label.
"""

import math
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from prespec_runtime.arrays import Floats
from prespec_runtime.measure.corpus import Audit

Labels = TypeVar("Labels", float, Floats)


class Calibration(NamedTuple):
    """The line that takes the model's label `origin` to `value`."""

    origin: float
    value: float
    slope: float

    @property
    def intercept(self) -> float:
        return self.value - self.slope * self.origin

    def of(self, label: Labels) -> Labels:
        return self.value + self.slope * (label - self.origin)


def linear_equating(audit: Audit) -> Calibration:
    """The line that matches the two kinds of label on the audited rows. It is flat if either is constant there."""
    corpus = audit.rows
    machine = corpus.columns[corpus.label]
    shares = corpus.audit_weights / corpus.audit_weights.sum()
    origin = float(shares @ machine)
    if not np.ptp(corpus.human):
        return Calibration(origin, float(corpus.human[0]), 0.0)

    value = float(shares @ corpus.human)
    if not np.ptp(machine):
        return Calibration(origin, value, 0.0)

    human_variance = shares @ (corpus.human - value) ** 2
    machine_variance = shares @ (machine - origin) ** 2
    covariance = shares @ ((corpus.human - value) * (machine - origin))
    return Calibration(origin, value, math.copysign(math.sqrt(human_variance / machine_variance), covariance))


def calibrated(audit: Audit, line: Calibration) -> Audit:
    """The audit as it would be if the model had given its labels on the people's scale."""
    corpus = audit.rows
    columns = list(corpus.columns)
    columns[corpus.label] = line.of(columns[corpus.label])

    row = corpus.label + 1
    means = audit.means.copy()
    means[row] = line.of(means[row])
    factors = np.ones(len(means))
    factors[row] = line.slope

    low, high = sorted(line.of(end) for end in audit.machine_range)
    return audit._replace(
        rows=replace(corpus, columns=columns),
        means=means,
        products=audit.products * np.outer(factors, factors),
        machine_range=(low, high),
    )
