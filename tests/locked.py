"""Small studies of each kind, whose outcomes arrive after the lock, and ways to handle them."""

import json
import os
import re
import shutil
import subprocess

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import prespec
from prespec.cli import main
from prespec.lock import chain
from studies import block, csv_text, write_study

ROWS = 48
IDS = [f"u{row:02}" for row in range(ROWS)]
_rng = np.random.default_rng(1)
_truth, _treated = _rng.normal(size=ROWS).round(2), _rng.integers(0, 2, ROWS)
FROZEN = {
    "id": IDS,
    "site": [f"s{row % 12}" for row in range(ROWS)],
    "d": _treated,
    "f_a": (_truth + 0.1).round(2),
    "f_b": (_truth + 3).round(2),
}
OUTCOMES = {"id": IDS, "y": _truth, "h": _treated ^ (np.arange(ROWS) % 7 == 0)}
DECLARED = (
    "key id",
    "frozen site: category",
    "frozen d: flag",
    "frozen f_a, f_b: number",
    'frozen fs = matching "f_*": number',
)
ANALYSES = {
    "compare": (
        "forecast f_a, f_b",
        "benchmark y",
        "noise gaussian 0.5",
        "dependence independent",
        "claim main: f_a beats f_b",
    ),
    "effect": (
        "outcome y",
        "treatment d",
        "controls f_a",
        "block site",
        "drift none",
        "learner ols",
        "claim main: estimate > -5",
    ),
    "measure": (
        "machine d",
        "human h",
        "audit random 30",
        "drift none",
        "estimate mean of label",
        "claim main: estimate > 0.01",
    ),
}
KINDS = list(ANALYSES)


class Study:
    def __init__(self, folder):
        self.folder, self.spec, self.lock = folder, folder / "study.prespec", folder / "study.lock"
        self.report = folder / "study-report"

    @classmethod
    def draft(cls, folder, kind="compare", *, one_file=False):
        folder.mkdir(exist_ok=True)
        outcome = "h: flag" if kind == "measure" else "y: number"
        if one_file:
            blocks = block('data units from "units.csv"', *DECLARED, outcome) + "cohort every from units\n"
        else:
            blocks = block('data units from "units.csv"', *DECLARED) + block(
                'data late from "late.csv"', "key id", outcome
            )
            blocks += "cohort every from units join late\n"
        prose = 'question "Which is closer?"\nconfidence 95%\nseed 1'
        write_study(folder, blocks + block(f"{kind} first on every", *ANALYSES[kind]), prose, units=csv_text(**FROZEN))
        study = cls(folder)
        study.kind, study.one_file, study.drawn = kind, one_file, IDS[:30]
        return study

    def arrive(self):
        columns = OUTCOMES | {
            "h": [h if key in self.drawn else None for key, h in zip(IDS, OUTCOMES["h"], strict=True)]
        }
        self.write(*(("units.csv", FROZEN | columns) if self.one_file else ("late.csv", columns)))

    def register(self):
        self.ok("lock")
        if self.kind == "measure":
            self.drawn = self.api.sample(self.folder / "sheet.csv")
        return self

    def finish(self):
        self.arrive()
        self.ok("run")
        return self

    def copy(self, folder):
        other = Study(shutil.copytree(self.folder, folder))
        other.kind, other.one_file, other.drawn = self.kind, self.one_file, self.drawn
        return other

    @property
    def api(self):
        return prespec.load(self.spec)

    @property
    def results(self):
        return json.loads((self.report / "results.json").read_text(encoding="utf-8"))

    @property
    def registration(self):
        return self.results["registration"]

    @property
    def html(self):
        return (self.report / "report.html").read_text(encoding="utf-8")

    @property
    def entries(self):
        return chain.read(self.lock).entries

    def command(self, name, *words):
        words = (self.report, *words) if name == "verify" else words
        return CliRunner().invoke(main, list(map(str, [name, self.spec, *words])), catch_exceptions=False)

    def ok(self, name, *words):
        done = self.command(name, *words)
        assert done.exit_code == 0, done.output
        return done.output

    def refused(self, name, *words, code=3):
        done = self.command(name, *words)
        assert done.exit_code == code, done.output
        return " ".join(done.stderr.split())

    def amend(self, reason="A correction."):
        return self.ok("amend", "--reason", reason)

    def write(self, name, columns):
        (self.folder / name).write_text(csv_text(**columns))

    def edit(self, name, pattern, replacement, count=1):
        path = self.folder / name
        text, found = re.subn(pattern, replacement, path.read_text(encoding="utf-8"), count=count)
        assert found
        path.write_bytes(text.encode())

    def set(self, name, column, value, *keys):
        header, *rows = (line.split(",") for line in (self.folder / name).read_text().splitlines())
        for row in (row for row in rows if row[0] in keys):
            row[header.index(column)] = str(value)
        (self.folder / name).write_text("".join(",".join(row) + "\n" for row in (header, *rows)))

    def rewrite(self, *entries):
        """Write a lock of these entries, with every digest made right."""
        out = []
        for entry in entries:
            linked = replace(entry, previous=out[-1].digest if out else None)
            out.append(replace(linked, digest=linked.computed_digest()))
        self.lock.write_bytes(msgspec.json.encode(chain.Lock("prespec-lock/2", tuple(out))))

    def git(self, *words):
        if not shutil.which("git"):
            pytest.skip("git is not on PATH")
        settings = ["-c", "user.name=Author", "-c", "user.email=author@example.org"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", *settings, *map(str, words)]
        return subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, check=True).stdout

    def commit(self):
        if not (self.folder / ".git").exists():
            self.git("init")
        self.git("add", ".")
        self.git("commit", "--allow-empty", "-m", "Save")
        return self

    def clone(self, folder, *options):
        self.git("clone", *options, self.folder.as_uri(), folder)
        return Study(folder)
