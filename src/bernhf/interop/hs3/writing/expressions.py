"""Our expressions, tables, interpolations and polynomials, as expressions of HS3.

Both readers know + - * /, pow, exp, log, sqrt, erf, min, max and cos. Neither has a condition that
the other takes, so a function in pieces is a sum or product of terms whose argument is clamped.
Only a user's own comparisons, and tables of steps, are written with ROOT's conditions.
"""

from collections.abc import Callable, Mapping
from math import comb

import numpy as np

from bernhf.interop.hs3.smooth_exponential import joining_polynomial
from bernhf.interop.hs3.writing.components import Components, number
from bernhf.model.layout import Json, Sample
from bernhf.model.polynomials import Factor
from bernhf.shapes.expression import FUNCTIONS, Expression, parse
from bernhf.shapes.quantities import Quantity, expression_of, is_derived
from bernhf.shapes.tables import Table
from bernhf.spec.geometry import axis_variables

_OPERATIONS: dict[str, Callable[..., str]] = {
    "number": number,
    **{sign: f"({{}}{sign}{{}})".format for sign in "+-*/"},
    **{sign: f"({{}}{sign}{{}}?1.0:0.0)".format for sign in ("<", "<=", ">", ">=", "==", "!=")},
    **{name: f"{name}({{}})".format for name, operands in FUNCTIONS.items() if operands == 1},
    **{name: f"{name}({{}},{{}})".format for name in ("min", "max")},
    "**": "pow({},{})".format,
    "negative": "(-{})".format,
    "where": "({}!=0.0?{}:{})".format,
    "sign": "({0}>0.0?1.0:({0}<0.0?-1.0:0.0))".format,
}


def translated(
    out: Components, wish: str, expression: Expression, places: Mapping[str, str] | None = None
) -> str:
    """Return one of our expressions in HS3's syntax. `places` stand in for the axis's names."""

    def symbol(name: str) -> str:
        return places[name] if places and name in places else out.symbol(name)

    def table(table: Table, x: str) -> str:
        return _table(out, wish, table, x if x.isidentifier() else out.function(f"{wish}_at", x))

    operations: dict[str, Callable[..., str]] = {**_OPERATIONS, "name": symbol, "table": table}
    defined: dict[str, str] = {}
    for name, definition in expression.definitions:
        defined[name] = out.function(f"{name}_definition", definition.run(operations, defined))
    return expression.run(operations, defined)


def clamped(x: str, lo: str, hi: str) -> str:
    """Return the expression for the point of [lo, hi] that is nearest to x."""
    return f"min(max({x},{lo}),{hi})"


def term_of(out: Components, wish: str, quantity: Quantity) -> str:
    """Return a number or a name, for use in an expression, that has a quantity's value."""
    if isinstance(quantity, str):
        return out.symbol(quantity)
    if not is_derived(quantity):
        return number(quantity)
    return out.function(wish, translated(out, wish, expression_of(quantity)))


def _table(out: Components, wish: str, table: Table, x: str) -> str:
    at = [number(point) for point in table.at]
    (first, slope, _, _), *cubics, (_, last_slope, _, _) = table.coefficients
    below = f"{number(slope)}*(min({x},{at[0]})-{at[0]})"
    terms = [f"{number(first)}+{below}+{number(last_slope)}*(max({x},{at[-1]})-{at[-1]})"]
    if table.interpolation == "step":
        jumps = zip(at[1:], np.diff(table.coefficients[1:, 0]), strict=True)
        terms += [f"({x}>={point}?{number(jump)}:0.0)" for point, jump in jumps]
    else:
        for lo, hi, (_, *rising) in zip(at, at[1:], cubics, strict=False):
            terms.append(_horner([0, *rising], f"({clamped(x, lo, hi)}-{lo})"))
    return out.sum(f"{wish}_table", [out.function(f"{wish}_piece", term) for term in terms])


def _horner(coefficients: list[float], x: str) -> str:
    text = number(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        text = f"({number(coefficient)}+{x}*{text})"
    return text


def _within(out: Components, name: str, reach: float = 1) -> str:
    """Return the function for a parameter in units of `reach`, held within +-1."""
    scaled = out.symbol(name) if reach == 1 else f"{out.symbol(name)}/{number(reach)}"
    return out.function(f"{name}_clamped", clamped(scaled, "-1.0", "1.0"))


def normsys_factor(out: Components, modifier: Json) -> str:
    """Return the function for a normsys: exponential beyond +-1, and joined smoothly between."""
    name, hi, lo = modifier["name"], modifier["data"]["hi"], modifier["data"]["lo"]
    alpha = out.symbol(name)
    if modifier["data"].get("interpolation") == "logarithmic":
        logarithm = shift(out, name, np.log(lo), np.log(hi), reach=0.5)
        return out.function(f"{name}_factor", f"exp({logarithm})")
    outside = f"pow({number(hi)},max({alpha}-1.0,0.0))*pow({number(lo)},max(-1.0-{alpha},0.0))"
    joined = _horner(joining_polynomial(lo, hi), _within(out, name))
    return out.function(f"{name}_factor", f"{joined}*{outside}")


def smooth_magnitude(out: Components, name: str, reach: float = 1) -> str:
    """Return the function that code4p has in place of |alpha|, which it equals beyond `reach`."""
    a = _within(out, name, reach)
    inside = f"{number(reach)}*{a}*{a}*(15.0+{a}*{a}*(3.0*{a}*{a}-10.0))/8.0"
    beyond = f"{a}*({out.symbol(name)}-{number(reach)}*{a})"
    return out.function(f"{name}_magnitude", f"{inside}+{beyond}")


def shift(out: Components, name: str, down: float, up: float, reach: float = 1) -> str:
    """Return the expression for a shift that is `down` at -1 and `up` at 1, and smooth between."""
    odd = f"{number((up - down) / 2)}*{out.symbol(name)}"
    return f"{odd}+{number((up + down) / 2)}*{smooth_magnitude(out, name, reach)}"


def scale_terms(out: Components, sample: Sample) -> list[str]:
    """Return the functions for a sample's `factor` modifiers, and for its yield if that varies."""
    wish = f"{sample.channel.name}_{sample.name}_scale"
    return [term_of(out, wish, quantity) for quantity in sample.functions]


def polynomial_value(out: Components, factor: Factor, names: list[str], design: np.ndarray) -> str:
    """Return a polynomial's factor at one point, given its design there."""
    s = out.linear(factor.offset, design, names)
    return f"exp({s})" if factor.exponential else f"({s})"


def polynomial_curve(out: Components, factor: Factor, names: list[str], x: str) -> str:
    """Return the factor of a polynomial on one axis, as an expression in x."""
    if factor.coordinates:
        variables = axis_variables(factor.sample.channel.spec)[0]
        x = translated(out, factor.name, parse(factor.coordinates[0]), dict.fromkeys(variables, x))
    (order,), ((lo, hi),) = factor.orders, factor.domain
    u = out.function(f"{factor.name}_variable", f"({x}-{number(lo)})/{number(hi - lo)}")
    basis = [
        f"{number(comb(order, k))}*pow({u},{number(k)})*pow(1.0-{u},{number(order - k)})"
        for k in range(order + 1)
    ]
    terms = ["1.0"] if factor.offset else []
    if factor.mean is not None:
        basis = [f"({b}-{number(mean)})" for b, mean in zip(basis, factor.mean, strict=True)][1:]
    terms += [f"{out.symbol(name)}*{b}" for name, b in zip(names, basis, strict=True)]
    return f"{'exp' if factor.exponential else ''}({'+'.join(terms)})"
