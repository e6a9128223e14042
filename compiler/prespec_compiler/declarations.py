"""The blocks of a spec and the scope of each, as the passes found them."""

from collections import defaultdict
from dataclasses import dataclass, field

from prespec_compiler.clauses import Body
from prespec_compiler.cohorts import Cohort
from prespec_compiler.scope import Scope
from prespec_compiler.statements import ANALYSES
from prespec_grammar.syntax import Block


@dataclass
class Declarations:
    bodies: defaultdict[str, list[Body]] = field(default_factory=lambda: defaultdict(list))
    """Every block whose header parses, by its kind."""
    rows: dict[str, Body] = field(default_factory=dict)
    """Tables and cohorts, by name."""
    cohorts: dict[str, Cohort] = field(default_factory=dict)
    """What each of those names stands for."""

    def body_of(self, block: Block) -> Body | None:
        return next((body for bodies in self.bodies.values() for body in bodies if body.header is block.header), None)

    def scope_of(self, body: Body) -> Scope:
        """The columns that the block's statements can name."""
        if body.kind not in ("data", "cohort", *ANALYSES):
            return Scope()
        cohort = self.cohorts.get(body.header_name(1 if body.kind in ANALYSES else 0).name)
        return cohort.scope if cohort else Scope(complete=False)
