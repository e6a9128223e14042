"""Draw the simulated data of this example. No merger, market or number in it is real."""

import csv
import random
from pathlib import Path

random.seed(24)
SECTORS = {"airlines": 1.5, "beer": -1.0, "cement": 0.5, "dialysis": 2.0, "grocery": -1.5, "software": -0.5}
screens, studies = [], []
for index in range(72):
    sector = list(SECTORS)[index % len(SECTORS)]
    hhi = random.randrange(800, 4200, 10)
    effect = 0.5 + hhi / 600 + SECTORS[sector]
    se = random.uniform(0.4, 0.9)
    screens.append(
        {
            "merger": f"M{index + 1:02}",
            "sector": sector,
            "revenue": round(random.lognormvariate(5.5, 0.4)),
            "hhi": hhi,
            "upp": round(1.3 * effect + random.gauss(1.2, 2.6), 1),
            "logit": round(effect + random.gauss(0, 2.05), 1),
            "blp": round(effect + random.gauss(0, 1.3), 1),
        }
    )
    studies.append(
        {
            "merger": f"M{index + 1:02}",
            "effect": round(random.gauss(effect, se), 2),
            "se": round(se, 2),
            "low": round(effect - random.uniform(0.6, 2.4), 1),
            "high": round(effect + random.uniform(0.6, 2.4), 1),
        }
    )
for name, rows in (("forecasts.csv", screens), ("retrospectives.csv", studies)):
    with Path(__file__).with_name(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
