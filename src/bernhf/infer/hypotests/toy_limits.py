"""Upper limits from toys: CLs is tested near each of the six, and interpolated.

Here a limit that does not exist is infinite.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri_exp

from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.hypotests import settings
from bernhf.infer.hypotests.asymptotics import BAND, OBSERVED, UpperTest
from bernhf.infer.hypotests.toy_cls import TINY, CLsToys
from bernhf.infer.hypotests.toy_ensemble import error_from_shifts

#: Beyond the tested values a limit is extrapolated by at most this factor, and then tested.
_LONGEST_STEP = 3
#: The slope of CLs is measured this far inside the observed limit, relative to its reach.
_INSIDE = 0.25
#: The pilot toys may move the tested values this often before the full number are drawn.
_PILOT_ROUNDS = 2


class ToyLimits(NamedTuple):
    """Five expected `limits` and the observed one, their `errors`, and the toys behind them."""

    limits: Floats
    errors: Floats
    toys: CLsToys


def _straightened(cls: Floats | float) -> Floats:
    """Return a function of CLs that is 0 with no signal, and about linear in the POI."""
    return -ndtri_exp(np.log(np.clip(cls, TINY, 1) / 2))


def _crossing(values: Floats, curve: Floats, target: float, farthest: float) -> float:
    """Return the last value at which a straightened curve of CLs rises through a target.

    Between two points the curve is a power law. That follows its bend, which is towards a square
    root with few events or with an uncertain signal.
    """
    below = np.flatnonzero(curve < target)
    if not len(below):  # the curve starts from 0 with no signal
        return float(values[0] * target / curve[0])
    if below[-1] == len(values) - 1:
        if values[-1] >= farthest:
            return np.inf
        farthest = min(farthest, _LONGEST_STEP * values[-1])
    if len(values) == 1:
        return float(min(values[0] * target / max(curve[0], TINY), farthest))
    last = min(below[-1], len(values) - 2)
    (near, far), (low, high) = values[last : last + 2], curve[last : last + 2]
    if high <= low:
        return farthest
    if low < target / 2:  # a curve that is still flat, as below an excess, is no power law
        return float(min(near + (far - near) * (target - low) / (high - low), farthest))
    log_limit = np.log(near) + np.log(far / near) * np.log(target / low) / np.log(high / low)
    return farthest if log_limit >= np.log(farthest) else float(np.exp(log_limit))


def _crossings(values: Floats, cls: Floats, alpha: float, farthest: float) -> Floats:
    """Return the limit from each column of `cls`, which is (values, 6)."""
    target = float(_straightened(alpha))
    return np.array([_crossing(values, curve, target, farthest) for curve in _straightened(cls).T])


def _interpolated(toys: CLsToys, alpha: float, farthest: float) -> ToyLimits:
    """Return the limits. Their errors follow from moving the curves of CLs by their own."""
    points = toys.points()
    solve = partial(_crossings, np.array([p.value for p in points]), alpha=alpha, farthest=farthest)
    cls, errors = np.array([p.cls for p in points]), np.array([p.errors for p in points])
    limits = solve(cls)
    if toys.ensemble.exact:
        return ToyLimits(limits, np.zeros(len(limits)), toys)
    factor = np.exp(errors / cls.clip(TINY))
    low, high = solve(cls / factor), solve(cls * factor)
    shifted = np.array([solve(moved) for moved in np.stack([p.shifted for p in points], axis=1)])
    with np.errstate(invalid="ignore"):
        from_cls = (high.clip(max=farthest) - low) / 2
        from_band = error_from_shifts(limits, shifted.clip(max=farthest))
    return ToyLimits(limits, np.where(limits < np.inf, np.hypot(from_cls, from_band), np.nan), toys)


def _worth_testing(limits: Floats, fitted: float, near: float) -> list[float]:
    """Return the observed limit, values near the others, and one inside it for its slope."""
    observed = float(limits[OBSERVED])
    values, reach = [observed], observed - fitted
    from_the_median_out = limits[np.argsort(np.abs(BAND), kind="stable")].tolist()
    for value in [*from_the_median_out, observed - _INSIDE * reach]:
        if min(abs(value - other) for other in values) > near * min(value, reach):
            values.append(value)
    return values


def _are_tested(limits: Floats, values: list[float], fitted: float, near: float) -> bool:
    """Say whether every limit is near a tested value. The band's smooth curves need less."""
    distance = np.abs(limits[:, None] - np.array(values)).min(axis=1) / 2
    distance[OBSERVED] = abs(limits[OBSERVED] - values[0])
    reach = np.append(limits[:OBSERVED], limits[OBSERVED] - fitted)
    return bool((distance <= near * reach).all())


def toy_limits(test: UpperTest, alpha: float, guess: Floats, toys: int | None) -> ToyLimits:
    """Return the limits from `toys` toys with a signal and as many without, or as they need.

    A few toys move the `guess` to where the limits are, and the rest are tested only there.
    """
    if toys and toys * ndtr(-BAND[0]) < 1:
        raise ResultError(f"{toys} toys are too few to place a limit and its band. Use more")
    limits, fitted = guess, max(test.profile.fitted, 0)
    farthest = max(
        settings.FARTHEST_LIMIT * guess.min(), 30 * guess.max(where=guess < np.inf, initial=0)
    )
    pilot, near = min(2 * (toys or settings.FIRST_TOYS), settings.PILOT_TOYS), settings.NEAR

    def enough() -> bool:
        limits, errors, _ = _interpolated(drawn, alpha, farthest)
        misplaced = not _are_tested(limits, values, fitted, 2 * settings.NEAR)
        return misplaced or drawn.precise(errors, settings.LIMIT_PRECISION * limits)

    for attempt in range(settings.MOST_ROUNDS):
        values = _worth_testing(limits.clip(max=farthest), fitted, near)
        drawn = CLsToys(test, values, toys)
        drawn.ensemble.grow(pilot)
        exact = drawn.ensemble.exact
        near = settings.NEAR_IF_EXACT if exact else settings.NEAR
        limits = (result := _interpolated(drawn, alpha, farthest)).limits
        if not _are_tested(limits, values, fitted, near) and (attempt < _PILOT_ROUNDS or exact):
            continue
        drawn.ensemble.grow_until(enough, toys and 2 * toys)
        limits = (result := _interpolated(drawn, alpha, farthest)).limits
        if _are_tested(limits, values, fitted, 2 * near):
            return result
    if exact and limits[OBSERVED] <= 2 * max(values):  # CLs jumps across alpha
        return result
    raise ResultError(f"the toys do not settle where CLs is {alpha:.3g}. Use more, with --toys")
