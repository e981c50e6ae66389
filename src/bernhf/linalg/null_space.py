"""The null space of one positive semi-definite arrowhead matrix, in time linear in its blocks."""

import numpy as np
from scipy.linalg.lapack import dpotrf

from bernhf.arrays import NO_YIELD, Bools, Floats, Ints
from bernhf.linalg.arrowhead import Arrow, factorise
from bernhf.linalg.scatter import diagonal
from bernhf.linalg.transform import Transform

_NULL = 1e-12  # an eigenvalue of the matrix, scaled to a unit diagonal, that counts as 0
_PART = 1e-4  # the share of a direction that makes a parameter part of it


def null_space(
    matrix: Arrow, free: Bools, transform: Transform | None
) -> tuple[list[tuple[Ints, int]], Floats]:
    """Return the null directions among the `free` parameters, each as its members and a pivot.

    Also return, as (directions, parameters), those that involve a global parameter. With a
    `transform` T the matrix is in coordinates u, and the results are for the parameters T u.
    """
    matrix = matrix.expanded()
    size = matrix.diagonal()[0].copy()
    mixed = np.zeros(len(free), dtype=bool)  # their directions must be taken back to coefficients
    if transform is not None:
        mixed[transform.mixed] = True
    size[mixed & (size == 0)] = size[mixed].max(initial=0)
    dead = free & ~(size > NO_YIELD)
    directions = [(np.array([i]), int(i)) for i in np.flatnonzero(dead)]
    live = free & ~dead
    scale = np.where(live, size, 1) ** -0.5
    if matrix.blocks is not None and live[matrix.n_global :].any():
        directions += _within_blocks(matrix, scale, live)
        live[[anchor for _, anchor in directions]] = False
    null = _across(matrix, scale, live, transform)
    directions += _echelon(null / scale)
    return directions, null


def _within_blocks(matrix: Arrow, scale: Floats, live: Bools) -> list[tuple[Ints, int]]:
    """Return the directions that lie within one group of per-bin parameters."""
    blocks, first = matrix.blocks, matrix.n_global
    assert blocks is not None
    weights = blocks.pad((scale * live)[None, first:]).reshape(blocks.groups, -1)
    scaled = matrix.local[0] * weights[:, :, None] * weights[:, None, :]
    diagonal(scaled)[weights == 0] = 1
    values, vectors = np.linalg.eigh(scaled)
    index = blocks.pad(np.arange(first, len(live), dtype=float)[None]).reshape(weights.shape)
    return [
        (index[group, members].astype(np.intp), int(index[group, anchor]))
        for group in np.flatnonzero(values[:, 0] < _NULL)
        for members, anchor in _echelon(vectors[group][:, values[group] < _NULL].T)
    ]


def _across(matrix: Arrow, scale: Floats, live: Bools, transform: Transform | None) -> Floats:
    """Return the directions that involve a global parameter."""
    n = matrix.n_global
    chosen = np.flatnonzero(live[:n])
    if not len(chosen):
        return np.empty((0, len(live)))
    corner, reduced = matrix.dense[0, chosen[:, None], chosen], None
    if matrix.blocks is not None and live[n:].any():
        border = matrix.border[:, :, chosen]
        part = Arrow(corner[None], border, matrix.local, matrix.blocks)
        reduced = factorise(part, held=~np.append(live[chosen], live[n:])[None]).reduced
        corner = corner - border[0].T @ reduced[0]
    corner = corner * scale[chosen] * scale[chosen, None]
    if not dpotrf(corner - _NULL * np.eye(len(chosen)))[1]:
        return np.empty((0, len(live)))
    values, vectors = np.linalg.eigh(corner)
    null = np.zeros(((values < _NULL).sum(), len(live)))
    null[:, chosen] = vectors[:, values < _NULL].T * scale[chosen]
    if reduced is not None and matrix.blocks is not None:
        null[:, n:] = -null[:, chosen] @ matrix.blocks.unpad(reduced)[0].T
    return null if transform is None else transform.parameters(null)


def _echelon(null: Floats) -> list[tuple[Ints, int]]:
    """Untangle null vectors by Gauss-Jordan elimination. Return each one's members and pivot."""
    null, pivots = null.copy(), []
    for k, row in enumerate(null):
        pivots.append(pivot := int(np.abs(row).argmax()))
        row /= row[pivot]
        others = np.arange(len(null)) != k
        null[others] -= null[others, pivot, None] * row
    return [(np.flatnonzero(np.abs(row) > _PART), p) for row, p in zip(null, pivots, strict=True)]
