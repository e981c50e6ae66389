"""What may stand where a shape takes a value: a number, a name, an expression or a table."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from bernhf.shapes.autodiff import Jet, lift
from bernhf.shapes.evaluation import Spline, evaluate
from bernhf.shapes.expression import parse, substitute

#: A number, a parameter's name, {"expr": text}, or {"of": name, "at": [...], "values": [...]}.
Quantity = Any

_spline = lru_cache(maxsize=4096)(Spline)


def is_derived(quantity: Quantity) -> bool:
    """Say whether a quantity is an expression or a table."""
    return isinstance(quantity, dict)


def names_in(quantity: Quantity) -> list[str]:
    """Return the parameters that a quantity depends on."""
    if is_derived(quantity):
        return list(parse(quantity["expr"]).names) if "expr" in quantity else [quantity["of"]]
    return [quantity] if isinstance(quantity, str) else []


def value_of(quantity: Quantity, values: Mapping[str, Any]) -> Jet:
    """Return a quantity's value, given a number, an array or a jet for each of its names."""
    if not is_derived(quantity):
        value = values[quantity] if isinstance(quantity, str) else quantity
        return value if isinstance(value, Jet) else lift(np.float64(value))
    if "expr" in quantity:
        return evaluate(parse(quantity["expr"]), values)
    return _spline(tuple(quantity["at"]), tuple(quantity["values"]))(values[quantity["of"]])


@np.errstate(all="ignore")
def substituted(quantity: Quantity, new: Mapping[str, Any]) -> Quantity:
    """Return a quantity with other names, or numbers, for some names. With none left: a number."""
    names = names_in(quantity)
    if not any(name in new for name in names):
        return quantity
    if not is_derived(quantity):
        return new[quantity]
    if not any(isinstance(new.get(name, name), str) for name in names):
        return float(value_of(quantity, new).value)
    if "expr" in quantity:
        return {"expr": substitute(quantity["expr"], new)}
    return {**quantity, "of": new[quantity["of"]]}
