"""Carry out a `compare` call."""

from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import Compare
from prespec_runtime.compare.certified import over_box, under_restrictions
from prespec_runtime.compare.inputs import exact_box, models_of, needs, noisy_evidence
from prespec_runtime.compare.noiseless import is_noiseless, without_noise
from prespec_runtime.compare.noisy import compare_noisy
from prespec_runtime.compare.sharp import SharpComparison
from prespec_runtime.job import Answer, Job
from prespec_runtime.stream import Stream

__all__ = ["analyse", "needs"]

MAX_PAIRS = 100_000


def analyse(call: Compare, stream: Stream) -> list[Answer]:
    return compare(call, stream.job)


def compare(call: Compare, job: Job) -> list[Answer]:
    names = list(models_of(call, job.selection.frame))
    if (pairs := len(job.parts) * len(names) * (len(names) - 1) // 2) > MAX_PAIRS:
        message = (
            f"`{call.name}` has {pairs:,} pairs of models, counting each subgroup's, and the limit is {MAX_PAIRS:,}"
        )
        raise refusal(Code.LIMIT, message, "Use fewer models or subgroups.", place=job.selection.frame.base.sheet.file)
    if call.noise:
        return _with_declared_noise(call, names, job)
    box = exact_box(call, job.selection)
    plain = stated = sharp = [over_box(box.among(part.members)) for part in job.parts]
    if call.bias:
        unbiased = exact_box(replace(call, bias=None), job.selection)
        stated = [over_box(unbiased.among(part.members)) for part in job.parts]
    if call.restrictions:
        sharp = list(under_restrictions(call, box, job))
    return [SharpComparison(call, names, *bounds).answer() for bounds in zip(sharp, plain, stated, strict=True)]


def _with_declared_noise(call: Compare, names: list[str], job: Job) -> list[Answer]:
    evidence = noisy_evidence(call, job)
    answers = []
    for part in job.parts:
        own = evidence.among(part.members)
        answer = compare_noisy(call.name, names, own, part.alpha, job.seed)
        answers.append(without_noise(call, job.selection, part.members, answer) if is_noiseless(own) else answer)
    return answers
