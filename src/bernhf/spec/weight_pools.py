"""Pool the weights of neighbouring bins that differ by no more than their noise.

A bin's own weight s = sum w^2 / sum w rises whenever a heavy event raises its sum. A fit to
sum w / s then trusts upward fluctuations less than downward ones, which lowers a yield by
<w><w^3>/<w^2>^2 - 1 effective events for each s that is measured. So a run of bins shares one s,
and a run ends where the weights really change, as at a prescale's step. A smooth trend is divided
out first, if that leaves fewer numbers to measure.
"""

import heapq
from math import log
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints

#: Two pools stay apart above this chi-square. It is high since the noise is itself an estimate.
_DISTINCT = 20.0

#: In fewer bins than this, noise cannot be told from a real change.
_FEWEST_BINS = 6

#: The highest degree of a trend in ln s. Each degree needs `_FEWEST_BINS` bins.
_HIGHEST_DEGREE = 3

#: The variance of ln s times the effective count is 1 for exponential weights. More than this is
#: taken as a real change, and less than the other as weights that hardly spread.
_MOST_NOISE, _SLIGHT_NOISE = 2.0, 0.02

#: Where weights spread, a pool needs this many effective events. One light event alone would make
#: its bin look finely measured, and nearly empty.
_FEWEST_EVENTS = 5.0

#: A bin keeps its own s if it has this many effective events times the root of those in all bins.
#: With exponential weights, such bins together move a yield by at most 0.05 of its error.
_WELL_FILLED = 10.0


class _Pool(NamedTuple):
    """The bins from `first` up to `end`, with their sums of weights and of squared weights."""

    first: int
    end: int
    total: float
    squares: float

    @property
    def weight(self) -> float:
        return self.squares / self.total

    @property
    def events(self) -> float:
        return self.total / self.weight


def pooled_weights(sums: Floats, squares: Floats, places: Ints) -> Floats:
    """Return the weight of one effective count in the bins numbered `places`. None is empty."""
    own = squares / sums
    events = sums / own
    if len(own) < _FEWEST_BINS or _equal_within_bins(events):
        return own
    noise, candidates = _noise(own, events), []
    for degree in range(1 + min(_HIGHEST_DEGREE, len(own) // _FEWEST_BINS)):
        trend = _trend(places, own, events, degree)
        pools = _pools(sums / trend, squares / trend**2, noise)
        levels = np.repeat([pool.weight for pool in pools], [p.end - p.first for p in pools])
        candidates.append((len(pools) + degree, trend * levels))
    _, weights = min(candidates, key=lambda candidate: candidate[0])
    well_filled = events >= _WELL_FILLED * events.sum() ** 0.5
    # A weight that pooling only rounds stays as it is, so that weights of 1 change no digit.
    return np.where(well_filled | np.isclose(weights, own, rtol=1e-12, atol=0), own, weights)


def _trend(places: Ints, weights: Floats, events: Floats, degree: int) -> Floats:
    """Return the exponential of a polynomial that is fitted to the logarithms of the weights."""
    powers = np.vander((places - places.mean()) / np.ptp(places), degree + 1)
    precision = np.sqrt(events)
    coefficients = np.linalg.lstsq(powers * precision[:, None], np.log(weights) * precision)[0]
    return np.exp(powers @ coefficients).clip(weights.min(), weights.max())


def _equal_within_bins(events: Floats) -> bool:
    """Say whether all effective counts are whole, as they are if no bin mixes weights."""
    whole = np.round(events)
    return bool((whole > 1).any() and np.abs(events - whole).max() < 0.01)


def _noise(weights: Floats, events: Floats) -> float:
    """Return the variance of ln s in a bin of one effective event.

    Second differences do not see a trend, and their median does not see a step.
    """
    variances = np.convolve(1 / events, [1, 4, 1], mode="valid")
    scatter = (
        np.median(np.diff(np.log(weights), 2) ** 2 / variances) / NormalDist().inv_cdf(0.75) ** 2
    )
    return min(float(scatter), _MOST_NOISE)


def _difference(left: _Pool, right: _Pool) -> float:
    """Return -2 ln of the likelihood ratio for one weight against two, at a noise of 1.

    Each s is taken as gamma distributed, with the effective count for its shape.
    """
    mean = (left.total + right.total) / (left.events + right.events)
    return 2 * sum(pool.events * log(mean / pool.weight) for pool in (left, right))


def _pools(sums: Floats, squares: Floats, noise: float) -> list[_Pool]:
    """Join the most alike pair of neighbours, again and again, until all pairs are distinct."""
    bins = enumerate(zip(sums.tolist(), squares.tolist(), strict=True))
    starting = {i: _Pool(i, i + 1, total, square) for i, (total, square) in bins}
    ending = {pool.end: pool for pool in starting.values()}
    fewest = _FEWEST_EVENTS if noise > _SLIGHT_NOISE else 0
    queue: list[tuple[float, _Pool, _Pool]] = []

    def consider(boundary: int) -> None:
        if boundary in starting and boundary in ending:
            left, right = ending[boundary], starting[boundary]
            difference = _difference(left, right)
            if difference < _DISTINCT * noise or min(left.events, right.events) < fewest:
                heapq.heappush(queue, (difference, left, right))

    for boundary in range(len(sums)):
        consider(boundary)
    while queue:
        _, left, right = heapq.heappop(queue)
        if starting.get(left.first) is left and starting.get(right.first) is right:
            del starting[right.first], ending[left.end]
            starting[left.first] = ending[right.end] = _Pool(
                first=left.first,
                end=right.end,
                total=left.total + right.total,
                squares=left.squares + right.squares,
            )
            consider(left.first)
            consider(right.end)
    return sorted(starting.values())
