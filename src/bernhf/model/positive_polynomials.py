"""The rule that a polynomial is never negative, as linear inequalities in its coefficients.

s(x) >= 0 is asked in every bin where a sample under the polynomial has a yield, blinded or not,
and at points along an unbinned channel. Each such place is one row, s = offset + beta @ design.
A polynomial in an exponent is positive anyway, and has no rows.

Polynomials with the same numbers of coefficients and of rows are stacked, so that the cost in
Python calls does not grow with the categories.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bernhf.arrays import TINY, Bools, Floats, Ints
from bernhf.linalg.columns import Columns
from bernhf.linalg.transform import Transform
from bernhf.model.layout import Channel
from bernhf.model.polynomials import Factor, bins_with_yield
from bernhf.model.unbinned.density_points import EVEN_POINTS

#: A value this far below 0 is round-off: outright, and as a share of the largest coefficient.
_ROUND_OFF, _RELATIVE_ROUND_OFF = 1e-12, 1e-11
#: A fit stops just short of 0. So a polynomial is at 0 where it is below this share of its mean,
#: and leaves its samples fewer than this many events.
_NEARLY_ZERO = 1e-3
#: A start keeps this share of the polynomial's mean in every row.
_START_MARGIN = 0.01


class _Rows(NamedTuple):
    """One polynomial in one channel, at some bins or `positions`, with the nominal `yields`."""

    factor: Factor
    positions: Floats | Ints
    design: Floats
    yields: Floats


class _Stack(NamedTuple):
    """Polynomials of one size. Arrays have the polynomial first, then coefficients, then rows."""

    coefficients: Ints
    design: Floats
    offset: Floats
    yields: Floats

    def at(self, x: Floats) -> Floats:
        """Return s, (polynomials, batch, rows)."""
        return x[:, self.coefficients].swapaxes(0, 1) @ self.design + self.offset[:, None, None]

    def mean(self, s: Floats) -> Floats:
        """Return the mean of |s| over the nominal yields, (polynomials, batch, 1)."""
        return np.abs(s) @ (self.yields / self.yields.sum(axis=1, keepdims=True))[:, :, None]


def _rows_in_channel(uses: list[Factor]) -> _Rows:
    """Return the rows of one polynomial, given its uses on the samples of one channel."""
    factor, channel = uses[0], uses[0].sample.channel
    if channel.unbinned:
        lo, hi = channel.edges[0]
        x = np.linspace(lo, hi, EVEN_POINTS)
        if factor.coordinates and lo > 0:  # a logarithm changes fastest at the low end
            x = np.union1d(x, np.geomspace(lo, hi, EVEN_POINTS)[1:-1])
        total = sum(abs(use.sample.total) for use in uses) or 1.0
        return _Rows(factor, x, factor.at_points(x), np.full(len(x), total / len(x)))
    bins = np.flatnonzero(constrained_bins(uses))
    yields = np.abs([use.sample.nominal for use in uses]).sum(axis=0) + TINY
    return _Rows(factor, bins, factor.at_bins()[:, bins], yields[bins])


def constrained_bins(uses: list[Factor]) -> Bools:
    """Mark the bins in which a polynomial must not be negative, given its uses in one channel."""
    channel = uses[0].sample.channel
    wanted = np.logical_or.reduce([bins_with_yield(use.sample) for use in uses])
    if len(channel.kept) < channel.size:
        wanted &= _unmasked_or_blinded(channel, uses[0])
    return wanted


def _unmasked_or_blinded(channel: Channel, factor: Factor) -> Bools:
    """Leave out the masked bins that are unphysical, or outside the polynomial's domain."""
    wanted = (factor.basis_in_bins >= 0).all(axis=0)
    wanted &= ~np.array(channel.spec.get("kinematic_mask", False))
    wanted[channel.kept] = True
    return wanted


