"""Places in a JSON document, put into words, and the error that lists the problems there."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bernhf.errors import InputError, Problem
from bernhf.spec.size_limits import MAX_PROBLEMS

Steps = tuple[str | int, ...]

_MEMBERS = {
    "channels": "channel",
    "samples": "sample",
    "modifiers": "modifier",
    "observations": "observation",
    "measurements": "measurement",
    "parameters": "parameter",
    "axes": "axis",
    "patches": "patch",
}
_PER_BIN = ("data", "variances", "lo_data", "hi_data", "mask", "kinematic_mask")


class Violation(NamedTuple):
    """A problem whose place is still the keys and indices that lead to it.

    `malformed` says that the structure there cannot be relied on by further checks.
    """

    steps: Steps
    cause: str
    remedy: str = ""
    malformed: bool = True

    def within(self, document: Any) -> Problem:
        """Name the place."""
        return Problem(describe(document, self.steps), self.cause, self.remedy)


def quoted(text: str) -> str:
    """Quote a user's text, shortened if it is very long."""
    return repr(text if len(text) <= 200 else text[:200] + "...")


def describe(document: Any, steps: Steps) -> str:
    """Name a place, such as "channel 'sr', sample 'top', data, bin 3"."""
    words: list[str] = []
    node = document
    previous: Any = None
    for step in steps:
        node = _child(node, step)
        if isinstance(step, str):
            words.append(step if step.isidentifier() else quoted(step))
        elif previous in _MEMBERS:
            name = _child(node, "name")
            label = quoted(name) if isinstance(name, str) else f"at index {step}"
            words[-1] = f"{_MEMBERS[previous]} {label}"
        elif previous in ("events", "weights") and _has_masked_ranges(document):
            pass  # an event's number would tell how many masked ones come before it
        elif previous in _PER_BIN:
            words.append(f"bin {step}")
        else:
            words.append(f"{words.pop() if words else ''}[{step}]")
        previous = step
    return ", ".join([word for word in words[:-1] if word != "config"] + words[-1:])


def _has_masked_ranges(document: Any) -> bool:
    channels = _child(document, "channels")
    masks = [_child(one, "mask") for one in channels] if isinstance(channels, list) else []
    return any(isinstance(_child(mask, 0), list) for mask in masks)


def _child(node: Any, step: str | int) -> Any:
    if isinstance(node, Mapping):
        return node.get(step)
    if isinstance(node, list | tuple) and isinstance(step, int) and step < len(node):
        return node[step]
    return None


def refuse(problems: Iterable[Problem]) -> None:
    """Raise an InputError if there are problems. The search stops after the first hundred."""
    found = list(islice(problems, MAX_PROBLEMS + 1))
    if len(found) > MAX_PROBLEMS:
        found[-1] = Problem("", "there are more", "Mend these and try again.")
    if found:
        raise InputError(*dict.fromkeys(found))


def place_of(**names: str) -> str:
    """Name a place from the outside in: `place_of(channel="sr", sample="top")`."""
    return ", ".join(f"{kind} {quoted(name)}" for kind, name in names.items())


def counted(n: int, noun: str) -> str:
    """Return "1 bin" or "2,000 bins"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def flagged(flags: ArrayLike, noun: str = "bin") -> str:
    """Name the first few true entries: "bin 3", or "bins 0, 1, 2, 3, 4 and 95 more"."""
    where = np.flatnonzero(flags)
    more = f" and {len(where) - 5:,} more" if len(where) > 5 else ""
    return f"{noun}{'s' if len(where) > 1 else ''} {', '.join(map(str, where[:5]))}{more}"
