"""What is timed: each command, the API call that does the same, and what must be in place before either."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import prespec
from harness import PRESPEC
from speed import arrays, draws

Command = Callable[[Path], list[object]]
Call = Callable[[Path], Callable[[], object]]
REHEARSALS = 20


class Job(NamedTuple):
    """Each field takes the spec's path. `call` returns what is timed, so that it can read its arguments first."""

    command: Command
    call: Call | None = None
    prepare: Callable[[Path], object] = lambda spec: None


def output(spec: Path) -> Path:
    return spec.with_name(f"{spec.stem}-report")


def _command(name: str, *options: object) -> Command:
    return lambda spec: [*PRESPEC, name, spec, *(own(spec) if callable(own) else own for own in options)]


def _method(name: str, *arguments: object, **options: object) -> Call:
    def call(spec: Path) -> Callable[[], object]:
        given = [own(spec) if callable(own) else own for own in arguments]
        return partial(getattr(prespec.load(spec), name), *given, **options)

    return call


def _beside(name: str) -> Callable[[Path], Path]:
    return lambda spec: spec.with_name(name)


def _clear(spec: Path) -> None:
    """Leave the spec and its data alone in their folder."""
    for path in spec.parent.iterdir():
        if path.is_file() and path != spec and path.suffix != ".csv":
            path.unlink()


def _change_after_lock(spec: Path) -> None:
    _clear(spec)
    prespec.load(spec).lock()
    spec.write_text(spec.read_text().replace('study "', 'study "Again, '))


def _run(spec: Path) -> None:
    if not output(spec).exists():
        prespec.load(spec).run().save(output(spec))


def _run_and_clear(spec: Path) -> None:
    _run(spec)
    _clear(spec)


def on_arrays(method: str) -> Job:
    file = _beside(draws.FILE)
    return Job(
        lambda spec: [sys.executable, arrays.__file__, method, file(spec)], lambda spec: arrays.call(method, file(spec))
    )


_SHEET, _ARCHIVE = _beside("audit.xlsx"), _beside("bundle.zip")
CHECK = Job(_command("check"), lambda spec: partial(prespec.check, spec))
FMT = Job(_command("fmt"))
COMPILE = Job(_command("compile"), lambda spec: partial(prespec.load, spec))
CHECK_DATA = Job(_command("check", "--data"), _method("check_data"))
PLAN = Job(_command("plan"), _method("prospects"))
REHEARSE = Job(_command("rehearse", "--runs", REHEARSALS), _method("rehearse", runs=REHEARSALS))
SAMPLE = Job(_command("sample", "--out", _SHEET), _method("sample", _SHEET), _clear)
LOCK = Job(_command("lock"), _method("lock"), _clear)
AMEND = Job(_command("amend", "--reason", "A new title."), _method("amend", "A new title."), _change_after_lock)
DIFF = Job(_command("diff"), _method("diff"), _change_after_lock)
RUN = Job(_command("run"), _method("run"))
RUN_LOCKED = RUN._replace(prepare=lambda spec: spec.with_suffix(".lock").exists() or prespec.load(spec).lock())
REPORT = Job(lambda spec: [*PRESPEC, "report", output(spec)], prepare=_run)
VERIFY = Job(_command("verify", output), _method("verify", output), _run)
BUNDLE = Job(_command("bundle", "--out", _ARCHIVE), _method("bundle", output, _ARCHIVE), _run_and_clear)
