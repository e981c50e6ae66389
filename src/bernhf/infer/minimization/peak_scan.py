"""What a peak would add to ln L at each place on a grid, without a fit at any of them.

Everything is counted in rows: the bins, then fine cells of each unbinned channel. With the other
samples at b, a peak of shape t and size mu adds

    P(mu) = sum n ln(1 + mu t/b) - mu sum t.

The other parameters can mimic a share rho of the peak's information, so a fit gains about
(1 - rho) P(mu) + rho mu P'(0). That is exact for large counts, and for a known background. With
few counts the background gains at most one unit for each event that the peak takes over. A peak
keeps its shape as it moves, but for its width, so one cumulative distribution gives t at every
position, and the cost is linear in the number of rows.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import TINY, Bools, Floats, Ints
from bernhf.infer.minimization import settings
from bernhf.infer.minimization.background_response import Background, Response, Templates
from bernhf.infer.minimization.peaks import Peak, position_range, width_range
from bernhf.model import Data, Model
from bernhf.model.peak_motion import PeakMotion
from bernhf.model.sample_yields import norm_factors, yields_without

#: The least background in a row, so that a peak on nothing has a finite gain.
_LEAST_BACKGROUND = 1e-12
#: A peak that subtracts takes at most this share of any row's yield.
_DEEPEST_DIP = 0.9
#: The background is taken to mimic at most this share of a peak's information.
_MOST_MIMICKED = 0.999


class Line(NamedTuple):
    """The places of a grid at one width: the peak's templates there, by the strength on them."""

    point: Floats
    positions: Floats
    templates: dict[int | None, Templates]


