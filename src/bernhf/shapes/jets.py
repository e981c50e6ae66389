"""Values that carry their exact first and second derivatives through arithmetic.

A shape is written once, as an ordinary formula, and gets its derivatives from here. Derivatives
that are zero are not stored, and those that do not depend on x stay small arrays.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

Partials = dict[Any, Any]


def _scaled(partials: Partials, factor: Any) -> Partials:
    return {key: value * factor for key, value in partials.items()}


def _summed(a: Partials, b: Partials) -> Partials:
    return {**a, **{key: a[key] + value if key in a else value for key, value in b.items()}}


class Jet:
    """A value with `first[i]`, its derivative by variable i, and `second[i, j]` for i <= j."""

    __slots__ = ("first", "second", "value")
    __array_ufunc__ = None  # makes `array * jet` call the jet's method

    def __init__(self, value: Any, first: Partials, second: Partials) -> None:
        self.value, self.first, self.second = value, first, second

    @classmethod
    def variable(cls, key: Hashable, value: Any) -> "Jet":
        """Return an independent variable."""
        return cls(value, {key: 1.0}, {})

    def map(self, linear: Callable[[Any], Any]) -> "Jet":
        """Apply a linear operation, such as a sum over points."""
        first = {key: linear(value) for key, value in self.first.items()}
        return Jet(linear(self.value), first, {k: linear(v) for k, v in self.second.items()})

    def chain(self, value: Any, slope: Any, curvature: Any) -> "Jet":
        """Return f(self), given f, f' and f'' at this value."""
        bent = _scaled(self.first, curvature)
        outer = {(i, j): a * b for i, a in bent.items() for j, b in self.first.items() if i <= j}
        return Jet(value, _scaled(self.first, slope), _summed(_scaled(self.second, slope), outer))

    def __add__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        first, second = _summed(self.first, other.first), _summed(self.second, other.second)
        return Jet(self.value + other.value, first, second)

    def __mul__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value * other, _scaled(self.first, other), _scaled(self.second, other))
        first = _summed(_scaled(self.first, other.value), _scaled(other.first, self.value))
        second = _summed(_scaled(self.second, other.value), _scaled(other.second, self.value))
        for i, a in self.first.items():
            for j, b in other.first.items():
                key, term = (min(i, j), max(i, j)), 2 * a * b if i == j else a * b
                second[key] = second[key] + term if key in second else term
        return Jet(self.value * other.value, first, second)

    def __pow__(self, power: float) -> "Jet":
        v = self.value
        return self.chain(
            v**power, power * v ** (power - 1), power * (power - 1) * v ** (power - 2)
        )

    def __neg__(self) -> "Jet":
        return self * -1.0

    def __sub__(self, other: Any) -> "Jet":
        return self + -other

    def __rsub__(self, other: Any) -> "Jet":
        return -self + other

    def __truediv__(self, other: Any) -> "Jet":
        return self * other**-1.0

    def __rtruediv__(self, other: Any) -> "Jet":
        return self**-1.0 * other

    __radd__ = __add__
    __rmul__ = __mul__


def lift(x: Any) -> Jet:
    """Return x as a jet."""
    return x if isinstance(x, Jet) else Jet(x, {}, {})


def exp(x: Any) -> Jet:
    """Return e^x."""
    x = lift(x)
    value = np.exp(x.value)
    return x.chain(value, value, value)


def log(x: Any) -> Jet:
    """Return ln x."""
    x = lift(x)
    inverse = 1 / x.value
    return x.chain(np.log(x.value), inverse, -inverse * inverse)


def where(condition: Any, yes: Any, no: Any) -> Jet:
    """Choose point by point between two jets."""
    a, b = lift(yes), lift(no)

    def choose(x: Partials, y: Partials) -> Partials:
        return {key: np.where(condition, x.get(key, 0.0), y.get(key, 0.0)) for key in {**x, **y}}

    value = np.where(condition, a.value, b.value)
    return Jet(value, choose(a.first, b.first), choose(a.second, b.second))
