"""A small study in a git repository, for the tests of cautions."""

import subprocess

import prespec
from studies import csv_text

CONTEST = """prespec 1
study "Rainfall" { }
data guesses from "guesses.csv" {
  key town
  frozen near, far: number
}
data rain from "rain.csv" {
  key town
  mm: number
}
cohort towns from guesses join rain
compare contest on towns {
  forecast near, far
  benchmark mm
  noise gaussian 0.3
  dependence independent
  claim closer: near beats far
}
"""
TOWNS = [f"town{number}" for number in range(12)]


class Study:
    def __init__(self, folder, name="study", text=CONTEST):
        folder.mkdir(exist_ok=True)
        self.folder, self.path = folder, folder / f"{name}.prespec"
        self.report = folder / f"{name}-report"
        self.path.write_text(text)
        self.write("guesses.csv", town=TOWNS, near=range(12), far=range(2, 14))

    def write(self, name, **columns):
        (self.folder / name).write_text(csv_text(**columns))

    def rain(self, name="rain.csv", header="mm", towns=TOWNS, shift=0.25):
        self.write(name, town=towns, **{header: [number + shift for number in range(12)]})

    def git(self, *words):
        who = "-c", "user.name=Author", "-c", "user.email=author@example.org"
        subprocess.run(["git", *who, *map(str, words)], cwd=self.folder, check=True, capture_output=True)

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "Step")

    @property
    def spec(self):
        return prespec.load(self.path)

    def run(self):
        """Whether it is blind, and the codes of its cautions."""
        outcome = self.spec.run()
        outcome.save(self.report)
        registration = outcome.results.registration
        return registration.blind, [caution.code for caution in registration.cautions]

    def finish(self, **rain):
        self.spec.lock()
        self.commit()
        self.rain(**rain)
        found = self.run()
        self.commit()
        return found

    def verify(self, **options):
        return "\n".join(self.spec.verify(self.report, **options))
