"""Newton's method on a batch of problems, each leaving the batch when it is done.

A problem has converged only if the exact Hessian is positive definite over the parameters that no
bound holds, and the distance to the minimum that it implies is within tolerance. Close to the
minimum, the last factorisation serves again, for steps and for that test.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bernhf.arrays import NO_YIELD, Bools, Floats
from bernhf.backends.newton import settings
from bernhf.backends.newton.line_search import Move, Proposal, line_search, propose, round_off
from bernhf.backends.newton.primal_dual import Duals, barrier_tilt
from bernhf.backends.newton.state import Box, Linearization, SolverState, across, every, some
from bernhf.backends.newton.trust_region import Region, Step, newton_step, past_saddles
from bernhf.backends.protocol import Minima
from bernhf.linalg.arrowhead import Arrow, Factorisation
from bernhf.model.data import take
from bernhf.model.likelihood import Likelihood, PreparedData

#: Says which of a batch of points are not worth going on from.
Abandon = Callable[[Floats], Bools]


class Solver:
    """One run from `start`, (batch, parameters). A start outside the domain fails at once.

    With `stop_on_kinks`, a fit that stalls as it does on a kink ends there, marked `on_kink`.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        box: Box,
        tolerance: float,
        observed: PreparedData,
        start: Floats,
        fixed: Bools,
        *,
        stop_on_kinks: bool = False,
    ) -> None:
        self.likelihood, self.box, self.tolerance = likelihood, box, tolerance
        self.duals = Duals(likelihood.linear, tolerance)
        self.observed, self.point = observed, likelihood.at(start, observed)
        self.factor: Factorisation | None = None
        self.out = Minima.unsolved(start)
        batch = len(start)
        self.on_kink = np.zeros(batch, dtype=bool)
        self._kink_gain = -np.inf
        if stop_on_kinks:
            self._kink_gain = (
                settings.KINK_GAIN if likelihood.has_floors else settings.RARE_KINK_GAIN
            )
        # The state's arrays are replaced and never written to, so fields may share one.
        infinite, false = np.full(batch, np.inf), np.zeros(batch, dtype=bool)
        self.state = SolverState(
            member=np.arange(batch),
            fixed=fixed,
            scale=likelihood.parameters.scale[None],
            radius=infinite,
            damping=np.full(batch, settings.FIRST_DAMPING),
            edm=infinite,
            use_fisher_scoring=false,
            near=false,
            barrier=np.zeros(batch),
            dual=None,
            factor_reusable=false,
            pinned=fixed,
        )

    def run(
        self, warm: bool, steps: int = settings.MAX_STEPS, abandon: Abandon | None = None
    ) -> Minima:
        """Minimise. The first step uses the Fisher information, unless the starts are `warm`.

        A fit that has met the domain's edge, or is slow, is given up where `abandon` says so.
        """
        if warm:
            batch = len(self.state.member)
            self.state = self.state._replace(edm=np.zeros(batch), near=np.ones(batch, bool))
        if not self._retire(np.isinf(self.point.value), converged=False):
            return self.out
        earlier = np.full(len(self.on_kink), np.inf)
        for count in range(steps):
            local: Linearization | None = self._linearize()
            if local and self.factor:
                local = self._reuse(local, self.factor)
            if local:
                self._advance(local, first=not count, scoring=not count and not warm)
            if abandon and len(self.state.member):
                hard = self.state.barrier > 0 if count < settings.SLOW_STEPS else np.True_
                if some(hard):
                    self._retire(hard & abandon(self.point.x), converged=False)
            if count and not count % settings.CREEPING_STEPS and len(member := self.state.member):
                fall, earlier[member] = earlier[member] - self.point.value, self.point.value
                self._retire(np.abs(fall) < settings.STALLED_EDM, converged=False)
            if not len(self.state.member):
                return self.out
        self._retire(np.ones(len(self.state.member), dtype=bool), converged=False)
        return self.out

    def _retire(self, done: Bools, converged: Any) -> bool:
        """Record the problems that are done, and drop them. Say whether any are left."""
        if not some(done):
            return True
        which = slice(None) if (last := every(done)) else done
        member = self.state.member[which]
        self.out.values[member] = self.point.x[which]
        self.out.deviance[member] = 2 * self.point.value[which]
        self.out.converged[member] = (done & converged)[which]
        if last:
            self.state = self.state._replace(member=member[:0])
            return False
        rest = np.flatnonzero(~done)
        self.observed, self.point, self.state = take((self.observed, self.point, self.state), rest)
        if self.factor:
            self.factor.keep(rest)
        return True

    def _linearize(self) -> Linearization:
        point, observed, barrier = self.point, self.observed, self.state.barrier
        counts = np.maximum(observed.counts, barrier[:, None]) if some(barrier) else observed.counts
        count_ratio = counts / point.rates
        derivatives = self.likelihood.first_derivatives(point)
        push, tilt = count_ratio, None
        if self.likelihood.polynomials and some(barrier):
            tilt = barrier_tilt(point.rates, barrier, self.likelihood.polynomial_rows)
            push = count_ratio - tilt
        gradient = self.likelihood.gradient(point, derivatives, observed, push)
        held = self.box.pressed(point.x, gradient) | self.state.fixed
        return Linearization(
            point, observed, counts, count_ratio, tilt, derivatives, gradient, held
        )

    def _reuse(self, local: Linearization, factor: Factorisation) -> Linearization | None:
        """Finish, or step, with the last factorisation. Return what still needs a new one."""
        state = self.state
        direction = factor.solve_free(-local.gradient, state.pinned)
        edm = np.vecdot(local.gradient, direction) * -0.5
        same_pins = across(np.logical_and, local.held == state.pinned, True)
        usable = state.factor_reusable & same_pins
        done = usable & (edm < self.tolerance)
        quick = every(done | usable & (edm < settings.REUSE_SHRINK * state.edm))
        if not self._retire(done, converged=True):
            return None
        if some(done):
            # `_retire` has cut the point and the data down already.
            derived, direction, edm = take((local[2:], direction, edm), np.flatnonzero(~done))
            local = Linearization(self.point, self.observed, *derived)
        if quick:
            trial = self.likelihood.at(self.box.moved(self.point.x, direction), self.observed)
            if every(trial.value <= self.point.value + round_off(self.point, self.observed)):
                self.point, self.state = trial, self.state._replace(edm=edm)
                return None
        return local

    def _advance(self, local: Linearization, first: bool, scoring: bool) -> None:
        """Take one step with a new Hessian."""
        likelihood, point, observed = self.likelihood, local.point, local.observed
        ratios, exact = self.duals.for_hessian(local, self.state)
        dual = None if scoring else ratios
        scored = self.state.use_fisher_scoring if point.terms else None
        hessian, jacobian = likelihood.hessian(point, local.derivatives, observed, dual, scored)
        if first:
            self._set_scale(hessian)
        region = self._region()
        held = local.held
        if scoring and not likelihood.linear:
            ridge = settings.SCORING_RIDGE * region.metric
            hessian.add_diagonal(ridge * likelihood.parameters.free_factors)
            if likelihood.has_shapes:
                # While the yields are off by a factor, the shapes would move that much too far.
                far_off = likelihood.misnormalised(point, observed)
                held = held | (far_off[:, None] & likelihood.parameters.shapes)
        step = newton_step(hessian, local.gradient, held, region, self.state.damping)
        step = past_saddles(step, local.gradient, held, region, exact)
        self.factor = step.factor

        proposal = propose(likelihood, local, jacobian, step)
        certified = np.where(exact & proposal.small_relative_step, step.edm, np.inf)
        # A barrier shifts -ln L by its own size, so no more precision than that is of use.
        done = certified < np.maximum(self.tolerance, 0.3 * self.state.barrier)
        if every(done):
            self._retire(done, converged=True)
            return
        one_try = certified < settings.ROUGH_EDM
        move = line_search(likelihood, self.box, local, self.state, proposal, done, one_try)
        self._update(local, proposal, dual, move, certified)
        if some(move.cut) or not every(move.taken > 0):
            close = certified < settings.STALLED_EDM
            stuck = (move.taken == 0) & (close | ~(self.state.radius > settings.MIN_RADIUS))
            gains_little = np.abs(step.gain) * move.taken < self._kink_gain
            is_short = (step.length < settings.KINK_LENGTH) & ~step.off_saddle
            on_kink = move.cut & gains_little & is_short & ~close
            self.on_kink[self.state.member[on_kink]] = True
            self._retire(done | stuck | on_kink, converged=close & ~on_kink)
        if not some(self.state.factor_reusable):
            self.factor = None

    def _set_scale(self, hessian: Arrow) -> None:
        """A factor that the data barely measure moves on the scale of its error, not of 1."""
        curvature = hessian.diagonal()
        weak = (
            (curvature < 1) & (curvature > NO_YIELD**0.5) & self.likelihood.parameters.free_factors
        )
        if some(weak):
            scale = np.where(weak, curvature**-0.5, self.state.scale)
            self.state = self.state._replace(scale=scale)

    def _region(self) -> Region:
        x, box, parameters = self.point.x, self.box, self.likelihood.parameters
        proportional = parameters.linear | self.likelihood.powers  # a power may grow without limit
        size = np.maximum(np.abs(x) * proportional, self.state.scale)
        # Bounds bind free parameters alone: a fixed one may lie outside them, and stays there.
        down, up = np.minimum(box.lower - x, 0), np.maximum(box.upper - x, 0)
        if (positive := self.observed.positive) is not None:  # these must not collapse at once
            np.maximum(down, -settings.MAX_SHRINK * np.abs(x), out=down, where=positive)
        if self.likelihood.has_shapes:
            # Limit a peak's step to about its width, or the gradient vanishes. The limit grows
            # with the distance covered, so that a rough start is left behind quickly.
            begun = self.out.values[self.state.member]
            origin = np.where(self.likelihood.positions, begun, parameters.start)
            reach = np.maximum(parameters.longest_step, np.abs(x - origin))
            down, up = np.maximum(down, -reach), np.minimum(up, reach)
        return Region(down, up, 1 / (size * size), self.state.radius)

    def _update(
        self,
        local: Linearization,
        proposal: Proposal,
        dual: Floats | None,
        move: Move,
        certified: Floats,
    ) -> None:
        state, step = self.state, proposal.step
        gain = np.abs(step.gain)
        near = self.duals.near(step, move, gain)
        estimate, barrier = self.duals.after(local, dual, proposal, move, near, state.barrier)
        reusable = near
        if some(near):
            plain_step = (move.taken == 1) & (step.damping <= settings.FLAT_CURVATURE)
            reusable = (certified < settings.REUSE_EDM) & plain_step & (barrier == 0)
        self.point = move.point
        self.state = state._replace(
            radius=self._radius(step, move),
            damping=_next_damping(step.damping, state.damping, gain),
            edm=gain,
            use_fisher_scoring=self.duals.use_fisher_scoring(step, gain),
            near=near,
            barrier=barrier,
            dual=estimate,
            factor_reusable=reusable,
            pinned=step.pinned,
        )

    def _radius(self, step: Step, move: Move) -> Floats:
        """Shrink the radius to about what was taken of a step that was cut, and else widen it."""
        radius, cut = self.state.radius, move.cut
        if self.likelihood.linear:  # it is convex, and the line search alone keeps it safe
            cut = cut & (move.taken == 0)
        if not some(cut):
            return settings.RADIUS_GROWTH * radius
        length = np.minimum(step.length, radius)
        # A little more than was taken; and if nothing was, a fiftieth of the step.
        shrunk = length * np.maximum(1.5 * move.taken, 0.02)
        return np.where(cut, shrunk, settings.RADIUS_GROWTH * radius)


def _next_damping(used: Floats, tried: Floats, gain: Floats) -> Floats:
    """Start lower than what last sufficed; much lower if the first try did."""
    fresh = np.minimum(np.sqrt(gain), settings.FIRST_DAMPING)
    if some(used):
        fresh = np.where(used > 0, used / np.where(used > tried, 4, 25), fresh)
    return np.maximum(fresh, 0.1 * settings.FLAT_CURVATURE)
