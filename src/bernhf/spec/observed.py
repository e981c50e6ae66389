"""What the likelihood sees of an observation: nothing that is masked, and the weights."""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.spec.geometry import Json, in_masked_ranges
from bernhf.spec.negative_weights import (
    far_from_zero,
    has_negative_weights,
    shifted_counts,
    without_deficits,
)
from bernhf.spec.weight_pools import pooled_weights

#: A bin with no weight of its own takes that of this many effective events on either side. One
#: event would give a weight as scattered as the weights are; a whole spectrum would miss a trend,
#: such as that of prescaled triggers.
_NEIGHBOURS = 5.0


def seen_events(channel: Json, observation: Json) -> tuple[Floats, Floats]:
    """Return the events of an unbinned channel that are not masked, and their weights."""
    events = np.array(observation["events"], dtype=float)
    weights = np.ones(len(events))
    if "weights" in observation:
        weights = np.array(observation["weights"], dtype=float)
    if "mask" not in channel:
        return events, weights
    seen = ~in_masked_ranges(channel, events)
    return events[seen], weights[seen]


class CountScale(NamedTuple):
    """How a channel's sums of weights become Poisson counts: (sum + pedestal) / weight, by bin.

    There is a `pedestal` only if some weights are negative.
    """

    weights: Floats
    pedestal: Floats | None

    def shifted(self, sums: Floats, kept: Ints) -> Floats:
        """Add the pedestal to the sums of weights in the bins `kept`. None is negative then."""
        return sums if self.pedestal is None else without_deficits(sums + self.pedestal[kept])


def count_scale(channel: Json, observation: Json) -> CountScale | None:
    """Return the scale of a binned channel's counts, or None if they are plain counts."""
    if "variances" not in observation:
        return None
    sums, squares = (np.array(observation[key], dtype=float) for key in ("data", "variances"))
    masked = np.broadcast_to(np.array(channel.get("mask", False), dtype=bool), sums.shape)
    if not (has_negative_weights(sums[~masked], squares[~masked]) and squares[~masked].any()):
        weights = _positive_weights(sums, squares, masked)
        return None if (weights == 1).all() else CountScale(weights, None)
    weights, pedestal = shifted_counts(sums, squares, masked)
    if ((far := far_from_zero(sums, squares, masked)) & ~masked).any():
        weights[far], pedestal[far] = _positive_weights(sums, squares, masked | ~far)[far], 0
    return CountScale(weights, pedestal)


def count_weights(channel: Json, observation: Json) -> Floats | None:
    """Return what one effective count weighs in each bin, or None if that is 1 in all."""
    scale = count_scale(channel, observation)
    return None if scale is None else scale.weights


def _positive_weights(sums: Floats, squares: Floats, masked: Bools) -> Floats:
    filled, pooled = np.flatnonzero((sums > 0) & ~masked), squares.copy()
    pooled[filled] = sums[filled] * pooled_weights(sums[filled], squares[filled], filled)
    return effective_weights(sums, pooled, masked)


def effective_weights(sums: Floats, squares: Floats, masked: Bools) -> Floats:
    """Return sum w^2 / sum w. Empty and masked bins take that of the nearest other bins."""
    filled = np.flatnonzero((sums > 0) & ~masked)
    per_bin = squares[filled] / sums[filled]
    if not len(filled):
        return np.ones(len(sums))
    # Running sums over the filled bins. Capping the counts keeps the digits of the sparse bins.
    counts = np.minimum(sums[filled] / per_bin, _NEIGHBOURS)
    count, total, square = (np.append(0, np.cumsum(counts * per_bin**k)) for k in range(3))
    place = np.searchsorted(filled, np.arange(len(sums)))
    reach = _NEIGHBOURS * (1 - 1e-9)
    first = (np.searchsorted(count, count[place] - reach, side="right") - 1).clip(0)
    last = np.searchsorted(count, count[place] + reach).clip(max=len(filled))
    with np.errstate(all="ignore"):
        pooled = (square[last] - square[first]) / (total[last] - total[first])
    weights = np.nan_to_num(pooled).clip(per_bin.min(), per_bin.max())
    weights[filled] = per_bin
    return weights
