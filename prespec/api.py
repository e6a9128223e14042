"""The Python API. The numerical libraries are imported only when a study runs."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from msgspec.structs import replace

from prespec.extras import require
from prespec.listing import listed
from prespec.outcome import Outcome
from prespec.progress import progress_bar
from prespec.version import VERSION
from prespec_compiler.compiler import MAX_SPEC_SIZE, compile_spec
from prespec_compiler.diagnostics import Code, Diagnostic, PrespecError, did_you_mean, listing, refusal, render
from prespec_compiler.plan import Plan
from prespec_runtime.libraries import require_libraries
from prespec_runtime.results.cautions import Caution, merged
from prespec_runtime.results.study import Provenance

if TYPE_CHECKING:
    import polars as pl
    from distributed import Client

    from prespec.lock.registry import Registry
    from prespec_runtime.context import Context
    from prespec_runtime.prospects import Prospects
    from prespec_runtime.rehearsal.record import Rehearsal
    from prespec_runtime.tables.typed import Held
    from prespec_runtime.workers import Workers


class ArrowStream(Protocol):
    """A pandas, polars or Arrow frame."""

    def __arrow_c_stream__(self) -> object: ...


StrPath = str | os.PathLike[str]
Frame: TypeAlias = "ArrowStream | pl.LazyFrame | Mapping[str, Any]"
Data: TypeAlias = "Mapping[str, StrPath | Frame] | None"
Scheduler: TypeAlias = "str | Client | None"
"""A Dask scheduler's address, or a client of one. Without it the work stays on this machine."""
RUNS = 500


class SpecError(PrespecError):
    """Every independent fault in a spec, with the text that they point into."""

    def __init__(self, path: Path, source: str, diagnostics: tuple[Diagnostic, ...]) -> None:
        super().__init__(*diagnostics)
        self.path, self.source = path, source

    def __str__(self) -> str:
        return str(Checked(self.path, self.source, self.diagnostics))

    def __reduce__(self) -> tuple[Any, ...]:
        return SpecError, (self.path, self.source, self.diagnostics)


class Registered(NamedTuple):
    digest: str
    outcomes_present: bool
    document: Path
    not_estimable: tuple[str, ...] = ()
    """A line for each analysis or subgroup that the frozen columns show will not be estimable."""
    cautions: tuple[Caution, ...] = ()
    """What already weakens the registration."""


class Amended(NamedTuple):
    digest: str
    outcomes_present: bool
    changes: tuple[str, ...]
    not_estimable: tuple[str, ...] = ()
    cautions: tuple[Caution, ...] = ()


@dataclass(frozen=True)
class Checked:
    """A spec's errors or, if it has none, its advice. It prints as `prespec check` does."""

    path: Path
    source: str = field(repr=False)
    diagnostics: tuple[Diagnostic, ...]

    def __bool__(self) -> bool:
        """Whether the spec has no error."""
        return not any(diagnostic.is_error for diagnostic in self.diagnostics)

    def __str__(self) -> str:
        return "\n".join(render(diagnostic, self.source, str(self.path)) for diagnostic in self.diagnostics)


