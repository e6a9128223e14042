"""Least squares, ridge and the lasso, from sums of squares and products alone.

The fixed effects are partialled out, and the controls are scaled to unit variance, in the training blocks. A penalty is
chosen, for the treatment and the outcome apart, by cross-validation over those blocks.
"""

from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from prespec_runtime.arrays import Floats, Indices, Mask
from prespec_runtime.effect.design import Design
from prespec_runtime.effect.folds import INNER_FOLDS, Folds
from prespec_runtime.estimability import REDUNDANT

RIDGE_GRID = 10.0 ** (np.arange(6, -17, -1) / 2)
LASSO_GRID = 10.0 ** (-np.arange(31) / 5)
_PATIENCE = 5
"""The lasso's path stops after this many penalties in a row that do no better."""
_UNIQUE = 1e-9
"""A ridge this small gives the lasso one answer where controls are collinear."""


def cross_fit(design: Design, folds: Folds, learner: str) -> tuple[Indices, Floats]:
    """A code for each row and, for each code, coefficients that turn the design's matrix into three things.

    They are the treatment's residual v̂, the outcome's residual, and the row's echo: an error in this row's outcome
    moves the other folds' predictions, and so adds −echo × error to Σωv̂ŷ, beside its own v̂ × error.
    """
    block, environments = design.sample.block.codes, len(design.apart.levels)
    code = design.apart.codes * folds.number + folds.outer[block]
    cell = code * INNER_FOLDS + (folds.inner[block] if learner != "ols" else 0)
    present = np.flatnonzero(counts := np.bincount(cell))
    products = design.products(((counts > 0).cumsum() - 1)[cell], len(present))
    environment, fold, inner = np.unravel_index(present, (environments, folds.number, INNER_FOLDS))
    coefficients = np.zeros((environments, folds.number, len(design.matrix), 3))
    for own, held_out in product(range(environments), range(folds.number)):
        if (test := (environment == own) & (fold == held_out)).any():
            training = (environment == own) & ~test
            parts = [products[training & (inner == part)].sum(axis=0) for part in np.unique(inner[training])]
            coefficients[own, held_out] = _tuned_fit(
                parts, products[test].sum(axis=0), design.fixed, design.controls, learner
            )
    coefficients[..., 2] = coefficients[..., 2].sum(axis=1, keepdims=True) - coefficients[..., 2]
    return code, coefficients.reshape(-1, len(design.matrix), 3)


class Fit:
    """One training set. `gram` and `moments` are those of the standardised controls, after the fixed effects."""

    def __init__(self, products: Floats, fixed: int, controls: Indices) -> None:
        self.weight = products[0, 0]
        products = products / self.weight
        self.fixed = products[:fixed, :fixed]
        self.size, self.rest = len(products), np.append(controls, [-2, -1])
        self.effects = _least_squares(self.fixed, products[:fixed, self.rest])
        left = products[np.ix_(self.rest, self.rest)] - products[self.rest, :fixed] @ self.effects
        varies = left.diagonal() > REDUNDANT * products.diagonal()[self.rest]
        scale = np.where(varies, 1 / np.sqrt(np.where(varies, left.diagonal(), 1)), 0)
        self.scale, self.target_sd = scale[:-2, None], np.sqrt(np.maximum(left.diagonal()[-2:], 0))
        self.gram, self.moments = left[:-2, :-2] * self.scale * self.scale.T, left[:-2, -2:] * self.scale

    def residuals(self, slopes: Floats) -> Floats:
        """The coefficients on the design's matrix that give each target less its prediction."""
        on_rest, result = np.vstack([-slopes * self.scale, np.eye(2)]), np.zeros((self.size, 2))
        result[self.rest], result[: len(self.effects)] = on_rest, -self.effects @ on_rest
        return result

    def response(self, moments: Floats, ridge: float, active: Mask) -> Floats:
        """How the outcome's coefficients change with the training set's Σω x y."""
        fixed, controls, scale = len(self.fixed), self.rest[:-2], self.scale * active[:, None]
        moments, effects, result = moments[:, None] / self.weight, self.effects[:, :-2], np.zeros((self.size, 1))
        gram = self.gram * np.outer(active, active) + ridge * np.eye(len(controls))
        result[controls] = scale * _least_squares(gram, scale * (moments[controls] - effects.T @ moments[:fixed]))
        result[:fixed] = _least_squares(self.fixed, moments[:fixed]) - effects @ result[controls]
        return result

    def path(self, learner: str) -> Iterator[Floats]:
        """The slopes at each penalty, from the greatest down."""
        if learner == "ridge":
            values, vectors = np.linalg.eigh(self.gram)
            turned = vectors.T @ self.moments
            yield from (vectors @ (turned / (np.maximum(values, 0) + penalty)[:, None]) for penalty in RIDGE_GRID)
            return
        gram, slopes = self.gram + _UNIQUE * np.eye(len(self.gram)), np.zeros_like(self.moments)
        for penalty in LASSO_GRID:
            for target, sd in enumerate(self.target_sd):
                slopes[:, target] = lasso(gram, self.moments[:, target], penalty * sd, slopes[:, target])
            yield slopes.copy()


