"""What a peak would add to ln L at each place on a grid, without a fit at any of them.

Everything is counted in rows: the bins, then fine cells of each unbinned channel. With the other
samples at b, a peak of shape t and size mu adds

    P(mu) = sum n ln(1 + mu t/b) - mu sum t.

The other parameters can mimic a share rho of the peak's information, so a fit gains about
(1 - rho) P(mu) + rho mu P'(0). That is exact for large counts, and for a known background. A peak
keeps its shape as it moves, but for its width, so one cumulative distribution gives t at every
position, and the cost is linear in the number of rows.
"""

from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.infer.minimization.peaks import Peak, position_range, width_range
from bernhf.model import Data, Model
from bernhf.model.peak_motion import PeakMotion
from bernhf.model.sample_yields import norm_factors, yields_without

_PER_WIDTH = 2  # positions, and cells, in one sigma of the peak
_MOST_CELLS = 50_000  # or positions: a narrower peak is looked for as if it were this wide
_FEWEST_CELLS = 128
_FINE_POSITIONS = 257  # at which a width that changes is measured
_TAIL = 1e-3  # the share of a peak, on each side, that its template may leave out
_WIDEST = 12.0  # and the most sigma that it spans
_BROADEST = 0.25  # of the axis: the greatest width on the grid
_NEWTON_STEPS = 5
_AT_ONCE = 200_000  # datasets times template entries


class Templates(NamedTuple):
    """A peak at each of several positions: `events` in `rows`, both (positions, entries)."""

    rows: Ints
    events: Floats


class Response(NamedTuple):
    """How the background, at `yields`, can follow a change t in the rows.

    The information left after it has is sum t^2/variance - |sum t modes|^2.
    """

    yields: Floats
    variance: Floats
    modes: Floats


