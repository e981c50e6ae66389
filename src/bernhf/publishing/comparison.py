"""Compare recorded JSON with its replay, number by number."""

import math
import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, Literal

#: See schemas/record.json for what each applies to.
TOLERANCES = MappingProxyType({"input": 1e-9, "likelihood": 1e-5, "result": 1e-4})

Kind = Literal["results", "recorded keys", "input", "compiled input", "fitted input"]

_LIKELIHOODS = ("twice_nll", "deviance", "q", "q0")
_PURELY_RELATIVE = re.compile(r"p|p0|p_.*|CL.*|observed|expected|(poi_)?error")
_PROSE = (
    "notes",
    "reasons",
    "failure",
    "approximation",
    "detail",
    "summary",
    "left_out",
    "description",
    "comment",
)
_ABSENT = object()
#: `compile` takes these from a fit.
_FITTED_SETTINGS = ("inits", "bounds", "matrix")


def _scale(key: str, siblings: Mapping[str, Any]) -> float:
    """Return the size against which to judge a number that may be near 0."""
    if _PURELY_RELATIVE.fullmatch(key):
        return 0.0
    error = siblings.get("poi_error" if key == "poi" else "error")
    if isinstance(error, float) and key in ("value", "poi"):
        return error
    lower, upper = siblings.get("lower"), siblings.get("upper")
    return abs(upper - lower) if isinstance(lower, float) and isinstance(upper, float) else 0.1


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_prose(key: str, value: Any) -> bool:
    value = list(value.values()) if isinstance(value, Mapping) else value
    parts = value if isinstance(value, list | tuple) else [value]
    return key in _PROSE and all(isinstance(part, str) for part in parts)


def _is_shorter(recorded: Any, replayed: Any) -> bool:
    collections = all(isinstance(one, Mapping | list | tuple) for one in (recorded, replayed))
    return collections and len(recorded) < len(replayed)


def _shown(value: Any) -> str:
    if value is _ABSENT:
        return "nothing"
    if isinstance(value, Mapping | list | tuple):
        return f"{len(value)} entries"
    return "null" if value is None else repr(value)[:80]


class Comparison:
    """The `differences` between two documents by place, and how many `numbers` were compared.

    "results" get their tolerances and may be reworded. With "recorded keys", the replay may also
    have more keys and notes. An "input" must agree to rounding, and a "fitted input", one whose
    templates come from a fit, as closely as a result. In a "compiled input" only starts and bounds
    do.
    """

    def __init__(self, place: str, recorded: Any, replayed: Any, kind: Kind) -> None:
        self.numbers, self._kind, self._results = 0, kind, kind in ("results", "recorded keys")
        self.differences = dict(self._walk(place, recorded, replayed, "", {}))

    def _close(
        self, recorded: float, replayed: float, key: str, siblings: Mapping[str, Any]
    ) -> bool:
        self.numbers += 1
        if recorded == replayed or isinstance(replayed, int) or math.isinf(replayed):
            return recorded == replayed
        size = abs(replayed)
        if self._kind == "input" or (
            self._kind == "compiled input" and key not in _FITTED_SETTINGS
        ):
            allowed = TOLERANCES["input"] * size + 1e-14
        elif key in _LIKELIHOODS:
            allowed = TOLERANCES["likelihood"] + 1e-11 * size
        else:
            allowed = TOLERANCES["result"] * max(size, _scale(key, siblings))
        return replayed - allowed <= recorded <= replayed + allowed

    def _walk(
        self, place: str, recorded: Any, replayed: Any, key: str, siblings: Mapping[str, Any]
    ) -> Iterator[tuple[str, str]]:
        lenient = self._kind == "recorded keys"
        prose = self._results and _is_prose(key, recorded) and _is_prose(key, replayed)
        if prose and (lenient or not _is_shorter(recorded, replayed)):
            return
        if isinstance(recorded, Mapping) and isinstance(replayed, Mapping):
            for name in recorded if lenient else {**recorded, **replayed}:
                old, new = recorded.get(name, _ABSENT), replayed.get(name, _ABSENT)
                yield from self._walk(f"{place}/{name}", old, new, name, replayed)
        elif (
            isinstance(recorded, list)
            and isinstance(replayed, list)
            and len(recorded) == len(replayed)
        ):
            for i, (old, new) in enumerate(zip(recorded, replayed, strict=True)):
                label = new.get("name", i) if isinstance(new, Mapping) else i
                yield from self._walk(f"{place}/{label}", old, new, key, siblings)
        elif not self._same(recorded, replayed, key, siblings):
            yield place, f"{place} is {_shown(recorded)}, but the replay gives {_shown(replayed)}"

    def _same(self, recorded: Any, replayed: Any, key: str, siblings: Mapping[str, Any]) -> bool:
        if _is_number(recorded) and _is_number(replayed):
            return self._close(recorded, replayed, key, siblings)
        return recorded == replayed and _is_number(recorded) == _is_number(replayed)
