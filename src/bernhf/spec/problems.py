"""Refusing input, and gathering refusals so that the user sees them all at once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from bernhf.errors import InputError, Problem


def input_error(cause: str, remedy: str = "", place: str = "") -> InputError:
    """Return the error for one problem. `within` adds the outer parts of its place."""
    return InputError(Problem(place, cause, remedy))


def quote(value: Any) -> str:
    """Show a user's value in a message, cut short."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


@contextmanager
def within(place: str) -> Iterator[None]:
    """Put a place in front of that of every problem raised inside."""
    try:
        yield
    except InputError as error:
        moved = (
            Problem(", ".join(filter(None, [place, p.place])), p.cause, p.remedy)
            for p in error.problems
        )
        raise InputError(*moved) from None


def gather(steps: Iterable[tuple[str, Callable[[], Any]]]) -> list[Any]:
    """Run every (place, step), and return the results or raise the problems of them all."""
    results = []
    problems: list[Problem] = []
    for place, step in steps:
        try:
            with within(place):
                results.append(step())
        except InputError as error:
            problems.extend(error.problems)
    if problems:
        raise InputError(*problems)
    return results
