"""CLs and upper limits from toys.

As in pyhf, each hypothesis is the fit to the data with the POI held there. One ensemble serves
them all: see `ensemble`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri_exp

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.asymptotics import BAND, UpperTest
from bernhf.infer.ensemble import FIRST_TOYS, Ensemble, ToySource, at_least

#: Default toys go on until the observed limit has this relative error, a quarter of the 10% that
#: it must keep to. CLs alone is taken to the error that would give such a limit.
_LIMIT_PRECISION = 0.025

#: A tail with fewer toys cannot be measured. CLs falls with q, so the tail that holds this many
#: gives an upper bound.
_FEWEST_IN_TAIL = 5

#: The toys that only find where the limits roughly are.
_PILOT_TOYS = 250

#: A limit is interpolated from a tested value that is at most this far off, relative to the
#: limit's distance from the best fit. Exact sums are cheap, and are taken further.
_NEAR = 0.15
_NEAR_IF_EXACT = 1e-4

#: Below this asymptotic CLb, toys with no signal seldom reach the data.
_DEFICIT = 0.1

_MOST_ROUNDS = 12


@dataclass(frozen=True)
class ToyCLs:
    """CLs at one value of the POI, with the `error` that finite toys leave on the observed one."""

    value: float
    observed: float
    error: float
    expected: Floats
    background: float


class ToyResult(NamedTuple):
    """CLs at each tested value, and the ensemble that gave it."""

    points: list[ToyCLs]
    ensemble: Ensemble


def _ensemble(test: UpperTest, values: Sequence[float], toys: int | None) -> Ensemble:
    """Return toys for CLs at some values. The truths are those, no signal, and the best fit.

    Half are drawn with no signal. Those with a signal matter where they look like the data, so
    many of them come from the best fit, which for a deficit has a negative POI.
    """
    profile = test.profile
    truths = [*map(profile.point, values), profile.point(0.0), profile.fitter.trusted().values]
    like_data = truths[-1]
    if profile.fitted <= 0 and _is_deficit(test, values[-1]):
        with suppress(ResultError):
            like_data = profile.bounded(-np.inf, np.inf).fitter.trusted().values
    sources = [ToySource(truths[-2], 0.5), ToySource(like_data, 0.25)]
    sources += [ToySource(truth, 0.25 / len(values)) for truth in truths[:-2]]
    return Ensemble(
        profile, tested=values, truths=truths, sources=sources, toys=toys, only_above_fit=True
    )


def _is_deficit(test: UpperTest, value: float) -> bool:
    q, q_asimov = test.at(value)
    return q > q_asimov and bool(ndtr(-(q - q_asimov) / (2 * q_asimov**0.5 + 1e-100)) < _DEFICIT)


def _cls(test: UpperTest, ensemble: Ensemble, k: int, value: float) -> ToyCLs:
    """Return CLs at the ensemble's k-th value."""
    q = np.where(ensemble.fitted > value, 0, ensemble.ratio[:, k])
    signal, background = ensemble.weights[:, k], ensemble.weights[:, -2]
    reached = np.sort(q[background > 0])[-1 if ensemble.exact else -_FEWEST_IN_TAIL :][0]

    def ratio(threshold: float) -> tuple[float, float, float]:
        tail = at_least(q, min(threshold, reached))
        clb = max(float(background @ tail), 1e-300)
        cls = float(signal @ tail) / clb
        error = ensemble.total(tail * (signal - cls * background) / clb).error
        return (1.0, 0.0, 1.0) if tail.all() else (min(cls, 1), error, min(clb, 1))

    q_observed = float(test.q(np.array([value]))[0])
    if test.profile.fitter.settings.asimov:  # expected counts are not whole: take the median toy
        (q_observed,) = ensemble.quantiles(q, -1, np.array([0.5]))
    observed, error, clb = ratio(q_observed)
    expected = [ratio(typical)[0] for typical in ensemble.quantiles(q, -2, ndtr(BAND))]
    return ToyCLs(value, observed, error, np.maximum.accumulate(expected), clb)


def _points(test: UpperTest, ensemble: Ensemble, values: Sequence[float]) -> list[ToyCLs]:
    return [_cls(test, ensemble, k, value) for k, value in enumerate(values)]


