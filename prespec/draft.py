"""Write the spec of one analysis, and the table that it reads, from a function's arguments."""

from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from prespec.api import Spec, parse
from prespec.frames import named_columns, series, side_by_side
from prespec.outcome import Outcome
from prespec_compiler.diagnostics import Code, PrespecError, did_you_mean, listing, refusal
from prespec_compiler.terms import show_name
from prespec_runtime.context import Context
from prespec_runtime.executor import execute
from prespec_runtime.tables.typed import Held


class Draft:
    """Arguments of None write nothing. Whether the statements make sense together is for the compiler to say."""

    def __init__(self, kind: str, types: Mapping[str, str] | None = None) -> None:
        self.kind, self.place, self.types = kind, f"prespec.{kind}()", types or {}
        self._values: dict[str, Any] = {}
        self._declarations: list[str] = []
        self._statements: list[str] = []

    def say(self, *words: str | None) -> None:
        if None not in words:
            self._statements.append(" ".join(filter(None, words)))

    def column(self, name: str, values: Any, kind: str | None = "number", *, frozen: bool = False) -> str | None:
        """Declare a column, and give its name. With a `kind` of None, the type follows that of the values."""
        if values is None:
            return None
        if not name or name != name.strip() or not name.isprintable() or "`" in name:
            raise self.refusal(f"{name!r} cannot name a column", "Use printable text without backticks or padding.")
        declared = self.types.get(name)
        while name.casefold() in {*map(str.casefold, self._values), "label"}:
            name += "_"
        self._values[name], dtype = values, series(name, values).dtype
        if kind is None:
            is_text = (
                isinstance(dtype, pl.String | pl.Categorical | pl.Enum)
                or str(getattr(values, "dtype", "")) == "category"
            )
            kind = "category" if is_text else "number"
        kind = self.line(declared) if declared else "flag" if kind == "number" and dtype == pl.Boolean else kind
        self._declarations.append(f"{'frozen ' * frozen}{show_name(name)}: {kind}")
        return show_name(name)

    def columns(self, role: str, table: Any, kind: str | None = "number", *, frozen: bool = False) -> str | None:
        """Several columns: those of a dict, a frame or a matrix, or just one."""
        if table is None:
            return None
        if isinstance(table, np.ndarray) and table.ndim == 2:
            table = {f"{role}_{at}": column for at, column in enumerate(table.T, 1)}
        named = named_columns(self.place, table)
        items = [(role, table)] if named is None else named.items()
        return (
            ", ".join(filter(None, (self.column(name, values, kind, frozen=frozen) for name, values in items))) or None
        )

    def value(self, name: str, given: Any) -> str | None:
        """A number, or a column of them."""
        return self.number(name, given) if isinstance(given, Real) else self.column(name, given)

    def number(self, name: str, given: Any) -> str | None:
        if given is not None and (
            isinstance(given, bool) or not isinstance(given, Real) or not np.isfinite(float(given))
        ):
            raise self.refusal(f"`{name}` is not a finite number", "Give one number.")
        return None if given is None else str(given)

    def pair(self, name: str, given: Any) -> str | None:
        if given is None:
            return None
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise self.refusal(f"`{name}` is not a pair", "Give (low, high), each a number or an array.")
        return f"[{self.value(f'{name}_low', given[0])}, {self.value(f'{name}_high', given[1])}]"

    def choice(self, name: str, given: Any, alone: Sequence[str], valued: Sequence[str] = ()) -> tuple[str, Any]:
        """A word, or a word and its value."""
        if isinstance(given, str) and given in alone:
            return given, None
        is_pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], str)
        if is_pair and given[0] in valued and given[1] is not None:
            return given[0], given[1]
        forms = [*(f'"{word}"' for word in alone), *(f'("{word}", ...)' for word in valued)]
        raise self.refusal(f"`{name}` has none of its forms", f"Give {listing(forms, last='or')}.")

    def line(self, text: str) -> str:
        if not isinstance(text, str) or not text.isprintable():
            raise self.refusal(f"{text!r} is not one line of text", "Write it as it would stand in a spec.")
        return text

    def refusal(self, message: str, remedy: str) -> PrespecError:
        return refusal(Code.VALUE, message, remedy, place=self.place)

    def run(self, weights: Any, by: Any, claims: Mapping[str, str] | None, confidence: float, seed: int) -> Outcome:
        frozen = self.kind == "compare"
        self.say("by", self.column("by", by, "category", frozen=frozen))
        for name, claim in (claims or {}).items():
            self.say(f"claim {show_name(self.line(name))}:", self.line(claim))
        weighted = self.column("weights", weights, frozen=frozen) or "equal"
        for name in self.types.keys() - self._values.keys():
            remedy = did_you_mean(name, self._values) or f"The columns are {listing(list(self._values))}."
            raise self.refusal(f"`types` names `{name}`, which is not a column", remedy)
        frame = side_by_side(self.place, self._values)
        study = [f"confidence {self._percent(confidence)}%", f"seed {self.number('seed', seed)}"]
        blocks = {
            f'study "A direct call of {self.kind}"': study,
            # Arrays have no headings or summaries, and their caller has no way to vouch for a value.
            'data arrays from "arrays.csv"': ["keep all rows", *self._declarations],
            "cohort rows from arrays": [f"weights {weighted}"],
            f"{self.kind} {self.kind} on rows": self._statements,
        }
        text = "".join(f"\n{head} {{\n  " + "\n  ".join(lines) + "\n}\n" for head, lines in blocks.items())
        return _without_lock(parse(f"prespec 1\n{text}", name=self.kind), frame)

    def _percent(self, confidence: float) -> str:
        if not isinstance(confidence, Real) or not 0 < confidence < 1:
            raise self.refusal("`confidence` is not between 0 and 1", "Write 95% as 0.95.")
        return f"{100 * float(confidence):.13g}"


def _without_lock(spec: Spec, frame: pl.DataFrame) -> Outcome:
    """A direct call belongs to no study, so a lock in the working folder has no bearing on it."""
    context = Context(Path(), {"arrays": Held("arrays", frame)})
    results = execute(spec.plan, context, spec.provenance)
    return Outcome.of(results, context, spec.source)