class PeakScan:
    """One peak's grid. Parameters that are `held`, and the peak's tails, stay at `values`."""

    def __init__(
        self, model: Model, peak: Peak, values: Floats, held: Bools, lower: Floats, upper: Floats
    ) -> None:
        self.model, self.peak, self._held = model, peak, held
        self._lower, self._upper = lower, upper
        self.widths = [i for i in peak.widths if not held[i]]
        self._finest = np.ptp(peak.axis) / settings.MOST_CELLS
        #: The values of all parameters for each width that is looked at, narrowest first.
        self.points = self._at_widths(values)
        cell = max(peak.narrowest(self.points[:1])[0] / settings.PER_WIDTH, self._finest)
        with_peak = {sample.channel.name for sample in peak.samples}
        self._cells: dict[str, tuple[int, Floats]] = {}
        self.n_rows = model.layout.n_rows
        for channel in model.unbinned_channels:
            lo, hi = channel.edges[0]
            count = max(
                int((hi - lo) / cell) if channel.name in with_peak else 0, settings.FEWEST_CELLS
            )
            edges = channel.event_bins(count)
            self._cells[channel.name] = self.n_rows, edges
            self.n_rows += len(edges) - 1

    def _at_widths(self, values: Floats) -> Floats:
        if not self.widths:
            return values[None]
        least, most = width_range(self.model, self.widths, self._lower, self._upper)
        start = self.model.parameters.start[self.widths]
        most = max(min(most, settings.BROADEST * np.ptp(self.peak.axis) / start.min()), least)
        least = min(max(least, self._finest / start.max()), most)
        factors = np.geomspace(least, most, 1 + int(np.ceil(np.log2(most / least))))
        points = np.tile(values, (len(factors), 1))
        points[:, self.widths] = np.clip(
            factors[:, None] * start, self._lower[self.widths], self._upper[self.widths]
        )
        return points

    def positions(self, point: Floats, per_width: int = settings.PER_WIDTH) -> Floats:
        """Return the positions to look at, for the widths of one point."""
        if self.peak.position is None or self._held[self.peak.position]:
            return np.array([np.nan if self.peak.position is None else point[self.peak.position]])
        lo, hi = position_range(self.model, self.peak, self._lower, self._upper)
        motion = self.peak.motions[0]
        if all(each.rigid for each in self.peak.motions):
            step = max(self.peak.narrowest(point[None])[0] / per_width, self._finest)
            return np.linspace(lo, hi, 2 + int((hi - lo) / step))
        # The width changes along the way, and a table may take it below 0 at the ends.
        fine = np.linspace(lo, hi, settings.FINE_POSITIONS)
        points = motion.moved(point, fine)
        widths = self.peak.narrowest(points)
        if (usable := widths > 0).sum() < 2:
            return point[[self.peak.position]]
        steps = np.maximum(widths[usable] / per_width, self._finest)
        distances = np.abs(np.diff(motion.location(points)[usable])) * 2 / (steps[1:] + steps[:-1])
        covered = np.append(0, np.nan_to_num(distances).cumsum())
        return np.interp(np.linspace(0, covered[-1], 2 + int(covered[-1])), covered, fine[usable])

    @cached_property
    def grid(self) -> list[Line]:
        """The places to look at, narrowest first."""
        lines = []
        for point in self.points:
            positions, strengths = self.positions(point), dict.fromkeys(self.peak.factors)
            templates = {index: self.templates(point, positions, index) for index in strengths}
            lines.append(Line(point, positions, templates))
        return lines

    @cached_property
    def spacings(self) -> Floats:
        """The distance between neighbouring positions, at each place of the `grid`."""
        gaps = (np.gradient(p) if len(p) > 1 else 0 * p for _, p, _ in self.grid)
        return np.abs(np.concatenate(list(gaps)))

    def counts(self, data: Data) -> Floats:
        """Return the data in rows, (datasets, rows)."""
        if not self._cells:
            return data.counts
        parts = [data.counts]
        for (_, edges), events in zip(self._cells.values(), data.events, strict=True):
            size, count = len(edges) - 1, len(events.x)
            cell = np.searchsorted(edges[1:-1], events.x) + size * np.arange(count)[:, None]
            sums = np.bincount(cell.ravel(), events.weight.ravel(), count * size)
            parts.append(np.broadcast_to(sums.reshape(count, size), (data.size, size)))
        return np.hstack(parts)

    def background(self, values: Floats) -> Floats:
        """Return the yields of all other samples, (batch, rows)."""
        model, peak = self.model, self.peak
        if peak.can_vanish and not self._cells:  # what is left may well be linear, and so quick
            off, held = values.copy(), self._held.copy()
            off[:, peak.strengths], off[:, peak.shape] = 0, self.points[0, peak.shape]
            held[peak.shape] = True
            yields = model.rates_with_held(off, held)
        else:
            edges = {name: edges for name, (_, edges) in self._cells.items()}
            yields = yields_without(model, values, [s.index for s in peak.samples], edges)
            if (pedestal := model.layout.pedestal) is not None:
                yields[:, : len(pedestal)] += pedestal
        return np.fmax(yields, _LEAST_BACKGROUND)

    def normalisation(self, background: Floats, counts: Floats) -> Floats:
        """Return the factor on each row's yield: a channel that is not extended fits its total."""
        out = np.ones(background.shape)
        for rows in self.not_extended:
            seen = np.maximum(counts[:, rows].sum(axis=1, keepdims=True), 1)
            out[:, rows] = seen / background[:, rows].sum(axis=1, keepdims=True)
        return out

    @cached_property
    def not_extended(self) -> list[slice]:
        """The rows of each channel that is not extended."""
        cells = (self._cells[c.name] for c in self.model.unbinned_channels if not c.extended)
        return [slice(first, first + len(edges) - 1) for first, edges in cells]

    @cached_property
    def free_background(self) -> Background:
        """The parameters with which the other samples can follow the peak."""
        free, channel = ~self._held, np.empty(self.n_rows, dtype=np.intp)
        free[[*self.peak.shape, *self.peak.strengths]] = False
        for number, one in enumerate(self.model.layout.channels):
            channel[one.rows] = number
            if one.unbinned:
                first, edges = self._cells[one.name]
                channel[first : first + len(edges) - 1] = number
        samples = {sample.index for sample in self.peak.samples}
        return Background(self.model, samples, free, channel, self.not_extended)

    def response(
        self, values: Floats, normalisation: Floats, least_variance: float = 0.0
    ) -> Response:
        """Return how the parameters that are free at one point can change the background."""
        return self.free_background.response(
            values, lambda x: self.background(x) * normalisation, least_variance
        )

    def templates(self, point: Floats, positions: Floats, factor: Any = ...) -> Templates:
        """Return the peak's yields for factors of 1: all its samples', or those of one `factor`."""
        peak, unit = self.peak, point.copy()
        unit[peak.strengths] = 1
        rows, events, entries = [], [], 0
        firsts: dict[str, int] = {}
        for motion, strength in zip(peak.motions, peak.factors, strict=True):
            if factor is not ... and strength != factor:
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
            firsts.setdefault(channel.name, entries)
            entries += bins.shape[1]
        return Templates(np.hstack(rows), np.hstack(events), np.array(list(firsts.values())))