@dataclass(frozen=True, repr=False)
class Spec:
    """A spec that has passed every check."""

    path: Path
    source: str
    content: bytes
    """The spec as it was given."""
    plan: Plan
    advice: tuple[Diagnostic, ...]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def provenance(self) -> Provenance:
        return self._provenance_of(self.plan)

    def _provenance_of(self, plan: Plan) -> Provenance:
        """`plan` is the spec's own, or the locked one that it rewords."""
        from prespec.environment import environment

        return Provenance(VERSION, self.path.name, self.sha256, plan.digest(), listed(self.source), dict(environment()))

    def __repr__(self) -> str:
        return f"<Spec {self.plan.study.title!r}: {listing([call.name for call in self.plan.analyses], '')}>"

    def run(self, data: Data = None, *, progress: bool = False, scheduler: Scheduler = None) -> Outcome:
        """Run the study. `data` gives files or frames for the tables that it names; `progress` shows a bar.

        A locked study is held to its lock, and its first run adds the digests of the outcomes to it.
        """
        from prespec.lock.inputs import Inputs
        from prespec.lock.standing import standing
        from prespec_runtime.executor import execute

        require_libraries(self.plan)
        with self._registry(data, scheduler, progress) as registry:
            context = registry.context
            registry.require_plan()
            with registry.holding(inputs := Inputs.read(registry.plan, context)):
                results = execute(registry.plan, context, self._provenance_of(registry.plan_as_locked), inputs.tables)
            before = registry.lock
            registry.record_run(inputs, results)
            results = replace(results, registration=standing(registry, inputs, results))
        return Outcome.of(results, context, self.source, added_to_lock=registry.lock is not before)

    def check_data(self, data: Data = None, *, scheduler: Scheduler = None) -> list[str]:
        """Validate the data and say how they were read. No outcome is computed or shown."""
        from prespec_runtime.inspection import inspect_data

        with self._context(data, scheduler) as context:
            return inspect_data(self.plan, context)

    def verify(
        self,
        folder: StrPath,
        data: Data = None,
        *,
        signers: StrPath | None = None,
        roots: StrPath | None = None,
        require_blind: bool = False,
        scheduler: Scheduler = None,
    ) -> list[str]:
        """Check a run's output against this spec, its lock and its data. Says what was checked, or raises `VerificationError`.

        With `require_blind`, any caution about the registration is a failure.
        """
        from prespec.lock.audit import checked_evidence
        from prespec.verification import verify

        require_libraries(self.plan)
        with self._registry(data, scheduler) as registry:
            checked = verify(
                registry, self._provenance_of(registry.plan_as_locked), Path(folder), require_blind=require_blind
            )
        return checked + checked_evidence(registry, _optional(signers), _optional(roots))

    def prospects(self, data: Data = None) -> "Prospects":
        """Whether the targets can be met, from frozen columns and `planning` values."""
        from prespec_runtime.planning import prospects

        with self._context(data) as context:
            return prospects(self.plan, context)

    def rehearse(
        self, data: Data = None, *, runs: int = RUNS, progress: bool = False, scheduler: Scheduler = None
    ) -> "Rehearsal":
        """Run the analyses on simulated outcomes."""
        from prespec_runtime.rehearsal.rehearse import rehearse

        require_libraries(self.plan)
        with self._context(data, scheduler, progress) as context:
            return rehearse(self.plan, context, runs)

    def lock(
        self,
        data: Data = None,
        *,
        sign: StrPath | None = None,
        timestamp: str | None = None,
        scheduler: Scheduler = None,
    ) -> Registered:
        """Register the plan and the frozen values in NAME.lock. `sign` is an SSH key, and `timestamp` an authority's URL."""
        from prespec.lock.registry import Evidence

        with self._registry(data, scheduler) as registry:
            document, not_estimable = registry.register(Evidence(_optional(sign), timestamp))
        head = registry.required().head
        return Registered(head.digest, head.outcomes_present, document, tuple(not_estimable), _cautions(registry))

    def amend(
        self,
        reason: str,
        data: Data = None,
        *,
        sign: StrPath | None = None,
        timestamp: str | None = None,
        scheduler: Scheduler = None,
    ) -> Amended:
        """Add what has changed to the lock."""
        from prespec.lock.registry import Evidence

        with self._registry(data, scheduler) as registry:
            not_estimable = registry.amend(reason, Evidence(_optional(sign), timestamp))
        head = registry.required().head
        changes = tuple(map(str, head.changes))
        return Amended(head.digest, head.outcomes_present, changes, tuple(not_estimable), _cautions(registry))

    def diff(self, revision: str | None = None, data: Data = None, *, scheduler: Scheduler = None) -> list[str]:
        """The changes in meaning since the lock, or since a git revision."""
        from prespec.lock.revisions import since_lock, since_revision

        with self._registry(data, scheduler) as registry:
            return since_lock(registry) if revision is None else since_revision(registry, self.path, revision)

    def bundle(
        self,
        folder: StrPath,
        archive: StrPath,
        data: Data = None,
        *,
        with_data: bool = False,
        with_certificate: bool = False,
        scheduler: Scheduler = None,
    ) -> list[str]:
        """Verify a run's output, and put it in a zip file with the spec and the lock. Gives the names in the archive.

        The certificate has values for single units, so it goes in only `with_data` or `with_certificate`.
        """
        from prespec.bundle import write_bundle

        self.verify(folder, data, scheduler=scheduler)
        with self._context(data) if with_data else nullcontext() as context:
            return write_bundle(
                self.plan,
                self.path,
                self.content,
                Path(folder),
                Path(archive),
                context,
                with_certificate=with_certificate,
            )

    def sample(
        self,
        sheet: StrPath,
        analysis: str | None = None,
        show: Sequence[str] = (),
        data: Data = None,
        *,
        scheduler: Scheduler = None,
    ) -> list[str]:
        """Draw a `measure` analysis's audit, write the raters' sheet as .xlsx or .csv, and give the keys that were drawn."""
        from prespec.sampling import sample

        with self._registry(data, scheduler) as registry:
            return sample(registry, str(self.path), Path(sheet), analysis, show)

    @contextmanager
    def _registry(self, data: Data, scheduler: Scheduler, progress: bool = False) -> "Iterator[Registry]":
        from prespec.lock.registry import Registry

        with self._context(data, scheduler, progress) as context:
            yield Registry.of(self.plan, self.path, context)

    @contextmanager
    def _context(self, data: Data, scheduler: Scheduler = None, progress: bool = False) -> "Iterator[Context]":
        from prespec.lock.earlier_releases import keeps_points
        from prespec_runtime.context import Context
        from prespec_runtime.workers import no_progress

        files, bar = self._files(data), progress_bar if progress else no_progress
        with _workers(scheduler) as workers:
            yield Context(self.path.parent, files, bar, workers=workers, keeps_points=keeps_points(self.path))

    def _files(self, data: Data) -> "dict[str, Path | Held]":
        tables = [table.name for table in self.plan.tables]
        if data is None:
            return {}
        if not isinstance(data, Mapping):
            remedy = f'Name its table: `data={{"{tables[0]}": ...}}`.'
            raise refusal(Code.TYPE, "`data` is not a dict of tables", remedy, place=str(self.path))
        for name in (str(name) for name in data if name not in tables):
            remedy = did_you_mean(name, tables) or f"The tables are {listing(tables)}."
            raise refusal(Code.UNKNOWN_NAME, f"the spec has no `data` block `{name}`", remedy, place=str(self.path))
        return {name: _source(name, given) for name, given in data.items()}


