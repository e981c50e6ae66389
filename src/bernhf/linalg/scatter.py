"""Sums of entries into places, for a batch: the one sparse operation that the model needs."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np

from bernhf.arrays import Floats, Ints


def scatter(values: Floats, places: Ints, size: int) -> Floats:
    """Return (batch, size), where entry i of `values`, (batch, entries), adds to places[i]."""
    batch = len(values)
    if not len(places):
        return np.zeros((batch, size))
    flat = places if batch == 1 else (places + size * np.arange(batch)[:, None]).ravel()
    sums: Any = np.bincount(flat, values.ravel(), batch * size)
    return sums.reshape(batch, size)


def ranks(labels: Ints) -> Ints:
    """Number the members of each label from 0."""
    order = np.argsort(labels, kind="stable")
    out = np.empty_like(labels)
    out[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return out


def runs(first: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Spell out runs of consecutive numbers. Return the run of each member, and the member."""
    run = np.arange(len(counts)).repeat(counts)
    return run, np.arange(len(run)) + (first - counts.cumsum() + counts)[run]


def tied_together(ties: Sequence[Collection[Hashable]]) -> Ints:
    """Number the groups of items that have a tie in common, in the order of their first items."""
    leader = list(range(len(ties)))

    def first_of_group(item: int) -> int:
        while leader[item] != item:
            leader[item] = leader[leader[item]]
            item = leader[item]
        return item

    holder: dict[Hashable, int] = {}
    for item, its_ties in enumerate(ties):
        for tie in its_ties:
            ends = first_of_group(item), first_of_group(holder.setdefault(tie, item))
            leader[max(ends)] = min(ends)
    return np.unique([first_of_group(item) for item in range(len(ties))], return_inverse=True)[1]


def diagonal(matrices: Floats) -> Floats:
    """Return a writable view of the diagonals of (..., n, n)."""
    view = matrices.diagonal(0, -2, -1)
    view.flags.writeable = True
    return view
