"""The whole compiler: text in; a plan, or every independent fault, out."""

from collections.abc import Callable
from typing import NamedTuple

from prespec_compiler import syntax_faults
from prespec_compiler.analysis import claims_of
from prespec_compiler.clauses import Body
from prespec_compiler.cohorts import Cohort, lower_cohort, whole_table
from prespec_compiler.compare import lower_compare
from prespec_compiler.declarations import Declarations
from prespec_compiler.diagnostics import Code, Diagnostic, Label, listing
from prespec_compiler.effect import lower_effect
from prespec_compiler.findings import MAX_ERRORS, Findings, Ignored, TooManyErrors
from prespec_compiler.labels import check_labels
from prespec_compiler.measure import lower_measure
from prespec_compiler.plan import AnyAnalysis, BuildCohort, Plan, Study
from prespec_compiler.scope import Scope
from prespec_compiler.study import lower_study
from prespec_compiler.tables import Table, lower_table
from prespec_compiler.terms import number
from prespec_grammar.parser import ParsedLines, parse
from prespec_grammar.syntax import Broken, Name, Number, Spec, Statement

MAX_SPEC_SIZE = 500_000
_TOO_LONG = Diagnostic(
    Code.LIMIT,
    f"a spec may have at most {MAX_SPEC_SIZE:,} characters",
    (Label((0, 0)),),
    remedy="Check that this file is the spec. Data belong in data files.",
)

LOWERINGS: dict[str, Callable[[str, Body, Cohort], AnyAnalysis]] = {
    "compare": lower_compare,
    "effect": lower_effect,
    "measure": lower_measure,
}


class Compilation(NamedTuple):
    source: str
    """The text that the diagnostics' spans point into."""
    plan: Plan | None
    diagnostics: tuple[Diagnostic, ...]
    """The errors or, if there is a plan, the advice."""


class Survey(NamedTuple):
    """What an editor needs to know of a spec, however many faults it has."""

    spec: Spec
    diagnostics: tuple[Diagnostic, ...]
    declarations: Declarations


def compile_spec(text: str) -> Compilation:
    if len(text) > MAX_SPEC_SIZE:
        return Compilation(text, None, (_TOO_LONG,))
    return _Compiler(parse(text), Findings()).compile()


def survey(text: str, parsed: ParsedLines) -> Survey:
    if len(text) > MAX_SPEC_SIZE:
        return Survey(parse(""), (_TOO_LONG,), Declarations())
    compiler = _Compiler(parse(text, parsed), Findings())
    diagnostics = compiler.compile().diagnostics
    if compiler.findings.errors >= MAX_ERRORS:
        compiler = _Compiler(compiler.spec, Ignored())
        compiler.compile()
    return Survey(compiler.spec, diagnostics, compiler.declarations)


