"""One Newton step, inside the bounds and inside a trust region.

The step solves (H + damping * metric) d = -g. The damping is 0 if it can be, and otherwise grows
until the matrix is positive definite and the step fits the radius (More and Sorensen's update).
A parameter that would cross a bound is pinned there, and the others are solved for again.
"""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton import settings
from bernhf.backends.newton.state import across, every, some
from bernhf.linalg.arrowhead import Arrow, Factorisation, factorise

#: The most factorisations for one step, each with more damping or more parameters pinned.
_ROUNDS = 40


class Region(NamedTuple):
    """How far each parameter may move down and up, and the ball sum(metric d^2) <= radius^2."""

    down: Floats
    up: Floats
    metric: Floats
    radius: Floats


class Step(NamedTuple):
    """A step d, with its `length` in the trust region's metric and its `gain`, -g d / 2.

    `edm` is the gain of the plain Newton step if H is positive definite, and else infinite. A step
    `off_saddle` is a trial along negative curvature, whose failure says nothing of a kink.
    """

    direction: Floats
    length: Floats
    gain: Floats
    edm: Floats
    damping: Floats
    pinned: Bools
    factor: Factorisation
    off_saddle: Bools | np.bool_ = np.False_


def newton_step(
    hessian: Arrow, gradient: Floats, held: Bools, region: Region, first_damping: Floats
) -> Step:
    """Return the step. `held` parameters do not move.

    Pinning all that cross a bound at once is quick, but may not lead downhill. Pinning them one by
    one, in the order in which the step meets them, always does.
    """
    step = _pinning(hessian, gradient, held, region, first_damping, singly=None)
    if step.pinned is held:
        return step
    promised = np.where(np.isinf(step.edm), 0, step.edm)
    if not some(uphill := (step.gain <= 1e-4 * promised) & (step.length > 0)):
        return step
    return _pinning(hessian, gradient, held, region, first_damping, singly=uphill)


def _pinning(
    hessian: Arrow,
    gradient: Floats,
    held: Bools,
    region: Region,
    first_damping: Floats,
    singly: Bools | None,
) -> Step:
    """Damp and pin until the step fits. The members `singly` pin one parameter in each round."""
    down, up, metric, radius = region
    ridge = settings.METRIC_RIDGE * metric + settings.DIAGONAL_RIDGE * np.abs(hessian.diagonal())
    factor = factorise(hessian, held=held, ridge=ridge)
    direction = factor.solve_free(-gradient, held)
    gain, damping = np.vecdot(gradient, direction) * -0.5, np.zeros(len(held))
    length = np.sqrt(np.vecdot(metric * direction, direction))
    if (
        every(factor.ok)
        and every(length <= radius)
        and every(direction >= down)
        and every(direction <= up)
    ):
        return Step(direction, length, gain, edm=gain, damping=damping, pinned=held, factor=factor)
    edm, pinned = np.where(factor.ok, gain, np.inf), held
    target, reached = np.zeros((2, *held.shape))  # the pins, and the last point inside the bounds
    for _ in range(_ROUNDS):
        scaled = metric * (direction - target)
        length = np.sqrt(np.vecdot(scaled, direction))
        again = ~(factor.ok & (length <= settings.RADIUS_SLACK * radius))
        crossing = (direction < down) | (direction > up)
        if some(again):
            crossing[again] = False
            if some(long := again & factor.ok):
                # Newton's method on 1/length, which is nearly linear in the damping.
                rate = np.vecdot(scaled, factor.solve(scaled)) / length**2
                damping = np.where(long, damping + (length / radius - 1) / rate, damping)
            damping = np.where(factor.ok, damping, np.maximum(5 * damping, first_damping))
            radius = np.where(factor.ok, radius, np.minimum(radius, settings.INDEFINITE_RADIUS))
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
        factor.replace(which, hessian, held=pinned, ridge=ridge + damping[:, None] * metric)
        direction = factor.solve_with(-gradient, pinned, target)
    else:
        direction = np.where((again | crossing.any(axis=1))[:, None], reached, direction)
    length = np.sqrt(np.vecdot(metric * direction, direction))
    gain = np.vecdot(gradient, direction) * -0.5
    return Step(direction, length, gain, edm, damping, pinned, factor)


def past_saddles(step: Step, gradient: Floats, held: Bools, region: Region, exact: Bools) -> Step:
    """Where the gradient has all but vanished, tell a flat valley from a saddle, and leave that.

    Only an `exact` Hessian can tell.
    """
    if step.edm is step.gain or every(step.edm < np.inf):
        return step
    tiny = (step.gain < settings.STALLED_GAIN) & (step.length < settings.STALLED_LENGTH)
    stalled = exact & np.isinf(step.edm) & step.factor.ok & tiny
    if not some(stalled):
        return step
    flat = stalled & (step.damping <= settings.FLAT_CURVATURE) & (step.pinned == held).all(axis=1)
    step = step._replace(edm=np.where(flat, step.gain, step.edm))
    if not some(saddle := stalled & (step.damping > settings.FLAT_CURVATURE)):
        return step
    # A fixed vector with no pattern, so that no symmetry makes it orthogonal to the way out.
    vector = np.cos(np.arange(gradient.shape[1]) * 2.4 + 0.3) / np.sqrt(region.metric)
    for _ in range(20):  # inverse iteration finds the direction of lowest curvature
        vector = step.factor.solve_free(region.metric * vector, step.pinned)
        vector /= np.sqrt(np.vecdot(region.metric * vector, vector))[:, None]
    reach = np.minimum(region.radius, settings.SADDLE_STEP)
    vector *= np.where(np.vecdot(vector, gradient) > 0, -reach, reach)[:, None]
    # A saddle that lies on a bound, as 0 is for c**2, can be left in one direction only.
    ahead, behind = (way.clip(region.down, region.up) ** 2 for way in (vector, -vector))
    blocked = np.vecdot(region.metric, ahead) < 0.25 * np.vecdot(region.metric, behind)
    vector[blocked] *= -1
    escape = (step.direction + vector).clip(region.down, region.up)
    direction = np.where(saddle[:, None], escape, step.direction)
    gain = np.vecdot(gradient, direction) * -0.5
    length = np.where(saddle, reach, step.length)
    return step._replace(direction=direction, length=length, gain=gain, off_saddle=saddle)
