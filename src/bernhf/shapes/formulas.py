"""The formula shapes. A new one is an entry in `SHAPES`, and its keys in the workspace schema."""

from functools import partial
from typing import Any

import numpy as np

from bernhf.shapes.autodiff import Jet, exp, lift, log
from bernhf.shapes.closed_forms import (
    Integrals,
    exponential_integrals,
    gaussian_profile,
    peak_integrals,
    peak_log_density,
    tailed_profile,
)
from bernhf.shapes.shape import Shape

# Knots: across a peak in sigmas, along a tail in widths, and down a slope in e-folds.
_CORE = np.array([-8, -5, -2.5, 0, 2.5, 5, 8])
_WIDE = np.array([-12, *_CORE, 12])
_TAIL = 2.0 ** np.arange(-2, 18)
_E_FOLDS = np.array([4, 10, 20, 40])
_SPREAD = np.linspace(0, 1, 17)

#: A tail that starts too far out to be reached.
_NO_UPPER_TAIL = {"alpha_hi": np.float64(1e100), "n_hi": np.float64(2)}
_USUAL_TAILS = {"alpha_lo": 1.5, "n_lo": 3.0, "alpha_hi": 1.5, "n_hi": 3.0}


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


def _power_integrals(edges: Any, exponent: Any) -> Integrals:
    """In ln x, a power is an exponential."""
    widths = np.log1p(np.diff(edges) / edges[..., :-1])
    return exponential_integrals(np.log(edges), widths, exponent + 1.0)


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


def _crystal_ball(x: Any, mean: Any, sigma: Any, **tails: Any) -> Jet:
    return peak_log_density(partial(tailed_profile, **tails), x, mean, sigma)


def _crystal_ball_integrals(edges: Any, mean: Any, sigma: Any, **tails: Any) -> Integrals | None:
    return peak_integrals(partial(tailed_profile, **tails), edges, mean, sigma)


def _with_lower_tail(function: Any, x: Any, mean: Any, sigma: Any, alpha: Any, n: Any) -> Any:
    return function(x, mean, sigma, alpha_lo=alpha, n_lo=n, **_NO_UPPER_TAIL)


def _crystal_ball_knots(
    lo: float, hi: float, mean: Any, sigma: Any, alpha_lo: Any, alpha_hi: Any, **_: Any
) -> list[Any]:
    steps = np.append(0, _TAIL)
    below, above = -alpha_lo - steps / alpha_lo, alpha_hi + steps / alpha_hi
    return [mean + sigma * t for t in (_CORE, below, above)]


def _crystal_ball_lo_knots(
    lo: float, hi: float, mean: Any, sigma: Any, alpha: Any, n: Any
) -> list[Any]:
    tail = mean - sigma * (alpha + np.append(0, _TAIL) / alpha)
    return [*_gaussian_knots(lo, hi, mean, sigma), tail]


def _components(mean: Any, sigma: Any, **more: Any) -> list[tuple[Any, Any, Any]]:
    """Return the share, mean and sigma of each Gaussian of a sum. The first has what is left."""
    further = [
        (more[f"fraction{k}"], mean + more[f"shift{k}"], more[f"sigma{k}"])
        for k in (2, 3)
        if f"sigma{k}" in more
    ]
    return [(1 - sum(share for share, _, _ in further), mean, sigma), *further]


def _gaussians(x: Any, **arguments: Any) -> Jet:
    parts = [(f / sigma, _gaussian(x, mean, sigma)) for f, mean, sigma in _components(**arguments)]
    top = np.max(np.broadcast_arrays(*(exponent.value for _, exponent in parts)), axis=0)
    # The floor keeps derivatives finite where the widest Gaussian has a share of exactly 0.
    return log(sum(exp(exponent - top) * height for height, exponent in parts) + 1e-100) + top


def _gaussians_integrals(edges: Any, **arguments: Any) -> Integrals | None:
    total = lift(0.0)
    for share, mean, sigma in _components(**arguments):
        if (component := peak_integrals(gaussian_profile, edges, mean, sigma)) is None:
            return None
        total = total + component.bins * share
    return Integrals(total, lambda: 0.0)


def _gaussians_knots(lo: float, hi: float, **arguments: Any) -> list[Any]:
    return [_gaussian_knots(lo, hi, mean, sigma)[0] for _, mean, sigma in _components(**arguments)]


