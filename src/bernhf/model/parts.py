"""The parts of a cell's yield that change from bin to bin with the global parameters.

A cell's yield is a product of parts: its base (the nominal yield, with histosys shifts, or a
formula), and one part for each polynomial on it. A part's derivatives are a list of entries, one
for each pair of cell and parameter that has any.
"""

from collections import Counter
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.linalg.scatter import diagonal, scatter
from bernhf.model.layout import Layout, Sample
from bernhf.model.parameters import Parameters
from bernhf.model.polynomials import Factor
from bernhf.shapes import SHAPES
from bernhf.shapes.autodiff import Jet
from bernhf.shapes.quadrature import fractions


def even_shift(alpha: Floats) -> Floats:
    """Return code4p's even term: a shift is alpha (u + d)/2 + even_shift(alpha) (u - d)/16."""
    square = alpha * alpha
    return np.where(square > 1, 8 * np.abs(alpha), square * (15 + square * (3 * square - 10)))


class Histosys:
    """Additive shifts, in entries sorted by parameter."""

    def __init__(self, layout: Layout, parameters: Parameters) -> None:
        uses = layout.uses["histosys"]
        owners = np.array([parameters.positions[m["name"]] for _, m in uses], dtype=np.intp)
        self.span = slice(owners.min(), owners.max() + 1) if uses else slice(0, 0)
        cell_of = [_cells_of_bins(sample) for sample in layout.samples] if uses else []
        cell = np.concatenate([np.empty(0, np.intp), *(cell_of[s.index] for s, _ in uses)])
        hi, lo = (
            np.fromiter(chain.from_iterable([m["data"][key] for _, m in uses]), float, len(cell))
            for key in ("hi_data", "lo_data")
        )
        nominal = np.append(layout.nominal, 0)[cell]
        up, down = hi - nominal, nominal - lo
        owner = owners.repeat([s.channel.size for s, _ in uses])
        live = np.flatnonzero((cell >= 0) & ((up != 0) | (down != 0)))
        live = live[np.argsort(owner[live], kind="stable")]
        self.cell, self.parameter = cell[live], owner[live]
        self.odd, self.even = (up + down)[live] / 2, (up - down)[live] / 16
        self.member = self.parameter - self.span.start
        self.size = self.span.stop - self.span.start
        self._repeats = np.bincount(self.member, minlength=self.size)

    def shifts(self, x: Floats) -> Floats:
        """Return each entry's shift."""
        alpha = x[:, self.span]
        out = alpha.repeat(self._repeats, axis=1)
        out *= self.odd
        out += even_shift(alpha).repeat(self._repeats, axis=1) * self.even
        return out

    def slopes(self, x: Floats) -> Floats:
        """Return each entry's derivative."""
        alpha = x[:, self.span].clip(-1, 1)
        square = alpha * alpha
        out = (alpha * (30 + square * (18 * square - 40))).repeat(self._repeats, axis=1)
        out *= self.even
        out += self.odd
        return out

    def bends(self, x: Floats, weights: Floats) -> Floats:
        """Return each parameter's second derivative, summed over cells with weights."""
        square = np.minimum(x[:, self.span] ** 2, 1)
        total = scatter(weights.take(self.cell, axis=1) * self.even, self.member, self.size)
        return total * (30 + square * (90 * square - 120))


def _cells_of_bins(sample: Sample) -> Ints:
    cells = np.full(sample.channel.size, -1)
    cells[sample.channel.kept] = np.arange(sample.cells.start, sample.cells.stop)
    return cells


def free_indices(sample: Sample, parameters: Parameters) -> dict[str, int]:
    """Return the parameters that a sample's formula names, with their indices."""
    given = (value for key, value in sample.spec.get("shape", {}).items() if key != "type")
    return {name: parameters.positions[name] for name in given if isinstance(name, str)}


class Formula:
    """A sample's formula, with its constants and the `indices` of its parameters."""

    def __init__(self, sample: Sample, parameters: Parameters) -> None:
        self.sample, self.shape = sample, SHAPES[sample.spec["shape"]["type"]]
        free = free_indices(sample, parameters)
        self.indices = list(free.values())
        given = {key: sample.spec["shape"][key] for key in self.shape.keys}
        self._free = [(key, free[value]) for key, value in given.items() if isinstance(value, str)]
        self._inverted = [key for key, i in self._free if i in parameters.inverted]
        self._constants = {k: np.float64(v) for k, v in given.items() if not isinstance(v, str)}

    def arguments(self, x: Floats) -> dict[str, Any]:
        """Return the arguments at x. Parameters are jets, keyed by their indices."""
        columns = x[0] if len(x) == 1 else x.T[:, :, None]  # numbers are quicker than arrays of one
        free = {key: Jet.variable(i, columns[i]) for key, i in self._free}
        return self._constants | free | {key: free[key] ** -1.0 for key in self._inverted}


