"""A sample's formula: the one place that turns parameter values into a shape's arguments."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.layout import Sample
from bernhf.model.parameters import Parameters
from bernhf.model.polynomials import Factor
from bernhf.shapes.autodiff import Jet, lift, plain
from bernhf.shapes.graph import Graph, Term
from bernhf.shapes.integration import log_norm
from bernhf.shapes.quadrature import local_origin, measured_from
from bernhf.shapes.quantities import is_derived, names_in, value_of
from bernhf.spec.nominal import shape_of


class Formula:
    """A sample's `shape`, with the `indices` of the parameters that its arguments depend on."""

    def __init__(self, sample: Sample, parameters: Parameters) -> None:
        self.sample, self.parameters = sample, parameters
        self.shape, self.given = shape_of(sample.spec, sample.channel.spec)
        at = parameters.positions
        self._index = {name: at[name] for value in self.given.values() for name in names_in(value)}
        self._free = {k: at[v] for k, v in self.given.items() if isinstance(v, str)}
        self._derived = {k: v for k, v in self.given.items() if is_derived(v)}
        self._constants = {
            k: np.float64(v) for k, v in self.given.items() if isinstance(v, int | float)
        }
        self.indices = list(self._index.values())
        in_expressions = self.given if self.shape.free_form else self._derived
        self.indices_in_expressions = self.indices_of(in_expressions)
        self._inverted = [key for key, i in self._free.items() if i in parameters.inverted]
        #: What some arguments must stay above.
        self.floors = dict.fromkeys(self.shape.positive, 0.0)
        self.floors |= dict.fromkeys(self.shape.beyond_axis, sample.channel.edges[0][-1])

    def indices_of(self, keys: Iterable[str | None]) -> list[int]:
        """Return the parameters that any of these arguments depend on."""
        return [self._index[name] for key in keys for name in names_in(self.given.get(key or ""))]

    def plain_indices(self, keys: Iterable[str]) -> list[int]:
        """Return the parameters that are themselves any of these arguments."""
        return [self._free[key] for key in keys if key in self._free]

    def arguments(self, x: Floats, held: Collection[int] = ()) -> dict[str, Any]:
        """Return the arguments at x, (batch, parameters).

        Parameters are jets, keyed by index. Those that are `held` carry no derivatives.
        """
        columns = x[0] if len(x) == 1 else x.T[:, :, None]  # numbers are quicker than arrays of one
        jets = {
            i: lift(columns[i]) if i in held else Jet.variable(i, columns[i]) for i in self.indices
        }
        free = {key: jets[i] for key, i in self._free.items()}
        if self._derived:
            values = {name: jets[i] for name, i in self._index.items()}
            for key, quantity in self._derived.items():
                free[key] = jet = value_of(quantity, values)
                if key in self.floors:  # no bound keeps an expression above its floor
                    free[key] = jet + np.where(jet.value > self.floors[key], 0, np.nan)
        return self._constants | free | {key: free[key] ** -1.0 for key in self._inverted}

    def terms(self, graph: Graph) -> dict[str, Term]:
        """Add the arguments to a graph, in the order of the shape's keys."""
        terms = {key: graph.quantity(self.given[key]) for key in self.shape.keys}
        return terms | {key: graph.power(terms[key], -1.0) for key in self._inverted}

    def numbers(self, x: Floats) -> dict[str, Any]:
        """Return the arguments at x with no derivatives: numbers, or (batch, 1) columns."""
        return {key: plain(value) for key, value in self.arguments(x, held=self.indices).items()}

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
