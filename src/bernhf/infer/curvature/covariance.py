"""Covariances from second derivatives, without a dense matrix over per-bin parameters."""

from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrtri

from bernhf.arrays import NO_YIELD, Bools, Floats
from bernhf.backends import Curvature
from bernhf.infer.curvature.settings import NO_CURVATURE, PINNED_BY_EDGE
from bernhf.infer.minimization.fitter import Fitter
from bernhf.linalg.arrowhead import Factorisation, factorise
from bernhf.linalg.scatter import diagonal
from bernhf.model import Data
from bernhf.model.polynomials import rebase


def at_bounds(fitter: Fitter, values: Floats) -> Bools:
    """Say which free parameters have ended on a bound."""
    reach = np.minimum(fitter.model.resolution, 1e-6 * (fitter.upper - fitter.lower))
    return ((values <= fitter.lower + reach) | (values >= fitter.upper - reach)) & ~fitter.fixed


class Covariance:
    """The inverse of a batch of curvatures, over the parameters that are not `held`.

    Where the curvature is not positive, the `doubtful` parameters (those on a bound), and those
    with no curvature at all, are held too. If it still is not, `ok` is false.

    With weighted events it is the sandwich, H^-1 (H + excess) H^-1. The excess touches only the
    global parameters, so it changes their `modes`, and the per-bin ones follow as they always do.
    """

    @np.errstate(all="ignore")
    def __init__(self, curvature: Curvature, held: Bools, doubtful: Bools | bool = False) -> None:
        self.curvature = curvature
        matrix, self._transform, self._excess = curvature
        self.held = np.broadcast_to(held, (len(matrix.dense), held.shape[-1])).copy()
        self._solver = factorise(matrix, held=self.held)
        if len(bad := np.flatnonzero(~self._solver.ok)):
            self.held[bad] |= (doubtful | ~(np.abs(matrix.diagonal()) > NO_YIELD))[bad]
            self._solver.replace(bad, matrix, held=self.held)
        self.ok = self._solver.ok

    @cached_property
    @np.errstate(all="ignore")
    def _factor(self) -> Factorisation:
        """The factorisation with a dense corner. A `column` needs none, and all else is dense."""
        matrix = self.curvature.matrix.expanded()
        if matrix is self.curvature.matrix:
            return self._solver
        return factorise(matrix, held=self.held)

    @cached_property
    def _root(self) -> Floats:
        """R, (batch, G, G), such that R R^T is the covariance in the curvature's coordinates."""
        root = self._root_of_inverse()
        if self._excess is None or not root.size:
            return root
        free = ~self.held[:, : root.shape[1], None] & self.ok[:, None, None]
        root = np.where(free, root, 0)
        excess = np.where(free & free.mT, self._excess, 0)
        values, vectors = np.linalg.eigh(root.mT @ excess @ root)
        return root @ vectors * np.sqrt((1 + values).clip(0))[:, None, :]

    def _root_of_inverse(self) -> Floats:
        corner = self._factor.corner
        if not corner.size:
            return corner
        if self._factor.inverted:
            safe = np.where(self.ok[:, None, None], corner, np.eye(corner.shape[1]))
            values, vectors = np.linalg.eigh(safe)
            return vectors * np.sqrt(values.clip(0))[:, None, :]
        upper = np.arange(corner.shape[1])[:, None] <= np.arange(corner.shape[1])
        return np.array([dtrtri(one.T, lower=1)[0].T for one in corner]) * upper

    @cached_property
    def modes(self) -> Floats:
        """(batch, parameters, G): independent one-sigma moves of the global parameters.

        The per-bin parameters follow them. What remains of their spread is `local_modes`.
        """
        head = rebase(self._root.mT, self._transform).mT
        if (blocks := self._factor.blocks) is None:
            return head
        return np.concatenate([head, -blocks.unpad(self._factor.reduced) @ self._root], axis=1)

    def local_modes(self) -> Floats:
        """Return (parameters, width) for one dataset: each column moves every group at once."""
        if (blocks := self._factor.blocks) is None:
            return np.zeros((self.held.shape[1], 0))
        values, vectors = np.linalg.eigh(self._factor.local[0])
        roots = (vectors * np.sqrt(values.clip(0))[:, None, :]).reshape(1, -1, blocks.width)
        return np.vstack([np.zeros((self._factor.n_global, blocks.width)), blocks.unpad(roots)[0]])

    @np.errstate(all="ignore")
    def errors(self) -> Floats:
        """Return (batch, parameters), with NaN for held parameters and where not `ok`."""
        factor = self._factor
        plain = self._transform is None and self._excess is None
        if factor.inverted and factor.blocks is None and plain:
            variance = diagonal(factor.corner)
        else:
            variance = np.einsum("bij,bij->bi", self.modes, self.modes)
        if factor.blocks is not None:
            own = diagonal(factor.local).reshape(len(variance), -1)
            variance[:, factor.n_global :] += factor.blocks.unpad(own)
        return np.where(self.held | ~self.ok[:, None], np.nan, np.sqrt(variance))

    @np.errstate(all="ignore")
    def column(self, index: int) -> Floats:
        """Return the covariance of one parameter with all, (batch, parameters)."""
        unit, n = np.zeros(self.held.shape), self._solver.n_global
        unit[:, index] = 1
        if self._transform is not None:
            unit = self._transform.transposed.parameters(unit)
        out = self._solver.solve(unit)
        if self._excess is not None:
            unit[:, :n] += np.matvec(self._excess, np.where(self.held, 0, out)[:, :n])
            out = self._solver.solve(np.where(self.held, 0, unit))
        return np.where(self.held | ~self.ok[:, None], 0, rebase(out, self._transform))

    def matrix(self, size: int | None = None) -> Floats:
        """Return the dense covariance for one dataset, of all or of the first `size` parameters."""
        factor, free = self._factor, ~self.held[0] & self.ok[0]
        modes = np.where(free[:size, None], self.modes[0, :size], 0)
        out = modes @ modes.T
        if (blocks := factor.blocks) is not None and len(out) > (n := factor.n_global):
            rows, columns, values = blocks.entries(factor.local)
            out[n + rows, n + columns] += np.where(free[n + rows] & free[n + columns], values[0], 0)
        return out