class _Compiler:
    def __init__(self, spec: Spec, findings: Findings) -> None:
        self.spec, self.findings = spec, findings
        self.declarations = Declarations()
        self.bodies = self.declarations.bodies
        self.doubtful: set[str] = set()
        """Words in headers that could not be parsed: blocks of such kinds and names may exist."""

    def compile(self) -> Compilation:
        try:
            plan = self._plan()
        except TooManyErrors:
            last = Diagnostic(Code.LIMIT, f"stopped after {MAX_ERRORS} errors", remedy="Mend these, and check again.")
            return Compilation(self.spec.source, None, (*self.findings.in_order(), last))
        return Compilation(self.spec.source, plan, self.findings.in_order())

    def _plan(self) -> Plan | None:
        self._read_blocks()
        study = self._study()
        rows = self.declarations.rows = self._named("tables or cohorts", self.bodies["data"] + self.bodies["cohort"])
        tables = {name: lower_table(name, body) for name, body in rows.items() if body.kind == "data"}
        cohorts = self.declarations.cohorts = {name: whole_table(table) for name, table in tables.items()}
        for name, body in rows.items():
            if body.kind == "cohort":
                cohorts[name] = lower_cohort(name, body, tables, self.doubtful)
        analyses = self._analyses(cohorts)
        if study:
            check_labels(self.bodies["study"][0], [cohort.scope for cohort in cohorts.values()], analyses)
        if study is None or self.findings.errors:
            return None
        used = [cohorts[name] for name in sorted({analysis.cohort for analysis in analyses})]
        self._advise_unused(rows, tables, used)
        reads = [tables[name].call for name in sorted(tables)]
        return Plan("prespec-plan/1", study, (*reads, *(cohort.call for cohort in used), *analyses))

    def _read_blocks(self) -> None:
        for fault in self.spec.faults:
            syntax_faults.explain(fault, "top", self.spec.source, self.findings)
        for block in self.spec.blocks:
            header = block.header
            if isinstance(header, Broken):
                syntax_faults.explain(header, "top", self.spec.source, self.findings)
                self.doubtful |= {*header.words, syntax_faults.intended_keyword(header, "top")}
            else:
                self.bodies[header.form].append(Body(block, self.spec.source, self.findings))
        self._version()

    def _version(self) -> None:
        versions = [body.header for body in self.bodies["version"]]
        if not versions and "prespec" not in self.doubtful:
            remedy = "Make `prespec 1` the first line. `prespec init mergers` writes a spec to start from."
            self.findings.add(Code.VERSION, "the spec does not give its version", Label((0, 0)), remedy=remedy)
        for line in versions:
            match line:
                case Statement(args=[Number(digits="1", percent=False)], because=None):
                    if line is not self.spec.blocks[0].header:
                        message, remedy = "the version must stand first, and once", "Keep one, on the first line."
                        self.findings.add(Code.VERSION, message, Label(line.span), remedy=remedy)
                case _:
                    remedy = "Write `prespec 1` alone on its line, or install a newer prespec."
                    self.findings.add(Code.VERSION, "this prespec reads version 1", Label(line.span), remedy=remedy)

    def _missing_block(self, kinds: list[str], remedy: str) -> None:
        if not self.doubtful & set(kinds):
            end = len(self.spec.source.rstrip())
            message = f"the spec has no {listing(kinds, last='or')} block"
            self.findings.add(Code.MISSING_STATEMENT, message, Label((end, end)), remedy=remedy)

    def _study(self) -> Study | None:
        if not self.bodies["study"]:
            self._missing_block(["study"], 'Add `study "TITLE" { }`.')
            return None
        first, *others = self.bodies["study"]
        for other in others:
            labels = Label(other.header.span, "the second"), Label(first.header.span, "the first")
            self.findings.add(Code.REPEATED_STATEMENT, "a spec has one `study`", *labels, remedy="Merge the two.")
        return lower_study(first)

    def _named(self, noun: str, bodies: list[Body]) -> dict[str, Body]:
        named: dict[str, Body] = {}
        for body in sorted(bodies, key=lambda body: body.header.span):
            name = body.header_name(0)
            if (first := named.setdefault(name.name, body)) is not body:
                self.findings.duplicate(noun, name, first.header_name(0).span)
        return named

    def _analyses(self, cohorts: dict[str, Cohort]) -> list[AnyAnalysis]:
        bodies = self._named("analyses", [body for kind in LOWERINGS for body in self.bodies[kind]])
        if not bodies:
            self._missing_block(list(LOWERINGS), "Add an analysis, such as `compare NAME on COHORT { ... }`.")
        analyses = []
        claims: dict[str, Name] = {}
        for name, body in bodies.items():
            source = body.header_name(1)
            if (cohort := cohorts.get(source.name)) is None:
                if source.name not in self.doubtful:
                    self.findings.unknown("cohort or `data` block", source, cohorts, "Add a block with that name.")
                cohort = Cohort(BuildCohort("", (), "", (), (), (), number(1), False), Scope(complete=False), [], ())
            analyses.append(LOWERINGS[body.kind](name, body, cohort))
            for claim in (clause.nodes["name"] for clause in claims_of(body)):
                if (first := claims.setdefault(claim.name, claim)) is not claim:
                    self.findings.duplicate("claims", claim, first.span)
        return sorted(analyses, key=lambda analysis: analysis.name)

    def _advise_unused(self, rows: dict[str, Body], tables: dict[str, Table], used: list[Cohort]) -> None:
        def advise(noun: str, name: str, span: tuple[int, int]) -> None:
            self.findings.add(
                Code.UNUSED, f"the {noun} `{name}` is never used", Label(span), remedy="Use it or remove it."
            )

        needed = {name for cohort in used for name in (cohort.call.name, cohort.call.table, *cohort.call.joins)}
        for name in rows.keys() - needed:
            advise("table" if name in tables else "cohort", name, rows[name].header_name(0).span)
        for symbol in (symbol for cohort in used for symbol in cohort.scope.symbols.values() if not symbol.used):
            advise("column", symbol.name, symbol.span)
