"""Jacobians in which groups of rows, such as categories, have parameters of their own.

Parameters of different groups never meet in a row, so they can take the same column. A Jacobian
then has the shared parameters' columns and those of the widest group, however many groups there
are. Second derivatives are a stack, (batch, groups, columns, columns): a matrix for each group.
"""

from functools import cached_property
from typing import Any

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.linalg.scatter import diagonal, ranks, scatter

#: The group of a parameter that several groups have.
SHARED = -1


class Members:
    """The items of each group, such as its rows. `group` has each item's."""

    def __init__(self, group: Ints, n_groups: int) -> None:
        self.group, self._n_groups = group, n_groups

    @cached_property
    def _table(self) -> Ints | None:
        """(groups, most items), padded with one past the last. None if a reshape would do."""
        table = np.full(
            (self._n_groups, np.bincount(self.group, minlength=1).max()), len(self.group)
        )
        table[self.group, ranks(self.group)] = np.arange(len(self.group))
        return None if np.array_equal(table.ravel(), np.arange(len(self.group))) else table

    def split(self, items: Floats) -> Floats:
        """Take (batch, items, columns) to (batch, groups, most items, columns), padded with 0."""
        if self._n_groups == 1:
            return items[:, None]
        if self._table is None:
            return items.reshape(
                len(items), self._n_groups, len(self.group) // self._n_groups, items.shape[-1]
            )
        return np.concatenate([items, np.zeros_like(items[:, :1])], axis=1)[:, self._table]

    def products(self, left: Floats, right: Floats) -> Floats:
        """Return each group's sum of outer products, given two (batch, items, columns)."""
        return self.split(left).mT @ self.split(right)


class Columns:
    """The `column` of each global parameter, given its `owner`: a group, or `SHARED`.

    The shared ones come first, in their own order. With one group, every parameter is shared.
    """

    def __init__(self, owner: Ints, n_groups: int) -> None:
        shared = owner == SHARED
        self.n_groups, self.n_global, self.n_shared = n_groups, len(owner), int(shared.sum())
        self.column: Ints = ranks(owner) + np.where(shared, 0, self.n_shared)
        self.width = int(self.column.max(initial=-1)) + 1
        #: The group whose matrix holds what is added to a parameter's diagonal element.
        self.home: Ints = owner.clip(0)
        #: (groups, columns): the parameter in each, or one past the last if there is none.
        self.parameter: Ints = np.full((n_groups, self.width), self.n_global)
        self.parameter[:, : self.n_shared] = np.flatnonzero(shared)
        self.parameter[self.home, self.column] = np.arange(self.n_global)

    @classmethod
    def plain(cls, n_global: int) -> "Columns":
        """Return a column for each parameter."""
        return cls(np.full(n_global, SHARED), 1)

    @property
    def grouped(self) -> bool:
        """Whether any columns serve several parameters."""
        return self.n_groups > 1

    def span(self, parameters: slice) -> slice:
        """Return the columns of consecutive parameters that have one owner."""
        first = int(self.column[parameters.start])
        return slice(first, first + parameters.stop - parameters.start)

    def spread(self, values: Floats) -> Floats:
        """Take (batch, parameters) to (batch, groups, columns)."""
        padded = np.zeros((len(values), self.n_global + 1))
        padded[:, :-1] = values[:, : self.n_global]
        return padded[:, self.parameter]

    def collect(self, values: Floats) -> Floats:
        """Sum (batch, groups, columns) to (batch, global parameters)."""
        flat = values.reshape(len(values), -1)
        return scatter(flat, self.parameter.ravel(), self.n_global + 1)[:, :-1]

    def add_diagonal(self, stack: Floats, parameters: slice, extra: Floats) -> None:
        """Add (batch, some parameters) to a stack, in place."""
        if self.grouped:
            diagonal(stack)[:, self.home[parameters], self.column[parameters]] += extra
        else:
            diagonal(stack)[:, 0, parameters] += extra

    def expanded(self, stack: Floats) -> Floats:
        """Take a stack to one matrix, (batch, global parameters, global parameters)."""
        size = self.n_global + 1
        places = self.parameter[:, :, None] * size + self.parameter[:, None]
        flat = scatter(stack.reshape(len(stack), -1), places.ravel(), size * size)
        return flat.reshape(-1, size, size)[:, :-1, :-1]

    def places(self, pairs: Ints) -> Ints:
        """Return the flat place in a stack of each pair of parameters, (2, pairs)."""
        one, other = self.column[pairs]
        return (self.home[pairs].max(axis=0) * self.width + one) * self.width + other

    @staticmethod
    def add_pairs(stack: Floats, places: Ints, terms: Floats) -> None:
        """Add (batch, terms) to a stack at some flat places and at the mirrored ones, in place."""
        if len(places):
            half = scatter(terms, places, stack[0].size).reshape(stack.shape)
            stack += half
            stack += half.mT

    def times(self, jacobian: Floats, rows: Members, step: Floats) -> Floats:
        """Multiply a Jacobian, (batch, rows, columns), by a step, (batch, parameters)."""
        if self.grouped:
            return np.einsum("brc,brc->br", jacobian, self.spread(step)[:, rows.group])
        return (jacobian @ step[:, : self.n_global, None])[:, :, 0]

    def by_parameter(self, jacobian: Floats, rows: Members) -> Any:
        """Return a constant Jacobian, (rows, columns), as a matrix (rows, global parameters)."""
        if not self.grouped:
            return jacobian
        from scipy.sparse import csr_array

        row, column = np.nonzero(jacobian)
        places = row, self.parameter[rows.group[row], column]
        return csr_array((jacobian[row, column], places), (len(jacobian), self.n_global))
