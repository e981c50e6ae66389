"""Many small Poisson fits at once, each of one template times a polynomial or its exponential.

    yield = rest + template * s,   or   rest + template * exp(s),   s = offset + beta @ design

Each fit has its own `rest`, which is held. A yield is never negative, and nor is a plain
polynomial, so s has a floor in each bin. Fits that run into it go on with a primal-dual barrier.
Arrays have the fit first and the bins last, and all derivatives are of the deviance.
"""

from typing import NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.infer.minimization.envelope import settings
from bernhf.linalg.scatter import diagonal
from bernhf.model.data import take
from bernhf.model.poisson import poisson_terms, reciprocal

_TINY = 1e-60
_RIDGE = 1e-12


class Candidates(NamedTuple):
    """`design` is (fits, coefficients, bins), and rows of zeros pad it.

    s must not be negative where it is `positive`. `level` raises s by 1 everywhere, or is 0 if no
    coefficients do that, and `neutral` leaves the template as it is. Fits of one candidate may
    share one row of each array.
    """

    template: Floats
    offset: Floats
    design: Floats
    positive: Bools
    level: Floats
    neutral: Floats


class LinearFits(NamedTuple):
    """Where the fits ended: `beta`, and the `deviance` with an `error`. It is NaN where one failed.

    `gradient` and `hessian` are the derivatives of that minimum along the directions in which
    `rest` was given slopes, and `follow`, (fits, coefficients, directions), is how beta follows.
    """

    beta: Floats
    deviance: Floats
    error: Floats
    gradient: Floats
    hessian: Floats
    follow: Floats


def _in_bins(beta: Floats, design: Floats) -> Floats:
    return beta @ design[0] if len(design) == 1 else np.vecmat(beta, design)


def _newton_system(design: Floats, pull: Floats, stiffness: Floats) -> tuple[Floats, Floats]:
    """Sum over the bins. With a shared design, one matrix product gives all Hessians."""
    if len(design) > 1 or len(pull) == 1:
        return np.matvec(design, pull), (design * stiffness[:, None]) @ design.mT
    (_, width, bins), rows = design.shape, design[0]
    squares = (rows[:, None] * rows).reshape(width**2, bins)
    return pull @ rows.T, (stiffness @ squares.T).reshape(len(pull), width, width)


class _State(NamedTuple):
    """What each unfinished fit carries. `dual` estimates barrier/slack, if there is a barrier."""

    member: np.ndarray
    design: Floats
    template: Floats
    offset: Floats
    floor: Floats
    rest: Floats
    counts: Floats
    inverse: Floats
    beta: Floats
    last_beta: Floats
    last_deviance: Floats
    last_logs: Floats
    blocked: Floats
    barrier: Floats
    dual: Floats

    def part(self, which: Bools) -> "_State":
        return self if which.all() else take(self, np.flatnonzero(which))


