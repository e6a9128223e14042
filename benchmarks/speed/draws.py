"""Simulated tables. Each function writes `rows.csv`, and any file that goes with it, into a folder."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

Draw = Callable[[Path, np.random.Generator, int], None]
FILE = "rows.csv"


def _write(folder: Path, columns: dict, digits: int = 6) -> None:
    table = pl.DataFrame(columns).fill_nan(None)
    table.cast({pl.Boolean: pl.Int8}).write_csv(folder / FILE, float_precision=digits)


def _forecasts(rng: np.random.Generator, units: int, models: int = 20) -> dict:
    truth, se = rng.normal(3, 2, units), rng.uniform(0.5, 1.5, units)
    columns = {f"f{k:02}": truth + rng.normal(0, 1 + k / 100, units) for k in range(models)}
    return {"unit": rng.permutation(units), **columns, "effect": rng.normal(truth, se), "se": se}


def forecasts(folder: Path, rng: np.random.Generator, units: int) -> None:
    _write(folder, _forecasts(rng, units))


def grouped_forecasts(folder: Path, rng: np.random.Generator, units: int) -> None:
    """Five sectors, and markets of ten units."""
    _write(folder, _forecasts(rng, units) | {"sector": np.arange(units) % 5, "market": np.arange(units) // 10})


def correlated_forecasts(folder: Path, rng: np.random.Generator, units: int) -> None:
    at = np.arange(units)
    _write(folder, _forecasts(rng, units) | {"unit": at})
    matrix = pl.DataFrame({"unit": at, **{str(unit): 0.5 ** np.abs(at - unit) for unit in at}})
    matrix.write_csv(folder / "correlation.csv", float_precision=6)


def unanswered_forecasts(folder: Path, rng: np.random.Generator, units: int) -> None:
    """Ten models, before the benchmarks exist. Every unit has its own market."""
    columns = _forecasts(rng, units, 10) | {"sector": rng.integers(0, 200, units), "market": rng.permutation(units)}
    _write(folder, {name: column for name, column in columns.items() if name not in ("effect", "se")})


def boxes(folder: Path, rng: np.random.Generator, units: int, models: int) -> None:
    """Groups of ten, and a true effect that rises with x. There is at most a model for each group."""
    x, group, weights = rng.permutation(units) / 100, np.arange(units) // 10, rng.integers(1, 100, units)
    truth = 3 + 2 * (x - x.mean()) / x.std()
    columns = {f"f{k:02}": truth + rng.normal(0, 1 + k / 10, units) for k in range(min(models, units // 10))}
    columns |= {"unit": np.arange(units), "g": group, "w": weights, "x": x}
    columns |= {"c": truth + rng.normal(0, 0.2, units), "s": rng.uniform(0.5, 1.5, units)}
    columns |= {"level": (np.bincount(group, weights * truth) / np.bincount(group, weights))[group]}
    columns |= {"low": truth - rng.uniform(0.5, 2, units), "high": truth + rng.uniform(0.5, 2, units)}
    _write(folder, columns, digits=2)


def _panel(rng: np.random.Generator, rows: int) -> dict:
    """20 controls, and 200 blocks."""
    block = rng.integers(0, 200, rows)
    x = rng.normal(size=(20, rows)) + 0.3 * rng.normal(size=(20, 200))[:, block]
    noise = 0.2 * rng.normal(size=(2, 200))[:, block] + rng.normal(size=(2, rows))
    d = 0.5 * x[0] + np.sin(x[1]) + 0.1 * x[5:].sum(axis=0) + noise[0]
    y = d + 0.5 * x[0] * x[2] + np.abs(x[1]) - 0.2 * x[10:].sum(axis=0) + noise[1]
    return {"block": block, "d": d, "y": y, **{f"x{at:02}": column for at, column in enumerate(x)}}


def panel(folder: Path, rng: np.random.Generator, rows: int) -> None:
    _write(folder, _panel(rng, rows))


def grouped_panel(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """Four regions of whole blocks; years and products that cross them; and blocks of which one has 3% of the rows."""
    columns = _panel(rng, rows)
    columns |= {"id": rng.permutation(rows), "region": columns["block"] % 4, "year": rng.integers(0, 10, rows)}
    columns |= {"product": rng.permutation(rows) % min(rows // 50, 1000)}
    _write(folder, columns | {"uneven": np.where(np.arange(rows) < 0.03 * rows, 0, columns["block"])})


def _documents(rng: np.random.Generator, rows: int) -> tuple[dict, np.ndarray]:
    x = rng.normal(size=(4, rows))
    truth = rng.logistic(size=rows) < x[3] + 0.5 * x[0]
    drawn = rng.permutation(rows) < labels(rows)
    columns = {f"x{at}": own for at, own in enumerate(x, 1)}
    return columns | {"machine": truth ^ (rng.random(rows) < 0.1), "human": _rated(truth, drawn)}, truth


def _rated(ratings: np.ndarray, drawn: np.ndarray) -> pl.Series:
    return pl.Series(ratings).scatter(np.flatnonzero(~drawn), None)


def labels(rows: int) -> int:
    return 1000 if rows > 10_000 else min(300, rows // 2)


def documents(folder: Path, rng: np.random.Generator, rows: int) -> None:
    _write(folder, _documents(rng, rows)[0])


def grouped_documents(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """With a key, flags, dates, three sources, authors of ten documents each, and two more raters."""
    columns, truth = _documents(rng, rows)
    drawn = columns["human"].is_not_null().to_numpy()
    columns |= {name: _rated(truth ^ (rng.random(rows) < 0.1), drawn) for name in ("second", "third")}
    columns |= {"id": rng.permutation(rows), "source": rng.integers(0, 3, rows), "author": np.arange(rows) // 10}
    columns |= {"large": columns["x1"] > 0, "fell": columns["x4"] > 0}
    _write(folder, columns | {"day": pl.Series(rng.integers(20_000, 20_400, rows)).cast(pl.Date)})
