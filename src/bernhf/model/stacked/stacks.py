"""Samples of one form, evaluated together as arrays of (batch, samples, points).

Jets here are keyed by a sample's own few variables: first the free arguments of its shape, then the
value of each polynomial. A derivative by a polynomial's value, times its design, gives those by
all its coefficients. So nothing here grows with the model's parameters or a polynomial's order.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.model.stacked.inputs import SampleInputs
from bernhf.shapes import integration
from bernhf.shapes.autodiff import Jet, exp, plain
from bernhf.shapes.quadrature import local_origin, measured_from
from bernhf.spec.nominal import at_centres

#: For each polynomial, its design at some points: (batch or 1, samples, coefficients, points).
Designs = Sequence[Floats]
#: A jet's second derivatives as plain tuples, from which members of a batch can be taken.
Seconds = tuple[tuple[int, int, Floats], ...]


def _is_template(member: SampleInputs, templates: bool) -> bool:
    return member.formula is None or (templates and not member.formula.indices)


def form_of(member: SampleInputs, varies: Bools, templates: bool) -> Hashable:
    """Return what the samples of a stack have in common. `varies` marks inputs that have slopes.

    With `templates`, a formula that has no parameters counts as a template.
    """
    polynomials = tuple(
        (len(f.weighted), f.exponential, () if templates else (f.orders, *f.coordinates))
        for f in member.polynomials
    )
    if (formula := member.formula) is None or _is_template(member, templates):
        return None, polynomials
    free = tuple(varies[member.arguments].tolist())
    return formula.shape.form or formula.shape, free, at_centres(member.sample.spec), polynomials


def _selector(indices: Ints) -> Any:
    """Return a slice for evenly rising indices, since that is much the quicker."""
    first, last = indices[[0, -1]].tolist()
    step = max((last - first) // max(len(indices) - 1, 1), 1)
    return (
        slice(first, last + 1, step)
        if indices.tolist() == [*range(first, last + 1, step)]
        else indices
    )


def padded_rows(rows: Sequence[Floats], fill: Sequence[float] | None = None) -> Floats:
    """Stack rows of different lengths, each padded with its `fill`, or with its last value."""
    out = np.empty((len(rows), max(map(len, rows))))
    for k, row in enumerate(rows):
        out[k, : len(row)], out[k, len(row) :] = row, row[-1] if fill is None else fill[k]
    return out


def seconds_of(jet: Jet) -> Seconds:
    """Return a jet's second derivatives."""
    return tuple((i, j, part) for (i, j), part in jet.second.items())


