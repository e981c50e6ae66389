"""One unbinned channel's density, as plain values. Fits use `terms`, which has the derivatives."""

from functools import cached_property
from typing import Any

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.model.formula import Formula
from bernhf.model.functions import functions_of
from bernhf.model.layout import Sample
from bernhf.model.norm_factors import Scalars
from bernhf.model.parameters import Parameters
from bernhf.model.polynomials import Factor
from bernhf.model.unbinned.totals import smooth_pieces
from bernhf.shapes.quadrature import knots, quadrature


class Density:
    """A channel's samples, with their polynomials. x is always (batch, parameters)."""

    def __init__(
        self, samples: list[Sample], parameters: Parameters, scalars: Scalars, factors: list[Factor]
    ) -> None:
        self.samples, self.factors, self.channel = samples, factors, samples[0].channel
        self.parameters, self._scalars = parameters, scalars
        lo, hi = self.channel.edges[0].tolist()
        self.edges: tuple[float, float] = lo, hi
        self.formulas = [Formula(sample, parameters) for sample in samples]
        self.functions = functions_of(samples, parameters)

    @cached_property
    def _pieces(self) -> Floats:
        return smooth_pieces(self.channel, self.factors)

    def nodes(self, x: Floats, edges: Floats | None = None) -> tuple[Floats, Floats, Ints]:
        """Return a quadrature rule that suits every sample, with no weight in masked ranges.

        See `shapes.quadrature`. By default it has one bin for each piece between some fixed cuts.
        """
        cuts = [cut for f in self.formulas for cut in knots(f.shape, *self.edges, f.numbers(x))]
        if edges is None:
            nodes, weight, first = quadrature(self._pieces, cuts, len(x))
        else:
            nodes, weight, first = quadrature(edges, [*cuts, self._pieces], len(x))
        if self.channel.masked:
            weight = weight * (np.searchsorted(np.ravel(self.channel.masked), nodes) % 2 == 0)
        return nodes, weight, first

    def _amplitudes(self, x: Floats) -> Floats:
        first = self.samples[0].index
        scaled = self._scalars.at(x).product[:, first : first + len(self.samples)]
        amplitudes = scaled * [sample.total for sample in self.samples]
        for function in self.functions:
            amplitudes[:, function.sample.index - first] *= function.value(x)
        return amplitudes

    def values(self, x: Floats, points: Floats, bare: bool = False) -> Floats:
        """Return each sample's density, (batch, samples, points); if `bare`, less polynomials."""
        factors: Any = () if bare else self.factors
        curves = [
            formula.density(x, points, [f for f in factors if f.sample is formula.sample])
            for formula in self.formulas
        ]
        return np.stack(curves, axis=1) * self._amplitudes(x)[:, :, None]

    def integrals(self, x: Floats, edges: Floats) -> Floats:
        """Return each sample's unmasked yield between edges, (batch, samples, bins)."""
        nodes, weight, first = self.nodes(x, edges)
        terms = self.values(x, nodes) * weight[:, None]
        return np.array(
            [np.add.reduceat(t, at, axis=1) for t, at in zip(terms, first, strict=True)]
        )
