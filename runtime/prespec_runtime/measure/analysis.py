"""Carry out a `measure` call."""

from collections.abc import Mapping
from functools import partial

from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, PrespecError, counted, refusal
from prespec_compiler.plan import Claim, Measure
from prespec_compiler.terms import LABEL, Column, Term, show
from prespec_runtime.claims import decide
from prespec_runtime.job import Answer, in_part
from prespec_runtime.measure.asking import Asking, answered, attempted, together
from prespec_runtime.measure.audit import require_matched
from prespec_runtime.measure.inputs import needs, replies
from prespec_runtime.measure.measurement import Measurement
from prespec_runtime.measure.survey import surveyed
from prespec_runtime.measure.surveys import Surveys
from prespec_runtime.results.measure import MeasureFinding
from prespec_runtime.results.study import ClaimResult
from prespec_runtime.stream import Stream
from prespec_runtime.threads import one_thread

__all__ = ["analyse", "needs"]


@one_thread()
def analyse(call: Measure, stream: Stream) -> list[Answer | PrespecError]:
    """One pass finds the audited rows and the totals. The subgroups then share each pass that their questions need."""
    frame = stream.cohort.outline
    surveys = Surveys(call, frame, stream.map(surveyed, call), counted_chance=not call.probability)
    require_matched(call, stream.cohort)
    layouts, work = [], list[Asking[object]]()
    if surveys.labels or call.drift.kind != "unrestricted":
        _require_size(call, surveys.labels, stream)
        layout, check = surveys.plausibility(stream.place)
        layouts, work = [layout], [check]
    checks = len(work)

    measurements: dict[str | None, Measurement] = {}
    answers: dict[str | None, Answer | PrespecError] = {}
    for part in stream.parts:
        try:
            with in_part(call, part):
                measurement = Measurement(call, frame, surveys, part, stream.seed)
        except PrespecError as error:
            answers[part.level] = error
        else:
            measurements[part.level] = measurement
            layouts.append(measurement.subject.layout)
            work.append(measurement.finding())

    asking = together([attempted(one, PrespecError) for one in work], layouts)
    faults = answered(asking, partial(surveys.answer, partial(stream.map, replies)))
    for fault in faults[:checks]:
        if isinstance(fault, PrespecError):
            raise fault

    for (level, measurement), fault in zip(measurements.items(), faults[checks:], strict=True):
        found = replace(measurement.found, estimand=_estimand(call, stream.labels))
        answers[level] = fault if isinstance(fault, PrespecError) else Answer(found, partial(_judge, call, found))
    return [answers[part.level] for part in stream.parts]


def _require_size(call: Measure, labels: int, stream: Stream) -> None:
    if call.sample_size and not call.sample_size - stream.tally.shares[None].dropped <= labels <= call.sample_size:
        message = f"`audit random {call.sample_size}` cannot have produced {counted(labels, 'label')}"
        raise refusal(Code.VALUE, message, "Label every row that was drawn, and no other.", place=stream.place)


def _estimand(call: Measure, labels: Mapping[str, str]) -> str:
    """Unless `label` has a label of its own, it takes that of a lone rater's column."""

    def shown(term: Term) -> str:
        if term == LABEL and LABEL.op not in labels and len(call.raters) == 1:
            return labels.get(call.raters[0].name, LABEL.op) if isinstance(call.raters[0], Column) else LABEL.op
        return labels.get(term.name if isinstance(term, Column) else show(term), show(term))

    if call.regressor is None:
        return f"the mean of {shown(call.outcome)}"
    return f"the {'logistic ' * call.logistic}slope of {shown(call.outcome)} on {shown(call.regressor)}"


def _judge(call: Measure, found: MeasureFinding, claim: Claim) -> ClaimResult:
    return ClaimResult(decide(claim, found.lower, found.upper)[0], call.name, claim, found.lower, found.upper)