def _moved_shape(
    motion: PeakMotion, point: Floats, points: Floats, edges: Floats
) -> tuple[Ints, Floats]:
    """Return the bins near the peak at each of the `points`, and its share in each of them."""
    (width,), centres = motion.width(point[None]), motion.location(points)
    stretch = motion.width(points) / width
    offsets = width * settings.TEMPLATE_REACH * np.sinh(np.linspace(-3, 3, 161)) / np.sinh(3)
    cumulative = motion.cumulative(point, offsets)
    below, above = np.interp(
        [settings.TEMPLATE_TAIL, 1 - settings.TEMPLATE_TAIL], cumulative, offsets
    )
    first = np.searchsorted(edges[1:-1], centres + below * stretch)
    last = np.searchsorted(edges[1:-1], centres + above * stretch)
    marks = np.minimum(first[:, None] + np.arange((last - first).max() + 2), last[:, None] + 1)
    distances = (edges[marks] - centres[:, None]) / stretch[:, None]
    shares = np.diff(np.interp(distances, offsets, cumulative))
    total = np.maximum(shares.sum(axis=1, keepdims=True), TINY)
    return np.minimum(marks[:, :-1], last[:, None]), shares / total


def _mimicked_share(templates: Templates, response: Response) -> Floats:
    """Return rho for each position."""
    rows, events, _ = templates
    squares = events * events
    whole = np.vecdot(squares, (1 / response.counting).take(rows))
    left = whole
    if response.variance is not response.counting:
        left = np.vecdot(squares, (1 / response.variance).take(rows))
    left = left - response.followed(templates, events[None])[0]
    return np.fmin(np.fmax(1 - left / whole, 0), _MOST_MIMICKED)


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
    rows, events, _ = templates
    total, free = events.sum(axis=1), (least < most).any()
    mimicked = _mimicked_share(templates, response) if free else None
    gain, size = np.empty((2, len(counts), len(rows)))
    step = max(1, settings.SCAN_PIECE // rows.size)
    for first in range(0, len(counts), step):
        part = slice(first, first + step)
        seen, ratio = counts[part].take(rows, axis=1), (1 / background[part]).take(rows, axis=1)
        ratio *= events
        highest, mu = ratio.max(axis=2), least[part, None]
        if mimicked is not None:
            weighted = seen * ratio
            mu = _best_size(weighted, ratio, total, highest) / (1 - mimicked)
            mu = np.minimum(mu, seen.sum(axis=2) / total)  # it takes no more events than there are
            mu = np.minimum(
                np.maximum(np.where(np.isfinite(mu), mu, 0), least[part, None]), most[part, None]
            )
        mu = np.maximum(mu, -_DEEPEST_DIP / highest)
        excess = np.multiply(ratio, mu[:, :, None], out=ratio)
        exact = np.vecdot(seen, np.log1p(excess)) - mu * total
        if mimicked is not None:
            relief = mimicked * (mu * (weighted.sum(axis=2) - total) - exact)
            relief = np.minimum(relief, np.abs(mu) * total)
        else:  # the background gives up the events that the peak takes
            taken = seen * excess / (1 + excess)
            relief = response.followed(templates, taken) / 2
            if response.variance is not response.counting:
                loose = (1 / response.counting - 1 / response.variance)[rows]
                relief += np.vecdot(taken**2, loose) / 2
        gain[part], size[part] = exact + relief, mu
    gain[np.isnan(gain)] = -np.inf
    return gain, size


def _best_size(weighted: Floats, ratio: Floats, total: Floats, highest: Floats) -> Floats:
    """Solve P'(mu) = 0, given r = t/b, n r, and the highest r at each position.

    Newton's method runs on 1/sum(n r/(1 + mu r)), which is nearly linear.
    """
    mu, terms, damped = np.zeros(highest.shape), weighted, ratio
    for _ in range(settings.SIZE_STEPS):
        first, second = terms.sum(axis=2), np.vecdot(terms, damped)
        mu, before = np.fmax(mu + first * (first / total - 1) / second, -_DEEPEST_DIP / highest), mu
        if not (np.abs(mu - before) > settings.SIZE_PRECISION * (1 / highest + mu)).any():
            break
        damping = 1 / (1 + mu[:, :, None] * ratio)
        terms, damped = weighted * damping, ratio * damping
    return mu
