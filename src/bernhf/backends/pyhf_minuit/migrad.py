"""Rounds of MIGRAD, and the checks that the point they end on is a minimum."""

from contextlib import suppress

import numpy as np

from bernhf.arrays import Floats
from bernhf.backends.pyhf_minuit.lagrangian import Lagrangian, Task

# The proximal weight of each round. Where parameters multiply each other, free steps can run off
# along a valley that has no end; the second attempt keeps its early steps short.
ATTEMPTS = ((0.0,) * 20, tuple(1e3 / 2.0**k for k in range(24)) + (0.0,) * 40)
CALLS = 150  # for each run of MIGRAD; then its coordinates are whitened anew
SOFTEST, STIFFEST = 1e2, 1e8  # of an inequality, over the deviance's own curvature across it
TOLERANCE = 1e-8  # on the fall in deviance that is still to be had
SETTLING = 1e-5  # the most that the deviance may change as a minimum is put inside its bounds


def _slide(objective: Lagrangian, start: Floats) -> Floats:
    """Go down the gradient to just past the lowest point on that line.

    MIGRAD's line search gives up before a stiff inequality. This step ends pressed against it, so
    that the next round's coordinates follow the edge.
    """
    gradient, level = objective.gradient(start), objective.value(start)
    good, bad = 0.0, 1.0
    for _ in range(40):
        step = (good + bad) / 2
        fall = level - objective.value(start - step * gradient)
        good, bad = (step, bad) if fall > step * (gradient @ gradient) / 4 else (good, step)
    return start - good * gradient


def _migrad(objective: Lagrangian, start: Floats, tolerance: float) -> tuple[Floats, bool]:
    """Return a point no higher than `start`, and whether MIGRAD found it to be the lowest."""
    from iminuit import Minuit

    minuit = Minuit(objective.value, start, grad=objective.gradient, g2=lambda z: 0 * z + 2)
    minuit.errordef, minuit.strategy, minuit.tol, minuit.errors = 1, 0, tolerance, 1
    summary = minuit.migrad(ncall=CALLS, iterate=1).fmin
    end = np.array(minuit.values)
    if summary is None or not objective.value(end) <= objective.value(start) + tolerance:
        return _slide(objective, start), False
    return (end, True) if 0 <= summary.edm < tolerance else (_slide(objective, end), False)


def _last_step(objective: Lagrangian, gradient: Floats, tolerance: float) -> tuple[Floats, bool]:
    """Return a step from a nearly stationary origin, and whether it shows that to be no minimum.

    MIGRAD cannot tell a saddle from a minimum, nor see far along a shallow valley. So try the
    Newton step of the full Hessian, and the direction in which it curves down most.
    """
    curvatures, axes = np.linalg.eigh(objective.hessian())
    along = -(axes.T @ gradient) / np.maximum(np.abs(curvatures), 1e-6)
    directions = [axes @ along] if -gradient @ axes @ along > tolerance else []
    if curvatures[0] < -1e-4:
        directions += [axes[:, 0], -axes[:, 0]]
    steps = [direction * 4.0**-k for direction in directions for k in range(8)]
    best = min(steps, key=objective.value, default=None)
    if best is not None and objective.value(best) < -tolerance:
        return best, True
    return axes @ (along * (curvatures > 1e-2)), False


def _polish(task: Task, objective: Lagrangian, step: Floats, tolerance: float) -> Floats:
    """Take the last small Newton step, unless it goes uphill or off an edge."""
    point = objective.point(step)
    safe = objective.value(step) < tolerance / 10 and objective.holds(point, task.expected(point))
    return point if safe else objective.point(0 * step)


def _settle(task: Task, point: Floats) -> tuple[Floats, float]:
    """Put the parameters inside their bounds, and exactly on those that they all but touch."""
    inside = np.where(task.free, np.clip(point, task.lower, task.upper), point)
    deviance = task.deviance(task.expected(inside))
    for bound in (task.lower, task.upper):
        moved = np.where(task.free & (np.abs(inside - bound) < 1e-6), bound, inside)
        if (moved != inside).any():
            there = task.deviance(task.expected(moved))
            if there <= deviance + TOLERANCE:
                inside, deviance = moved, there
    return inside, deviance


def _rounds(task: Task, point: Floats, proximal_weights: tuple[float, ...]) -> Floats | None:
    """Return a minimum, with its inequalities met to within a sliver, or None."""
    forces, stiffness, finished = None, SOFTEST, True
    for proximal_weight in proximal_weights:
        expected, start = task.expected(point), np.zeros(task.free.sum())
        if not np.isfinite(task.deviance.observed + expected).all():
            break
        objective = Lagrangian(task, point, forces, stiffness, proximal_weight)
        if not finished:
            objective.tighten()
        gradient = objective.gradient(start)
        tolerance = TOLERANCE * max(1, 1e-4 * np.nan_to_num(task.deviance(expected), posinf=0))
        stationary = gradient @ gradient < 4 * tolerance
        if stationary and not proximal_weight and objective.holds(point, expected):
            start, lower = _last_step(objective, gradient, tolerance)
            if not lower:
                return _polish(task, objective, start, tolerance)
        end, finished = _migrad(objective, start, tolerance)
        point = objective.point(end)
        if finished:
            expected = task.expected(point)
            forces = objective.forces(point, expected)
            if not proximal_weight and not objective.holds(point, expected):
                stiffness = min(100 * stiffness, STIFFEST)
    return None


@np.errstate(all="ignore")
def search(task: Task, start: Floats) -> tuple[Floats, float, bool]:
    """Minimise the deviance within the bounds, over the points where no yield is negative.

    Return the point, its deviance, and whether a minimum was found.
    """
    if not task.free.any():
        deviance = task.deviance(task.expected(start))
        return start, deviance, bool(np.isfinite(deviance))
    for weights in ATTEMPTS:
        with suppress(np.linalg.LinAlgError):  # the derivatives overflowed
            if (end := _rounds(task, start, weights)) is not None:
                point, deviance = _settle(task, end)
                if abs(deviance - task.deviance.terms(task.expected(end))[0].sum()) < SETTLING:
                    return point, deviance, True
    return start, np.inf, False
