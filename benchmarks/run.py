"""Time every command and API call beside its peer:  PEERS=1 ./dev python benchmarks/run.py [SUITE...]

Prints Markdown. A cell has the size; a whole process's wall time and peak memory; the time of the API call that does
the same, after its imports and without the report; and the rival's process. Exits with 1 if a job fails, a target is
missed, or time or memory grows clearly faster than the input. SEED=N repeats a run's inputs.
"""

import argparse
import importlib
import inspect
import os
import sys
import tempfile
import time
from pathlib import Path

import prespec
from harness import Targets, fresh_seed
from speed.bench import Bench
from speed.cases import SIZES, SUITES, Case
from speed.targets import Measured

SCRIPTS = {
    "reading": "Reading",
    "report": "The report",
    "lsp": "The editor",
    "interrupt": "Stopping a long job (capped: two of the jobs of interrupt.py)",
    "streaming": "Streaming",
}
CHOSEN = {"interrupt": ["large CSV", "HiGHS"]}
"""Where all of a script's jobs would take minutes. The script itself runs them all."""


def time_cases(bench: Bench, cases: list[Case], sizes: list[str]) -> int:
    """Prints a table of the cases and one of their targets, and returns how many fall short."""
    sizes = [size for size in sizes if any(case.sizes[SIZES.index(size)] for case in cases)]
    heads = ["Job", *map(str.capitalize, sizes), *["Growth"] * ({"usual", "large"} <= {*sizes})]
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
    verdicts, short = [], 0
    for case in cases:
        rows = dict(zip(SIZES, case.sizes, strict=True))
        try:
            found = {size: bench.measure(case, size, rows[size]) for size in sizes if rows[size]}
        except (SystemExit, prespec.PrespecError) as failure:
            print(failure, file=sys.stderr)
            print(f"| {case.name} | **FAILED** |", flush=True)
            short += 1
            continue
        cells = [case.name, *(_cell(found[size]) if size in found else "" for size in sizes)]
        if {"usual", "large"} <= found.keys():
            grown = bench.growth(case, found["usual"], found["large"])
            cells.append(str(grown))
            short += grown.too_fast
        if found:
            print("|", " | ".join(cells), "|", flush=True)
        for size, m in found.items():
            verdicts += [(case.name, f"{m.rows:,}", own.words, *own.judge(m)) for own in case.targets.get(size, ())]
    targets = Targets()
    if verdicts:
        targets.head("Job", "Size", "Aim", "Measured")
    for *cells, met in verdicts:
        targets.row(*cells, met=met)
    return targets.missed + short


def _cell(m: Measured) -> str:
    call = "" if m.call is None else f"; API {m.call:.2f} s"
    return f"{m.rows:,}: **{m.ours}**{call}<br>{m.rival} {m.theirs}"


def run_script(name: str, folder: Path) -> int:
    """A script's `main` may take a scratch folder, and then words that choose among its jobs."""
    main = importlib.import_module(name).main
    needed = [own for own in inspect.signature(main).parameters.values() if own.default is own.empty]
    return main(*(folder, CHOSEN.get(name, []))[: len(needed)])


def main() -> int:
    names = [*SUITES, *SCRIPTS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(names)}; by default, all")
    parser.add_argument("--skip", nargs="+", default=[], choices=names, metavar="SUITE")
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES)
    parser.add_argument("--only", default="", metavar="TEXT", help="the cases with this in their names")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in names]:
        parser.error(f"no suite is called {unknown[0]}; choose from {', '.join(names)}")
    os.environ["SEED"] = str(seed := fresh_seed())
    short, sizes = 0, [size for size in SIZES if size in options.sizes]
    for name in (name for name in options.suites or names if name not in options.skip):
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as scratch:
            if name in SUITES:
                title, cases = SUITES[name]
                if not (cases := [case for case in cases if options.only.lower() in case.name.lower()]):
                    continue
                print(f"\n## {title}\n")
                short += time_cases(Bench(Path(scratch), seed), cases, sizes)
            elif not options.only:
                print(f"\n## {SCRIPTS[name]}\n")
                short += run_script(name, Path(scratch))
        print(f"{name} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
    print(f"\nTargets missed, jobs failed and growth too fast: {short}")
    return int(short > 0)


if __name__ == "__main__":
    sys.exit(main())
