"""Least squares, ridge and the lasso, from sums of squares and products alone.

The fixed effects are partialled out, and the controls are scaled to unit variance, in the training blocks. A penalty is
chosen, for the treatment and the outcome apart, by cross-validation over those blocks. Small training sets are fitted
many at a time, along the first axis of every array.

The penalty that predicts best leaves a part of every confounder in both residuals, and so biases the slope. Noise in the
predictions does not, and the interval allows for it. So both learners are undersmoothed: they end with a light ridge
that is the same for the treatment and the outcome.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prespec_runtime.arrays import Floats, Indices, Mask
from prespec_runtime.effect.design import Design
from prespec_runtime.effect.folds import INNER_FOLDS, Folds
from prespec_runtime.effect.grouping import numbered
from prespec_runtime.effect.solving import LeastSquares, Pivoted, Spectrum, lasso
from prespec_runtime.estimability import REDUNDANT

RIDGE_GRID = 10.0 ** (np.arange(6, -17, -1) / 2)
LASSO_GRID = 10.0 ** (-np.arange(31) / 5)
PIVOTS_FROM = 100
_UNDERSMOOTHING = 10
"""The tuned ridge penalty is divided by this, or by the root of the number of controls if that is more."""
_HEAVIEST_RIDGE = 0.1
"""Confounders can be too weak for cross-validation to see, and still bias the slope together."""
_PATIENCE = 5
"""The lasso's path stops after this many penalties in a row that do no better."""
_UNIQUE = 1e-9
"""A ridge this small gives the lasso one answer where controls are collinear."""
_UNEXPLAINED = 1e-8
_MOST_FITS, _ENTRIES_AT_ONCE = 50, 2**16


class Fitted(NamedTuple):
    """A code for each row's environment and fold and, for each code, coefficients on the design's columns.

    Their last axis gives five things for a row:

    - the out-of-fold residuals of the treatment, v̂, and of the outcome;
    - the echo: an error in this row's outcome moves the other folds' predictions, and so adds −echo × error to Σωv̂ŷ,
      beside its own v̂ × error;
    - what would be added to the two residuals if the row were predicted by the mean of all the folds' fits.
    """

    codes: Indices
    coefficients: Floats


class Tuning(NamedTuple):
    """What each code's training set chose and showed."""

    steps: Indices
    """For the treatment and the outcome, the place of the tuned penalty in the learner's grid."""
    saturated_weight: float
    """The weight of the rows whose training set has no residual degrees of freedom for the treatment."""
    lasso_losses: Floats
    ridge_losses: Floats
    """If the learner is the lasso, each method's cross-validated loss on the two targets, over those training sets."""


class _Choice(NamedTuple):
    """For each training set and target, the best step of the path and its loss on held-out training blocks."""

    steps: Indices
    losses: Floats


class _Cells(NamedTuple):
    """Sums of squares and products of sets of rows, each of which lies in one environment, fold and inner fold."""

    products: Floats
    codes: Indices
    inner: Indices
    tags: Indices
    inner_folds: int

    def among(self, kept: Mask) -> "_Cells":
        return _Cells(self.products[kept], self.codes[kept], self.inner[kept], self.tags[kept], self.inner_folds)


class _Batch(NamedTuple):
    """Some held-out folds: their codes, their own products, and those of each inner fold of their training sets."""

    codes: Indices
    test: Floats
    training: Floats


