"""The terms of -ln L that need formulas as curves, for all channels at once.

    extended channel:  total - sum ln f(x_i) + ln N!
    plain channel:     N ln total - sum ln f(x_i)

Formulas are normalised over the whole range, and `total` is the integral of f outside any masks.
A weight multiplies its event's term, and N is the sum of weights.

Formulas that are taken at the centres of bins have such a term too. Their yields in the bins do not
add up to their integral, and it is the integral that the likelihood has as the expected number.
So the difference is the `total` of an extended channel that has no events.

Where a negative factor could make f negative, f is also evaluated at the positivity points. These
are rows of the likelihood, which the fit keeps at or above zero exactly as it does empty bins.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from bernhf.arrays import Bools, Floats
from bernhf.model.column_groups import ColumnGroups
from bernhf.model.data import Events
from bernhf.model.layout import Layout, Sample
from bernhf.model.norm_factors import Scalars
from bernhf.model.parameters import Parameters
from bernhf.model.polynomials import Factor
from bernhf.model.stacked.blocks import Block, Padding, joined, of_similar_size, scaled_products
from bernhf.model.stacked.chain import Chain, SlotSlopes
from bernhf.model.stacked.inputs import Inputs, InputState
from bernhf.model.stacked.stacks import Designs, padded_rows, seconds_of
from bernhf.model.unbinned.channel import Unbinned
from bernhf.model.unbinned.density import Density
from bernhf.model.unbinned.density_points import BlockPoints, PointState, rows_of
from bernhf.model.unbinned.totals import Curves, CurveStack
from bernhf.shapes.autodiff import Jet
from bernhf.spec.nominal import at_centres

#: Events are worked on in pieces that fit the cache: this many over all of a batch and a block,
#: but in runs that are long enough for NumPy's loops.
_PIECE, _SHORTEST_RUN = 8192, 128
#: What stays the same at the events is kept between evaluations, for up to this many events.
_MOST_REMEMBERED = 1_000_000
#: A density below this is 0.
_NO_DENSITY = 1e-90


class BlockEvents(NamedTuple):
    """A block's events, (batch, channels, most), their `number`, and a `typical` density."""

    x: Floats
    weight: Floats
    number: Floats
    typical: Floats


class BlockTerm(NamedTuple):
    """A block's term and its derivatives by slots, all by channel.

    `scoring` is a stand-in for the Hessian that is never negative, and `excess` the expected
    number of events over the observed one.
    """

    value: Floats
    gradient: Floats
    hessian: Floats
    scoring: Floats
    excess: Floats
    points: PointState | None


class TermState(NamedTuple):
    """The sum of all terms; each unbinned channel's `excess`; f at the positivity points."""

    value: Floats
    excess: Floats
    rates: Floats
    inputs: InputState
    slopes: SlotSlopes
    blocks: tuple[BlockTerm, ...]
    plan: "_Plan"


class _Remembered:
    """Results for the pieces of an array of points, while that and some `source` stay the same."""

    def __init__(self) -> None:
        self._valid_for: tuple[Any, Any, int] = None, None, 0
        self._pieces: dict[int, Any] = {}

    def get(self, x: Floats, source: Any, piece: slice, make: Callable[[], Any]) -> Any:
        if x.size > _MOST_REMEMBERED:
            return make()
        last_x, last_source, length = self._valid_for
        if x is not last_x or source is not last_source or piece.stop - piece.start != length:
            self._valid_for, self._pieces = (x, source, piece.stop - piece.start), {}
        if piece.start not in self._pieces:
            self._pieces[piece.start] = make()
        return self._pieces[piece.start]


class _StackAtPoints:
    """A stack at one kind of points. Its designs, and shapes that are held, are worked out once."""

    def __init__(self, curves: CurveStack) -> None:
        self._curves, self._designs, self._shapes = curves, _Remembered(), _Remembered()

    def at(self, curves: Curves, values: Floats, x: Floats, piece: slice) -> tuple[Jet, Designs]:
        stack = self._curves.stack
        points = x[:, stack.channels, piece]
        designs = self._designs.get(x, None, piece, partial(self._curves.designs, points))
        shapes = partial(self._curves.shapes, curves, points)
        shape = shapes() if stack.has_free_shape else self._shapes.get(x, curves, piece, shapes)
        return stack.times_polynomials(shape, values, designs), designs


