"""Whether two plans are one plan in other words."""

import re
from collections import defaultdict
from typing import Any

import msgspec
from msgspec.structs import replace

from prespec_compiler.plan import Analysis, Call, Plan
from prespec_compiler.statements import FORMS, slot_of

_UNORDERED_LISTS = {"controls", "forecasts", "raters", "filters", "supports", "restrictions"}
_SYMMETRIC = {"+", "*", "==", "!=", "and", "or", "min", "max"}
_MIRRORED = {">": "<", ">=": "<="}


def same_meaning(one: Plan | Call, other: Plan | Call) -> bool:
    """Whether they differ only in how lists are split or ordered, in defaults that are spelt out, or in sides that are swapped.

    A call's fields hold all that its statements say, so only the statements' reasons are compared.
    """
    return one == other or _normal(msgspec.to_builtins(one)) == _normal(msgspec.to_builtins(other))


def in_the_words_of(plan: Plan, wording: Plan) -> Plan:
    """The plan's own calls, with the statements of another that has the same meaning."""
    theirs = {(type(call), call.name): call for call in wording.calls}
    calls = []
    for call in plan.calls:
        other = theirs[type(call), call.name]
        claims = {"claims": other.claims} if isinstance(other, Analysis) else {}
        calls.append(replace(call, statements=other.statements, **claims))
    return replace(plan, study=wording.study, calls=tuple(calls))


def _normal(node: Any) -> Any:
    if isinstance(node, list | tuple):
        return [_normal(item) for item in node]
    if not isinstance(node, dict):
        return node

    fields = {name: _normal(value) for name, value in node.items()}
    if "statements" in fields:
        fields["statements"] = _reasons(fields["statements"])
    if "statement" in fields:
        fields["statement"] = fields["statement"]["because"]
    for name in _UNORDERED_LISTS & fields.keys():
        fields[name] = sorted(fields[name], key=repr)
    return _normal_operation(fields["op"], fields["args"]) if fields.get("term") == "apply" else fields


def _normal_operation(op: str, args: list[Any]) -> dict[str, Any]:
    if op == "negate" and args[0].get("term") == "constant":
        value = args[0]["value"]
        return {**args[0], "value": value[1:] if value.startswith("-") else f"-{value}"}

    if op in _MIRRORED:
        op, args = _MIRRORED[op], args[::-1]
    elif op in _SYMMETRIC:
        args = sorted(args, key=repr)
    elif op == "among":
        args = [args[0], *_as_set(args[1:])]
    return {"op": op, "args": args}


def _as_set(items: list[Any]) -> list[Any]:
    distinct = {repr(item): item for item in items}
    return [distinct[spelling] for spelling in sorted(distinct)]


def _reasons(statements: list[dict[str, Any]]) -> list[tuple[str, str, list[str]]]:
    """Each reason, with the kind of statement that it is for and, if there can be several, the words in them."""
    words: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for statement in (statement for statement in statements if statement["because"]):
        form = FORMS.get(statement["form"])
        is_single = form is not None and not form.repeats
        kind = slot_of(form) if form and is_single else statement["form"]
        words[kind, statement["because"]].update(() if is_single else re.findall(r"\w+", statement["text"]))
    return sorted((kind, because, sorted(own)) for (kind, because), own in words.items())
