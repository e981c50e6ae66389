"""The likelihood of an unbinned channel.

    extended:  -ln L = total - sum ln f(x_i) + ln N!
    plain:     -ln L = N ln total - sum ln f(x_i)

Formulas are normalised over the whole range, and `total` is the integral of f outside any masks.
A weight multiplies its event's term, and N is the sum of weights.

Where a polynomial or a negative factor could make f negative, f is also evaluated at the
positivity points. The fit keeps those at or above zero, exactly as it does empty bins.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from bernhf.arrays import Floats
from bernhf.model.data import Events
from bernhf.model.poisson import poisson_counts
from bernhf.model.unbinned.density import Density
from bernhf.model.unbinned.derivatives import Coefficients, TableIndex, table_of
from bernhf.model.unbinned.positivity import PositivityPoints, subdivided
from bernhf.spec.geometry import in_masked_ranges, masked_ranges

_CHUNK = 8192  # points evaluated at once, so that the table stays in the cache
_MOST_EVENTS = 5e7  # in one batch of toys


class Prepared(NamedTuple):
    """Events from the density's origin, their `number`, and a `typical` density to divide by."""

    x: Floats
    weight: Floats
    number: Floats
    typical: Floats


class EventState(NamedTuple):
    """-ln L with its derivatives, a positive stand-in for the Hessian, and f where checked."""

    value: Floats
    gradient: Floats
    hessian: Floats
    scoring: Floats
    excess: Floats  # the expected number of events over the observed one
    positivity_rates: Floats
    positivity_jacobian: Floats
    positivity_table: Floats
    a: Coefficients
    lines: TableIndex


def _outer(a: Floats, b: Floats) -> Floats:
    return a[:, :, None] * b[:, None, :]


