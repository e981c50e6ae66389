"""The base of each cell's yield: the nominal yield with its histosys shifts, or a formula.

A cell's yield is a product of parts: this base, its sample's function, and each polynomial on it.
A part's derivatives are a list of entries, one for each pair of cell and parameter that has any.
"""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.linalg.scatter import scatter
from bernhf.model.binned.histosys import Histosys
from bernhf.model.column_groups import Categories
from bernhf.model.formula import Formula
from bernhf.model.layout import Layout
from bernhf.model.parameters import Parameters
from bernhf.shapes.quadrature import fractions


class BaseState(NamedTuple):
    """The base of each cell, and for each free formula its (first, second) derivatives.

    `clipped` marks the cells that were negative and are taken as 0, if any sample has `clip`.
    """

    value: Floats
    formulas: tuple[tuple[tuple[Floats, ...], tuple[tuple[int, int, Floats], ...]], ...]
    clipped: Bools | None

    def unless_clipped(self, by_cell: Floats) -> Floats:
        """Return (batch, cells) with 0 in the clipped cells, whose base has no derivatives."""
        return by_cell if self.clipped is None else np.where(self.clipped, 0, by_cell)


def _in_cells(batch: int, kept: Ints, per_bin: Floats) -> Floats:
    """Return the unmasked bins of one row, or of a row for each point, as (batch, cells)."""
    return per_bin[:, kept] if len(per_bin) == batch else per_bin[:, kept].repeat(batch, axis=0)


class Base:
    """The first part of every cell."""

    def __init__(self, layout: Layout, parameters: Parameters) -> None:
        self.histosys = Histosys(layout, parameters)
        self._nominal = layout.nominal[None]
        clips = np.array([s.spec.get("clip", False) for s in layout.samples])[layout.cell_sample]
        self._clips = clips if clips.any() else None
        binned = (s for s in layout.samples if len(s.channel.kept) and "shape" in s.spec)
        formulas = (Formula(sample, parameters) for sample in binned)
        self.formulas = [formula for formula in formulas if formula.indices]
        pairs = [
            (np.arange(f.sample.cells.start, f.sample.cells.stop), i)
            for f in self.formulas
            for i in f.indices
        ]
        self.cell = np.concatenate([self.histosys.cell, *(cells for cells, _ in pairs)])
        owners = (np.full(len(cells), i) for cells, i in pairs)
        self.parameter = np.concatenate([self.histosys.parameter, *owners])

    def at(self, x: Floats, held: Collection[int] = ()) -> BaseState:
        """Evaluate at x, (batch, parameters). Formulas get slopes of 0 by what is `held`."""
        value = scatter(self.histosys.shifts(x), self.histosys.cell, self._nominal.size)
        value += self._nominal
        clipped = None
        if self._clips is not None:
            clipped = self._clips & (value < 0)
            value[clipped] = 0
        formulas = []
        for formula in self.formulas:
            sample, channel = formula.sample, formula.sample.channel
            # A fixed mass is the same in every toy, so its shape is integrated once.
            own = x[:, formula.indices]
            points = x[:1] if (own == own[:1]).all() else x
            jet = fractions(
                formula.shape, formula.arguments(points, held), channel.edges[0], len(points)
            )
            in_cells = partial(_in_cells, len(x), channel.kept)
            jet = jet * sample.total
            value[:, sample.cells] = jet.value[:, channel.kept]
            first = tuple(in_cells(jet.first.get(i, 0 * jet.value)) for i in formula.indices)
            second = tuple((i, j, in_cells(d)) for (i, j), d in jet.second.items())
            formulas.append((first, second))
        return BaseState(value, tuple(formulas), clipped)

    def first_derivatives(self, x: Floats, state: BaseState) -> Floats:
        """Return the derivative in each entry."""
        shifts = self.histosys.first_derivatives(x)
        if state.clipped is not None:
            shifts[state.clipped.take(self.histosys.cell, axis=1)] = 0
        if not state.formulas:
            return shifts
        return np.hstack([shifts, *(d for first, _ in state.formulas for d in first)])

    def add_second_derivatives(
        self, stack: Floats, categories: Categories, x: Floats, state: BaseState, weights: Floats
    ) -> None:
        """Add the second derivatives, summed over cells with weights."""
        weights, column = state.unless_clipped(weights), categories.columns.column
        if self.histosys.size:
            own = self.histosys.second_derivatives(x, weights)
            categories.columns.add_diagonal(stack, self.histosys.span, own)
        for formula, (_, second) in zip(self.formulas, state.formulas, strict=True):
            hessian = stack[:, categories.samples.group[formula.sample.index]]
            in_cells = weights[:, formula.sample.cells]
            for i, j, term in second:
                hessian[:, column[i], column[j]] += np.einsum("bc,bc->b", in_cells, term)
                hessian[:, column[j], column[i]] = hessian[:, column[i], column[j]]
