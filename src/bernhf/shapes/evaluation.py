"""The values of expressions and of interpolation tables, with their exact derivatives.

Names stand for numbers, arrays or jets. Call under `np.errstate(all="ignore")`: outside an
expression's domain its value is NaN.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.shapes.autodiff import Jet, exp, lift, log
from bernhf.shapes.expression import Expression


def _erf(x: Any) -> Jet:
    from scipy.special import erf

    x = lift(x)
    slope = 2 / np.sqrt(np.pi) * np.exp(-np.square(x.value))
    return x.chain(erf(x.value), slope, -2 * x.value * slope)


def _is_whole(power: Jet) -> bool:
    return not power.first and np.ndim(power.value) == 0 and float(power.value).is_integer()


def _power(base: Jet, power: Jet) -> Jet:
    """A whole power holds for any base, 0 and negative ones too."""
    if power.first:
        return exp(power * log(base))
    if _is_whole(power) and power.value in (0, 1):
        return base if power.value else lift(np.ones_like(base.value))
    return base**power.value


_OPERATIONS: dict[str, Callable[..., Jet]] = {
    "number": lambda number: lift(np.float64(number)),
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": _power,
    "negative": operator.neg,
    "exp": exp,
    "log": log,
    "sqrt": lambda x: x**0.5,
    "erf": _erf,
}


def _named(values: Mapping[str, Any], name: str) -> Jet:
    value = values[name]
    return value if isinstance(value, Jet) else lift(np.float64(value))


def evaluate(expression: Expression, values: Mapping[str, Any]) -> Jet:
    """Return an expression's value, given one for each of its names."""
    return expression.fold({**_OPERATIONS, "name": lambda name: _named(values, name)})


class _Scaled(NamedTuple):
    """The number factor * exp(exponent), which may lie far outside the range of a float.

    If it is `summed`, the exponent is the larger of two terms' and has a kink where they cross.
    """

    factor: Jet
    exponent: Jet | None = None
    summed: bool = False

    def plain(self) -> Jet:
        return self.factor if self.exponent is None else self.factor * exp(self.exponent)

    def log(self) -> Jet:
        return log(self.factor) if self.exponent is None else log(self.factor) + self.exponent

    def __mul__(self, other: Any) -> Any:
        factor, summed = self.factor * other.factor, self.summed or other.summed
        if self.exponent is None or other.exponent is None:
            return _Scaled(factor, self.exponent or other.exponent, summed)
        return _Scaled(factor, self.exponent + other.exponent, summed)

    def __add__(self, other: Any) -> Any:
        if self.exponent is None and other.exponent is None:
            return _Scaled(self.factor + other.factor)
        own, theirs = (lift(term.exponent or 0.0) for term in (self, other))
        top = np.maximum(own.value, theirs.value)
        return _Scaled(self.factor * exp(own - top) + other.factor * exp(theirs - top), lift(top))

    def __neg__(self) -> "_Scaled":
        return self._replace(factor=-self.factor)

    def __pow__(self, other: "_Scaled") -> "_Scaled":
        power = other.plain()
        if _is_whole(power):
            exponent = self.exponent and self.exponent * power
            return _Scaled(_power(self.factor, power), exponent, self.summed)
        return _Scaled(_ONE, power * self.log())


_ONE = lift(np.float64(1))
_SCALED_OPERATIONS: dict[str, Callable[..., _Scaled]] = {
    "number": lambda number: _Scaled(_ONE * number),
    "+": operator.add,
    "-": lambda a, b: a + -b,
    "*": operator.mul,
    "/": lambda a, b: a * b ** _Scaled(-_ONE),
    "**": operator.pow,
    "negative": operator.neg,
    "exp": lambda x: _Scaled(_ONE, x.plain()),
    "log": lambda x: _Scaled(x.log()),
    "sqrt": lambda x: x ** _Scaled(_ONE * 0.5),
    "erf": lambda x: _Scaled(_erf(x.plain())),
}


def evaluate_log(expression: Expression, values: Mapping[str, Any]) -> Jet:
    """Return the logarithm of an expression, even where x**-200 or exp(900) is part of it."""
    name = {"name": lambda name: _Scaled(_named(values, name))}
    return expression.fold({**_SCALED_OPERATIONS, **name}).log()


def log_terms(expression: Expression, values: Mapping[str, Any]) -> list[Any]:
    """Return ln of an expression, then ln of each part of it that may be narrow.

    Those are the exponentials and powers in the terms of sums, and the slopes of error functions.
    """
    parts: list[Any] = []

    def add(a: _Scaled, b: _Scaled) -> _Scaled:
        parts.extend(term.exponent.value for term in (a, b) if term.exponent and not term.summed)
        return (a + b)._replace(summed=True)

    def erf(x: _Scaled) -> _Scaled:
        parts.append(-np.square(x.plain().value))
        return _SCALED_OPERATIONS["erf"](x)

    own: dict[str, Callable[..., _Scaled]] = {
        "name": lambda name: _Scaled(_named(values, name)),
        "+": add,
        "-": lambda a, b: add(a, -b),
        "erf": erf,
    }
    return [expression.fold(_SCALED_OPERATIONS | own).log().value, *parts]


class Spline:
    """The natural cubic spline through some points, continued beyond them as straight lines.

    It has two continuous derivatives everywhere, as Newton's method needs. Between the points
    `at[k]` and `at[k + 1]` it is the sum over p of `coefficients[k + 1, p] * (x - at[k])**p`. The
    first and last rows are the lines, measured from the first and last points.
    """

    def __init__(self, at: Sequence[float], values: Sequence[float]) -> None:
        self.at, y = np.array(at, dtype=float), np.array(values, dtype=float)
        width = np.diff(self.at)
        chord = np.diff(y) / width
        matrix = np.diag(2 * (width[:-1] + width[1:]))
        matrix += np.diag(width[1:-1], 1) + np.diag(width[1:-1], -1) if len(y) > 2 else 0
        curvature = np.pad(np.linalg.solve(matrix, 6 * np.diff(chord)), 1)
        slope = chord - width * (2 * curvature[:-1] + curvature[1:]) / 6
        last_slope = chord[-1] + width[-1] * curvature[-2] / 6
        inner = np.column_stack([y[:-1], slope, curvature[:-1] / 2, np.diff(curvature) / width / 6])
        self.coefficients: Floats = np.vstack(
            [[y[0], slope[0], 0, 0], inner, [y[-1], last_slope, 0, 0]]
        )

    def __call__(self, x: Any) -> Jet:
        """Return the value at a number, an array or a jet."""
        x = lift(x)
        piece = np.searchsorted(self.at, x.value, side="right")
        t = x.value - self.at[np.maximum(piece - 1, 0)]
        a, b, c, d = np.moveaxis(self.coefficients[piece], -1, 0)
        return x.chain(
            a + t * (b + t * (c + t * d)), b + t * (2 * c + 3 * d * t), 2 * c + 6 * d * t
        )
