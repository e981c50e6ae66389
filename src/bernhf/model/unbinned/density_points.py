"""The points at which an unbinned density is kept at or above zero.

Where a factor may be negative, they cover the range evenly, and closely wherever a formula has
features. A peak whose position or width is free then carries its own points along with it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.model.stacked.blocks import Block
from bernhf.model.stacked.inputs import ZERO
from bernhf.model.stacked.stacks import padded_rows
from bernhf.model.unbinned.density import Density
from bernhf.shapes.autodiff import plain

#: How many points cover the range evenly.
EVEN_POINTS = 257
#: A polynomial has its own rule against being negative, which a fit takes up only if it must.
#: Until then, every so many of the even points keep the likelihood bounded.
_EVERY_FOR_POLYNOMIALS = 4
#: In units of a peak's width: out to 5, and so close at the top that it is missed by under 1e-4.
_AROUND_A_PEAK = 0.5 * np.sinh(np.linspace(-3, 3, 161))
#: The step, in a peak's widths, over which differences give the density's slope to 1e-8.
_STEP = 1e-4


def subdivided(marks: Floats, parts: int) -> Floats:
    """Return the marks, with each gap between them cut into equal parts."""
    return np.interp(np.arange(parts * (len(marks) - 1) + 1) / parts, np.arange(len(marks)), marks)


def _functions_may_subtract(density: Density) -> bool:
    """Say whether a function has a parameter that is free to take it below 0."""
    shaping = {i for formula in density.formulas for i in formula.indices}
    scaling = {i for function in density.functions for i in function.indices}
    return not density.parameters.is_constrained[list(scaling - shaping)].all()


class PositivityPoints:
    """One channel's points: those of its `carriers`, which are samples, and then the `still`."""

    def __init__(self, density: Density, start: Floats, negative_factors: bool) -> None:
        self._density, self.still, self.carriers = density, np.empty(0), list[int]()
        even = np.linspace(*density.edges, EVEN_POINTS)
        if negative_factors or _functions_may_subtract(density):
            formulas = density.formulas
            self.carriers = [
                k
                for k, f in enumerate(formulas)
                if f.indices_of([f.shape.location, *f.shape.widths])
            ]
            nodes = density.nodes(start)[0][0]
            peaks = sum(formula.shape.location is not None for formula in formulas)
            all_carried = peaks and peaks == len(self.carriers)
            self.still = np.union1d(
                even, nodes[::2] if all_carried else subdivided(np.unique(nodes), 12)
            )
        elif any(not factor.exponential for factor in density.factors):
            self.still = even[::_EVERY_FOR_POLYNOMIALS]

    def __len__(self) -> int:
        return len(self.still) + len(self.carriers) * len(_AROUND_A_PEAK)

    def positions(self, x: Floats) -> Floats:
        """Return all points, at one x of (1, parameters)."""
        carried = []
        for formula in (self._density.formulas[k] for k in self.carriers):
            arguments = formula.numbers(x)
            location = plain(arguments[formula.shape.location or ""])
            carried.append(location + formula.shape.width(arguments) * _AROUND_A_PEAK)
        return np.concatenate([*carried, self.still]).clip(*self._density.edges)


class PointState(NamedTuple):
    """The density at a block's points, and its `jacobian`: (batch, channels, slots, points).

    The `table` and each stack's `seconds` and `designs` are for points that stand still. If some
    move, `motion` has their derivatives by slots, `along` the Jacobian's slope along the axis, and
    `bend` the density's curvature.
    """

    density: Floats
    jacobian: Floats
    table: Floats
    seconds: tuple
    designs: tuple
    motion: Floats | None = None
    along: Floats | None = None
    bend: Floats | None = None


def rows_of(channels: Sequence[PositivityPoints], first_rows: Sequence[int]) -> Ints:
    """Return the row of each point of a block's channels, or -1, given each channel's first."""
    moving = [len(points) - len(points.still) for points in channels]
    n_moving = max(moving)
    rows = np.full((len(channels), n_moving + max(len(p.still) for p in channels)), -1)
    for row, points, count, first in zip(rows, channels, moving, first_rows, strict=True):
        row[:count] = first + np.arange(count)
        row[n_moving : n_moving + len(points.still)] = first + np.arange(count, len(points))
    return rows