class PeakScan:
    """One peak's grid. Parameters that are `held`, and the peak's tails, stay at `values`."""

    def __init__(
        self, model: Model, peak: Peak, values: Floats, held: Bools, lower: Floats, upper: Floats
    ) -> None:
        self.model, self.peak, self._held = model, peak, held
        self._lower, self._upper = lower, upper
        self.widths = [i for i in peak.widths if not held[i]]
        self._finest = np.ptp(peak.axis) / _MOST_CELLS
        #: The values of all parameters for each width that is looked at, narrowest first.
        self.points = self._at_widths(values)
        cell = max(peak.narrowest(self.points[:1])[0] / _PER_WIDTH, self._finest)
        own = {sample.channel.name for sample in peak.samples}
        self._cells: dict[str, tuple[int, Floats]] = {}
        self.n_rows = model.layout.n_rows
        for channel in model.unbinned_channels:
            lo, hi = channel.edges[0]
            count = max(int((hi - lo) / cell) if channel.name in own else 0, _FEWEST_CELLS)
            edges = channel.event_bins(count)
            self._cells[channel.name] = self.n_rows, edges
            self.n_rows += len(edges) - 1

    def _at_widths(self, values: Floats) -> Floats:
        if not self.widths:
            return values[None]
        least, most = width_range(self.model, self.widths, self._lower, self._upper)
        start = self.model.parameters.start[self.widths]
        most = max(min(most, _BROADEST * np.ptp(self.peak.axis) / start.min()), least)
        least = min(max(least, self._finest / start.max()), most)
        factors = np.geomspace(least, most, 1 + int(np.ceil(np.log2(most / least))))
        points = np.tile(values, (len(factors), 1))
        points[:, self.widths] = np.clip(
            factors[:, None] * start, self._lower[self.widths], self._upper[self.widths]
        )
        return points

    def positions(self, point: Floats, per_width: int = _PER_WIDTH) -> Floats:
        """Return the positions to look at, for the widths of one point."""
        if self.peak.position is None or self._held[self.peak.position]:
            return np.array([np.nan if self.peak.position is None else point[self.peak.position]])
        lo, hi = position_range(self.model, self.peak, self._lower, self._upper)
        motion = self.peak.motions[0]
        if all(own.rigid for own in self.peak.motions):
            step = max(self.peak.narrowest(point[None])[0] / per_width, self._finest)
            return np.linspace(lo, hi, 2 + int((hi - lo) / step))
        # The width changes along the way, and a table may take it below 0 at the ends.
        fine = np.linspace(lo, hi, _FINE_POSITIONS)
        points = motion.moved(point, fine)
        widths = self.peak.narrowest(points)
        if (usable := widths > 0).sum() < 2:
            return point[[self.peak.position]]
        steps = np.maximum(widths[usable] / per_width, self._finest)
        distances = np.abs(np.diff(motion.location(points)[usable])) * 2 / (steps[1:] + steps[:-1])
        covered = np.append(0, np.nan_to_num(distances).cumsum())
        return np.interp(np.linspace(0, covered[-1], 2 + int(covered[-1])), covered, fine[usable])

    def counts(self, data: Data) -> Floats:
        """Return the data in rows, (datasets, rows)."""
        parts = [data.counts]
        for (_, edges), events in zip(self._cells.values(), data.events, strict=True):
            size, count = len(edges) - 1, len(events.x)
            cell = np.searchsorted(edges[1:-1], events.x) + size * np.arange(count)[:, None]
            sums = np.bincount(cell.ravel(), events.weight.ravel(), count * size)
            parts.append(np.broadcast_to(sums.reshape(count, size), (data.size, size)))
        return np.hstack(parts)

    def background(self, values: Floats) -> Floats:
        """Return the yields of all other samples, (batch, rows)."""
        own = [sample.index for sample in self.peak.samples]
        edges = {name: edges for name, (_, edges) in self._cells.items()}
        yields = yields_without(self.model, values, own, edges)
        if (pedestal := self.model.layout.pedestal) is not None:
            yields[:, : len(pedestal)] += pedestal
        return np.fmax(yields, 1e-12)

    def normalisation(self, background: Floats, counts: Floats) -> Floats:
        """Return the factor on each row's yield: a channel that is not extended fits its total."""
        out = np.ones(background.shape)
        for rows in self._not_extended():
            seen = np.maximum(counts[:, rows].sum(axis=1, keepdims=True), 1)
            out[:, rows] = seen / background[:, rows].sum(axis=1, keepdims=True)
        return out

    def _not_extended(self) -> list[slice]:
        cells = (self._cells[c.name] for c in self.model.unbinned_channels if not c.extended)
        return [slice(first, first + len(edges) - 1) for first, edges in cells]

    def response(self, values: Floats, normalisation: Floats) -> Response:
        """Return how the parameters that are free at one point can change the background."""
        parameters = self.model.parameters
        free = ~self._held
        free[self.peak.shape] = False
        precision = np.where(parameters.is_constrained, parameters.width**-2.0, 0)
        per_bin = (np.arange(len(free)) >= parameters.n_global) & (precision > 0)
        columns = np.flatnonzero(free & ~per_bin)
        sets = [span for span in parameters.sets.values() if (free & per_bin)[span].any()]
        step = 1e-5 * np.maximum(parameters.scale, np.abs(values) * parameters.linear)
        moved = np.tile(values, (1 + len(columns) + len(sets), 1))
        moved[1 + np.arange(len(columns)), columns] += step[columns]
        for row, span in zip(moved[1 + len(columns) :], sets, strict=True):
            row[span] += np.where(free[span], precision[span] ** -0.5, 0)
        yields = self.background(moved) * normalisation
        slopes, spreads = np.split(yields[1:] - yields[0], [len(columns)])
        variance = yields[0] + (spreads**2).sum(axis=0)
        prior = precision[columns] * step[columns] ** 2
        for rows in self._not_extended():
            slopes, prior = np.vstack([slopes, 0 * variance]), np.append(prior, 0)
            slopes[-1, rows] = yields[0, rows]
        weighted = slopes / variance
        information = weighted @ slopes.T + np.diag(prior)
        size = np.sqrt(information.diagonal()) + 1e-150
        strengths, axes = np.linalg.eigh(np.nan_to_num(information / size / size[:, None]))
        measured = strengths > 1e-11  # the rest are flat directions
        return Response(
            yields[0],
            variance,
            (weighted.T / size) @ (axes[:, measured] / np.sqrt(strengths[measured])),
        )

    def templates(self, point: Floats, positions: Floats, factor: Any = ...) -> Templates:
        """Return the peak's yields for factors of 1: all its samples', or those of one `factor`."""
        peak, unit = self.peak, point.copy()
        unit[peak.strengths] = 1
        rows, events = [], []
        for motion, own in zip(peak.motions, peak.factors, strict=True):
            if factor is not ... and own != factor:
                continue
            sample, channel = motion.formula.sample, motion.formula.sample.channel
            first, edges = self._cells.get(channel.name, (0, channel.edges[0]))
            row_of = first + np.arange(len(edges) - 1)
            unit_yield = np.full(len(row_of), sample.total)
            if channel.unbinned:
                row_of[~channel.open_bins(edges)] = -1
            else:
                row_of[:] = -1
                kept = unit_yield[channel.kept]
                unit_yield[channel.kept] = self.model.layout.effective(kept, channel.rows)
                row_of[channel.kept] = np.arange(channel.rows.start, channel.rows.stop)
            points = motion.moved(unit, positions)
            bins, shares = _moved_shape(motion, unit, points, edges)
            sizes = norm_factors(self.model, unit[None] if motion.rigid else points, sample.index)
            rows.append(row_of[bins].clip(0))
            events.append(shares * (row_of[bins] >= 0) * unit_yield[bins] * sizes[:, None])
        return Templates(np.hstack(rows), np.hstack(events))


