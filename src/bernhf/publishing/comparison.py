"""Compare recorded JSON with its replay, number by number."""

import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, Literal

#: See schemas/record.json for what each applies to.
TOLERANCES = MappingProxyType({"input": 1e-9, "likelihood": 1e-5, "result": 1e-4})

Kind = Literal["results", "results of format 1", "input", "compiled input", "fitted input"]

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


def _is_shorter(found: Any, replayed: Any) -> bool:
    collections = all(isinstance(one, Mapping | list | tuple) for one in (found, replayed))
    return collections and len(found) < len(replayed)


def _shown(value: Any) -> str:
    if value is _ABSENT:
        return "nothing"
    if isinstance(value, Mapping | list | tuple):
        return f"{len(value)} entries"
    return "null" if value is None else repr(value)[:80]


class Comparison:
    """The `differences` between two documents by place, and how many `numbers` were compared.

    "results" get their tolerances and may be reworded. "results of format 1" may also have fewer
    notes than the replay. An "input" must agree to rounding, and a "fitted input", one whose
    templates come from a fit, as closely as a result. In a "compiled input" only starts and bounds
    do. `removed` has the places at which a key, or an entry of a list, is missing.
    """

    def __init__(self, place: str, found: Any, replayed: Any, kind: Kind) -> None:
        self.numbers, self._kind, self._results = 0, kind, kind.startswith("results")
        self.removed: set[str] = set()
        self.differences = dict(self._walk(place, found, replayed, "", {}))

    def _close(self, found: float, replayed: float, key: str, siblings: Mapping[str, Any]) -> bool:
        self.numbers += 1
        if found == replayed or isinstance(replayed, int):
            return found == replayed
        size = abs(replayed)
        if self._kind == "input" or (
            self._kind == "compiled input" and key not in _FITTED_SETTINGS
        ):
            allowed = TOLERANCES["input"] * size + 1e-14
        elif key in _LIKELIHOODS:
            allowed = TOLERANCES["likelihood"] + 1e-11 * size
        else:
            allowed = TOLERANCES["result"] * max(size, _scale(key, siblings))
        return replayed - allowed <= found <= replayed + allowed

    def _walk(
        self, place: str, found: Any, replayed: Any, key: str, siblings: Mapping[str, Any]
    ) -> Iterator[tuple[str, str]]:
        shorter = _is_shorter(found, replayed)
        prose = self._results and _is_prose(key, found) and _is_prose(key, replayed)
        if prose and (self._kind == "results of format 1" or not shorter):
            return
        if found is _ABSENT or shorter:
            self.removed.add(place)
        if isinstance(found, Mapping) and isinstance(replayed, Mapping):
            for name in {**found, **replayed}:
                old, new = found.get(name, _ABSENT), replayed.get(name, _ABSENT)
                yield from self._walk(f"{place}/{name}", old, new, name, replayed)
        elif isinstance(found, list) and isinstance(replayed, list) and len(found) == len(replayed):
            for i, (old, new) in enumerate(zip(found, replayed, strict=True)):
                label = new.get("name", i) if isinstance(new, Mapping) else i
                yield from self._walk(f"{place}/{label}", old, new, key, siblings)
        elif not self._same(found, replayed, key, siblings):
            yield place, f"{place} is {_shown(found)}, but the replay gives {_shown(replayed)}"

    def _same(self, found: Any, replayed: Any, key: str, siblings: Mapping[str, Any]) -> bool:
        if _is_number(found) and _is_number(replayed):
            return self._close(found, replayed, key, siblings)
        return found == replayed and _is_number(found) == _is_number(replayed)
