"""Mutated specs and data files:  ./dev python benchmarks/fuzz.py specs|tables SECONDS [SEED]

A finding is an exception that is not a refusal, a crash, or an input that takes seconds. Its input is kept, and the
search goes on. An input depends only on the seed and its number.
"""

import ctypes
import datetime
import gzip
import importlib
import io
import multiprocessing
import random
import re
import secrets
import sys
import tempfile
import time
import traceback
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from prespec_compiler.compiler import compile_spec
from prespec_compiler.diagnostics import PrespecError, render
from prespec_compiler.plan import ReadTable
from prespec_grammar.layout import Unparsable, formatted
from prespec_runtime.tables.reading import read_table

ROOT = Path(__file__).parents[1]
SLOW, STUCK = 2, 60
TOKEN = re.compile(r'"[^"\n]*"|\d[\d.-]*|\w+|[<>=!]=|\s+|.', re.DOTALL)
NUMBERS = (
    *("0", "1", "-1", "-0", "2", "0.5", "1e300", "1e-300", "1e301", "1e999999999", "0e999999999", "1e", "1.", ".5"),
    *("9" * 100, "9" * 5000, "0." + "0" * 400 + "1", "4294967296", "9223372036854775808", "100%", "1_000", "1,200"),
    *("1.200", "0000-00-00", "0001-01-01", "2019-02-30", "9999-12-31", "1/0", "0^-1", "10^10^10", "٣", "²", "−1"),
)
TEXTS = ('""', '" "', '"*"', '"\\"', '"\\u0000"', '"\\ud800"', '"a\\nb"', '"utf-16"', '"hex"', '"idna"', '","', '"{}"')
SIGNS = "\"'\\#{}[](),;:.|=<>+-*/^%_ \t\r\n\0\x0b\x0c\x1a\x1b\x85\xa0\u2028\u200b\u202e\ufeff\ufffd\u0301éßİﬁ“”−😀"
CELLS = (
    *("", " ", "NA", ".", "nan", "NaN", "inf", "-Infinity", "null", "true", "yes", "#DIV/0!", "Total", "12.5%", "%"),
    *(
        "0,5",
        '"1,200"',
        "1.200,5",
        "+1",
        "0x10",
        "1e-400",
        "1d3",
        "3/4/2019",
        "3 Apr 2019",
        "+99999-01-01",
        "31.2.2019",
    ),
    *(
        "2019-04-03T00:00",
        '""',
        '"a\nb"',
        '"a""b"',
        '"\\ud800"',
        "[1]",
        "{}",
        "id",
        "X1",
        "model",
        "a",
        "A",
        "^x.*$",
        "*",
    ),
)
TABLE = {
    "id": ["010", "010", "é, b", "é, b"],
    "model": ["a", "b", "a", "b"],
    "x1": [0.1, -2.5, 1200.0, 1e-7],
    "x2": [1.5, None, 3.0, 4.25],
    "n": [1, 2, 3, 4],
    "treated": [True, True, False, False],
    "day": [datetime.date(2019, 4, 3), datetime.date(2019, 4, 3), datetime.date(1960, 1, 1), None],
}
_COLUMNS = "x1, x2: number\nmodel: category\ntreated: flag\nday: date"
DECLARATIONS = {
    "keyed": f"key id, model\n{_COLUMNS}",
    "unkeyed": _COLUMNS,
    "single": "x1: number",
    "group": 'key n\nn: number in [0, 9]\nxs = matching "x*": percent\nmodel: category in {"a", "b"}',
    "long": "key id\nspread x1 by model\na, b: number\ntreated: flag",
    "comma": f'decimal ","\nencoding "cp1252"\n{_COLUMNS}',
}


class Target(NamedTuple):
    draw: Callable[[random.Random], tuple[str, bytes]]
    """A file's name and content."""
    attempt: Callable[[Path], bool]
    """Whether the file was accepted."""


