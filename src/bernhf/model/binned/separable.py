"""Binned models in which each sample is a shape, times polynomials, times factors on all its bins.

Peaks on polynomials, in categories, are such models. Nothing in them needs a list of cells: their
derivatives follow from a small table for each channel (see `model.stacked`).
"""

from collections.abc import Collection
from itertools import groupby

from bernhf.arrays import Floats
from bernhf.linalg.arrowhead import Arrow
from bernhf.model.binned.yields import Cells
from bernhf.model.layout import Layout
from bernhf.model.parameters import Parameters
from bernhf.model.polynomials import Factor
from bernhf.model.stacked.bins import BinState, StackedBins
from bernhf.model.stacked.chain import SlotSlopes
from bernhf.model.stacked.inputs import Inputs


def is_separable(layout: Layout, cells: Cells) -> bool:
    """Say whether no modifier acts on single bins, and the model has anything to stack."""
    templates = cells.base.templates
    if cells.per_bin or templates.size or templates.has_floors:
        return False
    if any(sample.bin_functions for sample in layout.samples):
        return False
    return bool(cells.base.formulas or cells.functions or cells.polynomials)


class SeparableCells:
    """The same interface as `Cells`."""

    def __init__(
        self, cells: Cells, layout: Layout, parameters: Parameters, factors: list[Factor]
    ) -> None:
        samples = [sample for sample in layout.samples if len(sample.channel.kept)]
        channels = [list(alike) for _, alike in groupby(samples, key=lambda s: s.channel.name)]
        inputs = Inputs(samples, parameters, cells.scalars, factors)
        self._bins, self._cells = StackedBins(inputs, channels, cells.categories), cells
        self._count_weights, self._pedestal = layout.count_weights, layout.pedestal

    def footprint(self, hessians: bool) -> int:
        """Return roughly how many numbers the derivatives of one dataset take."""
        return self._bins.footprint() // 2  # no table is scattered, so each costs half as much

    def _effective(self, by_row: Floats) -> Floats:
        return by_row if self._count_weights is None else by_row / self._count_weights

    def at(self, x: Floats, held: Collection[int] = ()) -> BinState:
        """Evaluate at x, (batch, parameters). Derivatives by what is `held` are left out."""
        state = self._bins.at(x, held)
        if self._count_weights is None:
            return state
        pedestal = 0 if self._pedestal is None else self._pedestal
        return state._replace(rates=self._effective(state.rates) + pedestal)

    def first_derivatives(self, state: BinState) -> SlotSlopes:
        """Return the first derivatives that the other methods start from."""
        return self._bins.first_derivatives(state)

    def gradient(self, state: BinState, derivatives: SlotSlopes, residual: Floats) -> Floats:
        """Return sum r d(rate), (batch, parameters)."""
        return self._bins.gradient(state, derivatives, self._effective(residual))

    def change(self, derivatives: SlotSlopes, state: BinState, step: Floats) -> Floats:
        """Return the first-order change of the rates."""
        return self._effective(self._bins.change(state, derivatives, step))

    def hessian(
        self, state: BinState, derivatives: SlotSlopes, weight: Floats, residual: Floats | None
    ) -> tuple[Arrow, BinState]:
        """Return the second derivatives, and what `change` needs in place of a Jacobian."""
        weight = self._effective(self._effective(weight))
        residual = None if residual is None else self._effective(residual)
        return self._cells.matrix(self._bins.hessian(state, derivatives, weight, residual)), state