class BaseState(NamedTuple):
    """The base of each cell, and for each free formula its (first, second) derivatives."""

    value: Floats
    formulas: tuple[tuple[tuple[Floats, ...], tuple[tuple[int, int, Floats], ...]], ...]


class Base:
    """The first part of every cell."""

    def __init__(self, layout: Layout, parameters: Parameters) -> None:
        self.histosys = Histosys(layout, parameters)
        self._nominal = layout.nominal[None]
        fitted = (s for s in layout.samples if len(s.channel.kept) and free_indices(s, parameters))
        self.formulas = [Formula(sample, parameters) for sample in fitted]
        pairs = [
            (np.arange(f.sample.cells.start, f.sample.cells.stop), i)
            for f in self.formulas
            for i in f.indices
        ]
        self.cell = np.concatenate([self.histosys.cell, *(cells for cells, _ in pairs)])
        owners = (np.full(len(cells), i) for cells, i in pairs)
        self.parameter = np.concatenate([self.histosys.parameter, *owners])

    def at(self, x: Floats) -> BaseState:
        """Evaluate at x, (batch, parameters)."""
        value = scatter(self.histosys.shifts(x), self.histosys.cell, self._nominal.size)
        value += self._nominal
        formulas = []
        for formula in self.formulas:
            sample, channel = formula.sample, formula.sample.channel
            jet = fractions(formula.shape, formula.arguments(x), channel.edges[0], len(x))
            jet = jet * sample.spec["yield"]
            value[:, sample.cells] = jet.value[:, channel.kept]
            first = tuple(jet.first[i][:, channel.kept] for i in formula.indices)
            second = tuple((i, j, d[:, channel.kept]) for (i, j), d in jet.second.items())
            formulas.append((first, second))
        return BaseState(value, tuple(formulas))

    def slopes(self, x: Floats, state: BaseState) -> Floats:
        """Return the derivative in each entry."""
        shifts = self.histosys.slopes(x)
        if not state.formulas:
            return shifts
        return np.hstack([shifts, *(d for first, _ in state.formulas for d in first)])

    def add_bends(self, hessian: Floats, x: Floats, state: BaseState, weights: Floats) -> None:
        """Add the second derivatives, summed over cells with weights."""
        if self.histosys.size:
            diagonal(hessian)[:, self.histosys.span] += self.histosys.bends(x, weights)
        for formula, (_, second) in zip(self.formulas, state.formulas, strict=True):
            for i, j, bend in second:
                hessian[:, i, j] += np.einsum("bc,bc->b", weights[:, formula.sample.cells], bend)
                hessian[:, j, i] = hessian[:, i, j]


class PolynomialPart:
    """At most one polynomial on each cell; cells without one have the value 1."""

    def __init__(self, factors: list[Factor], n_cells: int) -> None:
        first = min(factor.coefficients.start for factor in factors)
        self.span = slice(first, max(factor.coefficients.stop for factor in factors))
        self.design = np.zeros((self.span.stop - first, n_cells))
        self._offset = np.ones(n_cells)
        for factor in factors:
            rows = slice(factor.coefficients.start - first, factor.coefficients.stop - first)
            self.design[rows, factor.sample.cells] = factor.at_bins()[:, factor.sample.channel.kept]
            self._offset[factor.sample.cells] = factor.offset
        member, self.cell = np.nonzero(self.design)
        self.parameter = member + first
        self.slopes = self.design[member, self.cell][None]

    def at(self, x: Floats) -> Floats:
        """Return s in each cell."""
        return x[:, self.span] @ self.design + self._offset


def polynomial_parts(factors: list[Factor], n_cells: int) -> list[PolynomialPart]:
    """Deal the polynomials of binned samples into as few parts as possible."""
    seen: Counter[int] = Counter()
    dealt: dict[int, list[Factor]] = {}
    for factor in factors:
        if not factor.sample.channel.unbinned:
            dealt.setdefault(seen[factor.sample.index], []).append(factor)
            seen[factor.sample.index] += 1
    return [PolynomialPart(part, n_cells) for part in dealt.values()]
