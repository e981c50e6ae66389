"""An unbinned channel: the constant in its likelihood, its Asimov data and its toys."""

import numpy as np
from scipy.special import gammaln

from bernhf.arrays import Floats
from bernhf.model.data import Events
from bernhf.model.poisson import poisson_counts
from bernhf.model.unbinned.curves import Density
from bernhf.model.unbinned.density_points import PositivityPoints, subdivided
from bernhf.spec.geometry import in_masked_ranges, masked_ranges

_MOST_EVENTS = 5e7  # in one batch of toys


class Unbinned:
    """One channel. x is always (1, parameters)."""

    def __init__(self, density: Density, start: Floats, negative_factors: bool) -> None:
        self.density, self.channel = density, density.channel
        self.extended = self.channel.extended
        self.positivity_points = PositivityPoints(density, start, negative_factors)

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