class PositivePolynomials:
    """The rows of a model's polynomials. Points x are (batch, parameters)."""

    def __init__(self, stacks: list[_Stack], members: list[list[list[_Rows]]]) -> None:
        self._stacks, self._members = stacks, members
        sizes = [stack.yields.size for stack in stacks]
        #: The number of rows.
        self.size = sum(sizes)
        self._ends = np.cumsum(sizes)[:-1]

    @classmethod
    def of(cls, factors: list[Factor]) -> "PositivePolynomials":
        """Gather the rows of every use of a polynomial."""
        uses: dict[str, dict[str, list[Factor]]] = defaultdict(lambda: defaultdict(list))
        for factor in (factor for factor in factors if not factor.exponential):
            uses[factor.name][factor.sample.channel.name].append(factor)
        by_size = defaultdict(list)
        for channels in uses.values():
            parts = [_rows_in_channel(in_channel) for in_channel in channels.values()]
            if count := sum(len(part.positions) for part in parts):
                by_size[len(parts[0].design), count].append(parts)
        members = list(by_size.values())
        return cls([_stacked(polynomials) for polynomials in members], members)

    def in_coordinates(self, transform: Transform | None) -> "PositivePolynomials":
        """Return the same rows for points u, where x = T u."""
        if transform is None:
            return self
        stacks = [stack._replace(design=stack.design.copy()) for stack in self._stacks]
        designs = {
            index: (design, coefficients[0])
            for stack in stacks
            for coefficients, design in zip(stack.coefficients, stack.design, strict=True)
            for index in coefficients
        }
        for mixed, matrix in transform.blocks:
            if mixed[0] in designs:
                design, first = designs[mixed[0]]
                design[mixed - first] = matrix.T @ design[mixed - first]
        return PositivePolynomials(stacks, self._members)

    def at(self, x: Floats) -> Floats:
        """Return s, (batch, rows)."""
        return _in_rows([stack.at(x) for stack in self._stacks], len(x))

    def change(self, step: Floats) -> Floats:
        """Return the change of s over a step, (batch, rows)."""
        parts = [step[:, s.coefficients].swapaxes(0, 1) @ s.design for s in self._stacks]
        return _in_rows(parts, len(step))

    def _by_stack(self, rows: Floats) -> Iterator[tuple[_Stack, Floats]]:
        """Take (batch, rows) to each stack's (batch, polynomials, rows)."""
        for stack, part in zip(self._stacks, np.split(rows, self._ends, axis=1), strict=True):
            yield stack, part.reshape(len(rows), *stack.yields.shape)

    def add_gradient(self, gradient: Floats, residual: Floats) -> None:
        """Add sum r ds to (batch, parameters), in place."""
        for stack, part in self._by_stack(residual):
            sums = part.swapaxes(0, 1) @ stack.design.mT
            gradient[:, stack.coefficients] += sums.swapaxes(0, 1)

    def add_hessian(self, dense: Floats, columns: Columns, weight: Floats) -> None:
        """Add sum w ds ds to the `dense` part of a batch of arrow matrices, in place."""
        for stack, part in self._by_stack(weight):
            column = columns.column[stack.coefficients]
            places = column[:, :, None], column[:, None, :]
            group = (columns.home[stack.coefficients[:, :1, None]],) if columns.grouped else ()
            dense[:, *group, *places] += (stack.design * part[:, :, None]) @ stack.design.mT

    def negative(self, x: Floats) -> Bools:
        """Say at which points some polynomial is negative."""
        negative = np.zeros(len(x), dtype=bool)
        for stack in self._stacks:
            lowest = stack.at(x).min(axis=2)
            if lowest.min() < 0:
                largest = np.abs(x[:, stack.coefficients]).max(axis=2).T
                negative |= (lowest < -_ROUND_OFF - _RELATIVE_ROUND_OFF * largest).any(axis=0)
        return negative

    def _at_zero(self, stack: _Stack, x: Floats) -> Bools:
        """Say where s is 0, (polynomials, batch, rows)."""
        s = stack.at(x)
        events = s * stack.yields[:, None]
        vanished = np.abs(events).sum(axis=2, keepdims=True) < _NEARLY_ZERO
        low = s < _NEARLY_ZERO * np.where(vanished, 1, stack.mean(s))
        return low & (events < _NEARLY_ZERO)

    def binds(self, x: Floats) -> Bools:
        """Say at which points some polynomial has fallen to 0, so that the rule binds a fit."""
        binds = np.zeros(len(x), dtype=bool)
        for stack in self._stacks:
            binds |= self._at_zero(stack, x).any(axis=(0, 2))
        return binds

    def places_at_zero(self, values: Floats) -> dict[str, list[str]]:
        """Name, for each polynomial, the bins or the range of x where it is 0 at one point."""
        places: dict[str, list[str]] = defaultdict(list)
        for stack, polynomials in zip(self._stacks, self._members, strict=True):
            at_zero = self._at_zero(stack, values[None])[:, 0]
            for k in np.flatnonzero(at_zero.any(axis=1)):
                ends = np.cumsum([len(part.positions) for part in polynomials[k]])[:-1]
                for part, mask in zip(polynomials[k], np.split(at_zero[k], ends), strict=True):
                    places[part.factor.name] += _named(
                        part.factor.sample.channel, part.positions[mask]
                    )
        return dict(places)

    def well_inside(self, x: Floats) -> Floats:
        """Return the points, each polynomial flattened just enough to keep clear of 0."""
        out = x.copy()
        for stack in self._stacks:
            s, normalized = stack.at(x), stack.offset[:, None, None] > 0
            mean, lowest = stack.mean(s), s.min(axis=2, keepdims=True)
            level = np.where(normalized | ~(mean * stack.yields.sum() > _NEARLY_ZERO), 1, mean)
            missing = (_START_MARGIN * level - lowest).clip(0)
            share = missing / (missing + (1 - _START_MARGIN) * level)
            beta = x[:, stack.coefficients].swapaxes(0, 1)
            flat = np.where(normalized, 0, level)
            out[:, stack.coefficients] = (beta + share * (flat - beta)).swapaxes(0, 1)
        return out


def _in_rows(parts: list[Floats], batch: int) -> Floats:
    """Join each stack's (polynomials, batch, rows) into (batch, rows)."""
    flat = (part.swapaxes(0, 1).reshape(batch, -1) for part in parts)
    return np.concatenate([np.empty((batch, 0)), *flat], axis=1)


def _stacked(polynomials: list[list[_Rows]]) -> _Stack:
    factors = [parts[0].factor for parts in polynomials]
    return _Stack(
        coefficients=np.array([range(f.coefficients.start, f.coefficients.stop) for f in factors]),
        design=np.array([np.hstack([part.design for part in parts]) for parts in polynomials]),
        offset=np.array([factor.offset for factor in factors]),
        yields=np.array([np.concatenate([part.yields for part in parts]) for parts in polynomials]),
    )


def _named(channel: Channel, positions: Floats | Ints) -> list[str]:
    if not channel.unbinned:
        return [f"{channel.name}[{i}]" for i in positions]
    if not len(positions):
        return []
    if positions[0] == positions[-1]:
        return [f"{channel.name} at {positions[0]:.5g}"]
    return [f"{channel.name} between {positions[0]:.5g} and {positions[-1]:.5g}"]
