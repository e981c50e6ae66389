"""Additive errors of bins, `binshift`: a bin gains x sigma, with sigma^2 = sum (k e)^2.

The sum is over the samples that share the modifier. e is a sample's stated error, k is all that
multiplies its template, and x is the bin's parameter.

With rho = k e / sigma, the gain is the sum of k (x e rho). So each template is shifted by x e rho,
and the rest of the model goes on as before. rho is the unit vector that makes that sum largest, so
its own change adds nothing to any first derivative. To the second derivatives it adds

    x [sum d(k e) d(k e) - d(sigma) d(sigma)] / sigma.

All of this is local to a bin, so the cost is linear in bins.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.linalg.columns import Members
from bernhf.linalg.scatter import ranks, scatter
from bernhf.model.binned.bin_factors import BinFactors
from bernhf.model.column_groups import ColumnGroups
from bernhf.model.layout import Layout
from bernhf.model.parameters import Parameters

#: A sigma below this is 0, because the factors on all its samples are.
_NO_ERROR = 1e-50


class ShiftState(NamedTuple):
    """`added` is (batch, cells). `errors` has k e for each shifted cell, the rest is by shift."""

    added: Floats
    errors: Floats
    rho: Floats
    sigma: Floats
    x: Floats


class BinShifts:
    """A shift is one parameter in its bin. The shifted cells are sorted by shift."""

    def __init__(
        self, layout: Layout, parameters: Parameters, per_bin: BinFactors, categories: ColumnGroups
    ) -> None:
        uses = layout.uses["binshift"]
        cell = np.concatenate([np.arange(s.cells.start, s.cells.stop) for s, _ in uses])
        owner = np.concatenate([parameters.bins[m["name"], s.channel.name] for s, m in uses])
        error = np.concatenate([np.array(m["data"], dtype=float)[s.channel.kept] for s, m in uses])
        live = np.flatnonzero(error > 0)
        live = live[np.argsort(owner[live], kind="stable")]
        self._cell, self._error = cell[live], error[live]
        self._parameter, self._starts, self._shift, sizes = np.unique(
            owner[live], return_index=True, return_inverse=True, return_counts=True
        )
        #: One sample's error keeps the sign of its factor, and so has no kink where that is 0.
        self._alone = sizes == 1
        self._link = np.searchsorted(per_bin.owner, self._parameter - parameters.n_global)
        self._row, self._sample = per_bin.row[self._link], layout.cell_sample[self._cell]
        self._categories, self._n_cells = categories, len(layout.nominal)
        self._place = np.full(self._n_cells, -1)
        self._place[self._cell] = np.arange(len(self._cell))
        rank = ranks(self._shift)
        #: Sets of cells in which no shift occurs twice.
        self._layers = [np.flatnonzero(rank == k) for k in range(sizes.max())]
        self._members = Members(categories.rows.group[self._row], categories.columns.n_groups)

    def at(self, x: Floats, multipliers: Floats) -> ShiftState:
        """Evaluate at x, given what multiplies each cell's template, (batch, cells)."""
        errors = multipliers.take(self._cell, axis=1) * self._error
        sigma = np.sqrt(np.add.reduceat(errors * errors, self._starts, axis=1))
        sigma = np.where(self._alone, errors.take(self._starts, axis=1), sigma)
        in_cells = sigma.take(self._shift, axis=1)
        rho = np.divide(errors, in_cells, out=np.ones(errors.shape), where=in_cells != 0)
        pulls, added = x.take(self._parameter, axis=1), np.zeros(multipliers.shape)
        added[:, self._cell] = pulls.take(self._shift, axis=1) * self._error * rho
        return ShiftState(added, errors, rho, sigma, pulls)

    def set_slopes(self, links: Floats, state: ShiftState) -> None:
        """Write each shift's derivative of its row into (batch, links)."""
        links[:, self._link] = state.sigma

    def add_second_derivatives(
        self,
        stack: Floats,
        border: Floats,
        state: ShiftState,
        residual: Floats,
        logs: Floats,
        slopes: Iterable[tuple[Ints, Ints, Floats]],
    ) -> None:
        """Add what the shifted templates leave out, to a `stack` and a `border` by links.

        `logs` has the derivatives of ln(scalar factors), (batch, samples, their columns). `slopes`
        has the other derivatives of k, as entries: cells, parameters and (batch, entries) values.
        """
        columns, (batch, n_samples, size) = self._categories.columns, logs.shape
        sigma_slopes = np.zeros((batch, len(self._link), columns.width))
        shares = state.errors * state.rho
        for cells in self._layers:
            terms = shares[:, cells, None] * logs[:, self._sample[cells]]
            sigma_slopes[:, self._shift[cells], :size] += terms
        cells, error_slopes = self._error_slopes(slopes, batch)
        if len(cells):
            firsts = np.unique(self._shift[cells], return_index=True)
            terms = error_slopes * state.rho[:, cells, None]
            sigma_slopes[:, firsts[0]] += np.add.reduceat(terms, firsts[1], axis=1)
            error_slopes[:, :, :size] += state.errors[:, cells, None] * logs[:, self._sample[cells]]
        in_rows = residual.take(self._row, axis=1)
        border[:, self._link] += sigma_slopes * in_rows[:, :, None]

        curved = ~self._alone & (state.sigma > _NO_ERROR)
        weights = np.divide(
            state.x * in_rows, state.sigma, out=np.zeros(curved.shape), where=curved
        )
        if not weights.any():
            return
        stack -= self._members.products(sigma_slopes, sigma_slopes * weights[:, :, None])
        weights = weights.take(self._shift, axis=1)
        if len(cells):
            group = self._members.group[self._shift[cells]]
            weighted = error_slopes * weights[:, cells, None]
            stack += Members(group, columns.n_groups).products(error_slopes, weighted)
            weights[:, cells] = 0
        # Where k has scalar factors alone, all of a sample's cells have one direction.
        by_sample = scatter(weights * state.errors**2, self._sample, n_samples)
        products = self._categories.samples.products(logs, logs * by_sample[:, :, None])
        stack[:, :, :size, :size] += products

    def _error_slopes(
        self, slopes: Iterable[tuple[Ints, Ints, Floats]], batch: int
    ) -> tuple[Ints, Floats]:
        """Return the shifted cells that have such entries, and d(k e): (batch, those, columns)."""
        columns, parts = self._categories.columns, list(slopes)
        if not parts:
            return np.empty(0, np.intp), np.empty((batch, 0, columns.width))
        cell, parameter, values = (np.concatenate(one, axis=-1) for one in zip(*parts, strict=True))
        entries = np.flatnonzero(self._place[cell] >= 0)
        place = self._place[cell[entries]]
        cells, line = np.unique(place, return_inverse=True)
        places = line * columns.width + columns.column[parameter[entries]]
        out = scatter(values[:, entries] * self._error[place], places, len(cells) * columns.width)
        return cells, out.reshape(batch, len(cells), columns.width)


def bin_shifts(
    layout: Layout, parameters: Parameters, per_bin: BinFactors | None, categories: ColumnGroups
) -> BinShifts | None:
    """Return a model's shifts, if it has any."""
    if per_bin is None or "binshift" not in parameters.kinds:
        return None
    return BinShifts(layout, parameters, per_bin, categories)
