"""Simulated corpora and laws with a known answer, for the studies of `measure`."""

from itertools import product

import numpy as np

from prespec_runtime.measure.corpus import Corpus
from prespec_runtime.measure.law import Variable

DESIGNS = [
    "mean",
    "rare mean",
    "stratified",
    "regressor",
    "outcome",
    "control",
    "logistic",
    "scores",
    "clusters",
    "raters",
    "poor model",
    "three values",
    "whole clusters",
    "small group",
]
FLAG = Variable(np.array([[0.0], [1.0]]))


def corpus_of(columns, label, truth, chance, drawn, **options) -> Corpus:
    audited, weights = np.flatnonzero(drawn), options.pop("weights", np.ones(len(truth)))
    return Corpus(
        list(columns),
        [f"x{at}" for at in range(len(columns))],
        label,
        audited,
        truth[audited],
        chance,
        weights / weights.sum(),
        **options,
    )


def draw(rng: np.random.Generator, design: str, labels: int, rows: int = 4000) -> tuple[Corpus, float]:
    """A corpus and its estimand. The model's errors depend on a covariate, and sometimes on the outcome."""
    x, cluster, options = rng.uniform(-1, 1, rows), np.arange(rows) // 20, {}
    share = 0.08 if design == "rare mean" else 0.4
    chance_of_label = share * (1 + 0.8 * (rng.uniform(-1, 1, rows // 20)[cluster] if design == "clusters" else x))
    truth = (rng.random(rows) < chance_of_label).astype(float)
    y = 0.7 * truth + 0.5 * x + (0.5 + truth / 2) * rng.normal(size=rows)
    wrong = rng.random(rows) < (0.45 if design == "poor model" else 0.04 + 0.1 * (x > 0) + 0.06 * (y > 1))
    machine = np.where(wrong, 1 - truth, truth)
    chance = np.where(machine > 0, 3.0, 1.0) if design == "stratified" else np.ones(rows)
    chance *= labels / chance.sum()
    drawn = rng.random(rows) < chance
    columns, label, answer = [x, machine, y], 1, 0.7
    if design in ("mean", "rare mean", "stratified", "clusters"):
        columns, label, answer = [machine], 0, share
        options = {"cluster": cluster} if design == "clusters" else {}
    elif design == "outcome":
        columns, label, answer = [x, machine], 1, 0.8 * share
    elif design == "control":
        columns, label, answer = [machine, x, y], 0, 0.5
    elif design == "logistic":
        columns, options = (
            [x, machine, (rng.logistic(size=rows) < 0.7 * truth + 0.5 * x - 0.3).astype(float)],
            {"logistic": True},
        )
    elif design == "scores":
        truth = rng.exponential(size=rows) + x
        columns = [x, 0.6 * truth + 0.5 * rng.normal(size=rows) + 1, 0.7 * truth + rng.normal(size=rows)]
    elif design == "three values":
        machine = rng.choice(3, rows, p=[0.6, 0.3, 0.1]).astype(float)
        truth = np.where((machine == 0) & (rng.random(rows) < 0.03), 2.0, machine)
        columns, label, answer = [machine], 0, 0.5 + 2 * 0.6 * 0.03
    elif design == "whole clusters":
        cluster, machine = np.arange(rows) // 5, (rng.random(rows) < share).astype(float)
        truth = np.where((rng.random(rows // 5) < 0.06)[cluster], 1.0, machine)
        drawn, options = (rng.random(rows // 5) < labels / rows)[cluster], {"cluster": cluster}
        columns, label, answer = [machine], 0, share + 0.06 * (1 - share)
    elif design == "small group":
        group = (rng.random(rows) < 0.2).astype(float)
        truth = (rng.random(rows) < 0.02 + 0.08 * group).astype(float)
        columns, label, answer = [group, np.where(rng.random(rows) < 0.5, truth, 0)], 1, 0.08
    elif design == "raters":
        ratings = truth + 0.3 * rng.normal(size=(3, rows))
        truth, options = ratings.mean(axis=0), {"rater_noise": ratings.var(axis=0, ddof=1)[drawn] / 3}
    return corpus_of(columns, label, truth, chance, drawn, **options), answer


HELD_OUT = [
    "very rare",
    "three tasks",
    "heavy weights",
    "wide misses",
    "one-sided misses",
    "log-normal",
    "gamma",
    "five-point scale",
    "normal scores",
    "score as outcome",
    "wild regressor",
]
"""Designs whose settings are drawn anew for every run. The method was not tuned on them."""


def draw_held_out(rng: np.random.Generator, design: str, labels: int, rows: int = 4000) -> tuple[Corpus, float]:
    """A corpus with an even audit, and its estimand."""
    chance = np.full(rows, labels / rows)
    drawn = rng.random(rows) < chance

    def mean_of(machine, truth, **options) -> Corpus:
        return corpus_of([machine], 0, truth.astype(float), chance, drawn, **options)

    def judged(truth) -> np.ndarray:
        return (truth ^ (rng.random(rows) < rng.uniform(0, 0.15))).astype(float)

    def scored(truth, noise) -> np.ndarray:
        return rng.uniform(-3, 3) + rng.uniform(0.3, 3) * (truth + noise * rng.normal(size=rows))

    if design == "very rare":
        share = 10 ** rng.uniform(-3, -1.3)
        truth = rng.random(rows) < share
        return mean_of(judged(truth), truth), share
    if design == "three tasks":
        sizes = np.array([rows // 25, rows // 5, rows - rows // 25 - rows // 5])
        task, shares = np.repeat(np.arange(3), sizes), rng.uniform(0.5, 1, 3)
        truth = rng.random(rows) < shares[task]
        return mean_of(judged(truth), truth, weights=1 / sizes[task]), shares.mean()
    if design == "heavy weights":
        share = rng.uniform(0.05, 0.95)
        truth = rng.random(rows) < share
        return mean_of(judged(truth), truth, weights=1 + rng.pareto(2, rows)), share
    if design in ("wide misses", "one-sided misses"):
        truth, missed = 100 * rng.beta(3, 2, rows), rng.random(rows) < rng.uniform(0.01, 0.03)
        wrong = rng.uniform(0, 100, rows) if design == "wide misses" else 0
        machine = np.where(missed, wrong, truth + rng.uniform(0.5, 4) * rng.normal(size=rows))
        return mean_of(machine, truth, declared_range=(0, 100)), 60
    if design == "log-normal":
        sigma = rng.uniform(0.6, 1.1)
        truth = rng.lognormal(0, sigma, rows)
        return mean_of(truth * rng.lognormal(0, rng.uniform(0.2, 1), rows), truth), np.exp(sigma**2 / 2)
    if design == "gamma":
        shape = rng.uniform(0.5, 3)
        truth = rng.gamma(shape, size=rows)
        return mean_of(scored(truth, rng.uniform(0.5, 2)), truth), shape
    if design == "five-point scale":
        share = rng.uniform(0.5, 0.95)
        truth = 1 + rng.binomial(4, share, rows)
        machine = np.clip(np.round(truth + rng.normal(0.3, rng.uniform(0.2, 1), rows)), 1, 5)
        return mean_of(machine, truth, declared_range=(1, 5)), 1 + 4 * share

    truth, x = rng.normal(size=(2, rows))
    if design == "normal scores":
        return mean_of(scored(truth, rng.uniform(0.3, 1.5)), truth), 0
    if design == "score as outcome":
        truth += 0.4 * x
        return corpus_of([x, scored(truth, rng.uniform(0.3, 1.5))], 1, truth, chance, drawn), 0.4
    wild = truth + rng.normal(0, 5, rows) * (rng.random(rows) < rng.uniform(0.01, 0.03))
    return corpus_of([scored(wild, 0.3), 0.5 * truth + x], 0, truth, chance, drawn), 0.5


def cells(controls: int) -> np.ndarray:
    """Every value of some flags, the label and the outcome, one a row."""
    return np.array(list(product([0.0, 1.0], repeat=controls + 2)))


def tidy_law(controls: int, prevalence: float = 0.3, varying: float = 0.0) -> np.ndarray:
    """Each cell's mass. The controls are fair, and the slope is 0.3 plus `varying` times their centred sum."""
    values = cells(controls)
    s, label, y = (values[:, :-2] - 0.5).sum(axis=1), values[:, -2], values[:, -1]
    first, second = prevalence * (1 + 0.3 * s), 0.3 + (0.3 + varying * s) * label + 0.05 * s
    return np.where(label, first, 1 - first) * np.where(y, second, 1 - second) / 2**controls


def exactly(values: np.ndarray, mass: np.ndarray, label: int | None = None) -> Corpus:
    """A fully audited corpus whose rows have exactly this law."""
    values, mass, label = values[mass > 0], mass[mass > 0], values.shape[1] - 2 if label is None else label
    return corpus_of(values.T, label, values[:, label], np.ones(len(mass)), mass > 0, weights=mass)


def slope(values: np.ndarray, mass: np.ndarray) -> float:
    regressors = np.column_stack([np.ones(len(mass)), values[:, :-1]])
    return np.linalg.solve((regressors.T * mass) @ regressors, (regressors.T * mass) @ values[:, -1])[-1]


def adversarial_changes(
    rng: np.random.Generator, values: np.ndarray, mass: np.ndarray, epsilon: float, tries: int
) -> list[float]:
    """Changes of the slope under shifts of size ε: mass is taken greedily from the cells that help most, or at random."""
    start, changes = slope(values, mass), []
    for _ in range(tries):
        side, target, moved = rng.choice([-1, 1]), rng.integers(len(mass)), mass.copy()
        steps = 1e-6 * np.eye(len(mass))
        gains = np.array([slope(values, mass + step) - start for step in steps]) * side
        target = gains.argmax() if rng.random() < 0.6 else target
        order = np.argsort(gains + rng.normal(size=len(mass)) * gains.std() * rng.choice([0, 0.3]))
        moved[order] -= np.clip(epsilon - (np.cumsum(mass[order]) - mass[order]), 0, mass[order])
        moved[target] += epsilon
        changes.append(slope(values, moved) - start)
    return changes
