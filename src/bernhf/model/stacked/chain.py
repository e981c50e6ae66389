"""The chain rule, from derivatives by the blocks' slots to derivatives by the parameters."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.linalg.columns import Members
from bernhf.model.column_groups import ColumnGroups
from bernhf.model.layout import Sample
from bernhf.model.stacked.blocks import Block, joined
from bernhf.model.stacked.inputs import Inputs, InputState
from bernhf.shapes.program import Derivatives, Slopes


class SlotSlopes(NamedTuple):
    """The `jacobian` of the slots' inputs, (batch, slots of all blocks, columns).

    With any normsys, `logs` has the derivatives of the logarithms of their products, (batch,
    samples that have some, columns), and `entries` those of each single factor.
    """

    jacobian: Floats
    program: Slopes
    logs: Any
    entries: Any


class Chain:
    """The `blocks` for some parameters `held`, by which derivatives are then left out.

    `channels` has the samples of each channel of each block. Results are by `groups.columns`.
    """

    def __init__(
        self,
        inputs: Inputs,
        channels: Sequence[Sequence[Sequence[Sample]]],
        groups: ColumnGroups,
        held: Collection[int],
        templates: bool,
    ) -> None:
        self._inputs, self.columns = inputs, (columns := groups.columns)
        free = np.ones(len(inputs.parameters), dtype=bool)
        free[list(held)] = False
        self.derivatives = derivatives = Derivatives(inputs.program, free)
        varies = np.bincount(derivatives.output, minlength=len(inputs.program.outputs)) > 0
        self.blocks = [
            Block([[inputs.of[s.index] for s in samples] for samples in block], varies, templates)
            for block in channels
        ]
        slot_inputs = np.concatenate([block.inputs.ravel() for block in self.blocks])
        #: The slot of each input that has one.
        self.slot: Ints = np.zeros(len(varies), np.intp)
        self.slot[slot_inputs] = np.arange(len(slot_inputs))
        self._slot_inputs = slot_inputs
        self._ends = np.cumsum([0] + [block.inputs.size for block in self.blocks]).tolist()
        group = [
            groups.samples.group[[samples[0].index for samples in block]].repeat(made.shape[1])
            for block, made in zip(channels, self.blocks, strict=True)
        ]
        self._slots = Members(np.concatenate(group), columns.n_groups)
        self._places = (
            self.slot[derivatives.output] * columns.width + columns.column[derivatives.parameter]
        )
        self._pair_places = columns.places(derivatives.pairs)
        self._normsys = _Normsys(inputs, groups, self.slot) if len(inputs.normsys_samples) else None

    def by_block(self, by_slot: Floats) -> list[Floats]:
        """Take (batch, slots of all blocks, ...) to each block's (batch, channels, slots, ...)."""
        spans = zip(self.blocks, self._ends, self._ends[1:], strict=False)
        return [block.by_channel(by_slot[:, start:stop]) for block, start, stop in spans]

    def slopes(self, state: InputState) -> SlotSlopes:
        """Return the first derivatives that the other methods start from."""
        slopes, batch = self.derivatives.slopes(state.program), len(state.values)
        jacobian: Floats = np.zeros((batch, len(self._slot_inputs) * self.columns.width))
        jacobian[:, self._places] = slopes.outputs
        jacobian = jacobian.reshape(batch, len(self._slot_inputs), self.columns.width)
        logs, entries = self._normsys.multiply(jacobian, state) if self._normsys else (None, None)
        return SlotSlopes(jacobian, slopes, logs, entries)

    def gradient(self, slopes: SlotSlopes, by_slot: Sequence[Floats]) -> Floats:
        """Take a gradient by each block's slots to one by the global parameters."""
        by_column = self._slots.products(joined(by_slot)[:, :, None], slopes.jacobian)
        return self.columns.collect(by_column) if self.columns.grouped else by_column[:, 0, 0]

    def change(self, slopes: SlotSlopes, step: Floats) -> list[Floats]:
        """Return the first-order change of each block's slots over a step."""
        return self.by_block(self.columns.times(slopes.jacobian, self._slots, step))

    def hessian(
        self,
        state: InputState,
        slopes: SlotSlopes,
        second: Sequence[Floats],
        first: Sequence[Floats] | None,
    ) -> Floats:
        """Return a stack, given the `second` and `first` derivatives by each block's slots.

        Without the first, the inputs' own second derivatives are left out.
        """
        jacobian = slopes.jacobian
        right = [h @ part for h, part in zip(second, self.by_block(jacobian), strict=True)]
        stack = self._slots.products(jacobian, joined(right).reshape(jacobian.shape))
        if first is None or not (len(self._pair_places) or self._normsys):
            return stack
        weights = np.zeros(state.values.shape)
        weights[:, self._slot_inputs] = joined(first)
        if self._normsys:
            self._normsys.add_second_derivatives(stack, state, slopes, weights)
        if len(self._pair_places):
            terms = self.derivatives.curvature(state.program, slopes.program, weights)
            self.columns.add_pairs(stack, self._pair_places, terms)
        return stack


