"""The yields of binned channels, with their exact first and second derivatives.

    rate = sum over the bin's cells of (scalar factors) (per-bin factors) (base) (function)
           (polynomials)

Derivatives come contracted with one number per row. With residual r and weight w they are
sum r d(rate) and sum [w d(rate) d(rate) + r d2(rate)], which is all that a likelihood needs.
"""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.linalg.arrowhead import Arrow
from bernhf.linalg.columns import Members
from bernhf.linalg.grouped_arrow import GroupedArrow
from bernhf.linalg.scatter import diagonal, scatter
from bernhf.model.binned.base_yields import Base, BaseState
from bernhf.model.binned.bin_factors import BinFactors
from bernhf.model.binned.bin_shifts import bin_shifts
from bernhf.model.binned.functions import FunctionPart, LocalFunctions
from bernhf.model.binned.polynomials import PolynomialPart, polynomial_parts
from bernhf.model.column_groups import ColumnGroups
from bernhf.model.layout import Layout
from bernhf.model.norm_factors import Scalars, ScalarState
from bernhf.model.parameters import Parameters
from bernhf.model.polynomials import Factor


class CellState(NamedTuple):
    """`cells` = `outer` (scalar and per-bin factors) times all of `parts`, each (batch, cells)."""

    x: Floats
    rates: Floats
    cells: Floats
    outer: Floats
    parts: tuple[Floats, ...]
    base: BaseState
    scalars: ScalarState
    gamma: Any
    functions: Any
    shifts: Any


class FirstDerivatives(NamedTuple):
    """First derivatives: of scalar entries' logarithms, parts, cells by entry, and links."""

    scalars: Floats
    parts: tuple[Floats, ...]
    entries: Floats
    links: Any
    functions: Any


class _Places(NamedTuple):
    """Where derivatives are summed to.

    Each entry has a `parameter`, a `row`, and a flat place `in_samples` by columns and `in_lines`
    by columns. `cell_lines` has each cell's lines of the Jacobian, and `line_samples` its flat
    places in lines by samples. An expression `names_linear` if it has a normfactor or `lumi`.
    """

    parameter: Ints
    row: Ints
    in_samples: Ints
    in_lines: Ints
    cell_lines: Ints
    line_samples: Ints
    names_linear: bool


