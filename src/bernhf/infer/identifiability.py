"""Flat directions: combinations of parameters that no data could measure.

They are the null space of the Fisher information. A constrained parameter is measured by its
auxiliary datum, so only the free, unconstrained ones can be part of one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpotrf

from bernhf.arrays import Bools, Floats, Ints
from bernhf.infer.fitter import Fitter
from bernhf.linalg.arrowhead import HUGE, Arrow, Factorisation
from bernhf.linalg.scatter import diagonal
from bernhf.model import Data

_NULL = 1e-12  # an eigenvalue of the information, scaled to a unit diagonal, that counts as 0
_PART = 1e-4  # the share of a direction that makes a parameter part of it


@dataclass(frozen=True)
class Flatness:
    """The parameters on each flat direction, one `anchor` per direction, and the rank.

    Holding the anchors removes the flat directions and changes nothing that can be measured.
    The rank counts the free, unconstrained parameters, less the flat directions.
    """

    directions: list[Ints]
    anchors: list[int]
    rank: int
    #: (directions, parameters), for the directions that involve a global parameter.
    vectors: Floats

    @classmethod
    def none(cls, size: int) -> "Flatness":
        """Return the answer for a model with nothing free."""
        return cls([], [], 0, np.empty((0, size)))

    def touches(self, index: int | np.intp) -> bool:
        """Say whether a parameter lies on a flat direction."""
        return any(index in direction for direction in self.directions)


def generic_point(fitter: Fitter, values: Floats) -> Floats:
    """Return a point near `values` at which no factor is 0 and no two are equal."""
    parameters = fitter.model.parameters
    jog = 0.1 + 0.2 * np.random.default_rng(0).random(len(values))
    polynomial = np.array(parameters.kinds) == "bernstein"
    moved = np.where(polynomial, parameters.start + jog, np.where(values == 0, jog, values))
    return np.where(fitter.fixed | ~parameters.linear, values, moved)


def flatness(fitter: Fitter, values: Floats, fitted: bool = False) -> Flatness:
    """Find the flat directions at a point. If it was `fitted`, the events may rule them out."""
    if (
        fitted
        and fitter.data.events
        and not (found := _flatness(fitter, values, fitter.data)).directions
    ):
        return found
    return _flatness(fitter, values, None)


@np.errstate(all="ignore")
def _flatness(fitter: Fitter, values: Floats, seen: Data | None) -> Flatness:
    model = fitter.model
    free = ~fitter.fixed
    free[model.parameters.constrained] = False
    if not free.any():
        return Flatness.none(len(values))
    matrix, transform = model.information(values, fitter.fixed, seen)
    size = matrix.diagonal()[0].copy()
    mixed = np.zeros(len(free), dtype=bool)  # their directions must be taken back to coefficients
    if transform is not None:
        mixed[: len(transform)] = np.count_nonzero(transform, axis=0) > 1
    size[mixed & (size == 0)] = size[mixed].max(initial=0)
    dead = free & ~(size > 1e-60)
    found = [(np.array([i]), int(i)) for i in np.flatnonzero(dead)]
    live = free & ~dead
    scale = np.where(live, size, 1) ** -0.5
    if matrix.blocks is not None and live[matrix.n_global :].any():
        found += _within_blocks(matrix, scale, live)
        live[[anchor for _, anchor in found]] = False
    null = _across(matrix, scale, live, transform)
    found += _echelon(null / scale)
    rank = int(free.sum()) - len(found)
    return Flatness([members for members, _ in found], [a for _, a in found], rank, null)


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


def _across(matrix: Arrow, scale: Floats, live: Bools, transform: Floats | None) -> Floats:
    """Return the directions that involve a global parameter."""
    n = matrix.n_global
    chosen = np.flatnonzero(live[:n])
    if not len(chosen):
        return np.empty((0, len(live)))
    corner, reduced = matrix.dense[0, chosen[:, None], chosen], None
    if matrix.blocks is not None and live[n:].any():
        border = matrix.border[:, :, chosen]
        part = Arrow(corner[None].copy(), border, matrix.local.copy(), matrix.blocks)
        part.add_diagonal(np.append(np.zeros(len(chosen)), np.where(live[n:], 0, HUGE))[None])
        reduced = Factorisation(part).reduced
        corner = corner - border[0].T @ reduced[0]
    corner = corner * scale[chosen] * scale[chosen, None]
    if not dpotrf(corner - _NULL * np.eye(len(chosen)))[1]:
        return np.empty((0, len(live)))
    values, vectors = np.linalg.eigh(corner)
    null = np.zeros(((values < _NULL).sum(), len(live)))
    null[:, chosen] = vectors[:, values < _NULL].T * scale[chosen]
    if reduced is not None and matrix.blocks is not None:
        null[:, n:] = -null[:, chosen] @ matrix.blocks.unpad(reduced)[0].T
    if transform is not None:
        null[:, :n] = null[:, :n] @ transform.T
    return null


def _echelon(null: Floats) -> list[tuple[Ints, int]]:
    """Untangle null vectors by Gauss-Jordan elimination. Return each one's members and pivot."""
    null, pivots = null.copy(), []
    for k, row in enumerate(null):
        pivots.append(pivot := int(np.abs(row).argmax()))
        row /= row[pivot]
        others = np.arange(len(null)) != k
        null[others] -= null[others, pivot, None] * row
    return [(np.flatnonzero(np.abs(row) > _PART), p) for row, p in zip(null, pivots, strict=True)]
