"""Carry out a `compare` call."""

from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import Compare
from prespec_runtime.compare.inputs import exact_box, models_of, needs, noisy_evidence
from prespec_runtime.compare.noisy import compare_noisy
from prespec_runtime.compare.sharp import compare_box
from prespec_runtime.job import Answer, Job

__all__ = ["analyse", "needs"]

MAX_PAIRS = 100_000


def analyse(call: Compare, job: Job) -> list[Answer]:
    names = list(models_of(call, job.selection.frame))
    if (pairs := len(job.parts) * len(names) * (len(names) - 1) // 2) > MAX_PAIRS:
        message = (
            f"`{call.name}` has {pairs:,} pairs of models, counting each subgroup's, and the limit is {MAX_PAIRS:,}"
        )
        raise refusal(Code.LIMIT, message, "Use fewer models or subgroups.", place=job.selection.frame.base.sheet.file)
    if call.noise:
        evidence = noisy_evidence(call, job)
        return [
            compare_noisy(call.name, names, evidence.among(part.members), part.alpha, job.seed) for part in job.parts
        ]
    box = exact_box(call, job.selection)
    stated = exact_box(replace(call, bias=None), job.selection) if call.bias else None
    return [
        compare_box(call.name, names, box.among(part.members), stated.among(part.members) if stated else None)
        for part in job.parts
    ]
