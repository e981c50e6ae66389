"""Plain yields and probabilities at given points, with no derivatives.

These serve what weighs one point against another: the choice between formulae and toys, and the
reweighting of toys. `points` is always (points, parameters).
"""

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.data import Data, Events
from bernhf.model.model import Model
from bernhf.model.sample_yields import event_yields

#: A yield below this is 0, as it is to the generator of toys.
_NO_YIELD = 1e-80

#: Every third quadrature node is an edge, which gives a peak some tens of bins.
_NODES_PER_BIN = 3


@np.errstate(all="ignore")
def bin_yields(model: Model, points: Floats) -> Floats:
    """Return the expected counts, (points, unmasked bins), with round-off below 0 removed."""
    if not model.layout.n_rows:
        return np.empty((len(points), 0))
    rates = model.likelihood.cells.at(points).rates
    return np.where(rates > _NO_YIELD, rates, 0)


@np.errstate(all="ignore")
def poisson_means(model: Model, points: Floats, like: Data) -> Floats:
    """Return the mean of every count, (points, counts).

    The counts are the bins, the Poisson constraints, and the events in bins that are narrow
    enough to resolve every shape. A channel that is not extended has as many events as in `like`.
    """
    constraints = model.likelihood.constraints
    means = [bin_yields(model, points), constraints.expected(points)[:, constraints.counted]]
    edges = {}
    for term in model.likelihood.unbinned:
        nodes = np.unique(np.concatenate([term.probes(point[None]).x[0] for point in points]))
        edges[term.channel.name] = np.union1d(nodes[::_NODES_PER_BIN], term.density.edges)
    means += [stack.sum(axis=1) for stack in event_yields(model, points, edges, like).values()]
    return np.hstack(means).clip(0)


class LogLikelihoods:
    """ln L of any datasets at some fixed points, less terms that depend on the data alone."""

    @np.errstate(all="ignore")
    def __init__(self, model: Model, points: Floats) -> None:
        self._model, self._points = model, points
        rates = bin_yields(model, points)
        self._log_rates, self._empty = np.log(np.where(rates > 0, rates, 1)).T, (rates == 0).T
        self._binned_total = rates.sum(axis=1)

    @np.errstate(all="ignore")
    def __call__(self, data: Data) -> Floats:
        """Return (datasets, points), with -inf where a dataset is impossible."""
        likelihood = self._model.likelihood
        out = data.counts @ self._log_rates - self._binned_total
        if self._empty.any():
            out[data.counts @ self._empty > 0] = -np.inf
        if len(likelihood.constraints.index):
            aux = likelihood.constraints.prepare(data.aux)
            for k, point in enumerate(self._points):
                out[:, k] -= likelihood.constraints.value(np.tile(point, (data.size, 1)), aux)
        if likelihood.terms and likelihood.unbinned:
            events = likelihood.terms.prepare(data.events)
            for k, point in enumerate(self._points):
                out[:, k] -= likelihood.terms.of_events(point[None], events)
        return np.where(np.isnan(out), -np.inf, out)


@np.errstate(all="ignore")
def without_impossible_events(model: Model, point: Floats, data: Data) -> Data:
    """Return one dataset, less the events that lie where there is no yield at a point."""
    counts = np.where(bin_yields(model, point[None]) == 0, 0, data.counts)
    events = []
    for term, seen in zip(model.likelihood.unbinned, data.events, strict=True):
        density = term.density.values(point[None], seen.x).sum(axis=1)
        events.append(Events(seen.x, np.where(np.abs(density) < _NO_YIELD, 0, seen.weight)))
    return Data(counts, data.aux, tuple(events))
