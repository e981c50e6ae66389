"""Integrals over bins in closed form, for peaks with tails and for exponentials.

Each function takes edges, (..., bins + 1), and gives `Integrals`, or None where its differences
would have lost their digits. Far tails keep theirs, since each tail is measured from its own end.
"""

from collections.abc import Callable
from math import factorial
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.shapes.autodiff import Jet, exp, lift, log, log1p, plain, where

_ROOT_TWO_PI = np.sqrt(2 * np.pi)
#: Differences of areas are not used if their sum is below this share of the areas themselves, as
#: for a peak that is far wider than the axis; nor if it is about to underflow.
_CANCELLED, _UNDERFLOW = 1e-2, 1e-100
#: Within this distance of 0, the derivatives of (e^z - 1)/z come from its series.
_NEAR_ZERO = 0.02
_SERIES = np.array([[1 / (factorial(k) * (k + order + 1)) for k in range(7)] for order in (1, 2)])


class Integrals(NamedTuple):
    """The integrals of exp(log_density) over some bins are `bins` times exp(`log_unit()`)."""

    bins: Jet
    log_unit: Callable[[], Any]


class Profile(NamedTuple):
    """A peak at some distances from its centre, in widths, with arrays or jets in its tails' keys.

    It has ln(density) and that logarithm's two derivatives by the distance. `area` gives the
    integral from each distance outwards, at least as far as the furthest point on that side.
    """

    log: Any
    slope: Any
    curvature: Any
    area: Callable[[], Any]


#: Takes the distances, and whether each is below the centre.
ProfileAt = Callable[[Floats, Bools], Profile]


