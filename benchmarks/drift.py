"""The drift bounds on 1,000 random laws, and the alarm's false alarms:  ./dev python benchmarks/drift.py"""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from concurrent.futures import ProcessPoolExecutor

import numpy as np

from corpora import FLAG, adversarial_changes, cells, exactly, tidy_law
from harness import Targets, fresh_seed
from prespec_runtime.measure.alarm import watch
from prespec_runtime.measure.drift import TotalVariation
from prespec_runtime.measure.law import Law
from prespec_runtime.measure.refresh import Refresh


def trial(seed: list[int]) -> tuple[bool, float, float]:
    """Whether a bound was beaten, ε, and the greater ratio of a bound to its attained value."""
    rng = np.random.default_rng(seed)
    values, epsilon = cells(rng.integers(4)), rng.choice([0.001, 0.01, 0.01, 0.03])
    mass = rng.dirichlet(np.full(len(values), 2.0))
    found = TotalVariation(Law(exactly(values, mass)), [FLAG] * values.shape[1]).bound(epsilon)
    changes = adversarial_changes(rng, values, mass, epsilon, 10)
    beaten = min(changes) < found.lower - 1e-12 or max(changes) > found.upper + 1e-12
    return beaten, epsilon, max(found.upper / found.attained_upper, found.lower / found.attained_lower)


def main() -> int:
    seed, targets = fresh_seed(), Targets()
    with ProcessPoolExecutor() as pool:
        beaten, epsilon, ratio = np.array(list(pool.map(trial, [[seed, at] for at in range(1000)], chunksize=10))).T
    targets.row("bounds beaten", f"{beaten.sum():.0f} of 1,000", met=not beaten.any())
    ratio = ratio[epsilon == 0.01]
    targets.row(
        "bound over attained at 0.01",
        f"median {np.median(ratio):.3f}",
        f"greatest {ratio.max():.3f}",
        met=bool(ratio.max() <= 1.15),
    )
    for controls in range(4):
        bounds = TotalVariation(Law(exactly(cells(controls), tidy_law(controls))), [FLAG] * (controls + 2))
        loose, sharp = (
            Refresh(0.1, 1.96, 1e-4, 1, 0, 1.1, 0.4, 5000, drift).cheapest().cost_rate
            for drift in (bounds.by_norms, bounds.by_sorting)
        )
        targets.row(f"labels saved, {controls} controls", f"{loose / sharp:.1f}x", met=loose >= 8 * sharp)
    rng = np.random.default_rng(seed)
    for baseline in (100, 2000):
        rate = np.mean(
            [watch(rng.random(baseline + 3000) < 0.1, baseline, 0.05).alarm_at is not None for _ in range(2000)]
        )
        targets.row(f"false alarms, baseline {baseline}", f"{rate:.2%}", met=bool(rate <= 0.05))
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