def cross_fit(design: Design, folds: Folds, learner: str) -> tuple[Fitted, Tuning]:
    environments = len(design.apart.levels)
    cells = _cells(design, folds, _inner_folds(learner), np.zeros_like(folds.outer))
    by_code = np.zeros((environments * folds.number, design.height, 3))
    steps = np.zeros((len(by_code), 2), np.intp)
    saturated_weight = 0.0
    lasso_losses, ridge_losses = np.zeros((2, 2))
    for codes, test, training in _batches(cells, design, folds.number):
        choice = _choose(training, design, learner)
        steps[codes] = choice.steps

        fits = Fits(training.sum(axis=1), design.fixed, design.controls, design.noise)
        slopes = _slopes(fits, learner, choice.steps)
        own = fits.residuals(slopes.values)
        by_code[codes] = np.concatenate([own, fits.response(test @ own[..., :1], slopes.respond)], axis=2)

        saturated = fits.saturated()
        saturated_weight += float(test[saturated, 0, 0].sum())
        if learner == "lasso" and saturated.any():
            lasso_losses += choice.losses[saturated].sum(axis=0)
            ridge_losses += _choose(training[saturated], design, "ridge").losses.sum(axis=0)

    by_fold = by_code.reshape(environments, folds.number, design.height, 3)
    residuals = by_fold[..., :2]
    responses = by_fold[..., 2:]
    echoes = responses.sum(axis=1, keepdims=True) - responses
    folds_with_rows = np.bincount(np.unique(cells.codes) // folds.number)
    mean_fit = residuals.sum(axis=1, keepdims=True) / folds_with_rows[:, None, None, None]

    coefficients = np.concatenate([residuals, echoes, mean_fit - residuals], axis=-1)
    fitted = Fitted(_codes(design, folds), coefficients.reshape(len(by_code), design.height, -1))
    return fitted, Tuning(steps, saturated_weight, lasso_losses, ridge_losses)


def slopes_without(design: Design, folds: Folds, learner: str, steps: Indices, blocks: Indices) -> dict[int, float]:
    """For each of these blocks, the slope when all is fitted again without it, with the same folds and penalties.

    A block is left out of the answer if the treatment has no variation left without it.
    """
    tags = np.zeros_like(folds.outer)
    tags[blocks] = 1 + np.arange(len(blocks))
    cells = _cells(design, folds, 1, tags)

    slopes = {}
    for block in blocks.tolist():
        sums = np.zeros((2, 2))
        for codes, test, training in _batches(cells.among(cells.tags != tags[block]), design, folds.number):
            fits = Fits(training.sum(axis=1), design.fixed, design.controls, design.noise)
            residuals = fits.residuals(_slopes(fits, learner, steps[codes]).values)
            sums += (residuals.swapaxes(1, 2) @ test @ residuals).sum(axis=0)
        if sums[0, 0] > 1e-8 * design.variances[0]:
            slopes[block] = float(sums[0, 1] / sums[0, 0])
    return slopes


def _inner_folds(learner: str) -> int:
    return 1 if learner == "ols" else INNER_FOLDS


def _codes(design: Design, folds: Folds) -> Indices:
    return design.apart.codes * folds.number + folds.outer[design.sample.block.codes]


def _cells(design: Design, folds: Folds, inners: int, tags: Indices) -> _Cells:
    """The design's products by environment, fold and inner fold. Blocks with different `tags` are kept apart."""
    shape = (len(design.apart.levels) * folds.number, inners, int(tags.max()) + 1)
    of_block = (folds.outer * inners + folds.inner % inners) * shape[2] + tags
    of_row = design.apart.codes * (folds.number * inners * shape[2]) + of_block[design.sample.block.codes]

    present, cell = numbered(of_row, int(np.prod(shape)))
    codes, inner, own_tags = np.unravel_index(present, shape)
    return _Cells(design.products(cell, len(present)), codes, inner, own_tags, inners)


def _batches(cells: _Cells, design: Design, folds: int) -> Iterator[_Batch]:
    """Hold out each fold of each environment, to be predicted from that environment's other folds."""
    held_out = np.unique(cells.codes)
    step = min(_MOST_FITS, 1 + _ENTRIES_AT_ONCE // design.height**2)
    in_inner_fold = cells.inner == np.arange(cells.inner_folds)[:, None]
    for codes in np.split(held_out, range(step, len(held_out), step)):
        same_environment = codes[:, None] // folds == cells.codes // folds
        is_test = codes[:, None] == cells.codes
        training = _sums((same_environment & ~is_test)[:, None] & in_inner_fold, cells.products)
        test = _sums(is_test, cells.products)
        yield _Batch(codes, test, training)


def _sums(chosen: Mask, products: Floats) -> Floats:
    """For each mask along the last axis, the sum of the products that it chooses."""
    masks = chosen.reshape(-1, len(products))
    used = np.flatnonzero(masks.any(axis=0))
    span = slice(used[0], used[-1] + 1)
    sums: Floats = masks[:, span].astype(float) @ products.reshape(len(products), -1)[span]
    return sums.reshape(*chosen.shape[:-1], *products.shape[1:])


class Fits:
    """Training sets. `gram` and `moments` are those of the standardised controls, after the fixed effects."""

    def __init__(self, products: Floats, fixed: int, controls: Indices, noise: Floats) -> None:
        self.weight, self.height, self.rest = products[:, :1, :1], products.shape[1], np.append(controls, [-2, -1])
        of_fixed = products[:, :fixed, :fixed] / self.weight
        self.fixed = Pivoted(of_fixed) if fixed >= PIVOTS_FROM else LeastSquares(Spectrum.of(of_fixed))
        shared = products[:, :fixed, self.rest] / self.weight
        whole = products[:, self.rest[:, None], self.rest] / self.weight
        self.effects = self.fixed.solve(shared)
        left = whole - shared.swapaxes(1, 2) @ self.effects
        variances = left.diagonal(axis1=1, axis2=2)
        varies = variances > REDUNDANT * whole.diagonal(axis1=1, axis2=2) + noise[self.rest]
        self.scale = np.where(varies, 1 / np.sqrt(np.where(varies, variances, 1)), 0)[:, :-2, None]
        self._treatment_varies: Mask = varies[:, -2]
        self.target_sd = np.sqrt(np.maximum(variances[:, -2:], 0))
        self.gram = left[:, :-2, :-2] * self.scale * self.scale.swapaxes(1, 2)
        self.moments = left[:, :-2, -2:] * self.scale

    def residuals(self, slopes: Floats) -> Floats:
        """The coefficients on the design's columns that give each target less its prediction, for each pair of slopes."""
        count, _, width = slopes.shape
        on_rest, result = np.zeros((count, len(self.rest), width)), np.zeros((count, self.height, width))
        on_rest[:, :-2] = -slopes * self.scale
        on_rest[:, -2, 0::2] = on_rest[:, -1, 1::2] = 1
        result[:, self.rest], result[:, : self.effects.shape[1]] = on_rest, -self.effects @ on_rest
        return result

    def response(self, moments: Floats, respond: Callable[[Floats], Floats]) -> Floats:
        """How the outcome's coefficients change with the training set's Σω x y.

        `respond` does the same for the standardised slopes alone.
        """
        fixed = self.effects.shape[1]
        controls = self.rest[:-2]
        effects = self.effects[..., :-2]
        moments = moments / self.weight

        left = moments[:, controls] - effects.swapaxes(1, 2) @ moments[:, :fixed]
        result = np.zeros_like(moments)
        result[:, controls] = self.scale * respond(self.scale * left)
        result[:, :fixed] = self.fixed.solve(moments[:, :fixed]) - effects @ result[:, controls]
        return result

    @cached_property
    def _spectrum(self) -> Spectrum:
        return Spectrum.of(self.gram)

    def with_ridge(self, penalties: Floats) -> LeastSquares:
        """The normal equations of each training set, with its penalty."""
        values, vectors = self._spectrum
        return LeastSquares(Spectrum(values + penalties[:, None], vectors))

    def saturated(self) -> Mask:
        """Whether least squares on the controls fits the treatment exactly, where the fixed effects alone do not."""
        moments = self.moments[..., :1]
        explained = (moments * LeastSquares(self._spectrum).solve(moments)).sum(axis=(1, 2))
        exact: Mask = explained >= (1 - _UNEXPLAINED) * self.target_sd[:, 0] ** 2
        return exact & self._treatment_varies

    def ridge(self, penalties: Floats) -> Floats:
        """A pair of slopes for each pair of penalties, the treatment's and the outcome's."""
        values, vectors = self._spectrum
        turned = np.tile(vectors.swapaxes(1, 2) @ self.moments, penalties.shape[-1] // 2)
        slopes: Floats = vectors @ (turned / (np.maximum(values, 0)[..., None] + penalties[..., None, :]))
        return slopes

    def lasso_step(self, slopes: Floats, penalty: float, wanted: Mask) -> None:
        """Move the slopes of the wanted sets and targets on to this penalty."""
        which, target = np.nonzero(wanted)
        gram, penalties = self.gram + _UNIQUE * np.eye(self.gram.shape[1]), penalty * self.target_sd[wanted]
        slopes[which, :, target] = lasso(
            gram, which, self.moments[which, :, target], penalties, slopes[which, :, target]
        )


class _Slopes(NamedTuple):
    """The standardised slopes of both targets, and the transpose of the outcome's derivative in its moments."""

    values: Floats
    respond: Callable[[Floats], Floats]


def _slopes(fits: Fits, learner: str, steps: Indices) -> _Slopes:
    """The learner's fit, with the penalties at these steps of its grid."""
    if learner == "ols" or not fits.gram.size:
        return _ridge(fits, np.zeros(len(steps)))
    if learner == "ridge":
        light = np.minimum(RIDGE_GRID[steps].min(axis=1) / _UNDERSMOOTHING, _HEAVIEST_RIDGE)
        # With controls in proportion to rows, a fixed penalty would keep its bias while the standard error falls.
        return _ridge(fits, light * min(1, _UNDERSMOOTHING / math.sqrt(fits.gram.shape[1])))
    return _lasso_then_ridge(fits, steps)


def _ridge(fits: Fits, penalties: Floats) -> _Slopes:
    equations = fits.with_ridge(penalties)
    return _Slopes(equations.solve(fits.moments), equations.solve)


def _lasso_then_ridge(fits: Fits, steps: Indices) -> _Slopes:
    """The lasso at these steps of its path, plus a ridge on its residuals.

    The ridge undoes the lasso's shrinkage, and takes in the weak controls that it left out. A sum of a sparse and a
    dense fit is also the idea of the lava estimator (Chernozhukov, Hansen and Liao, 2017).
    """
    sparse = np.zeros_like(fits.moments)
    for step in range(steps.max() + 1):
        fits.lasso_step(sparse, LASSO_GRID[step], step <= steps)
    ridge = fits.with_ridge(np.minimum(LASSO_GRID[steps].min(axis=1), _HEAVIEST_RIDGE))
    dense = ridge.solve(fits.moments - fits.gram @ sparse)

    active = sparse[..., 1:] != 0

    def respond(moments: Floats) -> Floats:
        on_active = LeastSquares(Spectrum.of(fits.gram * (active & active.swapaxes(1, 2))))
        by_ridge = ridge.solve(moments)
        return by_ridge + on_active.solve(active * (moments - fits.gram @ by_ridge))

    return _Slopes(sparse + dense, respond)


def _choose(parts: Floats, design: Design, learner: str) -> _Choice:
    """Tune by cross-validation. `parts` has the products of each inner fold of each training set."""
    # A single training block leaves nothing to tune on. It gets a penalty of 0.1.
    best, chosen = np.full((len(parts), 2), np.inf), np.full((len(parts), 2), 8 if learner == "ridge" else 5)
    filled = parts[..., 0, 0] > 0
    going = filled.sum(axis=1) > 1
    best[~going] = 0
    if not (going.any() and len(design.controls)):
        return _Choice(chosen, best)
    owner, inner = np.nonzero(filled & going[:, None])
    others = ((1 - np.eye(INNER_FOLDS)) @ parts.reshape(len(parts), INNER_FOLDS, -1)).reshape(parts.shape)
    fits, held_out = Fits(others[owner, inner], design.fixed, design.controls, design.noise), parts[owner, inner]
    owns = 1.0 * (owner == np.arange(len(parts))[:, None])

    def losses(slopes: Floats) -> Floats:
        coefficients = fits.residuals(slopes)
        totals: Floats = owns @ (coefficients * (held_out @ coefficients)).sum(axis=1)
        return totals

    def consider(step: int, loss: Floats) -> None:
        # A gain within rounding is no gain, so that the choice is the same on every machine.
        better = (loss < best * (1 - 1e-7)) & going[:, None]
        best[better], chosen[better] = loss[better], step

    if learner == "ridge":
        for step, loss in enumerate(losses(fits.ridge(RIDGE_GRID.repeat(2))).reshape(len(parts), -1, 2).swapaxes(0, 1)):
            consider(step, loss)
        return _Choice(chosen, best)
    slopes = np.zeros_like(fits.moments)
    for step, penalty in enumerate(LASSO_GRID):
        fits.lasso_step(slopes, penalty, going[owner, None].repeat(2, axis=1))
        consider(step, losses(slopes))
        active = (owns @ slopes.any(axis=1)).all(axis=1)
        going &= (step < chosen.max(axis=1) + _PATIENCE) | ~(active | (step >= 3 * _PATIENCE))
        if not going.any():
            break
    return _Choice(chosen, best)