def _unless_plain(on_jets: Callable[..., Jet], on_arrays: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that leaves arrays plain: tails are mostly held, and jets are slower."""

    def function(*operands: Any) -> Any:
        return on_jets(*operands) if Jet in map(type, operands) else on_arrays(*operands)

    return function


_where, _exp = _unless_plain(where, np.where), _unless_plain(exp, np.exp)
_log1p = _unless_plain(log1p, np.log1p)


def _exprel(z: Any) -> Any:
    """Return (e^z - 1)/z."""
    x = plain(z) + 1e-300  # which is lost in any value but 0
    rise = np.expm1(x)
    value = rise / x
    if not isinstance(z, Jet):
        return value
    near = np.abs(x) < _NEAR_ZERO
    slope: Any = 0.0
    curvature: Any = 0.0
    if not near.all():
        slope = (rise + 1 - value) / x
        curvature = (rise + 1 - 2 * slope) / x
    if near.any():
        series = np.polynomial.polynomial.polyval(x, _SERIES.T)
        slope, curvature = np.where(near, series[0], slope), np.where(near, series[1], curvature)
    return z.chain(value, slope, curvature)


def exponential_integrals(edges: Floats, widths: Floats, slope: Any) -> Integrals:
    """Integrate exp(slope x). Each bin is measured from its higher end, so nothing overflows."""
    rising = plain(slope) >= 0
    top = np.where(rising, edges[..., -1:], edges[..., :1])
    ends = np.where(rising, edges[..., 1:], edges[..., :-1])
    bins = exp(slope * (ends - top)) * (_exprel(slope * np.where(rising, -widths, widths)) * widths)
    return Integrals(bins, lambda: slope * top)


def _normal_tail(distance: Any) -> Any:
    """Return the integral of exp(-t^2/2) from a distance to infinity."""
    from scipy.special import ndtr

    value = _ROOT_TWO_PI * ndtr(-plain(distance))
    if not isinstance(distance, Jet):
        return value
    density = np.exp(-0.5 * distance.value**2)
    return distance.chain(value, -density, distance.value * density)


def gaussian_profile(distance: Floats, below: Bools) -> Profile:
    """See `ProfileAt`."""
    return Profile(-0.5 * distance * distance, -distance, -1.0, lambda: _normal_tail(distance))


def tailed_profile(
    distance: Floats, below: Bools, alpha_lo: Any, n_lo: Any, alpha_hi: Any, n_hi: Any
) -> Profile:
    """A Gaussian that turns into a power -n of the distance at `alpha`, on each side."""
    alpha, n = _where(below, alpha_lo, alpha_hi), _where(below, n_lo, n_hi)
    in_tail = distance > plain(alpha)
    core, rate = _where(in_tail, alpha, distance), alpha / n
    beyond = (distance - core) * rate
    log_base, base = _log1p(beyond), beyond + 1.0
    slope = core / base
    curvature = np.where(in_tail, plain(slope) * plain(rate) / plain(base), -1.0)

    def area() -> Any:
        # The tail ends at the furthest point, which keeps its area finite and smooth for any n.
        furthest = np.maximum(np.maximum.reduce(distance, axis=-1, keepdims=True), plain(alpha))
        rest, fall = _log1p((furthest - alpha) * rate) - log_base, 1.0 - n
        tail = _exp(fall * log_base - alpha * alpha * 0.5) * rest * _exprel(fall * rest) / rate
        inside = np.zeros(in_tail.shape)  # the error function is slow, and most points are outside
        inside[~in_tail] = _normal_tail((distance + inside)[~in_tail])
        joint = _where(below, _normal_tail(alpha_lo), _normal_tail(alpha_hi))
        return tail + _where(in_tail, 0.0, inside - joint)

    return Profile(core * core * -0.5 - n * log_base, -slope, curvature, area)


def _in_widths(x: Any, mean: Any, sigma: Any) -> Jet:
    return lift(x - mean) / sigma


def peak_log_density(profile_at: ProfileAt, x: Any, mean: Any, sigma: Any) -> Jet:
    """Return ln(density) of a peak."""
    t = _in_widths(x, mean, sigma)
    below = t.value < 0
    profile = profile_at(np.abs(t.value), below)
    if not t.first:
        return lift(profile.log)
    return t.chain(profile.log, profile.slope * np.where(below, -1.0, 1.0), profile.curvature)


def _key_of(argument: Any) -> Any:
    """Return the variable that an argument is; None if it is constant; and else `...`."""
    if not isinstance(argument, Jet) or not argument.first:
        return None
    (key, slope), *others = argument.first.items()
    return (
        key if not (others or argument.second) and isinstance(slope, float) and slope == 1 else ...
    )


def _by_mean_and_sigma(keys: tuple[Any, Any], t: Floats, sigma: Any, *along: Floats) -> Jet:
    """Return the differences of an integral, given it and its two derivatives `along` t.

    This is the chain rule through t = (x - mean)/sigma, written out: it is most of a peak's cost.
    """
    lines = np.empty((6, *along[0].shape))
    lines[0], lines[1], lines[3] = along
    np.multiply(t, lines[1:4:2], out=lines[2:5:2])
    lines[4] += lines[1]
    np.multiply(t, lines[1] + lines[4], out=lines[5])
    bins, per_width = lines[..., 1:] - lines[..., :-1], -1 / sigma
    bins[1:3] *= per_width
    bins[3:] *= per_width * per_width
    first = {key: part for key, part in zip(keys, bins[1:3], strict=True) if key is not None}
    pairs = (keys[0], keys[0]), tuple(keys), (keys[1], keys[1])
    second = {
        tuple(sorted(p)): part for p, part in zip(pairs, bins[3:], strict=True) if None not in p
    }
    return Jet(bins[0], first, second)


def peak_integrals(profile_at: ProfileAt, edges: Floats, mean: Any, sigma: Any) -> Integrals | None:
    """Integrate a peak, as differences of the areas of its tails."""
    t = (edges - plain(mean)) / plain(sigma)
    points = np.empty((*t.shape[:-1], t.shape[-1] + 2))
    points[..., :-2], points[..., -2:] = t, (-0.0, 0.0)  # the centre, from both sides
    below = np.signbit(points)
    profile = profile_at(np.abs(points), below)
    area, outwards = profile.area(), np.where(below, -1.0, 1.0)
    keys, cumulative = (_key_of(mean), _key_of(sigma)), lift(area * -outwards)
    if keys != (None, None):
        density = _exp(profile.log)
        rise = plain(density) * plain(profile.slope) * outwards
    if keys == (None, None):
        bins = cumulative.map(lambda part: part[..., 1:-2] - part[..., :-3])
    elif cumulative.first or ... in keys or keys[0] == keys[1]:
        along = (lift(part).map(lambda y: y[..., :-2]) for part in (cumulative, density, rise))
        bins = _in_widths(edges, mean, sigma).chain(*along).map(np.diff)
    else:
        at_edges = (plain(part)[..., :-2] for part in (cumulative, density, rise))
        bins = _by_mean_and_sigma(keys, t, plain(sigma), *at_edges)
    whole = lift(area).map(lambda part: part[..., -2:-1] + part[..., -1:])
    bins = bins + whole * (below[..., :-3] > below[..., 1:-2])
    at_ends = np.maximum(plain(area)[..., 0], plain(area)[..., -3])
    if np.count_nonzero(np.add.reduce(bins.value, axis=-1) < _CANCELLED * at_ends + _UNDERFLOW):
        return None
    return Integrals(bins, lambda: log(sigma))
