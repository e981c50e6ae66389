"""One Newton step, inside the bounds and inside a trust region.

The step solves (H + damping * metric) d = -g. The damping is 0 if it can be, and otherwise grows
until the matrix is positive definite and the step fits the radius (More and Sorensen's update).
A parameter that would cross a bound is pinned there, and the others are solved for again.
"""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton.state import across, every, some
from bernhf.linalg.arrowhead import HUGE, Arrow, Factorisation

#: Curvature above minus this, in the trust region's metric, is taken for round-off.
FLAT = 1e-5
_ROUNDS = 40


class Region(NamedTuple):
    """How far each parameter may move down and up, and the ball sum(metric d^2) <= radius^2."""

    down: Floats
    up: Floats
    metric: Floats
    radius: Floats


class Step(NamedTuple):
    """A step d, with its `length` in the trust region's metric and its `gain`, -g d / 2.

    `distance` is the gain of the plain Newton step if H is positive definite, and else infinite.
    """

    direction: Floats
    length: Floats
    gain: Floats
    distance: Floats
    damping: Floats
    pinned: Bools
    factor: Factorisation


def solve_free(factor: Factorisation, force: Floats, pinned: Bools) -> Floats:
    """Return how the parameters that are not pinned respond to a force."""
    free = ~pinned
    out = factor.solve(force * free)
    out *= free
    return out


def newton_step(
    hessian: Arrow, gradient: Floats, held: Bools, region: Region, first_damping: Floats
) -> Step:
    """Return the step. `held` parameters do not move.

    Pinning all that cross a bound at once is quick, but may not lead downhill. Pinning them one by
    one, in the order in which the step meets them, always does.
    """
    step = _pinning(hessian, gradient, held, region, first_damping, None)
    if step.pinned is held:
        return step
    promised = np.where(np.isinf(step.distance), 0, step.distance)
    if not some(uphill := (step.gain <= 1e-4 * promised) & (step.length > 0)):
        return step
    return _pinning(hessian, gradient, held, region, first_damping, uphill)


def _pinning(
    hessian: Arrow,
    gradient: Floats,
    held: Bools,
    region: Region,
    first_damping: Floats,
    singly: Bools | None,
) -> Step:
    down, up, metric, radius = region
    ridge = 1e-9 * metric + 1e-14 * np.abs(hessian.diagonal())
    factor = Factorisation(hessian.plus_diagonal(ridge + HUGE * held))
    direction = solve_free(factor, -gradient, held)
    gain, damping = np.vecdot(gradient, direction) * -0.5, np.zeros(len(held))
    length = np.sqrt(np.vecdot(metric * direction, direction))
    if (
        every(factor.ok)
        and every(length <= radius)
        and every(direction >= down)
        and every(direction <= up)
    ):
        return Step(direction, length, gain, gain, damping, held, factor)
    distance, pinned = np.where(factor.ok, gain, np.inf), held
    target, reached = np.zeros((2, *held.shape))  # the pins, and the last point inside the bounds
    for _ in range(_ROUNDS):
        scaled = metric * (direction - target)
        length = np.sqrt(np.vecdot(scaled, direction))
        again = ~(factor.ok & (length <= 1.3 * radius))
        crossing = (direction < down) | (direction > up)
        if some(again):
            crossing[again] = False
            if some(long := again & factor.ok):
                rate = np.vecdot(scaled, factor.solve(scaled)) / length**2
                damping = np.where(long, damping + (length / radius - 1) / rate, damping)
            damping = np.where(factor.ok, damping, np.maximum(5 * damping, first_damping))
            radius = np.where(factor.ok, radius, np.minimum(radius, 3))
        elif not some(crossing):
            break
        if some(crossing):
            inside = np.minimum(np.maximum(direction, down), up)
            if singly is not None:
                share = np.where(crossing, (inside - reached) / (direction - reached), 1)
                least = share.min(axis=1, keepdims=True)
                crossing &= (share == least) | ~singly[:, None]
                reached = np.where(again[:, None], reached, reached + least * (direction - reached))
            pinned = pinned | crossing
            np.copyto(target, inside, where=crossing)
        which = np.flatnonzero(again | across(np.logical_or, crossing, False))
        extra = ridge + damping[:, None] * metric + HUGE * pinned
        factor.replace(which, hessian.plus_diagonal(extra, which))
        direction = np.where(
            pinned, target, factor.solve(np.where(pinned, HUGE * target, -gradient))
        )
    else:
        direction = np.where((again | crossing.any(axis=1))[:, None], reached, direction)
    length = np.sqrt(np.vecdot(metric * direction, direction))
    gain = np.vecdot(gradient, direction) * -0.5
    return Step(direction, length, gain, distance, damping, pinned, factor)


def past_saddles(step: Step, gradient: Floats, held: Bools, region: Region, exact: Bools) -> Step:
    """Where the gradient has all but vanished, tell a flat valley from a saddle, and leave that.

    Only an `exact` Hessian can tell.
    """
    if step.distance is step.gain or every(step.distance < np.inf):
        return step
    stalled = (
        exact & np.isinf(step.distance) & step.factor.ok & (step.gain < 1e-4) & (step.length < 0.01)
    )
    if not some(stalled):
        return step
    flat = stalled & (step.damping <= FLAT) & (step.pinned == held).all(axis=1)
    step = step._replace(distance=np.where(flat, step.gain, step.distance))
    if not some(saddle := stalled & (step.damping > FLAT)):
        return step
    vector = np.cos(np.arange(gradient.shape[1]) * 2.4 + 0.3) / np.sqrt(region.metric)
    for _ in range(20):  # inverse iteration finds the direction of lowest curvature
        vector = solve_free(step.factor, region.metric * vector, step.pinned)
        vector /= np.sqrt(np.vecdot(region.metric * vector, vector))[:, None]
    reach = np.minimum(region.radius, 0.25)
    vector *= np.where(np.vecdot(vector, gradient) > 0, -reach, reach)[:, None]
    escape = (step.direction + vector).clip(region.down, region.up)
    direction = np.where(saddle[:, None], escape, step.direction)
    gain = np.vecdot(gradient, direction) * -0.5
    return step._replace(
        direction=direction, length=np.where(saddle, reach, step.length), gain=gain
    )
