"""Whether the data can give an estimate at all."""

import numpy as np

from prespec_compiler.diagnostics import Code, PrespecError, refusal
from prespec_runtime.arrays import Floats, Mask

REDUNDANT = 1e-11
"""A column is redundant if the ones before it leave less than this share of its variance."""


def not_estimable(message: str, remedy: str, reason: str = "") -> PrespecError:
    return refusal(Code.NOT_ESTIMABLE, message, remedy, reason=reason)


def is_not_estimable(error: PrespecError) -> bool:
    """Whether the error says only that the data cannot support an estimate, and finds no fault in a spec or a file."""
    return all(diagnostic.code == Code.NOT_ESTIMABLE for diagnostic in error.diagnostics)


def reason_of(error: PrespecError) -> str:
    """The cause, as sentences for a report. The remedy is left out: once there are results it is too late for one."""
    first = error.diagnostics[0]
    return f"{first.message[0].upper()}{first.message[1:]}. {first.reason}".strip()


def sweep(products: Floats) -> tuple[Mask, float]:
    """By Cholesky's method: which columns add to those before them, and what share of the last but one is left."""
    scale = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
    products = products / np.outer(scale, scale)
    factor, independent, left = np.zeros_like(products), np.zeros(len(products), bool), 0.0
    for at in range(len(products) - 1):
        column = products[at:, at] - factor[at:, :at] @ factor[at, :at]
        if (left := column[0]) > REDUNDANT:
            factor[at:, at], independent[at] = column / np.sqrt(left), True
    return independent, float(left)
