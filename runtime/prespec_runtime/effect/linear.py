"""Least squares, ridge and the lasso, from sums of squares and products alone.

The fixed effects are partialled out, and the controls are scaled to unit variance, in the training blocks. A penalty is
chosen, for the treatment and the outcome apart, by cross-validation over those blocks. Small training sets are fitted
many at a time, along the first axis of every array.
"""

import numpy as np

from prespec_runtime.arrays import Floats, Indices, Mask
from prespec_runtime.effect.design import Design
from prespec_runtime.effect.folds import INNER_FOLDS, Folds
from prespec_runtime.effect.solving import LeastSquares, Pivoted, lasso
from prespec_runtime.estimability import REDUNDANT

RIDGE_GRID = 10.0 ** (np.arange(6, -17, -1) / 2)
LASSO_GRID = 10.0 ** (-np.arange(31) / 5)
PIVOTS_FROM = 100
_PATIENCE = 5
"""The lasso's path stops after this many penalties in a row that do no better."""
_UNIQUE = 1e-9
"""A ridge this small gives the lasso one answer where controls are collinear."""
_MOST_FITS, _ENTRIES_AT_ONCE = 50, 2**16


def cross_fit(design: Design, folds: Folds, learner: str) -> tuple[Indices, Floats]:
    """A code for each row and, for each code, coefficients that turn the design's columns into three things.

    They are the treatment's residual v̂, the outcome's residual, and the row's echo: an error in this row's outcome
    moves the other folds' predictions, and so adds −echo × error to Σωv̂ŷ, beside its own v̂ × error.
    """
    block, environments, height = design.sample.block.codes, len(design.apart.levels), design.height
    code, inners = design.apart.codes * folds.number + folds.outer[block], 1 if learner == "ols" else INNER_FOLDS
    cell = code * inners + folds.inner[block] % inners
    present = np.flatnonzero(counts := np.bincount(cell))
    products = design.products(((counts > 0).cumsum() - 1)[cell], len(present))
    codes, inner = np.divmod(present, inners)
    coefficients = np.zeros((environments * folds.number, height, 3))
    held_out, step = np.unique(codes), min(_MOST_FITS, 1 + _ENTRIES_AT_ONCE // height**2)
    for own in np.split(held_out, range(step, len(held_out), step)):
        together = own[:, None] // folds.number == codes // folds.number
        test = own[:, None] == codes
        parts = (together & ~test)[:, None] & (inner == np.arange(inners)[:, None])
        coefficients[own] = _tuned_fits(_sums(parts, products), _sums(test, products), design, learner)
    echoes = coefficients[..., 2].reshape(environments, folds.number, height)
    coefficients[..., 2] = (echoes.sum(axis=1, keepdims=True) - echoes).reshape(-1, height)
    return code, coefficients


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
        self.fixed = (Pivoted if fixed >= PIVOTS_FROM else LeastSquares)(products[:, :fixed, :fixed] / self.weight)
        shared = products[:, :fixed, self.rest] / self.weight
        whole = products[:, self.rest[:, None], self.rest] / self.weight
        self.effects = self.fixed.solve(shared)
        left = whole - shared.swapaxes(1, 2) @ self.effects
        variances = left.diagonal(axis1=1, axis2=2)
        varies = variances > REDUNDANT * whole.diagonal(axis1=1, axis2=2) + noise[self.rest]
        self.scale = np.where(varies, 1 / np.sqrt(np.where(varies, variances, 1)), 0)[:, :-2, None]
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

    def response(self, moments: Floats, ridge: Floats, active: Mask) -> Floats:
        """How the outcome's coefficients change with the training set's Σω x y."""
        fixed, controls, scale = self.effects.shape[1], self.rest[:-2], self.scale * active[..., None]
        moments, effects, result = moments / self.weight, self.effects[..., :-2], np.zeros_like(moments)
        gram = self.gram * (active[:, :, None] & active[:, None, :]) + ridge[:, None, None] * np.eye(len(controls))
        left = moments[:, controls] - effects.swapaxes(1, 2) @ moments[:, :fixed]
        result[:, controls] = scale * LeastSquares(gram).solve(scale * left)
        result[:, :fixed] = self.fixed.solve(moments[:, :fixed]) - effects @ result[:, controls]
        return result

    def ridge(self, penalties: Floats) -> Floats:
        """A pair of slopes for each pair of penalties, the treatment's and the outcome's."""
        values, vectors = np.linalg.eigh(self.gram)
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


def _tuned_fits(parts: Floats, test: Floats, design: Design, learner: str) -> Floats:
    """For each training set, `parts` has the products of each inner fold."""
    whole = Fits(parts.sum(axis=1), design.fixed, design.controls, design.noise)
    ridge, active = np.zeros(len(parts)), np.ones((len(parts), len(design.controls)), bool)
    if learner == "ols" or not len(design.controls):
        slopes = LeastSquares(whole.gram).solve(whole.moments)
    elif learner == "ridge":
        penalties = RIDGE_GRID[_choose(parts, design, learner)]
        slopes, ridge = whole.ridge(penalties), penalties[:, 1]
    else:
        chosen, slopes = _choose(parts, design, learner), np.zeros_like(whole.moments)
        for step in range(chosen.max() + 1):
            whole.lasso_step(slopes, LASSO_GRID[step], step <= chosen)
        active = slopes[..., 1] != 0
    residuals = whole.residuals(slopes)
    return np.concatenate([residuals, whole.response(test @ residuals[..., :1], ridge, active)], axis=2)


def _choose(parts: Floats, design: Design, learner: str) -> Indices:
    """For each training set and target, the step of the path with the least loss on held-out training blocks."""
    # A single training block leaves nothing to tune on. It gets a penalty of 0.1.
    best, chosen = np.full((len(parts), 2), np.inf), np.full((len(parts), 2), 8 if learner == "ridge" else 5)
    filled = parts[..., 0, 0] > 0
    if not (going := filled.sum(axis=1) > 1).any():
        return chosen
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
        return chosen
    slopes = np.zeros_like(fits.moments)
    for step, penalty in enumerate(LASSO_GRID):
        fits.lasso_step(slopes, penalty, going[owner, None].repeat(2, axis=1))
        consider(step, losses(slopes))
        active = (owns @ slopes.any(axis=1)).all(axis=1)
        going &= (step < chosen.max(axis=1) + _PATIENCE) | ~(active | (step >= 3 * _PATIENCE))
        if not going.any():
            break
    return chosen
