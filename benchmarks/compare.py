"""`check`, and `compare` without restrictions, on simulated data:  PEERS=1 ./dev python benchmarks/compare.py"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from harness import PRESPEC, Targets, fresh_seed, peer, side_by_side, warm_call

SPEC = """prespec 1
study "Simulated" {{ }}
data d from "units.csv" {{
  key unit
  frozen models = matching "f*": number
  effect, se: number
}}
compare a on d {{
  forecast models
  {answer}
}}
"""
NOISY = "benchmark effect\n  noise estimated se\n  dependence independent"
BOX = "box [effect - 2 * se, effect + 2 * se]"


def draw(folder: Path, rng: np.random.Generator, units: int, models: int, answer: str = NOISY) -> Path:
    truth, se = rng.normal(3, 2, units), rng.uniform(0.5, 1.5, units)
    columns = {f"f{k:02}": truth + rng.normal(0, 1 + k / 100, units) for k in range(models)}
    table = pl.DataFrame({"unit": rng.permutation(units), **columns, "effect": rng.normal(truth, se), "se": se})
    table.write_csv(folder / "units.csv", float_precision=6)
    (spec := folder / "study.prespec").write_text(SPEC.format(answer=answer))
    return spec


def main(folder: Path) -> int:
    rng, targets = np.random.default_rng(fresh_seed()), Targets()
    example = Path(__file__).parents[1] / "specs/mergers/mergers.prespec"
    ours, floor = side_by_side([*PRESPEC, "check", example], [sys.executable, "-c", "import lark, click"], rounds=9)
    ratio = ours.seconds / floor.seconds
    targets.row("check", ours, f"importing lark and click: {floor}", f"{ratio:.1f}x as long", met=ratio <= 5)
    for units, models in ((100, 5), (10_000, 20), (100_000, 20)):
        spec = draw(folder, rng, units, models)
        ours, theirs = side_by_side([*PRESPEC, "run", spec], peer("arch_mcs.py", folder / "units.csv"), rounds=5)
        ratio = theirs.seconds / ours.seconds
        cells = f"{units:,} x {models}", ours, f"API {warm_call(spec):.2f} s", f"arch: {theirs}", f"{ratio:.1f}x faster"
        targets.row(*cells, met=ratio >= 2 if units == 10_000 else None)
    for units, answer in ((500_000, NOISY), (1_000_000, NOISY), (1_000_000, BOX)):
        (ours,) = side_by_side([*PRESPEC, "run", draw(folder, rng, units, 20, answer)], rounds=1)
        targets.row(f"{units:,} x 20, {answer.split()[0]}", ours, met=ours.megabytes < 1500)
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
