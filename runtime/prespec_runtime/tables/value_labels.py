"""Tell from a number column's value labels which of its codes stand for a missing answer."""

import re
from fractions import Fraction

import polars as pl

from prespec_compiler.diagnostics import Code, refusal
from prespec_compiler.plan import ColumnSpec
from prespec_compiler.terms import show_text

Labels = dict[int, str]

_SAYS_MISSING = re.compile(
    r"\b(no (answer|response|reply|opinion|data|information)|non-? ?response|(do ?n.?t|do not|does ?n.?t|does not) (know|apply)"
    r"|not (answered|applicable|asked|ascertained|available|stated|reported|known|in universe)|inap(plicable)?"
    r"|refus(ed|al)|declined to|prefer not|can.?n?o?t (choose|say)|missing|unknown|skipped|not sure"
    r"|keine angabe|wei(ß|ss) nicht|verweigert|ne sait pas|sans réponse|no sabe|no contesta|não sabe)\b"
    r"|^\W*(dk|na|n/a|n\.a|dk/na|dk/ref|niu|iap)\W*$",
    re.IGNORECASE,
)
_USUAL_CODE = re.compile(r"9+[5-9]|6{2,}|7{2,}|8{2,}")


def refuse_missing_codes(values: pl.Series, labels: Labels, spec: ColumnSpec, place: str) -> None:
    """Refuse a column in which such a code occurs.

    A declared range vouches for the codes in it, except where the label itself says that there is no answer.
    The message lists the labels, whether they occur or not, and names no row. So it shows no outcome.
    """
    seen = set(values.drop_nulls().drop_nans().unique())
    apart = _negative_codes(labels, seen) | _high_codes(labels, seen)
    worded = _worded_codes(labels, apart)
    if spec.range:
        low, high = map(Fraction, spec.range)
        apart = {code for code in apart if not low <= code <= high}

    codes = sorted(worded | apart)
    if seen.isdisjoint(codes):
        return

    listed = ", ".join(f"{code} is {show_text(labels[code])}" for code in codes)
    marks = ", ".join(dict.fromkeys(show_text(labels[code]) for code in codes))
    raise refusal(
        Code.CELL,
        f"`{values.name}` has codes for a missing answer, which would count as numbers",
        f"Add `blank {marks}` to the `data` block. If the codes are values like the others, add `keep all rows`.",
        place=place,
        reason=f"By its value labels, {listed}.",
    )


def _worded_codes(labels: Labels, apart: set[int]) -> set[int]:
    """The codes whose labels say that there is no answer, except for a "No opinion" in the very middle of a scale."""
    worded = {code for code, label in labels.items() if _SAYS_MISSING.search(label)}

    scale = sorted(labels.keys() - worded - apart)
    if len(scale) >= 2 and len(scale) % 2 == 0 and scale[-1] - scale[0] == len(scale):
        worded.discard((scale[0] + scale[-1]) // 2)
    return worded


def _negative_codes(labels: Labels, seen: set[float]) -> set[int]:
    """The negative codes, except for those of a scale that runs as far below zero as above it."""
    top = max(labels)
    is_symmetric = top > 0 and -top in labels and -top - 1 not in labels
    # Surveys often have 1 and 2 for yes and no, with -1 and -2 for no answer; or 0 and 1, with -1.
    skips_zero = top > 1 and -1 in labels and 0 not in seen | labels.keys()
    is_yes_or_no = top == 1 and {labels.get(0, "").lower(), labels[1].lower()} == {"no", "yes"}
    is_bipolar = is_symmetric and not skips_zero and not is_yes_or_no
    lowest_value = -top if is_bipolar else 0
    return {code for code in labels if code < lowest_value and not _names_itself(code, labels)}


def _high_codes(labels: Labels, seen: set[float]) -> set[int]:
    """Codes such as 98 and 999 that stand apart above all else, and 7, 8 or 9 above a short, fully labelled scale."""
    codes = {code for code in labels if _USUAL_CODE.fullmatch(str(code))}

    scale = sorted(code for code in labels if 0 <= code < 7)
    is_unbroken = len(scale) > 1 and scale[-1] - scale[0] == len(scale) - 1
    if is_unbroken and seen <= labels.keys():
        codes |= labels.keys() & {7, 8, 9}

    highest_value = max((seen | labels.keys()) - codes, default=0)
    for code in sorted(codes):
        if code <= highest_value + 1:
            highest_value = max(highest_value, code)
    return {code for code in codes if code > highest_value and not _names_itself(code, labels)}


def _names_itself(code: int, labels: Labels) -> bool:
    """Whether the label spells out the number, as "99 or more" does. A prefix, as in "99. Other", does not count."""
    label = re.sub(rf"^(\[{code}\]|{code}[.:])\s+", "", labels[code])
    return str(code) in re.findall(r"-?[0-9]+", label)
