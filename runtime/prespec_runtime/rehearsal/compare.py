"""Simulate the true effects of a `compare` call, and their benchmarks or boxes."""

import math
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from prespec_compiler.diagnostics import Code, PrespecError
from prespec_compiler.plan import Claim, Compare, Linear, Noise, Restriction, Share
from prespec_compiler.terms import Apply, Column, Constant, Term, number, show
from prespec_runtime.arrays import Floats
from prespec_runtime.compare.analysis import compare, needs
from prespec_runtime.compare.correlation import read_correlation
from prespec_runtime.compare.inputs import models_of
from prespec_runtime.context import Context
from prespec_runtime.job import Job, Part
from prespec_runtime.planning import equicorrelated
from prespec_runtime.rehearsal.design import Design
from prespec_runtime.rehearsal.world import Draw, Truth
from prespec_runtime.results.compare import CompareFinding

_ROUNDING = 1e-12
_BOX_DIGITS = 7


@dataclass(frozen=True)
class Risks:
    of: dict[str, float]

    def is_covered(self, finding: CompareFinding) -> bool:
        risk, slack = self.of, _ROUNDING * max(self.of.values())
        pairs = [(pair, risk[a] - risk[b]) for a, row in finding.pairs.items() for b, pair in row.items()]
        models = [(model, risk[name]) for name, model in finding.models.items()]
        return all(ends.lower - slack <= value <= ends.upper + slack for ends, value in pairs or models)

    def value(self, claim: Claim) -> float:
        own, *rivals = claim.subjects
        return self.of[own] - min(self.of[rival] for rival in rivals or self.of if rival != own)


class CompareWorld:
    def __init__(self, call: Compare, design: Design, folder: Path) -> None:
        truth = design.guess("truth", "each unit's expected true effect")
        width = design.guess("width", "the width of each unit's box") if call.box else None
        self.ends = [design.new_column(role) for role in (("low", "high") if call.box else ("benchmark",))]
        noise = call.noise and _known_noise(call.noise, design)
        self.call = replace(
            call,
            benchmark=None if call.box else self.ends[0],
            box=(self.ends[0], self.ends[1]) if call.box else None,
            noise=noise,
            missing_benchmark=None,
        )
        design.choose_rows(self.call, needs, ("truth", "spread", "width"))
        design.require_own_values("box" if call.box else "benchmark", call.box or [*filter(None, [call.benchmark])])
        selection, models = design.selection, models_of(call, design.frame)
        if len(models) == 1 and not call.restrictions:
            design.guess("spread", "the standard deviation of the effects around `planning truth`")
        self.covers = "every pair's true difference in risk, all at once" if len(models) > 1 else "the true risk"
        self.forecasts = {name: selection.numbers(term) for name, term in models.items()}
        self.weights, self.parts = selection.weights, design.parts()
        self.truth, self.spread = selection.numbers(truth), design.constant("spread")
        self.width = None if width is None else design.scale(width)
        self.bias = sum(map(selection.numbers, call.bias or ()), 0 * self.truth) / 2
        design.notes.append(
            f"Each true effect is `{show(truth)}`"
            + (f" plus Gaussian noise of sd {self.spread:g}, drawn anew in each run." if self.spread else ", exactly.")
        )
        if width:
            design.notes.append(f"Each box is `{show(width)}` wide, with the true effect anywhere in it, uniformly.")
        self.errors = noise and _Errors(self.call, noise, design, folder)
        if noise and self.errors and self.errors.reported:
            self.call = replace(self.call, noise=replace(noise, scales=tuple(self.errors.reported)))
        if call.bias:
            design.notes.append("The bias is at the middle of its declared range.")
        if call.missing_benchmark:
            design.notes.append("No benchmark goes missing. Each one that does will widen the intervals.")
        if call.restrictions:
            self._require_restrictions(design, truth, folder)

    def _require_restrictions(self, design: Design, truth: Term, folder: Path) -> None:
        """The true effects must satisfy them: so they do if a box that holds nothing else is not in conflict."""
        if self.spread:
            message = "true effects that are drawn with a `planning spread` would break the restrictions"
            remedy = "Remove `planning spread`, and give a `planning truth` that satisfies them."
            raise design.refusal(Code.NO_VALID_METHOD, message, remedy)
        for restriction in self.call.restrictions:
            design.require_known(f"restrict {restriction.name}", *_terms(restriction))
        job = Job(design.selection, [Part(None, slice(None), 0.0)], 0, Context(folder, {}))
        try:
            compare(replace(self.call, box=(truth, truth), bias=None), job)
        except PrespecError as error:
            if (found := error.diagnostics[0]).code != Code.CONFLICT:
                raise
            message = f"`planning truth {show(truth)}` breaks the restrictions: {found.message}"
            raise design.refusal(Code.CONFLICT, message, "Give a `planning truth` that satisfies them.") from None

    def draw(self, random: np.random.Generator) -> Draw:
        effects = self.truth + self.spread * random.standard_normal(len(self.truth))
        ends = [effects + self.bias]
        if self.width is not None:
            low = ends[0] - random.random(len(effects)) * self.width
            ends = [low, low + self.width] if self.errors else _rounded_outward(low, low + self.width)
        columns = {}
        if self.errors:
            ends = [end + error for end, error in zip(ends, self.errors.draw(random), strict=True)]
            columns = self.errors.draw_reported(random)
        losses = {name: (forecast - effects) ** 2 for name, forecast in self.forecasts.items()}
        truths: dict[str | None, Truth] = {
            level: Risks({name: float(np.average(loss[at], weights=self.weights[at])) for name, loss in losses.items()})
            for level, at in self.parts.items()
        }
        return Draw(columns | dict(zip(self.ends, ends, strict=True)), truths)


