"""Values that carry their exact first and second derivatives through arithmetic.

A shape is written once, as an ordinary formula, and gets its derivatives from here. Derivatives
that are zero are not stored, and those that do not depend on x stay small arrays.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

Partials = dict[Any, Any]


def _add(partials: Partials, key: Any, term: Any) -> None:
    partials[key] = partials[key] + term if key in partials else term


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
        """Return f(self), given f, f' and f'' at this value.

        If f has further arguments, the three are jets in those.
        """
        if isinstance(value, Jet):
            value, slope, curvature = map(lift, (value, slope, curvature))
            if value.first or slope.first:
                step = Jet(0.0, self.first, self.second)
                along = self.chain(0.0, slope.value, curvature.value)
                mixed = step * Jet(0.0, slope.first, {})
                return value + along + Jet(0.0, {}, mixed.second)
            value, slope, curvature = value.value, slope.value, curvature.value
        first, second = {}, {key: d * slope for key, d in self.second.items()}
        for i, a in self.first.items():
            first[i] = a * slope
            bent = first[i] if curvature is slope else a * curvature
            for j, b in self.first.items():
                if i <= j:
                    _add(second, (i, j), bent * b)
        return Jet(value, first, second)

    def __add__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        first, second = self.first.copy(), self.second.copy()
        for partials, more in ((first, other.first), (second, other.second)):
            for key, d in more.items():
                _add(partials, key, d)
        return Jet(self.value + other.value, first, second)

    def __mul__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            first = {key: d * other for key, d in self.first.items()} if self.first else {}
            second = {key: d * other for key, d in self.second.items()} if self.second else {}
            return Jet(self.value * other, first, second)
        product = self * other.value
        first, second = product.first, product.second
        for key, d in other.second.items():
            _add(second, key, d * self.value)
        for j, b in other.first.items():
            _add(first, j, b * self.value)
            for i, a in self.first.items():
                _add(second, (i, j) if i < j else (j, i), 2 * b * a if i == j else a * b)
        return product

    def square(self) -> "Jet":
        """Return self * self, in fewer steps."""
        return self.chain(self.value * self.value, 2 * self.value, 2.0)

    def __pow__(self, power: float) -> "Jet":
        v = self.value
        if not self.first:
            return Jet(v**power, {}, {})
        return self.chain(
            v**power, power * v ** (power - 1), power * (power - 1) * v ** (power - 2)
        )

    def __neg__(self) -> "Jet":
        return self * -1.0

    def __sub__(self, other: Any) -> "Jet":
        if isinstance(other, Jet):
            return self + -other
        return Jet(self.value - other, self.first, self.second)

    def __rsub__(self, other: Any) -> "Jet":
        first, second = ({k: -d for k, d in order.items()} for order in (self.first, self.second))
        return Jet(other - self.value, first, second)

    def __truediv__(self, other: Any) -> "Jet":
        if isinstance(other, Jet) and not other.first:
            other = other.value
        return self * other**-1.0 if isinstance(other, Jet) else self.map(lambda y: y / other)

    def __rtruediv__(self, other: Any) -> "Jet":
        return self**-1.0 * other

    __radd__ = __add__
    __rmul__ = __mul__


def lift(x: Any) -> Jet:
    """Return x as a jet."""
    return x if isinstance(x, Jet) else Jet(x, {}, {})


def plain(x: Any) -> Any:
    """Return the value of a jet, or x itself."""
    return x.value if isinstance(x, Jet) else x


def exp(x: Any) -> Jet:
    """Return e^x."""
    x = lift(x)
    value = np.exp(x.value)
    return x.chain(value, value, value)


def log(x: Any) -> Jet:
    """Return ln x."""
    if not (x := lift(x)).first:
        return lift(np.log(x.value))
    inverse = 1 / x.value
    return x.chain(np.log(x.value), inverse, -inverse * inverse)


def log1p(x: Any) -> Jet:
    """Return ln(1 + x), with all its digits where x is small."""
    if not (x := lift(x)).first:
        return lift(np.log1p(x.value))
    inverse = 1 / (1 + x.value)
    return x.chain(np.log1p(x.value), inverse, -inverse * inverse)


def over(x: Jet, total: Jet) -> Jet:
    """Return x over a total that has far fewer elements, in few passes over x."""
    inverse = 1 / total.value
    value = x.value * inverse
    growth = {key: slope * inverse for key, slope in total.first.items()}
    first = {key: slope * inverse for key, slope in x.first.items()}
    second = {key: bend * inverse for key, bend in x.second.items()}
    for key, slope in growth.items():
        _add(first, key, value * -slope)
    for key, bend in total.second.items():
        _add(second, key, value * (bend * -inverse))
    for j, slope in growth.items():
        minus = -slope
        for i, part in first.items():
            _add(second, (i, j) if i < j else (j, i), part * (2 * minus if i == j else minus))
    return Jet(value, first, second)


def proportions(x: Jet) -> Jet:
    """Return x over its sum along the last axis."""
    return over(x, x.map(partial(np.add.reduce, axis=-1, keepdims=True)))


def where(condition: Any, yes: Any, no: Any) -> Jet:
    """Choose point by point between two jets. Nothing of the other one shows, not even a NaN."""
    a, b = lift(yes), lift(no)

    def choose(x: Partials, y: Partials) -> Partials:
        return {key: np.where(condition, x.get(key, 0.0), y.get(key, 0.0)) for key in {**x, **y}}

    value = np.where(condition, a.value, b.value)
    return Jet(value, choose(a.first, b.first), choose(a.second, b.second))