@cache
def specs() -> tuple[list[str], ...]:
    """The broken specs, and the sound ones."""
    patterns = "tests/compiler/broken/*.prespec", "specs/*/*.prespec"
    return tuple([path.read_text("utf-8") for path in sorted(ROOT.glob(pattern))] for pattern in patterns)


@cache
def spec_parts() -> tuple[list[str], list[str]]:
    """Lines and words, from the specs, the manual's examples and the grammar."""
    manual = "".join(path.read_text("utf-8") for path in sorted(ROOT.glob("docs/*.md")))
    text = "\n".join([*specs()[0], *specs()[1], *re.findall(r"```\w*\n(.*?)```", manual, re.DOTALL)])
    keywords = re.findall(r'"(\w+)"', (ROOT / "grammar/prespec_grammar/prespec.lark").read_text("utf-8"))
    return sorted(set(text.splitlines())), sorted({*re.findall(r"[a-z_]\w*", text), *keywords})


def expression(rng: random.Random, names: Sequence[str], depth: int = 3) -> str:
    if not depth or rng.random() < 0.25:
        return rng.choice(rng.choice([names, names, names, NUMBERS, NUMBERS[:6], TEXTS]))
    forms = [f"@ {sign} @" for sign in ("+", "-", "*", "/", "^", "<", ">=", "==", "and", "or")]
    forms += [f"{name}(@)" for name in ("abs", "log", "sqrt", "exp", "year", "mean", "sum", "effect")]
    forms += ["(@)", "-@", "not @", "if @ then @ else @", "min(@, @)", "@ in {@, @}", "@ in [@, @]", "@[@]", "[@, @]"]
    return re.sub("@", lambda _: expression(rng, names, depth - 1), rng.choice(forms))


def mutated_spec(rng: random.Random, text: str) -> str:
    all_lines, words = spec_parts()
    if rng.random() < 0.35:
        lines = text.split("\n")
        at, own = rng.randrange(len(lines)), rng.choice(lines)
        lines[at : at + rng.randrange(2)] = rng.choice(
            [[], [own], [rng.choice(all_lines)], [own] * rng.choice([2, 300])]
        )
        return "\n".join(lines)
    tokens = TOKEN.findall(text) or [""]
    names = [token for token in tokens if token.isidentifier()] or ["x"]
    at = rng.choice([i for i, token in enumerate(tokens) if token.strip()] or [0])
    match rng.randrange(9):
        case 0 | 1:
            at = rng.choice([i for i, token in enumerate(tokens) if token[:1].isdigit()] or [at])
            tokens[at] = rng.choice(NUMBERS) if rng.random() < 0.6 else expression(rng, NUMBERS[:8], 2)
        case 2:
            at = rng.choice([i for i, token in enumerate(tokens) if token[:1] == '"'] or [at])
            tokens[at] = rng.choice(TEXTS)
        case 3 | 4:
            tokens[at] = rng.choice(rng.choice([names, names, words]))
        case 5:
            tokens[at] = expression(rng, names)
        case 6:
            cut = rng.randint(0, len(tokens[at]))
            tokens[at] = tokens[at][:cut] + rng.choice(SIGNS) + tokens[at][cut:]
        case 7:
            del tokens[at : at + rng.choice([1, 1, 2, 5, 1000])]
        case _:
            run = tokens[at : at + rng.randint(1, 6)]
            tokens[at:at] = run * rng.choice([1, 2, 60, 190, 1500])
    return "".join(tokens)


def draw_spec(rng: random.Random) -> tuple[str, bytes]:
    broken, sound = specs()
    text = rng.choice(sound if rng.random() < 0.6 else broken)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        text = mutated_spec(rng, text)[:600_000]
    return "study.prespec", text.encode()


