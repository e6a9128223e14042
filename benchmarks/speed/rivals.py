"""What a job is timed beside: a peer, or a process that does the least that the job must do."""

import sys
from pathlib import Path
from typing import NamedTuple

from harness import peer
from speed import draws, jobs


class Rival(NamedTuple):
    name: str
    command: jobs.Command


def table(spec: Path) -> Path:
    """The drawn file itself, which studies share, so that a rival runs once for all of them."""
    return spec.parents[1] / draws.FILE


def _peer(name: str, script: str, *arguments: str) -> Rival:
    return Rival(name, lambda spec: peer(script, table(spec), *arguments))


def cvxpy(family: str) -> Rival:
    return _peer("cvxpy", "plain_cvxpy.py", family)


def double_ml(learner: str) -> Rival:
    return _peer("DoubleML", "double_ml.py", learner)


def ppi_py(estimate: str) -> Rival:
    return _peer("ppi_py", "ppi_ols.py", estimate)


def _even_blocks(spec: Path) -> list[object]:
    (even := spec.with_stem("even")).write_text(spec.read_text().replace("block uneven", "block block"))
    return jobs.RUN.command(even)


_READ = "import sys, polars; polars.read_csv(sys.argv[1])"
_READ_EARLY = """
import sys, prespec
from prespec_runtime.context import Context
from prespec_runtime.tables.shelf import read_tables
spec = prespec.load(sys.argv[1])
read_tables(spec.plan, Context(spec.path.parent, {}), early=True)
"""
ARCH = _peer("arch", "arch_mcs.py")
POLARS = Rival("polars", lambda spec: [sys.executable, "-c", _READ, table(spec)])
IMPORTS = Rival("importing lark and click", lambda spec: [sys.executable, "-c", "import lark, click"])
READING = Rival("prespec's reading", lambda spec: [sys.executable, "-c", _READ_EARLY, spec])
CHECK = Rival("`check`", jobs.CHECK.command)
EVEN_BLOCKS = Rival("even blocks", _even_blocks)
