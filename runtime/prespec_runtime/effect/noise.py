"""The errors of a simulated `effect` study: Gaussian ones from the `planning` values, or a pilot's own residuals."""

import math
from dataclasses import dataclass

import numpy as np

from prespec_runtime.arrays import Floats, Indices
from prespec_runtime.effect.design import demeaned
from prespec_runtime.effect.panel import Panel
from prespec_runtime.estimability import not_estimable
from prespec_runtime.planning import equicorrelated

_ROWS_FOR_SCALE = 50_000
"""Simulated rows that give the scale of the errors to about 0.5%."""


class GaussianNoise:
    """Errors with a part that rows of a block share and a part of their own, each an AR(1) process in a panel.

    Fixed effects remove more of persistent errors than of independent ones. So the errors are scaled until a
    regression on the effects inside the blocks has a residual standard error of 1, whatever the correlations are.
    """

    def __init__(self, panel: Panel, correlation: float, autocorrelation: float) -> None:
        self._panel = panel
        self._sharers = panel.sharers.codes
        self._correlation = correlation
        self._shared: _Autoregression | None = None
        self._own: _Autoregression | None = None

        if autocorrelation:
            assert panel.times is not None
            if panel.follows_units:
                self._own = _Autoregression(panel.units.codes, panel.times, autocorrelation)
            if correlation and (panel.within or not panel.follows_units):
                self._shared = _Autoregression(panel.block.codes, panel.times, autocorrelation)

        self._scale = self._scale_after_absorbing() if panel.within and (correlation or autocorrelation) else 1.0

    def draw(self, random: np.random.Generator) -> Floats:
        return self._scale * self._unscaled(random)

    def _unscaled(self, random: np.random.Generator) -> Floats:
        shared = self._shared.draw(random) if self._shared else equicorrelated(random, self._sharers, 1)
        own = self._own.draw(random) if self._own else random.standard_normal(len(shared))
        return math.sqrt(self._correlation) * shared + math.sqrt(1 - self._correlation) * own

    def _scale_after_absorbing(self) -> float:
        random = np.random.default_rng(0)
        rows = len(self._sharers)
        draws = range(math.ceil(_ROWS_FOR_SCALE / rows))
        independent = sum(self._left(random.standard_normal(rows)) for _ in draws)
        dependent = sum(self._left(self._unscaled(random)) for _ in draws)
        return math.sqrt(independent / dependent) if dependent > 1e-12 * independent else 1.0

    def _left(self, errors: Floats) -> float:
        """The sum of squares that the fixed effects inside the blocks leave."""
        for factor in self._panel.within:
            errors = demeaned(errors, factor.codes, np.ones(len(errors)))
        return float(errors @ errors)


class _Autoregression:
    """A stationary Gaussian AR(1) process of variance 1 for each series. A step is from one of its periods to its next."""

    def __init__(self, series: Indices, times: Indices, autocorrelation: float) -> None:
        span = int(times.max()) + 1
        points, self._point_of_row = np.unique(series * span + times, return_inverse=True)
        goes_on = np.diff(points // span) == 0
        self._links = np.append(0.0, np.where(goes_on, autocorrelation, 0.0))
        """Each point's correlation with the one before it."""

    def draw(self, random: np.random.Generator) -> Floats:
        values: Floats = np.sqrt(1 - self._links**2) * random.standard_normal(len(self._links))

        # The recursion x[i] += link[i] x[i - 1], by recursive doubling.
        links = self._links.copy()
        step = 1
        while links.any():
            values[step:] += links[step:] * values[:-step]
            links[step:] = links[step:] * links[:-step]
            step *= 2
        return values[self._point_of_row]


@dataclass(frozen=True)
class PilotNoise:
    """A pilot's residuals, resampled by block: the wild cluster bootstrap of Cameron, Gelbach and Miller (2008).

    A block that the pilot has in full keeps its own residuals, and so their size and their course over time. Any other
    borrows those of a random one that has as many rows or more. Each block then gets a random sign.
    """

    residuals: Floats
    """Those of the donors, which are the blocks that the pilot has in full, block after block and in order of time."""
    starts: Indices
    """Where each donor's residuals begin. The donors are in order of length, the longest first."""
    own_donor: Indices
    """For each block, its place among the donors, or -1."""
    choices: Indices
    """For each block, how many donors are long enough."""
    block: Indices
    position: Indices
    """Of each row in its block."""

    @staticmethod
    def of(panel: Panel, residuals: Floats) -> "PilotNoise":
        """NaN marks a row without a residual."""
        block = panel.block.codes
        lengths = np.bincount(block)
        complete = np.flatnonzero(np.bincount(block, np.isnan(residuals)) == 0)
        donors = complete[np.argsort(-lengths[complete], kind="stable")]
        choices = np.searchsorted(-lengths[donors], -lengths, side="right")
        if not choices.all():
            message = f"no `{panel.block.name}` has an outcome on all its rows and is as long as the longest"
            raise not_estimable(message, "Give a pilot with some complete blocks.")

        times = np.zeros_like(block) if panel.times is None else panel.times
        order = np.lexsort((times, panel.units.codes, block))
        starts = lengths.cumsum() - lengths
        own_donor = np.full(len(lengths), -1)
        own_donor[donors] = np.arange(len(donors))
        position = np.argsort(order) - starts[block]
        return PilotNoise(residuals[order], starts[donors], own_donor, choices, block, position)

    def draw(self, random: np.random.Generator) -> Floats:
        donor = np.where(self.own_donor >= 0, self.own_donor, random.integers(self.choices))
        signs = random.choice([-1.0, 1.0], len(donor))
        errors: Floats = signs[self.block] * self.residuals[self.starts[donor][self.block] + self.position]
        return errors
