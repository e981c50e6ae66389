"""The named parts of an HS3 file while it is written: variables, functions and distributions."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Json = dict[str, Any]


def number(value: float) -> str:
    """Write a number for an expression.

    It is never an integer, since ROOT takes 1/2 for 0. It has no exponent either, since ROOT 6.32
    takes the e of 1e-05 for a variable.
    """
    text = np.format_float_positional(float(value), trim="0")
    return f"({text})" if text.startswith("-") else text


class Components:
    """ROOT has one namespace, of C identifiers. `names` says what it calls our parameters."""

    def __init__(self, parameters: Sequence[str]) -> None:
        self.functions: list[Json] = []
        self.distributions: list[Json] = []
        self.constants: dict[str, float] = {}
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()
        self._known: dict[tuple[str, str], str] = {}
        # A name that is valid as it stands has the first claim to itself.
        in_turn = sorted(parameters, key=lambda name: _identifier(name) != name)
        self.names = {name: self.name(name) for name in in_turn}

    def name(self, wish: str) -> str:
        """Return a new identifier that is close to `wish`."""
        stem = name = _identifier(wish)
        while name in self._taken:
            self._repeats[stem] += 1
            name = f"{stem}_{self._repeats[stem] + 1}"
        self._taken.add(name)
        return name

    def constant(self, wish: str, value: float) -> str:
        """Add a constant variable. ROOT rounds a number that is given in place of a name."""
        self.constants[name := self.name(wish)] = float(value)
        return name

    def distribution(self, wish: str, kind: str, **keys: Any) -> str:
        """Add a distribution, and return its name."""
        self.distributions.append({"name": (name := self.name(wish)), "type": kind, **keys})
        return name

    def function(self, wish: str, expression: str) -> str:
        """Return the name of a function, or of a constant, that has an expression's value."""
        if expression in self._taken:
            return expression
        if re.fullmatch(r"\(?-?\d[\d.]*\)?", expression):
            return self.constant(wish, float(expression.strip("()")))
        return self._function(wish, "generic_function", "expression", expression)

    def product(self, wish: str, factors: Sequence[str]) -> str:
        """Return the name of the product of some variables and functions."""
        if len(factors) == 1:
            return factors[0]
        return self._function(wish, "product", "factors", list(factors))

    def sum(self, wish: str, summands: Sequence[str]) -> str:
        """Return the name of the sum of some variables and functions."""
        if len(summands) == 1:
            return summands[0]
        return self._function(wish, "sum", "summands", list(summands))

    def symbol(self, parameter: str) -> str:
        """Return what an expression calls one of our parameters.

        Readers give their own meanings to words such as `gamma`, `pi`, `ZZ` and `lambda`. So a
        name without an underscore goes through a function that only repeats it.
        """
        name = self.names[parameter]
        if "_" in name:
            return name
        return self._function(f"{name}_value", "product", "factors", [name])

    def linear(self, offset: float, weights: Iterable[float], parameters: Sequence[str]) -> str:
        """Return the expression for an offset plus a weighted sum of our parameters."""
        pairs = zip(weights, parameters, strict=True)
        terms = [f"{number(weight)}*{self.symbol(name)}" for weight, name in pairs]
        return "+".join([number(offset), *terms] if offset else terms)

    def _function(self, wish: str, kind: str, key: str, value: Any) -> str:
        identity = kind, str(value)
        if identity not in self._known:
            self._known[identity] = name = self.name(wish)
            self.functions.append({"name": name, "type": kind, key: value})
        return self._known[identity]


def _identifier(wish: str) -> str:
    name = re.sub(r"\W", "_", wish.replace("]", ""), flags=re.ASCII)
    return name if name[:1].isalpha() else f"n_{name}"
