"""Datasets. Every array has the batch along its first axis; one dataset is a batch of one."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from bernhf.arrays import Floats

T = TypeVar("T")


class Events(NamedTuple):
    """The events of one unbinned channel, (batch, events). Padding has weight 0.

    Asimov events have weights too, but stand for unweighted ones: they are not `weighted`.
    """

    x: Floats
    weight: Floats
    weighted: bool = False


class Data(NamedTuple):
    """A batch of datasets for one model.

    `counts` is (batch, unmasked bins), channel after channel in the workspace's order; weighted
    data are in effective counts. `aux` is (batch, constrained parameters), in the order of
    `model.parameters.constrained`. `events` has one entry per unbinned channel.
    """

    counts: Floats
    aux: Floats
    events: tuple[Events, ...] = ()

    @property
    def size(self) -> int:
        """The number of datasets."""
        return len(self.counts)

    @property
    def has_weighted_events(self) -> bool:
        """Whether -ln L is a weighted sum over events, and so no likelihood."""
        return any(events.weighted for events in self.events)


def take(batch: T, which: Any) -> T:
    """Select members of a batch held in nested tuples. Arrays of length 1 are shared by all."""
    if isinstance(batch, np.ndarray):
        return batch if len(batch) == 1 else batch[which]
    if not isinstance(batch, tuple):
        return batch
    items = [take(item, which) for item in batch]
    make: Any = getattr(batch, "_make", tuple)
    return make(items)


def stacked(datasets: Sequence[Data]) -> Data:
    """Join batches of datasets into one. Shorter lists of events are padded."""
    events = tuple(
        _joined(channel) for channel in zip(*(data.events for data in datasets), strict=True)
    )
    counts, aux = np.vstack([d.counts for d in datasets]), np.vstack([d.aux for d in datasets])
    return Data(counts, aux, events)


def _joined(batches: Sequence[Events]) -> Events:
    """Join one channel's batches. Padding lies on an event, and so within the axis."""
    longest = max(batches, key=lambda batch: batch.x.shape[1]).x
    x, weights = [], []
    for batch in batches:
        shape = len(batch.x), longest.shape[1] - batch.x.shape[1]
        last = batch.x[:, -1:] if batch.x.size else longest[:1, -1:]
        x.append(np.hstack([batch.x, np.broadcast_to(last, shape)]))
        weights.append(np.hstack([batch.weight, np.zeros(shape)]))
    return Events(np.vstack(x), np.vstack(weights))
