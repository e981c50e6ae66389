"""The base of each cell's yield: the nominal yield with its histosys shifts, or a formula.

A cell's yield is a product of parts: this base, its sample's function, and each polynomial on it.
A part's derivatives are a list of entries, each of one cell by one parameter. Entries add up, so a
cell may have several for one parameter.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.linalg.scatter import runs
from bernhf.model.binned.histosys import Templates, TemplateState
from bernhf.model.column_groups import ColumnGroups
from bernhf.model.formula import Formula
from bernhf.model.layout import Layout
from bernhf.model.parameters import Parameters
from bernhf.model.stacked.bins import BinState, StackedBins
from bernhf.model.stacked.blocks import joined
from bernhf.model.stacked.inputs import Inputs


class BaseState(NamedTuple):
    """The base of each cell, with the states of its templates and of any free formulas."""

    value: Floats
    formulas: Any
    templates: TemplateState


class _Entries(NamedTuple):
    """An entry is a `point` of the joined tables, times the `slope` of the input in its `slot`."""

    cell: Ints
    parameter: Ints
    point: Ints
    slope: Ints
    slot: Ints


class _Formulas:
    """The formulas that have parameters, stacked. Each is a sum by itself, whose rows are cells."""

    def __init__(
        self, formulas: list[Formula], parameters: Parameters, groups: ColumnGroups
    ) -> None:
        samples = [formula.sample for formula in formulas]
        self.bins = StackedBins(Inputs(samples, parameters), [[s] for s in samples], groups)
        self.cells = np.concatenate([np.arange(s.cells.start, s.cells.stop) for s in samples])

    @cached_property
    def entries(self) -> _Entries:
        """One for each unmasked bin, free argument, and parameter of that argument."""
        chain = self.bins.plan().chain
        pairs = zip(chain.blocks, self.bins.rows, strict=True)
        row = np.concatenate([rows.repeat(block.shape[1], axis=0).ravel() for block, rows in pairs])
        widths = np.repeat(
            [rows.shape[1] for rows in self.bins.rows], [b.inputs.size for b in chain.blocks]
        )
        slot = chain.slot[chain.derivatives.output]
        slope, point = runs((widths.cumsum() - widths)[slot], widths[slot])
        slope, point = slope[row[point] >= 0], point[row[point] >= 0]
        parameter = chain.derivatives.parameter[slope]
        return _Entries(self.cells[row[point]], parameter, point, slope, slot[slope])

    def first_derivatives(self, state: BinState) -> Floats:
        """Return the derivative in each entry."""
        entries, slopes = self.entries, self.bins.first_derivatives(state).program.outputs
        scales = joined([block.scales for block in state.blocks]).take(entries.slot, axis=1)
        tables = joined([block.table for block in state.blocks]).take(entries.point, axis=1)
        return tables * scales * slopes.take(entries.slope, axis=1)


class Base:
    """The first part of every cell."""

    def __init__(self, layout: Layout, parameters: Parameters, groups: ColumnGroups) -> None:
        self.templates = Templates(layout, parameters)
        binned = (s for s in layout.samples if len(s.channel.kept) and "shape" in s.spec)
        formulas = (Formula(sample, parameters) for sample in binned)
        self.formulas = [formula for formula in formulas if formula.indices]
        self._parameters, self._groups = parameters, groups

    @cached_property
    def _stacked(self) -> _Formulas:
        return _Formulas(self.formulas, self._parameters, self._groups)

    @cached_property
    def cell(self) -> Ints:
        """The cell of each entry."""
        return (
            np.append(self.templates.cell, self._stacked.entries.cell)
            if self.formulas
            else self.templates.cell
        )

    @cached_property
    def parameter(self) -> Ints:
        """The parameter of each entry."""
        if not self.formulas:
            return self.templates.parameter
        return np.append(self.templates.parameter, self._stacked.entries.parameter)

    def at(self, x: Floats, *, values_only: bool = False) -> BaseState:
        """Evaluate at x, (batch, parameters). Derivatives are most of a formula's cost."""
        templates, formulas = self.templates.at(x), None
        if self.formulas:
            formulas = self._stacked.bins.at(x, held=range(x.shape[1] if values_only else 0))
            templates.value[:, self._stacked.cells] = formulas.rates
        return BaseState(templates.value, formulas, templates)

    def first_derivatives(self, state: BaseState) -> Floats:
        """Return the derivative in each entry."""
        shifts = self.templates.first_derivatives(state.templates)
        if not self.formulas:
            return shifts
        return np.hstack([shifts, self._stacked.first_derivatives(state.formulas)])

    def add_second_derivatives(self, stack: Floats, state: BaseState, weights: Floats) -> None:
        """Add the second derivatives, summed over cells with weights."""
        self.templates.add_second_derivatives(stack, self._groups, state.templates, weights)
        if self.formulas:
            bins, in_cells = self._stacked.bins, weights.take(self._stacked.cells, axis=1)
            stack += bins.hessian(
                state.formulas, bins.first_derivatives(state.formulas), None, in_cells
            )
