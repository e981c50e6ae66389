"""How far to go along a step.

A step that fails has usually left a narrow, curved valley. It is first bent back, by a
second-order correction that costs one more solve, and only then shortened.
"""

from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton.state import Box, Local, Progress, across, every, some
from bernhf.backends.newton.trust_region import Step, solve_free
from bernhf.model.data import take
from bernhf.model.likelihood import Likelihood, Observed, Point

_ATTEMPTS = 12
_SUFFICIENT = 0.05  # of the decrease that the slope promises
_FAINT = 0.01  # a count this small is too weak a barrier of its own


class Proposal(NamedTuple):
    """A step, the first-order `change` of the rates, and the largest relative `fall` among them.

    It is `calm` if no rate that has a count changes by half. Next to a weak barrier the curvature
    is huge, and the distance that it implies is too small unless the step is calm.
    """

    step: Step
    change: Floats
    fall: Any
    calm: Any


def propose(likelihood: Likelihood, local: Local, jacobian: Any, step: Step) -> Proposal:
    """Work out what a step does to the rates."""
    point = local.point
    if not point.rates.size:
        return Proposal(step, point.rates, 0.0, True)
    change = likelihood.change(point, local.slopes, jacobian, step.direction)
    relative = change / point.rates
    if local.observed.lift is not None:
        relative *= local.counts > 0
    if every(np.vecdot(relative, relative) < 0.25):
        return Proposal(step, change, 0.0, True)
    fall, rise = -across(np.minimum, relative, 0), across(np.maximum, relative, 0)
    return Proposal(step, change, fall, np.maximum(fall, rise) < 0.5)


class Move(NamedTuple):
    """The new point, and the fraction of the step that was `taken`: 0 if none paid.

    It was `cut` if the model of the likelihood misled, and `blocked` if it ran into a yield of 0 in
    a row that has no barrier yet.
    """

    point: Point
    taken: Floats
    cut: Bools
    blocked: Bools


def round_off(point: Point, observed: Observed) -> Floats:
    """Return the rise in -ln L that rounding alone may cause."""
    return 1e-14 * (np.abs(point.value) + (1000 + sum(own.x.shape[1] for own in observed.events)))


def _merit(point: Point, observed: Observed, counts: Floats, barrier: bool) -> Floats:
    if not barrier:
        return point.value
    return point.value - np.vecdot(counts - observed.counts, np.log(point.rates))


def line_search(
    likelihood: Likelihood,
    box: Box,
    local: Local,
    progress: Progress,
    proposal: Proposal,
    done: Bools,
) -> Move:
    """Move every problem that is not `done`."""
    start, observed, (step, change, fall, _) = local.point, local.observed, proposal
    barrier = bool(some(progress.barrier))
    margin = (
        np.where(progress.barrier > 0, np.sqrt(progress.barrier).clip(max=0.02), 0.05)
        if barrier
        else 0.05
    )
    fraction = ~done / np.maximum(fall / (1 - margin), 1.0)
    # From far off the slope promises more than there is to gain.
    slope = -2 * _SUFFICIENT * np.minimum(np.maximum(step.gain, 0), np.abs(start.value) + 1)
    ceiling = _merit(start, observed, local.counts, barrier) + round_off(start, observed)
    x = box.moved(start.x, step.direction * fraction[:, None])
    trial = likelihood.at(x, observed)
    paid = _merit(trial, observed, local.counts, barrier) <= ceiling + fraction * slope
    blocked, reach = np.zeros(len(x), dtype=bool), np.ones(1)
    if some(fall > 0.9) or (change.size and not every(paid)):
        drop = -change / start.rates
        hit = (trial.rates <= 0) | (drop > 0.9) & (observed.counts > 0)
        blocked = (hit & (observed.counts < _FAINT)).any(axis=1) & (progress.barrier == 0) & ~done
        reach = np.where(blocked & ~paid, 0.7 / across(np.maximum, drop, 1), 1)
    if every(paid):
        return Move(trial, fraction, ~paid, blocked)
    bend = _correction(likelihood, local, progress, proposal, fraction, trial)
    fraction = np.minimum(fraction, reach)
    planned, which = fraction.copy(), np.flatnonzero(~paid)
    fraction[which] *= np.where(bend.any(axis=1) | blocked, 1, 0.35)[which]
    for _ in range(_ATTEMPTS):
        part, seen = (
            fraction[which, None],
            observed if len(which) == len(x) else take(observed, which),
        )
        x[which] = box.moved(start.x[which], part * (step.direction[which] + part * bend[which]))
        trial = likelihood.at(x[which], seen)
        merit = _merit(trial, seen, take(local.counts, which), barrier)
        if not len(which := which[~(merit <= ceiling[which] + part[:, 0] * slope[which])]):
            break
        fraction[which] *= 0.35
    x[which], fraction[which] = start.x[which], 0
    point = trial if len(trial.x) == len(x) and not len(which) else likelihood.at(x, observed)
    return Move(point, fraction, (fraction < planned) & ~blocked, blocked)


def _correction(
    likelihood: Likelihood,
    local: Local,
    progress: Progress,
    proposal: Proposal,
    fraction: Floats,
    trial: Point,
) -> Floats:
    """Return b such that x + t d + t^2 b keeps the rates nearest to their linear prediction."""
    step, change, *_ = proposal
    if likelihood.linear or not change.size:
        return np.zeros(step.direction.shape)
    start, part = local.point, fraction[:, None]
    missed = (trial.rates - start.rates - part * change) / part**2
    dual = local.pull if progress.dual is None else progress.dual
    force = likelihood.pull_back(start, local.slopes, missed * dual / start.rates)
    bend = solve_free(step.factor, -force, step.pinned)
    return np.where(np.isfinite(bend).all(axis=1, keepdims=True), bend, 0)