class Stack:
    """`channels` has each member's place in its block, and `slots` the first of its slots there.

    A member's slots are its amplitude, its free arguments, and its coefficients. Its lines in a
    block's table are its slots, counted through all channels with `width` slots for each.
    """

    def __init__(
        self,
        members: list[SampleInputs],
        varies: Bools,
        channels: Ints,
        slots: Ints,
        width: int,
        *,
        templates: bool,
    ) -> None:
        self.members, first = members, members[0]
        self.samples = [member.sample for member in members]
        self.channels = _selector(channels)
        self._free = np.flatnonzero(varies[first.arguments]).tolist()
        self._coefficients = [
            np.array(group) for group in zip(*(m.coefficients for m in members), strict=True)
        ]
        self._offsets = np.array([[f.offset for f in m.polynomials] for m in members]).T[:, :, None]
        self._exponential = [factor.exponential for factor in first.polynomials]
        self._amplitude_lines = _selector(channels * width + slots)
        #: For each variable its slots and its lines: (samples,), or (samples, coefficients).
        self._slots = [slots + 1 + k for k in range(len(self._free))]
        self._lines = [channels * width + slot for slot in self._slots]
        self._argument_lines = list(map(_selector, self._lines))
        slot = slots + 1 + len(self._free)
        for coefficients in self._coefficients:
            self._slots.append(slot[:, None] + np.arange(coefficients.shape[1]))
            self._lines.append(channels[:, None] * width + self._slots[-1])
            slot = slot + coefficients.shape[1]
        self._last: tuple[bytes, Any] | None = None
        self.is_template = _is_template(first, templates)
        if first.formula and not self.is_template:
            self.shape = first.formula.shape
            self._arguments = np.array([member.arguments for member in members], np.intp)
            ends = (sample.channel.edges[0][[0, -1]] for sample in self.samples)
            #: The point of each member's axis from which its shape measures x, (samples, 1).
            self.origin = np.array([[local_origin([self.shape], lo, hi)] for lo, hi in ends])
            self.is_distant = bool(self.origin.any())
            shared = (set(values) for values in zip(*(m.constants for m in members), strict=True))
            self._constants = [values.pop() if len(values) == 1 else None for values in shared]

    @property
    def has_polynomials(self) -> bool:
        """Whether the members have any."""
        return bool(self._coefficients)

    @property
    def has_free_shape(self) -> bool:
        """Whether the members' shapes have derivatives."""
        return bool(self._free)

    def of_shape(self, values: Floats, evaluate: Callable[[dict[str, Any]], Any]) -> Any:
        """Return something that depends only on the shapes' arguments, given all inputs.

        Arguments that the whole batch shares are evaluated once, and those of the last call not at
        all. So a shape whose parameters are held costs as little as a template.
        """
        columns = values.take(self._arguments, axis=1)
        if len(columns) > 1 and (columns == columns[0]).all():
            columns = columns[:1]
        if self._last is None or self._last[0] != columns.tobytes():
            arguments: dict[str, Any] = {}
            for k, (key, constant) in enumerate(zip(self.shape.keys, self._constants, strict=True)):
                arguments[key] = (
                    columns[:, :, k, None] if constant is None else np.float64(constant)
                )
                if k in self._free:
                    arguments[key] = Jet.variable(self._free.index(k), arguments[key])
            if self.is_distant:
                arguments = dict(measured_from(self.origin, self.shape, arguments))
            self._last = columns.tobytes(), evaluate(arguments)
        return self._last[1]

    @cached_property
    def edges(self) -> Floats:
        """The members' bin edges from their origins, (1, samples, edges), padded with the last."""
        return (padded_rows([sample.channel.edges[0] for sample in self.samples]) - self.origin)[
            None
        ]

    def densities_at_centres(self, arguments: dict[str, Any]) -> Jet:
        """Return the normalised shapes at the centres of the bins.

        The bins and the likelihood's total each have a stack that needs these, so the first sample
        keeps them for the second.
        """
        columns = b"".join(plain(value).tobytes() for value in arguments.values())
        key = [sample.index for sample in self.samples], self._free, columns
        kept = self.samples[0].last_at_centres
        if not kept or kept[0] != key:
            kept[:] = key, integration.at_centres(self.shape, arguments, self.edges)
        return kept[1]

    def times_polynomials(self, shape: Jet, values: Floats, designs: Designs) -> Jet:
        """Return e, given the shapes at some points."""
        exponent = None
        for k, design in enumerate(designs):
            s = (values.take(self._coefficients[k], axis=1)[:, :, None] @ design)[:, :, 0]
            polynomial = Jet.variable(len(self._free) + k, s + self._offsets[k])
            if self._exponential[k]:  # exponents are added first, since large ones may cancel
                exponent = polynomial if exponent is None else exponent + polynomial
            else:
                shape = shape * polynomial
        return shape if exponent is None else shape * exp(exponent)

    def fill(self, table: Floats, e: Jet, designs: Designs) -> None:
        """Write e and its derivatives into a table, (batch, lines, points)."""
        table[:, self._amplitude_lines] = e.value
        for variable, slope in e.first.items():
            if (k := variable - len(self._free)) < 0:
                table[:, self._argument_lines[variable]] = slope
            else:
                table[:, self._lines[variable]] = slope[:, :, None] * designs[k]

    def add_sums(self, sums: Floats, e: Jet, designs: Designs, weights: Floats) -> None:
        """Add weighted sums over the points of e and its derivatives to (batch, lines)."""
        sums[:, self._amplitude_lines] += np.vecdot(e.value, weights)
        for variable, slope in e.first.items():
            if (k := variable - len(self._free)) < 0:
                sums[:, self._argument_lines[variable]] += np.vecdot(slope, weights)
            else:
                sums[:, self._lines[variable]] += np.matvec(designs[k], slope * weights)

    def add_seconds(
        self, half: Floats, seconds: Seconds, designs: Designs, weights: Floats
    ) -> None:
        """Add weighted sums of e's second derivatives to (batch, lines, slots).

        That matrix is a half: with its mirror image it makes the whole.
        """
        n_free = len(self._free)
        for i, j, part in seconds:
            lines, slots, share = self._lines[i], self._slots[j], 0.5 if i == j else 1.0
            if j < n_free:
                half[:, lines, slots] += np.vecdot(part, weights) * share
            elif i < n_free:
                half[:, lines[:, None], slots] += np.matvec(designs[j - n_free], part * weights)
            else:
                weighted = designs[i - n_free] * (part * weights * share)[:, :, None]
                half[:, lines[:, :, None], slots[:, None]] += weighted @ designs[j - n_free].mT
