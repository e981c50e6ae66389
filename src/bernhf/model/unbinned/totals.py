"""A stack of formulas as curves: at any points, and integrated over the unmasked axis."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.bernstein import basis_at_points
from bernhf.model.layout import Channel
from bernhf.model.polynomials import Factor
from bernhf.model.stacked.stacks import Designs, Stack, padded_rows, seconds_of
from bernhf.shapes.autodiff import Jet, lift, log, plain, proportions
from bernhf.shapes.integration import integrals, normalised
from bernhf.shapes.quadrature import knots, quadrature
from bernhf.spec.geometry import coordinates_at

_CURVED_PIECES = 8
#: A kink's two sides are evaluated this share of the axis from it, and their slopes over this one.
_BESIDE_A_KINK, _SLOPE_STEP = 1e-10, 1e-7


def _mask_ends(channel: Channel) -> Floats:
    """Return where the masked ranges, or the runs of masked bins, begin and end."""
    if channel.unbinned:
        return np.ravel(channel.masked)
    masked = np.ones(channel.size, dtype=bool)
    masked[channel.kept] = False
    return channel.edges[0][np.diff(masked, prepend=False, append=False)]


def smooth_pieces(channel: Channel, factors: Sequence[Factor]) -> Floats:
    """Return cuts of the axis between which one rule suits some polynomials, and no mask ends."""
    lo, hi = channel.edges[0][[0, -1]]
    order = sum(sum(factor.orders) for factor in factors)
    cuts = np.linspace(lo, hi, 2 + order // 6)
    if any(factor.exponential or factor.coordinates for factor in factors):
        # No rule is exact for these, and a logarithm changes fastest at the low end.
        even = np.linspace(lo, hi, _CURVED_PIECES + 1 + order // 2)
        rising = np.geomspace(lo, hi, 2 + int(np.log2(hi / lo)))[1:-1] if lo > 0 else even
        cuts = np.union1d(even, rising)
    return np.union1d(cuts, ends) if len(ends := _mask_ends(channel)) else cuts


class _Polynomials:
    """One polynomial of each sample of a stack, all with the same orders and coordinates."""

    def __init__(self, factors: Sequence[Factor]) -> None:
        self._first = factors[0]
        ends = np.array([factor.domain for factor in factors]).transpose(1, 2, 0)[..., None]
        self._domain: Any = ends
        self._mixing = None
        if any(factor.mean is not None or factor.transform is not None for factor in factors):
            identity = np.eye(int(np.prod(np.add(self._first.orders, 1))))
            self._mixing = np.array([factor.design(identity) for factor in factors])

    def design(self, points: Floats) -> Floats:
        """Take (batch, samples, points) to (batch, samples, coefficients, points)."""
        variables, first = [points], self._first
        if first.coordinates:
            variables = coordinates_at(first.sample.channel.spec, first.coordinates, variables)
        basis = basis_at_points(first.orders, variables, self._domain).transpose(1, 2, 0, 3)
        return basis if self._mixing is None else self._mixing @ basis


class _Rule(NamedTuple):
    """The bare shapes at some points, the polynomials' designs there, and the points' weights."""

    shape: Jet
    designs: Designs
    weights: Floats


class Curves(NamedTuple):
    """A stack's shapes for some arguments. Its `rules` sum to each sample's total."""

    arguments: dict[str, Any]
    log_norm: Jet
    rules: list[_Rule]


class CurveStack:
    """In a binned channel, a sample's total is its integral less its yields in the bins."""

    def __init__(self, stack: Stack) -> None:
        self.stack, channels = stack, [sample.channel for sample in stack.samples]
        polynomials = (member.polynomials for member in stack.members)
        self._polynomials = [_Polynomials(alike) for alike in zip(*polynomials, strict=True)]
        pieces = [smooth_pieces(m.sample.channel, m.polynomials) for m in stack.members]
        self._pieces = (padded_rows(pieces) - stack.origin)[None]
        self._ends = self._pieces[..., [0, -1]]
        masks = padded_rows([np.append(_mask_ends(channel), np.inf) for channel in channels])
        self._mask_ends = (masks - stack.origin)[:, None, :-1]
        self._centres = None
        if not channels[0].unbinned:
            widths, kept = np.diff(stack.edges), np.zeros(stack.edges[..., 1:].shape, dtype=bool)
            for row, channel in zip(kept[0], channels, strict=True):
                row[channel.kept] = True
            designs = self.designs(stack.edges[..., :-1] + widths / 2 + stack.origin)
            self._centres = [np.where(kept[:, :, None], d, 0) for d in designs], -widths * kept

    def designs(self, points: Floats) -> Designs:
        """Return each polynomial's design at (batch, samples, points)."""
        return [polynomial.design(points) for polynomial in self._polynomials]

    def shapes(self, curves: Curves, points: Floats) -> Jet:
        """Return the normalised shapes at (batch, samples, points)."""
        return self._shapes(curves, points - self.stack.origin if self.stack.is_distant else points)

    def _shapes(self, curves: Curves, from_origin: Floats) -> Jet:
        return normalised(self.stack.shape, from_origin, curves.arguments, curves.log_norm)

    def _unmasked(self, points: Floats) -> Any:
        if not self._mask_ends.size:
            return True
        return (points[..., None] > self._mask_ends).sum(axis=-1) % 2 == 0

    def curves(self, values: Floats) -> Curves:
        """Return the shapes, given all inputs."""
        return self.stack.of_shape(values, self._curves)

    def _curves(self, arguments: dict[str, Any]) -> Curves:
        masked = self._mask_ends.size and not self._polynomials
        curves = Curves(arguments, lift(0.0), [])
        if masked or self._polynomials or not self._centres:  # nothing else needs the norm
            bins, log_unit = integrals(
                self.stack.shape, arguments, self._pieces if masked else self._ends
            )
            total = bins.map(partial(np.sum, axis=-1, keepdims=True)) if masked else bins
            curves = curves._replace(log_norm=log(total) + log_unit())
        if self._centres:
            curves.rules.append(_Rule(self.stack.densities_at_centres(arguments), *self._centres))
        if self._polynomials:
            nodes, weights = self._nodes(arguments)
            designs = self.designs(nodes + self.stack.origin)
            rule = _Rule(self._shapes(curves, nodes), designs, weights * self._unmasked(nodes))
        elif masked:
            middles = (self._pieces[..., 1:] + self._pieces[..., :-1]) / 2
            rule = _Rule(proportions(bins), (), 1.0 * self._unmasked(middles))
        else:
            rule = _Rule(lift(ones := np.ones(self._ends[..., :1].shape)), (), ones)
        curves.rules.append(rule)
        if self._polynomials and self.stack.shape.kinks and self.stack.has_free_shape:
            curves.rules.append(self._motion_of_kinks(curves, self.stack.shape.kinks))
        return curves

    def _motion_of_kinks(self, curves: Curves, kinks: Callable[..., Jet]) -> _Rule:
        """Return what nodes that stand still miss where a kink or a step moves by some d.

        That is d times the jump of the density, plus d^2/2 times the jump of its slope.
        """
        samples, (lo, hi) = len(self.stack.samples), self._ends[0, 0]
        rows = {
            k: lift(v).map(lambda y: y.reshape(-1, 1) if np.ndim(y) else y)
            for k, v in curves.arguments.items()
        }
        places = kinks(**rows)
        at = places.value.reshape(-1, samples, places.value.shape[-1])
        gap, step = _BESIDE_A_KINK * (hi - lo), _SLOPE_STEP * (hi - lo)
        repeated = np.tril(np.abs(at[..., None] - at[..., None, :]) < gap, -1).any(axis=-1)
        counted = (at > lo) & (at < hi) & ~repeated
        move = Jet(0 * places.value, places.first, places.second).map(
            lambda y: (y.reshape(at.shape) * counted).repeat(4, axis=-1)
        )
        offsets = np.array([-gap, -gap - step, gap, gap + step])
        points = (at[..., None] + offsets).reshape(move.value.shape).clip(lo, hi)
        of_jump, of_slopes = (
            np.tile(signs, at.shape[-1]) for signs in ([1, 0, -1, 0], [1, -1, 1, -1])
        )
        weights = move * of_jump + move.square() * (of_slopes / (2 * step))
        return _Rule(
            self._shapes(curves, points) * weights,
            self.designs(points),
            np.ones(points.shape) * self._unmasked(points),
        )

    def _nodes(self, arguments: dict[str, Any]) -> tuple[Floats, Floats]:
        """Return a quadrature rule for each sample, (batch or 1, samples, nodes)."""
        columns = {key: plain(value) for key, value in arguments.items()}
        batch = max((len(column) for column in columns.values() if np.ndim(column)), default=1)
        rows = {k: v.reshape(-1, 1) if np.ndim(v) else v for k, v in columns.items()}
        pieces = np.tile(self._pieces[0], (batch, 1))
        cuts = knots(self.stack.shape, pieces[:, :1], pieces[:, -1:], rows)
        nodes, weights, _ = quadrature(pieces, cuts, len(pieces))
        shape = batch, len(self.stack.samples), -1
        return nodes.reshape(shape), weights.reshape(shape)

    def add_totals(self, sums: Floats, half: Floats, curves: Curves, values: Floats) -> None:
        """Add the totals and their derivatives to a block's sums. See `Stack`."""
        for shape, designs, weights in curves.rules:
            e = self.stack.times_polynomials(shape, values, designs)
            self.stack.add_sums(sums, e, designs, weights)
            self.stack.add_seconds(half, seconds_of(e), designs, weights)
