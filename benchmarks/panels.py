"""Simulated panels with a known slope. At least half of each variable's variance is shared by its block."""

from typing import NamedTuple

import numpy as np

from prespec_runtime.effect.fitting import CrossFit
from prespec_runtime.effect.inference import default_interval, median_of
from prespec_runtime.effect.sample import Sample
from prespec_runtime.tables.selection import Factor
from prespec_runtime.workers import Threads

SLOPE = 1.0


class Panel(NamedTuple):
    block: np.ndarray
    environment: np.ndarray | None
    x: np.ndarray
    d: np.ndarray
    y: np.ndarray
    drift: str


def draw(rng: np.random.Generator, blocks: int, design: str, curved: bool = False, rows: int = 5) -> Panel:
    """`design` is equal, lognormal, skewed, or a drift class with the blocks in each environment, as in "additive 2"."""
    sizes = (
        np.ceil(rows * rng.lognormal(-0.5, 1, blocks)).astype(int) if design == "lognormal" else np.full(blocks, rows)
    )
    block = np.repeat(np.arange(blocks), sizes)

    def shocks(skewed: bool = False) -> np.ndarray:
        if skewed:
            return rng.exponential(size=blocks)[block] - 1 + 0.3 * rng.normal(size=len(block))
        return (rng.normal(size=blocks)[block] + rng.normal(size=len(block))) / np.sqrt(2)

    x = np.column_stack([shocks() for _ in range(3)])
    first, second = (np.sin(2 * x[:, 0]), np.abs(x[:, 0])) if curved else (x[:, 0], 0.5 * x[:, 0])
    drift, _, size = design.partition(" ")
    environment = block // int(size) if size else None
    if environment is not None:
        shift, tilt = rng.normal(size=(2, environment.max() + 1))[:, environment]
        common = 2 * shift + (drift == "arbitrary") * tilt * x[:, 1]
        first, second = first + common, second + common
    d = first + 0.5 * x[:, 1] + shocks(design == "skewed")
    y = SLOPE * d + second - x[:, 2] + shocks(design == "skewed")
    return Panel(block, environment, x, d, y, drift if size else "none")


def interval(panel: Panel, learner: str, repeats: int, seed: int) -> tuple[float, float]:
    def factor(name: str, codes: np.ndarray) -> Factor:
        return Factor(name, codes, np.arange(codes.max() + 1).astype(str).astype(object))

    rows, columns = len(panel.y), {f"x{at}": np.ascontiguousarray(column) for at, column in enumerate(panel.x.T)}
    environment = None if panel.environment is None else factor("environment", panel.environment)
    sample = Sample(
        panel.y,
        panel.d,
        columns,
        np.arange(rows),
        np.full(rows, 1 / rows),
        factor("block", panel.block),
        drift=panel.drift,
        environment=environment,
    )
    found = default_interval(
        median_of([repeat.slope for repeat in CrossFit(sample, learner, 5, repeats, seed, Threads()).repeats]), 0.05
    )
    return found.lower, found.upper
