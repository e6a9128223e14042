"""From a `compare` call and its rows to checked arrays."""

from fractions import Fraction

import numpy as np

from prespec_compiler.diagnostics import Code, did_you_mean, listing, refusal
from prespec_compiler.plan import Compare, Pair
from prespec_compiler.terms import Column, Term, number, show
from prespec_runtime import exact
from prespec_runtime.arrays import Array, Floats, Indices, Mask
from prespec_runtime.checker.box import Box
from prespec_runtime.compare.correlation import read_correlation
from prespec_runtime.compare.critical import union_value
from prespec_runtime.compare.dependence import Clusters, Correlation, Dependence, Independent, Shock
from prespec_runtime.compare.evidence import Evidence
from prespec_runtime.distributions import student_above_each
from prespec_runtime.job import Job
from prespec_runtime.tables.evaluation import FIRST_FAULT
from prespec_runtime.tables.frame import Frame
from prespec_runtime.tables.selection import Need, Selection

MAX_MODELS = 200
MAX_EXACT_FORECASTS = 100_000_000
MAX_UNITS_WITH_RESTRICTIONS = 1_000_000
_NO_BIAS = number(0), number(0)


def models_of(call: Compare, frame: Frame) -> dict[str, Term]:
    """Each model's forecast, with every group of columns spelt out."""
    models: list[tuple[str, Term]] = []
    for forecast in call.forecasts:
        members = frame.groups.get(forecast.value.name) if isinstance(forecast.value, Column) else None
        models += [(name, Column(name)) for name in members] if members else [(forecast.name, forecast.value)]
    names, place = [name for name, _ in models], frame.base.sheet.file
    if len(names) > MAX_MODELS:
        message = f"`{call.name}` has {len(names)} models, and the limit is {MAX_MODELS}"
        raise refusal(Code.LIMIT, message, "Compare fewer models.", place=place)
    if twice := sorted({name for name in names if names.count(name) > 1}):
        message = f"`{call.name}` has the model {listing(twice)} twice"
        raise refusal(Code.DUPLICATE_NAME, message, "Name each once: a pattern already matches it.", place=place)
    for claim in call.claims:
        for name in (name for name in claim.subjects if name not in names):
            remedy = did_you_mean(name, names) or f"The models are {listing(names)}."
            raise refusal(Code.UNKNOWN_NAME, f"the claim `{claim.name}` names no model `{name}`", remedy, place=place)
        if len(names) == 1:
            message = f"the claim `{claim.name}` needs two models, but there is only `{names[0]}`"
            raise refusal(Code.NO_VALID_METHOD, message, "Add a model, or remove the claim.", place=place)
    return dict(models)


def needs(call: Compare, frame: Frame) -> list[Need]:
    observed = _observed(call, frame)
    on_observed: dict[str, list[Term | None]] = {"benchmark": [call.benchmark], "box": [*(call.box or ())]}
    if call.noise:
        on_observed |= {"noise": [*call.noise.scales, call.noise.df], "variance": [call.noise.variance]}
    if call.dependence and call.dependence.kind == "clusters":
        on_observed["dependence"] = [Column(str(call.dependence.argument))]
    on_observed["bias"] = [*(call.bias or ())]
    return [
        *(Need("forecast", term) for term in models_of(call, frame).values()),
        *(Need(role, term, observed) for role, terms in on_observed.items() for term in terms if term),
        *(Need("missing benchmark", term, ~observed) for term in call.missing_benchmark or ()),
    ]


def _observed(call: Compare, frame: Frame) -> Mask:
    state = frame.state(call.benchmark) if call.benchmark and call.missing_benchmark else None
    return np.ones(frame.height, bool) if state is None else (state == 0) | (state >= FIRST_FAULT)


def exact_box(call: Compare, selection: Selection) -> Box:
    assert call.box
    frame, bias = selection.frame, call.bias or _NO_BIAS
    models = models_of(call, frame)
    _require_few_enough(call, len(selection.rows), len(models), frame.base.sheet.file)
    terms = [*call.box, *bias, *models.values()]
    frame.read_exactly(frame.ancestors(*terms))
    for term in terms:
        selection.numbers(term)
    scaled, denominator = exact.on_one_scale([frame.scaled(term, selection.rows) for term in terms])
    low, high, bias_low, bias_high, *forecasts = scaled
    _require_ordered(selection, call.box, low.array, high.array, "box")
    _require_ordered(selection, bias, bias_low.array, bias_high.array, "bias")
    weights = frame.scaled(frame.call.weights, selection.rows).integers
    return Box(forecasts, weights, low - bias_high, high - bias_low, denominator)


def _require_few_enough(call: Compare, units: int, models: int, place: str) -> None:
    if call.restrictions and units > MAX_UNITS_WITH_RESTRICTIONS:
        message = (
            f"`{call.name}` has {units:,} units, and with restrictions the limit is {MAX_UNITS_WITH_RESTRICTIONS:,}"
        )
        raise refusal(Code.LIMIT, message, "Narrow the cohort, or remove the restrictions.", place=place)
    if units * models > MAX_EXACT_FORECASTS:
        message = f"`{call.name}` has {units * models:,} forecasts, and over an exact box the limit is {MAX_EXACT_FORECASTS:,}"
        raise refusal(Code.LIMIT, message, "Compare fewer models, or narrow the cohort.", place=place)


