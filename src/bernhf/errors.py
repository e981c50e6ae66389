"""The two ways a call can fail, and the exit code of each."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


@dataclass(frozen=True)
class Problem:
    """One fault in the input: where it is, what is wrong, and what to do about it."""

    place: str
    cause: str
    remedy: str = ""

    def __str__(self) -> str:
        text = f"{self.place}: {self.cause}" if self.place else self.cause
        return f"{text}. {self.remedy}" if self.remedy else text


class BernhfError(Exception):
    """The root of every error that bernhf raises on purpose."""

    exit_code = 1


class ResultError(BernhfError):
    """The input is fine, but it has no trustworthy result."""


class InputError(BernhfError, ValueError):
    """The input is wrong. `problems` lists every fault that was found."""

    exit_code = 2

    def __init__(self, *problems: Problem | str) -> None:
        self.problems = tuple(p if isinstance(p, Problem) else Problem("", p) for p in problems)
        super().__init__(*self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return str(self.problems[0])
        return "\n  - ".join([f"{len(self.problems)} problems", *map(str, self.problems)])


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a remedy for a misspelt word: the nearest choice, or else the first few."""
    options = list(choices)
    by_lower = {option.lower(): option for option in options}
    if nearest := get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    if not options:
        return "There are none."
    more = ", ..." if len(options) > 8 else "."
    return f"Choose from {', '.join(map(repr, options[:8]))}{more}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        remedy = f"In the bernhf checkout, run: pip install '.[{extra}]'"
        raise InputError(Problem("", f"this needs {module}, an optional extra", remedy)) from error
