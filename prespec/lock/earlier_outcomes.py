"""Find a study's outcomes among the files of earlier commits."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from prespec.lock.chain import Trace
from prespec.lock.git import FileVersion, Repository
from prespec.lock.inputs import Inputs
from prespec.lock.outcomes import answer_tables, filled_answers
from prespec.lock.traces import undeclared_columns
from prespec_compiler.diagnostics import Code, PrespecError
from prespec_compiler.plan import ColumnSpec, ReadTable
from prespec_runtime.tables.partitions import is_in_table
from prespec_runtime.tables.shelf import read_early
from prespec_runtime.tables.table import Table


class EarlierOutcomes:
    def __init__(self, repository: Repository, inputs: Inputs) -> None:
        self.repository, self.inputs = repository, inputs

    def among(self, commits: set[str]) -> Iterator[Trace]:
        """For each table of outcomes, one file that these commits had of it."""
        files = {
            path: list({one.blob: one for one in versions if one.commit in commits and not one.is_link}.values())
            for path, versions in self.repository.versions.items()
        }
        files = {path: versions for path, versions in files.items() if versions}

        for call, answers in answer_tables(self.inputs.plan).items():
            own = {path for place in self._places(call) for path in _in_table(files, place)}
            found = self._in_place([one for path in sorted(own) for one in files[path]], call, answers)
            found = found or self._elsewhere({path: files[path] for path in files if path not in own}, call, answers)
            if found:
                yield Trace("outcomes_in_history", self.repository.name(found))

    def _places(self, call: ReadTable) -> set[Path]:
        """Where the spec says that the table is and where it was given, before and after any link."""
        context = self.inputs.context
        paths = [path for path in (context.folder / call.path, context.source(call)) if isinstance(path, Path)]
        return {place for path in paths for place in (path.resolve(), path.parent.resolve() / path.name)}

    def _in_place(self, versions: list[FileVersion], call: ReadTable, answers: list[ColumnSpec]) -> FileVersion | None:
        """A version at the table's own place with any outcome for one of the study's units."""
        for version, content in self.repository.contents(versions):
            try:
                with _scratch(content, version.path) as file:
                    if self._has_outcomes(self._read(file, call, answers), answers):
                        return version
            except PrespecError as error:
                if error.diagnostics[0].code != Code.HEADER:
                    self.repository.gaps.append(f"an earlier version of {self.repository.name(version)} is unreadable")
        return None

    def _has_outcomes(self, then: Table | None, answers: list[ColumnSpec]) -> bool:
        if then is None:
            return False
        if filled := filled_answers(then, answers):
            return self._has_our_units(then, _with_any(then, filled)) or self._has_new_keys_only(then, filled)

        call = next(call for call in self.inputs.plan.tables if call.name == then.call.name)
        trace = None if call.has_frozen else undeclared_columns(self.inputs.plan, then, answers)
        has_other_headers = trace is not None and trace.code == "other_headers"
        return has_other_headers and self._has_our_units(then, _frame(then, list(then.call.key)))

    def _has_new_keys_only(self, then: Table, filled: list[str]) -> bool:
        """Whether the study's outcomes are these very values, in any order. Two sets of flags could be so by chance."""
        now = self.inputs.tables.get(then.call.name)
        if not isinstance(now, Table) or not set(filled) <= now.values.keys():
            return False
        theirs, ours = (_with_any(table, filled).select(filled).sort(filled) for table in (then, now))
        return 2 * theirs.n_unique() > max(theirs.height, 4) and theirs.equals(ours)

    def _elsewhere(
        self, files: dict[Path, list[FileVersion]], call: ReadTable, answers: list[ColumnSpec]
    ) -> FileVersion | None:
        """A version with the study's own outcomes, which can be told only once those are there."""
        now, source = self.inputs.tables.get(call.name), self.inputs.context.source(call)
        if not isinstance(now, Table) or not filled_answers(now, answers):
            return None

        same_bytes = self.repository.blobs_of(source) if isinstance(source, Path) and files else set()
        if copy := next((one for versions in files.values() for one in versions if one.blob in same_bytes), None):
            return copy

        places = self._places(call)
        stems = {_stem(place) for place in places}
        folders = {self.inputs.context.folder.resolve(), *(place.parent for place in places)}
        namesakes = [one for path in files if _stem(path) in stems and _is_data(path) for one in files[path]]
        neighbours = [files[path][0] for path in files if path.parent in folders and _is_data(path)]
        for version, content in self.repository.contents(list(dict.fromkeys([*namesakes, *neighbours]))):
            try:
                with _scratch(content, version.path) as file:
                    then = self._read(file, call, answers)
                    if then and _has_same_values(then, now, filled_answers(then, answers)):
                        return version
            except PrespecError:  # Some other table.
                continue
        return None

    def _read(self, file: Path, call: ReadTable, answers: list[ColumnSpec]) -> Table | None:
        """The keys and the outcomes alone, since the other columns may have been different then."""
        keys = [spec for spec in call.columns if spec.name in call.key]
        spread = [spec for spec in call.columns if call.spread and spec not in (*keys, *answers)]
        columns = tuple(dict.fromkeys(replace(spec, range=None) for spec in (*keys, *answers, *spread)))
        call = replace(call, columns=columns, declared_conventions=replace(call.conventions, keep_all_rows=True))
        context = self.inputs.context.with_files({call.name: file})
        try:
            table = read_early(call, context)
        except PrespecError:
            # A folder's key may be in the names of its files, and an earlier file may repeat a key.
            table = read_early(replace(call, key=(), spread=None, columns=tuple(answers)), context)
        return table if isinstance(table, Table) else None

    def _has_our_units(self, then: Table, rows: pl.DataFrame) -> bool:
        """Whether a row is that of a unit in this study, as far as keys can tell. A pilot's are not."""
        if not (key := list(then.call.key)):
            return True
        tables = [table for table in self.inputs.tables.values() if set(key) <= table.specs.keys()]
        if not tables:  # The study has no units yet. Its run will ask again.
            return False
        ours = [_frame(table, key) for table in tables if isinstance(table, Table)]
        return not ours or any(not rows.join(units, on=key, how="semi").is_empty() for units in ours)


