"""Templates under their histosys modifiers, with exact derivatives.

Each histosys shifts a bin by pyhf's interpolation code4p: linearly beyond `smoothing` sigmas, and
by a polynomial that joins the two sides within them. A sample's `morphing` then has three steps:

    raw    = nominal + shifts, or nominal exp(shifts of the logarithm)
    kept   = max(raw, floor)
    yield  = kept (the nominal total) / (the total of kept), if it is `normalized`

Derivatives are a list of entries, one for each pair of cell and parameter that has any.
"""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.linalg.columns import Members
from bernhf.linalg.scatter import scatter
from bernhf.model.column_groups import ColumnGroups
from bernhf.model.layout import Layout, Sample
from bernhf.model.parameters import Parameters

#: A total that changes by less than this share for each sigma is constant but for round-off.
_CONSTANT_TOTAL = 1e-13


def even_shift(alpha: Floats) -> Floats:
    """Return code4p's even term: a shift is alpha (u + d)/2 + even_shift(alpha) (u - d)/16."""
    square = alpha * alpha
    return np.where(square > 1, 8 * np.abs(alpha), square * (15 + square * (3 * square - 10)))


def _even_slope(alpha: Floats) -> Floats:
    alpha = alpha.clip(-1, 1)
    square = alpha * alpha
    return alpha * (30 + square * (18 * square - 40))


def _even_curvature(alpha: Floats) -> Floats:
    square = np.minimum(alpha * alpha, 1)
    return 30 + square * (90 * square - 120)


class TemplateState(NamedTuple):
    """The templates at some points.

    `value` is (batch, cells). `raw`, `floored` and `kept` go on with the masked bins of normalized
    samples. `scale` is each sample's normalisation, and `alpha` each knob's parameter.
    """

    value: Floats
    raw: Floats
    floored: Bools | None
    kept: Floats
    scale: Any
    alpha: Floats