def toy_cls(test: UpperTest, value: float, toys: int | None) -> ToyResult:
    """Return CLs at one value, from `toys` toys with a signal and as many without."""
    ensemble = _ensemble(test, [value], toys)

    def precise() -> bool:
        # ln CLs falls at least in proportion to the POI, and is -3 at a limit.
        found = _cls(test, ensemble, 0, value)
        depth = max(-np.log(max(found.observed, 1e-300)), 3)
        return found.error <= _LIMIT_PRECISION * depth * found.observed

    ensemble.grow_until(precise, toys and 2 * toys)
    return ToyResult(_points(test, ensemble, [value]), ensemble)


def _straightened(cls: Floats | float) -> Floats:
    """Return a function of CLs that is 0 with no signal, and about linear in the POI."""
    return -ndtri_exp(np.log(np.maximum(cls, 1e-300) / 2))


def _interpolate(points: list[ToyCLs], alpha: float) -> tuple[Floats, float]:
    """Return the five expected limits and the observed one, and the error of that."""
    values = np.array([0, *(point.value for point in points)])
    table = np.array([np.ones(6), *([*point.expected, point.observed] for point in points)])
    limits, target = [], _straightened(alpha)
    for curve in _straightened(table).T:
        last = min(np.flatnonzero(curve < target)[-1], len(values) - 2)
        slope = (curve[last + 1] - curve[last]) / (values[last + 1] - values[last])
        if curve[last + 1] < target:  # beyond the tested values: go on, by at most a factor 3
            slope = max(slope, (target - curve[last]) / (3 * values[-1] - values[last]))
        limits.append(values[last] + (target - curve[last]) / slope)
    near = min(points, key=lambda point: abs(point.value - limits[-1]))
    shift = _straightened(near.observed) - _straightened(near.observed + near.error)
    return np.array(limits), float(shift / slope)


def _worth_testing(limits: Floats, fitted: float, near: float) -> list[float]:
    """Return values near every limit. One more, inside the observed limit, gives its slope."""
    observed, reach = float(limits[-1]), float(limits[-1]) - fitted
    values = [observed]
    for value in [*limits[:-1].tolist(), observed - 0.25 * reach]:
        if min(abs(value - other) for other in values) > 0.5 * near * min(value, reach):
            values.append(value)
    return sorted(values)


def _settled(limits: Floats, values: list[float], fitted: float, near: float) -> bool:
    distance = np.abs(limits[:, None] - np.array(values)).min(axis=1)
    return bool((distance <= near * np.append(limits[:-1], limits[-1] - fitted)).all())


def toy_limits(
    test: UpperTest, alpha: float, guess: Floats, toys: int | None
) -> tuple[Floats, float, ToyResult]:
    """Return five expected limits and the observed one, its error, and what was tested.

    A few toys move the `guess` to where the limits are, and the rest are tested only there.
    """
    if toys and toys * ndtr(-BAND[0]) < 1:
        raise ResultError(f"{toys} toys are too few to place a limit and its band. Use more")
    limits, fitted = guess, max(test.profile.fitted, 0)
    size, near = min(2 * (toys or FIRST_TOYS), _PILOT_TOYS), _NEAR
    for attempt in range(_MOST_ROUNDS):
        values = _worth_testing(limits, fitted, near)
        ensemble = _ensemble(test, values, toys)
        ensemble.grow(size)
        near = _NEAR_IF_EXACT if ensemble.exact else _NEAR
        limits, _ = _interpolate(_points(test, ensemble, values), alpha)
        if not _settled(limits, values, fitted, near) and (attempt < 2 or ensemble.exact):
            continue

        def precise(ensemble: Ensemble = ensemble, values: list[float] = values) -> bool:
            found, error = _interpolate(_points(test, ensemble, values), alpha)
            return error <= _LIMIT_PRECISION * found[-1]

        ensemble.grow_until(precise, toys and 2 * toys)
        limits, error = _interpolate(points := _points(test, ensemble, values), alpha)
        if _settled(limits, values, fitted, 2 * near):
            return limits, error, ToyResult(points, ensemble)
    if ensemble.exact and limits[-1] <= 2 * values[-1]:  # CLs jumps across alpha
        return limits, 0.0, ToyResult(_points(test, ensemble, values), ensemble)
    raise ResultError(f"the toys do not settle where CLs is {alpha:.3g}. Use more, with --toys")