def attempt_spec(path: Path) -> bool:
    text = path.read_bytes().decode()
    source, plan, diagnostics = compile_spec(text)
    for diagnostic in diagnostics:
        render(diagnostic, source).encode()
    if plan is None:
        assert any(diagnostic.is_error for diagnostic in diagnostics), "no plan, and no error"
        with suppress(Unparsable):
            formatted(text)
        return False
    tidy = formatted(text)
    again = compile_spec(tidy).plan
    assert again is not None and again.digest() == plan.digest(), "the layout changed the plan"
    assert formatted(tidy) == tidy, "the layout is not stable"
    return True


@cache
def declarations() -> dict[str, ReadTable]:
    calls = {}
    for name, lines in DECLARATIONS.items():
        text = f'prespec 1\nstudy "" {{ }}\ndata d from "d" {{\n{lines}\n}}\n'
        plan = compile_spec(text + "compare a on d {\nforecast f = 0\nbox [0, 1]\n}").plan
        assert plan is not None, name
        calls[name] = plan.tables[0]
    return calls


@cache
def sound_files() -> dict[str, bytes]:
    """The table in each format, without the time of writing."""
    if (tests := str(ROOT / "tests")) not in sys.path:
        sys.path.append(tests)
    files = {name: write(TABLE) for name, write in importlib.import_module("tables.writers").WRITERS.items()}
    return {name: re.sub(rb"(?<=<timestamp>.).{17}", b"01 Jan 2020 00:00", content) for name, content in files.items()}


def mutated_text(rng: random.Random, content: bytes) -> bytes:
    if rng.random() < 0.2:
        lines = content.splitlines(keepends=True) or [b""]
        at, own = rng.randrange(len(lines)), rng.choice(lines)
        lines[at : at + rng.choice([0, 1, 1, 9])] = rng.choice([[], [own], [own] * 120, [b"\n"], [b",,,,,,,\n"]])
        return b"".join(lines)
    tokens = re.findall(rb"[\w.-]+|.", content, re.DOTALL) or [b""]
    at = rng.randrange(len(tokens))
    match rng.randrange(8):
        case 0 | 1 | 2:
            at = rng.choice([i for i, token in enumerate(tokens) if token[-1:].isalnum()] or [at])
            tokens[at] = rng.choice(rng.choice([CELLS, NUMBERS])).encode()
        case 3 | 4:
            cut = rng.choice([0, len(tokens[at]), rng.randint(0, len(tokens[at]))])
            sign = rng.choice([rng.choice(SIGNS).encode(), rng.choice(SIGNS).encode(), rng.randbytes(1), b'"'])
            tokens[at] = tokens[at][:cut] + sign + tokens[at][cut:]
        case 5:
            del tokens[at : at + rng.choice([1, 1, 2, 5, 1000])]
        case 6:
            tokens[at:at] = tokens[at : at + rng.randint(1, 4)] * rng.choice([1, 2, 60, 3000])
        case _:
            return content.replace(tokens[at], rng.choice(rng.choice([tokens, [cell.encode() for cell in CELLS]])), 50)
    return b"".join(tokens)


def mutated_bytes(rng: random.Random, content: bytes) -> bytes:
    at = rng.randint(0, len(content))
    patch = rng.choice([rng.randbytes(1), rng.randbytes(1), rng.randbytes(4), b"\0", b"\xff" * 4, b"\xff\xff\xff\x7f"])
    return content[:at] + patch + content[at + rng.choice([len(patch)] * 8 + [0, len(content)]) :]


