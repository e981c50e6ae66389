"""A channel's data, in the bins or as the events on which its pdfs give RooFit's likelihood."""

from collections.abc import Collection, Sequence
from functools import reduce

import numpy as np

from bernhf.errors import InputError
from bernhf.interop.roofit.components import Axis, Events, Histogram
from bernhf.spec.size_limits import MAX_BINS

#: Whole weights may stand for this many events.
_MOST_REPEATED = 5_000_000
#: An entry is at its bin's centre if it is within this share of the bin's width.
_AT_CENTRE = 1e-9


def projected(data: Histogram | Events, names: Collection[str]) -> Histogram | Events:
    """Return data without the observables that no pdf depends on."""
    kept = [i for i, axis in enumerate(data.observables) if axis.name in names] or [0]
    axes = tuple(data.observables[i] for i in kept)
    if len(axes) > 2:
        raise InputError(f"its pdfs have {len(axes)} observables, and bernhf holds two")
    if isinstance(data, Events):
        return Events(axes, tuple(data.values[i] for i in kept), data.weights)
    shape = [len(axis.edges) - 1 for axis in data.observables]
    others = tuple(i for i in range(len(shape)) if i not in kept)
    counts, variances = (
        v.reshape(shape).sum(others).ravel() for v in (data.counts, data.variances)
    )
    return Histogram(axes, counts, variances)


def counted(events: Events, axes: Sequence[Axis]) -> Histogram:
    """Return events in bins. As in RooFit's likelihood, a weight counts as so many events."""
    if np.prod([len(axis.edges) - 1.0 for axis in axes]) > MAX_BINS:
        raise InputError(f"its bins are over the limit of {MAX_BINS:,}")
    for axis, values in zip(axes, events.values, strict=True):
        if not ((axis.ends[0] <= values) & (values <= axis.ends[1])).all():
            raise InputError(f"its data have events outside the range of {axis.name!r}")
    edges = [axis.edges for axis in axes]
    counts = np.histogramdd(np.column_stack(events.values), edges, weights=events.weights)[
        0
    ].ravel()
    return Histogram(tuple(axes), counts, counts)


def _joined(axis: Axis, other: Axis) -> Axis:
    """Return an axis with those edges of another that lie in its range and are new."""
    inside = other.edges[(axis.ends[0] < other.edges) & (other.edges < axis.ends[1])]
    after = np.searchsorted(axis.edges, inside)
    gaps = np.minimum(axis.edges[after] - inside, inside - axis.edges[after - 1])
    return Axis(axis.name, np.union1d(axis.edges, inside[gaps > other.tolerance]), axis.unit)


def in_common_bins(events: Events, binnings: Sequence[Axis]) -> Histogram:
    """Return events in bins within which every histogram is level. That loses nothing of them."""
    axes = []
    for axis in events.observables:
        whole = Axis(axis.name, np.array(axis.ends), axis.unit)
        axes.append(reduce(_joined, (b for b in binnings if b.name == axis.name), whole))
    return counted(events, axes)


def without_weights(events: Events) -> Histogram | Events:
    """Return weighted entries as the bins at whose centres they lie, or else as repeated events."""
    if (events.weights == 1).all():
        return events

    def are_centres(axis: Axis, values: np.ndarray) -> bool:
        after = np.searchsorted(axis.edges, values).clip(1, len(axis.edges) - 1)
        left, right = axis.edges[after - 1], axis.edges[after]
        return bool((np.abs(values - (left + right) / 2) <= _AT_CENTRE * (right - left)).all())

    if all(map(are_centres, events.observables, events.values)):
        return counted(events, events.observables)
    weights = events.weights
    if (weights % 1).any() or (weights < 0).any() or weights.sum() > _MOST_REPEATED:
        raise InputError(
            "its events have weights that RooFit takes for counts, but they are neither small "
            "whole numbers nor at the centres of bins"
        )
    values = tuple(column.repeat(weights.astype(int)) for column in events.values)
    return Events(events.observables, values, np.ones(len(values[0])))
