"""Arrow matrices whose corner is itself an arrow, with a block for each category.

The per-bin parameters are eliminated first, then each category's own, which leaves the few that
categories share. So a solve is linear in the number of categories too.
"""

from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.linalg.arrowhead import Arrow, Blocks, Factorisation
from bernhf.linalg.columns import Columns, Members
from bernhf.linalg.scatter import diagonal


class GroupedArrow(Arrow):
    """`dense` is a stack over `columns`. Each line of the `border` is in its group of `slots`."""

    def __init__(
        self,
        stack: Floats,
        border: Any,
        local: Any,
        blocks: Blocks | None,
        *,
        columns: Columns,
        slots: Members,
    ) -> None:
        super().__init__(stack, border, local, blocks)
        self.columns, self.slots, self.n_global = columns, slots, columns.n_global

    def _like(self, dense: Floats, border: Any, local: Any) -> "GroupedArrow":
        return GroupedArrow(
            dense, border, local, self.blocks, columns=self.columns, slots=self.slots
        )

    def _corner_diagonal(self) -> Floats:
        return self.columns.collect(diagonal(self.dense))

    def _add_corner_diagonal(self, extra: Floats) -> None:
        self.columns.add_diagonal(self.dense, slice(None), extra)

    def _corner_times(self, head: Floats, tail: Floats | None) -> tuple[Floats, Any]:
        spread = self.columns.spread(head)
        by_group = np.matvec(self.dense[0], spread)
        if tail is None:
            return self.columns.collect(by_group), None
        by_group += self.slots.products(tail[:, :, None], self.border[:1])[:, :, 0]
        return self.columns.collect(by_group), np.vecdot(
            self.border[0], spread[:, self.slots.group]
        )

    def factorised(self, inverted: bool | None = None) -> "GroupedFactorisation":
        """See `Arrow`."""
        return GroupedFactorisation(self, inverted)

    def expanded(self) -> Arrow:
        """See `Arrow`."""
        parameter, batch, n = self.columns.parameter, len(self.dense), self.n_global
        dense = np.zeros((batch, n + 1, n + 1))
        dense[:, parameter[:, :, None], parameter[:, None, :]] = self.dense
        shared = parameter[0, : self.columns.n_shared]
        dense[:, shared[:, None], shared] = self.dense[:, :, : len(shared), : len(shared)].sum(1)
        if self.blocks is None:
            return Arrow(dense[:, :n, :n])
        border = np.zeros((*self.border.shape[:2], n + 1))
        border[:, np.arange(border.shape[1])[:, None], parameter[self.slots.group]] = self.border
        return Arrow(dense[:, :n, :n], border[:, :, :n], self.local, self.blocks)


def _whitened(matrices: Floats, right: Floats) -> tuple[Floats, Bools]:
    """Return L^-1 `right` for the Cholesky factors L of many small matrices, and which have one."""
    n, batch = matrices.shape[-1], matrices.shape[:-2]
    rows = np.concatenate([matrices, right], axis=-1)
    rows = rows.reshape(-1, *rows.shape[-2:]).transpose(1, 2, 0).copy()  # the batch is fastest
    positive = np.ones(rows.shape[-1], dtype=bool)
    for k in range(n):
        positive &= rows[k, k] > 0
        rows[k, k:] /= np.sqrt(np.abs(rows[k, k]))
        rows[k + 1 :, k + 1 :] -= rows[k, k + 1 : n, None] * rows[k, k + 1 :]
    return rows[:, n:].transpose(2, 0, 1).reshape(right.shape), positive.reshape(batch)


class GroupedFactorisation(Factorisation):
    """With L the Cholesky factor of a group's own block, `root` is L^-1.

    `coupling` is L^-1 times the block's border, and `corner` is over the shared parameters alone.
    """

    def __init__(self, matrix: GroupedArrow, inverted: bool | None) -> None:
        self._columns, self._slots = matrix.columns, matrix.slots
        self.blocks, self.n_global = matrix.blocks, matrix.n_global
        stack, n = matrix.dense, matrix.columns.n_shared
        self.ok = np.ones(len(stack), dtype=bool)
        if self.blocks is not None:
            self._eliminate_blocks(matrix)
            stack -= self._slots.products(matrix.border, self.reduced)
        diagonal(stack)[:, self._columns.parameter == self.n_global] = 1  # keeps padding regular
        block = stack[:, :, n:, n:]
        identity = np.broadcast_to(np.eye(block.shape[-1]), block.shape)
        both, positive = _whitened(block, np.concatenate([stack[:, :, n:, :n], identity], axis=-1))
        self.ok &= positive.all(axis=1)
        self.root = both[..., n:]
        self.coupling = both[..., :n].reshape(len(stack), stack.shape[1] * block.shape[-1], n)
        shared = stack[:, :, :n, :n].sum(axis=1) - self.coupling.mT @ self.coupling
        self._factorise_corner(shared, inverted)

    def _arrays(self) -> list[str]:
        return [*super()._arrays(), "root", "coupling"]

    def _onto_global(self, tail: Floats) -> Floats:
        sums = self._slots.products(tail[:, :, None], self.reduced)
        return self._columns.collect(sums[:, :, 0])

    def _onto_local(self, head: Floats) -> Floats:
        return self._columns.times(self.reduced, self._slots, head)

    def _solve_global(self, right: Floats) -> Floats:
        columns, n = self._columns, self._columns.n_shared
        out = columns.spread(right)
        block = np.einsum("bgij,bgj->bgi", self.root, out[:, :, n:])
        flat = block.reshape(len(right), 1, -1)
        shared = self._solve_corner(out[:, 0, :n] - (flat @ self.coupling)[:, 0])
        block -= (self.coupling @ shared[:, :, None]).reshape(block.shape)
        out[:, 0, :n], out[:, :, n:] = shared, np.einsum("bgij,bgi->bgj", self.root, block)
        return out[:, columns.home, columns.column]
