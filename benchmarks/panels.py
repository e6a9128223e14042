"""Simulated panels with a known slope, and the default interval on them."""

from typing import NamedTuple

import numpy as np

from prespec_compiler.diagnostics import PrespecError
from prespec_runtime.effect.fitting import CrossFit
from prespec_runtime.effect.inference import default_interval, median_of, normal_interval
from prespec_runtime.effect.sample import Sample
from prespec_runtime.estimability import is_not_estimable
from prespec_runtime.results.finding import Estimate
from prespec_runtime.tables.selection import Factor
from prespec_runtime.workers import Threads


class Design(NamedTuple):
    """How a panel is drawn, and how it is analysed."""

    blocks: int
    rows: int = 5
    """In each block, on average."""
    unequal: bool = False
    """Whether the blocks' sizes are log-normal."""
    shared: float = 0.5
    """The share of each variable's variance that is common to its block."""
    skewed: bool = False
    heteroskedastic: bool = False
    controls: int = 3
    confounders: int = 3
    """How many of the controls move both the treatment and the outcome, all in the same direction."""
    strength: float = 1.0
    """The length of the vector of their coefficients."""
    correlation: float = 0.0
    """Of neighbouring controls."""
    curved: bool = False
    binary: bool = False
    """Whether the treatment is 0 or 1."""
    slope: float = 1.0
    drift: str = "none"
    environment_size: int = 0
    """The blocks in each environment."""
    two_way: bool = False
    """Whether blocks and periods have effects, which are absorbed."""
    learner: str = "ols"
    folds: int = 5
    fixed_folds: bool = False
    repeats: int = 10
    normal: bool = False
    """Whether to take the normal interval, which is DoubleML's, in place of the default."""


def _factor(name: str, codes: np.ndarray) -> Factor:
    return Factor(name, codes, np.arange(codes.max() + 1).astype(str).astype(object))


def draw(rng: np.random.Generator, design: Design) -> Sample:
    sizes = np.full(design.blocks, design.rows)
    if design.unequal:
        sizes = np.ceil(design.rows * rng.lognormal(-0.5, 1, design.blocks)).astype(int)
    block = np.repeat(np.arange(design.blocks), sizes)
    rows = len(block)

    def shocks(skewed: bool = False) -> np.ndarray:
        if skewed:
            return rng.exponential(size=design.blocks)[block] - 1 + 0.3 * rng.normal(size=rows)
        common = rng.normal(size=design.blocks)[block]
        return np.sqrt(design.shared) * common + np.sqrt(1 - design.shared) * rng.normal(size=rows)

    x = np.array([shocks() for _ in range(design.controls)])
    for at in range(1, design.controls):
        x[at] = design.correlation * x[at - 1] + np.sqrt(1 - design.correlation**2) * x[at]
    confounding = design.strength * x[: design.confounders].sum(axis=0) / np.sqrt(design.confounders)
    in_treatment = confounding + (np.sin(2 * x[0]) if design.curved else 0)
    in_outcome = confounding + (np.abs(x[0]) if design.curved else 0)

    environment = None
    if design.drift != "none":
        environment = _factor("environment", block // design.environment_size)
        shift, tilt = rng.normal(size=(2, len(environment.levels)))[:, environment.codes]
        local = 2 * shift + (tilt * x[1] if design.drift == "arbitrary" else 0)
        in_treatment = in_treatment + local
        in_outcome = in_outcome + local

    absorbed: tuple[Factor, ...] = ()
    if design.two_way:
        period = np.concatenate([np.arange(size) for size in sizes])
        absorbed = (_factor("block", block), _factor("period", period))
        effects = rng.normal(size=design.blocks)[block] + rng.normal(size=sizes.max())[period]
        in_treatment = in_treatment + effects
        in_outcome = in_outcome + effects

    treatment = in_treatment + shocks(design.skewed)
    if design.binary:
        treatment = 1.0 * (treatment > 0)
    noise = shocks(design.skewed)
    if design.heteroskedastic:
        noise *= 0.5 + np.abs(treatment - treatment.mean()) / treatment.std()

    return Sample(
        outcome=design.slope * treatment + in_outcome + noise,
        treatment=treatment,
        numbers={f"x{at}": column for at, column in enumerate(x)},
        rows=np.arange(rows),
        weights=np.full(rows, 1 / rows),
        block=_factor("block", block),
        absorbed=absorbed,
        drift=design.drift,
        environment=environment,
        fold=_factor("fold", block % design.folds) if design.fixed_folds else None,
    )


def interval(sample: Sample, design: Design, seed: int) -> Estimate:
    repeats = 1 if design.fixed_folds else design.repeats
    fit = CrossFit(sample, design.learner, design.folds, repeats, seed, Threads())
    slope = median_of([repeat.slope for repeat in fit.repeats])
    return normal_interval(slope, 0.05) if design.normal else default_interval(slope, 0.05)


def simulate(design: Design, runs: int, seed: int) -> list[Estimate]:
    """The intervals of the runs that are estimable."""
    rng = np.random.default_rng(seed)
    intervals = []
    for run in range(runs):
        try:
            intervals.append(interval(draw(rng, design), design, run))
        except PrespecError as error:
            if not is_not_estimable(error):
                raise
    return intervals


def coverage(design: Design, intervals: list[Estimate]) -> float:
    return float(np.mean([found.lower <= design.slope <= found.upper for found in intervals]))
