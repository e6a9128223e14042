"""Computations that stop to ask about all the rows. Whatever several of them ask at one time is answered in one pass."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
Asking: TypeAlias = Generator[list[Any], list[Any], T]
"""It yields questions, is sent their answers, and in the end returns a T."""


def answered(asking: Asking[T], answer: Callable[[list[Any]], list[Any]]) -> T:
    try:
        questions = next(asking)
        while True:
            questions = asking.send(answer(questions))
    except StopIteration as end:
        value: T = end.value
        return value


def together(askings: Sequence[Asking[Any]], about: Sequence[object] = ()) -> Asking[list[Any]]:
    """With `about`, which has an entry for each, their questions are paired with it."""
    results: list[Any] = [None] * len(askings)
    replies: dict[int, Any] = dict.fromkeys(range(len(askings)))
    while True:
        waiting = {}
        for at, reply in replies.items():
            try:
                waiting[at] = askings[at].send(reply)
            except StopIteration as end:
                results[at] = end.value
        if not waiting:
            return results
        answers = iter((yield [(about[at], one) if about else one for at, own in waiting.items() for one in own]))
        replies = {at: [next(answers) for _ in own] for at, own in waiting.items()}


def attempted(asking: Asking[T], fault: type[Exception]) -> Asking[T | Exception]:
    """Gives the fault instead of raising it, so that the others go on."""
    try:
        return (yield from asking)
    except fault as error:
        return error
