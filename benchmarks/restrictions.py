"""Certified bounds beside plain cvxpy, on simulated data:  ./dev python benchmarks/restrictions.py [FAMILY...]"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from harness import PRESPEC, Targets, fresh_seed, once, peer, side_by_side

LINES = {
    "pooled": "mean(tau) in [2.9, 3.1]",
    "groups": "mean(tau) in [level - 0.1, level + 0.1] per g",
    "equal": "mean(tau) == level per g",
    "chains": "tau increasing in x per g",
    "smooth": "tau smooth in x by 20",
    "budget": "sum(abs(tau - c)) <= {half}",
    "ellipsoid": "sum(((tau - c) / s)^2) <= {half}",
    "count": "count(tau != c) <= {half}",
}
MIX = "equal+chains+budget"
FASTER = {"groups": 2, "budget": 2, "ellipsoid": 2, "chains": 1, MIX: 1}
CLOSES = ("pooled", "groups", "chains")
FAMILIES = [*FASTER, "pooled", "smooth", "ellipsoid+equal", "count", "count+groups"]
SPEC = """prespec 1
study "Simulated" {{ }}
data d from "units.csv" {{
  key unit
  frozen models = matching "f*": number
  frozen g, w, x, c, s, level: number
  low, high: number
}}
cohort k from d {{
  weights w
}}
compare a on k {{
  forecast models
  box [low, high]
  {lines}
}}
"""


def draw(folder: Path, rng: np.random.Generator, family: str, units: int, models: int, digits: int = 2) -> Path:
    """Groups of ten, and a true effect that rises with x."""
    x, group, weights = rng.permutation(units) / 100, np.arange(units) // 10, rng.integers(1, 100, units)
    truth = 3 + 2 * (x - x.mean()) / x.std()
    columns = {f"f{k:02}": truth + rng.normal(0, 1 + k / 10, units) for k in range(models)}
    columns |= {
        "g": group,
        "w": weights,
        "x": x,
        "c": truth + rng.normal(0, 0.2, units),
        "s": rng.uniform(0.5, 1.5, units),
    }
    columns |= {"level": (np.bincount(group, weights * truth) / np.bincount(group, weights))[group]}
    columns |= {"low": truth - rng.uniform(0.5, 2, units), "high": truth + rng.uniform(0.5, 2, units)}
    pl.DataFrame({"unit": np.arange(units), **columns}).write_csv(folder / "units.csv", float_precision=digits)
    lines = "\n  ".join(f"restrict {part}: {LINES[part].format(half=units // 2)}" for part in family.split("+"))
    (spec := folder / "study.prespec").write_text(SPEC.format(lines=lines))
    return spec


def gaps(folder: Path) -> tuple[float, float]:
    """The widest relative gaps: of a difference's end, against its interval's width, and of a greatest risk."""
    found = json.loads((folder / "study-report/results.json").read_text())["analyses"]["a"]
    pairs = [pair for rivals in found["pairs"].values() for pair in rivals.values()]
    loose = [
        (p[end] - p[f"attained_{end}"]) / (p["upper"] - p["lower"])
        for p in pairs
        for end in ("lower", "upper")
        if not p[f"exact_{end}"]
    ]
    return max(map(abs, loose), default=0), max(1 - m["attained_upper"] / m["upper"] for m in found["models"].values())


def main(folder: Path, families: list[str]) -> int:
    rng, targets = np.random.default_rng(fresh_seed()), Targets()
    for family in families or FAMILIES:
        run = [*PRESPEC, "run", spec := draw(folder, rng, family, 1000, 20)]
        rivals = [] if "count" in family else [peer("plain_cvxpy.py", folder / "units.csv", family)]
        ours, *theirs = side_by_side(run, *rivals, rounds=3 if family in FASTER else 1)
        check, (difference, risk) = once([*PRESPEC, "verify", spec, folder / "study-report"]), gaps(folder)
        size = (folder / "study-report/certificate.json").stat().st_size / 1e6
        ratio = theirs[0].seconds / ours.seconds if theirs else None
        met = [ratio >= FASTER[family]] if family in FASTER else []
        met += [risk <= 1e-6] if family in CLOSES else []
        against = f"cvxpy {theirs[0].seconds:.1f} s, {ratio:.1f}x" if theirs else ""
        cells = (
            family,
            ours,
            against,
            f"verify {check.seconds:.1f} s",
            f"{size:.0f} MB",
            f"gaps {difference:.0e}, {risk:.0e}",
        )
        targets.row(*cells, met=all(met) if met else None)
    for family in () if families else FASTER:
        ours = once([*PRESPEC, "run", draw(folder, rng, family, 20_000, 5)])
        targets.row(
            f"{family}, 20,000 x 5", ours, "gaps {:.0e}, {:.0e}".format(*gaps(folder)), met=ours.megabytes < 2000
        )
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), sys.argv[1:]))
