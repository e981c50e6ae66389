"""Names for what the compiler adds."""

from collections.abc import Hashable, Iterable
from typing import Any

Json = dict[str, Any]


class Namer:
    """Hands out names that differ from the user's and from each other."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = set(taken)
        self._given: dict[Hashable, str] = {}

    def __call__(self, wish: str, *key: Hashable) -> str:
        """Return `wish`, with underscores appended until it is free. A repeated call agrees."""
        if (wish, key) not in self._given:
            name = wish
            while name in self._taken:
                name += "_"
            self._taken.add(name)
            self._given[wish, key] = name
        return self._given[wish, key]
