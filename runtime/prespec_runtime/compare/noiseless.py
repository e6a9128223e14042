"""A comparison whose noise is zero on every row. No probability is involved: it is arithmetic on these rows."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, PrespecError
from prespec_compiler.plan import Compare
from prespec_compiler.terms import IRRATIONAL, Apply, Term, number, subterms
from prespec_runtime.arrays import Indices
from prespec_runtime.compare.certified import over_box
from prespec_runtime.compare.evidence import Evidence
from prespec_runtime.compare.inputs import exact_box, models_of
from prespec_runtime.compare.sharp import SharpComparison
from prespec_runtime.job import Answer
from prespec_runtime.results.compare import CompareFinding
from prespec_runtime.tables.selection import Selection


def is_noiseless(evidence: Evidence) -> bool:
    """Whether the noise is zero on every row that has weight."""
    counts = evidence.weights > 0
    return not (evidence.sd_low[counts].any() or evidence.sd_high[counts].any())


def without_noise(call: Compare, selection: Selection, members: Indices | slice, in_floats: Answer) -> Answer:
    """The exact answer for these members, with the losses and estimates of the answer that was worked out in floats.

    Where the values are not fractions, or are too long to hold, the intervals stay those in floats, which allow for rounding.
    """
    rough = in_floats.finding
    assert isinstance(rough, CompareFinding)
    own = dataclasses.replace(selection, rows=selection.rows[members], weights=selection.weights[members])
    exact = _in_fractions(_as_box(call), own) or in_floats
    found = exact.finding
    assert isinstance(found, CompareFinding)

    found.grade = "exact"
    found.method = "exact"
    found.noiseless = True
    found.critical_value = None
    found.paper_regret = rough.paper_regret
    found.selected = rough.selected
    found.without_benchmark = rough.without_benchmark

    for name, model in found.models.items():
        model.loss = rough.models[name].loss
        model.risk = rough.models[name].risk
    for first, rivals in found.pairs.items():
        for second, pair in rivals.items():
            pair.estimate = rough.pairs[first][second].estimate
            pair.breakdown_multiple = rough.pairs[first][second].breakdown_multiple
            pair.bias_allowance = rough.pairs[first][second].bias_allowance
            pair.radius = None
            pair.paper_radius = None

    if found.selected is not None and not found.largest_bias:
        _agree_with_the_bounds(found)
    return exact


def _agree_with_the_bounds(found: CompareFinding) -> None:
    """With every effect known, a loss is the risk itself. Rounding must not leave it outside its bounds."""
    for model in found.models.values():
        model.loss = (model.lower + model.upper) / 2
        model.risk = model.loss
    for rivals in found.pairs.values():
        for pair in rivals.values():
            pair.estimate = (pair.lower + pair.upper) / 2
    if found.selected not in found.best_set:
        found.selected = found.best_set[0]


def _as_box(call: Compare) -> Compare:
    """The same comparison over an exact box, in which a benchmark is a range of no width."""
    call = replace(call, noise=None, dependence=None)
    benchmark = call.benchmark
    if benchmark is None:
        return call
    if call.missing_benchmark is None:
        return replace(call, benchmark=None, box=(benchmark, benchmark))

    def where_observed(value: Term, otherwise: Term) -> Term:
        return Apply("if", (Apply("known", (benchmark,)), value, otherwise))

    least, most = call.missing_benchmark
    box = where_observed(benchmark, least), where_observed(benchmark, most)
    bias = call.bias and (where_observed(call.bias[0], number(0)), where_observed(call.bias[1], number(0)))
    return replace(call, benchmark=None, missing_benchmark=None, box=box, bias=bias)


def _in_fractions(call: Compare, selection: Selection) -> Answer | None:
    """The answer over an exact box, or None if its values cannot be held as fractions."""
    if not _is_rational(call, selection):
        return None
    try:
        widened = over_box(exact_box(call, selection))
        stated = over_box(exact_box(replace(call, bias=None), selection)) if call.bias else widened
    except PrespecError as error:
        if error.diagnostics[0].code != Code.LIMIT:
            raise
        return None
    return SharpComparison(call, list(models_of(call, selection.frame)), widened, widened, stated).answer()


def _is_rational(call: Compare, selection: Selection) -> bool:
    """Whether every value is a fraction. One that had been rounded could turn a tie into a win."""
    frame = selection.frame
    terms = [*(call.box or ()), *(call.bias or ()), *models_of(call, frame).values(), frame.call.weights]
    terms += [frame.lets[name] for name in frame.ancestors(*terms) if name in frame.lets]

    operations = [part for term in terms for part in subterms(term) if isinstance(part, Apply)]
    if any(operation.op in IRRATIONAL for operation in operations):
        return False
    powers = [frame.value(operation.args[1]).data for operation in operations if operation.op == "^"]
    return not any(np.mod(power, 1).any() for power in powers)
