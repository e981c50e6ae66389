"""Blocks: channels of about one size, side by side as (batch, channels, slots, points)."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.model.stacked.inputs import ONE, ZERO, SampleInputs
from bernhf.model.stacked.stacks import Stack, form_of

#: A block may be padded with this many points, which cost as much as the calls of a further block,
#: and with this share of its real ones.
_FREE_PADDING, _PADDED_SHARE = 2000, 0.15


def of_similar_size(sizes: Sequence[int]) -> list[list[int]]:
    """Deal channels into blocks, given their numbers of points. Each block keeps their order."""
    blocks: list[list[int]] = []
    real = longest = 0
    for channel in sorted(range(len(sizes)), key=lambda k: -sizes[k]):
        real += sizes[channel]
        if (
            not blocks
            or longest * (len(blocks[-1]) + 1) > (1 + _PADDED_SHARE) * real + _FREE_PADDING
        ):
            blocks.append([])
            real = longest = sizes[channel]
        blocks[-1].append(channel)
    return list(map(sorted, blocks))


class Padding:
    """Takes a vector of rows to the blocks' padded arrays, (batch, channels, points), and back.

    Each of `rows` is (channels, points), and has the row at each point, or -1 if there is none.
    """

    def __init__(self, rows: Sequence[Ints]) -> None:
        self._shapes = [block.shape for block in rows]
        self._ends = np.cumsum([0] + [block.size for block in rows]).tolist()
        self._row = np.concatenate([np.empty(0, np.intp), *(block.ravel() for block in rows)])
        used = np.flatnonzero(self._row >= 0)
        self._point = used[np.argsort(self._row[used])]
        self._in_order = np.array_equal(self._row, np.arange(len(self._row)))

    def padded(self, by_row: Floats) -> list[Floats]:
        """Return an array for each block, with 0 at the points that have no row."""
        if not self._in_order:
            by_row = np.concatenate([by_row, np.zeros((len(by_row), 1))], axis=1).take(
                self._row, axis=1
            )
        spans = zip(self._ends, self._ends[1:], self._shapes, strict=False)
        return [by_row[:, start:stop].reshape(len(by_row), *shape) for start, stop, shape in spans]

    def rows(self, by_block: Sequence[Floats]) -> Floats:
        """Return (batch, rows)."""
        flat = joined(by_block)
        return flat if self._in_order else flat.take(self._point, axis=1)


def joined(by_block: Sequence[Floats]) -> Floats:
    """Take an array of (batch, ...) for each block to one of (batch, all their elements)."""
    flat = [block.reshape(len(block), -1) for block in by_block]
    return flat[0] if len(flat) == 1 else np.concatenate(flat, axis=1)


class Block:
    """Some channels, each given as its samples. `varies` marks the inputs that have slopes.

    `inputs`, (channels, slots), has the input in each slot. A block's `table` has, in each slot,
    the derivative of the rate by that input, but for the factor in `scales`.
    """

    def __init__(self, channels: list[list[SampleInputs]], varies: Bools, templates: bool) -> None:
        self.channels = channels
        slots: list[list[tuple[int, int]]] = []  # each slot's input, and its sample's first slot
        forms = defaultdict(list)
        for place, members in enumerate(channels):
            slots.append([])
            for member in members:
                first = len(slots[-1])
                forms[form_of(member, varies, templates)].append((member, place, first))
                free = (argument for argument in member.arguments if varies[argument])
                coefficients = (index for group in member.coefficients for index in group)
                slots[-1] += [(index, first) for index in (member.amplitude, *free, *coefficients)]
        self.shape = len(channels), (width := max(map(len, slots)))
        padded = [row + [(ZERO, k) for k in range(len(row), width)] for row in slots]
        self.inputs, first = np.moveaxis(np.array(padded, np.intp), 2, 0)
        is_amplitude = first == np.arange(width)
        self._amplitudes = np.where(is_amplitude, self.inputs, ZERO)[:, None]
        self._scales = np.where(is_amplitude, ONE, np.take_along_axis(self.inputs, first, axis=1))
        channel, slot = np.nonzero(~is_amplitude)
        #: The lines that are no amplitude's, and their flat places in its row of a half matrix.
        self._others = channel * width + slot
        self._mixed = (channel * width + first[channel, slot]) * width + slot
        self.stacks = []
        for alike in forms.values():
            stacked, places, firsts = zip(*alike, strict=True)
            self.stacks.append(
                Stack(
                    list(stacked),
                    varies,
                    np.array(places),
                    np.array(firsts),
                    width,
                    templates=templates,
                )
            )

    def amplitudes(self, values: Floats) -> Floats:
        """Return what takes a table to the rates, (batch, channels, 1, slots)."""
        return values.take(self._amplitudes, axis=1)

    def scales(self, values: Floats) -> Floats:
        """Return each slot's sample's amplitude, or 1 in that one's own slot."""
        return values.take(self._scales, axis=1)

    def zeros(self, batch: int, *more: int) -> Floats:
        """Return (batch, lines, ...), for stacks to add to."""
        return np.zeros((batch, self.shape[0] * self.shape[1], *more))

    def by_channel(self, by_line: Floats) -> Floats:
        """Take (batch, lines, ...) to (batch, channels, slots, ...)."""
        return by_line.reshape(len(by_line), *self.shape, *by_line.shape[2:])

    def curvature(self, scales: Floats, sums: Floats, half: Floats) -> Floats:
        """Return sum r d2(rate) by slots, (batch, channels, slots, slots). It overwrites `half`.

        `sums` is the table, and `half` the stacks' second derivatives, summed with the same r.
        """
        batch = len(half)
        half.reshape(batch, -1)[:, self._mixed] = sums.reshape(batch, -1).take(self._others, axis=1)
        half = self.by_channel(half) * scales[..., None]
        return half + half.mT


def scaled_products(products: Floats, scales: Floats) -> Floats:
    """Take sums of products of a table's lines to those of the derivatives by slots."""
    return products * (scales[..., None] * scales[..., None, :])
