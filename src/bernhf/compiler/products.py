"""Expand a function into a sum of products of normfactors, which stock pyhf can hold.

pyhf applies a modifier to a sample once, so no parameter may appear twice in a product: it can
hold 1 + a*b, but not c**2.
"""

from collections.abc import Callable, Collection, Iterable
from functools import partial, reduce
from typing import Any

from bernhf.shapes.evaluation import evaluate
from bernhf.shapes.expression import FUNCTIONS, parse
from bernhf.shapes.quantities import Quantity, is_derived, names_in

#: The coefficient of each product of parameters.
Products = dict[frozenset[str], float]

_NONE: frozenset[str] = frozenset()
#: Each product becomes a sample.
_MOST_PRODUCTS = 256


class NoProducts(Exception):
    """The function is no sum of products of distinct parameters."""


def _sum(a: Products, b: Products, sign: float = 1) -> Products:
    return {names: a.get(names, 0) + sign * b.get(names, 0) for names in a | b}


def _product(a: Products, b: Products) -> Products:
    if len(a) * len(b) > _MOST_PRODUCTS or any(own & other for own in a for other in b):
        raise NoProducts
    terms = ({own | other: x * y} for own, x in a.items() for other, y in b.items())
    return reduce(_sum, terms)


def _on_numbers(text: str, *operands: Products) -> Products:
    if any(names for operand in operands for names in operand):
        raise NoProducts
    values = {name: operand[_NONE] for name, operand in zip("ab", operands, strict=False)}
    return {_NONE: float(evaluate(parse(text), values).value)}


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "number": lambda number: {_NONE: number},
    "name": lambda name: {frozenset([name]): 1.0},
    "+": _sum,
    "-": partial(_sum, sign=-1),
    "*": _product,
    "/": lambda a, b: _product(a, _on_numbers("1 / a", b)),
    "**": lambda a, b: a if b == {_NONE: 1} else _on_numbers("a ** b", a, b),
    "negative": lambda a: _sum({}, a, -1),
    **{name: partial(_on_numbers, f"{name}(a)") for name in FUNCTIONS},
}


def expanded(functions: Iterable[Quantity], usable: Collection[str]) -> Products:
    """Return the product of some functions, whose names must all be `usable` as normfactors."""
    out: Products = {_NONE: 1.0}
    for function in functions:
        if not is_derived(function):
            out = _product(out, {_NONE: function})
        elif "expr" in function and all(name in usable for name in names_in(function)):
            out = _product(out, parse(function["expr"]).fold(_OPERATIONS))
        else:
            raise NoProducts
    return out
