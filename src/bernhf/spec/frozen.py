"""Read-only JSON values. Being frozen also guarantees that a value is strict JSON.

So `freeze` passes frozen parts through untouched, and workspaces share them freely.
"""

import math
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from bernhf.errors import InputError, Problem
from bernhf.spec.locations import Steps, Violation, describe, refuse
from bernhf.spec.size_limits import MAX_NESTING, MAX_PROBLEMS

_NUMBERS = frozenset((int, float))


def _read_only(*_: Any, **__: Any) -> NoReturn:
    raise TypeError("a Workspace is read-only: use its editing methods, or change ws.to_dict()")


class FrozenDict(dict[str, Any]):
    """A JSON object that cannot be changed. Its copies are plain dicts.

    `summary` is where validation leaves what it has worked out about this object.
    """

    __slots__ = ("summary",)
    summary: Any

    __setitem__ = __delitem__ = __ior__ = _read_only
    clear = pop = popitem = setdefault = update = _read_only

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)

    def __copy__(self) -> dict[str, Any]:
        return dict(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return thaw(self)


class FrozenList(list[Any]):
    """A JSON array that cannot be changed. Its copies are plain lists."""

    __slots__ = ()

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _read_only
    append = clear = extend = insert = pop = remove = reverse = sort = _read_only

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenList, (list(self),)

    def __copy__(self) -> list[Any]:
        return list(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return thaw(self)


def thaw(value: Any) -> Any:
    """Return a deep copy made of plain dicts and lists."""
    if isinstance(value, dict):
        return {key: thaw(item) for key, item in value.items()}
    if isinstance(value, list):
        return [thaw(item) if isinstance(item, dict | list) else item for item in value]
    return value


def freeze(document: Any) -> tuple[Any, list[Violation]]:
    """Return a read-only copy, and the violations that keep it from being strict JSON.

    Mappings, tuples and NumPy values become their JSON counterparts. A faulty value becomes
    NaN, so that the rest can still be checked.
    """
    freezer = _Freezer(document)
    return freezer.value(document, ()), freezer.violations


def strict_json(document: Any) -> Any:
    """Return a read-only copy, or raise an InputError with all that is not strict JSON."""
    frozen, violations = freeze(document)
    refuse(violation.within(frozen) for violation in violations)
    return frozen


class _Freezer:
    def __init__(self, document: Any) -> None:
        self.document = document
        self.violations: list[Violation] = []

    def value(self, value: Any, steps: Steps) -> Any:
        kind = type(value)
        if kind is FrozenDict or kind is FrozenList or kind is bool or value is None:
            return value
        if isinstance(value, str):
            return self._text(value, steps)
        if kind is float or kind is int:
            return value if _finite([value]) else self._not_finite(value, steps)
        if len(steps) >= MAX_NESTING:
            cause = f"is nested more than {MAX_NESTING} levels deep"
            raise InputError(Problem(describe(self.document, steps[:4]), cause, "Flatten it."))
        if isinstance(value, list | tuple):
            return self._array(value, steps)
        if kind is dict or isinstance(value, Mapping):
            return self._object(value, steps)
        return self._foreign(value, steps)

    def _array(self, items: Any, steps: Steps) -> FrozenList:
        kinds = set(map(type, items))
        if kinds == {bool} or (kinds <= _NUMBERS and _finite(items)):
            return FrozenList(items)
        return FrozenList(
            item if type(item) is float and math.isfinite(item) else self.value(item, (*steps, i))
            for i, item in enumerate(items)
        )

    def _object(self, mapping: Mapping[Any, Any], steps: Steps) -> FrozenDict:
        members = {}
        for key, item in mapping.items():
            if isinstance(key, str):
                members[self._text(key, steps)] = self.value(item, (*steps, key))
            else:
                self._violation(steps, f"the key {key!r} is not text", "Put it in quotes.")
        return FrozenDict(members)

    def _text(self, text: str, steps: Steps) -> str:
        if type(text) is str and text.isascii():
            return text
        clean = text.encode(errors="replace").decode()
        if clean != text:
            self._violation(steps, "holds half of a surrogate pair", "Use valid Unicode text.")
        return clean

    def _foreign(self, value: Any, steps: Steps) -> Any:
        if isinstance(value, float | np.floating):
            return self.value(float(value), steps)
        if isinstance(value, np.ndarray | np.integer | np.bool_):
            return self.value(value.tolist(), steps)
        cause = f"JSON cannot hold a {type(value).__name__}"
        return self._violation(steps, cause, "Use numbers, text, lists and dicts.")

    def _not_finite(self, value: float, steps: Steps) -> float:
        cause = "is NaN" if value != value else "is infinite, or beyond 1.8e308"
        unbounded = "bounds" in steps and value == value
        remedy = "For no bound, write 1e30 or -1e30." if unbounded else "Give a finite number."
        return self._violation(steps, cause, remedy)

    def _violation(self, steps: Steps, cause: str, remedy: str) -> float:
        if len(self.violations) <= MAX_PROBLEMS:
            in_list = bool(steps) and isinstance(steps[-1], int)
            self.violations.append(Violation(steps, cause, remedy, malformed=not in_list))
        return math.nan


def _finite(numbers: Any) -> bool:
    """Say whether a sum is finite, which is a quick proof that its terms are."""
    try:
        return math.isfinite(sum(numbers, 0.0))
    except OverflowError:
        return False