class _Solver:
    def __init__(
        self, forms: Candidates, exponential: bool, rest: Floats, slopes: Floats, counts: Floats
    ) -> None:
        self.forms, self.exponential = forms, exponential
        self.rest, self.slopes, self.counts = rest, slopes, counts
        fits, width, size = len(rest), forms.design.shape[1], slopes.shape[1]
        self.out = LinearFits(
            beta=np.zeros((fits, width)),
            deviance=np.full(fits, np.nan),
            error=np.zeros(fits),
            gradient=np.zeros((fits, size)),
            hessian=np.zeros((fits, size, size)),
            follow=np.zeros((fits, width, size)),
        )
        self.floor = np.where(forms.positive, 0, -np.inf)
        #: Where the floor is that of the yield, and so moves with the rest.
        self.under_rest = None
        if rest.min() < 0:
            self.under_rest = (rest < 0) & (forms.template > 0)
            least = -rest / forms.template
            self.floor = np.where(
                self.under_rest, np.log(least) if exponential else least, self.floor
            )

    def start(self, member: np.ndarray, beta: Floats, barrier: float) -> _State:
        """Return a state whose polynomials are all above their floors, if that can be had."""
        template, offset, design, _, level, neutral = take(self.forms, member)
        floor, counts = take(self.floor, member), self.counts[member]
        s = offset + _in_bins(beta, design)
        margin = settings.START_MARGIN * (1 if self.exponential else np.abs(s).mean(axis=1) + 1e-6)
        lowest = (s - floor).min(axis=1)
        lift = np.where(lowest < (margin if barrier else _TINY), margin - lowest, 0)[:, None]
        share = np.where((lift > 0) & ~level.any(axis=1, keepdims=True), settings.START_MARGIN, 0)
        beta = (
            beta
            + lift * level
            + np.where(lowest[:, None] < -1e-9, share > 0, share) * (neutral - beta)
        )
        zeros = np.zeros(len(member))
        dual = barrier / (offset + _in_bins(beta, design) - floor) if barrier else zeros
        return _State(
            *(
                member,
                design,
                template,
                offset,
                floor,
                self.rest[member],
                counts,
                reciprocal(counts),
            ),
            *(beta, beta, zeros + np.inf, zeros, zeros, zeros + barrier, dual),
        )

    def run(self, state: _State, tolerance: float) -> tuple[np.ndarray, Floats]:
        """Fit. Return the members, and the coefficients, of the fits that need a barrier."""
        has_barrier = bool(state.barrier.any())
        least_barrier = tolerance / state.floor.shape[1] / 2
        left = [(state.member[:0], state.beta[:0])]
        for _ in range(settings.MOST_LINEAR_STEPS):
            state, done = self._step(state, tolerance, least_barrier if has_barrier else 0)
            stuck = (state.blocked >= settings.MOST_BLOCKED_STEPS) & ~done
            left.append((state.member[stuck], state.last_beta[stuck]))
            if (done | stuck).all():
                break
            state = state.part(~(done | stuck))
        return np.concatenate([m for m, _ in left]), np.concatenate([beta for _, beta in left])

    def _step(self, state: _State, tolerance: float, least_barrier: float) -> tuple[_State, Bools]:
        design, barrier = state.design, state.barrier[:, None]
        s = state.offset + _in_bins(state.beta, design)
        slack = s - state.floor
        own = state.template * (np.exp(s) if self.exponential else s)
        slope = own if self.exponential else state.template
        rates = np.maximum(state.rest + own, _TINY)
        deviance = 2 * poisson_terms(rates, state.counts, state.inverse).sum(axis=1)
        ratio = state.counts / rates
        residual, weight = 1 - ratio, ratio / rates
        pull, stiffness = slope * residual, slope * slope * weight
        if self.exponential:
            stiffness = np.maximum(stiffness + pull, 0.1 * own * own / rates)
        logs = np.zeros(len(s))
        if least_barrier:
            pull -= barrier / slack
            stiffness += state.dual / slack
            logs = np.log(slack, where=slack < np.inf, out=np.zeros(s.shape)).sum(axis=1)
        gradient, hessian = _newton_system(design, pull, stiffness)
        diagonal(hessian)[...] += _RIDGE * (diagonal(hessian) + 1e-6)
        inside = (slack.min(axis=1) > 0) & np.isfinite(deviance + hessian.sum(axis=(1, 2)))
        hessian[~inside], gradient[~inside] = np.eye(design.shape[1]), 0
        step = -np.asarray(np.linalg.solve(hessian, gradient[..., None]), dtype=float)[..., 0]
        gain, change = -np.vecdot(gradient, step), _in_bins(step, design)
        fall = (-change / slack).max(axis=1)
        # A parabola's gain is wrong by about the relative change of the yields.
        relative = np.abs(change * slope / rates).max(axis=1).clip(max=1)
        if self.exponential:
            relative = np.maximum(relative, np.abs(change).max(axis=1).clip(max=1) * 0.3)
        merit = deviance - state.last_deviance - 2 * state.barrier * (logs - state.last_logs)
        worse = ~inside | (merit > 1e-9 * (1 + deviance))
        error = gain * relative
        done = ~worse & (fall < 1) & (error < tolerance)
        if least_barrier:
            centred = (state.dual * slack < 5 * barrier) | np.isinf(slack)
            done &= (state.barrier <= least_barrier) & (gain < tolerance) & centred.all(axis=1)
            error, lowered = error + tolerance, deviance
        else:
            lowered = deviance - gain
        if done.any():
            member = state.member[done]
            self.out.beta[member] = (state.beta + step)[done]
            self.out.deviance[member], self.out.error[member] = lowered[done], error[done]
            parts = (design, hessian, step, slope, residual, weight, slack, state.dual, barrier)
            self._derivatives(member, *(parts if done.all() else take(parts, np.flatnonzero(done))))
        done |= ~inside & np.isinf(state.last_deviance)  # no start was found

        share = settings.TO_THE_EDGE_WITH_BARRIER if least_barrier else settings.TO_THE_EDGE
        length = np.where(fall > (share if least_barrier else 1), share / fall, 1)
        if self.exponential:
            length = np.minimum(length, settings.LONGEST_EXPONENT_STEP / np.abs(change).max(axis=1))
        back = state.last_beta + settings.BACKTRACK * (state.beta - state.last_beta)
        state = state._replace(
            beta=np.where(worse[:, None], back, state.beta + length[:, None] * step),
            last_beta=np.where(worse[:, None], state.last_beta, state.beta),
            last_deviance=np.where(worse, state.last_deviance, deviance),
            last_logs=np.where(worse, state.last_logs, logs),
            blocked=state.blocked + ((fall > 1) & ~worse & (not least_barrier)),
        )
        if not least_barrier:
            return state, done
        dual = np.maximum((barrier - state.dual * change) / slack, 0.01 * state.dual)
        advance = ~worse & ((length > 0.7) | (gain < state.barrier))
        lower = np.maximum(state.barrier * settings.BARRIER_SHRINK, least_barrier)
        return state._replace(
            dual=np.where(worse[:, None], state.dual, dual),
            barrier=np.where(advance, lower, state.barrier),
        ), done

    def _derivatives(self, member: np.ndarray, *parts: Floats) -> None:
        """Record how the minimum depends on the rest: the Schur complement of the coefficients."""
        design, hessian, step, slope, residual, weight, slack, dual, barrier = parts
        if not self.slopes.shape[1]:
            return
        slopes, mixed = self.slopes[member], weight * slope
        if self.under_rest is not None and barrier.any():
            below = -self.rest[member] if self.exponential else take(self.forms.template, member)
            lever = np.where(self.under_rest[member], 1 / below, 0)
            residual = residual - barrier / slack * lever
            mixed, weight = mixed + dual / slack * lever, weight + dual / slack * lever**2
        cross = (design * mixed[:, None]) @ slopes.mT
        follow = -np.linalg.solve(hessian, cross)
        self.out.gradient[member] = 2 * (np.matvec(slopes, residual) + np.vecmat(step, cross))
        self.out.hessian[member] = 2 * ((slopes * weight[:, None]) @ slopes.mT + cross.mT @ follow)
        self.out.follow[member] = follow


@np.errstate(all="ignore")
def fit_linear(
    forms: Candidates,
    beta: Floats,
    *,
    exponential: bool,
    rest: Floats,
    slopes: Floats,
    counts: Floats,
    tolerance: float,
) -> LinearFits:
    """Fit from the starts `beta`. `slopes`, (fits, directions, bins), are those of the `rest`."""
    solver = _Solver(forms, exponential, rest, slopes, counts)
    # No coefficient can help a bin in which the template is empty.
    empty = forms.template == 0
    impossible = (empty & ((rest < 0) | (rest == 0) & (counts > 0))).any(axis=1)
    if not forms.design.shape[1]:
        impossible |= (forms.offset <= solver.floor).any(axis=1)
    solver.out.deviance[impossible] = np.inf
    if len(member := np.flatnonzero(~impossible)):
        member, beta = solver.run(solver.start(member, beta[member], 0), tolerance)
    if len(member):
        solver.run(solver.start(member, beta, settings.FIRST_BARRIER), tolerance)
    return solver.out
