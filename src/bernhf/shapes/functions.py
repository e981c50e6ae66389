"""The functions that expressions may call. Each gives its value, its slope and its curvature.

Call under `np.errstate(all="ignore")`: outside a function's domain its value is NaN.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

#: f, f' and f'' at some points. A derivative that is constant may be a plain number.
Taylor = tuple[Any, Any, Any]

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
#: The operations that change their form where an operand, or a difference of two, passes 0.
SWITCHING = ("abs", "sign", "min", "max", *COMPARISONS)


def compared(symbol: str, a: Any, b: Any) -> Any:
    """Return 1 or 0, or NaN where either side has no value."""
    return np.where(np.isnan(a) | np.isnan(b), np.nan, COMPARISONS[symbol](a, b))


def takes_first(function: str, a: Any, b: Any) -> Any:
    """Say where `min` or `max` is its first argument: at a tie too, and where that is NaN."""
    return (a <= b if function == "min" else a >= b) | np.isnan(a)


def power(x: Any, exponent: Any) -> Taylor:
    """x to a constant power. A whole power holds for any x, 0 and negative ones too."""
    slope = exponent * x ** np.where(exponent == 0, 0, exponent - 1)
    bend = exponent * (exponent - 1)
    return x**exponent, slope, bend * x ** np.where(bend == 0, 0, exponent - 2)


def _exp(x: Any) -> Taylor:
    value = np.exp(x)
    return value, value, value


def _expm1(x: Any) -> Taylor:
    slope = np.exp(x)
    return np.expm1(x), slope, slope


def _logarithm(value: Any, argument: Any, unit: float = 1.0) -> Taylor:
    slope = unit / argument
    return value, slope, -slope / argument


def _sqrt(x: Any) -> Taylor:
    value = np.sqrt(x)
    return value, 0.5 / value, -0.25 / (value * x)


def _error_function(x: Any, complement: bool) -> Taylor:
    from scipy.special import erf, erfc

    slope = (-2 if complement else 2) / np.sqrt(np.pi) * np.exp(-np.square(x))
    return erfc(x) if complement else erf(x), slope, -2 * x * slope


def _lgamma(x: Any) -> Taylor:
    from scipy.special import digamma, gammaln, polygamma

    return gammaln(x), digamma(x), polygamma(1, x)


def _wave(value: Any, slope: Any, sign: int) -> Taylor:
    return value, slope, sign * value


def _tan(x: Any) -> Taylor:
    value = np.tan(x)
    slope = 1 + value * value
    return value, slope, 2 * value * slope


def _tanh(x: Any) -> Taylor:
    value, slope = np.tanh(x), np.cosh(x) ** -2.0
    return value, slope, -2 * value * slope


def _arc(x: Any, value: Any, sign: int) -> Taylor:
    slope = sign / np.sqrt(1 - x * x)
    return value, slope, x * slope**3


def _atan(x: Any) -> Taylor:
    slope = 1 / (1 + x * x)
    return np.arctan(x), slope, -2 * x * slope * slope


UNARY: dict[str, Callable[[Any], Taylor]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": lambda x: _logarithm(np.log(x), x),
    "log1p": lambda x: _logarithm(np.log1p(x), 1 + x),
    "log10": lambda x: _logarithm(np.log10(x), x, 1 / np.log(10)),
    "sqrt": _sqrt,
    "erf": lambda x: _error_function(x, complement=False),
    "erfc": lambda x: _error_function(x, complement=True),
    "lgamma": _lgamma,
    "sin": lambda x: _wave(np.sin(x), np.cos(x), -1),
    "cos": lambda x: _wave(np.cos(x), -np.sin(x), -1),
    "tan": _tan,
    "asin": lambda x: _arc(x, np.arcsin(x), 1),
    "acos": lambda x: _arc(x, np.arccos(x), -1),
    "atan": _atan,
    "sinh": lambda x: _wave(np.sinh(x), np.cosh(x), 1),
    "cosh": lambda x: _wave(np.cosh(x), np.sinh(x), 1),
    "tanh": _tanh,
    # On its kink abs has the slope of the right side, so that a fit that starts there can leave.
    "abs": lambda x: (np.abs(x), np.where(x < 0, -1.0, 1.0), 0.0),
    "sign": lambda x: (np.sign(x), 0.0, 0.0),
    "floor": lambda x: (np.floor(x), 0.0, 0.0),
    "ceil": lambda x: (np.ceil(x), 0.0, 0.0),
}
