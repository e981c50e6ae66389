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
        return any(own.weighted for own in self.events)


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

    def joined(arrays: Sequence[Floats], padding: Any) -> Floats:
        longest = max(array.shape[1] for array in arrays)
        return np.vstack([np.pad(a, [(0, 0), (0, longest - a.shape[1])], padding) for a in arrays])

    events = tuple(
        Events(joined([e.x for e in own], "edge"), joined([e.weight for e in own], "constant"))
        for own in zip(*(data.events for data in datasets), strict=True)
    )
    counts, aux = np.vstack([d.counts for d in datasets]), np.vstack([d.aux for d in datasets])
    return Data(counts, aux, events)
