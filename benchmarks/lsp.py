"""How soon `prespec lsp` answers while a 500-line spec is edited:  ./dev python benchmarks/lsp.py

Each time is a client's, over stdio, from writing its message to having read the answer. The spec is drawn afresh.
"""

import random
import re
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import Targets, fresh_seed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from editor.lsp_client import Client

LINES = 500
TARGET_MS = 50
STEMS = ["revenue", "share", "margin", "price", "größe", "tenure", "assets", "año", "growth", "leverage"]


def draw(rng: random.Random, lines: int = LINES) -> str:
    """Panels, each with two tables, a cohort and an analysis of every kind, until there are enough lines."""
    text = 'prespec 1\n\nstudy "Screens, treatments and labels" {\n  confidence 90% jointly\n  seed 7\n}\n'
    while (room := lines - text.count("\n")) > 0:
        panel = _panel(rng, text.count("\ncohort "))
        text += panel if room > 60 else "".join(f"# Open question {at}.\n" for at in range(room))
    return text


def _panel(rng: random.Random, n: int) -> str:
    frozen = [f"{stem}_{n}" for stem in rng.sample(STEMS, 8)]
    lets = [f"index_{n}_{at}" for at in range(8)]

    def term(names: list[str]) -> str:
        a, b, c, x = *rng.sample(names, 3), round(rng.uniform(0.1, 9), 2)
        return rng.choice(
            [f"({a} + {x} * {b}) / 2", f"log(1 + abs({a})) - {b}", f"if {a} > {x} then {b} else {c}", f"max({a}, {x})"]
        )

    def rows(lines: Iterator[str]) -> str:
        return "\n  ".join(lines)

    return f"""
data units_{n} from "units-{n}.csv" {{
  key firm
  frozen sector, `home state`: category
  frozen guess_{n}: flag
  {rows(f"frozen {name}: number in [0, {rng.randrange(10, 9999)}]" for name in frozen)}
}}

data outcomes_{n} from "outcomes-{n}.csv" {{
  key firm
  effect_{n}, se_{n}: number
  rating_{n}: flag
}}

cohort panel_{n} from units_{n} join outcomes_{n} {{
  {rows(f"let {name} = {term(frozen + lets[:at])}" for at, name in enumerate(lets))}
  where {frozen[0]} > {rng.randrange(9)} and sector != "utilities"
  weights sqrt({frozen[1]})
}}

compare accuracy_{n} on panel_{n} {{
  forecast {", ".join(frozen[2:])}
  {rows(f"forecast blend_{at} = {term(frozen + lets)}" for at in range(4))}
  benchmark effect_{n}
  noise subgaussian 1.{rng.randrange(1, 99)} * se_{n}
    because "Bootstrap errors from panel {n}, inflated."
  dependence clusters `home state`
    because "States in panel {n} are regulated apart."
  by sector
  {rows(f"claim blend_{n}_{at}: blend_{at} beats {rng.choice(frozen[2:])} by {at}" for at in range(4))}
}}

effect response_{n} on panel_{n} {{
  outcome effect_{n}
  treatment {frozen[2]} because "Set by a formula."
  controls {", ".join(lets)}
  block `home state` because "States are independent."
  drift none because "One year."
  learner ridge because "The controls are few."
  claim rises_{n}: estimate > {rng.random():.2f}
}}

measure tone_{n} on panel_{n} {{
  machine guess_{n} because "Prompted before the audit."
  human rating_{n}
  audit random because "Drawn by lot."
  estimate slope of label on {frozen[3]}
  drift none because "One year."
}}
"""


def edits(text: str, rng: random.Random) -> Iterator[tuple[str, str, int]]:
    """What kind of edit it is, the text after it, and the cursor."""
    for cohort in rng.sample(list(re.finditer(r"cohort panel_(\d+).*\n", text)), 3):
        line, at = f"  where log(1 + index_{cohort[1]}_3) < {rng.randrange(99)}", cohort.end()
        for end in range(len(line) + 1):
            yield "Typing a statement", f"{text[:at]}{line[:end]}\n{text[at:]}", at + end
    for _ in range(40):
        at = text.index("Screens")
        yield "Changing the title, which moves every line", text[:at] + "x" * rng.randrange(999) + text[at:], at
    for found in rng.choices(list(re.finditer(r"(?<=frozen )\w+(?=: number)", text)), k=40):
        yield "Renaming a column that is in use", f"{text[: found.end()]}x{text[found.end() :]}", found.end()


def milliseconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return 1000 * (time.perf_counter() - start)


def main() -> int:
    rng, targets, times = random.Random(fresh_seed()), Targets(), defaultdict(list)
    text, start = draw(rng), time.perf_counter()
    with Client() as client:
        started, opened = time.perf_counter() - start, milliseconds(client.edit, text)
        assert not [found for found in client.edit(text) if found["severity"] == 1]
        for kind, edited, cursor in edits(text, rng):
            times[kind].append(milliseconds(client.edit, edited))
            if kind == "Typing a statement":
                times["Completion"].append(milliseconds(client.ask, "completion", cursor))
                times["Hover"].append(milliseconds(client.ask, "hover", cursor))
    lines = text.count("\n")
    print(f"{lines} lines, {len(text):,} characters. Start-up {started:.2f} s, first diagnostics {opened:.0f} ms.")
    targets.head("Answer to", "Times", "Median, ms", "95th percentile", "Slowest")
    for kind, taken in times.items():
        high = statistics.quantiles(taken, n=20, method="inclusive")[-1]
        figures = (f"{figure:.1f}" for figure in (statistics.median(taken), high, max(taken)))
        targets.row(kind, len(taken), *figures, met=high < TARGET_MS)
    return targets.missed


if __name__ == "__main__":
    sys.exit(main())
