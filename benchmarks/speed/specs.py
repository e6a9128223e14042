"""The specs that go with the simulated tables. A keyword replaces the statement of its name, or adds one."""

import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import lsp
from speed import draws


class Study(NamedTuple):
    text: Callable[[int, random.Random], str]
    """The spec, for a table of this many rows."""
    draw: draws.Draw | None = None


def _study(draw: draws.Draw, columns: list[str], kind: str, statements: dict, cohort: str = "") -> Study:
    lines = [f"{name} {rest}" for name, own in statements.items() for rest in _each(own)]
    blocks = {
        'study "Simulated"': [],
        f'data d from "{draws.FILE}"': columns,
        "cohort k from d": _each(cohort),
        f"{kind} a on k": lines,
    }
    text = "prespec 1\n" + "".join("\n  ".join([f"\n{head} {{", *body]) + "\n}\n" for head, body in blocks.items())
    return Study(lambda rows, _: text.replace("HALF", str(rows // 2)).replace("LABELS", str(draws.labels(rows))), draw)


def _each(statements: str | list[str] | None) -> list[str]:
    return statements if isinstance(statements, list) else [statements] if statements else []


_MODELS = ["key unit", 'frozen models = matching "f*": number']


def compare(draw: draws.Draw = draws.grouped_forecasts, **statements: str | list[str] | None) -> Study:
    groups = [] if draw in (draws.forecasts, draws.correlated_forecasts) else ["frozen sector, market: category"]
    usual = {"forecast": "models", "benchmark": "effect", "noise": "estimated se", "dependence": "independent"}
    return _study(draw, [*_MODELS, *groups, "effect, se: number"], "compare", usual | statements)


RESTRICTIONS = {
    "pooled": "mean(tau) in [2.9, 3.1]",
    "groups": "mean(tau) in [level - 0.1, level + 0.1] per g",
    "equal": "mean(tau) == level per g",
    "chains": "tau increasing in x per g",
    "smooth": "tau smooth in x by 20",
    "budget": "sum(abs(tau - c)) <= HALF",
    "ellipsoid": "sum(((tau - c) / s)^2) <= HALF",
    "count": "count(tau != c) <= HALF",
}
_BOXES = {models: partial(draws.boxes, models=models) for models in (5, 20)}


def restricted(family: str, models: int) -> Study:
    """`family` is names from RESTRICTIONS, joined by +."""
    lines = [f"{part}: {RESTRICTIONS[part]}" for part in family.split("+")]
    columns = [*_MODELS, "frozen g, w, x, c, s, level: number", "low, high: number"]
    statements = {"forecast": "models", "box": "[low, high]", "restrict": lines}
    return _study(_BOXES[models], columns, "compare", statements, "weights w")


def effect(draw: draws.Draw = draws.grouped_panel, **statements: str | list[str] | None) -> Study:
    columns = ["block: category", 'xs = matching "x*": number', "d: number"]
    if draw is draws.grouped_panel:
        columns = ["key id", *(f"frozen {line}" for line in [*columns, "region, year, product, uneven: category"])]
    usual = {"outcome": "y", "treatment": "d", "controls": "xs", "block": "block", "drift": "none"}
    return _study(draw, [*columns, "y: number"], "effect", usual | {"learner": "ridge", "repeats": "1"} | statements)


def measure(draw: draws.Draw = draws.grouped_documents, **statements: str | list[str] | None) -> Study:
    columns = ["x1, x2, x3, x4: number", "machine, human: flag"]
    if draw is draws.grouped_documents:
        frozen = ["x1, x2, x3, x4: number", "machine, large, fell: flag", "source, author: category", "day: date"]
        columns = ["key id", *(f"frozen {line}" for line in frozen), "human, second, third: flag"]
    usual = {"machine": "machine", "human": "human", "audit": "random LABELS", "drift": "none"}
    usual |= {"estimate": "slope of label on x4", "controls": "x1, x2, x3"}
    return _study(draw, columns, "measure", usual | statements)


LONG = Study(lambda lines, rng: lsp.draw(rng, lines))
"""A spec without data. Its size is its number of lines."""