class Templates:
    """Every cell's template. A formula's cells have their nominal yields.

    A use is one histosys on one sample, and a knob is a parameter with one `smoothing`. Entries are
    sorted by knob and then by use, so that both can be repeated and summed without any lookups.
    """

    def __init__(self, layout: Layout, parameters: Parameters) -> None:
        samples, self._n_cells = layout.samples, len(layout.nominal)
        morphings = [sample.spec.get("morphing", {}) for sample in samples]
        self._normalized = np.array([bool(m.get("normalized")) for m in morphings])
        self._any_normalized = bool(self._normalized.any())
        cells_of, self._nominal, self._sample = _with_masked_bins(layout, self._normalized)
        self._totals = np.bincount(self._sample, self._nominal, len(samples))
        floors = [0 if s.spec.get("clip") else -np.inf for s in samples]
        floors = [m.get("floor", floor) for m, floor in zip(morphings, floors, strict=True)]
        #: The least yield of each cell, or -inf.
        self.floor: Floats = np.array(floors, dtype=float)[self._sample]
        self.has_floors = bool(np.isfinite(self.floor).any())
        in_logs = np.array([bool(m.get("logarithmic")) for m in morphings])[self._sample]
        self._log_cells = np.flatnonzero(in_logs)
        self._gather_entries(layout, parameters, cells_of, in_logs)

    def _gather_entries(
        self, layout: Layout, parameters: Parameters, cells_of: list[Ints], in_logs: Bools
    ) -> None:
        uses, positions = layout.uses["histosys"], parameters.positions
        keys = [(positions[m["name"]], m["data"].get("smoothing", 1)) for _, m in uses]
        knobs = {key: i for i, key in enumerate(sorted(set(keys)))}
        use_knob = np.array([knobs[key] for key in keys], dtype=np.intp)
        order = np.argsort(use_knob, kind="stable")
        uses, use_knob = [uses[i] for i in order.tolist()], use_knob[order]
        self._knob_parameter = np.array([parameter for parameter, _ in knobs], dtype=np.intp)
        self._smoothing = np.array([smoothing for _, smoothing in knobs], dtype=float)
        self.size = len(knobs)

        cell = np.concatenate([np.empty(0, np.intp), *(cells_of[s.index] for s, _ in uses)])
        hi, lo = (
            np.fromiter(chain.from_iterable([m["data"][key] for _, m in uses]), float, len(cell))
            for key in ("hi_data", "lo_data")
        )
        nominal = np.append(self._nominal, 0)[cell]
        up, down = hi - nominal, nominal - lo
        if (logs := np.append(in_logs, False)[cell]).any():
            up[logs] = _log_ratio(hi[logs], nominal[logs])
            down[logs] = -_log_ratio(lo[logs], nominal[logs])
        use = np.arange(len(uses)).repeat([s.channel.size for s, _ in uses])
        use_sample = np.array([s.index for s, _ in uses], dtype=np.intp)
        moves = (cell >= 0) & ((up != 0) | (down != 0))
        if self._any_normalized:  # what moves one bin of such a sample moves them all
            moves |= (self._normalized[use_sample] & (np.bincount(use, moves, len(uses)) > 0))[use]
        self._cell, use = cell[moves], use[moves]
        self._odd, self._even = (up + down)[moves] / 2, (up - down)[moves] / 16
        self._knob = use_knob[use]
        self._knob_sizes = np.bincount(self._knob, minlength=self.size)
        sizes = np.bincount(use, minlength=len(uses))
        live = np.flatnonzero(sizes)
        self._use_sizes, self._use_starts = sizes[live], (sizes.cumsum() - sizes)[live]
        self._use_sample = use_sample[live]
        self._use_parameter = self._knob_parameter[self._knob[self._use_starts]]
        masked = self._cell >= self._n_cells
        self._shown: Any = np.flatnonzero(~masked) if masked.any() else slice(None)
        self.cell: Ints = self._cell[self._shown]
        self.parameter: Ints = self._knob_parameter[self._knob][self._shown]

    def _by_entry(self, by_knob: Floats) -> Floats:
        return by_knob.repeat(self._knob_sizes, axis=1)

    def _by_sample(self, cells: Floats) -> Floats:
        return scatter(cells, self._sample, len(self._totals))

    def at(self, x: Floats) -> TemplateState:
        """Evaluate at x, (batch, parameters). `value` is the caller's to overwrite."""
        alpha = x.take(self._knob_parameter, axis=1)
        shifts = self._by_entry(alpha)
        shifts *= self._odd
        shifts += self._by_entry(self._smoothing * even_shift(alpha / self._smoothing)) * self._even
        raw = scatter(shifts, self._cell, len(self._nominal))
        growth = np.exp(raw[:, self._log_cells]) if len(self._log_cells) else None
        raw += self._nominal
        if growth is not None:
            raw[:, self._log_cells] = growth * self._nominal[self._log_cells].clip(0)
        kept, floored, scale = raw, None, None
        if self.has_floors:
            kept, floored = np.maximum(raw, self.floor), raw < self.floor
        value = kept
        if self._any_normalized:
            scale = np.where(self._normalized, self._totals / self._by_sample(kept), 1)
            value = (kept * scale.take(self._sample, axis=1))[:, : self._n_cells]
        return TemplateState(value, raw, floored, kept, scale, alpha)

    def _gains(self, state: TemplateState) -> Floats | None:
        """Return the derivative of `kept` by the sum of shifts in each cell, or None if it is 1."""
        if not len(self._log_cells):
            return None if state.floored is None else (~state.floored).astype(float)
        gains = np.ones(state.raw.shape)
        gains[:, self._log_cells] = state.raw[:, self._log_cells]
        return gains if state.floored is None else gains * ~state.floored

    def shift_slopes(self, state: TemplateState) -> Floats:
        """Return the derivative of each entry's shift, those of masked bins among them."""
        slopes = self._by_entry(_even_slope(state.alpha / self._smoothing))
        slopes *= self._even
        slopes += self._odd
        return slopes

    def _total_slopes(self, state: TemplateState, kept_slopes: Floats) -> Floats:
        """Return for each use the derivative of ln(the total of `kept`), if it is normalized."""
        inverse = np.where(self._normalized, state.scale / self._totals, 0)
        sums = np.add.reduceat(kept_slopes, self._use_starts, axis=1)
        return sums * inverse.take(self._use_sample, axis=1)

    def first_derivatives(self, state: TemplateState) -> Floats:
        """Return the derivative in each entry."""
        slopes = self.shift_slopes(state)
        if (gains := self._gains(state)) is not None:
            slopes *= gains.take(self._cell, axis=1)
        if state.scale is not None and len(self._cell):
            totals = self._total_slopes(state, slopes)
            if np.abs(totals).max() > _CONSTANT_TOTAL:
                kept = state.kept.take(self._cell, axis=1)
                slopes -= kept * totals.repeat(self._use_sizes, axis=1)
            slopes *= state.scale.take(self._use_sample, axis=1).repeat(self._use_sizes, axis=1)
        return slopes[:, self._shown]

    def _on_kept(self, state: TemplateState, weights: Floats) -> Floats:
        """Turn weights on the cells' values into the weights on `kept` that have their effect."""
        if state.scale is None:
            return weights
        weights = np.pad(weights, [(0, 0), (0, len(self._nominal) - self._n_cells)])
        means = self._by_sample(weights * state.kept) * state.scale / self._totals
        weights -= np.where(self._normalized, means, 0).take(self._sample, axis=1)
        return weights * state.scale.take(self._sample, axis=1)

    def _on_shifts(self, state: TemplateState, on_kept: Floats) -> Floats:
        gains = self._gains(state)
        return on_kept if gains is None else on_kept * gains

    def _even_terms(self, on_shifts: Floats) -> Floats:
        return scatter(on_shifts.take(self._cell, axis=1) * self._even, self._knob, self.size)

    def one_sidedness(self, state: TemplateState, weights: Floats, size: int) -> Floats:
        """Return by parameter the coefficient of `even_shift`, summed over cells with weights."""
        terms = self._even_terms(self._on_shifts(state, self._on_kept(state, weights)))
        return scatter(terms, self._knob_parameter, size)

    def add_second_derivatives(
        self, stack: Floats, categories: ColumnGroups, state: TemplateState, weights: Floats
    ) -> None:
        """Add the second derivatives, summed over cells with weights, (batch, cells)."""
        if not len(self._cell):
            return
        on_shifts, columns = (
            self._on_shifts(state, self._on_kept(state, weights)),
            categories.columns,
        )
        bends = _even_curvature(state.alpha / self._smoothing) / self._smoothing
        span = slice(0, self._knob_parameter[-1] + 1)
        diagonal = scatter(self._even_terms(on_shifts) * bends, self._knob_parameter, span.stop)
        columns.add_diagonal(stack, span, diagonal)
        if len(self._log_cells) or state.scale is not None:
            slopes = self.shift_slopes(state)
            if len(self._log_cells):
                self._add_products_of_logs(stack, categories, slopes, on_shifts)
            if state.scale is not None:
                self._add_normalisation(stack, categories, state, slopes, on_shifts)

    def _add_products_of_logs(
        self, stack: Floats, categories: ColumnGroups, slopes: Floats, on_shifts: Floats
    ) -> None:
        """In an exponent, any two shifts of one cell have a mixed derivative."""
        columns, cells = categories.columns, self._log_cells
        entries = np.flatnonzero(np.isin(self._cell, cells))
        jacobian = np.zeros((len(slopes), len(cells), columns.width))
        column = columns.column[self._knob_parameter[self._knob[entries]]]
        jacobian[:, np.searchsorted(cells, self._cell[entries]), column] = slopes[:, entries]
        members = Members(categories.samples.group[self._sample[cells]], columns.n_groups)
        stack += members.products(jacobian, jacobian * on_shifts[:, cells, None])

    def _add_normalisation(
        self,
        stack: Floats,
        categories: ColumnGroups,
        state: TemplateState,
        slopes: Floats,
        on_shifts: Floats,
    ) -> None:
        """A total that moves gives a mixed derivative to any two parameters of its sample."""
        gains, columns = self._gains(state), categories.columns
        kept_slopes = slopes if gains is None else slopes * gains.take(self._cell, axis=1)
        totals = self._total_slopes(state, kept_slopes)
        moving = np.unique(self._use_sample[(np.abs(totals) > _CONSTANT_TOTAL).any(axis=0)])
        if not len(moving):
            return
        effects = slopes * on_shifts.take(self._cell, axis=1)
        effects = np.add.reduceat(effects, self._use_starts, axis=1)
        uses = np.flatnonzero(np.isin(self._use_sample, moving))
        line = np.searchsorted(moving, self._use_sample[uses])
        column = columns.column[self._use_parameter[uses]]
        left, right = np.zeros((2, len(slopes), len(moving), columns.width))
        left[:, line, column], right[:, line, column] = effects[:, uses], totals[:, uses]
        half = Members(categories.samples.group[moving], columns.n_groups).products(left, right)
        stack -= half
        stack -= half.mT


