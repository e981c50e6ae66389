"""Expand a function into a sum of products of normfactors, which stock pyhf can hold.

pyhf applies a modifier to a sample once, so no parameter may appear twice in a product: it can
hold 1 + a*b, but not c**2.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from bernhf.shapes.evaluation import evaluate
from bernhf.shapes.expression import FUNCTIONS, parse
from bernhf.shapes.quantities import Quantity, expression_of, names_in

#: The coefficient of each product of parameters: a number, or one for each bin.
Products = dict[frozenset[str], Any]

_NONE: frozenset[str] = frozenset()
#: Each product becomes a sample.
_MOST_PRODUCTS = 256


class NoProducts(Exception):
    """The function is no sum of products of distinct parameters."""


def _sum(a: Products, b: Products, sign: float = 1) -> Products:
    return {names: a.get(names, 0) + sign * b.get(names, 0) for names in a | b}


def _product(a: Products, b: Products) -> Products:
    if len(a) * len(b) > _MOST_PRODUCTS or any(names & other for names in a for other in b):
        raise NoProducts
    terms = ({names | other: x * y} for names, x in a.items() for other, y in b.items())
    return reduce(_sum, terms)


def _numbers(*operands: Products) -> list[float]:
    if any(names for operand in operands for names in operand):
        raise NoProducts
    return [operand[_NONE] for operand in operands]


def _on_numbers(text: str, *operands: Products) -> Products:
    values = dict(zip("abc", _numbers(*operands), strict=False))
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
    "table": lambda table, a: {_NONE: float(table(np.float64(*_numbers(a))).value)},
    **{sign: partial(_on_numbers, f"a {sign} b") for sign in ("<", "<=", ">", ">=", "==", "!=")},
    **{
        name: partial(_on_numbers, f"{name}({', '.join('abc'[:count])})")
        for name, count in FUNCTIONS.items()
    },
}


def _of_function(function: Quantity, usable: Collection[str]) -> Products:
    if not all(name in usable for name in names_in(function)):
        raise NoProducts
    return expression_of(function).fold(_OPERATIONS)


def _of_bins(functions: Sequence[Quantity], usable: Collection[str]) -> Products:
    """Return a function for each bin as products, each with a coefficient for each bin."""
    out: Products = defaultdict(lambda: np.zeros(len(functions)))
    for i, function in enumerate(functions):
        for names, size in _of_function(function, usable).items():
            out[names][i] = size
        if len(out) > _MOST_PRODUCTS:
            raise NoProducts
    return dict(out)


def expanded(
    functions: Iterable[Quantity], in_bins: Iterable[Sequence[Quantity]], usable: Collection[str]
) -> Products:
    """Return the product of some functions of a whole sample, and of some that are `in_bins`.

    All their names must be `usable` as normfactors.
    """
    factors = [_of_function(function, usable) for function in functions]
    factors += [_of_bins(bins, usable) for bins in in_bins]
    return reduce(_product, factors, {_NONE: 1.0})
