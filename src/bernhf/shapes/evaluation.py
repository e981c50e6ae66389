"""The values of single expressions, with their exact derivatives.

Names stand for numbers, arrays or jets. Call under `np.errstate(all="ignore")`: outside an
expression's domain its value is NaN. `program.py` evaluates many expressions at once.
"""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bernhf.shapes.autodiff import Jet, exp, lift, log, where
from bernhf.shapes.expression import Expression
from bernhf.shapes.functions import COMPARISONS, UNARY, compared, power, takes_first
from bernhf.shapes.tables import Table


def _is_whole(exponent: Jet) -> bool:
    constant = not exponent.first and np.ndim(exponent.value) == 0
    return constant and float(exponent.value).is_integer()


def _stays_zero(x: Jet) -> Any:
    """Say where x is 0 and has no slope, as max(a, 0) is for a below 0."""
    still = x.value == 0
    for slope in x.first.values() if np.any(still) else ():
        # One value may have many slopes, each in a direction of its own.
        still = still & ((slope == 0) if np.ndim(x.value) else np.all(slope == 0))
    return still


def _power(base: Jet, exponent: Jet) -> Jet:
    """A whole power holds for any base, 0 and negative ones too."""
    if _is_whole(exponent):
        if exponent.value in (0, 1):
            return base if exponent.value else lift(np.ones_like(base.value))
        return base.square() if exponent.value == 2 else base**exponent.value
    if exponent.first:
        result = exp(exponent * log(base))
    else:
        result = base.chain(*power(base.value, exponent.value))
    # The infinite slope of a root at 0 counts for nothing where the base does not move.
    still = _stays_zero(base) & (exponent.value > 0)
    return where(still, 0.0, result) if np.any(still) else result


def _unary(name: str, x: Jet) -> Jet:
    return x.chain(*UNARY[name](x.value))


def _where(condition: Jet, yes: Jet, no: Jet) -> Jet:
    return where(condition.value != 0, yes, no) + np.where(np.isnan(condition.value), np.nan, 0.0)


def _comparison(symbol: str, a: Jet, b: Jet) -> Jet:
    return lift(compared(symbol, a.value, b.value))


OPERATIONS: dict[str, Callable[..., Jet]] = {
    **{name: partial(_unary, name) for name in UNARY},
    **{symbol: partial(_comparison, symbol) for symbol in COMPARISONS},
    "number": lambda number: lift(np.float64(number)),
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": _power,
    "negative": operator.neg,
    "sqrt": lambda x: _power(x, lift(np.float64(0.5))),
    "min": lambda a, b: where(takes_first("min", a.value, b.value), a, b),
    "max": lambda a, b: where(takes_first("max", a.value, b.value), a, b),
    "where": _where,
    "table": Table.__call__,
}


def _named(values: Mapping[str, Any], name: str) -> Jet:
    value = values[name]
    return value if isinstance(value, Jet) else lift(np.float64(value))


def evaluate(expression: Expression, values: Mapping[str, Any]) -> Jet:
    """Return an expression's value, given one for each of its names."""
    return expression.fold({**OPERATIONS, "name": lambda name: _named(values, name)})


def _through_jets(kind: str, *operands: Any) -> Any:
    return OPERATIONS[kind](*map(lift, operands)).value


_PLAIN_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{kind: partial(_through_jets, kind) for kind in OPERATIONS},
    **{sign: OPERATIONS[sign] for sign in (*"+-*/", "negative")},
    "number": np.float64,
    "**": operator.pow,
    "table": lambda table, x: table.taylor(x)[0],
}


def evaluate_plain(expression: Expression, values: Mapping[str, Any]) -> Any:
    """Return an expression's value with no derivatives, given numbers or arrays for its names."""
    return expression.fold({**_PLAIN_OPERATIONS, "name": lambda name: np.float64(values[name])})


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
        left, right = (lift(term.exponent or 0.0) for term in (self, other))
        top = np.maximum(left.value, right.value)
        return _Scaled(self.factor * exp(left - top) + other.factor * exp(right - top), lift(top))

    def __neg__(self) -> "_Scaled":
        return self._replace(factor=-self.factor)

    def __pow__(self, other: "_Scaled") -> "_Scaled":
        raised = other.plain()
        if _is_whole(raised):
            exponent = self.exponent and self.exponent * raised
            return _Scaled(_power(self.factor, raised), exponent, self.summed)
        result = _Scaled(_ONE, raised * self.log())
        still = _stays_zero(self.factor) & (raised.value > 0)
        return _chosen(still, _Scaled(_ONE * 0.0), result) if np.any(still) else result


