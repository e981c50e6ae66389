"""How far to go along a step.

A step that fails has usually left a narrow, curved valley. It first gets a second-order
correction, which costs one more solve, and only then is it shortened.
"""

from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton import settings
from bernhf.backends.newton.state import Box, Linearization, SolverState, across, every, some
from bernhf.backends.newton.trust_region import Step
from bernhf.model.data import take
from bernhf.model.likelihood import Likelihood, Point, PreparedData


class Proposal(NamedTuple):
    """A step, the first-order `change` of the rates, and the largest relative `fall` among them.

    `small_relative_step` says that no rate with a count changes by half. Next to a weak barrier the
    curvature is huge, and without that the EDM would be too small.
    """

    step: Step
    change: Floats
    fall: Any
    small_relative_step: Any


def propose(likelihood: Likelihood, local: Linearization, jacobian: Any, step: Step) -> Proposal:
    """Work out what a step does to the rates."""
    point = local.point
    if not point.rates.size:
        return Proposal(step, point.rates, fall=0.0, small_relative_step=True)
    change = likelihood.change(point, local.derivatives, jacobian, step.direction)
    relative = change / point.rates
    if local.observed.lift is not None:
        relative *= local.counts > 0
    if every(np.vecdot(relative, relative) < settings.SMALL_CHANGE**2):
        return Proposal(step, change, fall=0.0, small_relative_step=True)
    fall, rise = -across(np.minimum, relative, 0), across(np.maximum, relative, 0)
    small = np.maximum(fall, rise) < settings.SMALL_CHANGE
    return Proposal(step, change, fall, small_relative_step=small)


class Move(NamedTuple):
    """The new point, and the fraction of the step that was `taken`: 0 if none was accepted.

    It was `cut` if the model of the likelihood misled, and `blocked` if it ran into a yield of 0 in
    a row that has no barrier yet.
    """

    point: Point
    taken: Floats
    cut: Bools
    blocked: Bools


def round_off(point: Point, observed: PreparedData) -> Floats:
    """Return the rise in -ln L that rounding alone may cause."""
    terms = 1000 + sum(events.x[0].size for events in observed.events)
    if point.terms:  # a formula at the centres of bins brings a difference of two totals
        terms = terms + 0.1 * observed.counts.sum(axis=1)
    return 1e-14 * (np.abs(point.value) + terms)


def _merit(point: Point, barrier: tuple[Floats, Floats | None] | None) -> Floats:
    """Return -ln L with any barrier, which is given by its count and its tilt in each row."""
    if barrier is None:
        return point.value
    counts, tilt = barrier
    merit = point.value - np.vecdot(counts, np.log(point.rates))
    return merit if tilt is None else merit + np.vecdot(tilt, point.rates)


def line_search(
    likelihood: Likelihood,
    box: Box,
    local: Linearization,
    state: SolverState,
    proposal: Proposal,
    done: Bools,
    one_try: Bools,
) -> Move:
    """Move every problem that is not `done`. Some get `one_try`, and stay put if that fails."""
    start, observed, (step, change, fall, _) = local.point, local.observed, proposal
    barrier = (local.counts - observed.counts, local.tilt) if some(state.barrier) else None
    margin: Any = settings.YIELD_MARGIN
    if barrier:
        closer = np.sqrt(state.barrier).clip(max=settings.BARRIER_YIELD_MARGIN)
        margin = np.where(state.barrier > 0, closer, margin)
    fraction = ~done / np.maximum(fall / (1 - margin), 1.0)
    # -ln L cannot fall much below 0, whatever the slope predicts far from the minimum.
    gain = np.minimum(np.maximum(step.gain, 0), np.abs(start.value) + 1)
    slope = -2 * settings.SUFFICIENT_DECREASE * gain
    ceiling = _merit(start, barrier) + round_off(start, observed)
    x = box.moved(start.x, step.direction * fraction[:, None])
    trial = likelihood.at(x, observed)
    accepted = _merit(trial, barrier) <= ceiling + fraction * slope
    blocked, reach = np.zeros(len(x), dtype=bool), np.ones(1)
    if some(fall > settings.STEEP_FALL) or (change.size and not every(accepted)):
        drop = -change / start.rates
        hit = (trial.rates <= 0) | (drop > settings.STEEP_FALL) & (observed.counts > 0)
        unprotected = (hit & (observed.counts < settings.FAINT_COUNT)).any(axis=1)
        blocked = unprotected & (state.barrier == 0) & ~done
        # A blocked step stops where the yield that falls fastest has lost 70%.
        reach = np.where(blocked & ~accepted, 0.7 / across(np.maximum, drop, 1), 1)
    if every(accepted):
        return Move(trial, taken=fraction, cut=~accepted, blocked=blocked)
    if every(one_try & ~accepted):
        return Move(start, taken=0 * fraction, cut=one_try, blocked=blocked)
    curve = _correction(likelihood, local, state, proposal, fraction, trial)
    planned = np.minimum(fraction, reach)
    fraction, which = np.where(one_try & ~accepted, 0, planned), np.flatnonzero(~accepted)
    fraction[which] *= np.where(curve.any(axis=1) | blocked, 1, settings.BACKTRACK)[which]
    for _ in range(settings.MAX_BACKTRACKS):
        part = fraction[which, None]
        seen = observed if len(which) == len(x) else take(observed, which)
        x[which] = box.moved(start.x[which], part * (step.direction[which] + part * curve[which]))
        trial = likelihood.at(x[which], seen)
        merit = _merit(trial, take(barrier, which))
        which = which[~(merit <= ceiling[which] + part[:, 0] * slope[which])]
        if not len(which):
            break
        fraction[which] *= settings.BACKTRACK
    x[which], fraction[which] = start.x[which], 0
    point = trial if len(trial.x) == len(x) and not len(which) else likelihood.at(x, observed)
    return Move(point, taken=fraction, cut=(fraction < planned) & ~blocked, blocked=blocked)


def _correction(
    likelihood: Likelihood,
    local: Linearization,
    state: SolverState,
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
    dual = local.count_ratio if state.dual is None else state.dual
    force = likelihood.rate_gradient(start, local.derivatives, missed * dual / start.rates)
    curve = step.factor.solve_free(-force, step.pinned)
    return np.where(np.isfinite(curve).all(axis=1, keepdims=True), curve, 0)
