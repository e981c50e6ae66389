"""Stacked samples in bins: their rates, and the derivatives that a likelihood needs of those."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.column_groups import ColumnGroups
from bernhf.model.layout import Sample
from bernhf.model.stacked.blocks import Block, Padding, of_similar_size, scaled_products
from bernhf.model.stacked.chain import Chain, SlotSlopes
from bernhf.model.stacked.inputs import Inputs, InputState
from bernhf.model.stacked.stacks import Seconds, Stack, seconds_of
from bernhf.shapes.autodiff import Jet, lift
from bernhf.shapes.integration import shares
from bernhf.spec.nominal import at_centres


class _BinnedStack:
    """A stack in its bins, padded to some number of `points`."""

    def __init__(self, stack: Stack, points: int) -> None:
        self.stack, first, samples = stack, stack.members[0], stack.samples
        self.designs = [np.zeros((1, len(samples), len(c), points)) for c in first.coefficients]
        for k, member in enumerate(stack.members):
            kept = member.sample.channel.kept
            bins: Any = slice(len(kept)) if len(kept) == member.sample.channel.size else kept
            for design, factor in zip(self.designs, member.polynomials, strict=True):
                design[0, k][:, bins] = factor.at_bins()[:, bins]
        self._template: Jet | None = None
        self._points = points
        if stack.is_template:
            self._template = lift(np.zeros((1, len(samples), points)))
            for row, sample in zip(self._template.value[0], samples, strict=True):
                row[: sample.channel.size] = sample.nominal / (sample.total or 1)

    def _shares(self, arguments: dict[str, Any]) -> Jet:
        stack = self.stack
        if at_centres(stack.samples[0].spec):
            in_bins = stack.densities_at_centres(arguments) * np.diff(stack.edges)
        else:
            in_bins = shares(stack.shape, arguments, stack.edges)
        if missing := self._points - in_bins.value.shape[-1]:
            return in_bins.map(lambda part: np.pad(part, [(0, 0), (0, 0), (0, missing)]))
        return in_bins

    def at(self, values: Floats) -> Jet:
        """Return e in each bin, given all inputs."""
        shape = self._template or self.stack.of_shape(values, self._shares)
        return self.stack.times_polynomials(shape, values, self.designs)


class Plan:
    """The chain and the stacks for some parameters held."""

    def __init__(self, chain: Chain, points: Sequence[int]) -> None:
        self.chain = chain
        self.stacks = [
            [_BinnedStack(stack, count) for stack in block.stacks]
            for block, count in zip(chain.blocks, points, strict=True)
        ]


class BlockState(NamedTuple):
    """A block's `table`, the `scales` of its slots, and each stack's second derivatives."""

    table: Floats
    scales: Floats
    seconds: tuple[Seconds, ...]


class BinState(NamedTuple):
    """The `rates`, (batch, rows), and what their derivatives start from."""

    rates: Floats
    inputs: InputState
    blocks: tuple[BlockState, ...]
    plan: Plan


class StackedBins:
    """Each of `sums` is some samples of one channel. Rows are their unmasked bins, in turn."""

    def __init__(
        self, inputs: Inputs, sums: Sequence[Sequence[Sample]], groups: ColumnGroups
    ) -> None:
        self.inputs, self._groups = inputs, groups
        channels = [samples[0].channel for samples in sums]
        first_row = np.cumsum([0] + [len(channel.kept) for channel in channels])
        blocks = of_similar_size([channel.size for channel in channels])
        self._sums = [[sums[k] for k in block] for block in blocks]
        #: For each block, the row at each point of each channel, or -1.
        self.rows = [np.full((len(b), max(channels[k].size for k in b)), -1) for b in blocks]
        for block, rows in zip(blocks, self.rows, strict=True):
            for place, k in enumerate(block):
                rows[place, channels[k].kept] = np.arange(first_row[k], first_row[k + 1])
        self._padding = Padding(self.rows)
        self._plans: dict[frozenset[int], Plan] = {}

    def plan(self, held: Collection[int] = ()) -> Plan:
        """Return how to evaluate with some parameters held."""
        if (key := frozenset(held)) not in self._plans:
            chain = Chain(self.inputs, self._sums, self._groups, key, templates=True)
            self._plans[key] = Plan(chain, [rows.shape[1] for rows in self.rows])
        return self._plans[key]

    def footprint(self) -> int:
        """Return how many numbers the tables of one dataset take."""
        pairs = zip(self.plan().chain.blocks, self.rows, strict=True)
        return sum(block.shape[1] * rows.size for block, rows in pairs)

    def at(self, x: Floats, held: Collection[int] = ()) -> BinState:
        """Evaluate at x, (batch, parameters). Derivatives by what is `held` are left out."""
        plan, inputs = self.plan(held), self.inputs.at(x)
        values, rates, states = inputs.values, [], []
        for block, stacks, rows in zip(plan.chain.blocks, plan.stacks, self.rows, strict=True):
            table, seconds = block.zeros(len(x), rows.shape[1]), []
            for binned in stacks:
                e = binned.at(values)
                binned.stack.fill(table, e, binned.designs)
                seconds.append(seconds_of(e))
            table = block.by_channel(table)
            rates.append(block.amplitudes(values) @ table)
            states.append(BlockState(table, block.scales(values), tuple(seconds)))
        return BinState(self._padding.rows(rates), inputs, tuple(states), plan)

    def first_derivatives(self, state: BinState) -> SlotSlopes:
        """Return the first derivatives that the other methods start from."""
        return state.plan.chain.slopes(state.inputs)

    def gradient(self, state: BinState, slopes: SlotSlopes, residual: Floats) -> Floats:
        """Return sum r d(rate), (batch, global parameters)."""
        pairs = zip(state.blocks, self._padding.padded(residual), strict=True)
        by_slot = [np.matvec(block.table, r) * block.scales for block, r in pairs]
        return state.plan.chain.gradient(slopes, by_slot)

    def change(self, state: BinState, slopes: SlotSlopes, step: Floats) -> Floats:
        """Return the first-order change of the rates over a step."""
        pairs = zip(state.blocks, state.plan.chain.change(slopes, step), strict=True)
        return self._padding.rows([(move * b.scales)[:, :, None] @ b.table for b, move in pairs])

    def hessian(
        self, state: BinState, slopes: SlotSlopes, weight: Floats | None, residual: Floats | None
    ) -> Floats:
        """Return sum [w d(rate) d(rate) + r d2(rate)] as a stack. Either part may be left out."""
        second: list[Any] = [0.0] * len(state.blocks)
        for k, w in enumerate(() if weight is None else self._padding.padded(weight)):
            table, scales, _ = state.blocks[k]
            second[k] = scaled_products((table * w[:, :, None]) @ table.mT, scales)
        first = []
        for k, r in enumerate(() if residual is None else self._padding.padded(residual)):
            block, (table, scales, _) = state.plan.chain.blocks[k], state.blocks[k]
            half = _summed_seconds(block, state.plan.stacks[k], state.blocks[k], r)
            sums = np.matvec(table, r)
            second[k] = second[k] + block.curvature(scales, sums, half)
            first.append(sums * scales)
        return state.plan.chain.hessian(state.inputs, slopes, second, first or None)


def _summed_seconds(
    block: Block, stacks: list[_BinnedStack], state: BlockState, residual: Floats
) -> Floats:
    half = block.zeros(len(state.table), block.shape[1])
    for binned, seconds in zip(stacks, state.seconds, strict=True):
        if seconds:
            stack = binned.stack
            stack.add_seconds(half, seconds, binned.designs, residual[:, stack.channels])
    return half