class _Normsys:
    """An amplitude is A = N F, with N from its normsys factors and F from the program.

    A sample may have hundreds of those factors, so their derivatives go by matrix products.
    """

    def __init__(self, inputs: Inputs, groups: ColumnGroups, slot: Ints) -> None:
        assert inputs.scalars is not None
        self._scalars, self._columns = inputs.scalars, groups.columns
        self._samples, self._amplitudes = inputs.normsys_samples, inputs.normsys_amplitudes
        self._slots = slot[self._amplitudes]
        sample, parameter = self._scalars.sample, self._scalars.parameter
        self._entries = np.flatnonzero(
            np.isin(sample, self._samples) & (parameter >= self._scalars.n_linear)
        )
        line = np.searchsorted(self._samples, sample[self._entries])
        self._places = line * self._columns.width + self._columns.column[parameter[self._entries]]
        self._members = Members(groups.samples.group[self._samples], self._columns.n_groups)

    def multiply(self, jacobian: Floats, state: InputState) -> tuple[Floats, Floats]:
        """Turn dF into dA, in place. Return d(ln N), and the part of it from each factor."""
        entries, batch = self._scalars.first_derivatives(state.normsys), len(jacobian)
        logs: Floats = np.zeros((batch, len(self._samples) * self._columns.width))
        logs[:, self._places] = entries.take(self._entries, axis=1)
        logs = logs.reshape(batch, len(self._samples), -1)
        rest = (
            jacobian[:, self._slots] * state.normsys.product.take(self._samples, axis=1)[:, :, None]
        )
        jacobian[:, self._slots] = (
            rest + logs * state.values.take(self._amplitudes, axis=1)[:, :, None]
        )
        return logs, entries

    def add_second_derivatives(
        self, stack: Floats, state: InputState, slopes: SlotSlopes, weights: Floats
    ) -> None:
        """Add all terms with a derivative of N. Turn the `weights` of A into those of F."""
        scalars, amplitudes = self._scalars, state.values.take(self._amplitudes, axis=1)
        by_amplitude = weights.take(self._amplitudes, axis=1)
        others = slopes.jacobian[:, self._slots] - slopes.logs * (amplitudes / 2)[:, :, None]
        half = self._members.products(slopes.logs, others * by_amplitude[:, :, None])
        stack += half
        stack += half.mT
        by_sample = np.zeros((len(stack), scalars.n_samples))
        by_sample[:, self._samples] = by_amplitude * amplitudes
        excess = scalars.second_derivatives(state.normsys) - slopes.entries**2
        curved = slice(scalars.n_linear, scalars.size)
        self._columns.add_diagonal(stack, curved, scalars.gather(excess, by_sample)[:, curved])
        weights[:, self._amplitudes] *= state.normsys.product.take(self._samples, axis=1)