def _chosen(condition: Any, yes: _Scaled, no: _Scaled) -> _Scaled:
    factor = where(condition, yes.factor, no.factor)
    if yes.exponent is None and no.exponent is None:
        return _Scaled(factor)
    exponent = where(condition, yes.exponent or 0.0, no.exponent or 0.0)
    return _Scaled(factor, exponent, yes.summed or no.summed)


def _extreme(function: str, a: _Scaled, b: _Scaled) -> _Scaled:
    # The sign of the difference decides, since the values themselves may overflow.
    excess = (a + -b).factor.value
    chosen = _chosen(takes_first(function, excess, 0.0), a, b)
    return chosen._replace(factor=chosen.factor + np.where(np.isnan(excess), np.nan, 0.0))


def _scaled_where(condition: _Scaled, yes: _Scaled, no: _Scaled) -> _Scaled:
    test = condition.factor.value
    chosen = _chosen(test != 0, yes, no)
    return chosen._replace(factor=chosen.factor + np.where(np.isnan(test), np.nan, 0.0))


def _scaled_erfc(x: _Scaled) -> _Scaled:
    """Far above 0, erfc(z) underflows, while exp(z^2) erfc(z) does not."""
    from scipy.special import erfcx

    z = x.plain()
    if not np.any(far := z.value > _FAR_ERFC):
        return _Scaled(_unary("erfc", z))
    value = erfcx(z.value)
    slope = 2 * z.value * value - 2 / np.sqrt(np.pi)
    scaled = z.chain(value, slope, 2 * (value + z.value * slope))
    return _chosen(far, _Scaled(scaled, -z.square(), summed=True), _Scaled(_unary("erfc", z)))


def _on_plain(name: str, *operands: _Scaled) -> _Scaled:
    return _Scaled(OPERATIONS[name](*(operand.plain() for operand in operands)))


_ONE = lift(np.float64(1))
_FAR_ERFC = 5.0
_SCALED_OPERATIONS: dict[str, Callable[..., _Scaled]] = {
    **{name: partial(_on_plain, name) for name in (*UNARY, *COMPARISONS)},
    "number": lambda number: _Scaled(lift(np.float64(number))),
    "+": operator.add,
    "-": lambda a, b: a + -b,
    "*": operator.mul,
    "/": lambda a, b: a * b ** _Scaled(-_ONE),
    "**": operator.pow,
    "negative": operator.neg,
    "exp": lambda x: _Scaled(_ONE, x.plain()),
    "log": lambda x: _Scaled(x.log()),
    "sqrt": lambda x: x ** _Scaled(_ONE * 0.5),
    "erfc": _scaled_erfc,
    "abs": lambda x: x._replace(factor=_unary("abs", x.factor)),
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
    "where": _scaled_where,
    "table": lambda table, x: _Scaled(table(x.plain())),
}


def evaluate_log(expression: Expression, values: Mapping[str, Any]) -> Jet:
    """Return the logarithm of an expression, even where x**-200 or exp(900) is part of it."""
    name = {"name": lambda name: _Scaled(_named(values, name))}
    return expression.fold({**_SCALED_OPERATIONS, **name}).log()


def log_terms(expression: Expression, values: Mapping[str, Any]) -> list[Any]:
    """Return ln of an expression, then ln of each part of it that may be narrow.

    Those are the exponentials and powers in the terms of sums, and the slopes of smooth steps.
    """
    parts: list[Any] = []

    def add(a: _Scaled, b: _Scaled) -> _Scaled:
        parts.extend(term.exponent.value for term in (a, b) if term.exponent and not term.summed)
        return (a + b)._replace(summed=True)

    def edge(name: str, x: _Scaled) -> _Scaled:
        parts.append(-np.square(x.plain().value))
        return _SCALED_OPERATIONS[name](x)

    recording: dict[str, Callable[..., _Scaled]] = {
        "name": lambda name: _Scaled(_named(values, name)),
        "+": add,
        "-": lambda a, b: add(a, -b),
        **{name: partial(edge, name) for name in ("erf", "erfc", "tanh")},
    }
    return [expression.fold(_SCALED_OPERATIONS | recording).log().value, *parts]