class Cells:
    """Any binned model."""

    def __init__(
        self,
        layout: Layout,
        parameters: Parameters,
        scalars: Scalars,
        factors: list[Factor],
        categories: ColumnGroups,
    ) -> None:
        self.n_rows, self.n_global = layout.n_rows, parameters.n_global
        self.row, self.sample, self.scalars = layout.cell_row, layout.cell_sample, scalars
        self.categories, self.columns = categories, categories.columns
        self._cells = Members(categories.samples.group[self.sample], self.columns.n_groups)
        self.base = Base(layout, parameters, categories)
        weights, self._pedestal = layout.count_weights, layout.pedestal
        self._to_effective = None if weights is None else 1 / weights[self.row]
        self.polynomials = polynomial_parts(factors, self.columns, self._cells)
        self.has_systematics = bool({"normsys", "histosys"} & set(parameters.kinds))
        scaled = [s for s in layout.samples if s.functions or s.bin_functions]
        scaled = [sample for sample in scaled if len(sample.channel.kept)]
        self.functions = FunctionPart(scaled, parameters, len(self.row)) if scaled else None
        self.per_bin, self._local_functions = None, None
        if len(parameters) > self.n_global:
            links = self.functions.local_links() if self.functions else np.empty((2, 0), np.intp)
            self.per_bin = BinFactors(layout, parameters, links)
            if self.functions and links.size:
                self._local_functions = LocalFunctions(
                    self.functions, self.per_bin, self.row, self.columns
                )
        self.shifts = bin_shifts(layout, parameters, self.per_bin, categories)
        named = {index for formula in self.base.formulas for index in formula.indices}
        #: The parameters of formulas and functions.
        self.in_expressions = sorted(
            named.union(self.functions.indices.tolist() if self.functions else ())
        )
        self._parts: list[Any] = [self.base, *filter(None, [self.functions]), *self.polynomials]
        self._first_polynomial = len(self._parts) - len(self.polynomials)
        column = self.columns.column
        #: The scalar factors' parameters are within this many columns.
        self._scalar_width = int(column[: scalars.size].max(initial=-1)) + 1
        self._scalar_places = scalars.sample * self._scalar_width + column[scalars.parameter]
        #: The (group, column) of each normfactor and of the luminosity.
        self._linear: Any = np.nonzero(self.columns.parameter < scalars.n_linear)
        # The Jacobian has a line for each row, then one for each link, then one that is ignored.
        self._n_lines = self.n_rows + (self.per_bin.n_links + 1 if self.per_bin else 0)
        slots = np.empty(0, np.intp)
        if self.per_bin and self.columns.grouped:
            blocks = self.per_bin.blocks
            slots = np.zeros(blocks.groups * blocks.width, np.intp)
            slots[blocks.slot[self.per_bin.owner]] = categories.rows.group[self.per_bin.row]
        #: The category of each line of the Hessian's border.
        self._slots = Members(slots, self.columns.n_groups)

    @cached_property
    def _places(self) -> _Places:
        """Made on first use, since a linear model has no need of them."""
        cell = np.concatenate([part.cell for part in self._parts])
        parameter = np.concatenate([part.parameter for part in self._parts])
        column, width = self.columns.column[parameter], self.columns.width
        links = [] if self.per_bin is None else list(self.n_rows + self.per_bin.cell_link)
        lines = np.array([self.row, *links])
        return _Places(
            parameter=parameter,
            row=self.row[cell],
            in_samples=self.sample[cell] * width + column,
            in_lines=(lines[:, cell] * width + column).ravel(),
            cell_lines=lines,
            line_samples=(lines * self.scalars.n_samples + self.sample).ravel(),
            names_linear=bool((parameter < self.scalars.n_linear).any()),
        )

    def footprint(self, hessians: bool) -> int:
        """Return roughly how many numbers the derivatives of one dataset take."""
        jacobians = (self._n_lines + self.scalars.n_samples) * self.columns.width
        return len(self._places.row) + (jacobians if hessians else len(self.scalars.sample))

    def matrix(self, stack: Floats, border: Any = None, local: Any = None) -> Arrow:
        """Return second derivatives, given each category's: (batch, groups, columns, columns)."""
        blocks = self.per_bin.blocks if self.per_bin else None
        if not self.columns.grouped:
            return Arrow(stack[:, 0], border, local, blocks)
        return GroupedArrow(stack, border, local, blocks, columns=self.columns, slots=self._slots)

    def zeros(self, batch: int) -> Arrow:
        """Return the second derivatives of a model that has no bins."""
        return self.matrix(np.zeros((batch, *self.columns.parameter.shape, self.columns.width)))

    def at(self, x: Floats, held: Collection[int] = (), *, values_only: bool = False) -> CellState:
        """Evaluate at x, (batch, parameters). Derivatives by what is `held` are not left out.

        A state with `values_only` is quicker, and gives no derivatives.
        """
        scalars, base, gamma = self.scalars.at(x), self.base.at(x, values_only=values_only), None
        outer = scalars.product.take(self.sample, axis=1)
        if self._to_effective is not None:
            outer *= self._to_effective
        if self.per_bin:
            gamma, product = self.per_bin.factors(x)
            outer *= product
        parts = (base.value, *(part.at(x) for part in self.polynomials))
        functions = None
        if self.functions:
            value, functions = self.functions.at(x)
            parts = (parts[0], value, *parts[1:])
        shifts = self.shifts and self.shifts.at(x, _product(outer, parts, 0))
        if shifts:
            parts = (parts[0] + shifts.added, *parts[1:])
        cells = _product(outer, parts)
        rates = scatter(cells, self.row, self.n_rows)
        if self._pedestal is not None:
            rates += self._pedestal
        return CellState(x, rates, cells, outer, parts, base, scalars, gamma, functions, shifts)

    def first_derivatives(self, state: CellState) -> FirstDerivatives:
        """Return the first derivatives that the other methods start from."""
        base = self.base.first_derivatives(state.base)
        values = state.parts[self._first_polynomial :]
        parts = (base, *map(PolynomialPart.first_derivatives, self.polynomials, values))
        functions: Any = None
        if self.functions:
            slopes, functions = self.functions.first_derivatives(state.functions)
            parts = (base, slopes, *parts[1:])
        entries = [
            _product(state.outer, state.parts, i).take(part.cell, axis=1) * parts[i]
            for i, part in enumerate(self._parts)
        ]
        links: Any = self.per_bin and self.per_bin.first_derivatives(state.gamma, state.cells)
        if self.shifts:
            self.shifts.set_slopes(links, state.shifts)
        if self._local_functions:
            self._local_functions.add_slopes(
                links, functions, _product(state.outer, state.parts, 1)
            )
        joined = entries[0] if len(entries) == 1 else np.hstack(entries)
        scalars = self.scalars.first_derivatives(state.scalars)
        return FirstDerivatives(scalars, parts, joined, links, functions)

    def by_sample(self, cells: Floats) -> Floats:
        """Sum (batch, cells) to (batch, samples)."""
        return scatter(cells, self.sample, self.scalars.n_samples)

    def gradient(self, state: CellState, derivatives: FirstDerivatives, residual: Floats) -> Floats:
        """Return sum r d(rate), (batch, parameters)."""
        terms = derivatives.entries * residual.take(self._places.row, axis=1)
        out = scatter(terms, self._places.parameter, state.x.shape[1])
        weights = self.by_sample(state.cells * residual.take(self.row, axis=1))
        out[:, : self.scalars.size] += self.scalars.gather(derivatives.scalars, weights)
        if self.per_bin:
            links = derivatives.links * residual.take(self.per_bin.row, axis=1)
            out[:, self.n_global :] = self.per_bin.by_owner(links)
        return out

    def one_sidedness(self, state: CellState, residual: Floats) -> Floats:
        """Return sum r times the coefficient of `even_shift` in the rates, by global parameter."""
        in_cells = residual.take(self.row, axis=1)
        weights = _product(state.outer * in_cells, state.parts, 0)
        out = self.base.templates.one_sidedness(state.base.templates, weights, self.n_global)
        even = self.scalars.even / state.scalars.factor
        by_sample = self.by_sample(state.cells * in_cells)
        out[:, : self.scalars.size] += self.scalars.gather(even, by_sample)
        return out

    def change(self, derivatives: FirstDerivatives, jacobian: Floats, step: Floats) -> Floats:
        """Return the first-order change of the rates."""
        out = self.columns.times(jacobian, self.categories.rows, step)
        if self.per_bin:
            links = derivatives.links * step.take(self.n_global + self.per_bin.owner, axis=1)
            out += scatter(links, self.per_bin.row, self.n_rows)
        return out

    def hessian(
        self,
        state: CellState,
        derivatives: FirstDerivatives,
        weight: Floats,
        residual: Floats | None,
    ) -> tuple[Arrow, Floats]:
        """Return the second derivatives, and the rates' Jacobian: (batch, rows, columns)."""
        logs = self._log_jacobian(derivatives)
        lines = self._jacobian(state, derivatives, logs)
        jacobian = lines[:, : self.n_rows]
        weighted = jacobian * weight[:, :, None]
        stack = self.categories.rows.products(jacobian, weighted)
        cells = terms = None
        if residual is not None:
            in_cells = residual.take(self.row, axis=1)
            cells = state.cells * in_cells
            self._add_scalar_terms(stack, state, derivatives, logs, residual, self.by_sample(cells))
            terms = self._add_part_terms(stack, state, derivatives, state.outer * in_cells)
        if not (per_bin := self.per_bin):
            return self.matrix(stack), jacobian
        border = weighted.take(per_bin.row, axis=1)
        border *= derivatives.links[:, :, None]
        if residual is not None:
            scale = residual.take(per_bin.row, axis=1) / state.gamma.take(per_bin.owner, axis=1)
            border += lines[:, self.n_rows : -1] * scale[:, :, None]
            if self.shifts:
                slopes = self._slopes_without(0, state.outer, state, derivatives)
                self.shifts.add_second_derivatives(
                    stack, border, state.shifts, residual, logs, slopes
                )
        local = per_bin.hessian(state.gamma, derivatives.links, weight, cells)
        if (functions := self._local_functions) and terms is not None:
            outer = state.outer * in_cells
            rest = _product(outer, state.parts, 1).take(functions.cells, axis=1)
            scalar_slopes = logs[:, self.sample[functions.cells]] * rest[:, :, None]
            slopes = self._slopes_without(1, outer, state, derivatives)
            functions.add_to_border(border, derivatives.functions, terms, scalar_slopes, slopes)
            functions.add_to_blocks(local, terms)
        border = per_bin.blocks.pad(per_bin.by_owner(border))
        return self.matrix(stack, border, local), jacobian

    def _slopes_without(
        self, left_out: int, outer: Floats, state: CellState, derivatives: FirstDerivatives
    ) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield each other part's entries, for the product of `outer` and all parts but one."""
        for i, part in enumerate(self._parts):
            if i != left_out:
                others = _product(outer, state.parts, left_out, i).take(part.cell, axis=1)
                yield part.cell, part.parameter, others * derivatives.parts[i]

    def _log_jacobian(self, derivatives: FirstDerivatives) -> Floats:
        """Return the derivatives of ln(scalar factors), (batch, samples, their columns)."""
        batch, n_samples = len(derivatives.scalars), self.scalars.n_samples
        out = np.zeros((batch, n_samples * self._scalar_width))
        out[:, self._scalar_places] = derivatives.scalars
        return out.reshape(batch, n_samples, self._scalar_width)

    def _jacobian(self, state: CellState, derivatives: FirstDerivatives, logs: Floats) -> Floats:
        batch, n_samples, size = logs.shape
        depth, n_lines = len(self._places.cell_lines), self._n_lines
        entries = np.concatenate([derivatives.entries] * depth, axis=1)
        out = scatter(entries, self._places.in_lines, n_lines * self.columns.width)
        out = out.reshape(batch, n_lines, self.columns.width)
        cells = np.concatenate([state.cells] * depth, axis=1)
        # Roughly the costs of the dense and of the sparse product.
        if n_lines * n_samples * max(size, 8) < 4e5 + 150 * cells.shape[1] * max(size, 8) / 8:
            shares = scatter(cells, self._places.line_samples, n_lines * n_samples)
            out[:, :, :size] += shares.reshape(batch, n_lines, n_samples) @ logs
        else:  # with many channels, few of the samples reach any one line
            from scipy.sparse import csr_array

            member = np.arange(batch)[:, None]
            rows = (self._places.cell_lines.ravel() + n_lines * member).ravel()
            columns = (np.tile(self.sample, depth) + n_samples * member).ravel()
            shape = (batch * n_lines, batch * n_samples)
            sparse = csr_array((cells.ravel(), (rows, columns)), shape)
            mixed = sparse @ logs.reshape(batch * n_samples, size)
            out[:, :, :size] += mixed.reshape(batch, n_lines, size)
        return out

    def _add_scalar_terms(
        self,
        stack: Floats,
        state: CellState,
        derivatives: FirstDerivatives,
        logs: Floats,
        residual: Floats,
        weights: Floats,
    ) -> None:
        """Add every second derivative in which a scalar factor takes part."""
        batch, n_samples, size = logs.shape
        if not size:
            return
        scalars, samples, width = self.scalars, self.categories.samples, self.columns.width
        terms = derivatives.entries * residual.take(self._places.row, axis=1)
        others = scatter(terms, self._places.in_samples, n_samples * width)
        others = others.reshape(batch, n_samples, width)
        twice: Any = 0  # a normfactor has a second derivative only where an expression names it too
        if self._places.names_linear:
            twice = samples.split(logs * others[:, :, :size]).sum(axis=2)[:, *self._linear]
        others[:, :, :size] += logs * (weights[:, :, None] / 2)
        half = samples.products(logs, others)
        diagonal(half)[:, *self._linear] = twice
        stack[:, :, :size] += half
        stack[:, :, :, :size] += half.mT
        if scalars.size > scalars.n_linear:
            curved = slice(scalars.n_linear, scalars.size)
            excess = scalars.second_derivatives(state.scalars) - derivatives.scalars**2
            self.columns.add_diagonal(stack, curved, scalars.gather(excess, weights)[:, curved])

    def _add_part_terms(
        self, stack: Floats, state: CellState, derivatives: FirstDerivatives, outer: Floats
    ) -> Floats | None:
        """Add the second derivatives within each part, and between any two parts.

        Return the terms of the functions' own, of which those with local parameters remain.
        """
        function_terms = None
        batch, n_groups, width, _ = stack.shape
        weights = _product(outer, state.parts, 0)
        self.base.add_second_derivatives(stack, state.base, weights)
        if self.functions:
            slopes, weights = derivatives.functions, _product(outer, state.parts, 1)
            function_terms = self.functions.add_second_derivatives(
                stack, self.categories, state.functions, slopes, weights
            )
            cell = self.base.cell
            terms = _product(outer, state.parts, 0, 1).take(cell, axis=1) * derivatives.parts[0]
            base = cell, self._cells.group[cell], self.base.parameter, terms
            self.functions.add_mixed_derivatives(stack, self.categories, slopes, base)
        for part in (part for part in self.polynomials if part.exponential):
            weighted = _product(outer, state.parts)[:, :, None] * part.design.T
            stack[:, :, part.span, part.span] += self._cells.products(weighted, part.design.T[None])
        for (i, one), (j, other) in combinations(enumerate(self._parts), 2):
            if not len(one.cell) or j < self._first_polynomial:
                continue
            left_out = (i,) if other.exponential else (i, j)  # an exponential is its own derivative
            terms = _product(outer, state.parts, *left_out).take(one.cell, axis=1)
            terms = terms * derivatives.parts[i]
            terms = (terms[:, None] * other.design[:, one.cell]).reshape(-1, len(one.cell))
            places = self._cells.group[one.cell] * width + self.columns.column[one.parameter]
            mixed = scatter(terms, places, n_groups * width)
            mixed = mixed.reshape(batch, -1, n_groups, width).swapaxes(1, 2)
            stack[:, :, other.span] += mixed
            stack[:, :, :, other.span] += mixed.mT
        return function_terms


def _product(outer: Floats, parts: tuple[Floats, ...], *left_out: int) -> Floats:
    for i, part in enumerate(parts):
        if i not in left_out:
            outer = outer * part
    return outer
