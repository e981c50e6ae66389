"""The formula shapes. A new shape is one entry here and one in the workspace schema."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bernhf.shapes.autodiff import Jet, lift, log, log1p, where

_CORE = np.array([-8, -5, -2.5, 0, 2.5, 5, 8])
_WIDE = np.array([-12, *_CORE, 12])
_TAIL = 2.0 ** np.arange(-2, 18)
_E_FOLDS = np.array([4, 10, 20, 40])
_SPREAD = np.linspace(0, 1, 17)

#: The arguments that add up to a peak's width. A shape that has a "mean" is a peak.
WIDTHS = ("sigma", "width")
#: The powers of tails. As one grows without limit, its tail turns exponential.
TAIL_POWERS = ("n_lo", "n_hi")


@dataclass(frozen=True)
class Shape:
    """A density up to a constant.

    `log_density(x, **parameters)` takes numbers, arrays or jets. `knots(lo, hi, **parameters)`
    takes columns and gives a list of arrays of points between which the density is smooth enough
    for one Gauss-Legendre rule. `positive` names the parameters that must be above zero, and
    `positive_axis` says that x must be; any other shape is the same wherever the axis begins.
    `flat(lo, hi)` gives parameters at which the density covers the whole range.
    """

    keys: tuple[str, ...]
    log_density: Callable[..., Any]
    knots: Callable[..., list[Any]]
    positive: tuple[str, ...] = ()
    positive_axis: bool = False
    flat: Callable[[float, float], dict[str, float]] = lambda lo, hi: {}


def peak_width(parameters: Mapping[str, Any]) -> Any:
    """Return the distance over which a peak changes much."""
    return parameters["sigma"] + parameters.get("width", 0.0) * 0.5


def _broad_peak(lo: float, hi: float) -> dict[str, float]:
    return {"mean": (lo + hi) / 2, "sigma": (hi - lo) / 4}


def _gaussian(x: Any, mean: Any, sigma: Any) -> Any:
    return lift(x - mean).square() * (sigma**-2.0 * -0.5)


def _gaussian_knots(lo: float, hi: float, mean: Any, sigma: Any) -> list[Any]:
    nearest = np.minimum(np.maximum(mean, lo), hi)
    # A peak outside the range falls off faster than its sigma says.
    return [nearest + _WIDE * (sigma / np.maximum(1, abs(nearest - mean) / sigma / 4))]


def _exponential_knots(lo: float, hi: float, slope: Any) -> list[Any]:
    return [lo + (hi - lo) * (slope >= 0) - _E_FOLDS / (slope + 1e-300)]


def _power_knots(lo: float, hi: float, exponent: Any) -> list[Any]:
    (steep,) = _exponential_knots(np.log(lo), np.log(hi), exponent)
    return [lo * (hi / lo) ** _SPREAD, np.exp(np.clip(steep, np.log(lo), np.log(hi)))]


def _dijet(x: Any, sqrt_s: Any, p1: Any, p2: Any, p3: Any) -> Any:
    z = x / sqrt_s
    log_z = log(z)
    return log(1 - z) * p1 + (log_z * p3 + p2) * log_z


def _dijet_knots(lo: float, hi: float, **_: Any) -> list[Any]:
    near_end = (hi - lo) * 2.0 ** -np.arange(4, 12)
    return [lo * (hi / lo) ** _SPREAD, lo + near_end, hi - near_end]


def _voigtian(x: Any, mean: Any, sigma: Any, width: Any) -> Jet:
    from scipy.special import wofz

    z = lift((x - mean + width * 0.5j) / (sigma * 2**0.5))
    w = wofz(z.value)
    slope = 2j / np.pi**0.5 - 2 * z.value * w
    curvature = -2 * (w + z.value * slope)
    # Far out both recurrences cancel, and the asymptotic series is the accurate one.
    far = np.abs(z.value) > 30
    u = np.where(far, z.value, 1) ** -2
    series = [1, 1 / 2, 3 / 4, 15 / 8, 105 / 16, 945 / 32]
    by_z = sum(-(2 * k + 1) * c * u ** (k + 1) for k, c in enumerate(series))
    by_zz = sum((2 * k + 1) * (2 * k + 2) * c * u ** (k + 2) for k, c in enumerate(series))
    slope = np.where(far, by_z * 1j / np.pi**0.5, slope)
    curvature = np.where(far, by_zz * z.value * 1j / np.pi**0.5, curvature)
    return log(z.chain(w, slope, curvature).map(np.real) + 1e-300)


def _voigtian_knots(lo: float, hi: float, mean: Any, sigma: Any, width: Any) -> list[Any]:
    reach = (sigma + width) * _TAIL
    return [mean + sigma * _CORE, mean - reach, mean + reach]


def _crystal_ball(
    x: Any, mean: Any, sigma: Any, alpha_lo: Any, n_lo: Any, alpha_hi: Any, n_hi: Any
) -> Jet:
    t = lift((x - mean) / sigma)
    low = t.value < 0
    distance = t * np.where(low, -1.0, 1.0)
    alpha, n = where(low, alpha_lo, alpha_hi), where(low, n_lo, n_hi)
    in_tail = distance.value > alpha.value
    beyond = where(in_tail, distance - alpha, 0.0)
    tail = alpha * alpha * -0.5 - n * log1p(beyond * alpha / n)
    return where(in_tail, tail, t * t * -0.5)


def _crystal_ball_knots(
    lo: float, hi: float, mean: Any, sigma: Any, alpha_lo: Any, alpha_hi: Any, **_: Any
) -> list[Any]:
    steps = np.append(0, _TAIL)
    below, above = -alpha_lo - steps / alpha_lo, alpha_hi + steps / alpha_hi
    return [mean + sigma * t for t in (_CORE, below, above)]


SHAPES = {
    "uniform": Shape((), lambda x: 0 * x, lambda lo, hi: []),
    "gaussian": Shape(
        ("mean", "sigma"), _gaussian, _gaussian_knots, positive=("sigma",), flat=_broad_peak
    ),
    "exponential": Shape(
        ("slope",),
        lambda x, slope: slope * x,
        _exponential_knots,
        flat=lambda lo, hi: {"slope": 0.0},
    ),
    "power_law": Shape(
        ("exponent",),
        lambda x, exponent: log(x) * exponent,
        _power_knots,
        positive_axis=True,
        flat=lambda lo, hi: {"exponent": 0.0},
    ),
    "dijet": Shape(
        ("sqrt_s", "p1", "p2", "p3"),
        _dijet,
        _dijet_knots,
        ("sqrt_s",),
        positive_axis=True,
        flat=lambda lo, hi: {"p1": 0.0, "p2": 0.0, "p3": 0.0},
    ),
    "voigtian": Shape(
        ("mean", "sigma", "width"), _voigtian, _voigtian_knots, ("sigma", "width"), flat=_broad_peak
    ),
    "crystal_ball": Shape(
        ("mean", "sigma", "alpha_lo", "n_lo", "alpha_hi", "n_hi"),
        _crystal_ball,
        _crystal_ball_knots,
        positive=("sigma", "alpha_lo", "n_lo", "alpha_hi", "n_hi"),
        flat=_broad_peak,
    ),
}