@contextmanager
def _scratch(content: bytes, like: Path) -> Iterator[Path]:
    """A file with this content, named so that it is read in the same format."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / f"earlier{''.join(like.suffixes)}"
        file.write_bytes(content)
        yield file


def _in_table(paths: Iterable[Path], place: Path) -> list[Path]:
    start = re.split(r"[*?]", str(place))[0]
    return [path for path in paths if str(path).startswith(start) and is_in_table(path, place)]


def _stem(path: Path) -> str:
    return path.name.partition(".")[0].lower()


def _is_data(path: Path) -> bool:
    return is_in_table(path, path.parent)


def _has_same_values(then: Table, now: Table, filled: list[str]) -> bool:
    """Whether the two agree on every unit that they share, and share too many for another study to do so by chance."""
    if not filled or not set(filled) <= now.values.keys():
        return False
    theirs, ours, key = _with_any(then, filled), _with_any(now, filled), list(then.call.key)
    if not key:
        return theirs.equals(ours.select(filled))

    shared = theirs.join(ours, on=key, how="semi")
    same = shared.join(ours, on=[*key, *filled], how="semi", nulls_equal=True)
    is_most = 2 * shared.height > min(theirs.height, ours.height)
    return same.height == shared.height and is_most and shared.select(filled).n_unique() > 1


def _frame(table: Table, columns: list[str]) -> pl.DataFrame:
    return pl.DataFrame({name: table.values[name] for name in columns})


def _with_any(table: Table, filled: list[str]) -> pl.DataFrame:
    """The keys and these columns, on the rows that have a value in any of them."""
    rows = _frame(table, [*table.call.key, *filled])
    return rows.filter(pl.any_horizontal(pl.col(name).is_not_null() for name in filled))