def _cautions(registry: "Registry") -> tuple[Caution, ...]:
    from prespec.lock.cautions import of_the_lock

    return tuple(merged(of_the_lock(registry.required())))


def _workers(scheduler: Scheduler) -> "AbstractContextManager[Workers]":
    if scheduler is None:
        from prespec_runtime.workers import Threads

        return nullcontext(Threads())
    require("distributed", "dask")
    from prespec_runtime.cluster import connected

    return connected(scheduler)


def _source(name: str, given: "StrPath | Frame") -> "Path | Held":
    if isinstance(given, str | os.PathLike):
        return Path(given)
    from prespec.frames import held

    return held(name, given)


def _optional(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def read_spec(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4 * MAX_SPEC_SIZE + 4)
    except OSError as error:
        raise refusal(
            Code.FILE, f"cannot read the spec: {error.strerror}", "Check the path.", place=str(path)
        ) from None


def load(path: StrPath) -> Spec:
    """Read and check a spec, or raise `SpecError`. No data file is opened."""
    return _compiled(Path(path), read_spec(Path(path)))


def parse(text: str, folder: StrPath = ".", *, name: str = "untitled") -> Spec:
    """Check a spec's text, or raise `SpecError`. It behaves as if it had been loaded from FOLDER/NAME.prespec."""
    return _compiled(Path(folder) / f"{name}.prespec", text.encode(errors="replace"))


def check(path: StrPath | None = None, *, text: str | None = None) -> Checked:
    """The diagnostics of a spec's file, or of its text. A faulty or unreadable spec raises nothing."""
    if (path is None) == (text is None):
        raise refusal(Code.VALUE, "`check` takes one spec", "Give either its path or `text=`.", place="prespec.check()")
    try:
        spec = parse(text or "") if path is None else load(path)
    except SpecError as error:
        return Checked(error.path, error.source, error.diagnostics)
    except PrespecError as error:
        return Checked(Path(path or ""), "", error.diagnostics)
    return Checked(spec.path, spec.source, spec.advice)


def _compiled(path: Path, raw: bytes) -> Spec:
    source, plan, diagnostics = compile_spec(raw.decode("utf-8-sig", errors="replace"))
    if plan is None:
        raise SpecError(path, source, diagnostics)
    return Spec(path, source, raw, plan, diagnostics)