def _log_ratio(varied: Floats, nominal: Floats) -> Floats:
    """Return ln(varied / nominal), or 0 where either has no logarithm."""
    positive = (varied > 0) & (nominal > 0)
    return np.log(np.divide(varied, nominal, out=np.ones(len(varied)), where=positive))


def _with_masked_bins(layout: Layout, normalized: Bools) -> tuple[list[Ints], Floats, Ints]:
    """Return each sample's cell for each bin (or -1), and each cell's nominal yield and sample.

    A normalized sample's total has its masked bins too, so that blinding changes no other bin.
    These get cells after all others.
    """
    nominal, owners, count = [layout.nominal], [layout.cell_sample], len(layout.nominal)
    cells_of = [_cells_of_bins(s) for s in layout.samples] if layout.uses["histosys"] else []
    for sample in (layout.samples[i] for i in np.flatnonzero(normalized)):
        masked = np.delete(np.arange(sample.channel.size), sample.channel.kept)
        if cells_of:
            cells_of[sample.index][masked] = count + np.arange(len(masked))
        nominal.append(sample.nominal[masked])
        owners.append(np.full(len(masked), sample.index))
        count += len(masked)
    return cells_of, np.concatenate(nominal), np.concatenate(owners)


def _cells_of_bins(sample: Sample) -> Ints:
    cells = np.full(sample.channel.size, -1)
    cells[sample.channel.kept] = np.arange(sample.cells.start, sample.cells.stop)
    return cells
