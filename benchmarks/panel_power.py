"""The power that `rehearse` forecasts on simulated panels, against the power that `run` has on them.

    python benchmarks/panel_power.py

Each forecast sees only an earlier panel from the same law: as a pilot, or through the estimates in docs/planning.md.
"""

import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import prespec
from prespec_runtime.arrays import Floats

REAL_RUNS = 800
EARLIER_PANELS = 20
REHEARSED_RUNS = 40

SPEC = """prespec 1
study "Power" {{ seed {seed} }}
data panel from "panel.csv" {{
  key unit, year
  frozen treated: number
  y: number
}}
effect a on panel {{
  outcome y
  treatment treated
  block unit
  absorb unit, year
  drift none
  learner ols
  repeats 1
  claim rises: estimate > 0
{planning}
}}
"""


@dataclass(frozen=True)
class Design:
    name: str
    units: int
    years: int
    slope: float
    autocorrelation: float = 0.0
    trend_sd: float = 0.0
    treated_sd: float = 1.0
    heavy_tails: bool = False

    @property
    def treated(self) -> Floats:
        """Two units in five adopt, at times spread over the middle half of the years."""
        adopters = 2 * self.units // 5
        first = np.full(self.units, np.inf)
        first[:adopters] = np.linspace(self.years / 4, 3 * self.years / 4, adopters)
        return (np.arange(self.years) >= first[:, None]).astype(float)

    def outcomes(self, random: np.random.Generator) -> Floats:
        shape = self.units, self.years + 100
        errors = random.standard_t(4, shape) if self.heavy_tails else random.standard_normal(shape)
        for year in range(1, shape[1]):
            errors[:, year] += self.autocorrelation * errors[:, year - 1]

        errors = errors[:, -self.years :] + random.normal(0, self.trend_sd, (self.units, 1)) * np.arange(self.years)
        errors[self.treated.any(axis=1)] *= self.treated_sd
        effects = random.standard_normal((self.units, 1)) + random.standard_normal(self.years)
        return self.slope * self.treated + effects + errors

    def table(self, outcomes: Floats) -> pl.DataFrame:
        unit, year = np.divmod(np.arange(outcomes.size), self.years)
        return pl.DataFrame({"unit": unit, "year": year, "treated": self.treated.ravel(), "y": outcomes.ravel()})


DESIGNS = [
    Design("independent", 40, 8, 0.5),
    Design("AR(1) 0.5", 60, 6, 0.45, autocorrelation=0.5),
    Design("AR(1) 0.8", 30, 20, 0.9, autocorrelation=0.8),
    Design("AR(1) 0.7, t(4) shocks", 45, 12, 0.9, autocorrelation=0.7, heavy_tails=True),
    Design("random walk", 50, 15, 1.1, autocorrelation=1),
    Design("a trend for each unit", 50, 12, 0.7, trend_sd=0.2),
    Design("AR(1) 0.6, adopters twice as noisy", 50, 10, 0.9, autocorrelation=0.6, treated_sd=2),
]


def estimates(design: Design, outcomes: Floats) -> dict[str, float]:
    """`sd` and `autocorrelation`, from the residuals of a two-way fixed-effects regression."""

    def demeaned(values: Floats) -> Floats:
        return values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()

    treated, residuals = demeaned(design.treated), demeaned(outcomes)
    residuals -= treated * (treated * residuals).sum() / (treated**2).sum()
    sd = math.sqrt((residuals**2).sum() / ((design.units - 1) * (design.years - 1) - 1))
    lag_one = (residuals[:, 1:] * residuals[:, :-1]).sum() / (residuals[:, :-1] ** 2).sum()
    corrected = (lag_one * (design.years - 1) + 1) / (design.years - 2)
    return {"sd": sd, "autocorrelation": min(corrected, 0.99)}


def study(folder: Path, seed: int, **planning: float) -> prespec.Spec:
    lines = "\n".join(f"  planning {name} {value:.6f}" for name, value in planning.items())
    (folder / "study.prespec").write_text(SPEC.format(seed=seed, planning=lines))
    return prespec.load(folder / "study.prespec")


def measure(design: Design, folder: Path, random: np.random.Generator) -> str:
    design.table(design.outcomes(random)).drop("y").write_csv(folder / "panel.csv")
    spec = study(folder, 0)
    results = [spec.run({"panel": design.table(design.outcomes(random))}).results for _ in range(REAL_RUNS)]
    power = np.mean([one.claims["rises"].verdict == "supported" for one in results])
    width = np.mean([one.analyses["a"].half_width for one in results])

    forecasts: dict[str, list[tuple[float, float]]] = {"values": [], "pilot": []}
    for seed in range(EARLIER_PANELS):
        earlier = design.outcomes(random)
        spec = study(folder, seed, slope=design.slope, **estimates(design, earlier))
        for source, data in (("values", None), ("pilot", {"panel": design.table(earlier)})):
            rehearsed = spec.rehearse(data, runs=REHEARSED_RUNS).analyses["a"].claims["rises"].supported.share
            forecasts[source].append((rehearsed, spec.prospects(data).analyses["a"].half_width / width))

    cells = [design.name, f"{design.units} × {design.years}", f"{power:.0%}"]
    for found in forecasts.values():
        powers, ratios = np.transpose(found)
        cells += [f"{powers.mean():.0%}", f"{ratios.mean():.2f} ± {ratios.std(ddof=1):.2f}"]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Errors | Units × years | Real power | From values | Width | From a pilot | Width |")
    print("|---|---|---|---|---|---|---|")
    for number, design in enumerate(DESIGNS):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(design, Path(folder), np.random.default_rng(number)), flush=True)
