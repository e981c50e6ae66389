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
from bernhf.infer.hypotests.asymptotics import BAND, UpperTest
from bernhf.infer.hypotests.toy_ensemble import FIRST_TOYS, Ensemble, ToySource, at_least
from bernhf.infer.profiling.profile import FitProfile

#: Default toys go on until the observed and median limits have this relative error, a third of the
#: 10% that they must keep to. CLs alone is taken to the error that would give such a limit.
_LIMIT_PRECISION = 0.033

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

#: Past this many batches of toys, a costly model's median is left at twice that error.
_BATCHES_FOR_THE_MEDIAN = 50

_MOST_ROUNDS = 12

#: CLs that is this many errors beyond this factor from alpha cannot move an exclusion contour.
_CLEAR_ERRORS, _CLEAR_FACTOR = 3, 1.5

#: A test's power hardly changes if its statistic is that of a value within this factor.
_SAME_STATISTIC = 1.6


@dataclass(frozen=True)
class ToyCLs:
    """CLs at one value of the POI, and the `errors` that toys leave on it, the observed last."""

    value: float
    observed: float
    expected: Floats
    errors: Floats
    background: float


class ToyResult(NamedTuple):
    """CLs at each tested value, and the ensemble that gave it."""

    points: list[ToyCLs]
    ensemble: Ensemble


def _typical_signal(test: UpperTest, value: float) -> Floats:
    """Return the hypothesis that data with no signal would test at a value.

    Fitted to those, a signal of free shape goes where it is hardest to see. The band must test
    that one, wherever the observed data would put it.
    """
    profile, expected = test.profile, test.asimov
    names = expected.fitter.model.parameters.names
    shape = {names[i]: float(expected.point(value)[i]) for i in expected.fitter.signal_shape()}
    held = FitProfile(profile.fitter, profile.index).holding(shape) if shape else profile
    return held.point(value)


def _worth_fitting(test: UpperTest, values: Sequence[float]) -> list[float]:
    """Return the values at which toys are fitted. The others order toys as the nearest does.

    That saves most held fits of a model with systematics or events. It needs a signal that keeps
    its shape and grows with the POI.
    """
    profile, model = test.profile, test.profile.fitter.model
    if not profile.regular or model.functions or not (model.data.aux.size or model.data.events):
        return list(values)
    fitted: list[float] = []
    for value in [values[0], *sorted(values[1:])]:
        if all(max(value, other) > _SAME_STATISTIC * min(value, other) for other in fitted):
            fitted.append(value)
    return fitted


def _ensemble(test: UpperTest, values: Sequence[float], toys: int | None) -> Ensemble:
    """Return toys for CLs at some values.

    Its truths are the signal at each value, for the observed CLs and then for the band; no signal;
    and the best fit. Half the toys are drawn with no signal. The rest go mostly to the first value,
    whose observed CLs is the one that matters, and to the best fit, which for a deficit has a
    negative POI.
    """
    profile = test.profile
    observed = [profile.point(value) for value in values]
    typical = [_typical_signal(test, value) for value in values]
    null, best = profile.point(0.0), profile.fitter.valid_best_fit().values
    like_data = best
    if profile.fitted <= 0 and _is_deficit(test, values[0]):
        with suppress(ResultError):
            like_data = profile.bounded(-np.inf, np.inf).fitter.valid_best_fit().values
    sources = [ToySource(null, 0.5), ToySource(like_data, 0.15), ToySource(observed[0], 0.2)]
    sources += [ToySource(point, 0.15 / len(values)) for point in typical]
    truths = [*observed, *typical, null, best]
    return Ensemble(
        profile,
        tested=_worth_fitting(test, values),
        truths=truths,
        sources=sources,
        toys=toys,
        only_above_fit=True,
    )


def _is_deficit(test: UpperTest, value: float) -> bool:
    q, q_asimov = test.at(value)
    return q > q_asimov and bool(ndtr(-(q - q_asimov) / (2 * q_asimov**0.5 + 1e-100)) < _DEFICIT)


def _statistic(value: float, held: float, fitted: Floats | float, ratio: Floats) -> Floats:
    """Return what orders datasets in a test of a value, given their ratio at the `held` one.

    If those are the same, it is q. Otherwise it goes on falling for fits between the two.
    """
    beyond = (value - np.clip(fitted, min(held, value), value)) / (value or 1)
    return np.where(fitted > min(held, value), 0, ratio) + beyond


def _cls(test: UpperTest, ensemble: Ensemble, k: int, value: float) -> ToyCLs:
    """Return CLs at the ensemble's k-th value."""
    j = int(np.abs(np.log(np.add(ensemble.tested, 1e-300) / (value + 1e-300))).argmin())
    held = ensemble.tested[j]
    q = _statistic(value, held, ensemble.fitted, ensemble.ratio[:, j])
    n_values = ensemble.weights.shape[1] // 2 - 1
    observed_signal, typical_signal = ensemble.weights[:, [k, n_values + k]].T
    background = ensemble.weights[:, -2]
    reached = np.sort(q[background > 0])[-1 if ensemble.exact else -_FEWEST_IN_TAIL :][0]

    def ratio(threshold: float, signal: Floats) -> tuple[float, float, float]:
        tail = at_least(q, min(threshold, reached))
        clb = max(float(background @ tail), 1e-300)
        cls = float(signal @ tail) / clb
        error = ensemble.total(tail * (signal - cls * background) / clb).error
        return (1.0, 0.0, 1.0) if tail.all() else (min(cls, 1), error, min(clb, 1))

    q_observed = float(_statistic(value, held, test.profile.fitted, test.q(np.array([held]))[0]))
    if test.profile.fitter.settings.asimov:  # expected counts are not whole: take the median toy
        (q_observed,) = ensemble.quantiles(q, -1, np.array([0.5]))
    band = [ratio(typical, typical_signal) for typical in ensemble.quantiles(q, -2, ndtr(BAND))]
    cls, errors, clb = np.array([*band, ratio(q_observed, observed_signal)]).T
    return ToyCLs(value, float(cls[-1]), np.maximum.accumulate(cls[:-1]), errors, float(clb[-1]))