class BlockPoints:
    """The points of a block's channels. A moving point is a weighted sum of some inputs."""

    def __init__(self, block: Block, channels: Sequence[PositivityPoints]) -> None:
        self._block = block
        ends = np.array([members[0].sample.channel.edges[0] for members in block.channels])
        self._lo, self._hi = ends[:, :1], ends[:, 1:]
        self._still = padded_rows([points.still for points in channels], ends[:, 0].tolist())[None]
        self.n_moving = max(len(points) - len(points.still) for points in channels)
        parts: list[
            list[tuple[int, int, float]]
        ] = []  # an input, its carrier, its share of a width
        for members, points in zip(block.channels, channels, strict=True):
            parts.append([])
            for place, member in enumerate(members[k] for k in points.carriers):
                assert member.formula is not None
                shape = member.formula.shape
                inputs = dict(zip(shape.keys, member.arguments, strict=True))
                parts[-1].append((inputs[shape.location or ""], place, 0.0))
                parts[-1] += [(inputs[key], place, share) for key, share in shape.widths.items()]
        self._inputs = np.full((len(parts), max(map(len, parts))), ZERO)
        self._weights, self._steps = np.zeros((2, *self._inputs.shape, self.n_moving))
        for channel, terms in enumerate(parts):
            for k, (index, place, share) in enumerate(terms):
                span = slice(place * len(_AROUND_A_PEAK), (place + 1) * len(_AROUND_A_PEAK))
                self._inputs[channel, k] = index
                self._weights[channel, k, span] = share * _AROUND_A_PEAK if share else 1
                self._steps[channel, k, span] = share * _STEP
        self._motion = (block.inputs[:, :, None] == self._inputs[:, None]) @ self._weights

    def at(self, values: Floats, tabulate: Callable[[Floats], tuple]) -> PointState:
        """Evaluate, given all inputs, and what gives a table, seconds and designs at points."""
        amplitudes, scales = self._block.amplitudes(values), self._block.scales(values)[..., None]
        if not self.n_moving:
            table, seconds, designs = tabulate(self._still)
            return PointState(
                (amplitudes @ table)[:, :, 0], table * scales, table, seconds, designs
            )
        inputs, n = values.take(self._inputs, axis=1)[:, :, None], self.n_moving
        wanted = (inputs @ self._weights)[:, :, 0]
        moving = wanted.clip(self._lo, self._hi)
        inside = moving == wanted
        step = np.where(inside, (moving + (inputs @ self._steps)[:, :, 0]) - moving, 0)
        still = np.broadcast_to(self._still, (len(values), *self._still.shape[1:]))
        table, seconds, designs = tabulate(np.concatenate([moving, still], axis=2))
        beside = tabulate(
            np.concatenate([moving - step, moving + step], axis=2).clip(self._lo, self._hi)
        )[0]
        inside &= (moving - step >= self._lo) & (moving + step <= self._hi) & (step > 0)
        per_step = (inside / np.where(inside, step, 1))[:, :, None]
        along = (beside[..., n:] - beside[..., :n]) * (per_step / 2)
        bend = amplitudes @ (beside[..., n:] + beside[..., :n] - 2 * table[..., :n]) * per_step**2
        jacobian, motion = table * scales, self._motion * inside[:, :, None]
        jacobian[..., :n] += (amplitudes @ along) * motion
        density = (amplitudes @ table)[:, :, 0]
        return PointState(density, jacobian, table, seconds, designs, motion, along * scales, bend)

    def curvature_of_motion(self, state: PointState, residual: Floats) -> Floats | float:
        """Return what the points' motion adds to sum r d2f, (batch, channels, slots, slots)."""
        if state.motion is None or state.along is None or state.bend is None:
            return 0.0
        weighted = state.motion * residual[:, :, None, : self.n_moving]
        half = (state.along + state.bend / 2 * state.motion) @ weighted.mT
        return half + half.mT