def _known_noise(noise: Noise, design: Design) -> Noise:
    scales = tuple(design.known_or_guessed(term, "se", "the scale of each unit's noise") for term in noise.scales)
    variance = noise.variance
    if variance and design.unknown(variance):
        variance = Apply("^", (scales[0], number(2)))
    return replace(noise, scales=scales, variance=variance)


class _Errors:
    """The noise in each benchmark, or in each end of a box, as dependent as the call allows."""

    def __init__(self, call: Compare, noise: Noise, design: Design, folder: Path) -> None:
        assert call.dependence
        selection, argument = design.selection, str(call.dependence.argument)
        terms = [Apply("sqrt", (noise.variance,))] if noise.variance else noise.scales
        self.sds = [np.sqrt(design.scale(noise.variance))] if noise.variance else [*map(design.scale, noise.scales)]
        self.groups, self.correlation = np.zeros(len(selection.rows), np.intp), 1.0
        self.root: Floats | None = None
        match call.dependence.kind:
            case "independent":
                self.correlation, words = 0.0, "independent"
            case "shock":
                self.correlation, words = float(Fraction(argument)), f"with a common correlation of {argument}"
            case "clusters":
                self.groups = selection.factor(Column(argument)).codes
                words = f"perfectly correlated within each `{argument}`"
            case "arbitrary":
                words = "all perfectly correlated"
            case "correlation":
                matrix, _ = read_correlation(folder / argument, design.frame.base.row_names(selection.rows))
                values, vectors = np.linalg.eigh(matrix)
                self.root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
                words = f"with the correlations in {argument}"
        sds = " and ".join(dict.fromkeys(f"`{show(term)}`" for term in terms))
        subject = "The errors of each end of the boxes" if call.box else "The benchmarks' errors"
        design.notes.append(f"{subject} are Gaussian with sd {sds}, {words}.")
        self.df = None if noise.df is None else selection.numbers(noise.df)
        self.reported: list[Column] = []
        if noise.df and self.df is not None:
            message = f"the number of degrees of freedom `{show(noise.df)}` is below 1"
            selection.require(self.df >= 1, [noise.df], message, "It must be 1 or more.")
            self.reported = [design.new_column(f"se_{at + 1}") for at in range(len(self.sds))]
            design.notes.append(f"Standard errors are estimated, with `{show(noise.df)}` degrees of freedom.")
        elif noise.kind == "estimated":
            design.notes.append("Standard errors are taken as exact, because `noise` gives no `df`.")

    def draw(self, random: np.random.Generator) -> list[Floats]:
        if self.root is not None:
            return [sd * (self.root @ random.standard_normal(len(sd))) for sd in self.sds]
        return [sd * equicorrelated(random, self.groups, self.correlation) for sd in self.sds]

    def draw_reported(self, random: np.random.Generator) -> dict[Column, Floats]:
        if self.df is None:
            return {}
        pairs = zip(self.reported, self.sds, strict=True)
        return {column: sd * np.sqrt(random.chisquare(self.df) / self.df) for column, sd in pairs}


def _rounded_outward(low: Floats, high: Floats) -> list[Floats]:
    """Short decimals, as a file would have, keep the exact arithmetic quick."""
    size = max(np.abs(low).max(), np.abs(high).max()) or 1
    scale = 10.0 ** (_BOX_DIGITS - math.ceil(math.log10(size)))
    return [np.floor(low * scale) / scale, np.ceil(high * scale) / scale]


def _terms(restriction: Restriction) -> list[Term]:
    found: list[object] = [restriction.where, restriction.per and Column(restriction.per)]
    for shape in restriction.shapes:
        found += [getattr(shape, field) for field in shape.__struct_fields__]
        found += shape.shares if isinstance(shape, Linear) else []
    found += [term for share in found if isinstance(share, Share) for term in (share.outside, share.inside)]
    return [term for term in found if isinstance(term, Column | Constant | Apply)]
