"""Newton's method on a batch of problems, each leaving the batch when it is done.

A problem has converged only if the exact Hessian is positive definite over the parameters that no
bound holds, and the distance to the minimum that it implies is within tolerance. Close to the
minimum, the last factorisation serves again, for steps and for that test.
"""

from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.backends.newton.line_search import Move, Proposal, line_search, propose, round_off
from bernhf.backends.newton.primal_dual import Duals
from bernhf.backends.newton.state import Box, Local, Progress, across, every, some
from bernhf.backends.newton.trust_region import (
    FLAT,
    Region,
    Step,
    newton_step,
    past_saddles,
    solve_free,
)
from bernhf.backends.protocol import Minima
from bernhf.linalg.arrowhead import Arrow, Factorisation
from bernhf.model.data import take
from bernhf.model.likelihood import Likelihood, Observed

_NEAR = 0.02  # a Hessian this close to the minimum, in -ln L, may vouch for it
_STALLED = 1e-6  # where round-off stops all progress, this distance is close enough


class Descent:
    """One run from `start`, (batch, parameters). A start outside the domain fails at once."""

    def __init__(
        self,
        likelihood: Likelihood,
        box: Box,
        tolerance: float,
        observed: Observed,
        start: Floats,
        fixed: Bools,
    ) -> None:
        self.likelihood, self.box, self.tolerance = likelihood, box, tolerance
        self.duals = Duals(likelihood.linear, tolerance)
        self.observed, self.point = observed, likelihood.at(start, observed)
        self.factor: Factorisation | None = None
        batch = len(start)
        far, none = np.full(batch, np.inf), np.zeros(batch)
        self.out = Minima.unsolved(start)
        scale = likelihood.parameters.scale[None]
        no = none > 0
        self.progress = Progress(
            np.arange(batch), fixed, scale, far, none + 0.3, far, no, no, none, None, no, fixed
        )

    def run(self, warm: bool, steps: int = 400) -> Minima:
        """Minimise. The first step uses the Fisher information, unless the starts are `warm`."""
        if warm:
            self.progress = self.progress._replace(
                distance=self.progress.barrier, near=~self.progress.near
            )
        if not self._retire(np.isinf(self.point.value), False):
            return self.out
        for count in range(steps):
            local: Local | None = self._local()
            if local and self.factor:
                local = self._reuse(local, self.factor)
            if local:
                self._advance(local, first=not count, scoring=not count and not warm)
            if not len(self.progress.member):
                return self.out
        self._retire(np.ones(len(self.progress.member), dtype=bool), False)
        return self.out

    def _retire(self, done: Bools, converged: Any) -> bool:
        """Record the problems that are done, and drop them. Say whether any are left."""
        if not some(done):
            return True
        which = slice(None) if (last := every(done)) else done
        member = self.progress.member[which]
        self.out.values[member] = self.point.x[which]
        self.out.deviance[member] = 2 * self.point.value[which]
        self.out.converged[member] = (done & converged)[which]
        if last:
            self.progress = self.progress._replace(member=member[:0])
            return False
        rest = np.flatnonzero(~done)
        self.observed, self.point, self.progress = take(
            (self.observed, self.point, self.progress), rest
        )
        if self.factor:
            self.factor.keep(rest)
        return True

    def _local(self) -> Local:
        point, observed, barrier = self.point, self.observed, self.progress.barrier
        counts = np.maximum(observed.counts, barrier[:, None]) if some(barrier) else observed.counts
        pull = counts / point.rates
        slopes = self.likelihood.slopes(point)
        gradient = self.likelihood.gradient(point, slopes, observed, pull)
        pressed = np.where(gradient > 0, point.x <= self.box.lower, point.x >= self.box.upper)
        return Local(point, observed, counts, pull, slopes, gradient, pressed | self.progress.fixed)

    def _reuse(self, local: Local, factor: Factorisation) -> Local | None:
        """Finish, or step, with the last factorisation. Return what still needs a new one."""
        progress = self.progress
        direction = solve_free(factor, -local.gradient, progress.pinned)
        distance = np.vecdot(local.gradient, direction) * -0.5
        usable = progress.vouched & across(np.logical_and, local.held == progress.pinned, True)
        done = usable & (distance < self.tolerance)
        quick = every(done | usable & (distance < 0.02 * progress.distance))
        if not self._retire(done, True):
            return None
        if some(done):
            rest = np.flatnonzero(~done)
            own = take((local[2:], direction, distance), rest)
            local, direction, distance = Local(self.point, self.observed, *own[0]), *own[1:]
        if quick:
            trial = self.likelihood.at(self.box.moved(self.point.x, direction), self.observed)
            if every(trial.value <= self.point.value + round_off(self.point, self.observed)):
                self.point, self.progress = trial, self.progress._replace(distance=distance)
                return None
        return local

    def _advance(self, local: Local, first: bool, scoring: bool) -> None:
        """Take one step with a new Hessian."""
        likelihood, point = self.likelihood, local.point
        pulls, exact = self.duals.for_hessian(local, self.progress)
        dual = None if scoring else pulls
        rough = self.progress.rough if point.channels else None
        hessian, jacobian = likelihood.hessian(point, local.slopes, local.observed, dual, rough)
        if first:
            self._set_scale(hessian)
        region = self._region()
        held = local.held
        if scoring and not likelihood.linear:
            # The information may be singular where the Hessian is not. And while the yields are
            # far off, the linear model would move the formulas' shapes by that factor too much.
            hessian.add_diagonal(0.02 * region.metric * likelihood.parameters.free_factors)
            if likelihood.has_shapes:
                held = (
                    held
                    | likelihood.misnormalised(point, local.observed)[:, None]
                    & likelihood.parameters.shapes
                )
        step = newton_step(hessian, local.gradient, held, region, self.progress.damping)
        step = past_saddles(step, local.gradient, held, region, exact)
        self.factor = step.factor

        proposal = propose(likelihood, local, jacobian, step)
        certified = np.where(exact & proposal.calm, step.distance, np.inf)
        done = certified < np.maximum(self.tolerance, 0.3 * self.progress.barrier)
        if every(done):
            self._retire(done, True)
            return
        move = line_search(likelihood, self.box, local, self.progress, proposal, done)
        self._update(local, proposal, dual, move, certified)
        if not every(move.taken > 0):
            close = certified < _STALLED
            self._retire(
                done | (move.taken == 0) & (close | ~(self.progress.radius > 1e-12)), close
            )
        if not some(self.progress.vouched):
            self.factor = None

    def _set_scale(self, hessian: Arrow) -> None:
        """A factor that the data barely measure moves on the scale of its error, not of 1."""
        curvature = hessian.diagonal()
        if some(
            weak := (curvature < 1) & (curvature > 1e-40) & self.likelihood.parameters.free_factors
        ):
            scale = np.where(weak, curvature**-0.5, self.progress.scale)
            self.progress = self.progress._replace(scale=scale)

    def _region(self) -> Region:
        x, box, own = self.point.x, self.box, self.likelihood.parameters
        proportional = own.linear | self.likelihood.powers  # a power may grow without limit
        size = np.maximum(np.abs(x) * proportional, self.progress.scale)
        # Bounds bind free parameters alone: a fixed one may lie outside them, and stays there.
        down, up = np.minimum(box.lower - x, 0), np.maximum(box.upper - x, 0)
        if (positive := self.observed.positive) is not None:  # these must not collapse at once
            np.maximum(down, -0.8 * np.abs(x), out=down, where=positive)
        if self.likelihood.has_shapes:
            # Limit a peak's step to about its width, or the gradient vanishes. The limit grows
            # with the distance covered, so that a rough start is left behind quickly.
            begun = self.out.values[self.progress.member]
            origin = np.where(self.likelihood.positions, begun, own.start)
            reach = np.maximum(own.longest_step, np.abs(x - origin))
            down, up = np.maximum(down, -reach), np.minimum(up, reach)
        return Region(down, up, 1 / (size * size), self.progress.radius)

    def _update(
        self,
        local: Local,
        proposal: Proposal,
        dual: Floats | None,
        move: Move,
        certified: Floats,
    ) -> None:
        progress, step, whole = self.progress, proposal.step, move.taken == 1
        gain = np.abs(step.gain)
        near = self.duals.near(step, move, gain)
        estimate, barrier = self.duals.after(local, dual, proposal, move, near, progress.barrier)
        self.point = move.point
        self.progress = progress._replace(
            radius=self._radius(step, move),
            damping=_next_damping(step.damping, progress.damping, gain),
            distance=gain,
            rough=self.duals.rough(step, gain),
            near=near,
            barrier=barrier,
            dual=estimate,
            vouched=(certified < _NEAR) & whole & (step.damping <= FLAT) & (barrier == 0)
            if some(near)
            else near,
            pinned=step.pinned,
        )

    def _radius(self, step: Step, move: Move) -> Floats:
        radius = self.progress.radius
        # A linear model is convex, and the line search alone keeps it safe.
        if not some(cut := move.cut & (move.taken == 0) if self.likelihood.linear else move.cut):
            return 3 * radius
        length = np.minimum(step.length, radius)
        return np.where(cut, length * np.maximum(1.5 * move.taken, 0.02), 3 * radius)


def _next_damping(used: Floats, tried: Floats, gain: Floats) -> Floats:
    """Start lower than what last sufficed; much lower if the first try did."""
    fresh = np.minimum(np.sqrt(gain), 0.3)
    if some(used):
        fresh = np.where(used > 0, used / np.where(used > tried, 4, 25), fresh)
    return np.maximum(fresh, 0.1 * FLAT)
