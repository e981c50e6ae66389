"""Our expressions, tables, interpolations and polynomials, as expressions of HS3.

Both readers know + - * /, pow, exp, log, sqrt, erf, min, max and cos. Neither has a condition that
the other takes, so a function in pieces is a sum or product of terms whose argument is clamped.
"""

from collections.abc import Callable, Mapping
from math import comb

import numpy as np

from bernhf.interop.hs3.smooth_exponential import joining_polynomial
from bernhf.interop.hs3.writing.components import Components, number
from bernhf.model.layout import Json, Sample
from bernhf.model.polynomials import Factor
from bernhf.shapes.evaluation import Spline
from bernhf.shapes.expression import FUNCTIONS, parse
from bernhf.shapes.quantities import Quantity, is_derived
from bernhf.spec.geometry import axis_variables

_OPERATIONS: dict[str, Callable[..., str]] = {
    "number": number,
    "**": "pow({},{})".format,
    "negative": "(-{})".format,
    **{sign: f"({{}}{sign}{{}})".format for sign in "+-*/"},
    **{function: f"{function}({{}})".format for function in FUNCTIONS},
}


def translated(text: str, symbols: Mapping[str, str]) -> str:
    """Return one of our expressions in HS3's syntax, with `symbols` in place of its names."""
    return parse(text).fold(_OPERATIONS | {"name": symbols.__getitem__})


def clamped(x: str, lo: str, hi: str) -> str:
    """Return the expression for the point of [lo, hi] that is nearest to x."""
    return f"min(max({x},{lo}),{hi})"


def term_of(out: Components, wish: str, quantity: Quantity) -> str:
    """Return a number or a name, for use in an expression, that has a quantity's value."""
    if isinstance(quantity, str):
        return out.symbol(quantity)
    if not is_derived(quantity):
        return number(quantity)
    if "of" in quantity:
        return _table(out, wish, quantity)
    symbols = {name: out.symbol(name) for name in parse(quantity["expr"]).names}
    return out.function(wish, translated(quantity["expr"], symbols))


def _table(out: Components, wish: str, table: Json) -> str:
    spline, x = Spline(table["at"], table["values"]), out.symbol(table["of"])
    at = [number(point) for point in spline.at]
    (first, slope, _, _), *cubics, (_, last_slope, _, _) = spline.coefficients
    below = f"{number(slope)}*(min({x},{at[0]})-{at[0]})"
    terms = [f"{number(first)}+{below}+{number(last_slope)}*(max({x},{at[-1]})-{at[-1]})"]
    for lo, hi, (_, *rising) in zip(at, at[1:], cubics, strict=False):
        terms.append(_horner([0, *rising], f"({clamped(x, lo, hi)}-{lo})"))
    return out.sum(wish, [out.function(f"{wish}_piece", term) for term in terms])


def _horner(coefficients: list[float], x: str) -> str:
    text = number(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        text = f"({number(coefficient)}+{x}*{text})"
    return text


def _within_one_sigma(out: Components, name: str) -> str:
    return out.function(f"{name}_clamped", clamped(out.symbol(name), "-1.0", "1.0"))


def normsys_factor(out: Components, modifier: Json) -> str:
    """Return the function for code4: exponential beyond +-1, and joined smoothly between."""
    name, hi, lo = modifier["name"], modifier["data"]["hi"], modifier["data"]["lo"]
    alpha = out.symbol(name)
    outside = f"pow({number(hi)},max({alpha}-1.0,0.0))*pow({number(lo)},max(-1.0-{alpha},0.0))"
    joined = _horner(joining_polynomial(lo, hi), _within_one_sigma(out, name))
    return out.function(f"{name}_factor", f"{joined}*{outside}")


def smooth_magnitude(out: Components, name: str) -> str:
    """Return the function that code4p has in place of |alpha|."""
    a = _within_one_sigma(out, name)
    inside = f"{a}*{a}*(15.0+{a}*{a}*(3.0*{a}*{a}-10.0))/8.0"
    return out.function(f"{name}_magnitude", f"{inside}+{a}*({out.symbol(name)}-{a})")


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
        x = translated(factor.coordinates[0], dict.fromkeys(variables, x))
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
