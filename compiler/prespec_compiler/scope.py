"""The columns that a block can see, and what each is made from."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from prespec_compiler.findings import Findings
from prespec_compiler.plan import ColumnSpec
from prespec_compiler.terms import Term, ValueType
from prespec_grammar.syntax import Name, Span


@dataclass
class Symbol:
    """A declared column, which has a `spec`, or a `let`. Without a type its declaration is at fault: say no more."""

    name: str
    span: Span
    type: ValueType | None
    table: str = ""
    spec: ColumnSpec | None = None
    value: Term | None = None
    inputs: tuple[str, ...] = ()
    """The columns in a `let`'s expression, or the members of a group that are also declared by name."""
    used: bool = False

    @property
    def is_group(self) -> bool:
        return self.spec is not None and self.spec.pattern is not None

    @property
    def unfrozen(self) -> bool:
        return self.spec is not None and not self.spec.frozen


@dataclass
class Scope:
    symbols: dict[str, Symbol] = field(default_factory=dict)
    looked_up_by: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each joined table, the columns that choose its row."""
    doubtful: set[str] = field(default_factory=set)
    """Words on lines that could not be parsed. Any of them may be a column."""
    complete: bool = True

    def resolve(self, name: Name, findings: Findings) -> Symbol | None:
        symbol = self.symbols.get(name.name)
        if symbol is None:
            if self.complete and name.name not in self.doubtful:
                findings.unknown("column", name, self.symbols, "Declare it in a `data` block, as in `x: number`.")
            return None
        symbol.used = True
        return symbol if symbol.type else None

    def ancestry(self, names: Iterable[str], *, through_joins: bool = True) -> dict[str, str | None]:
        """Every column that these depend on, nearest first, each with the column through which it was reached."""
        reached: dict[str, str | None] = dict.fromkeys(name for name in names if name in self.symbols)
        queue = deque(reached)
        while queue:
            symbol = self.symbols[queue.popleft()]
            for name in symbol.inputs + (self.looked_up_by.get(symbol.table, ()) if through_joins else ()):
                if name not in reached and name in self.symbols:
                    reached[name] = symbol.name
                    queue.append(name)
        return reached

    def sources(self, names: Iterable[str]) -> list[Symbol]:
        """The declared columns whose values enter these."""
        return [self.symbols[name] for name in self.ancestry(names, through_joins=False) if self.symbols[name].spec]