def noisy_evidence(call: Compare, job: Job) -> Evidence:
    assert call.noise
    selection, noise = job.selection, call.noise
    observed = _observed(call, selection.frame)[selection.rows]

    def at_least(term: Term, least: int, noun: str) -> Floats:
        values = selection.numbers(term, observed)
        message = f"the {noun} `{show(term)}` is {'negative' if least == 0 else f'below {least}'}"
        selection.require((values >= least) | ~observed, [term], message, f"It must be {least} or more.")
        return np.maximum(values, least)

    def interval(ends: Pair, where: Mask, noun: str) -> tuple[Floats, Floats]:
        low, high = (selection.numbers(end, where) for end in ends)
        _require_ordered(selection, ends, low, high + 1e-14 * np.abs(high), noun)
        return low, np.maximum(low, high)

    ends = [selection.numbers(term, observed) for term in call.box or filter(None, [call.benchmark])]
    low, high = ends[0], ends[-1]
    if call.missing_benchmark:
        least, most = interval(call.missing_benchmark, ~observed, "range for a missing benchmark")
        low, high = low + least, high + most
    scales = [at_least(term, 0, "noise") for term in noise.scales]
    variance = at_least(noise.variance, 0, "variance") if noise.variance else None
    models = models_of(call, selection.frame)
    forecasts = np.empty((len(models), len(selection.rows)))
    for row, term in zip(forecasts, models.values(), strict=True):
        row[:] = selection.numbers(term)
    evidence = Evidence(
        forecasts,
        selection.weights,
        low,
        high,
        scales[0],
        scales[-1],
        *interval(call.bias or _NO_BIAS, observed, "bias"),
        observed=observed,
        is_box=call.box is not None,
        noise=noise.kind,
        dependence=_dependence(call, job, observed),
        df=at_least(noise.df, 1, "number of degrees of freedom") if noise.df else None,
        variance=variance,
    )
    if call.box:
        _require_plausible_ends(selection, call.box, evidence)
    return evidence


def _require_plausible_ends(selection: Selection, box: Pair, evidence: Evidence) -> None:
    """Estimated ends may cross, but not by more than their noise would do in one study in a million."""
    tail = 1e-6 / (2 * len(evidence.low))
    reach = union_value(tail) if evidence.df is None else student_above_each(tail, evidence.df)
    room = reach * (evidence.sd_low + evidence.sd_high) + evidence.bias_high - evidence.bias_low
    message = f"the box [{show(box[0])}, {show(box[1])}] is reversed by more than its noise can explain"
    holds = evidence.low - evidence.high <= room + 1e-14 * np.abs(evidence.high)
    selection.require(holds, list(box), message, "Check that the ends are not swapped, and that the noise is right.")


def _require_ordered(selection: Selection, ends: Pair, low: Array, high: Array, noun: str) -> None:
    message = f"the {noun} [{show(ends[0])}, {show(ends[1])}] is reversed"
    selection.require(low <= high, list(ends), message, "Its lower end must not be above its upper end.")


def _dependence(call: Compare, job: Job, observed: Mask) -> Dependence:
    assert call.dependence
    frame, rows, argument = job.selection.frame, job.selection.rows, str(call.dependence.argument)
    match call.dependence.kind:
        case "arbitrary":
            return Clusters(np.zeros(len(rows), np.intp))
        case "clusters":
            codes = frame.levels(Column(argument), rows)[0] + 1
            _require_own_errors(call, job.selection, observed, codes)
            return Clusters(codes)
        case "correlation":
            keys = frame.base.row_names(rows[observed])
            known, file = read_correlation(job.context.folder / argument, keys, with_digits=job.context.digests_digits)
            job.context.inputs.append(file)
            matrix = np.eye(len(rows))
            matrix[np.ix_(observed, observed)] = known
            _require_own_errors(call, job.selection, observed, (matrix > 1 - 1e-8).argmax(axis=1))
            return Correlation(matrix)
    limit = float(Fraction(argument)) if call.dependence.kind == "shock" else 0
    _require_own_errors(call, job.selection, observed, np.arange(len(rows)) * (limit < 1))
    return Shock(limit) if limit else Independent()


def _require_own_errors(call: Compare, selection: Selection, observed: Mask, clusters: Indices) -> None:
    """Rows that look up the same benchmark share its error, and so must be declared to be dependent."""
    frame = selection.frame
    sources = [name for name in frame.ancestors(*(call.box or filter(None, [call.benchmark]))) if name in frame.homes]
    answers = [name for name in sources if not frame.homes[name][0].sources[name].spec.frozen] or sources
    for name in answers:
        table, lookup = frame.homes[name]
        if lookup is not None:
            source = np.where(observed & (selection.weights > 0), lookup[selection.rows], -1)
            cluster_of = np.zeros(table.height + 1, np.intp)
            cluster_of[source] = clusters
            selection.require(
                (cluster_of[source] == clusters) | (source < 0),
                [Column(name)],
                f"the joined `{name}` repeats across rows whose errors are declared to be separate",
                f"One error cannot count as several. Write `dependence clusters {table.call.key[0]}`.",
            )