def _moved_shape(
    motion: PeakMotion, point: Floats, points: Floats, edges: Floats
) -> tuple[Ints, Floats]:
    """Return the bins near the peak at each of the `points`, and its share in each of them."""
    (width,), centres = motion.width(point[None]), motion.location(points)
    stretch = motion.width(points) / width
    offsets = width * _WIDEST * np.sinh(np.linspace(-3, 3, 161)) / np.sinh(3)
    cumulative = motion.cumulative(point, offsets)
    below, above = np.interp([_TAIL, 1 - _TAIL], cumulative, offsets)
    first = np.searchsorted(edges[1:-1], centres + below * stretch)
    last = np.searchsorted(edges[1:-1], centres + above * stretch)
    marks = np.minimum(first[:, None] + np.arange((last - first).max() + 2), last[:, None] + 1)
    distances = (edges[marks] - centres[:, None]) / stretch[:, None]
    shares = np.diff(np.interp(distances, offsets, cumulative))
    total = np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)
    return np.minimum(marks[:, :-1], last[:, None]), shares / total


def _mimicked_share(templates: Templates, response: Response) -> Floats:
    """Return rho for each position."""
    rows, events = templates
    whole = (events**2 / response.yields[rows]).sum(axis=1)
    followed = np.einsum("ge,gek->gk", events, response.modes[rows])
    left = (events**2 / response.variance[rows]).sum(axis=1) - (followed**2).sum(axis=1)
    return np.nan_to_num(1 - left / whole).clip(0, 0.999)


def gains(
    templates: Templates,
    counts: Floats,
    background: Floats,
    response: Response,
    least: Floats,
    most: Floats,
) -> tuple[Floats, Floats]:
    """Return the rise in ln L and the best size, both (datasets, positions).

    The size of the peak in each dataset lies between `least` and `most`.
    """
    rows, events = templates
    total, mimicked = events.sum(axis=1), _mimicked_share(templates, response)
    loose = (1 / response.yields - 1 / response.variance)[rows]
    modes = response.modes[rows]
    gain, size = np.empty((2, len(counts), len(rows)))
    step = max(1, _AT_ONCE // rows.size)
    for first in range(0, len(counts), step):
        part = slice(first, first + step)
        seen, ratio = counts[part][:, rows], events / background[part][:, rows]
        mu = np.broadcast_to(least[part, None], seen.shape[:2])
        if free := (least[part] < most[part]).any():
            mu = _best_size(seen, ratio, total) / (1 - mimicked)
            mu = np.nan_to_num(mu).clip(least[part, None], most[part, None])
        mu = np.maximum(mu, -0.9 / ratio.max(axis=2))  # yields stay positive
        excess = mu[:, :, None] * ratio
        exact = np.vecdot(seen, np.log1p(excess)) - mu * total
        if free:
            relief = mimicked * (mu * (np.vecdot(seen, ratio) - total) - exact)
        else:  # the background gives up the events that the peak takes
            taken = seen * excess / (1 + excess)
            followed = (taken.swapaxes(0, 1) @ modes).swapaxes(0, 1)
            relief = (np.vecdot(followed, followed) + np.vecdot(taken**2, loose)) / 2
        gain[part], size[part] = exact + relief, mu
    return np.nan_to_num(gain, nan=-np.inf), size


def _best_size(seen: Floats, ratio: Floats, total: Floats) -> Floats:
    """Solve P'(mu) = 0. Newton's method runs on 1/sum(n r/(1 + mu r)), which is nearly linear."""
    mu, floor = np.zeros(seen.shape[:2]), -0.9 / ratio.max(axis=2)
    for _ in range(_NEWTON_STEPS):
        damped = ratio / (1 + mu[:, :, None] * ratio)
        weighted = seen * damped
        first, second = weighted.sum(axis=2), np.vecdot(weighted, damped)
        mu = np.fmax(mu + first * (first / total - 1) / second, floor)
    return mu
