"""What a measurement is held to. A target gives its figure in words, and whether it is met: None if it only informs."""

import json
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from harness import Cost
from speed import jobs, rivals


class Measured(NamedTuple):
    spec: Path
    rows: int
    ours: Cost
    call: float | None
    """Seconds for the API call, in a process that has done its imports."""
    rival: str
    theirs: Cost


class Target(NamedTuple):
    words: str
    judge: Callable[[Measured], tuple[str, bool | None]]
    timed: bool = False


def faster(times: float) -> Target:
    def judge(m: Measured) -> tuple[str, bool]:
        ratio = m.theirs.seconds / m.ours.seconds
        return f"{ratio:.1f}x as fast as {m.rival}", ratio >= times

    return Target("No slower" if times == 1 else f"{times}x faster", judge, timed=True)


def within(times: float) -> Target:
    def judge(m: Measured) -> tuple[str, bool]:
        ratio = m.ours.seconds / m.theirs.seconds
        return f"{ratio:.2f}x as long as {m.rival}", ratio <= times

    return Target(f"Within {times}x the time", judge, timed=True)


def memory_share(share: float) -> Target:
    def judge(m: Measured) -> tuple[str, bool]:
        ratio = m.ours.megabytes / m.theirs.megabytes
        return f"{ratio:.0%} of that of {m.rival}", ratio <= share

    return Target(f"Within {share:.0%} of the memory", judge)


def under(megabytes: int) -> Target:
    return Target(f"Under {megabytes:,} MB", lambda m: (f"{m.ours.megabytes:,.0f} MB", m.ours.megabytes < megabytes))


def _finding(m: Measured) -> dict:
    return json.loads((jobs.output(m.spec) / "results.json").read_text())["analyses"]["a"]


def _risk_gap(m: Measured) -> float:
    return max(1 - model["attained_upper"] / model["upper"] for model in _finding(m)["models"].values())


def _certificate(m: Measured) -> tuple[str, None]:
    """The widest gaps: of a difference's end, as a share of its interval, and of a greatest risk, of itself."""
    loose = [
        abs(pair[end] - pair[f"attained_{end}"]) / (pair["upper"] - pair["lower"])
        for pairs in _finding(m)["pairs"].values()
        for pair in pairs.values()
        for end in ("lower", "upper")
        if not pair[f"exact_{end}"]
    ]
    size = (jobs.output(m.spec) / "certificate.json").stat().st_size / 1e6
    return f"{size:.0f} MB; gaps of {max(loose, default=0):.1g} in differences, {_risk_gap(m):.1g} in risk", None


def _fit(m: Measured) -> tuple[str, bool]:
    found = _finding(m)
    ours, theirs = np.array([found["treatment_r2"], found["outcome_r2"]]), np.loadtxt(f"{rivals.table(m.spec)}.r2")
    return f"R² {ours.round(4)} against {theirs.round(4)}", bool((ours >= theirs).all())


def _lock_size(m: Measured) -> tuple[str, bool]:
    size = m.spec.with_suffix(".lock").stat().st_size
    return f"{size / 1000:.1f} kB", size <= 100_000


def _warm_call(m: Measured) -> tuple[str, bool]:
    from peers.ppi_ols import arrays, interval

    columns = arrays(pl.read_csv(rivals.table(m.spec), schema_overrides={"human": pl.Float64}))
    calls = jobs.on_arrays("measure").call(m.spec), lambda: interval(*columns)
    ours, theirs = (min(timeit.repeat(call, number=1, repeat=2)) for call in calls)
    return f"{ours:.3f} s against {theirs:.2f} s, {theirs / ours:.1f}x", theirs >= 10 * ours


CERTIFICATE = Target("The certificate", _certificate)
CLOSES = Target("Greatest risk within 1e-6", lambda m: (f"{_risk_gap(m):.1g}", _risk_gap(m) <= 1e-6))
FITS_AS_WELL = Target("As good a fit", _fit)
SMALL_LOCK = Target("A lock under 100 kB", _lock_size)
WARM_CALL = Target("A warm call 10x faster", _warm_call)