class Unbinned:
    """One channel. Its derivatives are by the parameters `density.index`."""

    def __init__(self, density: Density, start: Floats, negative_factors: bool) -> None:
        self.density, self.channel = density, density.samples[0].channel
        self.extended = self.channel.extended
        self._width = float(np.ptp(density.edges))
        index = density.index
        run = len(index) and index[-1] - index[0] + 1 == len(index)  # a slice is much the quicker
        #: Where the channel's parameters are in a gradient, and in a Hessian.
        self.span: Any = slice(index[0], index[-1] + 1) if run else index
        self.corner: Any = (self.span, self.span) if run else np.ix_(index, index)
        self._last: Any = None
        self.positivity_points = PositivityPoints(density, start, negative_factors)

    def prepare(self, events: Events) -> Prepared:
        """Work out what depends on the events alone."""
        number = events.weight.sum(axis=1)
        x = events.x - self.density.origin if self.density.origin else events.x
        return Prepared(x, events.weight, number, np.maximum(number, 1)[:, None] / self._width)

    def at(self, x: Floats, events: Prepared) -> EventState:
        """Evaluate everything in one pass over the events.

        The last single point is remembered: a fit ends on it, and its errors ask for it again.
        """
        last = self._last
        if last and last[0] is events.x and last[1] is events.weight and last[2] == x.tobytes():
            return last[3]
        state = self._evaluate(x, events)
        self._last = (*events[:2], x.tobytes(), state) if len(x) == 1 else None
        return state

    def _evaluate(self, x: Floats, events: Prepared) -> EventState:
        density, batch = self.density, len(x)
        arguments = density.arguments(x)
        nodes, weight, _ = density.nodes(arguments, batch)
        step = max(_CHUNK // batch, 1024)
        grid = np.empty(0) if self.positivity_points.carriers else self.positivity_points.still
        n_nodes, n_lead = nodes.shape[1], nodes.shape[1] + len(grid)
        points = np.empty((batch, n_lead + min(step, events.x.shape[1])))
        points[:, :n_nodes], points[:, n_nodes:n_lead] = nodes, grid
        points[:, n_lead:] = events.x[:, :step]

        peaks: list[Floats] = []
        jets = density.formulas(arguments, points, peaks)
        table, index = table_of(jets, batch), density.index_of(jets, "bare")
        integrals = np.matvec(table[:, :, :n_nodes], weight)
        a = density.coefficients(x, index.unpack(integrals))
        if density.has_polynomials:
            jets = density.modified(jets, x, points)
            table, index = table_of(jets, batch), density.index_of(jets, "modified")
        if density.has_polynomials or self.channel.masked:
            integrals = np.matvec(table[:, :, :n_nodes], density.unmasked(nodes, weight))
        mixer = index.mixer(a)
        f = mixer @ table[:, : index.used, n_nodes:]
        n_grid, count, typical = len(grid), events.number, events.typical
        sums = _event_sums(table[:, :, n_lead:], f[:, :, n_grid:], events.weight[:, :step], typical)
        for first in range(step, events.x.shape[1], step):
            some, weights = (part[:, first : first + step] for part in events[:2])
            some = np.broadcast_to(some, (batch, some.shape[1]))
            jets = density.modified(density.formulas(arguments, some, peaks), x, some)
            more = table_of(jets, batch)
            added = _event_sums(more, mixer @ more[:, : index.used], weights, typical)
            sums = [old + new for old, new in zip(sums, added, strict=True)]
        terms = self._terms(index, a, mixer, integrals, count, *sums)
        f, table = f[:, :, :n_grid], table[:, :, n_nodes:n_lead]
        if self.positivity_points.carriers:  # points that move have derivatives of their own
            moving = self.positivity_points.at(arguments, batch)
            jets = density.modified(density.formulas(arguments, moving, peaks), x, moving)
            table, index = table_of(jets, batch), density.index_of(jets, "at moving points")
            f = index.mixer(a) @ table[:, : index.used]
        return EventState(*terms, f[:, 0], f[:, 1:], table, a, index)

    def gradient_variance(self, x: Floats, events: Events) -> Floats:
        """Return sum w^2 s s^T, where s is the gradient of the log of an event's density."""
        prepared = self.prepare(events)
        squares = self.prepare(Events(events.x, events.weight**2))
        # The scoring matrix is that sum, apart from an extended channel's `excess`.
        state = self._evaluate(x, squares._replace(typical=prepared.typical))
        return state.scoring / state.excess[:, None, None]

    def positivity_positions(self, x: Floats) -> Floats:
        """Return where on the axis the positivity points are at one point."""
        points = self.positivity_points.at(self.density.arguments(x), 1)
        return points.value[0] + self.density.origin

    def _terms(
        self,
        index: TableIndex,
        a: Coefficients,
        mixer: Floats,
        integrals: Floats,
        count: Floats,
        logs: Floats,
        lines: Floats,
        outer: Floats,
    ) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Return the value, the gradient, the Hessian, the scoring matrix and the excess."""
        integral = np.matvec(mixer, integrals[:, : index.used])
        total, rise = integral[:, 0], integral[:, 1:]
        score, ratio = np.matvec(mixer[:, 1:], lines[:, : index.used]), total / np.maximum(count, 1)
        if self.extended:
            hessian = outer + index.second_derivatives(a, integrals - lines)
            return total - count - logs, rise - score, hessian, outer * ratio[:, None, None], ratio
        mean = rise / total[:, None]
        centre = _outer(mean, mean) * count[:, None, None]
        sums = integrals * (count / total)[:, None] - lines
        hessian = outer - centre + index.second_derivatives(a, sums)
        scoring = outer + centre - _outer(mean, score) - _outer(score, mean)
        value, gradient = xlogy(count, ratio) - logs, mean * count[:, None] - score
        return value, gradient, hessian, scoring, np.ones(len(total))

    def positivity_hessian(
        self, state: EventState, weight: Floats, residual: Floats | None
    ) -> Floats:
        """Return sum [w df df + r d2f] over the positivity points."""
        out = (state.positivity_jacobian * weight[:, None]) @ state.positivity_jacobian.mT
        if residual is not None:
            sums = np.matvec(state.positivity_table, residual)
            out += state.lines.second_derivatives(state.a, sums)
        return out

    def constant(self, events: Events) -> Floats:
        """Return what `at` leaves out of -ln L."""
        _, _, count, typical = self.prepare(events)
        if not self.extended:
            return count * np.log(self._width)
        return count - count * np.log(typical[:, 0]) + gammaln(count + 1)

    def probes(self, x: Floats, edges: Floats | None = None) -> Events:
        """Return quadrature nodes at one point, weighted by the density."""
        nodes, weight, _ = self.density.nodes(self.density.arguments(x), 1, edges)
        weight = self.density.unmasked(nodes, weight)
        nodes = nodes + self.density.origin
        weight = weight * self.density.values(x, nodes).sum(axis=1)
        used = np.abs(weight[0]) > 1e-30 * max(np.abs(weight).sum(), 1)
        return Events(nodes[:, used], weight[:, used])

    def count_like(self, x: Floats, like: Events) -> float:
        """Return how many events a plain channel has in data generated after `like`.

        If the masks are set aside, and `like` has only the sidebands, the model supplies the rest.
        """
        count, spec = float(like.weight.sum()), self.channel.spec
        if self.extended or self.channel.masked or not (ranges := masked_ranges(spec)):
            return count
        if in_masked_ranges(spec, like.x).any():
            return count
        edges = np.union1d(ranges, self.density.edges)
        yields = self.density.integrals(x, edges)[0].sum(axis=0)
        return count * yields.sum() / yields[~np.isin(edges[:-1], np.array(ranges)[:, 0])].sum()

    def expected(self, x: Floats, count: float) -> Events:
        """Return Asimov data at one point. A plain channel has `count` events."""
        nodes, weight, _ = self.probes(x, np.linspace(*self.density.edges, 65))
        return Events(nodes, weight if self.extended else weight * count / weight.sum())

    def draw(self, x: Floats, count: float, size: int, rng: np.random.Generator) -> Events:
        """Return random datasets at one point. A plain channel has `count` events in each."""
        nodes = self.expected(x, count).x[0]
        marks = np.concatenate([self.density.edges[:1], nodes, self.density.edges[1:]])
        if self.channel.masked:
            marks = np.union1d(marks, self.channel.masked)
        edges = subdivided(marks, 16)
        middles = (edges[1:] + edges[:-1])[None] / 2
        mass = self.density.values(x, middles).sum(axis=1)[0].clip(0) * np.diff(edges)
        cumulative = np.append(0, (mass * self.channel.open_bins(edges)).cumsum())
        counts = np.full(size, round(count))
        if self.extended:
            drawn = poisson_counts(cumulative[-1:], size, rng, _MOST_EVENTS / size)
            counts = drawn[:, 0].astype(int)
        drawn = np.interp(rng.random((size, counts.max())) * cumulative[-1], cumulative, edges)
        return Events(drawn, (np.arange(counts.max()) < counts[:, None]).astype(float))


def _event_sums(table: Floats, density: Floats, weight: Floats, typical: Floats) -> list[Floats]:
    """Return the sums over events of ln(f/typical), of the table over f, and of df df / f^2.

    `density` has f in its first line, and its derivatives in the others.
    """
    f, derivatives = density[:, 0], density[:, 1:]
    if f.size and not np.minimum.reduce(f, axis=None) > 1e-90:
        f = np.where(weight != 0, np.where(f > 1e-90, f, 0), typical)
    ratio = weight / f
    outer = (derivatives * (ratio / f)[:, None]) @ derivatives.mT
    return [np.vecdot(np.log(f / typical), weight), np.matvec(table, ratio), outer]