def _points(test: UpperTest, ensemble: Ensemble, values: Sequence[float]) -> list[ToyCLs]:
    points = (_cls(test, ensemble, k, value) for k, value in enumerate(values))
    return sorted(points, key=lambda point: point.value)


def _precise(test: UpperTest, ensemble: Ensemble, errors: Floats, wanted: Floats) -> bool:
    """Judge the median and the observed one of six numbers."""
    fitter = test.profile.fitter
    batches = (ensemble.size or 0) / fitter.model.batch_size(fitter.data)
    slack = 2 if batches > _BATCHES_FOR_THE_MEDIAN else 1
    return bool(errors[2] <= slack * wanted[2] and errors[5] <= wanted[5])


def _far_from(alpha: float, found: ToyCLs) -> bool:
    """Say whether the observed CLs and the one-sigma band are clearly away from a level."""
    judged = [1, 2, 3, 5]
    cls = np.append(found.expected, found.observed)[judged].clip(1e-300)
    distance = np.abs(np.log(cls / alpha)) - _CLEAR_ERRORS * found.errors[judged] / cls
    return bool((distance > np.log(_CLEAR_FACTOR)).all())


def toy_cls(test: UpperTest, value: float, toys: int | None, alpha: float | None) -> ToyResult:
    """Return CLs at one value, from `toys` toys with a signal and as many without.

    Given the `alpha` below which a point is excluded, default toys stop early far from it.
    """
    ensemble = _ensemble(test, [value], toys)
    if alpha is not None and toys is None:
        ensemble.grow(_PILOT_TOYS)
        if _far_from(alpha, pilot := _cls(test, ensemble, 0, value)):
            return ToyResult([pilot], ensemble)

    def precise() -> bool:
        # ln CLs falls at least in proportion to the POI, and is -3 at a limit.
        found = _cls(test, ensemble, 0, value)
        cls = np.append(found.expected, found.observed).clip(1e-300)
        wanted = _LIMIT_PRECISION * np.maximum(-np.log(cls), 3) * cls
        return _precise(test, ensemble, found.errors, wanted)

    ensemble.grow_until(precise, toys and 2 * toys)
    return ToyResult(_points(test, ensemble, [value]), ensemble)


def _straightened(cls: Floats | float) -> Floats:
    """Return a function of CLs that is 0 with no signal, and about linear in the POI."""
    return -ndtri_exp(np.log(np.maximum(cls, 1e-300) / 2))


def _interpolate(points: list[ToyCLs], alpha: float) -> tuple[Floats, Floats]:
    """Return the five expected limits and the observed one, and their errors."""
    values = np.array([0, *(point.value for point in points)])
    table = np.array([np.ones(6), *([*point.expected, point.observed] for point in points)])
    limits, errors, target = np.empty(6), np.empty(6), _straightened(alpha)
    for k, curve in enumerate(_straightened(table).T):
        last = min(np.flatnonzero(curve < target)[-1], len(values) - 2)
        slope = (curve[last + 1] - curve[last]) / (values[last + 1] - values[last])
        if curve[last + 1] < target:  # beyond the tested values: go on, by at most a factor 3
            slope = max(slope, (target - curve[last]) / (3 * values[-1] - values[last]))
        limits[k] = values[last] + (target - curve[last]) / slope
        near = int(np.abs(values[1:] - limits[k]).argmin())
        shifted = _straightened(table[near + 1, k] + points[near].errors[k])
        # The chord from no signal is a steadier slope than that between two noisy neighbours.
        errors[k] = (curve[near + 1] - shifted) / max(slope, target / limits[k])
    return limits, errors


def _worth_testing(limits: Floats, fitted: float, near: float) -> list[float]:
    """Return the observed limit, values near the others, and one inside it for its slope."""
    observed, reach = float(limits[-1]), float(limits[-1]) - fitted
    values = [observed]
    for value in [*limits[[2, 0, 4, 1, 3]].tolist(), observed - 0.25 * reach]:
        if min(abs(value - other) for other in values) > near * min(value, reach):
            values.append(value)
    return values


def _settled(limits: Floats, values: list[float], fitted: float, near: float) -> bool:
    """Say whether every limit is near a tested value. The band's smooth curves need less."""
    distance = np.abs(limits[:, None] - np.array(values)).min(axis=1) / 2
    distance[-1] = abs(limits[-1] - values[0])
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

        def enough(ensemble: Ensemble = ensemble, values: list[float] = values) -> bool:
            found, errors = _interpolate(_points(test, ensemble, values), alpha)
            misplaced = not _settled(found, values, fitted, 2 * _NEAR)
            return misplaced or _precise(test, ensemble, errors, _LIMIT_PRECISION * found)

        ensemble.grow_until(enough, toys and 2 * toys)
        limits, errors = _interpolate(points := _points(test, ensemble, values), alpha)
        if _settled(limits, values, fitted, 2 * near):
            return limits, float(errors[-1]), ToyResult(points, ensemble)
    if ensemble.exact and limits[-1] <= 2 * max(values):  # CLs jumps across alpha
        return limits, 0.0, ToyResult(_points(test, ensemble, values), ensemble)
    raise ResultError(f"the toys do not settle where CLs is {alpha:.3g}. Use more, with --toys")
