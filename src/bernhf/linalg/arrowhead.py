"""Symmetric matrices shaped like an arrow: a dense corner, small blocks, and a border.

The dense corner belongs to the global parameters and the blocks to the per-bin ones. Eliminating
the blocks first (a Schur complement) makes every solve linear in the number of bins.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from bernhf.arrays import Bools, Floats, Ints
from bernhf.linalg.scatter import diagonal

#: Added to a diagonal element, this holds that parameter still.
_HUGE = 1e120
#: Up to this size, inverting a whole batch at once beats one LAPACK call for each member.
_SMALL_CORNER = 12


class Blocks(NamedTuple):
    """`groups` blocks, padded to one `width`. `slot` is each local parameter's flat position.

    Blocks are in the order of their first parameters, so at width 1 the slots are 0, 1, 2, ...
    """

    groups: int
    width: int
    slot: Ints

    def pad(self, local: Floats, fill: float = 0.0) -> Floats:
        """Take (batch, local parameters, ...) to (batch, groups * width, ...)."""
        if self.width == 1:
            return local
        out = np.full((len(local), self.groups * self.width, *local.shape[2:]), fill)
        out[:, self.slot] = local
        return out

    def unpad(self, padded: Floats) -> Floats:
        """Undo `pad`."""
        return padded if self.width == 1 else padded[:, self.slot]

    def entries(self, local: Floats) -> tuple[Ints, Ints, Floats]:
        """Return the rows, columns and (batch, entries) values of (batch, groups, width, width)."""
        member = np.full(self.groups * self.width, -1)
        member[self.slot] = np.arange(len(self.slot))
        rows = member.repeat(self.width)
        columns = member.reshape(self.groups, 1, -1).repeat(self.width, axis=1).ravel()
        real = (rows >= 0) & (columns >= 0)
        return rows[real], columns[real], local.reshape(len(local), -1)[:, real]


class Arrow:
    """A batch of matrices.

    `dense` is (batch, G, G). Without per-bin parameters that is all. With them, `border` is
    (batch, groups * width, G) and `local` is (batch, groups, width, width).
    """

    def __init__(
        self, dense: Floats, border: Any = None, local: Any = None, blocks: Blocks | None = None
    ) -> None:
        self.dense, self.border, self.local, self.blocks = dense, border, local, blocks
        self.n_global = dense.shape[-1]

    def _like(self, dense: Floats, border: Any, local: Any) -> "Arrow":
        return Arrow(dense, border, local, self.blocks)

    def _corner_diagonal(self) -> Floats:
        return diagonal(self.dense)

    def _add_corner_diagonal(self, extra: Floats) -> None:
        corner = diagonal(self.dense)
        corner += extra

    def diagonal(self) -> Floats:
        """Return (batch, parameters)."""
        if self.blocks is None:
            return self._corner_diagonal()
        local = diagonal(self.local).reshape(len(self.dense), -1)
        return np.concatenate([self._corner_diagonal(), self.blocks.unpad(local)], axis=1)

    def add_diagonal(self, extra: Floats) -> None:
        """Add (batch, parameters) in place."""
        self._add_corner_diagonal(extra[:, : self.n_global])
        if self.blocks is not None:
            padded = self.blocks.pad(extra[:, self.n_global :], fill=1.0)  # keeps padding regular
            diagonal(self.local)[...] += padded.reshape(len(extra), self.blocks.groups, -1)

    def plus_diagonal(self, extra: Floats, which: Any = None) -> "Arrow":
        """Return a new batch with (batch, parameters) added, of all members or of some."""
        if which is None or len(which) == len(self.dense):  # the border is never written to
            local = None if self.blocks is None else self.local.copy()
            out = self._like(self.dense.copy("K"), self.border, local)
        else:
            border, local = (None if a is None else a[which] for a in (self.border, self.local))
            out, extra = self._like(self.dense[which], border, local), extra[which]
        out.add_diagonal(extra)
        return out

    def times(self, vectors: Floats) -> Floats:
        """Multiply the first matrix of the batch by each of (vectors, parameters)."""
        head = vectors[:, : self.n_global]
        if self.blocks is None:
            return self._corner_times(head, None)[0]
        tail = self.blocks.pad(vectors[:, self.n_global :])
        head, from_border = self._corner_times(head, tail)
        in_blocks = np.matvec(self.local[0], tail.reshape(len(tail), self.blocks.groups, -1))
        tail = self.blocks.unpad(from_border + in_blocks.reshape(tail.shape))
        return np.concatenate([head, tail], axis=1)

    def _corner_times(self, head: Floats, tail: Floats | None) -> tuple[Floats, Any]:
        """Return the global part of a product, and what the border adds to the per-bin part."""
        if tail is None:
            return head @ self.dense[0], None
        return head @ self.dense[0] + tail @ self.border[0], head @ self.border[0].T

    def emptied(self) -> "Arrow":
        """Return zeros of the same shape."""
        arrays = (self.border, self.local)
        border, local = (None if a is None else np.zeros_like(a) for a in arrays)
        return self._like(np.zeros_like(self.dense), border, local)

    def expanded(self) -> "Arrow":
        """Return the matrices with a plain dense corner, as these have."""
        return self

    def factorised(self, inverted: bool | None = None) -> "Factorisation":
        """Factorise, overwriting the matrices. Big batches of small ones are `inverted`."""
        return Factorisation(self, inverted)


def invert_small(matrices: Floats) -> tuple[Floats, Any]:
    """Invert many small symmetric matrices, (..., n, n), and say which are positive definite."""
    n, batch = matrices.shape[-1], matrices.shape[:-2]
    if n == 1:
        return 1 / matrices, matrices[..., 0, 0] > 0
    a = matrices.reshape(-1, n, n).transpose(1, 2, 0).copy()  # the batch is the fast axis
    pivots = np.empty(a.shape[1:])
    for k in range(n):
        pivots[k] = a[k, k]
        row = a[k] / pivots[k]
        a -= a[k][:, None] * row
        a[k] = a[:, k] = row
        a[k, k] = -1 / pivots[k]
    np.negative(a, out=a)
    return a.transpose(2, 0, 1).reshape(matrices.shape), (pivots > 0).all(axis=0).reshape(batch)


class Factorisation:
    """A batch of arrow matrices, ready to solve. `ok` says which are positive definite."""

    def __init__(self, matrix: Arrow, inverted: bool | None) -> None:
        self.blocks, self.n_global = matrix.blocks, matrix.n_global
        self.ok = np.ones(len(matrix.dense), dtype=bool)
        if self.blocks is not None:
            self._eliminate_blocks(matrix)
            matrix.dense -= matrix.border.mT @ self.reduced
        self._factorise_corner(matrix.dense, inverted)

    def _eliminate_blocks(self, matrix: Arrow) -> None:
        """Set `local` to the blocks' inverses, and `reduced` to those times the border."""
        self.local, ok = invert_small(matrix.local)
        self.ok &= ok.all(axis=1)
        border = matrix.border.reshape(*matrix.local.shape[:3], matrix.border.shape[2])
        reduced = self.local * border if border.shape[2] == 1 else self.local @ border
        self.reduced = reduced.reshape(matrix.border.shape)

    def _factorise_corner(self, corner: Floats, inverted: bool | None) -> None:
        batch, n, _ = corner.shape
        if inverted is None:
            inverted = n == 0 or (n <= _SMALL_CORNER and batch > 4 * n)
        self.corner, self.inverted = corner, inverted
        if n and inverted:
            self.corner, ok = invert_small(corner)
            self.ok &= ok
        elif n:
            self.corner = np.ascontiguousarray(corner)
            for i in range(batch):
                if dpotrf(self.corner[i].T, lower=1, clean=0, overwrite_a=1)[1]:
                    self.ok[i] = False

    def _arrays(self) -> list[str]:
        return ["corner", "ok"] if self.blocks is None else ["corner", "ok", "local", "reduced"]

    def keep(self, which: Any) -> None:
        """Drop the other members of the batch."""
        for name in self._arrays():
            setattr(self, name, getattr(self, name)[which])

    def replace(self, which: Any, matrix: Arrow, *, held: Bools, ridge: Any = 0.0) -> None:
        """Factorise some members anew. The other arguments, of `factorise`, cover all members."""
        fresh = matrix.plus_diagonal(ridge + _HUGE * held, which).factorised(self.inverted)
        for name in self._arrays():
            if len(which) == len(self.ok):
                setattr(self, name, getattr(fresh, name))
            else:
                getattr(self, name)[which] = getattr(fresh, name)

    def solve(self, right: Floats) -> Floats:
        """Return the solution for each vector, (batch, parameters). One matrix may serve all."""
        head = right[:, : self.n_global]
        if self.blocks is None:
            return self._solve_global(head)
        tail = self.blocks.pad(right[:, self.n_global :])
        head = self._solve_global(head - self._onto_global(tail))
        tail = tail.reshape(len(right), *self.local.shape[1:3], 1)
        tail = self.local * tail if self.blocks.width == 1 else self.local @ tail
        tail = tail.reshape(len(right), -1) - self._onto_local(head)
        return np.concatenate([head, self.blocks.unpad(tail)], axis=1)

    def solve_free(self, right: Floats, held: Bools) -> Floats:
        """Return the solution in which the held parameters are exactly 0."""
        free = ~held
        out = self.solve(right * free)
        out *= free
        return out

    def solve_with(self, right: Floats, held: Bools, target: Floats) -> Floats:
        """Return the solution in which the held parameters equal `target`."""
        return np.where(held, target, self.solve(np.where(held, _HUGE * target, right)))

    def _onto_global(self, tail: Floats) -> Floats:
        return (tail[:, None] @ self.reduced)[:, 0]

    def _onto_local(self, head: Floats) -> Floats:
        return (self.reduced @ head[:, :, None])[:, :, 0]

    def _solve_global(self, right: Floats) -> Floats:
        return self._solve_corner(right)

    def _solve_corner(self, right: Floats) -> Floats:
        if self.inverted:
            return np.einsum("bij,bj->bi", self.corner, right)
        if len(self.corner) == 1:
            return dpotrs(self.corner[0].T, right.T, 1)[0].T
        out = np.empty_like(right)
        for i in range(len(right)):
            out[i] = dpotrs(self.corner[i].T, right[i], lower=1)[0]
        return out


def factorise(matrix: Arrow, *, held: Bools, ridge: Any = 0.0) -> Factorisation:
    """Factorise a copy with `ridge` added to its diagonal, over the parameters that are not `held`.

    Both are (batch, parameters).
    """
    return matrix.plus_diagonal(ridge + _HUGE * held).factorised()
