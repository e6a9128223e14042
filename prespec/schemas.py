"""JSON Schemas of the stored formats, from the types that read them."""

from typing import Any

import msgspec

from prespec.lock.chain import Lock
from prespec_compiler.plan import Plan
from prespec_runtime.checker.certificate import Certificate
from prespec_runtime.results.study import Results

FORMATS = {"plan": Plan, "lock": Lock, "results": Results, "certificate": Certificate}


def schema(name: str) -> bytes:
    found = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(FORMATS[name])}
    return msgspec.json.format(msgspec.json.encode(_with_infinities(found)), indent=1) + b"\n"


def _with_infinities(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_with_infinities, node))
    if not isinstance(node, dict):
        return node
    if node.get("type") == "number":
        return {"anyOf": [node, {"enum": ["inf", "-inf"]}]}
    return {key: _with_infinities(value) for key, value in node.items()}
