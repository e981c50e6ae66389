"""One Newton step, inside the bounds and inside a trust region.

The step solves (H + damping * metric) d = -g. The damping is 0 if it can be, and otherwise grows
until the matrix is positive definite and the step fits the radius (Moré and Sorensen's update).
A parameter that would cross a bound is pinned there, and the others are solved for again.
"""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.model.arrow import HUGE, Arrow, Factorisation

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
    """A step. `distance` is g H^-1 g / 2 if H is positive definite, and infinite otherwise."""

    direction: Floats
    distance: Floats
    damping: Floats
    pinned: Bools


def dot(a: Floats, b: Floats) -> Floats:
    """Return the scalar product of each pair of rows."""
    return np.einsum("bi,bi->b", a, b)


def newton_step(
    hessian: Arrow, gradient: Floats, held: Bools, region: Region, first_damping: Floats
) -> tuple[Step, Factorisation]:
    """Return the step and the factorisation behind it. `held` parameters do not move."""
    down, up, metric, radius = region
    ridge = 1e-9 * metric + 1e-14 * np.abs(hessian.diagonal())
    matrix = hessian.copy()
    matrix.add_diagonal(np.where(held, HUGE, ridge))
    factor = Factorisation(matrix)
    pinned, target, damping = held, np.zeros(held.shape), np.zeros(len(held))
    distance = None
    for _ in range(_ROUNDS):
        direction = np.where(
            pinned, target, factor.solve(np.where(pinned, HUGE * target, -gradient))
        )
        if distance is None:
            distance = np.where(factor.ok, dot(gradient, direction) / -2, np.inf)
        scaled = np.where(pinned, 0, metric * direction)
        length = np.sqrt(dot(scaled, direction))
        long = factor.ok & (length > 1.3 * radius)
        crossing = (direction < down) | (direction > up)
        again = long | ~factor.ok
        if not (again.any() or crossing.any()):
            break
        crossing &= ~again[:, None]
        if long.any():
            rate = dot(scaled, factor.solve(scaled)) / length**2
            damping = np.where(long, damping + (length / radius - 1) / rate, damping)
        damping = np.where(factor.ok, damping, np.maximum(4 * damping, first_damping))
        radius = np.where(factor.ok, radius, np.minimum(radius, 3))
        pinned, target = pinned | crossing, np.where(crossing, direction.clip(down, up), target)
        which = np.flatnonzero(again | crossing.any(axis=1))
        matrix = hessian.copy(which)
        matrix.add_diagonal(np.where(pinned, HUGE, ridge + damping[:, None] * metric)[which])
        factor.replace(which, matrix)
    else:
        direction = np.where(factor.ok[:, None], direction.clip(down, up), 0)
    assert distance is not None
    if damping.any():
        gain = dot(gradient, direction) / -2
        nearly = (damping <= FLAT) & factor.ok & (pinned == held).all(axis=1) & (length < 1e-2)
        distance = np.where(nearly & np.isinf(distance), gain, distance)
        saddle = np.isinf(distance) & factor.ok & (gain < 1e-4) & (damping > FLAT)
        if saddle.any():
            escape = _downhill(factor, gradient, pinned, metric) * np.minimum(radius, 0.5)[:, None]
            direction = np.where(saddle[:, None], (direction + escape).clip(down, up), direction)
    return Step(direction, distance, damping, pinned), factor


def _downhill(factor: Factorisation, gradient: Floats, pinned: Bools, metric: Floats) -> Floats:
    """Return the unit direction of lowest curvature, by inverse iteration."""
    vector = np.cos(np.arange(gradient.shape[1]) * 2.4 + 0.3) / np.sqrt(metric)
    for _ in range(25):
        vector = np.where(pinned, 0, factor.solve(np.where(pinned, 0, metric * vector)))
        vector /= np.sqrt(dot(metric * vector, vector))[:, None]
    return np.where(dot(vector, gradient)[:, None] > 0, -vector, vector)