def _tuned_fit(parts: list[Floats], test: Floats, fixed: int, controls: Indices, learner: str) -> Floats:
    whole, ridge, active = Fit(np.sum(parts, axis=0), fixed, controls), 0.0, np.ones(len(controls), bool)
    if learner == "ols" or not len(controls):
        slopes = _least_squares(whole.gram, whole.moments)
    else:
        # A single training block leaves nothing to tune on. It gets a penalty of 0.1.
        untuned = np.full(2, 8 if learner == "ridge" else 5)
        chosen = _choose(parts, fixed, controls, learner) if len(parts) > 1 else untuned
        path = list(islice(whole.path(learner), chosen.max() + 1))
        slopes = np.column_stack([path[step][:, target] for target, step in enumerate(chosen)])
        ridge, active = (RIDGE_GRID[chosen[1]], active) if learner == "ridge" else (ridge, slopes[:, 1] != 0)
    residuals = whole.residuals(slopes)
    return np.hstack([residuals, whole.response(test @ residuals[:, 0], ridge, active)])


def _choose(parts: list[Floats], fixed: int, controls: Indices, learner: str) -> Indices:
    """For each target, the step of the path with the least loss on held-out training blocks."""
    fits = [Fit(np.sum(parts[:at] + parts[at + 1 :], axis=0), fixed, controls) for at in range(len(parts))]
    best, chosen = np.full(2, np.inf), np.zeros(2, np.intp)
    for step, slopes in enumerate(zip(*(fit.path(learner) for fit in fits), strict=True)):
        coefficients = np.array([fit.residuals(own) for fit, own in zip(fits, slopes, strict=True)])
        loss = sum((own * (held_out @ own)).sum(axis=0) for own, held_out in zip(coefficients, parts, strict=True))
        # A gain within rounding is no gain, so that the choice is the same on every machine.
        better = loss < best * (1 - 1e-7)
        best, chosen = np.where(better, loss, best), np.where(better, step, chosen)
        active = np.any(slopes, axis=(0, 1))
        if learner == "lasso" and step >= chosen.max() + _PATIENCE and (active.all() or step >= 3 * _PATIENCE):
            break
    return chosen


def lasso(gram: Floats, moments: Floats, penalty: float, start: Floats) -> Floats:
    """The minimiser of ½ bᵀ gram b − momentsᵀb + penalty × |b|₁, by an active set of signs."""
    slopes, signs = start.copy(), np.sign(start)
    for _ in range(50 + 10 * len(slopes)):
        active = np.flatnonzero(signs)
        aim = np.linalg.solve(gram[active][:, active], moments[active] - penalty * signs[active])
        if (wrong := aim * signs[active] < 0).any():
            # Go as far as the first slope that reaches zero, and drop it.
            reach = slopes[active[wrong]] / (slopes[active[wrong]] - aim[wrong])
            slopes[active] += reach.min() * (aim - slopes[active])
            dropped = active[wrong][reach == reach.min()]
            slopes[dropped] = signs[dropped] = 0
            continue
        slopes[active] = aim
        pull = moments - gram @ slopes
        excess = (np.abs(pull) - penalty * (1 + 1e-9)) * (signs == 0)
        if excess.max() <= 0:
            break
        entering = excess >= excess.max() / 2
        signs[entering] = np.sign(pull[entering])
    return slopes


def _least_squares(gram: Floats, moments: Floats) -> Floats:
    """The shortest solution: a set of indicators is collinear with the intercept by design."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-13 * values.max(initial=0)
    result: Floats = vectors[:, kept] @ (vectors[:, kept].T @ moments / values[kept, None])
    return result
