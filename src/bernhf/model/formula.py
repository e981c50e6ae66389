"""A sample's formula: the one place that turns parameter values into a shape's arguments."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.layout import Sample
from bernhf.model.parameters import Parameters
from bernhf.model.polynomials import Factor
from bernhf.shapes.autodiff import Jet, plain
from bernhf.shapes.graph import Graph, Term
from bernhf.shapes.integration import log_norm
from bernhf.shapes.quadrature import local_origin, measured_from
from bernhf.shapes.quantities import is_derived, number_of, value_of


class Formula:
    """A sample's `shape`, with the `indices` of the parameters that its arguments depend on."""

    def __init__(self, sample: Sample, parameters: Parameters) -> None:
        self.sample, self.parameters = sample, parameters
        self.shape, self.given = sample.stated_shape
        self._names, at = sample.names_in_shape, parameters.positions
        self._index = {name: at[name] for names in self._names.values() for name in names}
        self._free = {key: at[name] for key, name in self.given.items() if isinstance(name, str)}
        self.indices = list(self._index.values())
        self._inverted = [key for key, i in self._free.items() if i in parameters.inverted]

    @cached_property
    def floors(self) -> dict[str, float]:
        """What some arguments must stay above."""
        end = self.sample.channel.edges[0][-1]
        return dict.fromkeys(self.shape.positive, 0.0) | dict.fromkeys(self.shape.beyond_axis, end)

    @property
    def indices_in_expressions(self) -> list[int]:
        """The parameters that are not simply one of a named shape's arguments."""
        return self.indices_of(k for k in self.given if self.shape.free_form or k not in self._free)

    def indices_of(self, keys: Iterable[str | None]) -> list[int]:
        """Return the parameters that any of these arguments depend on."""
        return [self._index[name] for key in keys for name in self._names.get(key or "", ())]

    def plain_indices(self, keys: Iterable[str]) -> list[int]:
        """Return the parameters that are themselves any of these arguments."""
        return [self._free[key] for key in keys if key in self._free]

    def _evaluated(self, evaluate: Callable[..., Any], values: dict[str, Any]) -> dict[str, Any]:
        arguments = {key: evaluate(quantity, values) for key, quantity in self.given.items()}
        for key, floor in self.floors.items():
            if is_derived(self.given[key]):  # no bound keeps an expression above its floor
                arguments[key] = arguments[key] + np.where(plain(arguments[key]) > floor, 0, np.nan)
        return arguments | {key: arguments[key] ** -1.0 for key in self._inverted}

    def _columns(self, x: Floats) -> dict[str, Any]:
        columns = x[0] if len(x) == 1 else x.T[:, :, None]  # numbers are quicker than arrays of one
        return {name: columns[i] for name, i in self._index.items()}

    def arguments(self, x: Floats) -> dict[str, Jet]:
        """Return the arguments at x, (batch, parameters), with derivatives by index."""
        columns = self._columns(x).items()
        return self._evaluated(value_of, {n: Jet.variable(self._index[n], c) for n, c in columns})

    def terms(self, graph: Graph) -> dict[str, Term]:
        """Add the arguments to a graph, in the order of the shape's keys."""
        terms = {key: graph.quantity(self.given[key]) for key in self.shape.keys}
        return terms | {key: graph.power(terms[key], -1.0) for key in self._inverted}

    def numbers(self, x: Floats) -> dict[str, Any]:
        """Return the arguments at x with no derivatives: numbers, or (batch, 1) columns."""
        return self._evaluated(number_of, self._columns(x))

    def arguments_at(self, values: Floats) -> dict[str, float]:
        """Return the arguments at one point, as plain numbers."""
        return self.numbers(values[None])

    def density(self, x: Floats, at: Floats, polynomials: Iterable[Factor] = ()) -> Floats:
        """Return the normalised density times some polynomials, (batch, places).

        x is (batch, parameters), and `at` has places on the axis: (batch or 1, places).
        """
        ends = self.sample.channel.edges[0][[0, -1]]
        origin = local_origin([self.shape], *ends)
        arguments = measured_from(origin, self.shape, self.numbers(x))
        log_density = plain(self.shape.log_density(at - origin, **arguments))
        values = np.exp(log_density - log_norm(self.shape, arguments, ends[None] - origin).value)
        for factor in polynomials:
            s = factor.offset + (factor.at_points(at) * x.T[factor.coefficients, :, None]).sum(
                axis=0
            )
            values = values * (np.exp(s) if factor.exponential else s)
        return np.broadcast_to(values, (len(x), at.shape[1]))

    def flatten(self, values: Floats) -> None:
        """Change one point, in place, so that the formula covers its whole axis."""
        lo, *_, hi = self.sample.channel.edges[0]
        for key, value in self.shape.flat(lo, hi).items():
            values[self.plain_indices([key])] = value
