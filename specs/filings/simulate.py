"""Draw the simulated documents of this example. If the audit has been drawn, also simulate the raters' labels:

prespec sample filings.prespec --out audit.csv
python simulate.py
"""

import csv
import datetime
import random
from pathlib import Path

random.seed(7)
here, filings, truth = Path(__file__).parent, [], {}
for index in range(6000):
    name, large = f"F{index + 1:04}", random.random() < 0.4
    truth[name] = warns = int(random.random() < 0.25 + 0.1 * large)
    filings.append(
        {
            "filing": name,
            "filed": datetime.date(2026, 1, 1) + datetime.timedelta(index * 181 // 6000),
            "large": int(large),
            "model_warns": warns ^ (random.random() < 0.08),
            "price_fell": int(random.random() < 0.25 + 0.25 * warns - 0.05 * large),
        }
    )
tables = {"filings.csv": filings}
if (here / "audit.csv").exists():
    drawn = csv.DictReader((here / "audit.csv").read_text(encoding="utf-8-sig").splitlines())
    tables["audit.csv"] = [row | {"warns": truth[row["filing"]]} for row in drawn]
for name, rows in tables.items():
    with (here / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
