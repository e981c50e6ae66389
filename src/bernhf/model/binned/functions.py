"""The functions that scale binned samples, or their single bins, as one part of the cells' yields.

All of them are one program. It has an output for each sample that has a function, or for each bin
if those have their own, and a first output of 1 for all other cells.

A parameter that is a single bin's own may be local, as those of per-bin modifiers are. Its
derivatives are then no entries of this part: they go to the links and blocks of `BinFactors`.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.linalg.columns import Columns, Members
from bernhf.linalg.scatter import runs, scatter
from bernhf.model.binned.bin_factors import BinFactors
from bernhf.model.column_groups import ColumnGroups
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
        self.n_global, self._samples, self._positions = (
            parameters.n_global,
            samples,
            parameters.positions,
        )
        #: The parameters that any function depends on.
        self.indices: Ints = self._program.parameters

    @cached_property
    def derivatives(self) -> Derivatives:
        return Derivatives(self._program, np.ones(self._n_parameters, dtype=bool))

    def entries_of(self, wanted: Bools) -> _Entries:
        """Return the entries of some of the outputs' first derivatives."""
        source = np.flatnonzero(wanted)
        counts = np.bincount(self.derivatives.output[source], minlength=len(self._program.outputs))
        cell, member = runs((counts.cumsum() - counts)[self._output], counts[self._output])
        return _Entries(cell, source[member])

    @cached_property
    def _entries(self) -> _Entries:
        return self.entries_of(self.derivatives.parameter < self.n_global)

    @cached_property
    def pairs(self) -> tuple[Ints, Ints, Ints]:
        """The terms of second derivatives that have no local parameter, one, and two."""
        locals_in_pair = (self.derivatives.pairs >= self.n_global).sum(axis=0)
        none, one, two = (np.flatnonzero(locals_in_pair == count) for count in range(3))
        return none, one, two

    def local_links(self) -> Ints:
        """Return (2, links): a local parameter, counted from the first, and a row with it."""
        pairs = [
            (index - self.n_global, row)
            for sample in (sample for sample in self._samples if sample.bin_functions)
            for row, k in enumerate(sample.channel.kept.tolist(), sample.channel.rows.start)
            for index in map(self._positions.__getitem__, sample.names_in_bins[k])
            if index >= self.n_global
        ]
        return np.array(pairs, np.intp).reshape(-1, 2).T

    @property
    def cell(self) -> Ints:
        """The cell of each entry."""
        return self._entries.cell

    @cached_property
    def parameter(self) -> Ints:
        """The parameter of each entry."""
        return self.derivatives.parameter[self._entries.source]

    def at(self, x: Floats) -> tuple[Floats, ProgramState]:
        """Return the value in each cell, and what the derivatives start from."""
        state = self._program.at(x)
        return state.outputs.take(self._output, axis=1), state

    def first_derivatives(self, state: ProgramState) -> tuple[Floats, Slopes]:
        """Return the derivative in each entry, and what the second derivatives start from."""
        slopes = self.derivatives.slopes(state)
        return slopes.outputs.take(self._entries.source, axis=1), slopes

    def add_second_derivatives(
        self,
        stack: Floats,
        groups: ColumnGroups,
        state: ProgramState,
        slopes: Slopes,
        weights: Floats,
    ) -> Floats:
        """Add its own second derivatives, summed over cells with weights. Return all terms."""
        by_output = scatter(weights, self._output, len(self._program.outputs))
        terms, chosen = self.derivatives.curvature(state, slopes, by_output), self.pairs[0]
        places = groups.columns.places(self.derivatives.pairs[:, chosen])
        groups.columns.add_pairs(stack, places, terms.take(chosen, axis=1))
        return terms

    def add_mixed_derivatives(
        self,
        stack: Floats,
        groups: ColumnGroups,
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
        is_global = self.derivatives.parameter < self.n_global
        entries = np.flatnonzero(np.isin(self.derivatives.output, outputs) & is_global)
        places = np.searchsorted(outputs, self.derivatives.output[entries]) * columns.width
        places += columns.column[self.derivatives.parameter[entries]]
        ours = scatter(slopes.outputs[:, entries], places, size)
        half = Members(group[used[first]], columns.n_groups).products(
            ours.reshape(batch, -1, columns.width), theirs.reshape(batch, -1, columns.width)
        )
        stack += half + half.mT


class LocalFunctions:
    """The derivatives of functions by local parameters. A cell is its function times a rest."""

    def __init__(
        self, part: FunctionPart, per_bin: BinFactors, rows: Ints, columns: Columns
    ) -> None:
        derivatives, first, self._columns = part.derivatives, part.n_global, columns
        self._cell, self._source = part.entries_of(derivatives.parameter >= first)
        self._n_links, n_rows = per_bin.n_links, int(rows.max()) + 1
        keys = (derivatives.parameter[self._source] - first) * n_rows + rows[self._cell]
        self._link = np.searchsorted(per_bin.owner * n_rows + per_bin.row, keys)
        #: The cells that have any local parameter.
        self.cells, self._line = np.unique(self._cell, return_inverse=True)
        self._line_of_cell = np.full(len(rows), -1)
        self._line_of_cell[self.cells] = np.arange(len(self.cells))
        self._by_link = (self._link[:, None] * columns.width + np.arange(columns.width)).ravel()
        _, self._mixed, self._both = part.pairs
        lower, upper = np.sort(derivatives.pairs[:, self._mixed], axis=0)
        any_link = np.searchsorted(per_bin.owner, upper - first)
        self._mixed_places = any_link * columns.width + columns.column[lower]
        one, other = per_bin.blocks.slot[derivatives.pairs[:, self._both] - first]
        self._both_places = one * per_bin.blocks.width + other % per_bin.blocks.width

    def add_slopes(self, links: Floats, slopes: Slopes, rest: Floats) -> None:
        """Add each parameter's derivative of its rows to (batch, links)."""
        terms = rest.take(self._cell, axis=1) * slopes.outputs.take(self._source, axis=1)
        links += scatter(terms, self._link, self._n_links)

    def add_to_border(
        self,
        border: Floats,
        slopes: Slopes,
        terms: Floats,
        scalar_slopes: Floats,
        entries: Iterable[tuple[Ints, Ints, Floats]],
    ) -> None:
        """Add the second derivatives by a local and a global parameter to (batch, links, columns).

        `terms` are the function's own. The rest's derivatives, times the residuals, come as
        `scalar_slopes`, (batch, `cells`, some columns), and as the `entries` of other parts.
        """
        batch, width = len(border), self._columns.width
        rest = np.zeros((batch, len(self.cells), width))
        rest[:, :, : scalar_slopes.shape[2]] = scalar_slopes
        for cell, parameter, values in entries:
            used = np.flatnonzero(self._line_of_cell[cell] >= 0)
            places = self._line_of_cell[cell[used]] * width + self._columns.column[parameter[used]]
            rest += scatter(values[:, used], places, rest[0].size).reshape(rest.shape)
        mixed = rest[:, self._line] * slopes.outputs.take(self._source, axis=1)[:, :, None]
        flat = scatter(mixed.reshape(batch, -1), self._by_link, border[0].size)
        flat += scatter(terms.take(self._mixed, axis=1), self._mixed_places, border[0].size)
        border += flat.reshape(border.shape)

    def add_to_blocks(self, blocks: Floats, terms: Floats) -> None:
        """Add the second derivatives by two local parameters to (batch, groups, width, width)."""
        Columns.add_pairs(blocks, self._both_places, terms.take(self._both, axis=1))
