"""What drawing the report costs, beside the whole run of each example:  ./dev python benchmarks/report.py"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import prespec
from harness import PRESPEC, Targets, fresh_seed, side_by_side

# In a new process, so that the report's imports and templates count too.
_RENDERING = """
import gc, sys, time, prespec
gc.set_threshold(200_000, 20, 100)
outcome = prespec.load(sys.argv[1]).run()
start = time.perf_counter()
outcome.html()
print(time.perf_counter() - start)
"""


def main(folder: Path) -> int:
    rng, targets = np.random.default_rng(fresh_seed()), Targets()
    targets.head("Study", "Run", "Drawing the report", "Share")
    for spec in sorted(Path(__file__).parents[1].glob("specs/*/*.prespec")):
        (whole,) = side_by_side([*PRESPEC, "run", spec, "--out", folder], rounds=5)
        times = [float(subprocess.check_output([sys.executable, "-c", _RENDERING, spec])) for _ in range(5)]
        share = (drawing := statistics.median(times)) / whole.seconds
        targets.row(spec.stem, whole, f"{drawing:.3f} s", f"{share:.0%}", met=share < 1 / 5)
    targets.head("Report", "Size")
    truth = rng.normal(size=2000)
    forecasts = {f"a_model_with_a_long_name_{k}": truth + rng.normal(0, 0.3 + k / 40, 2000) for k in range(50)}
    for by in (None, np.arange(2000) % 40):
        evidence = {"benchmark": truth + rng.normal(size=2000), "noise": ("gaussian", 1), "dependence": "independent"}
        size = len(prespec.compare(forecasts, **evidence, by=by).html().encode()) / 1e6
        targets.row("50 models" + ", 40 subgroups" * (by is not None), f"{size:.2f} MB", met=size < 2)
    return targets.missed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
