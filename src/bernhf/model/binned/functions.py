"""The functions that scale binned samples, or their single bins, as one part of the cells' yields.

All of them are one program. It has an output for each sample that has a function, or for each bin
if those have their own, and a first output of 1 for all other cells.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.linalg.columns import Members
from bernhf.linalg.scatter import runs, scatter
from bernhf.model.column_groups import Categories
from bernhf.model.functions import function_term
from bernhf.model.layout import Sample
from bernhf.model.parameters import Parameters
from bernhf.shapes.graph import Graph, Term
from bernhf.shapes.program import Derivatives, Program, ProgramState, Slopes


class _Entries(NamedTuple):
    """Each entry's cell, and its place among the first derivatives of the program's outputs."""

    cell: Ints
    source: Ints


class FunctionPart:
    """`samples` are those that have functions."""

    def __init__(self, samples: list[Sample], parameters: Parameters, n_cells: int) -> None:
        graph, outputs = Graph(parameters.positions), list[Term]([1.0])
        self._output = np.zeros(n_cells, np.intp)
        for sample in samples:
            whole, first = function_term(graph, sample), len(outputs)
            for k in sample.channel.kept.tolist() if sample.bin_functions else [0]:
                in_bin = (graph.quantity(bins[k]) for bins in sample.bin_functions)
                outputs.append(graph.product([whole, *in_bin]))
            self._output[sample.cells] = np.arange(first, len(outputs))
        self._program, self._n_parameters = Program(graph, outputs), len(parameters)
        #: The parameters that any function depends on.
        self.indices: Ints = self._program.parameters

    @cached_property
    def _derivatives(self) -> Derivatives:
        return Derivatives(self._program, np.ones(self._n_parameters, dtype=bool))

    @cached_property
    def _entries(self) -> _Entries:
        counts = np.bincount(self._derivatives.output, minlength=len(self._program.outputs))
        return _Entries(*runs((counts.cumsum() - counts)[self._output], counts[self._output]))

    @property
    def cell(self) -> Ints:
        """The cell of each entry."""
        return self._entries.cell

    @cached_property
    def parameter(self) -> Ints:
        """The parameter of each entry."""
        return self._derivatives.parameter[self._entries.source]

    def at(self, x: Floats) -> tuple[Floats, ProgramState]:
        """Return the value in each cell, and what the derivatives start from."""
        state = self._program.at(x)
        return state.outputs.take(self._output, axis=1), state

    def first_derivatives(self, state: ProgramState) -> tuple[Floats, Slopes]:
        """Return the derivative in each entry, and what the second derivatives start from."""
        slopes = self._derivatives.slopes(state)
        return slopes.outputs.take(self._entries.source, axis=1), slopes

    def add_second_derivatives(
        self,
        stack: Floats,
        groups: Categories,
        state: ProgramState,
        slopes: Slopes,
        weights: Floats,
    ) -> None:
        """Add its own second derivatives, summed over cells with weights."""
        by_output = scatter(weights, self._output, len(self._program.outputs))
        terms = self._derivatives.curvature(state, slopes, by_output)
        groups.columns.add_pairs(stack, groups.columns.places(self._derivatives.pairs), terms)

    def add_mixed_derivatives(
        self,
        stack: Floats,
        groups: Categories,
        slopes: Slopes,
        other: tuple[Ints, Ints, Ints, Floats],
    ) -> None:
        """Add the second derivatives that are mixed with another part.

        `other` has its entries: cells, their groups, parameters, and weighted derivatives.
        """
        cell, group, parameter, values = other
        columns, batch = groups.columns, len(stack)
        used = np.flatnonzero(self._output[cell])
        outputs, first, line = np.unique(
            self._output[cell[used]], return_index=True, return_inverse=True
        )
        if not len(outputs):
            return
        size = len(outputs) * columns.width
        theirs = scatter(
            values[:, used], line * columns.width + columns.column[parameter[used]], size
        )
        entries = np.flatnonzero(np.isin(self._derivatives.output, outputs))
        places = np.searchsorted(outputs, self._derivatives.output[entries]) * columns.width
        places += columns.column[self._derivatives.parameter[entries]]
        ours = scatter(slopes.outputs[:, entries], places, size)
        half = Members(group[used[first]], columns.n_groups).products(
            ours.reshape(batch, -1, columns.width), theirs.reshape(batch, -1, columns.width)
        )
        stack += half + half.mT