def draw_table(rng: random.Random) -> tuple[str, bytes]:
    name, content = rng.choice(list(sound_files().items()))

    def mutated(content: bytes, mutate: Callable[[random.Random, bytes], bytes]) -> bytes:
        for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
            content = mutate(rng, content)[:200_000]
        return content

    if name.endswith(".gz"):
        content = gzip.compress(mutated(gzip.decompress(content), mutated_text), mtime=0)
    elif name.endswith(".xlsx"):
        with zipfile.ZipFile(io.BytesIO(content)) as book, zipfile.ZipFile(out := io.BytesIO(), "w") as copy:
            chosen = rng.choice([*book.namelist(), *["xl/worksheets/sheet1.xml"] * 20])
            for part in book.namelist():
                xml = re.sub(rb"[\d-]{10}T[\d:]{8}Z", b"2020-01-01T00:00:00Z", book.read(part))
                xml = mutated(xml, mutated_text) if part == chosen else xml
                copy.writestr(zipfile.ZipInfo(part), xml, zipfile.ZIP_DEFLATED)
        content = out.getvalue()
    else:
        content = mutated(content, mutated_bytes if name.endswith((".parquet", ".dta")) else mutated_text)
    if name.endswith((".gz", ".xlsx")) and rng.random() < 0.2:
        content = mutated(content, mutated_bytes)
    return f"{rng.choice(list(DECLARATIONS))}-{name}", content


def attempt_table(path: Path) -> bool:
    """The file's name starts with that of its declarations."""
    try:
        table = read_table(declarations()[path.name.partition("-")[0]], path)
        assert {len(values) for values in table.values.values()} == {table.height}, "columns of different lengths"
        table.describe()
        for name, source in table.sources.items():
            if source.spec.type != "category":
                table.exactly([name])
    except PrespecError as error:
        str(error).encode()
        assert all(fault.remedy and fault.place for fault in error.diagnostics), f"no place or no remedy: {error}"
        return False
    return True


TARGETS = {"specs": Target(draw_spec, attempt_spec), "tables": Target(draw_table, attempt_table)}


def write_input(target: str, seed: int, number: int, folder: Path) -> Path:
    name, content = TARGETS[target].draw(random.Random(f"{seed} {number}"))
    (folder / name).write_bytes(content)
    return folder / name


def keep(target: str, seed: int, number: int, folder: Path, finding: str) -> None:
    (folder / str(number)).mkdir(exist_ok=True)
    print(f"{write_input(target, seed, number, folder / str(number))}: {finding}", flush=True)


class Tally(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in ("tried", "accepted", "findings"))


def search(target: str, seed: int, end: float, folder: Path, tally: Tally) -> None:
    seen = set()
    while time.time() < end:
        path = write_input(target, seed, tally.tried, folder)
        start, place, finding = time.process_time(), "", ""
        try:
            tally.accepted += TARGETS[target].attempt(path)
        except BaseException as error:  # A panic in polars is not an Exception.
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if ".venv" not in frame.filename]
            place = f"{type(error).__name__} at {Path(frames[-1].filename).name}:{frames[-1].lineno}"
            finding = f"{place}: {str(error)[:200]!r}"
        if not finding and (seconds := time.process_time() - start) > SLOW and tally.tried:
            finding = f"took {seconds:.1f} s"
        if finding:
            tally.findings += 1
            if not place or place not in seen:
                keep(target, seed, tally.tried, folder, finding)
            seen.add(place)
        tally.tried += 1


def main(target: str, seconds: float, seed: int) -> int:
    """The search runs in a process of its own, which is started again after a crash."""
    folder, start = Path(tempfile.mkdtemp(prefix=f"fuzz-{target}-")), time.time()
    context = multiprocessing.get_context("spawn")
    tally = context.RawValue(Tally)
    while time.time() < start + seconds:
        worker = context.Process(target=search, args=(target, seed, start + seconds, folder, tally), daemon=True)
        worker.start()
        before = -1
        while worker.is_alive() and tally.tried != before:
            before = tally.tried
            worker.join(STUCK)
        if worker.exitcode != 0:
            finding = "stuck" if worker.is_alive() else f"crashed with status {worker.exitcode}"
            worker.kill()
            worker.join()
            keep(target, seed, tally.tried, folder, finding)
            tally.findings += 1
            tally.tried += 1
    print(
        f"{target}, seed {seed}: {tally.tried:,} inputs in {time.time() - start:.0f} s, "
        f"{tally.accepted:,} accepted, {tally.findings:,} findings"
    )
    return 1 if tally.findings else 0


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4) or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else secrets.randbelow(10**9)))
