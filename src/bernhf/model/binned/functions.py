"""The functions that scale binned samples, as one part of the cells' yields."""

from typing import Any

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.model.column_groups import Categories
from bernhf.model.functions import Function

#: For each function, its first derivatives as (i, values) and its second as (i, j, values).
Derivatives = tuple[tuple[tuple[Any, ...], tuple[Any, ...]], ...]


class FunctionPart:
    """Cells of samples that have no function have the value 1."""

    def __init__(self, functions: list[Function], n_cells: int) -> None:
        self._functions, self._n_cells = functions, n_cells
        spans = [f.sample.cells for f in functions for _ in f.indices]
        self._widths = np.array([span.stop - span.start for span in spans], dtype=np.intp)
        cells = (np.arange(span.start, span.stop) for span in spans)
        self.cell: Ints = np.concatenate([np.empty(0, np.intp), *cells])
        owners = np.array([i for f in functions for i in f.indices], dtype=np.intp)
        self.parameter: Ints = owners.repeat(self._widths)

    def at(self, x: Floats) -> tuple[Floats, Derivatives]:
        """Return the value in each cell, and the derivatives."""
        value, derivatives = np.ones((len(x), self._n_cells)), []
        for function in self._functions:
            jet = function.at(x)
            value[:, function.sample.cells] = jet.value[:, None]
            first = tuple((i, jet.first.get(i, np.zeros(len(x)))) for i in function.indices)
            derivatives.append((first, tuple((i, j, d) for (i, j), d in jet.second.items())))
        return value, tuple(derivatives)

    def first_derivatives(self, derivatives: Derivatives, batch: int) -> Floats:
        """Return the derivative in each entry."""
        slopes = np.array([slope for first, _ in derivatives for _, slope in first])
        return slopes.reshape(-1, batch).T.repeat(self._widths, axis=1)

    def add_second_derivatives(
        self,
        stack: Floats,
        categories: Categories,
        derivatives: Derivatives,
        weights: Floats,
        base_slopes: Floats,
    ) -> None:
        """Add its own second derivatives, and those mixed with the base.

        `weights`, (batch, samples), and `base_slopes`, (batch, samples, columns), are the rest
        of each sample's yield and its derivatives through the base, summed with the residuals.
        """
        column = categories.columns.column
        for function, (first, second) in zip(self._functions, derivatives, strict=True):
            sample = function.sample.index
            hessian = stack[:, categories.samples.group[sample]]
            for i, j, term in second:
                hessian[:, column[i], column[j]] += weights[:, sample] * term
                hessian[:, column[j], column[i]] = hessian[:, column[i], column[j]]
            for i, slope in first:
                mixed = slope[:, None] * base_slopes[:, sample]
                hessian[:, column[i]] += mixed
                hessian[:, :, column[i]] += mixed
