"""A value in an HS3 file that knows its place, so that whatever is wrong with it can be named.

The nodes of a file also remember which keys were read. A key that was not could change the
likelihood in some way that this reader does not know, so it is refused in the end.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.spec.locations import counted, quoted
from bernhf.spec.size_limits import MAX_MAGNITUDE

#: Keys that any object may have. To have read these alone is not yet to use the object.
_LABELS = frozenset({"name", "title", "description", "comment"})


@dataclass(frozen=True)
class Node:
    """Each accessor checks the type that it returns. The document is known to be strict JSON."""

    value: Any
    place: str = ""
    #: For each object of the file that is in use: its node, and the keys that were read.
    read: dict[int, tuple["Node", set[str]]] = field(
        default_factory=dict, repr=False, compare=False
    )

    def refuse(self, cause: str, remedy: str = "") -> NoReturn:
        """Raise an `InputError` at this place."""
        raise InputError(Problem(self.place or "top level", cause, remedy))

    def _checked(self, words: str, *types: type) -> Any:
        if not isinstance(self.value, types) or (
            isinstance(self.value, bool) and bool not in types
        ):
            self.refuse(f"must be {words}")
        return self.value

    def _within(self, step: str) -> str:
        return f"{self.place}, {step}" if self.place else step

    def __contains__(self, key: str) -> bool:
        return self._checked("an object", dict).get(key) is not None

    def __getitem__(self, key: str) -> "Node":
        if key not in self:
            self.refuse(f"{key!r} is missing")
        return self.get(key, None)

    def get(self, key: str, default: Any) -> "Node":
        """Return a member of an object, or a default in its place."""
        if key in self and key not in _LABELS:
            self.accept(key)
        return Node(self.value[key] if key in self else default, self._within(key), self.read)

    def accept(self, *keys: str) -> None:
        """Count keys as read. By itself, this is for those that cannot change the likelihood."""
        self.read.setdefault(id(self._checked("an object", dict)), (self, set()))[1].update(keys)

    def refuse_unread_keys(self) -> None:
        """Refuse the first key of the file that was not read, in an object that was."""
        for node, keys in self.read.values():
            for key in node.value:
                if key not in keys and key not in _LABELS and key in node:
                    cause = f"bernhf does not know the key {quoted(key)} here"
                    node.refuse(cause, "Remove it if it cannot change the likelihood.")

    def __iter__(self) -> Iterator["Node"]:
        items = enumerate(self._checked("a list", list))
        return (Node(item, self._within(f"item {i}"), self.read) for i, item in items)

    def each(self, key: str, noun: str) -> Iterator["Node"]:
        """Yield the objects in a list, which may be absent. Each is placed by its name."""
        for item in self.get(key, []):
            name = (
                item.get("name", "").text()
                or Node(item.value, item.place).get("parameter", "").text()
            )
            yield (
                Node(item.value, self._within(f"{noun} {quoted(name)}"), self.read)
                if name
                else item
            )

    def named(self, key: str, noun: str) -> dict[str, "Node"]:
        """Return such objects by name."""
        by_name: dict[str, Node] = {}
        for item in self.each(key, noun):
            if by_name.setdefault(item["name"].text(), item).value != item.value:
                item.refuse("is defined twice, differently", "Keep one.")
        return by_name

    def text(self) -> str:
        """Return a string."""
        return self._checked("a string", str)

    def flag(self) -> bool:
        """Return true or false, for which older versions of ROOT write 1 or 0."""
        if self.value not in (0, 1):
            self.refuse("must be true or false")
        return bool(self.value)

    def number(self, limit: float = MAX_MAGNITUDE) -> float:
        """Return a number."""
        if abs(self._checked("a number", int, float)) > limit:
            self.refuse(f"is beyond the limit of {limit:g} in size")
        return float(self.value)

    def numbers(self, size: int | None = None) -> Floats:
        """Return a list of numbers, one for each of `size` bins."""
        values = self._checked("a list", list)
        if size is not None and len(values) != size:
            self.refuse(f"has {counted(len(values), 'item')} for {counted(size, 'bin')}")
        if (
            not {*map(type, values)} <= {int, float}
            or max(map(abs, values), default=0) > MAX_MAGNITUDE
        ):
            for item in self:
                item.number()
        return np.array(values, dtype=float)
