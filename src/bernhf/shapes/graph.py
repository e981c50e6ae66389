"""Many expressions as one graph, in which equal sub-expressions are one node.

Sums are kept as lists of terms, and products as lists of factors, until something needs their
value. A long sum is then one node, and a long product a balanced tree. So the depth of the graph,
which decides how many array operations evaluate it, does not grow with their lengths.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from heapq import heapify, heappop, heappush
from math import log
from typing import Any, NamedTuple

import numpy as np

from bernhf.shapes.autodiff import lift
from bernhf.shapes.evaluation import OPERATIONS
from bernhf.shapes.expression import Expression
from bernhf.shapes.quantities import Definitions, Quantity, is_derived, own_steps, reached
from bernhf.shapes.tables import Table


class Node(NamedTuple):
    """An operation on earlier nodes. Its `level` is above those of all its `operands`.

    `detail` is a "number"'s value, a "parameter"'s index, a "sum"'s weights, a "power"'s exponent,
    or a "table"'s function.
    """

    kind: str
    operands: tuple[int, ...]
    detail: Any
    level: int


class Sum(NamedTuple):
    """A constant plus some nodes, each times its weight."""

    constant: float
    weights: Mapping[int, float]


class Product(NamedTuple):
    """A constant times some nodes."""

    constant: float
    factors: tuple[int, ...]


#: A value that has not been given a node of its own.
Term = float | Sum | Product


class Graph:
    """Collects expressions. `positions` gives the index of each parameter by its name."""

    def __init__(self, positions: Mapping[str, int]) -> None:
        self.nodes: list[Node] = []
        self._positions = positions
        self._known: dict[Hashable, int] = {}
        #: The definitions of each sample, which must outlive their id, and the values they have.
        self._defined: dict[int, tuple[Definitions, dict[str, Term]]] = {}
        self._without_definitions: dict[str, Term] = {}
        self._operations: dict[str, Callable[..., Term]] = {
            **{kind: partial(self._applied, kind) for kind in OPERATIONS},
            "number": float,
            "name": lambda name: self.parameter(self._positions[name]),
            "+": self._plus,
            "-": lambda a, b: self._plus(a, self.times(b, -1.0)),
            "negative": lambda a: self.times(a, -1.0),
            "*": self.times,
            "/": lambda a, b: self.times(a, self.power(b, -1.0)),
            "**": self.power,
            "table": self._table,
        }

    def quantity(self, quantity: Quantity) -> Term:
        """Add a number, a name, an expression or a table."""
        if not is_derived(quantity):
            return self._operations["name" if isinstance(quantity, str) else "number"](quantity)
        steps = own_steps(quantity)
        if definitions := quantity.get("definitions"):
            defined = self._defined.setdefault(id(definitions), (definitions, {}))[1]
            for name in reached(steps.names, definitions, known=defined):
                if name in definitions:
                    term = own_steps(definitions[name]).run(self._operations, defined)
                    defined[name] = self._shared(term)
            return steps.run(self._operations, defined)
        if "expr" not in quantity:
            return steps.run(self._operations, {})
        if steps.text not in self._without_definitions:
            self._without_definitions[steps.text] = steps.run(self._operations, {})
        return self._without_definitions[steps.text]

    def expression(self, expression: Expression) -> Term:
        """Add an expression that has its definitions with it."""
        defined: dict[str, Term] = {}
        for name, part in expression.definitions:
            defined[name] = self._shared(part.run(self._operations, defined))
        return expression.run(self._operations, defined)

    def parameter(self, index: int) -> Term:
        """Return a parameter."""
        return _alone(self._node("parameter", (), index))

    def times(self, a: Term, b: Term) -> Term:
        """Return a product."""
        if isinstance(a, float):
            a, b = b, a
        if isinstance(b, float):
            if isinstance(a, Sum):
                return Sum(a.constant * b, {node: w * b for node, w in a.weights.items()})
            return a * b if isinstance(a, float) else Product(a.constant * b, a.factors)
        left, right = self._as_product(a), self._as_product(b)
        return Product(left.constant * right.constant, left.factors + right.factors)

    def product(self, terms: Iterable[Term]) -> Term:
        """Return the product of any number of terms."""
        result: Term = 1.0
        for term in terms:
            result = self.times(result, term)
        return result

    def power(self, base: Term, exponent: Term) -> Term:
        """Return a power."""
        if isinstance(exponent, float):
            if isinstance(base, float):
                return self._applied("**", base, exponent)
            return (
                base if exponent == 1 else _alone(self._node("power", (self.node(base),), exponent))
            )
        logarithm = (
            log(base) if isinstance(base, float) and base > 0 else self._applied("log", base)
        )
        return self._applied("exp", self.times(exponent, logarithm))

    def node(self, term: Term) -> int:
        """Return the node that has a term's value."""
        if isinstance(term, float):
            return self._node("number", (), term)
        constant, weights = self._as_sum(term)
        if constant == 0 and list(weights.values()) == [1]:
            return next(iter(weights))
        operands, factors = tuple(weights), tuple(weights.values())
        if constant != 0:
            operands, factors = (*operands, self.node(1.0)), (*factors, constant)
        return self._node("sum", operands, factors)

    def _node(self, kind: str, operands: tuple[int, ...], detail: Any = None) -> int:
        index = self._known.setdefault((kind, operands, detail), len(self.nodes))
        if index == len(self.nodes):
            level = 1 + max([self.nodes[i].level for i in operands], default=-1)
            self.nodes.append(Node(kind, operands, detail, level))
        return index

    def _shared(self, term: Term) -> Term:
        """Give a definition its node, so that its users do not each repeat its terms."""
        return term if isinstance(term, float) else _alone(self.node(term))

    def _as_sum(self, term: Term) -> Sum:
        if isinstance(term, Sum):
            return term
        if isinstance(term, float):
            return Sum(term, {})
        shallowest = [(self.nodes[node].level, node) for node in term.factors]
        heapify(shallowest)
        while len(shallowest) > 1:
            node = self._node("*", (heappop(shallowest)[1], heappop(shallowest)[1]))
            heappush(shallowest, (self.nodes[node].level, node))
        return Sum(0.0, {shallowest[0][1]: term.constant})

    def _as_product(self, term: Term) -> Product:
        return term if isinstance(term, Product) else Product(1.0, (self.node(term),))

    def _plus(self, a: Term, b: Term) -> Term:
        if isinstance(a, float) and isinstance(b, float):
            return a + b
        left, right = self._as_sum(a), self._as_sum(b)
        weights = dict(left.weights)
        for node, weight in right.weights.items():
            weights[node] = weights.get(node, 0.0) + weight
        return Sum(left.constant + right.constant, weights)

    @np.errstate(all="ignore")
    def _applied(self, kind: str, *operands: Term) -> Term:
        if all(isinstance(operand, float) for operand in operands):
            numbers = (lift(np.float64(operand)) for operand in operands)  # type: ignore[arg-type]
            return float(OPERATIONS[kind](*numbers).value)
        return _alone(self._node(kind, tuple(map(self.node, operands))))

    def _table(self, table: Table, operand: Term) -> Term:
        if isinstance(operand, float):
            return float(table(operand).value)
        return _alone(self._node("table", (self.node(operand),), table))


def _alone(node: int) -> Product:
    return Product(1.0, (node,))
