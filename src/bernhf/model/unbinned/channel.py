"""An unbinned channel: the constant in its likelihood, its Asimov data and its toys."""

import numpy as np
from scipy.special import gammaln

from bernhf.arrays import Floats
from bernhf.model.data import Events
from bernhf.model.poisson import poisson_counts
from bernhf.model.unbinned.density import Density
from bernhf.model.unbinned.density_points import PositivityPoints, subdivided
from bernhf.spec.geometry import in_masked_ranges, masked_ranges

_MOST_EVENTS = 5e7  # in one batch of toys
#: Asimov events are the nodes of a rule that is also cut at so many even edges.
_EVEN_EDGES = 65
#: Toys are drawn evenly within steps, of which there are so many between two nodes. That widens a
#: peak by 1e-4 or by 1e-5, which is far below the error of few events, or of any number.
_COARSE, _FINE, _FEW_EVENTS = 4, 16, 1e4
#: Toys of few events cost less than their table, which is kept for so many hypotheses.
_REMEMBERED = 8


class Unbinned:
    """One channel. x is always (1, parameters)."""

    def __init__(self, density: Density, start: Floats, negative_factors: bool) -> None:
        self.density, self.channel = density, density.channel
        self.extended = self.channel.extended
        self.positivity_points = PositivityPoints(density, start, negative_factors)
        self._cumulatives: dict[bytes, tuple[Floats, Floats]] = {}

    def positivity_positions(self, x: Floats) -> Floats:
        """Return where on the axis the positivity points are."""
        return self.positivity_points.positions(x)

    def constant(self, events: Events) -> Floats:
        """Return what its term in `Terms` leaves out of -ln L."""
        count, width = events.weight.sum(axis=1), self.density.edges[1] - self.density.edges[0]
        if not self.extended:
            return count * np.log(width)
        return count - count * np.log(np.maximum(count, 1) / width) + gammaln(count + 1)

    def probes(self, x: Floats, edges: Floats | None = None) -> Events:
        """Return quadrature nodes, weighted by the density."""
        nodes, weight, _ = self.density.nodes(x, edges)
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
        nodes, weight, _ = self.probes(x, np.linspace(*self.density.edges, _EVEN_EDGES))
        return Events(nodes, weight if self.extended else weight * count / weight.sum())

    def _cumulative(self, x: Floats) -> tuple[Floats, Floats]:
        """Return points along the axis, and the expected number of events below each."""
        if (key := x.tobytes()) in self._cumulatives:
            return self._cumulatives[key]
        nodes, weight, _ = self.probes(x, np.linspace(*self.density.edges, _EVEN_EDGES))
        marks = np.concatenate([self.density.edges[:1], nodes[0], self.density.edges[1:]])
        if self.channel.masked:
            marks = np.union1d(marks, self.channel.masked)
        few = self.extended and weight.sum() < _FEW_EVENTS
        edges = subdivided(marks, _COARSE if few else _FINE)
        middles = (edges[1:] + edges[:-1])[None] / 2
        mass = self.density.values(x, middles).sum(axis=1)[0].clip(0) * np.diff(edges)
        table = edges, np.append(0, (mass * self.channel.open_bins(edges)).cumsum())
        if few:
            self._cumulatives = dict([*self._cumulatives.items(), (key, table)][-_REMEMBERED:])
        return table

    def draw(self, x: Floats, count: float, size: int, rng: np.random.Generator) -> Events:
        """Return random datasets at one point. A plain channel has `count` events in each."""
        edges, cumulative = self._cumulative(x)
        counts = np.full(size, round(count))
        if self.extended:
            drawn = poisson_counts(cumulative[-1:], size, rng, _MOST_EVENTS / size)
            counts = drawn[:, 0].astype(int)
        drawn = np.interp(rng.random((size, counts.max())) * cumulative[-1], cumulative, edges)
        return Events(drawn, (np.arange(counts.max()) < counts[:, None]).astype(float))
