"""Counts for bins whose weights have both signs, as after sWeights or a subtraction.

Such a sum scatters even where its mean is 0, and may be negative, which no scaled Poisson count
can. A shifted one can: with a pedestal b, (sum w + b) / s is taken as a Poisson count of mean
(nu + b) / s. Its variance in sums of weights is s (nu + b), so b stands for what was subtracted.

A bin's s and b are measured in its neighbours alone. They then do not fluctuate with its sum, and
the fit has no bias.
"""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints

#: Among sums that are this many of their errors above 0, a bin needs no pedestal.
_FAR_FROM_ZERO = 7.0
#: A bin's neighbours reach out on each side to this many events, or this many filled bins.
_EVENTS, _FILLED_BINS = 25.0, 4
#: The weight of one event is measured over this many filled bins on each side.
_BINS_FOR_WEIGHT = 8
#: A bin is taken to hold at most this many events. Its count is Gaussian by then.
_MOST_EVENTS = 1e4
#: The curve through the logarithms of sums has a degree for so many filled bins, up to the highest.
_BINS_PER_DEGREE, _HIGHEST_DEGREE = 6, 2


class Shifted(NamedTuple):
    """The weight s of one count and the pedestal b in each bin, both in sums of weights."""

    weights: Floats
    pedestal: Floats


def has_negative_weights(sums: Floats, squares: Floats) -> bool:
    """Say whether some bin proves it: positive weights have (sum w)^2 >= sum w^2."""
    # The slack is for numbers that were rounded to a few digits.
    return bool((sums < 0.95 * np.sqrt(squares)).any())


def far_from_zero(sums: Floats, squares: Floats, masked: Bools) -> Bools:
    """Mark the bins that need no pedestal, judged by two unmasked neighbours on each side."""
    seen, bins = np.flatnonzero(~masked), np.arange(len(sums))
    errors = np.sqrt(squares[seen])
    pulls = np.divide(sums[seen], errors, out=np.zeros(len(seen)), where=errors > 0)
    capped = np.minimum(pulls, _FAR_FROM_ZERO + 1)  # a peak says little of the bins beside it
    below, above = np.searchsorted(seen, bins), np.searchsorted(seen, bins, side="right")
    first, end = (below - 2).clip(0), (above + 2).clip(max=len(seen))
    total = _between(capped, first, below) + _between(capped, above, end)
    far = total > _FAR_FROM_ZERO * (below - first + end - above)
    far[seen] &= pulls >= 1
    return far


def shifted_counts(sums: Floats, squares: Floats, masked: Bools) -> Shifted:
    """Return s and b in all bins, from the unmasked ones. One of those must be filled."""
    seen = np.flatnonzero(~masked)
    sums, squares, bins = sums[seen], squares[seen], np.arange(len(masked))
    filled = np.flatnonzero(squares > 0)
    event_weight = _event_weights(squares, filled)
    steps = np.maximum(squares[filled] / event_weight**2 / _EVENTS, 1 / _FILLED_BINS).clip(max=1)
    covered = np.append(0, steps.cumsum())
    # Each bin's neighbours are the unmasked bins [first, below) and [above, end).
    below, above = np.searchsorted(seen, bins), np.searchsorted(seen, bins, side="right")
    inner = np.searchsorted(filled, below), np.searchsorted(filled, above)
    outer_below = np.searchsorted(covered, covered[inner[0]] - 0.999, side="right") - 1
    outer_above = np.searchsorted(covered, covered[inner[1]] + 0.999)
    first = np.where(outer_below < 0, 0, filled[outer_below.clip(0, len(filled) - 1)])
    end = np.append(filled + 1, len(seen))[outer_above - 1]
    size = np.maximum(below - first + end - above, 1)

    def from_neighbours(values: Floats, magnitudes: Floats) -> Floats:
        slope = _slope(seen[filled], magnitudes[filled], bins)
        level = values / slope[seen]
        return (_between(level, first, below) + _between(level, above, end)) / size * slope

    total = from_neighbours(sums, np.maximum(sums, np.sqrt(squares)))
    variance = from_neighbours(squares, squares)
    alone = variance == 0  # no other bin is filled
    total, variance = np.where(alone, sums.mean(), total), np.where(alone, squares.mean(), variance)
    weights = 1 / np.maximum(total / variance, 1 / np.interp(bins, seen[filled], event_weight))
    return Shifted(weights, (variance / weights - total).clip(0))


def _slope(places: Ints, magnitudes: Floats, bins: Ints) -> Floats:
    """Return a smooth curve through some sums. A mean of steeply falling neighbours is too high."""
    degree = min(_HIGHEST_DEGREE, len(places) // _BINS_PER_DEGREE)
    if not degree:
        return np.ones(len(bins))
    curve = np.polynomial.Polynomial.fit(places, np.log(magnitudes), degree)
    return np.exp(curve(bins.clip(places[0], places[-1])))


def _between(values: Floats, first: Ints, end: Ints) -> Floats:
    """Return the sum of each range. Running sums would lose the digits of a steep spectrum."""
    sums = np.add.reduceat(np.append(values, 0), np.column_stack([first, end]).ravel())[::2]
    return np.where(end > first, sums, 0)


def _running_mean(values: Floats, reach: int) -> Floats:
    places = np.arange(len(values))
    first, end = (places - reach).clip(0), (places + reach + 1).clip(max=len(values))
    return _between(values, first, end) / (end - first)


def _event_weights(squares: Floats, filled: Ints) -> Floats:
    """Return the size of one event's weight in each filled bin, from the scatter of sum w^2.

    The root of sum w^2 scatters by half that size about the geometric mean of its two neighbours.
    """
    roots = np.sqrt(squares)
    if len(roots) < 3:
        return roots[filled]
    residuals = np.pad(roots[1:-1] - np.sqrt(roots[2:] * roots[:-2]), 1, mode="edge")[filled]
    from_scatter = 2 * np.sqrt(_running_mean(residuals**2, _BINS_FOR_WEIGHT) / 1.5)
    one_event = np.sqrt(_running_mean(squares[filled], _FILLED_BINS))  # if each filled bin is one
    return from_scatter.clip(one_event / _MOST_EVENTS**0.5, one_event)


def without_deficits(counts: Floats) -> Floats:
    """Return one channel's counts, each negative one cancelled against the nearest positive ones.

    This is left to do where events are so sparse that the pedestal is less than one of them.
    Setting those counts to 0 would add events, and moving them by a few bins adds none.
    """
    counts = counts.copy()
    for bin_ in np.flatnonzero(counts < 0):
        owed, counts[bin_], reach = -counts[bin_], 0, 1
        while owed > 0 and reach < 2 * len(counts):
            near = counts[max(bin_ - reach, 0) : bin_ + reach + 1]
            if (available := near[near > 0].sum()) > 0:
                near[near > 0] *= max(1 - owed / available, 0)
            owed, reach = owed - available, 2 * reach
    return counts
