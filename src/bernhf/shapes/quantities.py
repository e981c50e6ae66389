"""What may stand where a shape takes a value: a number, a name, an expression or a table.

A sample's `definitions` are quantities with names, which its other quantities may use in place of
parameters. `closed` hands a quantity those definitions, so that it can be used by itself.
"""

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.shapes.autodiff import Jet, lift
from bernhf.shapes.evaluation import evaluate, evaluate_plain
from bernhf.shapes.expression import Expression, Step, parse, substitute
from bernhf.shapes.tables import Table

#: A number, a parameter's name, {"expr": text}, or {"of": name, "at": [...], "values": [...]}.
Quantity = Any
Definitions = Mapping[str, Quantity]

_table = lru_cache(maxsize=4096)(Table)


class CircularDefinition(Exception):
    """The definition whose name is the argument depends on itself."""


def is_derived(quantity: Quantity) -> bool:
    """Say whether a quantity is an expression or a table."""
    return isinstance(quantity, dict)


def table_of(quantity: Quantity) -> Table:
    """Return the function that a table in a workspace stands for."""
    kinds = quantity.get("interpolation", "cubic"), quantity.get("beyond", "continue")
    return _table(tuple(quantity["at"]), tuple(quantity["values"]), *kinds)


def direct_names(quantity: Quantity) -> Collection[str]:
    """Return the names in a quantity itself, whether of parameters or of definitions."""
    if is_derived(quantity):
        if "bins" in quantity:  # the data of a factor that has a quantity for each bin
            return dict.fromkeys(name for part in quantity["bins"] for name in direct_names(part))
        return parse(quantity["expr"]).names if "expr" in quantity else [quantity["of"]]
    return [quantity] if isinstance(quantity, str) else []


def closed(quantity: Quantity, definitions: Definitions | None) -> Quantity:
    """Return a quantity with the definitions, if it names any of them."""
    if not definitions or not any(name in definitions for name in direct_names(quantity)):
        return quantity
    return {
        **(quantity if is_derived(quantity) else {"expr": quantity}),
        "definitions": definitions,
    }


def reached(
    names: Iterable[str], definitions: Definitions, known: Collection[str] = ()
) -> list[str]:
    """Return some names and all that they lead to, each after those that its definition has.

    Names that are `known` are left out, and not followed.
    """
    done: dict[str, None] = {}
    path: dict[str | None, Iterator[str]] = {None: iter(names)}
    while path:
        name = next(path[next(reversed(path))], None)
        if name is None:
            if (finished := path.popitem()[0]) is not None:
                done[finished] = None
        elif name in path:
            raise CircularDefinition(name)
        elif name not in done and name not in known:
            path[name] = iter(direct_names(definitions.get(name)))
    return list(done)


def parameters_behind(quantities: Iterable[Quantity], definitions: Definitions) -> list[str]:
    """Return the parameters that some quantities of one sample depend on."""
    names = dict.fromkeys(name for quantity in quantities for name in direct_names(quantity))
    if not definitions:
        return list(names)
    return [name for name in reached(names, definitions) if name not in definitions]


def names_in(quantity: Quantity) -> list[str]:
    """Return the parameters that a quantity depends on."""
    if is_derived(quantity) and "definitions" in quantity:
        return parameters_behind([quantity], quantity["definitions"])
    return list(direct_names(quantity))


def own_steps(quantity: Quantity) -> Expression:
    """Return any kind of quantity as steps, in which definitions are still names."""
    if isinstance(quantity, str):
        return Expression(quantity, (Step("name", quantity),), {quantity: 0})
    if not is_derived(quantity):
        return Expression(repr(quantity), (Step("number", quantity),), {})
    if "expr" in quantity:
        return parse(quantity["expr"])
    name = quantity["of"]
    return Expression(name, (Step("name", name), Step("table", table_of(quantity))), {name: 0})


def expression_of(quantity: Quantity) -> Expression:
    """Return any kind of quantity as one expression, whose `names` are all parameters."""
    expression = own_steps(quantity)
    if not (is_derived(quantity) and (definitions := quantity.get("definitions"))):
        return expression
    names = reached(expression.names, definitions)
    return replace(
        expression,
        names={name: expression.names.get(name, 0) for name in names if name not in definitions},
        definitions=tuple((n, own_steps(definitions[n])) for n in names if n in definitions),
    )


def value_of(quantity: Quantity, values: Mapping[str, Any]) -> Jet:
    """Return a quantity's value, given a number, an array or a jet for each of its names."""
    if is_derived(quantity):
        return evaluate(expression_of(quantity), values)
    value = values[quantity] if isinstance(quantity, str) else quantity
    return value if isinstance(value, Jet) else lift(np.float64(value))


def number_of(quantity: Quantity, values: Mapping[str, Any]) -> Any:
    """Return a quantity's value with no derivatives, given a number or an array for each name."""
    if is_derived(quantity):
        return evaluate_plain(expression_of(quantity), values)
    return np.float64(values[quantity] if isinstance(quantity, str) else quantity)


def _curved(*operands: Any) -> Counter[str]:
    return Counter({name: 2 for part in operands if isinstance(part, Counter) for name in part})


def degrees(quantity: Quantity) -> Counter[str]:
    """Return 1 for each parameter in which a quantity is linear, and more for the others."""
    operations: dict[str, Callable[..., Counter[str]]] = defaultdict(lambda: _curved)
    operations |= {"+": operator.or_, "-": operator.or_, "*": operator.add, "negative": Counter}
    operations |= {"name": lambda name: Counter([name]), "/": lambda a, b: a + _curved(b)}
    return expression_of(quantity).fold(operations)


class Sensitivities(NamedTuple):
    """A quantity's value, and its first and second derivatives by each of its names alone."""

    names: list[str]
    value: float
    slopes: Floats
    bends: Floats


def sensitivities(quantity: Quantity, values: Mapping[str, Any]) -> Sensitivities:
    """Differentiate by all names in one pass, in which each moves in its own element of arrays."""
    if not (names := names_in(quantity)):
        return Sensitivities(names, number_of(quantity, values), *np.empty((2, 0)))
    moves, none = np.eye(len(names)), np.zeros(len(names))
    jets = {name: Jet(np.float64(values[name]), {0: moves[k]}, {}) for k, name in enumerate(names)}
    jet = value_of(quantity, jets)
    slopes, bends = jet.first.get(0, none), jet.second.get((0, 0), none)
    return Sensitivities(names, np.float64(jet.value), slopes, bends)


@np.errstate(all="ignore")
def substituted(quantity: Quantity, new: Mapping[str, Any]) -> Quantity:
    """Return a quantity with other names, or numbers, for some names. With none left: a number."""
    names = names_in(quantity)
    if not any(name in new for name in names):
        return quantity
    if not is_derived(quantity):
        return new[quantity]
    if not any(isinstance(new.get(name, name), str) for name in names):
        return float(number_of(quantity, new))
    if definitions := quantity.get("definitions"):
        new = {name: value for name, value in new.items() if name not in definitions}
        quantity = {
            **quantity,
            "definitions": {k: substituted(q, new) for k, q in definitions.items()},
        }
    if "expr" in quantity:
        return {**quantity, "expr": substitute(quantity["expr"], new)}
    return {**quantity, "of": new.get(quantity["of"], quantity["of"])}