def covariance_at(
    fitter: Fitter, values: Floats, anchors: list[int], data: Data | None = None
) -> Covariance:
    """Return the covariance at a batch of minima, as if there were no bounds and no edges.

    The anchors of flat directions are held. This says how parameters follow one that is moved.
    """
    held = fitter.fixed.copy()
    held[anchors] = True
    curvature = fitter.backend.curvature(values, fitter.data if data is None else data, held)
    return Covariance(curvature, held, at_bounds(fitter, values))


def covariance_within_bounds(
    fitter: Fitter, values: Floats, anchors: list[int], data: Data | None = None, keep: int = -1
) -> Covariance:
    """Return the covariance at a batch of minima, with all that a bound or an edge stops held.

    Such a parameter cannot follow the others, so it adds nothing to their errors. The parameter
    `keep` stays free even on its bound.
    """
    held = fitter.fixed | (at_bounds(fitter, values) & (np.arange(values.shape[1]) != keep))
    held[:, anchors] = True
    data = fitter.data if data is None else data
    curvature = fitter.backend.curvature(values, data, held.all(axis=0), hold_edges=True)
    return Covariance(curvature, held)


def errors_at(
    fitter: Fitter,
    values: Floats,
    anchors: list[int],
    data: Data | None = None,
    *,
    within_bounds: Covariance | None = None,
) -> Floats:
    """Return the errors at a batch of minima, (batch, parameters), with NaN where there is none.

    A parameter that a bound or an edge stops has the error that it would have without them.
    """
    within_bounds = within_bounds or covariance_within_bounds(fitter, values, anchors, data)
    errors, stopped = within_bounds.errors(), at_bounds(fitter, values)
    # An edge leaves an error of 1e-4 events, so larger errors need no second look.
    tiny = errors < fitter.model.resolution / PINNED_BY_EDGE
    if stopped.any() or tiny.any():
        loose = covariance_at(fitter, values, anchors, data).errors()
        stopped |= tiny & ~(errors > PINNED_BY_EDGE * loose)
        curved = loose < NO_CURVATURE * np.maximum(fitter.model.parameters.scale, np.abs(values))
        errors = np.where(stopped, np.where(curved, loose, np.nan), errors)
    return errors


def expected_covariance(fitter: Fitter, values: Floats, anchors: list[int]) -> Covariance:
    """Return the inverse of the Fisher information at one point: the Cramer-Rao bound.

    The Hessian is linear in the data, so its mean is its value on the Asimov dataset.
    """
    return covariance_at(fitter, values[None], anchors, fitter.expected_data(values))
