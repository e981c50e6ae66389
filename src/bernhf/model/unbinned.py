"""The likelihood of an unbinned channel.

    extended:  -ln L = total - sum ln f(x_i) + ln N!
    plain:     -ln L = N ln total - sum ln f(x_i)

Where a polynomial or a negative factor could make f negative, f is also evaluated on a grid of
guards. The fit keeps those at or above zero, exactly as it does empty bins.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from bernhf.arrays import Floats
from bernhf.model.data import Events
from bernhf.model.density import Coefficients, Density

_CHUNK = 8192  # points evaluated at once, so that the table stays in the cache
_GUARDS = 257


class EventState(NamedTuple):
    """-ln L with its derivatives, a positive stand-in for the Hessian, and the guards."""

    value: Floats
    gradient: Floats
    hessian: Floats
    scoring: Floats
    guards: Floats
    guard_slopes: Floats
    guard_table: Floats
    a: Coefficients
    places: list[Any]


def _outer(a: Floats, b: Floats) -> Floats:
    return a[:, :, None] * b[:, None, :]


class Unbinned:
    """One channel. Its derivatives are by the parameters `density.index`."""

    def __init__(self, density: Density, start: Floats, negative_factors: bool) -> None:
        self.density, self.channel = density, density.samples[0].channel
        self.extended = self.channel.spec.get("extended", True)
        self._width = float(np.ptp(density.edges))
        self.grid = np.empty(0)
        if negative_factors or density.has_polynomials:  # closer wherever a formula has features
            close = density.nodes(density.arguments(start), 1)[0][0, ::2]
            self.grid = np.union1d(np.linspace(*density.edges, _GUARDS), close)

    def at(self, x: Floats, events: Events) -> EventState:
        """Evaluate everything in one pass over the events."""
        density, batch = self.density, len(x)
        arguments = density.arguments(x)
        nodes, weight, _ = density.nodes(arguments, batch)
        step = max(_CHUNK // batch, 1024)
        n_nodes, n_lead = nodes.shape[1], nodes.shape[1] + len(self.grid)
        points = np.empty((batch, n_lead + min(step, events.x.shape[1])))
        points[:, :n_nodes], points[:, n_nodes:n_lead] = nodes, self.grid
        points[:, n_lead:] = events.x[:, :step]

        peaks: list[Floats] = []
        bare = density.formulas(arguments, points, peaks)
        table, places = density.table(bare, batch), density.places(bare)
        integrals = (table[:, :, :n_nodes] @ weight[:, :, None])[:, :, 0]
        a = density.coefficients(x, density.unpack(integrals, places))
        if density.has_polynomials:
            jets = density.modified(bare, x, points)
            table, places = density.table(jets, batch), density.places(jets)
            integrals = (table[:, :, :n_nodes] @ weight[:, :, None])[:, :, 0]
        mixer = density.mixer(a, places)
        used = mixer.shape[2]
        total = (mixer @ integrals[:, :used, None])[:, :, 0]
        guard_table = table[:, :, n_nodes:n_lead]
        guards = mixer @ guard_table[:, :used]

        count = events.weight.sum(axis=1) + np.zeros(batch)
        typical = np.maximum(count, 1)[:, None] / self._width
        sums = _event_sums(table[:, :, n_lead:], mixer, events.weight[:, :step], typical)
        for first in range(step, events.x.shape[1], step):
            some, weights = (
                events.x[:, first : first + step],
                events.weight[:, first : first + step],
            )
            jets = density.modified(density.formulas(arguments, some, peaks), x, some)
            more = _event_sums(density.table(jets, batch), mixer, weights, typical)
            sums = [old + new for old, new in zip(sums, more, strict=True)]
        logs, lines, outer = sums

        score = (mixer[:, 1:] @ lines[:, :used, None])[:, :, 0]
        share = np.ones(batch) if self.extended else count / total[:, 0]
        hessian = outer + density.bends(a, integrals * share[:, None] - lines, places)
        if self.extended:
            value = total[:, 0] - count - logs
            scoring = outer * (total[:, 0] / np.maximum(count, 1))[:, None, None]
        else:
            value = xlogy(count, total[:, 0] / np.maximum(count, 1)) - logs
            mean = total[:, 1:] / total[:, :1]
            centre = _outer(mean, mean) * count[:, None, None]
            hessian -= centre
            scoring = outer + centre - _outer(mean, score) - _outer(score, mean)
        gradient = total[:, 1:] * share[:, None] - score
        return EventState(
            value,
            gradient,
            hessian,
            scoring,
            guards[:, 0],
            guards[:, 1:],
            guard_table,
            a,
            [*places],
        )

    def guard_hessian(self, state: EventState, weight: Floats, residual: Floats | None) -> Floats:
        """Return sum [w df df + r d2f] over the guards."""
        out = (state.guard_slopes * weight[:, None]) @ state.guard_slopes.mT
        if residual is not None:
            sums = (state.guard_table @ residual[:, :, None])[:, :, 0]
            out += self.density.bends(state.a, sums, (state.places[0], state.places[1]))
        return out

    def constant(self, events: Events) -> Floats:
        """Return what `at` leaves out of -ln L."""
        count = events.weight.sum(axis=1)
        if not self.extended:
            return count * np.log(self._width)
        return count - count * np.log(np.maximum(count, 1) / self._width) + gammaln(count + 1)

    def probes(self, x: Floats, edges: Floats | None = None) -> Events:
        """Return quadrature nodes at one point, weighted by the density."""
        nodes, weight, _ = self.density.nodes(self.density.arguments(x), 1, edges)
        weight = weight * self.density.values(x, nodes).sum(axis=1)
        used = np.abs(weight[0]) > 1e-30 * max(np.abs(weight).sum(), 1)
        return Events(nodes[:, used], weight[:, used])

    def expected(self, x: Floats, count: float) -> Events:
        """Return Asimov data at one point. A plain channel has `count` events."""
        nodes, weight = self.probes(x, np.linspace(*self.density.edges, 65))
        return Events(nodes, weight if self.extended else weight * count / weight.sum())

    def draw(self, x: Floats, count: float, size: int, rng: np.random.Generator) -> Events:
        """Return random datasets at one point. A plain channel has `count` events in each."""
        nodes = self.expected(x, count).x[0]
        marks = np.concatenate([self.density.edges[:1], nodes, self.density.edges[1:]])
        edges = np.interp(np.arange(16 * len(marks) - 15) / 16, np.arange(len(marks)), marks)
        middles = (edges[1:] + edges[:-1])[None] / 2
        mass = self.density.values(x, middles).sum(axis=1)[0].clip(0) * np.diff(edges)
        cumulative = np.append(0, mass.cumsum())
        counts = rng.poisson(cumulative[-1], size) if self.extended else np.full(size, round(count))
        drawn = np.interp(rng.random((size, counts.max())) * cumulative[-1], cumulative, edges)
        return Events(drawn, (np.arange(counts.max()) < counts[:, None]).astype(float))


def _event_sums(table: Floats, mixer: Floats, weight: Floats, typical: Floats) -> list[Floats]:
    """Return the sums over events of ln(f/typical), of the table over f, and of df df / f^2."""
    lines = mixer @ table[:, : mixer.shape[2]]
    f = np.where(weight > 0, lines[:, 0], typical)
    f[f < 1e-90 * typical] = 0
    ratio = weight / f
    slopes = lines[:, 1:]
    outer = (slopes * (ratio / f)[:, None]) @ slopes.mT
    return [(np.log(f / typical) * weight).sum(axis=1), (table @ ratio[:, :, None])[:, :, 0], outer]
