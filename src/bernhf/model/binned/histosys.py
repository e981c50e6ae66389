"""The additive shifts of histosys modifiers, with pyhf's interpolation code4p."""

from itertools import chain

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.linalg.scatter import scatter
from bernhf.model.layout import Layout, Sample
from bernhf.model.parameters import Parameters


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

    def first_derivatives(self, x: Floats) -> Floats:
        """Return each entry's derivative."""
        alpha = x[:, self.span].clip(-1, 1)
        square = alpha * alpha
        out = (alpha * (30 + square * (18 * square - 40))).repeat(self._repeats, axis=1)
        out *= self.even
        out += self.odd
        return out

    def second_derivatives(self, x: Floats, weights: Floats) -> Floats:
        """Return each parameter's second derivative, summed over cells with weights."""
        square = np.minimum(x[:, self.span] ** 2, 1)
        total = scatter(weights.take(self.cell, axis=1) * self.even, self.member, self.size)
        return total * (30 + square * (90 * square - 120))


def _cells_of_bins(sample: Sample) -> Ints:
    cells = np.full(sample.channel.size, -1)
    cells[sample.channel.kept] = np.arange(sample.cells.start, sample.cells.stop)
    return cells
