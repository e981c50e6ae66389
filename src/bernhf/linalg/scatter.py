"""Sums of entries into places, for a batch: the one sparse operation that the model needs."""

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


def diagonal(matrices: Floats) -> Floats:
    """Return a writable view of the diagonals of (..., n, n)."""
    view = matrices.diagonal(0, -2, -1)
    view.flags.writeable = True
    return view