class _BlockPlan:
    """One block's term. `channels` is empty if it has formulas at the centres of bins."""

    def __init__(self, block: Block, channels: Sequence[Unbinned]) -> None:
        self.block, self._stacks = block, list(map(CurveStack, block.stacks))
        self._event_stacks = list(map(_StackAtPoints, self._stacks))
        self._point_stacks = list(map(_StackAtPoints, self._stacks))
        self._plain = np.array([not channel.extended for channel in channels], dtype=bool)
        points = [channel.positivity_points for channel in channels]
        self.points = BlockPoints(block, points) if any(map(len, points)) else None

    def _tabulate(
        self,
        stacks: list[_StackAtPoints],
        curves: list[Curves],
        values: Floats,
        x: Floats,
        piece: slice | None = None,
    ) -> tuple[Floats, tuple[Any, ...], tuple[Any, ...]]:
        """Return the table at some of x, (batch, channels, points), and each stack's rest."""
        piece = piece or slice(0, x.shape[2])
        batch = max(len(values), len(x))
        table, seconds, designs = self.block.zeros(batch, x[:, :, piece].shape[2]), [], []
        for at_points, stack, curve in zip(stacks, self.block.stacks, curves, strict=True):
            e, design = at_points.at(curve, values, x, piece)
            stack.fill(table, e, design)
            seconds.append(seconds_of(e))
            designs.append(tuple(design))
        return self.block.by_channel(table), tuple(seconds), tuple(designs)

    def add_seconds(self, half: Floats, seconds: Any, designs: Any, weights: Floats) -> None:
        """Add each stack's second derivatives, summed with (batch, channels, points)."""
        for stack, second, design in zip(self.block.stacks, seconds, designs, strict=True):
            if second:
                stack.add_seconds(half, second, design, weights[:, stack.channels])

    def _at_events(
        self, curves: list[Curves], values: Floats, events: BlockEvents
    ) -> Iterator[tuple[Floats, Floats, tuple[Floats, Any, Any]]]:
        """Yield, for each piece of the events, their weights, f, and what `_tabulate` gives."""
        amplitudes = self.block.amplitudes(values)
        step = max(_PIECE // (max(len(values), len(events.x)) * self.block.shape[0]), _SHORTEST_RUN)
        for piece in (slice(k, k + step) for k in range(0, events.x.shape[2], step)):
            tabulated = self._tabulate(self._event_stacks, curves, values, events.x, piece)
            f, weight = (amplitudes @ tabulated[0])[:, :, 0], events.weight[:, :, piece]
            if not np.minimum.reduce(f, axis=None) > _NO_DENSITY:
                f = np.where(
                    weight != 0, np.where(f > _NO_DENSITY, f, 0), events.typical[:, :, None]
                )
            yield weight, f, tabulated

    def _event_sums(
        self, curves: list[Curves], values: Floats, events: BlockEvents
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Return the sums of ln(f/typical), of the table and the seconds over f, and of squares."""
        batch, (channels, slots) = len(values), self.block.shape
        logs, sums = np.zeros((batch, channels)), np.zeros((batch, channels, slots))
        half, products = self.block.zeros(batch, slots), np.zeros((batch, channels, slots, slots))
        for weight, f, (table, seconds, designs) in self._at_events(curves, values, events):
            ratio = weight / f
            logs += np.vecdot(np.log(f / events.typical[:, :, None]), weight)
            sums += np.matvec(table, ratio)
            self.add_seconds(half, seconds, designs, ratio)
            products += (table * (ratio / f)[:, :, None]) @ table.mT
        return logs, sums, half, products

    def _totals(self, curves: list[Curves], values: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each channel's total, and the integrals of the table and of the seconds."""
        block, batch = self.block, len(values)
        sums, half = block.zeros(batch), block.zeros(batch, block.shape[1])
        for stack, curve in zip(self._stacks, curves, strict=True):
            stack.add_totals(sums, half, curve, values)
        sums = block.by_channel(sums)
        return np.vecdot(block.amplitudes(values)[:, :, 0], sums), sums, half

    def _value(self, total: Floats, count: Floats, logs: Any) -> Floats:
        if not self._plain.any():
            return total - count - logs
        return (
            np.where(self._plain, xlogy(count, total / np.maximum(count, 1)), total - count) - logs
        )

    def density(self, values: Floats, points: Floats) -> Floats:
        """Return f at (1, channels, points), given all inputs."""
        f = np.zeros((len(values), self.block.shape[0], points.shape[2]))
        for curves in self._stacks:
            stack, at = curves.stack, points[:, curves.stack.channels]
            e = stack.times_polynomials(
                curves.shapes(curves.curves(values), at), values, curves.designs(at)
            )
            amplitudes = values[:, [member.amplitude for member in stack.members], None]
            channels: Any = slice(None), stack.channels
            np.add.at(f, channels, np.where(amplitudes, amplitudes * e.value, 0))
        return f

    def value(self, values: Floats, events: BlockEvents) -> Floats:
        """Return each channel's term with no derivatives, given all inputs."""
        curves, typical = (
            [stack.curves(values) for stack in self._stacks],
            events.typical[..., None],
        )
        pieces = self._at_events(curves, values, events)
        logs = sum(np.vecdot(np.log(f / typical), weight) for weight, f, _ in pieces)
        return self._value(self._totals(curves, values)[0], events.number, logs)

    def at(self, values: Floats, events: BlockEvents) -> BlockTerm:
        """Evaluate everything in one pass over the events, given all inputs."""
        block, count = self.block, events.number
        curves, scales = [stack.curves(values) for stack in self._stacks], block.scales(values)
        total, totals, total_half = self._totals(curves, values)
        logs, sums, half, products = self._event_sums(curves, values, events)
        excess, products = total / np.maximum(count, 1), scaled_products(products, scales)
        value, scoring = self._value(total, count, logs), products * excess[:, :, None, None]
        if self._plain.any():  # N ln total weighs the total's derivatives, and adds their products
            plain = self._plain[:, None, None]
            mean = np.where(plain[..., 0], totals * scales / total[:, :, None], 0)[..., None]
            centre, mixed = (
                mean * mean.mT * count[:, :, None, None],
                mean * (sums * scales)[:, :, None],
            )
            scoring = np.where(plain, products + centre - mixed - mixed.mT, scoring)
            products = products - centre
            weight, excess = (
                np.where(self._plain, count / total, 1),
                np.where(self._plain, 1, excess),
            )
            totals = totals * weight[:, :, None]
            block.by_channel(total_half)[...] *= weight[:, :, None, None]
        sums = totals - sums
        hessian = products + block.curvature(scales, sums, total_half - half)
        tabulate = partial(self._tabulate, self._point_stacks, curves, values)
        points = self.points.at(values, tabulate) if self.points else None
        return BlockTerm(value, sums * scales, hessian, scoring, excess, points)


class _Plan:
    """The chain and the blocks for some parameters held."""

    def __init__(self, chain: Chain, channels: Sequence[Sequence[Unbinned]]) -> None:
        self.chain, self.blocks = chain, list(map(_BlockPlan, chain.blocks, channels))


class Terms:
    """`centred` has, for each binned channel with any, the formulas taken at its centres."""

    def __init__(
        self,
        inputs: Inputs,
        unbinned: Sequence[Unbinned],
        centred: Sequence[Sequence[Sample]],
        groups: ColumnGroups,
    ) -> None:
        self._inputs, self._groups, self.unbinned = inputs, groups, list(unbinned)
        formulas = (member.formula for member in inputs.of.values())
        #: The parameters of the shapes.
        self.in_shapes = {i for formula in formulas if formula for i in formula.indices}
        self._places = of_similar_size([term.channel.n_events for term in unbinned])
        self._channels = [[unbinned[k] for k in block] for block in self._places]
        self._samples: list[Any] = [[t.density.samples for t in block] for block in self._channels]
        first_rows = np.cumsum([0] + [len(term.positivity_points) for term in unbinned])
        #: The number of positivity points.
        self.n_rows = int(first_rows[-1])
        rows = [
            rows_of([term.positivity_points for term in block], first_rows[places].tolist())
            for block, places in zip(self._channels, self._places, strict=True)
        ]
        self._with_points = [k for k, block in enumerate(rows) if block.size]
        self._padding = Padding([rows[k] for k in self._with_points])
        for block in of_similar_size([samples[0].channel.size for samples in centred]):
            self._samples.append([centred[k] for k in block])
            self._channels.append([])
        self._plans: dict[frozenset[int], _Plan] = {}

    def _plan(self, held: Collection[int]) -> _Plan:
        if (key := frozenset(held)) not in self._plans:
            chain = Chain(self._inputs, self._samples, self._groups, key, templates=False)
            self._plans[key] = _Plan(chain, self._channels)
        return self._plans[key]

    def footprint(self, events: Sequence[Events]) -> int:
        """Return roughly how many numbers one dataset like these takes at a time."""
        chain, size = self._plan(()).chain, 0
        for k, block in enumerate(chain.blocks):
            lists = [events[place] for place in self._places[k]] if self._channels[k] else []
            points = min(max((seen.x.shape[1] for seen in lists), default=_PIECE), _SHORTEST_RUN)
            size += block.inputs.size * (points + block.shape[1] + chain.columns.width)
        return size

    def of_events(self, x: Floats, events: tuple[BlockEvents, ...]) -> Floats:
        """Return the sum of the unbinned channels' terms at one point, for a batch of datasets."""
        plan, values = self._plan(self.in_shapes), self._inputs.at(x).values
        pairs = zip(plan.blocks[: len(self._places)], events, strict=False)
        return joined([block.value(values, seen) for block, seen in pairs]).sum(axis=1)

    def densities(
        self, x: Floats, places: Sequence[Floats], without: Collection[int]
    ) -> list[Floats]:
        """Return each unbinned channel's f, (batch, places), `without` some samples."""
        plan, values = self._plan(self.in_shapes), self._inputs.at(x).values
        values[:, [self._inputs.of[k].amplitude for k in without if k in self._inputs.of]] = 0
        by_channel: dict[int, Floats] = {}
        for block, channels in zip(plan.blocks, self._places, strict=False):
            f = block.density(values, padded_rows([places[k] for k in channels])[None])
            by_channel |= {k: f[:, line, : len(places[k])] for line, k in enumerate(channels)}
        return [by_channel[k] for k in range(len(places))]

    def prepare(self, events: Sequence[Events] | None) -> tuple[BlockEvents, ...]:
        """Lay out a batch of datasets, given each unbinned channel's events, or with none."""
        prepared = []
        for k, samples in enumerate(self._samples):
            ends = np.array([members[0].channel.edges[0][[0, -1]] for members in samples])
            lists = (
                [events[place] for place in self._places[k]] if events and self._channels[k] else []
            )
            batch, most = (
                max((seen.x.shape[axis] for seen in lists), default=1 - axis) for axis in (0, 1)
            )
            x, weight = np.empty((batch, len(samples), most)), np.zeros((batch, len(samples), most))
            for channel, seen in enumerate(lists):
                count = seen.x.shape[1]
                x[:, channel, :count], weight[:, channel, :count] = seen.x, seen.weight
                x[:, channel, count:] = ends[channel].mean()
            number = weight.sum(axis=2)
            prepared.append(
                BlockEvents(x, weight, number, np.maximum(number, 1) / np.diff(ends)[:, 0])
            )
        return tuple(prepared)

    def at(
        self, x: Floats, events: tuple[BlockEvents, ...], held: Collection[int] = ()
    ) -> TermState:
        """Evaluate at x, (batch, parameters). Derivatives by what is `held` are left out."""
        plan, inputs = self._plan(held), self._inputs.at(x)
        pairs = zip(plan.blocks, events, strict=True)
        blocks = tuple(block.at(inputs.values, seen) for block, seen in pairs)
        none = np.empty((len(x), 0))
        at_points = [block.points.density for block in blocks if block.points]
        return TermState(
            value=joined([block.value for block in blocks]).sum(axis=1),
            excess=joined([none, *(block.excess for block in blocks[: len(self._places)])]),
            rates=self._padding.rows(at_points) if at_points else none,
            inputs=inputs,
            slopes=plan.chain.slopes(inputs),
            blocks=blocks,
            plan=plan,
        )

    def _at_points(self, state: TermState, by_row: Floats) -> list[tuple[int, Any, Floats]]:
        """Return each block that has positivity points, its state there, and its rows."""
        parts = zip(self._with_points, self._padding.padded(by_row), strict=True)
        return [(k, state.blocks[k].points, part) for k, part in parts]

    def gradient(self, state: TermState, residual: Floats, *, with_terms: bool) -> Floats:
        """Return sum r df over the positivity points, and if asked the gradient of the terms."""
        by_slot = [
            block.gradient if with_terms else np.zeros_like(block.gradient)
            for block in state.blocks
        ]
        for k, points, r in self._at_points(state, residual):
            by_slot[k] = by_slot[k] + np.matvec(points.jacobian, r)
        return state.plan.chain.gradient(state.slopes, by_slot)

    def change(self, state: TermState, step: Floats) -> Floats:
        """Return the first-order change of f at the positivity points over a step."""
        if not self.n_rows:
            return state.rates
        pairs = zip(state.blocks, state.plan.chain.change(state.slopes, step), strict=True)
        return self._padding.rows(
            [move[:, :, None] @ b.points.jacobian for b, move in pairs if b.points]
        )

    def hessian(
        self, state: TermState, weight: Floats, residual: Floats | None, use_scoring: Bools | None
    ) -> Floats:
        """Return a stack: the terms' Hessian, and sum [w df df + r d2f] over the positivity points.

        With no `residual` it has the scoring matrix instead, as have members that `use_scoring`.
        """
        second = [block.scoring if residual is None else block.hessian for block in state.blocks]
        first = [block.gradient for block in state.blocks]
        if residual is not None and use_scoring is not None and np.count_nonzero(use_scoring):
            scored = use_scoring[:, None, None]
            second = [
                np.where(scored[..., None], block.scoring, block.hessian) for block in state.blocks
            ]
            first = [np.where(scored, 0, gradient) for gradient in first]
        for k, points, w in self._at_points(state, weight):
            second[k] = second[k] + (points.jacobian * w[:, :, None]) @ points.jacobian.mT
        for k, points, r in () if residual is None else self._at_points(state, residual):
            plan = state.plan.blocks[k]
            assert plan.points is not None
            half, scales = (
                plan.block.zeros(len(state.value), plan.block.shape[1]),
                plan.block.scales(state.inputs.values),
            )
            plan.add_seconds(half, points.seconds, points.designs, r)
            second[k] += plan.block.curvature(scales, np.matvec(points.table, r), half)
            second[k] += plan.points.curvature_of_motion(points, r)
            first[k] = first[k] + np.matvec(points.jacobian, r)
        return state.plan.chain.hessian(
            state.inputs, state.slopes, second, None if residual is None else first
        )

    def excess_variance(self, x: Floats, state: TermState, events: Sequence[Events]) -> Floats:
        """Return a stack: by how much the gradient's variance exceeds the Hessian.

        In a channel with weighted events that variance is sum w^2 s s^T, where s is the gradient
        of the log of an event's density. It is the scoring matrix for squared weights, less the
        `excess`. Other channels add nothing.
        """
        squares = self.at(x, self.prepare([Events(seen.x, seen.weight**2) for seen in events]))
        second, first = [], []
        for k, (block, squared) in enumerate(zip(state.blocks, squares.blocks, strict=True)):
            places = self._places[k] if self._channels[k] else []
            weighted = np.array([events[place].weighted for place in places] or [False])[:, None]
            variance = squared.scoring / squared.excess[:, :, None, None]
            second.append(np.where(weighted[..., None], variance - block.hessian, 0))
            first.append(np.where(weighted, -block.gradient, 0))
        return state.plan.chain.hessian(state.inputs, state.slopes, second, first)


def terms_of(
    layout: Layout,
    parameters: Parameters,
    scalars: Scalars,
    factors: list[Factor],
    groups: ColumnGroups,
    negative_factors: bool,
) -> Terms | None:
    """Return a model's terms, if it has any."""
    by_channel, polynomials = defaultdict(list), defaultdict(list)
    for sample in layout.samples:
        if sample.channel.unbinned or (at_centres(sample.spec) and len(sample.channel.kept)):
            by_channel[sample.channel.name].append(sample)
    if not by_channel:
        return None
    for factor in factors:
        polynomials[factor.sample.channel.name].append(factor)
    unbinned = [
        Unbinned(
            Density(samples, parameters, scalars, polynomials[name]),
            parameters.start[None],
            negative_factors,
        )
        for name, samples in by_channel.items()
        if samples[0].channel.unbinned
    ]
    binned = [samples for samples in by_channel.values() if not samples[0].channel.unbinned]
    inputs = Inputs(
        [s for samples in by_channel.values() for s in samples], parameters, scalars, factors
    )
    return Terms(inputs, unbinned, binned, groups)