def _sum_of_gaussians(count: int) -> Shape:
    further = range(2, count + 1)

    def guess(centre: float, sigma: float) -> dict[str, float]:
        out = {"mean": centre, "sigma": 0.8 * sigma}
        for k in further:
            out |= {f"shift{k}": 0.0, f"sigma{k}": 0.8 * 2 ** (k - 1) * sigma}
            out[f"fraction{k}"] = 0.3 ** (k - 1)
        return out

    return Shape(
        keys=tuple(guess(0, 1)),
        log_density=_gaussians,
        knots=_gaussians_knots,
        integrals=_gaussians_integrals,
        positive=("sigma", *(f"sigma{k}" for k in further)),
        location="mean",
        widths={"sigma": 1.0},
        fractions=tuple(f"fraction{k}" for k in further),
        shifts=tuple(f"shift{k}" for k in further),
        flat=_broad_peak,
        guess=guess,
    )


SHAPES = {
    "uniform": Shape(
        keys=(),
        log_density=lambda x: 0 * x,
        knots=lambda lo, hi: [],
        integrals=lambda edges: Integrals(lift(np.diff(edges)), lambda: 0.0),
    ),
    "gaussian": Shape(
        keys=("mean", "sigma"),
        log_density=_gaussian,
        knots=_gaussian_knots,
        integrals=partial(peak_integrals, gaussian_profile),
        positive=("sigma",),
        location="mean",
        widths={"sigma": 1.0},
        flat=_broad_peak,
        guess=lambda centre, sigma: {"mean": centre, "sigma": sigma},
    ),
    "exponential": Shape(
        keys=("slope",),
        log_density=lambda x, slope: slope * x,
        knots=_exponential_knots,
        integrals=lambda edges, slope: exponential_integrals(edges, np.diff(edges), slope),
        slopes=("slope",),
        flat=lambda lo, hi: {"slope": 0.0},
    ),
    "power_law": Shape(
        keys=("exponent",),
        log_density=lambda x, exponent: log(x) * exponent,
        knots=_power_knots,
        integrals=_power_integrals,
        positive_axis=True,
        flat=lambda lo, hi: {"exponent": 0.0},
    ),
    "dijet": Shape(
        keys=("sqrt_s", "p1", "p2", "p3"),
        log_density=_dijet,
        knots=_dijet_knots,
        positive=("sqrt_s",),
        beyond_axis=("sqrt_s",),
        positive_axis=True,
        flat=lambda lo, hi: {"p1": 0.0, "p2": 0.0, "p3": 0.0},
    ),
    "voigtian": Shape(
        keys=("mean", "sigma", "width"),
        log_density=_voigtian,
        knots=_voigtian_knots,
        positive=("sigma", "width"),
        location="mean",
        widths={"sigma": 1.0, "width": 0.5},
        flat=_broad_peak,
        guess=lambda centre, sigma: {"mean": centre, "sigma": sigma, "width": sigma / 2},
    ),
    "crystal_ball": Shape(
        keys=("mean", "sigma", "alpha_lo", "n_lo", "alpha_hi", "n_hi"),
        log_density=_crystal_ball,
        knots=_crystal_ball_knots,
        integrals=_crystal_ball_integrals,
        positive=("sigma", "alpha_lo", "n_lo", "alpha_hi", "n_hi"),
        location="mean",
        widths={"sigma": 1.0},
        tail_powers=("n_lo", "n_hi"),
        flat=_broad_peak,
        guess=lambda centre, sigma: {"mean": centre, "sigma": sigma, **_USUAL_TAILS},
    ),
    "crystal_ball_lo": Shape(
        keys=("mean", "sigma", "alpha", "n"),
        log_density=partial(_with_lower_tail, _crystal_ball),
        knots=_crystal_ball_lo_knots,
        integrals=partial(_with_lower_tail, _crystal_ball_integrals),
        positive=("sigma", "alpha", "n"),
        location="mean",
        widths={"sigma": 1.0},
        tail_powers=("n",),
        flat=_broad_peak,
        guess=lambda centre, sigma: {"mean": centre, "sigma": sigma, "alpha": 1.5, "n": 3.0},
    ),
    "double_gaussian": _sum_of_gaussians(2),
    "triple_gaussian": _sum_of_gaussians(3),
}
