"""The base of each cell's yield: the nominal yield with its histosys shifts, or a formula.

A cell's yield is a product of parts: this base, its sample's function, and each polynomial on it.
A part's derivatives are a list of entries, one for each pair of cell and parameter that has any.
"""

from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.model.binned.histosys import Templates, TemplateState
from bernhf.model.column_groups import Categories
from bernhf.model.formula import Formula
from bernhf.model.layout import Layout
from bernhf.model.parameters import Parameters
from bernhf.shapes.integration import fractions
from bernhf.spec.nominal import at_centres


class BaseState(NamedTuple):
    """The base of each cell, and for each free formula its (first, second) derivatives."""

    value: Floats
    formulas: tuple[tuple[tuple[Floats, ...], tuple[tuple[int, int, Floats], ...]], ...]
    templates: TemplateState


def _in_cells(batch: int, kept: Ints, per_bin: Floats) -> Floats:
    """Return the unmasked bins of one row, or of a row for each point, as (batch, cells)."""
    return per_bin[:, kept] if len(per_bin) == batch else per_bin[:, kept].repeat(batch, axis=0)


class Base:
    """The first part of every cell."""

    def __init__(self, layout: Layout, parameters: Parameters) -> None:
        self.templates = Templates(layout, parameters)
        binned = (s for s in layout.samples if len(s.channel.kept) and "shape" in s.spec)
        formulas = (Formula(sample, parameters) for sample in binned)
        self.formulas = [formula for formula in formulas if formula.indices]
        pairs = [
            (np.arange(f.sample.cells.start, f.sample.cells.stop), i)
            for f in self.formulas
            for i in f.indices
        ]
        self.cell = np.concatenate([self.templates.cell, *(cells for cells, _ in pairs)])
        owners = (np.full(len(cells), i) for cells, i in pairs)
        self.parameter = np.concatenate([self.templates.parameter, *owners])

    def at(self, x: Floats, held: Collection[int] = ()) -> BaseState:
        """Evaluate at x, (batch, parameters). Formulas get slopes of 0 by what is `held`."""
        templates = self.templates.at(x)
        value, formulas = templates.value, []
        for formula in self.formulas:
            sample, channel = formula.sample, formula.sample.channel
            # A fixed mass is the same in every toy, so its shape is integrated once.
            own = x[:, formula.indices]
            points = x[:1] if (own == own[:1]).all() else x
            jet = fractions(
                formula.shape,
                formula.arguments(points, held),
                channel.edges[0],
                at_centres(sample.spec),
            )
            in_cells = partial(_in_cells, len(x), channel.kept)
            jet = jet * sample.total
            value[:, sample.cells] = jet.value[:, channel.kept]
            first = tuple(in_cells(jet.first.get(i, 0 * jet.value)) for i in formula.indices)
            second = tuple((i, j, in_cells(d)) for (i, j), d in jet.second.items())
            formulas.append((first, second))
        return BaseState(value, tuple(formulas), templates)

    def first_derivatives(self, x: Floats, state: BaseState) -> Floats:
        """Return the derivative in each entry."""
        shifts = self.templates.first_derivatives(state.templates)
        if not state.formulas:
            return shifts
        return np.hstack([shifts, *(d for first, _ in state.formulas for d in first)])

    def add_second_derivatives(
        self, stack: Floats, categories: Categories, x: Floats, state: BaseState, weights: Floats
    ) -> None:
        """Add the second derivatives, summed over cells with weights."""
        self.templates.add_second_derivatives(stack, categories, state.templates, weights)
        column = categories.columns.column
        for formula, (_, second) in zip(self.formulas, state.formulas, strict=True):
            hessian = stack[:, categories.samples.group[formula.sample.index]]
            in_cells = weights[:, formula.sample.cells]
            for i, j, term in second:
                hessian[:, column[i], column[j]] += np.einsum("bc,bc->b", in_cells, term)
                hessian[:, column[j], column[i]] = hessian[:, column[i], column[j]]
