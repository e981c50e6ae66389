"""An expression in x, evaluated directly: the quick way, where its numbers fit in a float.

It is a graph, so equal parts are computed once. The parts that depend on x alone, such as a
polynomial's basis or a table, are kept from one evaluation at the same points to the next.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bernhf.shapes.autodiff import Jet, lift
from bernhf.shapes.evaluation import OPERATIONS
from bernhf.shapes.expression import Expression
from bernhf.shapes.functions import SWITCHING
from bernhf.shapes.graph import Graph, Node

#: Outside this range, a density is left to the evaluation in logarithms.
_SMALLEST, _LARGEST = 1e-100, 1e100
#: The parts in x alone are kept for so many arrays of points, of up to this size.
_REMEMBERED, _MOST_POINTS = 4, 20_000
#: These, and powers that are not whole, can rise and fall again between two points.
_STEEP = ("exp", "erf", "erfc", "tanh")


def _applied(node: Node, operands: list[Jet]) -> Jet:
    if node.kind == "number":
        return lift(np.float64(node.detail))
    if node.kind == "sum":
        terms = (
            term if weight == 1 else term * weight
            for term, weight in zip(operands, node.detail, strict=True)
        )
        return sum(terms, next(terms))
    if node.kind == "power":
        return OPERATIONS["**"](operands[0], lift(np.float64(node.detail)))
    return node.detail(operands[0]) if node.kind == "table" else OPERATIONS[node.kind](*operands)


class Direct(NamedTuple):
    """A `density` at some points, and ln of each part of it that could hide between them."""

    density: Jet
    log_terms: list[Any]


def _log_term(node: Node, operand: Any) -> Any:
    if node.kind == "power":
        return node.detail * np.log(operand)
    return operand if node.kind == "exp" else -operand * operand


class DirectForm:
    """`keys` are the names of its arguments, and any other name is x."""

    def __init__(self, expression: Expression, keys: Sequence[str]) -> None:
        self._keys = keys
        graph = Graph({name: keys.index(name) if name in keys else -1 for name in expression.names})
        self._root, self._nodes = graph.node(graph.expression(expression)), graph.nodes
        has_x, has_keys = np.zeros((2, len(self._nodes)), dtype=bool)
        for k, node in enumerate(self._nodes):
            has_x[k], has_keys[k] = (has[list(node.operands)].any() for has in (has_x, has_keys))
            if node.kind == "parameter":
                (has_keys if node.detail >= 0 else has_x)[k] = True
        self._steady, self._varying = (
            np.flatnonzero(~has_keys).tolist(),
            np.flatnonzero(has_keys).tolist(),
        )
        switches = [node.kind in (*SWITCHING, "table") for node in self._nodes] & has_x
        #: Whether it has kinks or steps along x at all, and whether its arguments can move any.
        self.has_kinks, self.kinks_move = bool(switches.any()), bool((switches & has_keys).any())
        self._narrow = [
            node
            for node, along_x in zip(self._nodes, has_x, strict=True)
            if along_x and (node.kind in _STEEP or (node.kind == "power" and node.detail % 1))
        ]
        self._at_points: dict[tuple[Any, ...], list[Any]] = {}

    def _fill(
        self, values: list[Any], which: list[int], x: Any, arguments: Mapping[str, Any]
    ) -> None:
        for k in which:
            if (node := self._nodes[k]).kind == "parameter":
                values[k] = lift(x if node.detail < 0 else arguments[self._keys[node.detail]])
            else:
                values[k] = _applied(node, [values[i] for i in node.operands])

    def _in_x_alone(self, x: Any) -> list[Any]:
        key = (x.shape, x.tobytes()) if x.size <= _MOST_POINTS else None
        if (values := self._at_points.get(key or ())) is None:
            self._fill(values := [None] * len(self._nodes), self._steady, x, {})
            if key:
                self._at_points = dict([*self._at_points.items(), (key, values)][-_REMEMBERED:])
        return values.copy()

    def __call__(self, x: Any, arguments: Mapping[str, Any]) -> Direct | None:
        """Return the value at some points, or None unless it is positive and of a usual size."""
        try:
            with np.errstate(all="ignore", over="raise"):
                values = self._in_x_alone(x)
                self._fill(values, self._varying, x, arguments)
        except FloatingPointError:
            return None
        density = values[self._root]
        if np.shape(density.value)[-1:] != x.shape[-1:]:
            return None
        if not (density.value.min() > _SMALLEST and density.value.max() < _LARGEST):
            return None
        full = density.map(
            lambda part: (
                part + np.zeros(x.shape[-1]) if np.shape(part)[-1:] != x.shape[-1:] else part
            )
        )
        return Direct(full, [_log_term(n, values[n.operands[0]].value) for n in self._narrow])
